"""Taking the values of credentials out of text and data."""

import base64
import json
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any, ClassVar, Self
from urllib.parse import quote, quote_plus, unquote

SHORTEST_SECRET = 8
"""Anything shorter turns up in ordinary text, which scrubbing would ruin."""

_ISSUED_KEPT = 12
"""For each owner. Older tokens have long been replaced."""
_SECRET_NAME = re.compile(
    r"(TOKEN|KEY|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIAL)S?\d*(_|$)|(^|_)(PASS|PAT|AUTH)(_|$)|_PWD$"
    r"|WEBHOOK(_URL)?$"
)
_NAME_OF_A_PLACE = re.compile(r"_(FILE|PATH|DIR|SOCK)$")
_PROJECT_KEY = re.compile(r"(\w+_)?(PROJECT|SPACE)_KEY=[A-Z][A-Z0-9_]{,11}")
"""What Jira and Confluence call a key is a short name, which is in every issue's id."""
_URL_LOGIN = re.compile(r"[A-Za-z][\w+.-]*://([^/:\s]*):([^/\s]+)@")
_URL_PARAMETER = re.compile(r"[?&]\w*(?:password|token|secret|key)=([^&#\s]+)", re.IGNORECASE)
_AUTHORIZATION = re.compile(r"\b(?:Bearer|Basic|Token) ([\w.~+/=-]+)", re.IGNORECASE)
_BASE64 = re.compile(r"[A-Za-z0-9+/=\r\n]{12,}+")
_CUT_BY_PYDANTIC = re.compile(r"(?<=input_value=).{,17}(.{8})\.\.\.(.{8}).{,16}(?=, input_type=)")


class Scrubber:
    """Replaces each secret, in any of its usual encodings, with `[secret NAME]`."""

    _adding = threading.Lock()
    _issued_to: ClassVar[dict[str, list[str]]] = {}
    _of_issued: ClassVar["Scrubber | None"] = None

    def __init__(self, secrets: Iterable[tuple[str, str]] = ()) -> None:
        """Takes (name, value) pairs. Of two names for one value, the first is shown."""
        self._labels: dict[str, str] = {}
        for name, value in secrets:
            if len(value) >= SHORTEST_SECRET:
                for form in _forms(value):
                    self._labels.setdefault(form, f"[secret {name}]")
        # Longest first, so that a secret which begins with another goes whole.
        self._forms = sorted(self._labels, key=len, reverse=True)
        self._shortest = min(map(len, self._forms), default=0)
        self._numbers = {int(form): label for form, label in self._labels.items() if _is_number(form)}

    @classmethod
    def of_environment(cls, environ: Mapping[str, str], also: Iterable[str] = ()) -> Self:
        """For variables whose names look secret, passwords in URLs, and the variables named in `also`."""
        named = set(also)
        secrets = []
        for name in sorted(environ, key=lambda name: (name not in named, name)):
            value = environ[name].strip()
            if name in named or _looks_secret(name.upper(), value):
                secrets += [(name, each) for each in (value, *_AUTHORIZATION.findall(value))]
            secrets += [(name, password) for password in _passwords_in(value)]
        return cls(secrets)

    @classmethod
    def add_issued(cls, owner: str, values: Iterable[str]) -> None:
        """Secrets that came after the process started, such as OAuth tokens. All scrubbers hide them."""
        with cls._adding:
            known, latest = cls._issued_to.get(owner, []), list(values)
            if not set(latest) <= set(known):
                cls._issued_to[owner] = list(dict.fromkeys(latest + known))[:_ISSUED_KEPT]
                cls._of_issued = cls((name, each) for name, kept in cls._issued_to.items() for each in kept)

    def text(self, text: str) -> str:
        return self._replace(self._of_issued._replace(text) if self._of_issued else text)

    def placeholder_in(self, text: str) -> str | None:
        """A `[secret NAME]` that scrubbing could have left in this text, in any of its usual encodings."""
        known = self._placeholders | (self._of_issued._placeholders if self._of_issued else {})
        return next((label for form, label in known.items() if form in text), None)

    @cached_property
    def _placeholders(self) -> dict[str, str]:
        return {form: label for label in dict.fromkeys(self._labels.values()) for form in _forms(label)}

    def _replace(self, text: str) -> str:
        if len(text) < self._shortest:
            return text
        if "input_value=" in text:
            text = _CUT_BY_PYDANTIC.sub(self._unless_cut_through_secret, text)
        # Substring search is many times quicker than a pattern, and nearly always finds nothing.
        found = [form for form in self._forms if form in text]
        if not found:
            return text
        return re.sub("|".join(map(re.escape, found)), lambda match: self._labels[match[0]], text)

    def _unless_cut_through_secret(self, quoted: re.Match[str]) -> str:
        """Pydantic's errors, and so the MCP SDK's, quote the two ends of a long value."""
        cut = (form for form in self._forms if quoted[1] in form or quoted[2] in form)
        return next((self._labels[form] for form in cut), quoted[0])

    def data(self, value: Any, at_each: Callable[[], None] = lambda: None) -> Any:
        """JSON-like data with its strings and keys scrubbed. The original is not changed."""
        if not self._forms and not self._of_issued:
            return value
        at_each()
        if isinstance(value, str):
            return self.text(self._in_base64(value))
        if isinstance(value, dict):
            return {self.data(key): self.data(item, at_each) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.data(item, at_each) for item in value]
        return self._numbers.get(value, value) if isinstance(value, int) else value

    def _in_base64(self, text: str) -> str:
        """APIs send a file as base64. It stays base64, so that whoever decodes it finds the placeholder."""
        if not _BASE64.fullmatch(text) or text in self._labels:
            return text
        try:
            file = base64.b64decode(text).decode(errors="surrogateescape")
        except ValueError:
            return text
        if (scrubbed := self.text(file)) == file:
            return text
        return base64.b64encode(scrubbed.encode(errors="surrogateescape")).decode()


