"""views.*, and blocks.validate"""

import json
import re
import time

from sayso_playground.block_kit import accept_blocks, accept_view
from sayso_playground.errors import Json, SlackError
from sayso_playground.state import State
from sayso_playground.surfaces import View

_MOST_TO_VALIDATE = 100_000
_POINTER = re.compile(r" \[json-pointer:(.*)\]$")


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


def validate(state: State, args: Json) -> Json:
    given = [name for name in ("blocks", "message", "view") if name in args]
    if len(given) != 1:
        raise SlackError("invalid_arguments", "must provide exactly one of `blocks`, `view`, or `message`")
    [name] = given
    value = args[name]
    if not isinstance(args[name], list if name == "blocks" else dict):
        raise SlackError("invalid_arguments", f"`{name}` must be valid JSON")
    if len(json.dumps(value, ensure_ascii=False, separators=(",", ":"))) > _MOST_TO_VALIDATE:
        raise SlackError("invalid_arguments", f"`{name}` must be at most {_MOST_TO_VALIDATE} characters")
    try:
        if name == "view":
            accept_view(value, "home" if value.get("type") == "home" else "modal")
        else:
            accept_blocks(value if name == "blocks" else value.get("blocks", []))
    except SlackError as error:
        pointer = found[1].removeprefix(f"/{name}") if (found := _POINTER.search(error.detail)) else ""
        message = _POINTER.sub("", error.detail) or error.code
        problem = {"code": "failed_constraint", "message": message, "pointer": pointer}
        raise SlackError(f"invalid_{name}", errors=[problem]) from None
    return {}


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
