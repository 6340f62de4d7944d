"""The filter language of `/sayso-audit` and `sayso audit`."""

import difflib
import json
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa

from sayso.audit.display import Zone, local
from sayso.audit.search import dates
from sayso.base.outcomes import Code
from sayso.config.values import CHANNEL_ID
from sayso.store.database import Database
from sayso.store.ids import RUN_ID
from sayso.store.states import Decision
from sayso.store.tables import people

MAX_LENGTH = 500
NAMES = (
    *("run", "user", "approver", "tool", "outcome", "decision", "since", "until"),
    *("rehearsal", "rule", "scope", "channel", "caller", "time"),
)
_TIMES = {"requested": "", "decided": "decided ", "ran": "ran ", "any": "requested, decided or ran "}
"""The choices for `time:`, and how each is described."""

_DECISIONS = {form: each for each in Decision for form in (each, each.removesuffix("e") + "ed")}
_BOUNDS = dict.fromkeys(("after", "from", "date", "on"), "since") | dict.fromkeys(("before", "to"), "until")
_YES_OR_NO = {"yes": True, "true": True, "no": False, "false": False}
_QUOTES = '"“”„«»'
# After a space, these still belong to the filter. As words to search for, they would quietly match nothing.
_REST_OF_TIME = r"(?:\ (?:ago|\d\d?:\d\d\S*)(?!\S))?"
_REST_OF_LIST = rf"(?:(?<=,)\ (?![a-z_]+:|['‘{_QUOTES}])\S+)*"
_TERM = re.compile(
    rf"""(?:(?P<name>(?P<bound>since|until)|[a-z_]+):(?!//)\ ?)?
    (?:[{_QUOTES}](?P<double>[^{_QUOTES}]*)[{_QUOTES}]
     | ['‘](?P<single>.+?)['’](?!\S)
     | (?P<bare>\S+(?(bound){_REST_OF_TIME}|(?(name){_REST_OF_LIST}))) | $)""",
    re.IGNORECASE | re.VERBOSE,
)
_NAMED = re.compile(rf"(?<!\S)(?:{'|'.join(NAMES)}):", re.IGNORECASE)
_SLACK_TOKEN = re.compile(r"<([^<>|]*)(?:\|([^<>]*))?>")
_PICKED_CHANNEL = re.compile(r"<#(\w+)(?:\|[^<>]*)?>")
_CHANNEL_FILTER = re.compile(r"(?<!\S)channel:(?:[\s,]*<#[^<>]*>)+", re.IGNORECASE)
_MENTION = re.compile(r"<@(\w+)>")

_STRAIGHT = str.maketrans("‘’“”", "''\"\"")


class BadFilter(Exception):
    """The message names the cause and the fix. It quotes what was typed, so show it as plain text."""


@dataclass
class Filter:
    """A call must pass every part. Several values in one part mean any of them, except for words."""

    runs: list[str] = field(default_factory=list)
    users: dict[str, str] = field(default_factory=dict)
    """Names by id, as for `approvers`."""
    approvers: dict[str, str] = field(default_factory=dict)
    tools: list[str] = field(default_factory=list)
    """Globs, in lower case."""
    outcomes: list[str] = field(default_factory=list)
    decisions: list[str] = field(default_factory=list)
    rules: list[str] = field(default_factory=list)
    scopes: list[str] = field(default_factory=list)
    channels: list[str] = field(default_factory=list)
    callers: list[str] = field(default_factory=list)
    since: float | None = None
    until: float | None = None
    time: str = "requested"
    """Which of a call's times must be in that range: "requested", "decided", "ran" or "any"."""
    rehearsal: bool = False
    words: list[str] = field(default_factory=list)
    reader: str | None = None
    """Set for someone who may see only their own runs, and the calls that they decided."""

    def describe(self, zone: Zone) -> str:
        """How the filter was understood, always with its range of time."""
        listed: dict[str, Collection[str]] = {
            "run": self.runs,
            "asked by": self.users.values(),
            "decided by": self.approvers.values(),
            "tool": self.tools,
            "outcome": self.outcomes,
            "decision": self.decisions,
            "rule": self.rules,
            "scope": self.scopes,
            "asked in": self.channels,
            "via": self.callers,
        }
        parts = [f"{label} {' or '.join(values)}" for label, values in listed.items() if values]
        if self.words:
            parts.append("with " + " and ".join(f"“{word}”" for word in self.words))
        if self.rehearsal:
            parts.append("rehearsals included")
        since, until = (at if at is None else local(at, zone, "%Y-%m-%d %H:%M %Z") for at in self.range)
        span = f"{_TIMES[self.time]}from {since or 'the beginning'} up to {until or 'now'}"
        return " · ".join([*parts, span if since or until else "all dates"])

    @property
    def range(self) -> tuple[float | None, float | None]:
        return self.since, self.until