def _looks_secret(name: str, value: str) -> bool:
    is_harmless = _NAME_OF_A_PLACE.search(name) or _PROJECT_KEY.fullmatch(f"{name}={value}")
    return bool(_SECRET_NAME.search(name)) and not is_harmless


def _is_number(text: str) -> bool:
    return bool(re.fullmatch(r"[1-9][0-9]{,99}", text))


def _passwords_in(url: str) -> Iterator[str]:
    if "://" not in url:
        return
    for user, password in _URL_LOGIN.findall(url):
        # As in postgres:postgres, a password may be an ordinary word. Then it goes only with its user.
        if len(password) < SHORTEST_SECRET or password == user:
            yield f"{user}:{password}"
        else:
            yield from (password, unquote(password))
    for password in _URL_PARAMETER.findall(url):
        yield from (password, unquote(password))


def _forms(value: str) -> set[str]:
    raw = value.encode(errors="surrogateescape")
    escaped = json.dumps(value)[1:-1]
    in_json = {escaped, escaped.replace("/", "\\/"), json.dumps(value, ensure_ascii=False)[1:-1]}
    in_url = {quote(raw), quote(raw, safe=""), quote_plus(raw)}
    # Output that is logged line by line never holds the whole of a private key.
    lines = {line.strip() for line in value.splitlines() if len(line.strip()) >= 4 * SHORTEST_SECRET}
    return {value, *lines, repr(value)[1:-1], *in_json, *in_url, *_base64_forms(raw)}


def _base64_forms(raw: bytes) -> Iterator[str]:
    for encode in (base64.b64encode, base64.urlsafe_b64encode):
        yield encode(raw).decode()
        # Inside longer data, such as user:password, a value starts at one of three offsets.
        # The characters at its two ends depend on its neighbours, so they are left off.
        for offset, first in enumerate((0, 2, 3)):
            yield encode(bytes(offset) + raw).decode()[first : (offset + len(raw)) * 4 // 3]
