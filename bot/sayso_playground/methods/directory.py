"""Who the app is, and who everyone else is."""

import secrets
from datetime import datetime
from zoneinfo import ZoneInfo

from sayso_playground.errors import Json, SlackError
from sayso_playground.state import State
from sayso_playground.workspace import BOT_ID, BOT_USER, TEAM_ID


def auth_test(state: State, args: Json) -> Json:
    return {
        "url": state.url,
        "team": state.workspace.name,
        "team_id": TEAM_ID,
        "user": state.workspace.people[BOT_USER].handle,
        "user_id": BOT_USER,
        "bot_id": BOT_ID,
        "is_enterprise_install": False,
    }


def open_connection(state: State, args: Json) -> Json:
    ticket = secrets.token_hex(16)
    state.socket_tickets.add(ticket)
    return {"url": f"ws{state.url.removeprefix('http')}link/{ticket}"}


def user_info(state: State, args: Json) -> Json:
    person = state.workspace.people.get(args.get("user", ""))
    if not person:
        raise SlackError("user_not_found")
    offset = datetime.now(ZoneInfo(person.tz)).utcoffset()
    return {
        "user": {
            "id": person.id,
            "team_id": person.team_id,
            "name": person.handle,
            "real_name": person.name,
            "deleted": person.deleted,
            "tz": person.tz,
            "tz_offset": int(offset.total_seconds()) if offset else 0,
            "is_admin": person.is_admin,
            "is_owner": False,
            "is_bot": person.is_bot,
            "is_restricted": person.is_guest,
            "is_ultra_restricted": False,
            "profile": {"real_name": person.name, "display_name": person.name, "title": person.title},
        }
    }


def group_members(state: State, args: Json) -> Json:
    group = state.workspace.groups.get(args.get("usergroup", ""))
    if not group:
        raise SlackError("no_such_subteam")
    return {"users": sorted(group.members)}