def from_slack(text: str) -> str:
    """What the person typed, given what Slack made of it. Mentions stay, as `<@U…>`."""

    def typed(token: re.Match[str]) -> str:
        target, label = token.groups()
        return (
            f"<{target}>" if target.startswith("@") else label or target.removeprefix("mailto:").lstrip("#")
        )

    text = _CHANNEL_FILTER.sub(lambda picked: _PICKED_CHANNEL.sub(r"\1", picked[0]), text)
    return _SLACK_TOKEN.sub(typed, text).replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def from_shell(words: Sequence[str]) -> str:
    """Put back the quotes that a shell took off a phrase or a name."""

    def quoted(word: str) -> str:
        if len(word.split()) < 2 or set(word) & set(_QUOTES) or _NAMED.search(word, 1):
            return word
        name = named[0] if (named := _NAMED.match(word)) else ""
        # A tool's name has no spaces, so the shell's quotes were around a whole query.
        return word if name.lower() == "tool:" else f'{name}"{word.removeprefix(name)}"'

    return " ".join(map(quoted, words))


def parse(
    db: Database, text: str, *, zone: Zone, now: float, reader: str | None = None, time: str = "requested"
) -> Filter:
    """`reader` is who `me` stands for, and `time` the default for `time:`. Raises BadFilter."""
    found, given = Filter(time=time), set()
    for name, value, quoted in _terms(text):
        if name in given:
            raise BadFilter(f"{name}: is given twice. Keep one.")
        if name in ("since", "until", "time"):
            given.add(name)
        if not name:
            found.words.append(fold(value))
        elif name in ("since", "until"):
            _set_bound(found, name, value, zone, now)
        elif name == "time":
            found.time = _one_of(value, list(_TIMES), "a choice for time:")
        elif name == "rule" and quoted:  # A rule's name may hold a comma.
            _add(db, found, name, value, reader)
        elif name == "rehearsal":
            found.rehearsal = _YES_OR_NO[_one_of(value, ("yes", "no"), "a choice for rehearsal:", _YES_OR_NO)]
        elif values := [each.strip() for each in value.split(",") if each.strip()]:
            for each in values:
                _add(db, found, name, each, reader)
        else:
            raise BadFilter(f"{name}: needs a value after it.")
    if found.since is not None and found.until is not None and found.since >= found.until:
        raise BadFilter("since: must be earlier than until:, or nothing can match. Swap them.")
    return found


def run_id(text: str) -> str:
    id = "run_" + text.strip("`").lower().removeprefix("run_")
    if not RUN_ID.fullmatch(id):
        raise BadFilter(f"“{text}” is not a run's id, which is run_ and 16 letters and digits.")
    return id


def _terms(text: str) -> Iterator[tuple[str, str, bool]]:
    """Each is a filter's name (or none, for a word or phrase), its value, and whether that was quoted."""
    if len(text) > MAX_LENGTH:
        raise BadFilter(f"That query is {len(text):,} characters long, and the limit is {MAX_LENGTH}.")
    text = " ".join(text.split())
    if any(unicodedata.category(each) in ("Cc", "Cs") for each in text):
        raise BadFilter("That query holds a control character, or is not UTF-8. Type it again.")
    for term in _TERM.finditer(text):
        name, bare = (term["name"] or "").lower(), term["bare"] or ""
        value = (term["double"] or term["single"] or bare).strip()
        if bare.startswith(tuple(_QUOTES)):
            raise BadFilter(f"The quote before {bare[1:] or 'the end'} is never closed.")
        if name and name not in NAMES:
            raise BadFilter(f"{name}: is not a filter. {_instead_of(name, value)}")
        if name and (not value or _NAMED.match(bare)):
            raise BadFilter(f"{name}: needs a value after it.")
        if not name and _MENTION.fullmatch(bare):
            name = "user"
        elif not name and RUN_ID.fullmatch(bare.strip("`").lower()):
            name = "run"
        if value:
            yield name, value, not bare


