"""`[tools."glob"]`: what an admin knows of tools from any source."""

import re
from fnmatch import fnmatchcase
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, WrapSerializer

from sayso.config.units import STORED
from sayso.config.values import Section, ToolName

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
    """A write's inverse. All but `tool` are expressions."""

    tool: ToolName
    arguments: dict[str, str] = {}
    needed: str | None = None
    """Whether the write changed anything, by the facts from just before it."""
    unchanged: str | None = None
    """Whether things still stand as the write left them."""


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
    """Shared by all the tools that take it from the same section."""
    concurrency: Annotated[int, Field(ge=1, le=64)] | None = None
    title: Annotated[str, Field(min_length=1)] | None = None
    """An expression that words a call for people."""
    undo: Undo | None = None
    pin: dict[str, str] = {}
    """By argument, the expression by which Sayso sets it."""
    secret: list[str] = []
    """Arguments to mask, besides those that the schema marks or that have an obvious name."""
    before: bool = True
    """Whether the thing that an OpenAPI update changes is read first."""
    targets: list[FieldPath] | None = None
    """The arguments that say whom a call reaches or what it acts on, in place of the inferred ones."""
    destructive: bool | None = None
    records: list[FieldPath] = []
    """The fields of its result that only the organisation writes."""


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
