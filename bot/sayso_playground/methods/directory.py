"""Who the app is, and who everyone else is."""

import secrets
from datetime import datetime
from zoneinfo import ZoneInfo

from sayso_playground.errors import Json, SlackError
from sayso_playground.state import State
from sayso_playground.workspace import APP_ID, BOT_ID, BOT_USER, TEAM_ID, Person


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


def bot_info(state: State, args: Json) -> Json:
    if args.get("bot") != BOT_ID:
        raise SlackError("bot_not_found")
    return {"bot": {"id": BOT_ID, "app_id": APP_ID, "user_id": BOT_USER}}


def export_manifest(state: State, args: Json) -> Json:
    """Only the app's scopes and events."""
    if args.get("app_id") != APP_ID:
        raise SlackError("app_not_found")
    events = ["app_home_opened", "app_mention", "message.im", "message.mpim"]
    events += ["message.channels", "message.groups"] if state.channel_messages else []
    return {
        "manifest": {
            "oauth_config": {"scopes": {"bot": sorted(state.scopes)}},
            "settings": {"event_subscriptions": {"bot_events": events}},
        }
    }


def open_connection(state: State, args: Json) -> Json:
    ticket = secrets.token_hex(16)
    state.socket_tickets.add(ticket)
    return {"url": f"ws{state.url.removeprefix('http')}link/{ticket}"}


def user_info(state: State, args: Json) -> Json:
    person = state.workspace.people.get(args.get("user", ""))
    if not person:
        raise SlackError("user_not_found")
    return {"user": _user(state, person)}


def list_users(state: State, args: Json) -> Json:
    """People from other organisations are not listed."""
    ours = [person for person in state.workspace.people.values() if person.team_id == TEAM_ID]
    start = int(args.get("cursor") or 0)
    end = start + min(int(args.get("limit") or 1000), 1000)
    cursor = str(end) if end < len(ours) else ""
    return {
        "members": [_user(state, each) for each in ours[start:end]],
        "response_metadata": {"next_cursor": cursor},
    }


def _user(state: State, person: Person) -> Json:
    email = {"email": f"{person.handle}@example.com"} if "users:read.email" in state.scopes else {}
    offset = datetime.now(ZoneInfo(person.tz)).utcoffset()
    return {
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
        "profile": {"real_name": person.name, "display_name": person.name, "title": person.title} | email,
    }


def list_groups(state: State, args: Json) -> Json:
    return {
        "usergroups": [
            {"id": group.id, "handle": group.handle}
            | ({"users": sorted(group.members)} if args.get("include_users") else {})
            | ({"user_count": len(group.members)} if args.get("include_count") else {})
            for group in state.workspace.groups.values()
        ]
    }


def group_members(state: State, args: Json) -> Json:
    group = state.workspace.groups.get(args.get("usergroup", ""))
    if not group:
        raise SlackError("no_such_subteam")
    return {"users": sorted(group.members)}
