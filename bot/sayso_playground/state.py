"""Everything that the stand-in remembers. Touched only on the server's event loop."""

import asyncio
import secrets
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from sayso_playground.block_kit import accept_blocks, accept_view
from sayso_playground.errors import Json, SlackError
from sayso_playground.forms import Entered, state_values
from sayso_playground.liveness import Live, find_live
from sayso_playground.markup import readable, visible_text
from sayso_playground.surfaces import File, Message, View
from sayso_playground.workspace import APP_ID, BOT_ID, BOT_USER, TEAM_ID, Channel, Workspace

DEFAULT_SCOPES = frozenset(
    {
        "app_mentions:read",
        "channels:history",
        "channels:read",
        "chat:write",
        "commands",
        "files:read",
        "files:write",
        "groups:history",
        "groups:read",
        "im:history",
        "im:read",
        "im:write",
        "mpim:history",
        "mpim:read",
        "usergroups:read",
        "users:read",
        "users:read.email",
    }
)
TEXT_CUT_OFF = 40_000
MODAL_STACK = 3


@dataclass
class Trigger:
    user: str
    expires: float
    used: bool = False


@dataclass
class ResponseUrl:
    user: str
    channel: str
    source: Message | None
    expires: float
    posts_left: int = 5


@dataclass
class Upload:
    name: str
    length: int
    content: bytes | None = None


