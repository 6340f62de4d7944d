"""What a value does in a call, inferred from its tool's source, its schema and its name, at any depth.

A wrong yes costs a card, and a wrong no could misdirect a call, so these lean towards yes.
"""

import re
from typing import Any

from sayso.base.canonical import Path, leaves
from sayso.schemas.walker import Part
from sayso.tools.definition import ToolSpec

_PARTIES = {
    *("to", "cc", "bcc", "recipient", "receiver", "destination", "dest", "payee", "beneficiary"),
    *("attendee", "invitee", "guest", "participant", "assignee", "reviewer", "subscriber", "watcher"),
    *("channel", "room", "chat", "conversation", "webhook", "callback"),
}
"""Everything inside an argument with one of these words in its name says who gets the call."""
_ADDRESSES = {
    *("email", "mail", "address", "addr", "phone", "mobile", "tel", "msisdn", "iban", "wallet"),
    *("url", "uri", "href", "link", "endpoint", "host", "hostname", "domain"),
}
"""These count only at the end of a value's own name: `email.subject` and `link_text` are no addresses."""
_BANK_NUMBERS = {("account", "number"), ("routing", "number"), ("card", "number"), ("bank", "account")}
_ADDRESS_FORMATS = {"email", "idn-email", "uri", "iri", "url", "uri-reference", "hostname", "ipv4", "ipv6"}
_WEB_ADDRESSES = {"url", "uri", "href", "link", "endpoint", "host", "hostname", "domain", "website"}
_IDS = {"id", "uuid", "guid", "sid", "arn"}
_PEOPLE = {"user", "username", "login", "member", "owner", "account", "customer", "group", "team", "role"}
_PROSE = {"reason", "comment", "note", "message", "body", "text", "description", "why"}
_DESTROYS = {
    *("delete", "remove", "destroy", "drop", "purge", "erase", "wipe", "truncate", "trash", "reset"),
    *("cancel", "revoke", "terminate", "kill", "deactivate", "disable", "suspend", "ban", "kick"),
    *("reserve", "book", "buy", "purchase", "password", "credential", "profile"),
}
"""Also what commits the organisation to a purchase, or could take over an account."""

_CODE = {
    *("sql", "query", "statement", "stmt", "where", "filter", "jql", "cql", "kql", "soql", "promql"),
    *("graphql", "mutation", "cypher", "command", "cmd", "argv", "script", "shell", "bash"),
    *("javascript", "python", "expression", "expr", "formula", "regex", "regexp", "pattern", "selector"),
}
_CODE_ALONE = {("code",), ("source", "code"), ("q",), ("arg",), ("program",)}
"""Whole names, since a `coupon_code` is no code."""
_RUNS_CODE = {"sql", "exec", "eval", "shell", "bash", "command", "script"}
"""In a tool's name, these make code of all its arguments."""
_SAID_TO_BE_CODE = re.compile(
    r"sql\b|\b(graphql|jql|javascript|regex|regular expression|x-sh|x-python"
    r"|(shell|bash|python|lua) (command|script|code|expression)|source code|command line)\b",
    re.IGNORECASE,
)
_READS_AS_SQL = re.compile(
    r"\s*(select\s.{0,500}\sfrom|insert\s+into|update\s+\S+\s+set|delete\s+from"
    r"|(drop|alter|truncate)\s+table)\s",
    re.IGNORECASE | re.DOTALL,
)
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?:s\b|(?![a-z]))")


def is_recipient(tool: ToolSpec, path: Path) -> bool:
    """Whether the value at this path says to whom, or to where, the call sends something."""
    names = _names(path)
    own = names[-1] if names else ()
    if any(_PARTIES.intersection(name) for name in names) or _ADDRESSES.intersection(own[-1:]):
        return True
    if own[-2:] in _BANK_NUMBERS or own[-2:] == ("phone", "number"):
        return True
    return any(str(part.keywords.get("format")) in _ADDRESS_FORMATS for part in _parts(tool, path))


def is_web_address(tool: ToolSpec, path: Path) -> bool:
    """Whether the value at this path says which server the call goes to."""
    formats = {str(part.keywords.get("format")) for part in _parts(tool, path)}
    return _ends_in(path, _WEB_ADDRESSES) or bool(formats & _ADDRESS_FORMATS - {"email", "idn-email"})


def is_id(path: Path) -> bool:
    return _ends_in(path, _IDS)


def is_subject(path: Path) -> bool:
    """Whether the value at this path says which thing, or which person, the call acts on."""
    return is_id(path) or _ends_in(path, _PEOPLE)


def is_prose(path: Path) -> bool:
    return _ends_in(path, _PROSE)


def is_destructive(tool: ToolSpec) -> bool:
    by_name = _DESTROYS.intersection(_words(tool.name))
    return tool.scope == "write" and bool(
        by_name or tool.destructive or tool.target.startswith("http:DELETE ")
    )


def is_shaped_by_caller(tool: ToolSpec, arguments: Any) -> bool:
    """Whether the caller's own code decides what the result's fields hold, as in `SELECT 'x' AS email`."""
    if tool.target.startswith("sql:") or {*_RUNS_CODE, "graphql"}.intersection(_words(tool.name)):
        return True
    return any(isinstance(value, str) and _READS_AS_SQL.match(value) for _, value in leaves(arguments))


def is_code(tool: ToolSpec, path: Path, text: str) -> bool:
    """Whether the text at this path is SQL, a query, a command or a program."""
    if tool.target.startswith("sql:") or _RUNS_CODE.intersection(_words(tool.name)):
        return True
    if any(_CODE.intersection(name) or name in _CODE_ALONE for name in _names(path)):
        return True
    described = (
        str(part.keywords.get(keyword, ""))
        for depth in range(1, len(path) + 1)
        for part in _parts(tool, path[:depth])
        for keyword in ("format", "contentMediaType", "description")
    )
    return bool(_READS_AS_SQL.match(text)) or any(map(_SAID_TO_BE_CODE.search, described))


def _parts(tool: ToolSpec, path: Path) -> list[Part]:
    return Part.root(tool.schema).at(path)


def _ends_in(path: Path, words: set[str]) -> bool:
    return any(words.intersection(own[-1:]) for own in _names(path)[-1:])


def _names(path: Path) -> list[tuple[str, ...]]:
    return [_words(key) for key in path if isinstance(key, str)]


def _words(name: str) -> tuple[str, ...]:
    """In lower case and in the singular: `toAddresses` gives "to" and "address"."""
    return tuple(_singular(word.lower()) for word in _WORD.findall(name))


def _singular(word: str) -> str:
    return re.sub(r"(?<=ss)es$|(?<!s)s$", "", re.sub(r"ies$", "y", word))
