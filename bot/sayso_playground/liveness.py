"""What real Slack would bring to life in a message. Where its behaviour is unsure, assume the worst."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from xml.sax.saxutils import unescape

from sayso_playground.errors import Json
from sayso_playground.markup import BROADCASTS, TOKEN, URL, nodes
from sayso_playground.workspace import Workspace

_MARKDOWN_LINK = re.compile(r"\[([^\]]*)\]\(([^)\s]+)\)")

_BARE_ADDRESS = re.compile(r"(?<!\S)(?:www\.\S+|[\w-]+(?:\.[\w-]+)*\.[a-z]{2,}/\S*)")


@dataclass(frozen=True)
class Live:
    """Links into the workspace itself (permalinks) are left out."""

    mentions: frozenset[str] = frozenset()
    """Who is pinged: user ids, user group ids, "here", "channel" or "everyone"."""
    links: frozenset[str] = frozenset()
    disguised_links: frozenset[str] = frozenset()
    """The links whose label is not their address."""
    unfurls: bool = False
    """Whether Slack would fetch an address with no click."""


def find_live(content: Json, workspace: Workspace, own_url: str, *, known: Live | None = None) -> Live:
    """`content` holds a posting call's arguments. For an edit, `known` is what was live before it."""
    mentions, links, disguised = set(), set(), set()
    for target, label in _targets(content, workspace):
        if target[0] in "@!":
            mentions.add(target[1:].removeprefix("subteam^"))
        elif not target.startswith(own_url):
            links.add(target)
            if label and target not in (label, f"mailto:{label}", f"http://{label}"):
                disguised.add(target)
    fetchable = {link for link in links if link.startswith("http")}
    if known:  # An edit has no way to turn previews off.
        unfurls = known.unfurls or bool(fetchable - known.links)
    else:
        previews_off = content.get("unfurl_links") is False and content.get("unfurl_media") is False
        unfurls = bool(fetchable) and not previews_off
    has_image = any("image_url" in node for node in nodes(content.get("blocks")))
    return Live(frozenset(mentions), frozenset(links), frozenset(disguised), unfurls or has_image)


def _targets(content: Json, workspace: Workspace) -> Iterator[tuple[str, str]]:
    """Each mention ("@U1", "!here") and link, with its label."""
    names = bool(content.get("link_names")) or content.get("parse") == "full"
    urls = content.get("parse") != "none"
    yield from _in_mrkdwn(content.get("text") or "", workspace, names=names, urls=urls)
    for node in nodes(content.get("blocks")):
        match node.get("type"):
            case "mrkdwn":
                automatic = not node.get("verbatim")
                yield from _in_mrkdwn(node["text"], workspace, names=automatic, urls=automatic)
            case "markdown":
                yield from _in_mrkdwn(node["text"], workspace, names=True, urls=True)
                yield from ((url, label) for label, url in _MARKDOWN_LINK.findall(node["text"]))
            case "user" | "usergroup" as kind:
                yield "@" + node[f"{kind}_id"], ""
            case "broadcast":
                yield "!" + node["range"], ""
            case "link":
                yield node["url"], node.get("text", "")


def _in_mrkdwn(text: str, workspace: Workspace, *, names: bool, urls: bool) -> Iterator[tuple[str, str]]:
    for target, label in TOKEN.findall(text):
        if re.match(r"@|!(?!date\^)|[a-zA-Z][\w+.-]*:", target):
            yield unescape(target), unescape(label)
    bare = unescape(TOKEN.sub(" ", text))
    if urls:
        yield from ((url, "") for url in re.findall(URL, bare))
        yield from ((f"http://{url}", "") for url in _BARE_ADDRESS.findall(bare))
    if names:
        ids = {word: word for word in BROADCASTS}
        ids |= {person.handle: person.id for person in list(workspace.people.values())}
        ids |= {group.handle: group.id for group in list(workspace.groups.values())}
        yield from (("@" + ids[word], "") for word in re.findall(r"(?<!\w)@([\w-]+)", bare) if word in ids)
