"""One argument as an input of a form, and what was entered there as an argument again."""

import json
import re
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from sayso.rich_text import blocks
from sayso.rich_text.blocks import Block
from sayso.schemas.arguments import InvalidArguments, parse
from sayso.schemas.walker import Part
from sayso_bot.cards.layout import notation
from sayso_bot.cards.layout.values import as_json
from sayso_bot.render import inputs

ABSENT: Any = object()
"""The value of an argument that is not given."""

_PLAIN_NUMBER = re.compile(r"-?\d{1,15}(\.\d+)?")
# Slack may hand an emoji back as its :name:.
_EMOJI = re.compile("[\u2300-\u23ff\u2600-\u27bf\u2b00-\u2bff\u200d\ufe0f\U0001f000-\U0001faff]")
_PROSE = re.compile(r"body|text|message|content|description|note|comment|summary|sql|query", re.IGNORECASE)


class Kind(Enum):
    TEXT = auto()
    INTEGER = auto()
    NUMBER = auto()
    CHOICE = auto()
    JSON = auto()


@dataclass(frozen=True)
class Field:
    name: str
    value: Any
    kind: Kind
    initial: str
    """What the input starts with, which for a choice is the option's number."""
    required: bool
    nullable: bool
    description: str
    choices: tuple[Any, ...]
    labels: notation.Labels
    """Of the references in the whole call, since one may be moved to another argument."""

    @property
    def too_long(self) -> bool:
        return blocks.units(self.initial) > inputs.MAX_LENGTH

    @property
    def can_be_emptied(self) -> bool:
        return bool(self.initial) and (self.nullable or not self.required)

    def input(self, block_id: str) -> Block:
        hints = [self.description] if self.description else []
        if self.kind is Kind.JSON:
            hints.append("Written as JSON.")
        if "⟨U+" in self.initial:
            hints.append("Each code in ⟨⟩ is one character that a form could change.")
        if "‹" in self.initial and self.labels:
            hints.append("Keep a ‹reference› as it is, or remove it.")
        label = self.name if self.name.strip() else as_json(self.name)
        optional = self.can_be_emptied or not self.initial
        return inputs.block(block_id, label, self._element(), optional=optional, hint=" ".join(hints))

    def read(self, entered: str) -> Any:
        """The argument's value, or ABSENT. Raises InvalidArguments."""
        if entered == self.initial:
            return self.value
        if not entered:
            return self._emptied() if self.can_be_emptied else self.value
        if self.kind is Kind.CHOICE:
            return self.choices[int(entered)]
        if self.kind is Kind.TEXT:
            before = self.value if isinstance(self.value, str) else ""
            return notation.read(entered, self.labels) + before[len(before.rstrip("\n")) :]
        return notation.read(_from_json(entered), self.labels) if self.kind is Kind.JSON else _number(entered)

    def _emptied(self) -> Any:
        if self.nullable:
            return None
        return "" if self.kind is Kind.TEXT else ABSENT

    def _element(self) -> Block:
        if self.kind is Kind.CHOICE:
            return inputs.menu({str(n): label for n, label in enumerate(_labels(self.choices))}, self.initial)
        filled = {"initial_value": self.initial} if self.initial else {}
        if self.kind in (Kind.INTEGER, Kind.NUMBER):
            return {"type": "number_input", "is_decimal_allowed": self.kind is Kind.NUMBER} | filled
        multiline = "\n" in self.initial or len(self.initial) > 60 or bool(_PROSE.search(self.name))
        return {"type": "plain_text_input", "multiline": multiline or self.kind is Kind.JSON} | filled


def field_for(name: str, value: Any, schema: dict[str, Any], labels: notation.Labels) -> Field:
    """`schema` is the tool's."""
    part = Part.root(schema).child(schema.get("properties", {}).get(name)).resolved()
    own = part.keywords
    options = own.get("anyOf") or own.get("oneOf") or [own]
    branches = [part.child(each).resolved().keywords for each in options]
    types = {kind for branch in branches for kind in _types(branch)}
    nullable = "null" in types
    choices = tuple(choice for branch in branches for choice in _choices(branch))
    closed = all(map(_choices, branches))
    unset = value is ABSENT or (value is None and nullable)
    types.discard("null")

    shown = notation.written(value, labels)
    written = [as_json(choice) for choice in choices]
    if closed and inputs.fit_a_menu(_labels(choices)) and (value is ABSENT or as_json(value) in written):
        kind, initial = Kind.CHOICE, "" if value is ABSENT else str(written.index(as_json(value)))
    elif (types == {"string"} and unset) or (types in ({"string"}, {"any"}) and isinstance(value, str)):
        # An input may drop closing line breaks, so they are set aside and put back.
        kind, initial = Kind.TEXT, "" if unset else _to_text(shown.rstrip("\n"))
    elif types and types <= {"integer", "number"} and (unset or _PLAIN_NUMBER.fullmatch(as_json(value))):
        whole = types == {"integer"} and not isinstance(value, float)
        kind, initial = Kind.INTEGER if whole else Kind.NUMBER, "" if unset else as_json(value)
    else:
        kind, initial = Kind.JSON, "" if value is ABSENT else _to_json(shown)
    description = blocks.shorten(str(own.get("description", "")), 200)
    return Field(
        name, value, kind, initial, name in schema.get("required", ()), nullable, description, choices, labels
    )


def _types(schema: dict[str, Any]) -> list[str]:
    declared = schema.get("type", "any")
    return [declared] if isinstance(declared, str) else list(declared)


def _choices(schema: dict[str, Any]) -> list[Any]:
    """Every value that it allows, or none if they cannot be listed."""
    if "enum" in schema or "const" in schema:
        return list(schema["enum"]) if "enum" in schema else [schema["const"]]
    finite: dict[str, list[Any]] = {"boolean": [True, False], "null": [None]}
    types = _types(schema)
    return [choice for kind in types for choice in finite[kind]] if finite.keys() >= set(types) else []


def _labels(choices: tuple[Any, ...]) -> list[str]:
    words = all(isinstance(choice, str) and choice and choice == choice.strip() for choice in choices)
    return [choice if words else as_json(choice) for choice in choices]


def _to_text(shown: str) -> str:
    return notation.with_edges(notation.escaped(_EMOJI, shown))


def _to_json(shown: Any) -> str:
    for indent in (2, None):
        text = notation.escaped(_EMOJI, json.dumps(shown, indent=indent, ensure_ascii=False))
        if blocks.units(text) <= inputs.MAX_LENGTH:
            break
    return text


def _from_json(text: str) -> Any:
    try:
        json.loads(text)  # On its own first, so that the error's position is in the person's text.
    except (ValueError, RecursionError) as error:
        raise InvalidArguments(f"This is not valid JSON: {error}. Text needs double quotes.") from None
    return parse(f'{{"value":{text}}}')["value"]


def _number(text: str) -> Any:
    try:
        return _from_json(json.dumps(float(text) if "." in text else int(text)))
    except ValueError:
        raise InvalidArguments("Enter a number, such as 12 or 12.5.") from None
