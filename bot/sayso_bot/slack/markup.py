"""Turning Slack's markup for mentions and links back into the text that the person typed."""

import re
from contextlib import suppress
from urllib.parse import unquote
from xml.sax.saxutils import unescape

_TOKEN = re.compile(r"<([^<>|]+)(?:\|([^<>]*))?>")
_SCHEME = re.compile(r"^(?:[a-z][\w+.-]*://|mailto:)", re.IGNORECASE)
_PHONE_SCHEMES = ("tel:", "sms:", "callto:")
_PHONE_NUMBER = re.compile(r"[\d\s()+./\u2010-\u2015-]+")


def mention_of(user: str) -> re.Pattern[str]:
    return re.compile(rf"<@{user}(?:\|[^<>]*)?>")


def mentioned(text: str) -> list[str]:
    """The people whom Slack gives by their ids alone, as it does in every message."""
    return [*dict.fromkeys(re.findall(r"<@([UW][A-Z0-9]+)>", text))]


def web_links(text: str) -> set[str]:
    """The addresses for which Slack may show a preview."""
    return {unescape(target) for target, _ in _TOKEN.findall(text) if target.startswith(("http:", "https:"))}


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
    return label if was_linked_by_slack(target, label) else f"{label} ({target})"


def was_linked_by_slack(target: str, label: str) -> bool:
    """Whether the label is the address, as it was typed before Slack tidied it into a link."""
    if target.lower().startswith(_PHONE_SCHEMES) and _PHONE_NUMBER.fullmatch(label):
        dialled, typed = (re.sub(r"\D", "", each) for each in (target, label))
        # Slack may put a country's code in place of the leading zeros.
        return re.fullmatch(rf"\d{{0,3}}{typed.lstrip('0')}", dialled) is not None
    scheme = _SCHEME.match(label)
    return (not scheme or target.lower().startswith(scheme[0].lower())) and _tidied(target) == _tidied(label)


def _tidied(address: str) -> str:
    host, _, path = _SCHEME.sub("", address).partition("/")
    with suppress(UnicodeError):
        host = host.encode("idna").decode()
    return f"{unquote(host).lower()}/{unquote(path)}"
