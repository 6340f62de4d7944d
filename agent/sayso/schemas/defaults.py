"""Filling in the defaults that a JSON Schema states, at every depth."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

from sayso.schemas.walker import Part, applying, members

MASK = "*" * 10
"""What pydantic writes in place of a SecretStr."""

_ABOUT_THE_WHOLE = frozenset(
    {"anyOf", "oneOf", "not", "if", "enum", "const", "maxProperties", "propertyNames", "maxItems"}
    | {"dependencies", "dependentRequired", "dependentSchemas", "unevaluatedProperties", "unevaluatedItems"}
)
"""Without these keywords, adding a member that fits cannot spoil the object or array that holds it."""


class TooLarge(Exception):
    """The defaults alone are larger than the limit."""


class _Endless(Exception):
    """A default would contain itself. The exception carries the id of the schema that states it."""


@dataclass
class _Progress:
    room: int
    """How many more characters the defaults may take."""
    making: list[int] = field(default_factory=list)
    """The ids of the schemas whose defaults are being filled in, outermost first."""
    endless: set[int] = field(default_factory=set)


def is_masked(value: Any) -> bool:
    """Whether the JSON value has pydantic's asterisks anywhere, so that it is not the real value."""
    return f'"{MASK}"' in json.dumps(value)


class SchemaDefaults:
    def __init__(self, root: Part) -> None:
        self._root = root
        self._usable: dict[tuple[int, int], bool] = {}
        schema = root.keywords
        top = {
            name: each["default"]
            for name, each in schema.get("properties", {}).items()
            if isinstance(each, dict) and "default" in each
        }
        text = json.dumps(schema)
        self._flat: dict[str, str] | None = None
        """The defaults as JSON, where all are at the top level and none depends on another argument."""
        all_at_top = text.count('"default":') == len(top)
        entangled = re.search(r'"\$(dynamicR|r)ef":', text) or schema.keys() & {*_ABOUT_THE_WHOLE, "allOf"}
        if all_at_top and not (top and entangled):
            self._flat = {
                name: json.dumps(default)
                for name, default in top.items()
                if all(part.accepts(default) for part in root.members(name)) and not is_masked(default)
            }

    def fill(self, arguments: dict[str, Any], limit: int) -> dict[str, Any]:
        """A copy with each missing default, except one that the schema itself rules out in that place."""
        if self._flat is not None:
            missing = {name: json.loads(text) for name, text in self._flat.items() if name not in arguments}
            return arguments | missing
        progress = _Progress(limit)
        # A default can switch on another branch of the schema, which has defaults of its own.
        while (filled := self._fill([self._root], arguments, progress)) != arguments:
            arguments = filled
        return dict(arguments)

    @property
    def is_flat(self) -> bool:
        return self._flat is not None

    def _fill(self, parts: list[Part], value: Any, progress: _Progress) -> Any:
        if not parts or not isinstance(value, dict | list):
            return value
        described_by = applying(parts, value)
        may_spoil = any(each.keywords.keys() & _ABOUT_THE_WHOLE for each in described_by)
        # To a tool that updates a record, a null field means "clear it", and a missing one "leave it".
        takes_null = parts[0] is self._root or isinstance(value, list)
        filled: Any = value.copy()
        for key in value if isinstance(value, dict) else range(len(value)):
            if isinstance(value[key], dict | list):
                filled[key] = self._fill(members(described_by, key), value[key], progress)
        for key in dict.fromkeys(key for part in described_by for key in part.declared_keys(value)):
            is_missing = key not in filled if isinstance(value, dict) else key == len(filled)
            if not is_missing:
                continue
            for default in self._default(members(described_by, key), progress):
                if default is None and not takes_null:
                    continue
                longer = {**filled, key: default} if isinstance(value, dict) else [*filled, default]
                if not may_spoil or all(part.accepts(longer) for part in parts):
                    filled = longer
                    progress.room -= len(str(key)) if isinstance(value, dict) else 0
        return filled

    def _default(self, parts: list[Part], progress: _Progress) -> list[Any]:
        """The default for a place, with its own defaults filled in: a list of one, or of none."""
        for source in applying(parts, None):
            site = id(source.schema)
            if "default" not in source.keywords or site in progress.endless:
                continue
            if not all(self._is_usable(source, part) for part in parts):
                continue
            if site in progress.making:
                raise _Endless(site)
            text = json.dumps(source.schema["default"], ensure_ascii=False, separators=(",", ":"))
            progress.room -= len(text)
            if progress.room < 0:
                raise TooLarge
            progress.making.append(site)
            try:
                return [self._fill(parts, json.loads(text), progress)]
            except _Endless as error:
                if error.args != (site,):
                    raise
                progress.endless.add(site)
            finally:
                progress.making.pop()
        return []

    def _is_usable(self, source: Part, place: Part) -> bool:
        pair = id(source.schema), id(place.schema)
        if pair not in self._usable:
            default = source.schema["default"]
            self._usable[pair] = place.accepts(default) and not is_masked(default)
        return self._usable[pair]
