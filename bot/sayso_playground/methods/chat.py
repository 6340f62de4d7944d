"""chat.* and response URLs."""

import time

from sayso_playground.errors import Json, SlackError
from sayso_playground.markup import length, nodes
from sayso_playground.methods.conversations import dm_with, visible_channel
from sayso_playground.state import State
from sayso_playground.surfaces import Message
from sayso_playground.workspace import BOT_USER, Channel

UPDATE_TEXT_CHARACTERS = 4000


def post_message(state: State, args: Json) -> Json:
    message = state.post(writable_channel(state, args.get("channel", "")).id, _content(args))
    return {"channel": message.channel, "ts": message.ts, "message": message.payload()}


def post_ephemeral(state: State, args: Json) -> Json:
    channel = writable_channel(state, args.get("channel", ""))
    if args.get("user") not in channel.members:
        raise SlackError("user_not_in_channel")
    message = state.post(channel.id, _content(args) | {"metadata": None}, only_for=args["user"])
    return {"message_ts": message.ts}


def update(state: State, args: Json) -> Json:
    message = _own_message(state, args, "cant_update_message")
    content = _content(args)
    if length(content.get("text", "")) > UPDATE_TEXT_CHARACTERS:
        raise SlackError("msg_too_long")
    if "text" not in content:  # New text with no blocks removes the old blocks.
        content = {"text": message.text, "blocks": message.blocks} | content
    blocks = content.get("blocks")
    if blocks and _has_rich_text(message.blocks) and not _has_rich_text(blocks):
        raise SlackError("block_mismatch")
    message = state.edit(message, content)
    return {"channel": message.channel, "ts": message.ts, "text": message.text, "message": message.payload()}


def delete(state: State, args: Json) -> Json:
    message = _own_message(state, args, "cant_delete_message")
    state.delete(message)
    return {"channel": message.channel, "ts": message.ts}


def permalink(state: State, args: Json) -> Json:
    channel = visible_channel(state, args.get("channel", ""))
    message = state.find_message(channel.id, args.get("message_ts", ""))
    link = f"{state.url}archives/{channel.id}/p{message.ts.replace('.', '')}"
    if message.thread_ts:
        link += f"?thread_ts={message.thread_ts}&cid={channel.id}"
    return {"channel": channel.id, "permalink": link}


def respond(state: State, key: str, args: Json) -> Json:
    """A post to a response URL, which ignores where the bot may post."""
    target = state.response_urls.get(key)
    if not target or time.monotonic() > target.expires:
        raise SlackError("expired_url")
    if not target.posts_left:
        raise SlackError("used_url")
    target.posts_left -= 1
    source = state.messages.get(target.source.ts) if target.source else None
    if source and args.get("delete_original"):
        state.delete(source)
    elif source and args.get("replace_original", True):
        state.edit(source, _content(args))
    else:
        reply(state, target.user, target.channel, args)
    return {}


def reply(state: State, user: str, channel: str, args: Json) -> None:
    only_for = None if args.get("response_type") == "in_channel" else user
    state.post(channel, _content(args), only_for=only_for)


def writable_channel(state: State, id: str) -> Channel:
    channel = dm_with(state, id) if id in state.workspace.people else visible_channel(state, id)
    if channel.is_archived:
        raise SlackError("is_archived")
    if BOT_USER not in channel.members and "chat:write.public" not in state.scopes:
        raise SlackError("not_in_channel")
    return channel


def _own_message(state: State, args: Json, refusal: str) -> Message:
    channel = visible_channel(state, args.get("channel", ""))
    if channel.is_archived:
        raise SlackError("is_archived")
    message = state.find_message(channel.id, args.get("ts", ""))
    if message.user != BOT_USER:
        raise SlackError(refusal)
    return message


def _has_rich_text(blocks: list[Json]) -> bool:
    return any(node.get("type") == "rich_text" for node in nodes(blocks))


def _content(args: Json) -> Json:
    metadata = args.get("metadata")
    if metadata and not (
        isinstance(metadata, dict)
        and isinstance(metadata.get("event_type"), str)
        and isinstance(metadata.get("event_payload"), dict)
    ):
        raise SlackError("invalid_metadata_format")
    if "markdown_text" not in args:
        return args
    if args.get("text") or args.get("blocks"):
        raise SlackError("markdown_text_conflict")
    return args | {"blocks": [{"type": "markdown", "text": args["markdown_text"]}]}