class State:
    def __init__(self, workspace: Workspace, scopes: set[str]) -> None:
        self.workspace = workspace
        self.scopes = scopes
        self.url = ""
        self.channel_messages = True
        self.bot_token = f"xoxb-playground-{secrets.token_hex(12)}"
        self.config_token = f"xoxe.xoxp-{secrets.token_hex(16)}"
        self.app_token = f"xapp-playground-{secrets.token_hex(12)}"
        self.signing_secret = secrets.token_hex(16)
        self.messages: dict[str, Message] = {}
        self.statuses: dict[tuple[str, str], str] = {}  # by channel and thread
        self.modals: defaultdict[str, list[View]] = defaultdict(list)
        self.homes: dict[str, View] = {}
        self.entered: defaultdict[tuple[str, str], Entered] = defaultdict(dict)  # by user and surface
        self.empties_untouched_inputs = False
        self._updated_views: set[str] = set()
        self.files: dict[str, File] = {}
        self.uploads: dict[str, Upload] = {}
        self.triggers: dict[str, Trigger] = {}
        self.response_urls: dict[str, ResponseUrl] = {}
        self.socket_tickets: set[str] = set()
        self.version = 0
        self.next_change = asyncio.Event()
        self._last_microsecond = 0

    def changed(self) -> None:
        self.version += 1
        self.next_change.set()
        self.next_change = asyncio.Event()

    def new_ts(self) -> str:
        self._last_microsecond = max(self._last_microsecond + 1, time.time_ns() // 1000)
        seconds, fraction = divmod(self._last_microsecond, 1_000_000)
        return f"{seconds}.{fraction:06}"

    def need_scope(self, scope: str) -> None:
        if scope not in self.scopes:
            raise SlackError("missing_scope", needed=scope, provided=",".join(sorted(self.scopes)))

    def find_channel(self, id: str) -> Channel | None:
        """A channel, or the bot's DM with someone: D0ANN for U0ANN."""
        if id.startswith("D"):
            for user in list(self.workspace.people):
                if dm_id(user) == id:
                    return Channel(id, user, {user, BOT_USER}, is_private=True, is_im=True)
        return self.workspace.channels.get(id)

    def conversation(self, channel: str) -> list[Message]:
        """What everyone in the channel can read, replies included."""
        return [m for m in self.messages.values() if m.channel == channel and not m.only_for]

    def find_message(self, channel: str, ts: str) -> Message:
        message = self.messages.get(ts)
        if not message or message.channel != channel or message.only_for:
            raise SlackError("message_not_found")
        return message

    def post(
        self,
        channel: str,
        content: Json,
        *,
        user: str = BOT_USER,
        only_for: str | None = None,
        files: tuple[File, ...] = (),
        attachments: Sequence[Json] = (),
        through_app: bool = False,
    ) -> Message:
        # A reply to a reply joins the same thread; one to a missing message lands in the channel.
        parent = self.messages.get(content.get("thread_ts") or "")
        message = Message(
            id=self.new_ts(),
            channel=channel,
            user=user,
            thread_ts=(parent.thread_ts or parent.ts) if parent and parent.channel == channel else None,
            metadata=content.get("metadata") or None,
            broadcast=bool(content.get("reply_broadcast")),
            only_for=only_for,
            files=files,
            attachments=list(attachments),
            through_app=through_app,
            **self._rendered(content, may_be_empty=bool(files or attachments)),
        )
        if user == BOT_USER and not only_for:  # The app's reply clears its status.
            self.statuses.pop((channel, message.thread_ts or ""), None)
        return self.keep(message)

    def edit(self, message: Message, content: Json) -> Message:
        metadata = content.get("metadata", message.metadata) or None
        rendered = self._rendered(content, known=message.live)
        return self.keep(replace(message, metadata=metadata, edits=message.edits + 1, **rendered))

    def delete(self, message: Message) -> None:
        self.messages.pop(message.ts, None)
        self.changed()

    def keep(self, message: Message) -> Message:
        self.messages[message.ts] = message
        self.changed()
        return message

    def _rendered(self, content: Json, *, known: Live | None = None, may_be_empty: bool = False) -> Json:
        text = str(content.get("text") or "")[:TEXT_CUT_OFF]
        blocks = accept_blocks(content.get("blocks") or [])
        if not (text.strip() or blocks or may_be_empty):
            raise SlackError("no_text")
        plain = "\n".join(visible_text(blocks, self.workspace)) if blocks else readable(text, self.workspace)
        live = find_live(content | {"text": text, "blocks": blocks}, self.workspace, self.url, known=known)
        return {"text": text, "blocks": blocks, "plain": plain, "live": live}

    def push_modal(self, user: str, definition: Any) -> View:
        if len(self.modals[user]) >= MODAL_STACK:
            raise SlackError("push_limit_reached")
        view = self.build_view(user, definition, "modal")
        self.modals[user].append(view)
        self.changed()
        return view

    def build_view(self, user: str, definition: Any, kind: str, replacing: View | None = None) -> View:
        definition = accept_view(definition, kind)
        shown = [definition.get(key) for key in ("title", "blocks", "submit")]
        content = {"blocks": definition["blocks"], "unfurl_links": False, "unfurl_media": False}
        view = View(
            id=replacing.id if replacing else new_id("V"),
            user=user,
            definition=definition,
            blocks=definition["blocks"],
            hash=self.new_ts(),
            plain="\n".join(visible_text(shown, self.workspace)),
            live=find_live(content, self.workspace, self.url),
        )
        if replacing:
            self._updated_views.add(view.id)
        # What was entered outlives an update only in inputs that keep their ids.
        kept = {(control.block_id, control.action_id) for control in view.inputs}
        self.entered[user, view.id] = {k: v for k, v in self.entered[user, view.id].items() if k in kept}
        return view

    def find_view(self, id: str) -> View | None:
        modals = (view for stack in self.modals.values() for view in stack)
        return next((view for view in (*modals, *self.homes.values()) if view.id == id), None)

    def show(self, view: View) -> View:
        """Put a view in the place of its earlier version."""
        if view.definition["type"] == "home":
            self.homes[view.user] = view
        else:
            self.modals[view.user] = [view if old.id == view.id else old for old in self.modals[view.user]]
        self.changed()
        return view

    def view_payload(self, view: View) -> Json:
        ids = [modal.id for modal in self.modals[view.user]]
        below = ids[: ids.index(view.id)] if view.id in ids else []
        only_touched = self.empties_untouched_inputs and view.id in self._updated_views
        return {
            "private_metadata": "",
            "callback_id": "",
            **view.definition,
            "id": view.id,
            "hash": view.hash,
            "team_id": TEAM_ID,
            "app_id": APP_ID,
            "bot_id": BOT_ID,
            "root_view_id": below[0] if below else view.id,
            "previous_view_id": below[-1] if below else None,
            "state": {
                "values": state_values(view, self.entered[view.user, view.id], only_touched=only_touched)
            },
        }


def dm_id(user: str) -> str:
    return "D" + user[1:]


def new_id(prefix: str) -> str:
    return prefix + secrets.token_hex(5).upper()
