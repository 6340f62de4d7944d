"""views.*"""

import time

from sayso_playground.block_kit import accept_view
from sayso_playground.errors import Json, SlackError
from sayso_playground.state import State
from sayso_playground.surfaces import View


def open_modal(state: State, args: Json) -> Json:
    user = _spend_trigger(state, args)
    state.modals[user].clear()
    return {"view": state.view_payload(state.push_modal(user, args["view"]))}


def push(state: State, args: Json) -> Json:
    user = _spend_trigger(state, args)
    if not state.modals[user]:
        raise SlackError("not_found", "there is no open modal to push onto")
    return {"view": state.view_payload(state.push_modal(user, args["view"]))}


def update(state: State, args: Json) -> Json:
    old = state.find_view(args.get("view_id", ""))
    if not old:
        raise SlackError("not_found")
    return _replace(state, old.user, old.definition["type"], old, args)


def publish(state: State, args: Json) -> Json:
    user = args.get("user_id", "")
    if user not in state.workspace.people:
        raise SlackError("invalid_arguments", "user_id names nobody")
    return _replace(state, user, "home", state.homes.get(user), args)


def _replace(state: State, user: str, kind: str, old: View | None, args: Json) -> Json:
    if old and args.get("hash", old.hash) != old.hash:
        raise SlackError("hash_conflict")
    return {"view": state.view_payload(state.show(state.build_view(user, args.get("view"), kind, old)))}


def _spend_trigger(state: State, args: Json) -> str:
    accept_view(args.get("view"), "modal")  # A bad view does not use the trigger up.
    trigger = state.triggers.get(args.get("trigger_id", ""))
    if not trigger:
        raise SlackError("invalid_trigger_id")
    if trigger.used:
        raise SlackError("exchanged_trigger_id")
    if time.monotonic() > trigger.expires:
        raise SlackError("expired_trigger_id")
    trigger.used = True
    return trigger.user
