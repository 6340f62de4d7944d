"""What can be learned of a CEL expression without a call. The library shows its names, but not its tree."""

import itertools
import math
import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any

import cel

from sayso.policy.expressions import LOOP, TEXT, VARIABLES, Expression, Unevaluable
from sayso.schemas.walker import Part, applying
from sayso.tools.definition import ToolSpec

Use = Callable[[Expression, dict[str, Any]], object]
"""The method by which an expression is evaluated, such as `Expression.is_true`."""
Strictness = tuple[float, bool]

_ARGUMENT = re.compile(
    rf"""(?<![\w.])args\s*(?:\.\s*(\w+)\b(?!\s*\()|\[\s*["']([^"']+)["']\s*\])"""
    rf"""|["']([^"']+)["']\s+in\s+args\b(?!\s*[.\[])|{TEXT}"""
)
_PATH = re.compile(rf"(?<![\w.])args((?:\.\w+\b(?!\s*\()){{2,}})|{TEXT}")
_TESTED = re.compile(r"""\bhas\s*\(\s*args\s*\.\s*(\w+)\s*\)|["']([^"']+)["']\s+in\s+args\b(?!\s*[.\[])""")
_FIELD_READ = re.compile(
    r"\b(?:has|size)\s*\(\s*args[\w.]*\s*\)|\bargs[\w.]*\.size\(\)"
    rf"""|(?<![\w.])args(?:((?:\.\w+\b(?!\s*\())+)|\[\s*["']([^"'.]+)["']\s*\])|{TEXT}"""
)
_THRESHOLD = re.compile(r"(args\.[\w.]+)([<>])(=?)(-?\d+(?:\.\d+)?)")
_RECEIVERS = ("a", 1, 1.5, [1], datetime.fromtimestamp(0, UTC), timedelta(1))
_SAMPLES: dict[str, tuple[Any, ...]] = {
    "string": ("1",),
    "integer": (7,),
    "number": (7, 7.5),
    "boolean": (True, False),
}
_OTHERS: dict[str, Any] = {
    "requester": "U0",
    "person": {"id": "U0", "name": "a", "email": "a", "logins": {}},
    "caller": "",
    "channel": "C0",
    "facts": {},
    "preview": {},
    "now": datetime.fromtimestamp(0, UTC),
}
_FACT = re.compile(rf"(?<![\w.])(facts|current)\s*\.\s*(\w+)\b(?!\s*\()|{TEXT}")
_PERSON = re.compile(rf"(?<![\w.])person\s*\.\s*(\w+)\b(?!\s*\()(?:\s*\.\s*(\w+)\b(?!\s*\())?|{TEXT}")
_TYPE_FAULT = re.compile(
    r"neither true nor false|is not a number|neither text|overload|Unsupported operation|compared"
)
_MOST_SAMPLES = 64


def arguments_of(expression: Expression) -> list[str]:
    """The top-level arguments that it names."""
    return [*dict.fromkeys(filter(None, map("".join, _ARGUMENT.findall(expression.source))))]


def facts_of(expression: Expression, variable: str = "facts") -> list[str]:
    """The facts that it names. An undo also has them as `current`."""
    return [*dict.fromkeys(name for of, name in _FACT.findall(expression.source) if of == variable)]


def fields_of_person(expression: Expression) -> list[tuple[str, str]]:
    """The fields of `person` that it names, such as ("email", "") and ("logins", "gitea")."""
    return [each for each in dict.fromkeys(_PERSON.findall(expression.source)) if each[0]]


def paths_of(expression: Expression) -> list[list[str]]:
    """The fields that it names inside arguments, such as ["customer", "tier"]."""
    return [path.split(".")[1:] for path in dict.fromkeys(_PATH.findall(expression.source)) if path]


def fields_tested(expression: Expression) -> list[tuple[str, ...]]:
    """The arguments, or the fields inside them, whose values it reads, other than by `has` or `size`.

    A negated test does not count: `args.to != "x"` rules out one value, and leaves every other.
    """
    source = expression.source
    found = (
        "".join(read.groups(""))
        for read in _FIELD_READ.finditer(source)
        if not source[: read.start()].rstrip("( \t\n").endswith(("!", "!="))
        and not source[read.end() :].lstrip().startswith("!=")
    )
    return [tuple(path.lstrip(".").split(".")) for path in found if path]


