"""Turning a Python function into a tool: a schema from its signature, and typed values for its call."""

import inspect
import typing
from collections.abc import AsyncIterable, Awaitable, Iterator
from contextlib import contextmanager
from inspect import Parameter
from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import SchemaError

from sayso.base import background
from sayso.base.canonical import leaves
from sayso.schemas.arguments import InvalidArguments, check_schema
from sayso.tools.definition import Context, Invoke, Preview, Tool, ToolError, ToolSpec
from sayso.tools.python.conversion import convert
from sayso.tools.python.declaration import Function, declaration_of
from sayso.tools.python.function_defaults import FunctionDefaults
from sayso.tools.results import to_data

_CONTEXT = "ctx"
_STATED_BY_A_SCHEMA = {
    *("call", "arguments", "definitions", "definition-ref", "default", "nullable", "union", "any", "none"),
    *("bool", "int", "float", "str", "literal", "enum", "list", "dict", "typed-dict", "typed-dict-field"),
}
"""The kinds of pydantic validator that refuse only what their JSON Schema refuses too."""


def as_tool(function: Function, target: str | None = None) -> Tool:
    """The tool that `@tool` declared. Raises TypeError, with the fix, if it cannot be one."""
    declared = declaration_of(function)
    if declared is None:
        raise TypeError(f"{function!r} is not a tool: decorate it with @tool(scope=...)")
    signature = _Signature(function)
    schema = signature.schema() if declared.schema is None else declared.schema
    if problem := check_schema(schema):
        raise TypeError(f"the schema of {declared.name} cannot be used: {problem}")
    if declared.schema is not None and (homeless := signature.cannot_take(schema.get("properties", {}))):
        raise TypeError(f"the schema of {declared.name} has {homeless[0]}, but the function does not take it")
    spec = ToolSpec(
        name=declared.name,
        description=declared.description,
        scope=declared.scope,
        schema=schema,
        target=target or f"plugin:{function.__module__}",
        timeout=declared.timeout,
        idempotent=declared.idempotent,
        direct_only=declared.direct_only,
        returns=signature.result_schema(),
        checked_in_worker=declared.schema is not None or signature.is_stricter_than_its_schema(),
    )

    defaults = signature.defaults(schema)
    all_stated = defaults.are_all_stated(schema_is_generated=declared.schema is None)
    make_defaults = None if all_stated else defaults.make

    def invoke(arguments: dict[str, Any], context: Context) -> Any:
        return signature.call(signature.convert(arguments), context)

    if declared.preview is None:
        return Tool(spec, invoke, make_defaults=make_defaults, check=signature.check)
    previewer = _Signature(declared.preview)
    if unmet := previewer.unmet_by(signature):
        raise TypeError(f"the preview of {declared.name} needs {unmet[0]}, which the tool does not take")

    def preview(arguments: dict[str, Any], context: Context) -> Any:
        return previewer.call(previewer.wanted(signature.convert(arguments)), context)

    return Tool(spec, invoke, preview, make_defaults, signature.check)


def as_preview(function: Function) -> Invoke:
    """A preview for any tool. The function receives the arguments that it names."""
    signature = _Signature(function)

    def preview(arguments: dict[str, Any], context: Context) -> Any:
        return signature.call(signature.convert(signature.wanted(arguments)), context)

    return preview


