"""Slack's text markup: what typed text becomes, and how markup reads on screen."""

import re
from collections.abc import Iterator
from typing import Any
from xml.sax.saxutils import escape, unescape

from sayso_playground.errors import Json
from sayso_playground.workspace import Workspace

TOKEN = re.compile(r"<([^<>|\s][^<>|]*)(?:\|([^<>]*))?>")
URL = r"https?://[^\s<>|`]*[^\s<>|`.,;:!?)'\"*_~]"
ADDRESS = r"(?<![\w.+-])[\w.+-]+@[\w-]+(?:\.[\w-]+)+"
DOMAIN = r"(?<![\w@./-])(?:[a-z0-9-]+\.)+(?:com|org|net|io|dev)\b(?![\w@-])"
PHONE = r"(?<![\w-])\d{3}-\d{3}-\d{4}(?![\w-])"
BROADCASTS = ("here", "channel", "everyone")
_SHOWN = (
    *("label", "text", "description", "fields", "accessory"),
    *("element", "elements", "options", "rows", "hint"),
)
"""Where blocks keep what they show, in reading order."""


def length(text: str) -> int:
    """UTF-16 units, the stricter of the two ways in which Slack may count."""
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


def from_typed(text: str, workspace: Workspace, *, labels: bool) -> str:
    """What Slack sends for text that a person typed. Commands label user tokens; messages do not."""
    tokens = {f"@{word}": f"<!{word}>" for word in BROADCASTS}
    for group in list(workspace.groups.values()):
        tokens[f"@{group.handle.lower()}"] = f"<!subteam^{group.id}|@{group.handle}>"
    for channel in list(workspace.channels.values()):
        tokens[f"#{channel.name.lower()}"] = f"<#{channel.id}|{'' if channel.is_private else channel.name}>"
    for person in list(workspace.people.values()):
        token = f"<@{person.id}|{person.handle}>" if labels else f"<@{person.id}>"
        for spelling in (f"@{person.name}", f"@{person.handle}", f"@{person.id}", f"<@{person.id}>"):
            tokens[spelling.lower()] = token
    names = "|".join(map(re.escape, sorted(tokens, key=len, reverse=True)))
    linked = rf"(?P<url>{URL})|(?P<address>{ADDRESS})|(?P<domain>{DOMAIN})|(?P<phone>{PHONE})"
    pattern = rf"{linked}|(?<!\w)(?:{names})(?![\w-])|[&<>]"

    def convert(match: re.Match[str]) -> str:
        found = escape(match[0])
        if match["url"]:
            return f"<{found}>"
        if match["address"]:
            return f"<mailto:{found}|{found}>"
        if match["domain"]:
            return f"<http://{found}|{found}>"
        if match["phone"]:
            return f"<tel:{found.replace('-', '')}|{found}>"
        return tokens.get(match[0].lower(), found)

    return re.sub(pattern, convert, text, flags=re.IGNORECASE)


def readable(mrkdwn: str, workspace: Workspace) -> str:
    """Mentions become names, links their labels and dates their fallbacks. Style marks stay."""

    def convert(match: re.Match[str]) -> str:
        target, label = match[1], match[2]
        if target[0] in "@#":
            return target[0] + workspace.name_of(target[1:])
        if target.startswith("!subteam^"):
            return "@" + workspace.name_of(target.partition("^")[2])
        if target[0] == "!" and target[1:] in BROADCASTS:
            return "@" + target[1:]
        return label or target

    return unescape(TOKEN.sub(convert, mrkdwn))


def visible_text(node: Any, workspace: Workspace) -> Iterator[str]:
    """Each piece of text that a person would see in these blocks, in reading order."""
    if isinstance(node, list):
        for child in node:
            yield from visible_text(child, workspace)
    elif isinstance(node, dict):
        kind = node.get("type")
        if kind == "mrkdwn":
            yield readable(node["text"], workspace)
        elif kind in ("plain_text", "markdown", "raw_text"):
            yield node["text"]
        elif kind in ("rich_text_section", "rich_text_preformatted", "rich_text_quote"):
            yield "".join(_inline_text(element, workspace) for element in node["elements"])
        else:
            if "initial_value" in node:
                yield node["initial_value"]
            for key in _SHOWN:
                yield from visible_text(node.get(key), workspace)


def _inline_text(element: Json, workspace: Workspace) -> str:
    match element["type"]:
        case "user" | "usergroup" as kind:
            return "@" + workspace.name_of(element[f"{kind}_id"])
        case "channel":
            return "#" + workspace.name_of(element["channel_id"])
        case "broadcast":
            return f"@{element['range']}"
        case "emoji":
            return f":{element['name']}:"
        case "date":
            return str(element.get("fallback", element["timestamp"]))
    return str(element.get("text") or element["url"])


def nodes(tree: Any) -> Iterator[Json]:
    """Every object in a JSON tree."""
    if isinstance(tree, dict):
        yield tree
        tree = list(tree.values())
    if isinstance(tree, list):
        for child in tree:
            yield from nodes(child)
