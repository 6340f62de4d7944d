"""All that a person can see in a message, as text: its words, blocks, attachments and files.

"Attachments" is Slack's word for forwarded messages, link previews and the coloured parts of alerts.
"""

from collections.abc import Iterator
from datetime import UTC, datetime
from textwrap import indent
from typing import Any

from sayso_bot.slack.api import Json
from sayso_bot.slack.files import email_as_text, is_email
from sayso_bot.slack.markup import as_typed, was_linked_by_slack

_PARTS = (
    *("title", "subtitle", "caption", "label", "text", "description", "body", "details", "output"),
    *("fields", "accessory", "element", "elements", "blocks", "child_blocks", "tasks", "actions"),
)
"""Where Slack's blocks keep what they show, in reading order."""
_CONTROLS = ("button", "select", "overflow", "picker", "checkboxes", "input")


class MessageReader:
    def __init__(self, bot_user: str) -> None:
        self._bot_user = bot_user
        self.unread: dict[str, None] = {}
        """The kinds of thing that it met and could not read. Each is also named in the text."""

    def whole(self, message: Json) -> str:
        # Beside blocks, `text` is only what a notification shows.
        shown = self._read(message.get("blocks")) or self._markup(message.get("text"))
        files = map(self._file, message.get("files") or ())
        return _lines(shown, *files, *map(self._attachment, message.get("attachments") or ()))

    def _file(self, file: Json) -> str:
        if not is_email(file):
            return f"[File: {name_of(file)}]"
        if file.get("attachments"):
            self.unread["an email's attachments"] = None
        return indent(f"An email:\n{email_as_text(file)}", "> ", lambda _: True)

    def _attachment(self, part: Json) -> str:
        quoted = [each["message"].get("blocks") or [] for each in part.get("message_blocks") or ()]
        shown = _lines(
            self._markup(part.get("pretext")),
            _linked(self._markup(part.get("title")), part.get("title_link")),
            self.whole(part | {"blocks": [*quoted, *(part.get("blocks") or ())]}),
            *(
                ": ".join(filter(None, (self._markup(field.get("title")), self._markup(field.get("value")))))
                for field in part.get("fields") or ()
            ),
            self._read(part.get("actions")),
            self._cannot_read("image", part["image_url"]) if part.get("image_url") else "",
        )
        shown = _lines(shown or self._markup(part.get("fallback")), self._markup(part.get("footer")))
        author = part.get("author_name") or part.get("author_subname") or part.get("service_name")
        if part.get("is_share") or part.get("is_msg_unfurl"):
            place = part.get("channel_name") or part.get("channel_id")
            author = author or (f"@{part['author_id']}" if part.get("author_id") else "someone")
            author = f"Forwarded from {author}" + (f" in #{place}" if place else "")
        link = part.get("original_url")
        return indent(_lines(link and preview_label(link), author and f"{author}:", shown), "> ")

    def _read(self, node: Any) -> str:
        if isinstance(node, list):
            return _lines(*map(self._read, node))
        if not isinstance(node, dict):
            return "" if node is None else str(node)
        match kind := str(node.get("type")):
            case "divider":
                return ""
            case "mrkdwn":
                return self._markup(node.get("text"))
            case "raw_number":
                return self._read(node.get("text", node.get("value")))
            case "rich_text_section":
                return self._inlines(node).strip()
            case "rich_text_quote":
                return indent(self._inlines(node), "> ")
            case "rich_text_preformatted":
                return f"```\n{self._inlines(node)}\n```"
            case "rich_text_list":
                return _lines(*self._items(node))
            case "table" | "data_table":
                rows = (" | ".join(map(self._read, row)) for row in node.get("rows") or ())
                return _lines(self._read(node.get("caption")), *rows)
            case "image" | "video":
                return self._cannot_read(kind, self._read([node.get("title"), node.get("alt_text")]))
        shown = self._read([node.get(part) for part in _PARTS])
        if kind != "input" and kind.endswith(_CONTROLS):
            chosen = [node.get(key) for key in ("initial_option", "initial_options", "initial_value")]
            shown = shown or self._read(chosen) or self._read(node.get("placeholder"))
            return f"[{kind}: {_linked(shown, node.get('url'))}]"
        return shown if any(part in node for part in _PARTS) else self._cannot_read(f"{kind} block")

    def _items(self, listing: Json) -> Iterator[str]:
        for number, item in enumerate(listing.get("elements") or (), listing.get("offset", 0) + 1):
            bullet = f"{number}." if listing.get("style") == "ordered" else "-"
            yield f"{'  ' * listing.get('indent', 0)}{bullet} {self._read(item)}"

    def _inlines(self, section: Json) -> str:
        return "".join(map(self._inline, section.get("elements") or ()))

    def _inline(self, element: Json) -> str:
        match element:
            case {"type": "text", "text": words}:
                # A name that is struck out of a list is no longer on it.
                return f"~{words}~" if (element.get("style") or {}).get("strike") else str(words)
            case {"url": url} if element.get("type") != "date":
                return _linked(element.get("text") or "", url)
            case {"user_id": id} | {"usergroup_id": id}:
                return "@Sayso" if id == self._bot_user else f"@{id}"
            case {"channel_id": id}:
                return f"#{id}"
            case {"type": "broadcast", "range": audience}:
                return f"@{audience}"
            case {"type": "emoji", "name": name}:
                return f":{name}:"
            case {"type": "date", "timestamp": int(at)} if 0 <= at < 2**35:
                return f"{datetime.fromtimestamp(at, UTC):%Y-%m-%d %H:%M} UTC"
        return str(element.get("text") or element.get("value") or self._cannot_read(str(element.get("type"))))

    def _markup(self, text: object) -> str:
        return "" if text is None else as_typed(str(text), self._bot_user)

    def _cannot_read(self, kind: str, label: str = "") -> str:
        self.unread[kind] = None
        return f"[{kind} that Sayso cannot read{label and ': '}{label}]"


def beyond_words(message: Json) -> Json:
    """The parts of a person's message besides its `text`, which their rich text only repeats."""
    blocks = [block for block in message.get("blocks") or () if block.get("type") != "rich_text"]
    parts = {"blocks": blocks, "attachments": message.get("attachments"), "files": message.get("files")}
    return {name: part for name, part in parts.items() if part}


def previewed_links(message: Json) -> set[str]:
    return {part["original_url"] for part in message.get("attachments") or () if part.get("original_url")}


def preview_label(url: str) -> str:
    return f"[Preview of {url}]"


def app_of(message: Json) -> str | None:
    """The name of the app that wrote it, if Slack gives one."""
    name = message.get("username") or (message.get("bot_profile") or {}).get("name")
    return f"{name} (an app)" if name else None


def files_in(message: Json) -> Iterator[Json]:
    """With those of the messages that it forwards."""
    yield from message.get("files") or ()
    for part in message.get("attachments") or ():
        yield from files_in(part)


def name_of(file: Json) -> str:
    return str(file.get("name") or file.get("title") or "a file")


def _linked(label: str, url: str | None) -> str:
    return f"{label} ({url})" if label and url and not was_linked_by_slack(url, label) else label or url or ""


def _lines(*parts: str | None) -> str:
    return "\n".join(filter(None, parts))