class _Signature:
    def __init__(self, function: Function) -> None:
        self._function = function
        self._name = getattr(function, "__name__", repr(function))
        self._namespace = getattr(inspect.unwrap(function), "__globals__", {})
        parameters = dict(inspect.signature(function).parameters)
        self._takes_context = parameters.pop(_CONTEXT, None) is not None
        self._parameters = parameters
        self._takes_any = any(each.kind is Parameter.VAR_KEYWORD for each in parameters.values())
        self._adapter = self._build_adapter()

    def _build_adapter(self) -> TypeAdapter[dict[str, Any]]:
        """Pydantic validates by calling, so it gets a twin that only hands back its keywords."""

        def twin(**keywords: Any) -> dict[str, Any]:
            return keywords

        # The context and the result are left out, so their types need not be importable.
        twin.__annotations__ = {
            name: Any if each.annotation is Parameter.empty else each.annotation
            for name, each in self._parameters.items()
        }
        with self._reading_annotations():
            twin.__annotations__ = hints = typing.get_type_hints(twin, self._namespace, include_extras=True)
        keywords = []
        for name, each in self._parameters.items():
            if each.kind in (Parameter.POSITIONAL_ONLY, Parameter.VAR_POSITIONAL):
                raise TypeError(f"{self._name}: arguments arrive by name, so {name} cannot be positional")
            if Context in (hints[name], *typing.get_args(hints[name])):  # Or the model would fill it in.
                raise TypeError(f"{self._name}: rename {name} to {_CONTEXT} to receive the Context")
            kind = each.kind if each.kind is Parameter.VAR_KEYWORD else Parameter.KEYWORD_ONLY
            keywords.append(each.replace(kind=kind, annotation=hints[name]))
        twin.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
        with self._reading_annotations():
            return TypeAdapter(twin)  # type: ignore[arg-type]

    @contextmanager
    def _reading_annotations(self) -> Iterator[None]:
        """Annotations are the plugin's code, so they can raise anything."""
        try:
            yield
        except Exception as error:
            cause = str(error).split("\n")[-1 if isinstance(error, SchemaError) else 0].split(". ")[0]
            raise TypeError(
                f"{self._name}: annotate its arguments with types that JSON can carry ({cause})"
            ) from None

    def schema(self) -> dict[str, Any]:
        for name, each in self._parameters.items():
            if each.annotation is Parameter.empty:
                raise TypeError(f"{self._name}: annotate {name}, as in `{name}: str`, or pass schema=")
        with self._reading_annotations():
            return self._adapter.json_schema(schema_generator=_ClosedSchema)

    def is_stricter_than_its_schema(self) -> bool:
        """Whether it may refuse arguments that fit `schema`, as a validator or a model's own code can."""
        return any(
            str(kind) not in (("str", "any") if "keys_schema" in path else _STATED_BY_A_SCHEMA)
            for path, kind in leaves(self._adapter.core_schema)
            if path[-1] == "type"
        )

    def result_schema(self) -> dict[str, Any] | None:
        """The result's schema only informs the model, so an unreadable return annotation is no error."""

        def twin() -> None: ...

        twin.__annotations__ = {"return": inspect.signature(self._function).return_annotation}
        try:
            adapter = TypeAdapter(typing.get_type_hints(twin, self._namespace)["return"])
            return adapter.json_schema(mode="serialization", by_alias=False)
        except Exception:
            return None

    def cannot_take(self, arguments: dict[str, Any]) -> list[str]:
        return sorted(arguments.keys() - self.wanted(arguments).keys())

    def unmet_by(self, other: "_Signature") -> list[str]:
        required = {
            name: each
            for name, each in self._parameters.items()
            if each.default is Parameter.empty and each.kind is not Parameter.VAR_KEYWORD
        }
        return other.cannot_take(required)

    def wanted(self, arguments: dict[str, Any]) -> dict[str, Any]:
        return {
            name: value for name, value in arguments.items() if self._takes_any or name in self._parameters
        }

    def check(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """The arguments as their annotated types. Raises InvalidArguments."""
        keywords: dict[str, Any] = convert(self._adapter, arguments)
        return keywords

    def convert(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """`check`, for a call that has begun. The function has not run, so nothing has changed."""
        try:
            return self.check(arguments)
        except InvalidArguments as error:
            raise ToolError(str(error)) from None

    def defaults(self, schema: dict[str, Any]) -> FunctionDefaults:
        return FunctionDefaults(self._adapter, schema)

    def call(self, keywords: dict[str, Any], context: Context) -> Any:
        if self._takes_context:
            keywords = {**keywords, _CONTEXT: context}
        try:
            result = self._function(**keywords)
            if inspect.isawaitable(result) or inspect.isasyncgen(result):
                result = background.submit(_awaited(result), "plugins").result()
            if inspect.isgenerator(result):
                result = list(result)
        except SystemExit as error:
            raise RuntimeError(f"The tool called exit({error.code!r}).") from error
        return result if isinstance(result, Preview) else to_data(result)


async def _awaited(result: Awaitable[Any] | AsyncIterable[Any]) -> Any:
    return await result if isinstance(result, Awaitable) else [item async for item in result]


class _ClosedSchema(GenerateJsonSchema):
    """No generated titles, and no room for a field that approvers would see and the tool would drop."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def generate(self, schema: Any, mode: Any = "validation") -> JsonSchemaValue:
        generated = super().generate(schema, mode)
        for part in (generated, *generated.get("$defs", {}).values()):
            part.pop("title", None)
            if "properties" in part:
                part.setdefault("additionalProperties", False)
        return generated

    def sort(self, value: JsonSchemaValue, parent_key: str | None = None) -> JsonSchemaValue:
        return value
