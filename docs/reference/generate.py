"""Writes the generated parts of settings.md and commands.md, from the code. Run it with `make reference`."""

import ast
import inspect
import json
import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from itertools import pairwise
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import typer
from pydantic.fields import FieldInfo

from sayso.config import Config
from sayso.config.policy_tests import PolicyTests
from sayso.config.values import LARGEST_COUNT, Section, TextFile
from sayso_cli import client
from sayso_cli.main import COMMANDS, app_for

FOLDER = Path(__file__).parent
_GENERATED = re.compile(r"(<!-- `make reference` writes: (.*?) -->\n).*?(<!-- end -->)", re.DOTALL)

_PLAIN_KINDS = {
    bool: "boolean",
    int: "integer",
    float: "number",
    str: "text",
    datetime: "date and time",
    TextFile: "path",
}
_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1, "ms": 0.001}
_UNITS: dict[str, dict[str, float]] = {"duration": _SECONDS, "long duration": _SECONDS, "size": {"MB": 2**20}}
_HEADINGS = {
    (Config, "channels"): "[channels.ID]",
    (Config, "logins"): "[logins.NAME]",
    (Config, "tools"): '[tools."GLOB"]',
    (PolicyTests, "mcp"): "[mcp.SERVER.TOOL]",
}
"""For the sections whose heading does not follow from their type."""


class Undescribed(Exception):
    """A key, a command or an option has no description."""


def _required(description: str | None, subject: str) -> str:
    if not description:
        raise Undescribed(f"{subject} has no description")
    return " ".join(description.split())


def _item(name: str, notes: list[str], description: str) -> str:
    aside = f" ({'; '.join(notes)})" if notes else ""
    return f"- `{name}`{aside}: {description}"


# Settings


@dataclass(frozen=True)
class Key:
    name: str
    field: FieldInfo
    description: str

    @property
    def type(self) -> Any:
        field = self.field
        return Annotated[field.annotation, *field.metadata] if field.metadata else field.annotation


def keys_of(section: type[Section]) -> Iterator[Key]:
    """The section's own keys, and then those that it inherits."""
    described: dict[str, str | None] = {}
    for each in section.__mro__[: section.__mro__.index(Section)]:
        described |= {name: text for name, text in _docstrings(each).items() if name not in described}
    for name, text in described.items():
        if field := section.model_fields.get(name):
            yield Key(field.alias or name, field, _required(text, f"{section.__name__}.{name}"))


@cache
def _docstrings(section: type) -> dict[str, str | None]:
    """Pydantic could read these too, but then every process would parse the source as it starts."""
    [definition] = ast.parse(textwrap.dedent(inspect.getsource(section))).body
    assert isinstance(definition, ast.ClassDef)
    return {
        ast.unparse(node.target): ast.literal_eval(after.value) if isinstance(after, ast.Expr) else None
        for node, after in pairwise([*definition.body, None])
        if isinstance(node, ast.AnnAssign)
    }


def _unwrapped(hint: Any) -> tuple[Any, list[Any]]:
    """The type inside any `Annotated` and `| None`, and all that annotates it."""
    if get_origin(hint) is Annotated:
        inner, marks = _unwrapped(get_args(hint)[0])
        for mark in get_args(hint)[1:]:
            marks += mark.metadata if isinstance(mark, FieldInfo) else [mark]
        return inner, marks
    if get_origin(hint) in (Union, UnionType) and get_args(hint)[1:] == (NoneType,):
        return _unwrapped(get_args(hint)[0])
    return hint, []


def _section_in(hint: Any) -> type[Section] | None:
    inner, _ = _unwrapped(hint)
    if get_origin(inner) in (list, dict):
        return _section_in(get_args(inner)[-1])
    return inner if isinstance(inner, type) and issubclass(inner, Section) else None


def _kind(hint: Any) -> str:
    inner, marks = _unwrapped(hint)
    if names := [mark for mark in marks if isinstance(mark, str)]:
        return names[-1]
    origin, arguments = get_origin(inner), get_args(inner)
    if origin is Literal:
        *others, last = (f"`{json.dumps(choice)}`" for choice in arguments)
        return f"{', '.join(others)} or {last}"
    if origin in (Union, UnionType):
        return " or ".join(map(_kind, arguments))
    if origin in (list, dict):
        whole, part = "list" if origin is list else "table", _kind(arguments[-1])
        return f"{whole} of {part}s" if part in ("channel", "variable", "expression", "table") else whole
    return _PLAIN_KINDS.get(inner, "table" if _section_in(inner) else "value")


def _as_written(value: Any, kind: str) -> str:
    for unit, size in _UNITS.get(kind, {}).items():
        if value % size == 0:
            return f'`"{value // size:g}{unit}"`'
    return f"`{json.dumps(value)}`"


