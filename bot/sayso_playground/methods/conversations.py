"""conversations.*"""

from typing import Any

from sayso_playground.errors import Json, SlackError
from sayso_playground.state import State, dm_id
from sayso_playground.surfaces import Message
from sayso_playground.workspace import BOT_USER, Channel


def info(state: State, args: Json) -> Json:
    channel = _permitted(state, args, "read")
    if channel.is_im:
        return {"channel": {"id": channel.id, "is_im": True, "is_archived": False, "user": channel.name}}
    return {
        "channel": {
            "id": channel.id,
            "name": channel.name,
            "is_channel": True,
            "is_im": False,
            "is_mpim": channel.is_mpim,
            "is_private": channel.is_private,
            "is_archived": channel.is_archived,
            "is_shared": channel.is_ext_shared,
            "is_ext_shared": channel.is_ext_shared,
            "is_pending_ext_shared": False,
            "is_member": BOT_USER in channel.members,
            "topic": {"value": channel.topic},
        }
    }


def open_dm(state: State, args: Json) -> Json:
    return {"channel": {"id": dm_with(state, args.get("users", "")).id}}


def members(state: State, args: Json) -> Json:
    return _page("members", sorted(_permitted(state, args, "read").members), args)


def history(state: State, args: Json) -> Json:
    everything = _readable(state, args)
    top = [m for m in reversed(everything) if (m.broadcast or not m.thread_ts) and _in_range(m, args)]
    return _message_page(top, everything, args)


def replies(state: State, args: Json) -> Json:
    everything = _readable(state, args)
    ts = args.get("ts")
    if not any(message.ts == ts for message in everything):
        raise SlackError("thread_not_found")
    thread = [m for m in everything if m.ts == ts or (m.thread_ts == ts and _in_range(m, args))]
    return _message_page(thread, everything, args)


def visible_channel(state: State, id: str) -> Channel:
    channel = state.find_channel(id)
    if not channel or (channel.is_private and BOT_USER not in channel.members):
        raise SlackError("channel_not_found")
    return channel


def dm_with(state: State, user: str) -> Channel:
    person = state.workspace.people.get(user)
    if not person:
        raise SlackError("user_not_found")
    if person.deleted:
        raise SlackError("user_disabled")
    if person.is_bot:
        raise SlackError("cannot_dm_bot")
    return visible_channel(state, dm_id(user))


def _permitted(state: State, args: Json, access: str) -> Channel:
    channel = visible_channel(state, args.get("channel", ""))
    kind = "im" if channel.is_im else "groups" if channel.is_private else "channels"
    state.need_scope(f"{'mpim' if channel.is_mpim else kind}:{access}")
    return channel


def _readable(state: State, args: Json) -> list[Message]:
    channel = _permitted(state, args, "history")
    if BOT_USER not in channel.members:
        raise SlackError("not_in_channel")
    return state.conversation(channel.id)


def _in_range(message: Message, args: Json) -> bool:
    try:
        oldest, latest = float(args.get("oldest") or 0), float(args.get("latest") or "inf")
    except ValueError:
        raise SlackError("invalid_arguments", "oldest and latest must be timestamps") from None
    ts = float(message.ts)
    return oldest <= ts <= latest if args.get("inclusive") else oldest < ts < latest


def _message_page(messages: list[Message], everything: list[Message], args: Json) -> Json:
    def payload(message: Message) -> Json:
        count = sum(other.thread_ts == message.ts for other in everything)
        thread = {"thread_ts": message.ts, "reply_count": count} if count else {}
        return message.payload(metadata=bool(args.get("include_all_metadata"))) | thread

    page = _page("messages", messages, args)
    return page | {"messages": [payload(message) for message in page["messages"]]}


def _page(key: str, items: list[Any], args: Json) -> Json:
    """A cursor names the first item of its page, so that new messages do not shift the pages."""
    cursors = [item if isinstance(item, str) else item.ts for item in items]
    if args.get("cursor") and args["cursor"] not in cursors:
        raise SlackError("invalid_cursor")
    if not str(args.get("limit", 0)).isdecimal():
        raise SlackError("invalid_limit")
    start = cursors.index(args["cursor"]) if args.get("cursor") else 0
    end = start + min(int(args.get("limit", 0)) or 100, 999)
    more = end < len(items)
    return {
        key: items[start:end],
        "has_more": more,
        "response_metadata": {"next_cursor": cursors[end] if more else ""},
    }
