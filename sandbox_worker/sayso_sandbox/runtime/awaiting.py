"""Models often write `await call(...)`. The built-ins are synchronous, and work that way too."""

import ast
import builtins
import inspect
from collections.abc import Generator
from typing import Any, NoReturn

from sayso_sandbox.runtime.determinism import hash_by_first_use

_BUILT_INS = ("call_each", "load", "save_file", "rows", "text", "attachment")


class Envelope(dict[str, Any]):
    """What `call` returns. It is also a finished coroutine, for `await`, `gather` and `create_task`."""

    __hash__ = hash_by_first_use  # type: ignore[assignment]

    def __await__(self) -> Generator[None, None, "Envelope"]:
        yield from ()
        return self

    def send(self, _: object) -> NoReturn:
        raise StopIteration(self)

    def throw(self, error: BaseException) -> NoReturn:
        raise error

    def close(self) -> None:
        """The call has been made, so there is nothing to stop."""


def allow_await(script: ast.Module) -> ast.Module:
    """For the other built-ins, which return plain values."""
    vars(builtins)["__awaited__"] = _awaited
    for node in ast.walk(script):
        match node:
            case ast.Await(value=ast.Call(func=ast.Name(id=name))) if name in _BUILT_INS:
                node.value = ast.Call(ast.Name("__awaited__", ast.Load()), [node.value], [])
    return ast.fix_missing_locations(script)


async def _awaited(value: Any) -> Any:
    """A script may have an async function of its own by one of those names."""
    return await value if inspect.isawaitable(value) else value