def _instead_of(name: str, value: str) -> str:
    """Advice on a filter that does not exist. Its name is most often that of an argument."""
    written = f'"{value}"' if " " in value or ":" in value else value
    if name in _BOUNDS and dates.is_date(value):
        return f"Did you mean {_BOUNDS[name]}:{written}?"
    if close := difflib.get_close_matches(name, NAMES, 1, 0.75):
        return f"Did you mean {close[0]}:{written}?"
    search = f"To search for the value, leave out the name: {written}. " if value else ""
    names = ", ".join(f"{each}:" for each in NAMES)
    return f"{search}To search for it as typed, put it in double quotes. The filters are {names}."


def _set_bound(found: Filter, name: str, value: str, zone: Zone, now: float) -> None:
    try:
        setattr(found, name, dates.moment(value, zone, now, end=name == "until"))
    except dates.BadDate as why:
        raise BadFilter(f"{name}:{value} {why}") from None


def _add(db: Database, found: Filter, name: str, value: str, reader: str | None) -> None:
    if name == "run":
        found.runs.append(run_id(value))
    elif name == "tool":
        found.tools.append(value.strip("`").lower())
    elif name == "outcome":
        found.outcomes.append(_one_of(value, list(Code), "an outcome"))
    elif name == "decision":
        found.decisions.append(_DECISIONS[_one_of(value, list(Decision), "a decision", _DECISIONS)])
    elif name == "rule":
        found.rules.append(f"rules[{value}]" if value.isdecimal() else value.strip("`"))
    elif name == "scope":
        found.scopes.append(_one_of(value, ("read", "write"), "a scope"))
    elif name == "channel":
        found.channels.append(_channel(value))
    elif name == "caller":
        found.callers.append(value.strip("`"))
    else:
        who = reader if reader and value.lower() in ("me", "@me") else value
        (found.users if name == "user" else found.approvers).update(_person(db, who))


def _channel(typed: str) -> str:
    # In capitals, "general" would pass for an id.
    id = typed if typed.isalpha() else typed.upper()
    if not CHANNEL_ID.fullmatch(id):
        raise BadFilter(
            f"“{typed}” is not a channel's id, such as C0123ABCD. "
            "Slack shows it in the channel's details, and fills it in if you type # and pick the channel."
        )
    return id


def _person(db: Database, typed: str) -> dict[str, str]:
    wanted = fold(mention[1] if (mention := _MENTION.fullmatch(typed)) else typed.removeprefix("@"))
    with db.read() as tx:
        known = {person.id: person.name for person in tx.execute(sa.select(people.c.id, people.c.name))}
    fits = (
        [id for id in known if id.lower() == wanted]
        or [id for id, name in known.items() if fold(name) in (wanted, wanted.replace(".", " "))]
        or [id for id, name in known.items() if wanted in fold(name).split()]
    )
    if not fits:
        raise BadFilter(
            f"Sayso has no record of anyone called {mention[1] if mention else typed}. "
            "Give the name or Slack id of someone who has used it."
        )
    if len(fits) > 1:
        choices = " or ".join(f"{known[id]} ({id})" for id in sorted(fits)[:10])
        raise BadFilter(f"{typed} could be {choices}. Give the id.")
    return {fits[0]: known[fits[0]]}


def _one_of(typed: str, choices: Sequence[str], what: str, also: Collection[str] = ()) -> str:
    value = re.sub("[- ]", "_", typed.lower())
    if value not in choices and value not in also:
        raise BadFilter(f"“{typed}” is not {what}. {_advice(value, choices)}")
    return value


def _advice(typed: str, choices: Sequence[str]) -> str:
    close = difflib.get_close_matches(typed, choices, 1, 0.75) or [each for each in choices if typed in each]
    return f"Did you mean {' or '.join(close)}?" if close else f"Choose from {', '.join(choices)}."


def fold(text: str) -> str:
    """Without the differences that a reader overlooks: case, spacing, composition and the style of quotes."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_STRAIGHT)
    return " ".join(text.casefold().split())


def has_all(words: Iterable[str], values: Iterable[Any]) -> bool:
    """Whether each folded word or phrase is somewhere in the JSON values.

    This is not left to SQL, because the two databases disagree on case beyond ASCII.
    """
    text = fold("\0".join(_texts(list(values))))
    return all(word in text for word in words)


def _texts(value: Any) -> Iterator[str]:
    unread = [value]
    while unread:
        item = unread.pop()
        if isinstance(item, str):
            yield item
        elif isinstance(item, dict):
            yield from item
            unread += item.values()
        elif isinstance(item, list):
            unread += item
        elif item is not None:
            yield json.dumps(item)
