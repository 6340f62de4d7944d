"""What people see: messages, views and files. Each is a snapshot, which later edits do not change."""

import mimetypes
from dataclasses import dataclass, field
from typing import Any

from sayso_playground.block_kit import interactive
from sayso_playground.errors import Json
from sayso_playground.liveness import Live
from sayso_playground.workspace import APP_ID, BOT_ID, BOT_USER, TEAM_ID


@dataclass(frozen=True)
class Control:
    """A button, or something to fill in or choose from."""

    type: str
    action_id: str
    block_id: str
    text: str
    """A button's text, or an input's label."""
    value: Any
    """A button's value, or the initial one: a string, None, or for checkboxes a list of values."""
    element: Json = field(repr=False)
    block: Json = field(repr=False)

    @property
    def options(self) -> list[str]:
        return [option["value"] for option in self.element.get("options", [])]


@dataclass(frozen=True, kw_only=True)
class Surface:
    id: str
    user: str
    """A message's author, or the person to whom a view is shown."""
    plain: str
    """All the visible text, a line for each piece, with mentions as "@Ann Archer" and entities decoded."""
    blocks: list[Json] = field(repr=False)
    live: Live = field(repr=False)

    @property
    def controls(self) -> list[Control]:
        return [_control(block, element) for block in self.blocks for element in interactive(block)]

    @property
    def buttons(self) -> list[Control]:
        return [control for control in self.controls if control.type == "button"]

    @property
    def inputs(self) -> list[Control]:
        return [control for control in self.controls if control.type != "button"]

    @property
    def action_ids(self) -> list[str]:
        return [control.action_id for control in self.controls]


@dataclass(frozen=True)
class File:
    id: str
    name: str
    title: str
    content: bytes = field(repr=False)
    channel: str | None = None
    thread_ts: str | None = None
    email: Json | None = field(default=None, repr=False)
    """If it is an email, what Slack says of it."""

    def payload(self) -> Json:
        kind = mimetypes.guess_type(self.name)[0] or "application/octet-stream"
        size = len(self.content)
        plain = {"id": self.id, "name": self.name, "title": self.title, "size": size, "mimetype": kind}
        return plain | (self.email | {"mode": "email", "mimetype": "text/html"} if self.email else {})


@dataclass(frozen=True, kw_only=True)
class Message(Surface):
    channel: str
    text: str = field(repr=False)
    """The top-level text as sent, in Slack's markup. With blocks, only notifications show it."""
    thread_ts: str | None = None
    """Set on replies only."""
    metadata: Json | None = field(default=None, repr=False)
    files: tuple[File, ...] = ()
    only_for: str | None = None
    """The reader of an ephemeral message."""
    edits: int = 0
    broadcast: bool = field(default=False, repr=False)
    attachments: list[Json] = field(default_factory=list, repr=False)
    """Slack's word for forwarded messages and the coloured parts of alerts. They are not files."""
    through_app: bool = field(default=False, repr=False)
    """Whether an app posted it with its author's token."""

    @property
    def ts(self) -> str:
        return self.id

    def payload(self, *, metadata: bool = True) -> Json:
        optional = {
            "blocks": self.blocks,
            "attachments": self.attachments,
            "bot_id": self.through_app and "B0OTHERAPP",
            "thread_ts": self.thread_ts,
            "metadata": metadata and self.metadata,
            "files": [file.payload() for file in self.files],
        }
        app = {"bot_id": BOT_ID, "app_id": APP_ID} if self.user == BOT_USER else {}
        always = {"type": "message", "ts": self.ts, "user": self.user, "text": self.text, "team": TEAM_ID}
        return always | app | {key: value for key, value in optional.items() if value}


@dataclass(frozen=True, kw_only=True)
class View(Surface):
    """A modal or a Home tab."""

    definition: Json = field(repr=False)
    hash: str = field(repr=False)
    errors: dict[str, str] = field(default_factory=dict)
    """What the last submission was refused for, by block id."""

    @property
    def title(self) -> str:
        return str(self.definition.get("title", {}).get("text", ""))

    @property
    def submit(self) -> str | None:
        """The text of the submit button, if there is one."""
        return str(self.definition["submit"]["text"]) if "submit" in self.definition else None

    @property
    def callback_id(self) -> str:
        return str(self.definition.get("callback_id", ""))


def _control(block: Json, element: Json) -> Control:
    if element["type"] == "checkboxes":
        value = [option["value"] for option in element.get("initial_options", [])]
    else:
        value = element.get("initial_option", element).get("value", element.get("initial_value"))
    text = element.get("text") or block.get("label") or {"text": ""}
    return Control(
        element["type"], element["action_id"], block["block_id"], text["text"], value, element, block
    )