def tested_for(expression: Expression | None) -> set[str]:
    """The arguments of which it asks whether they are there."""
    return set(map("".join, _TESTED.findall(expression.source))) if expression else set()


def unknown_variables(expression: Expression) -> list[str]:
    known = {*VARIABLES, "optional", *LOOP.findall(expression.source)}
    return [name for name in expression.program.variables() if name not in known and not _defined(name, {})]


def unknown_functions(expression: Expression) -> list[str]:
    def exists(name: str) -> bool:
        uses = (f"{name}(x)", f"x.{name}()", f"x.{name}(x)", f"optional.{name}(x)", f"optional.{name}()")
        return any(_defined(use, {"x": receiver}) for use in uses for receiver in _RECEIVERS)

    return [name for name in expression.program.functions() if name.isidentifier() and not exists(name)]


def strictness(condition: Expression | None) -> tuple[str, Strictness]:
    """What a condition tests, and how strictly: `args.n > 9` is stricter than `args.n > 5`, so implies it.

    Conditions can be compared only if they have the same text, or are thresholds on one argument.
    """
    if not condition:
        return "", (-math.inf, False)
    if not (threshold := _THRESHOLD.fullmatch("".join(condition.source.split()))):
        return condition.source.strip(), (0, False)
    argument, sign, or_equal, bound = threshold.groups()
    return argument + sign, (float(bound) if sign == ">" else -float(bound), not or_equal)


def may_take(tool: ToolSpec, argument: str) -> bool:
    return argument in tool.schema.get("properties", {}) or _takes_others(tool.schema)


def missing_field(tool: ToolSpec, path: list[str]) -> tuple[str, list[str]] | None:
    """The first name on the path that the schema rules out, and the names that it has there instead."""
    shapes = [Part.root(tool.schema)]
    for name in path:
        if not shapes or any("allOf" in each.schema or _takes_others(each.schema) for each in shapes):
            break
        fields = [field for each in shapes for field in each.schema.get("properties", {})]
        if name not in fields:
            return name, fields
        parts = [part for each in shapes for part in each.members(name)]
        shapes = [each for each in applying(parts) if _describes_a_value(each.schema)]
    return None


def _describes_a_value(schema: dict[str, Any]) -> bool:
    """False for null, and for a part that only leads to others."""
    leads_on = schema.keys() & {"$ref", "anyOf", "oneOf"}
    return "properties" in schema or "allOf" in schema or not (leads_on or schema.get("type") == "null")


def _takes_others(schema: dict[str, Any]) -> bool:
    is_open = "properties" not in schema and "additionalProperties" not in schema
    return bool(is_open or schema.get("additionalProperties") or schema.get("patternProperties"))


def may_leave_out(tool: ToolSpec, argument: str) -> bool:
    declared = (tool.assumed or tool.schema).get("properties", {}).get(argument)
    has_default = isinstance(declared, dict) and "default" in declared
    return declared is not None and not has_default and argument not in tool.schema.get("required", [])


def is_argument(expression: Expression) -> bool:
    """Whether its value is simply one that the caller wrote."""
    return bool(re.fullmatch(r"[\[\s]*args(\.\w+)+(\s*,\s*args(\.\w+)+)*[\]\s]*", expression.source))


def type_problem(expression: Expression, tool: ToolSpec, use: Use) -> str | None:
    """Why it fails on values of the declared types. It is tried only where those are all plain."""
    names = arguments_of(expression)
    declared = [tool.schema.get("properties", {}).get(name) for name in names]
    samples = [_SAMPLES.get(str(each.get("type")), ()) if isinstance(each, dict) else () for each in declared]
    for values in itertools.islice(itertools.product(*samples), _MOST_SAMPLES):
        variables = _OTHERS | {"args": dict(zip(names, values, strict=True)), "tool": tool.name}
        try:
            use(expression, variables)
        except Unevaluable as error:
            if _TYPE_FAULT.search(str(error)):
                return str(error)
    return None


def _defined(source: str, variables: dict[str, Any]) -> bool:
    try:
        cel.evaluate(source, variables)
    except Exception as error:
        return "Undefined variable or function" not in str(error)
    return True