def _notes(key: Key) -> list[str]:
    """Its kind, its default, and those of its bounds that someone could meet."""
    kind, (inner, marks) = _kind(key.type), _unwrapped(key.type)
    notes = [kind]
    if key.field.is_required():
        notes.append("required")
    elif isinstance(key.field.default, str | int | float):
        notes.append(f"default {_as_written(key.field.default, kind)}")
    for mark in marks:
        if kind in _UNITS and getattr(mark, "ge", 0) >= 1:
            notes.append(f"at least {_as_written(mark.ge, kind)}")
        if getattr(mark, "le", LARGEST_COUNT) < LARGEST_COUNT:
            notes.append(f"at most {_as_written(mark.le, kind)}")
        if hasattr(mark, "max_length"):
            notes.append(f"up to {mark.max_length} {'characters' if inner is str else 'entries'}")
    return notes


def _heading(file: type[Section], key: Key) -> str | None:
    """None for a key that goes above the first section."""
    origin, holds_section = get_origin(_unwrapped(key.type)[0]), _section_in(key.type)
    if origin is dict:
        return _HEADINGS.get((file, key.name), f"[{key.name}.NAME]" if holds_section else f"[{key.name}]")
    return (f"[[{key.name}]]" if origin is list else f"[{key.name}]") if holds_section else None


def settings(file: type[Section], level: str) -> Iterator[str]:
    headed = [(key, _heading(file, key)) for key in keys_of(file)]
    homes = {_section_in(key.type): heading for key, heading in headed if heading}

    def items(section: type[Section], heading: str) -> Iterator[str]:
        for key in keys_of(section):
            item, inner = _item(key.name, _notes(key), key.description), _section_in(key.type)
            if inner and inner in homes:
                yield f"{item} Its keys are under `{homes[inner]}`."
                continue
            yield item
            if inner:
                homes[inner] = heading
                yield from (f"  {line}" for line in items(inner, heading))

    yield from (_item(key.name, _notes(key), key.description) for key, heading in headed if not heading)
    for key, heading in headed:
        if heading:
            yield from ("", f"{level} `{heading}`", "", key.description)
            if section := _section_in(key.type):
                yield from ("", *items(section, heading))


# Commands


@dataclass(frozen=True)
class Parameter:
    """An argument or an option, of typer's or of argparse's."""

    written: str
    help: str | None
    required: bool
    default: object


def _typer_commands(name: str, declared: Any) -> Iterator[str]:
    for word, inner in getattr(declared, "commands", {}).items():
        yield from _typer_commands(f"{name} {word}", inner)
    if not hasattr(declared, "commands"):
        shown = [each for each in declared.params if not each.hidden]
        yield from command(name, declared.help, [_typer_parameter(each) for each in shown])


def _typer_parameter(each: Any) -> Parameter:
    if each.param_type_name == "argument":
        written = (each.metavar if each.required else f"[{each.metavar}]") + "..." * (each.nargs == -1)
    elif each.is_flag:
        written = ", ".join(each.opts)
    else:
        written = f"{each.opts[0]} {each.metavar}"
    return Parameter(written, each.help, each.required and not each.envvar, each.envvar or each.default)


def _client_command(name: str) -> Iterator[str]:
    parser = client.parser_for(name)
    parameters = []
    for each in parser._actions:  # Argparse has no public list of them.
        written = " ".join([*each.option_strings, str(each.metavar or "")]).strip()
        if each.dest != "help":
            written = f"[{written}]" if each.nargs == "?" else written
            parameters.append(Parameter(written, each.help, each.required, each.default))
    return command(name, parser.description, parameters)


def command(name: str, help: str | None, parameters: list[Parameter]) -> Iterator[str]:
    _required(help, f"sayso {name}")
    yield from ("", f"## `sayso {name}`", "")
    prose, _, examples = inspect.cleandoc(help or "").partition("\b\n")
    yield " ".join(prose.split())
    if examples:
        yield from ("", "```text", examples, "```")
    if parameters:
        yield ""
    for each in sorted(parameters, key=lambda each: each.written.startswith("-")):
        notes = ["required"] if each.required and each.written.startswith("-") else []
        if each.default:
            notes.append(f"default `{each.default}`")
        yield _item(each.written, notes, _required(each.help, f"sayso {name} {each.written}"))


def commands() -> Iterator[str]:
    for name in COMMANDS:
        if name in client.COMMANDS:
            yield from _client_command(name)
        else:
            group: Any = typer.main.get_command(app_for(name))
            yield from _typer_commands(name, group.commands[name])


def refreshed(page: Path) -> str:
    """The page, with each part between its markers written afresh."""
    parts = {
        "sayso.toml": settings(Config, "##"),
        "policy-tests.toml": settings(PolicyTests, "###"),
        "commands": commands(),
    }

    def part(match: re.Match[str]) -> str:
        text = "\n".join(parts[match[2]]).strip()
        return f"{match[1]}\n{text}\n\n{match[3]}"

    return _GENERATED.sub(part, page.read_text("utf-8"))


PAGES = (FOLDER / "settings.md", FOLDER / "commands.md")

if __name__ == "__main__":
    for page in PAGES:
        page.write_text(refreshed(page), "utf-8")
