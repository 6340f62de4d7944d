"""The defaults of a plugin function that its JSON Schema cannot state, such as a `default_factory`.

Pydantic converts the arguments, which makes the defaults. They are dumped as JSON and added to the arguments,
for people to see. The call is refused unless those arguments convert to the same values again.
"""

import json
from collections import Counter
from typing import Any

from pydantic import SecretBytes, SecretStr, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import to_jsonable_python

from sayso.schemas.arguments import InvalidArguments, parse, validate
from sayso.schemas.defaults import MASK, is_masked
from sayso.schemas.walker import Key, Part, applying, members
from sayso.tools.python.conversion import convert

Path = tuple[Key, ...]

_CONSTANT, _FACTORY, _IGNORED = "x-constant", "x-factory", "x-ignored"
"""The keywords that `_MarkedSchema` adds. No model or person sees them."""
_NO_JSON = "<no JSON form>"


class FunctionDefaults:
    def __init__(self, adapter: TypeAdapter[Any], schema: dict[str, Any]) -> None:
        self._adapter = adapter
        self._offered = Part.root(schema)
        """What callers must fit. The plugin may have written it by hand."""
        self._own = Part.root(adapter.json_schema(schema_generator=_MarkedSchema))
        """What the function's annotations say."""

    def are_all_stated(self, *, schema_is_generated: bool) -> bool:
        """Whether `validate` alone fills in every default that the function could receive."""
        own = self._own.walk()
        if any(map(_needs_pydantic, own)):
            return False
        constants = Counter(json.dumps(part.schema[_CONSTANT]) for part in own if _has_default(part))
        if not schema_is_generated:
            return not constants
        stated = Counter(
            json.dumps(default)
            for part in self._offered.walk()
            if (default := part.schema.get("default")) is not None
            if part.accepts(default) and not is_masked(default)
        )
        return constants <= stated

    def make(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """The arguments with every missing default made and written as JSON. Raises InvalidArguments."""
        dumped = self._dump(arguments)
        filled: dict[str, Any] = self._fill(arguments, dumped, [self._own], ())
        if filled == arguments:
            return filled
        try:
            text = json.dumps(filled, ensure_ascii=False, separators=(",", ":"))
            filled = validate(self._offered.schema, parse(text))
            again = self._dump(filled)
        except InvalidArguments as error:
            raise InvalidArguments(f"With the tool's defaults filled in: {error}", error.field) from None
        for name, value in filled.items():
            if value != arguments.get(name) and _unordered(again.get(name)) != _unordered(dumped.get(name)):
                raise _refusal((name,), "changes when it is written as JSON and read back")
        if self._fill(filled, again, [self._own], ()) != filled:  # The values now fit another union branch.
            raise InvalidArguments("The tool's defaults depend on each other. Give every value.")
        return filled

    def _dump(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """What the function would receive, as JSON."""
        return {name: _as_json(value) for name, value in convert(self._adapter, arguments).items()}

    def _fill(self, given: Any, dumped: Any, parts: list[Part], path: Path) -> Any:
        """The given value, with what it lacks taken from the dumped one. `parts` describe both."""
        if not isinstance(given, dict | list):
            if isinstance(dumped, dict | list) and any(map(_holds_defaults, parts)):
                self._check_nothing_is_missing(given, dumped, parts, path)
            return given
        if not parts:
            return given
        filled, received = _by_key(given), _by_key(dumped)
        # Pydantic may take another branch of a union than JSON Schema does, so all are searched.
        branches, taken = applying(parts), applying(parts, given)
        for key, value in filled.items():
            if _is_ignored(members(taken, key)) and received.get(key) != value:
                raise _error((*path, key), "leave it out, since the tool would ignore it.")
            filled[key] = self._fill(value, received.get(key), members(branches, key), (*path, key))
        for key in (key for branch in branches for key in branch.declared_keys(given)):
            field, here = members(branches if key in received else taken, key), (*path, key)
            if key in filled or not any(map(_has_default, field)) or not self._can_be_given(field, here):
                continue
            if key not in received:
                raise _refusal(here, "cannot be written as JSON under that name")
            is_made_secret = received[key] == MASK and any(_FACTORY in part.keywords for part in field)
            if is_made_secret or self._means_not_given(received[key], field, here):
                continue
            if isinstance(key, int) and key != len(filled):
                raise _refusal(path, "of one item cannot be shown, and others follow it")
            filled[key] = self._shown(received[key], field, here)
        return filled if isinstance(given, dict) else [*filled.values()]

    def _check_nothing_is_missing(self, given: Any, dumped: Any, parts: list[Part], path: Path) -> None:
        """The function gets a record that was built from text, to which no default can be added."""
        inside = [
            part.child(part.schema["contentSchema"])
            for part in applying(parts)
            if "contentSchema" in part.schema
        ]
        if not inside:
            raise _refusal(path, "of a field cannot be added unless this is an object")
        if self._fill(parsed := json.loads(given), dumped, inside, path) != parsed:
            raise _refusal(path, "of a field cannot be added to JSON text")

    def _shown(self, value: Any, parts: list[Part], path: Path) -> Any:
        """A default as a caller would give it: without the fields that are left to the tool."""
        branches, shown = applying(parts), value
        if isinstance(value, list):
            shown = [self._shown(item, members(branches, n), (*path, n)) for n, item in enumerate(value)]
            if any(branch.keywords.get("uniqueItems") for branch in branches):
                shown.sort(key=json.dumps)  # A set's order differs from one process to the next.
        elif isinstance(value, dict):
            shown = {}
            for key, item in value.items():
                field, here = members(branches, key), (*path, key)
                if self._can_be_given(field, here) and not self._means_not_given(item, field, here):
                    shown[key] = self._shown(item, field, here)
        elif is_masked(value):
            raise _refusal(path, "is a secret, which cannot be shown")
        elif value == _NO_JSON:
            raise _refusal(path, "cannot be written as JSON")
        return self._fill(shown, value, parts, path)

    def _can_be_given(self, field: list[Part], path: Path) -> bool:
        """False if pydantic would ignore the field, or every branch of the offered schema forbids it."""
        if _is_ignored(field):
            return False
        for depth, key in enumerate(path):
            holders = [part for part in self._offered.at(path[:depth]) if _describes_members(part)]
            if holders and all([each.schema for each in part.members(key)] == [False] for part in holders):
                return False
        return True

    def _means_not_given(self, value: Any, field: list[Part], path: Path) -> bool:
        """Whether the value is the field's marker for "not given": None, or 0 where it must be positive."""
        is_constant = any(part.keywords[_CONSTANT] == value for part in field if _CONSTANT in part.keywords)
        if value is None or value == _NO_JSON:
            return is_constant
        if value in ([], {}, "") or (is_constant and not isinstance(value, dict | list)):
            offered = members(self._offered.at(path[:-1]), path[-1])
            return bool(offered) and not any(part.accepts(value) for part in offered)
        return False


class _MarkedSchema(GenerateJsonSchema):
    """Marks each field that has a default, or that pydantic lists but does not read."""

    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}  # noqa: RUF012

    def generate_inner(self, schema: Any) -> JsonSchemaValue:
        # Without what a plugin does to its schema, such as `WithJsonSchema`, which could hide a default.
        plain: Any = {key: value for key, value in schema.items() if key != "metadata"}
        return super().generate_inner(plain)

    def default_schema(self, schema: Any) -> JsonSchemaValue:
        generated = super().default_schema(schema)
        if "default_factory" in schema:
            return generated | {_FACTORY: True}
        is_secret = isinstance(schema.get("default"), SecretStr | SecretBytes)
        return generated | {_CONSTANT: _NO_JSON if is_secret else generated.get("default", _NO_JSON)}

    def model_field_schema(self, schema: Any) -> JsonSchemaValue:
        return super().model_field_schema(schema) | _mark_if_ignored(schema)

    def dataclass_field_schema(self, schema: Any) -> JsonSchemaValue:
        return super().dataclass_field_schema(schema) | _mark_if_ignored(schema)

    def typed_dict_field_schema(self, schema: Any) -> JsonSchemaValue:
        return super().typed_dict_field_schema(schema) | _mark_if_ignored(schema)

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> JsonSchemaValue:
        return {}  # A plugin that writes its own schema may use any type.

    def sort(self, value: JsonSchemaValue, parent_key: str | None = None) -> JsonSchemaValue:
        return value


def _mark_if_ignored(field: dict[str, Any]) -> JsonSchemaValue:
    """A field with `init=False`, or with only an `AliasPath`, is not read from its own name."""
    alias = field.get("validation_alias", "")
    has_name = isinstance(alias, str) or any(isinstance(path, list) and len(path) == 1 for path in alias)
    return {} if has_name and field.get("init", True) else {_IGNORED: True}


def _is_ignored(field: list[Part]) -> bool:
    return any(_IGNORED in part.keywords for part in field)


def _has_default(part: Part) -> bool:
    """Whether the field has a default to show. None, a secret and a constant with no JSON form are not."""
    return _FACTORY in part.keywords or part.keywords.get(_CONSTANT) not in (None, _NO_JSON)


def _holds_defaults(part: Part) -> bool:
    return any(map(_has_default, part.walk()[1:]))


def _needs_pydantic(part: Part) -> bool:
    """Whether only converting the arguments can tell what the function receives for this part."""
    schema = part.keywords
    choices = [each for each in schema.get("anyOf", schema.get("oneOf", ())) if each != {"type": "null"}]
    is_out_of_reach = len(choices) > 1 or "contentSchema" in schema
    return _FACTORY in schema or _IGNORED in schema or (is_out_of_reach and _holds_defaults(part))


def _describes_members(part: Part) -> bool:
    return part.keywords.get("type") in ("object", "array") or "properties" in part.keywords


def _as_json(value: Any) -> Any:
    try:
        return to_jsonable_python(value, by_alias=True, fallback=lambda _: _NO_JSON)
    except Exception:  # Serializers are the plugin's code.
        return _NO_JSON


def _by_key(value: Any) -> dict[Key, Any]:
    if isinstance(value, list):
        return dict(enumerate(value))
    return dict(value) if isinstance(value, dict) else {}


def _unordered(value: Any) -> Any:
    """For comparing dumps, in which equal sets may be lists in different orders."""
    if isinstance(value, dict):
        return {key: _unordered(each) for key, each in value.items()}
    return sorted(map(_unordered, value), key=repr) if isinstance(value, list) else value


def _refusal(path: Path, reason: str) -> InvalidArguments:
    return _error(path, f"give a value, since the default {reason}.")


def _error(path: Path, advice: str) -> InvalidArguments:
    return InvalidArguments(f"{'.'.join(map(str, path))[:100]}: {advice}", str(path[0]))
