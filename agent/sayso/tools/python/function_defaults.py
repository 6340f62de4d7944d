"""Making the defaults of a plugin function that its JSON Schema cannot state, such as a `default_factory`.

This walks pydantic's core schema, which describes parameters, models, dataclasses and TypedDicts alike.
"""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from pydantic import SecretBytes, SecretStr
from pydantic_core import PydanticSerializationError, SchemaSerializer, SchemaValidator, to_jsonable_python
from pydantic_core import core_schema as core

from sayso.schemas.arguments import InvalidArguments, defaults_of, parse, validate
from sayso.tools.definition import ToolSpec
from sayso.tools.python.conversion import convert

_Node = dict[str, Any]
_RECORDS = frozenset({"arguments", "model-fields", "dataclass-args", "typed-dict", "named-tuple"})
_NOT_SCHEMAS = frozenset({"default", "metadata", "serialization", "config", "expected", "members"})
_MOST_ROUNDS = 4


@dataclass(frozen=True)
class _Place:
    path: tuple[str | int, ...] = ()
    config: Any = None
    """The settings of the nearest model, which apply to its fields."""
    is_made: bool = False
    """Within a default, as opposed to a value that the caller gave."""

    def at(self, key: str | int) -> "_Place":
        return replace(self, path=(*self.path, key))

    def __str__(self) -> str:
        return ".".join(map(str, self.path))[:100]

    @property
    def argument(self) -> str | None:
        return str(self.path[0]) if self.path else None

    def refusal(self, reason: str) -> InvalidArguments:
        return InvalidArguments(f"{self}: give a value, since the default {reason}.", self.argument)


