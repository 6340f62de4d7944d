"""From the text that Slack sends back to the text that was typed."""

import re
from xml.sax.saxutils import unescape

_TOKEN = re.compile(r"<([^<>|]+)(?:\|([^<>]*))?>")


def mention_of(user: str) -> re.Pattern[str]:
    return re.compile(rf"<@{user}(?:\|[^<>]*)?>")


def mentioned(text: str) -> list[str]:
    """The people whom Slack gives by their ids alone, as it does in every message."""
    return [*dict.fromkeys(re.findall(r"<@([UW][A-Z0-9]+)>", text))]


def as_typed(text: str, bot_user: str) -> str:
    """People and channels keep their ids, which tools need, and a link never hides its address."""
    mention = mention_of(bot_user).pattern
    text = re.sub(mention, "@Sayso", re.sub(rf"^\s*{mention}[\s,:]*|{mention}\s*$", "", text))
    return unescape(_TOKEN.sub(_spell_out, text)).strip()


def _spell_out(token: re.Match[str]) -> str:
    target, label = token[1], token[2]
    if target[0] in "@#":
        return f"{target[0]}{label} ({target[1:]})" if label else target
    if target.startswith("!subteam^"):
        group = target.partition("^")[2]
        return f"{label} ({group})" if label else f"@{group}"
    if target[0] == "!":
        return label or f"@{target[1:]}"
    if not label or label == target:
        return target
    was_linked_by_slack = re.sub(r"^(https?://|mailto:|tel:)", "", target) == label
    return label if was_linked_by_slack else f"{label} ({target})"
