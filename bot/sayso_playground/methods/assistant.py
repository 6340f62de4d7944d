"""assistant.*"""

from sayso_playground.errors import Json, SlackError
from sayso_playground.methods.chat import writable_channel
from sayso_playground.state import State


def set_status(state: State, args: Json) -> Json:
    channel = writable_channel(state, args.get("channel_id", ""))
    if "status" not in args or not args.get("thread_ts"):
        raise SlackError("invalid_arguments", "thread_ts and status are required")
    state.statuses[channel.id, args["thread_ts"]] = args["status"]
    state.changed()
    return {}
