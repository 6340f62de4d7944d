"""The `@tool` decorator. It only marks a function, so that importing `sayso` stays cheap."""

import inspect
import math
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from types import FunctionType, MethodType
from typing import Any, Never, TypeVar

from sayso.store.states import Scope
from sayso.tools.definition import TOOL_NAME

Function = Callable[..., Any]
F = TypeVar("F", bound=Function)

_MARK = "__sayso_tool__"


@dataclass(frozen=True)
class Declaration:
    name: str
    description: str
    scope: Scope
    timeout: float | None
    idempotent: bool
    direct_only: bool
    schema: dict[str, Any] | None
    preview: Function | None


DECLARED: weakref.WeakKeyDictionary[FunctionType, Declaration] = weakref.WeakKeyDictionary()
"""By the function under any wrappers, so that a tool which no plugin exposes can be reported."""


def tool(
    *misplaced: Never,
    scope: Scope | None = None,
    timeout: float | None = None,
    idempotent: bool = False,
    direct_only: bool = False,
    schema: dict[str, Any] | None = None,
    preview: Function | None = None,
    name: str | None = None,
) -> Callable[[F], F]:
    """Offer a function to the model. Its docstring describes it, and it stays callable as it is.

    Args:
        scope: Required. "read" if the tool changes nothing, otherwise "write".
        timeout: Seconds to wait for it, in place of `limits.tool_timeout`.
        idempotent: A second attempt with the same `ctx.idempotency_key` does no harm.
        direct_only: Scripts may not call it.
        schema: A JSON Schema for the arguments, in place of the one made from the annotations.
        preview: A function of the same arguments that tells approvers what the call would do.
        name: The tool's name, in place of the function's.
    """
    if misplaced or scope is None or scope not in ("read", "write"):
        raise TypeError('say whether the tool changes anything: @tool(scope="read") or @tool(scope="write")')
    if timeout is not None and not (type(timeout) in (int, float) and 0 < timeout < math.inf):
        raise TypeError(f"timeout is a positive number of seconds, such as 30, not {timeout!r}")
    if not (isinstance(idempotent, bool) and isinstance(direct_only, bool)):
        raise TypeError("idempotent and direct_only are True or False")
    if preview is not None and (not callable(preview) or declaration_of(preview)):
        raise TypeError("preview takes a plain function, not its name and not another tool")

    def mark(function: F) -> F:
        tool_name = name or function.__name__
        if not TOOL_NAME.fullmatch(tool_name):
            raise TypeError(
                f"{tool_name!r} cannot name a tool: start with a letter, "
                "and use at most 64 ASCII letters, digits, _ and -"
            )
        description = inspect.cleandoc(function.__doc__ or "").strip()
        if not description:
            raise TypeError(f"{tool_name} needs a docstring: it tells the model and approvers what it does")
        declared = Declaration(
            tool_name, description, scope, timeout, idempotent, direct_only, schema, preview
        )
        setattr(function, _MARK, declared)
        if inspect.isfunction(innermost := inspect.unwrap(function)):
            DECLARED[innermost] = declared
        return function

    return mark


def declaration_of(candidate: object) -> Declaration | None:
    # A static look-up: a plugin's other globals may be proxies that act on any attribute access.
    function = candidate.__func__ if type(candidate) is MethodType else candidate
    found = inspect.getattr_static(function, _MARK, None)
    return found if isinstance(found, Declaration) else None