class FunctionDefaults:
    def __init__(self, spec: ToolSpec, core_schema: Any) -> None:
        self._spec = spec
        self._stated = defaults_of(spec)
        self._root = core_schema
        self._definitions = core_schema.get("definitions", [])
        self._by_reference = {each["ref"]: each for each in self._definitions}

    def are_all_stated(self, *, schema_is_generated: bool) -> bool:
        """Whether `validate` alone fills in every default that the function could receive."""
        defaults = self._defaults_in(self._root)
        if not defaults:
            return True
        if not schema_is_generated or any("default_factory" in each for each in defaults):
            return False
        # Where several branches fit, pydantic may not take the one that JSON Schema does.
        if any(each["type"] == "union" and self._defaults_in(each) for each in self._nodes(self._root)):
            return False
        if not all(_can_be_given(each) for each in self._nodes(self._root)):
            return False
        try:
            written = [self._written(each, each["default"], _Place()) for each in defaults]
        except InvalidArguments:
            return False
        return Counter(map(_comparable, written)) <= Counter(map(_comparable, self._stated.stated()))

    def make(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """The arguments with every missing default made and written as JSON. Raises InvalidArguments."""
        # With more fields, a value may fit another branch of a union, which has defaults of its own.
        for _ in range(_MOST_ROUNDS):
            try:
                filled = self._fill(self._root, arguments, _Place())
            except InvalidArguments:
                raise
            except (Exception, SystemExit) as error:  # Factories and validators are the plugin's code.
                raise InvalidArguments(f"The tool's defaults could not be made: {error!r}"[:300]) from error
            if filled == arguments:
                return dict(arguments)
            try:
                text = json.dumps(filled, ensure_ascii=False, separators=(",", ":"))
                arguments = validate(self._spec, parse(text))
            except InvalidArguments as error:
                raise InvalidArguments(f"With the tool's defaults filled in: {error}", error.field) from None
        raise InvalidArguments("The tool's defaults depend on each other without end. Give every value.")

    def _fill(self, node: _Node, value: Any, place: _Place) -> Any:
        kind = node["type"]
        if "config" in node:
            place = replace(place, config=node["config"])
        if kind in _RECORDS:
            return self._fill_record(node, value, place)
        if kind == "json":
            inner = json.loads(value)
            if "schema" in node and self._fill(node["schema"], inner, place) != inner:
                raise place.refusal("of a field cannot be added to JSON text")
            return value
        if isinstance(value, list) and "items_schema" in node:
            items = enumerate(zip(_item_nodes(node, len(value)), value, strict=False))
            filled = [self._fill(each, item, place.at(index)) for index, (each, item) in items]
            return filled + value[len(filled) :]
        if isinstance(value, dict) and "values_schema" in node:
            return {
                key: self._fill(node["values_schema"], each, place.at(key)) for key, each in value.items()
            }
        for inner in self._inner_nodes(node, value, place):
            value = self._fill(inner, value, place)
        return value

    def _inner_nodes(self, node: _Node, value: Any, place: _Place) -> list[_Node]:
        """The nodes that this one hands the same value to."""
        match node["type"]:
            case "definition-ref":
                return [self._by_reference[node["schema_ref"]]]
            case "union" | "tagged-union":
                return [self._branch(node, value, place)] if self._defaults_in(node) else []
            case "nullable" if value is None:
                return []
            case "chain":
                return list(node["steps"])
        return [
            node[key] for key in ("schema", "arguments_schema", "json_schema", "strict_schema") if key in node
        ]

    def _fill_record(self, node: _Node, value: Any, place: _Place) -> Any:
        fields = _fields(node)
        if node["type"] == "named-tuple" and isinstance(value, list):
            by_position = {
                str(index): {"schema": each["schema"]} for index, each in enumerate(fields.values())
            }
            given = dict(zip(by_position, value, strict=False))
            items = self._fill_fields(by_position, given, place, by_position=True)
            if [*items] != [*by_position][: len(items)]:
                raise place.refusal("of one item cannot be shown, and others follow it")
            return [*items.values()]
        if not isinstance(value, dict):  # One of the plugin's validators builds the record from this.
            if self._defaults_in(node):
                raise place.refusal("of a field cannot be added unless this is an object")
            return value
        filled = self._fill_fields(fields, value, place)
        if others := node.get("extras_schema") or node.get("var_kwargs_schema"):
            if node.get("var_kwargs_mode") == "unpacked-typed-dict":
                return self._fill(others, filled, place)
            known = {_keys(name, each)[0] for name, each in fields.items()}
            filled |= {
                key: self._fill(others, value[key], place.at(key)) for key in value if key not in known
            }
        return filled

    def _fill_fields(
        self, fields: dict[str, _Node], value: dict[str, Any], place: _Place, *, by_position: bool = False
    ) -> dict[str, Any]:
        filled = dict(value)
        earlier: dict[str, Any] = {}
        for name, each in fields.items():
            keys = _keys(name, each)
            if by_name := (place.config or {}).get("validate_by_name", False):
                keys.append(name)
            key = next((key for key in keys if key in filled), keys[0])
            written_as = each.get("serialization_alias", name)
            if place.is_made and key not in filled and written_as in filled:
                filled[key] = filled.pop(written_as)
            node, here = each["schema"], place.at(int(key) if by_position else key)
            if not _can_be_given(each, by_name=by_name):
                if place.is_made:
                    filled.pop(key, None)
                elif key in filled and not self._is_fixed_default(node, filled[key], here):
                    raise InvalidArguments(
                        f"{here}: leave it out, since the tool would ignore it.", here.argument
                    )
            elif key not in filled:
                for made in self._shown_default(node, earlier, filled, here):
                    filled[key] = made
            elif place.is_made and not by_position and self._is_unset(node, filled[key], here):
                del filled[key]
            else:
                filled[key] = self._fill(node, filled[key], here)
            earlier[name] = core.typed_dict_field(node, required=False, validation_alias=key)
        return filled

    def _shown_default(
        self, node: _Node, earlier: dict[str, Any], given: dict[str, Any], place: _Place
    ) -> list[Any]:
        """A missing field's default: a list of one, or of none if it is left to the tool."""
        if not (default := _default_of(node)) or not self._stated.has_place_for(place.path):
            return []
        if isinstance(made := self._made(default, earlier, given, place), SecretStr | SecretBytes):
            return []
        if self._means_not_given(default, written := self._written(default, made, place), place):
            return []
        return [self._fill(node, written, replace(place, is_made=True))]

    def _means_not_given(self, default: _Node, value: Any, place: _Place) -> bool:
        """As 0 does for a number that must be positive: a bare constant that no caller could send."""
        is_constant = "default" in default or default["default_factory"] in (list, dict, set, tuple, str)
        is_bare = not (value and isinstance(value, dict | list))
        return is_constant and is_bare and not self._stated.has_place_for(place.path, value)

    def _is_unset(self, node: _Node, value: Any, place: _Place) -> bool:
        """Whether a field of a default record holds only its own marker for "not given"."""
        is_own = "default" in node and bool(node["default"] == value)
        return is_own and (value is None or self._means_not_given(node, value, place))

    def _is_fixed_default(self, node: _Node, value: Any, place: _Place) -> bool:
        return "default" in node and bool(self._written(node, node["default"], place) == value)

    def _made(self, default: _Node, earlier: dict[str, Any], given: dict[str, Any], place: _Place) -> Any:
        if "default_factory" not in default:
            return default["default"]
        if not default.get("default_factory_takes_data"):
            return default["default_factory"]()
        data = self._convert(
            core.typed_dict_schema(earlier, extra_behavior="ignore", config=place.config), given, place
        )
        return default["default_factory"](data)

    def _written(self, default: _Node, value: Any, place: _Place) -> Any:
        serializer = SchemaSerializer(self._whole(default["schema"]), place.config)
        try:
            written = serializer.to_python(value, mode="json", by_alias=True, round_trip=True, warnings=False)
        except (PydanticSerializationError, ValueError):
            raise place.refusal("cannot be written as JSON") from None
        if f'"{"*" * 10}"' in json.dumps(written):
            raise place.refusal("is a secret, which cannot be shown")
        return sorted(written, key=json.dumps) if isinstance(value, set | frozenset) else written

    def _branch(self, union: _Node, value: Any, place: _Place) -> _Node:
        """The branch that pydantic takes. Trying one runs its factories, so that is the last resort."""
        choices = union["choices"]
        if union["type"] == "union":
            branches = [each[0] if isinstance(each, tuple) else each for each in choices]
            choices = [_answering(each) for each in branches]
        else:
            name = union["discriminator"]
            if isinstance(name, str) and isinstance(value, dict) and value.get(name) in choices:
                return dict(choices[value[name]])
            choices = {tag: _answering(each) for tag, each in choices.items()}
        chooser = {key: each for key, each in union.items() if key != "ref"} | {"choices": choices}
        return dict(self._convert(chooser, value, place))

    def _convert(self, node: Any, value: Any, place: _Place) -> Any:
        try:
            return convert(SchemaValidator(self._whole(node), place.config), value)
        except InvalidArguments as error:
            raise place.refusal(f"depends on a value that is not valid ({error})") from None

    def _whole(self, node: Any) -> Any:
        return core.definitions_schema(node, self._definitions) if self._definitions else node

    def _defaults_in(self, node: _Node) -> list[_Node]:
        return [each for each in self._nodes(node) if each["type"] == "default" and _default_of(each)]

    def _nodes(self, start: _Node) -> Iterator[_Node]:
        seen: set[int] = set()
        pending: list[Any] = [start]
        while pending:
            each = pending.pop()
            if isinstance(each, list | tuple):
                pending += each
            elif isinstance(each, dict) and id(each) not in seen:
                seen.add(id(each))
                is_node = isinstance(each.get("type"), str)  # Otherwise its keys are the names of fields.
                pending += [part for key, part in each.items() if not (is_node and key in _NOT_SCHEMAS)]
                if is_node:
                    yield each
                    if each["type"] == "definition-ref":
                        pending.append(self._by_reference[each["schema_ref"]])


def _default_of(node: _Node) -> _Node | None:
    """The node with a field's default. None, and a marker such as `object()`, only say "not given"."""
    while node["type"].startswith("function-") and "schema" in node:
        node = node["schema"]
    if node["type"] != "default":
        return None
    if "default_factory" in node:
        return node
    try:
        to_jsonable_python(node.get("default"))
    except PydanticSerializationError:
        return node if "serialization" in node["schema"] else None
    except ValueError:
        return node
    return None if node.get("default") is None else node


def _fields(record: _Node) -> dict[str, _Node]:
    fields: Any = record.get("fields", record.get("arguments_schema"))
    return fields if isinstance(fields, dict) else {each["name"]: each for each in fields}


def _can_be_given(field: _Node, *, by_name: bool = False) -> bool:
    """Pydantic ignores a field with `init=False` or an `AliasPath` where the JSON Schema lists it."""
    is_under_a_path = field.get("validation_alias", field.get("alias")) and not _plain_aliases(field)
    return bool(field.get("init", True) and (by_name or not is_under_a_path))


def _comparable(value: Any) -> str:
    """The same for 3 and 3.0."""
    return json.dumps(json.loads(json.dumps(value), parse_int=float), sort_keys=True)


def _keys(name: str, field: _Node) -> list[str]:
    """The keys under which a field can be given. The first is the one in the JSON Schema."""
    return _plain_aliases(field) or [name]


def _plain_aliases(field: _Node) -> list[str]:
    alias: Any = field.get("validation_alias", field.get("alias", []))
    if isinstance(alias, str):
        return [alias]
    return [path[0] for path in alias if isinstance(path, list) and len(path) == 1]


def _item_nodes(node: _Node, length: int) -> list[_Node]:
    items = node["items_schema"]
    if isinstance(items, dict):
        return [items] * length
    if (repeated := node.get("variadic_item_index")) is None:
        return list(items)
    return [*items[:repeated], *[items[repeated]] * (length - len(items) + 1), *items[repeated + 1 :]]


def _answering(branch: Any) -> Any:
    """A node that accepts what the branch does, and returns the branch."""
    return core.no_info_after_validator_function(lambda _: branch, branch)
