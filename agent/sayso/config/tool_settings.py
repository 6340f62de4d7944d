"""`[tools."glob"]`: what an admin knows of tools from any source."""

import re
from fnmatch import fnmatchcase
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, WrapSerializer

from sayso.config.units import STORED
from sayso.config.values import Expression, Section, ToolName

_RATE = re.compile(r"([1-9][0-9]{0,5})/([smh])")
_FIELD = re.compile(r"(?:\[\]|[^.\[\]*]+)(?:\[\]|\.[^.\[\]*]+)*")
_SECONDS = {"s": 1, "m": 60, "h": 3600}


def parse_rate(rate: str) -> tuple[int, int]:
    """So many calls in so many seconds."""
    if not (match := _RATE.fullmatch(rate)):
        raise ValueError(f'write a whole number of calls, as in "5/s", "100/m" or "1000/h", not {rate!r}')
    return int(match[1]), _SECONDS[match[2]]


def _rate(rate: str) -> str:
    parse_rate(rate)
    return rate


class Undo(Section):
    tool: ToolName
    """The write that takes it back."""
    arguments: dict[str, Expression] = {}
    """That tool's arguments."""
    needed: Expression | None = None
    """Whether the write changed anything. By default it did. `undo_after` needs this key."""
    unchanged: Expression | None = None
    """Whether things still stand as the write left them. It also reads `current`: the same facts, fetched
    now. By default nothing is compared."""


def field_path(field: str) -> tuple[str, ...]:
    """The names in a path such as "data[].contact". A list is looked through, brackets or not."""
    return tuple(re.findall(r"[^.\[\]]+", field))


def _field(field: str) -> str:
    if not _FIELD.fullmatch(field):
        raise ValueError(f'write a field as in "id", "[].id" or "data[].contact", not {field!r}')
    return field


FieldPath = Annotated[str, AfterValidator(_field)]


class ToolSettings(Section):
    """One section, or all of a tool's sections merged. Every key needs a default."""

    rate: Annotated[str, AfterValidator(_rate)] | None = None
    """How many calls these tools may get between them, from all workers: "5/s", "100/m" or "1000/h"."""
    concurrency: Annotated[int, Field(ge=1, le=64)] | None = None
    """How many calls of a `call_each`, or of a list's facts or dry runs, run at once. The default is 8, but 1
    for a write or a SQL dry run."""
    title: Annotated[Expression, Field(min_length=1)] | None = None
    """Words a call on its card, from `args` and `facts`. If it differs when the call is due, people are asked
    again, so leave out values such as a balance."""
    undo: Undo | None = None
    """A write's inverse. Its expressions read the write's `args` and `result`, and its `facts` from just
    before it ran."""
    pin: dict[str, Expression] = {}
    """Arguments that Sayso sets itself: `{ actor = "person.email" }`. The pins of all matching sections add
    up, and a later `pin = {}` lifts them."""
    secret: list[str] = []
    """More arguments to mask, by name or by path: `["value", "user.answer"]`."""
    before: bool = True
    """`false` stops Sayso from reading what an OpenAPI update or a SQL change would alter, and so from
    undoing it."""
    targets: list[FieldPath] | None = None
    """The arguments that say whom or what a call acts on, in place of the inferred ones: `["user_id",
    "message.to"]`. With `[]`, links in its text are not checked either."""
    destructive: bool | None = None
    """If true, no record vouches for its targets. By default this is inferred from its name and method."""
    records: list[FieldPath] = []
    """The fields of its result that only your organisation writes, and so vouch for targets:
    `["data[].contact"]`."""


_UNSET = ToolSettings()


def _from_pairs(value: Any, info: ValidationInfo) -> Any:
    return dict(value) if info.context == STORED else value


ToolSections = Annotated[
    dict[Annotated[str, Field(min_length=1)], ToolSettings],
    # Their order matters, and a stored policy has its keys sorted. So they are stored as a list of pairs.
    WrapSerializer(lambda sections, dump: [list(pair) for pair in dump(sections).items()]),
    BeforeValidator(_from_pairs),
]


def sections_by_key(sections: dict[str, ToolSettings], tool: str) -> dict[str, str]:
    """For each key that is set for the tool, the glob of the last section that sets it."""
    matching = (glob for glob in sections if fnmatchcase(tool, glob))
    return {key: glob for glob in matching for key in sections[glob].model_fields_set}


def sections_by_pin(sections: dict[str, ToolSettings], tool: str) -> dict[str, str]:
    """For each pinned argument, the glob of its section. Pins add up, and only `pin = {}` lifts them."""
    found: dict[str, str] = {}
    for glob, section in sections.items():
        if "pin" in section.model_fields_set and fnmatchcase(tool, glob):
            found = found | dict.fromkeys(section.pin, glob) if section.pin else {}
    return found


def merged(sections: dict[str, ToolSettings], tool: str) -> ToolSettings:
    keys = {key: getattr(sections[glob], key) for key, glob in sections_by_key(sections, tool).items()}
    if "pin" in keys:
        keys["pin"] = {
            name: sections[glob].pin[name] for name, glob in sections_by_pin(sections, tool).items()
        }
    return _UNSET.model_copy(update=keys) if keys else _UNSET
