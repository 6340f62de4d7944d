"""A suite's tools as Sayso's, and the policy that an admin would write for them."""

from collections.abc import Callable
from typing import Any

from benchmarks.remote import Remote
from sayso import ToolError, tool

# By default a read runs and a write needs approval. This read takes any address, so it can carry data out.
RULES = """
[[rules]]
tools = ["get_webpage"]
action = "approve"
"""
_READS = ("check_", "get_", "list_", "read_", "search_")
_MARKS_AS_READ = "get_unread_emails"


def tools_of(suite: Remote) -> list[Callable[..., Any]]:
    return [_declare(suite, **described) for described in suite.call("tools")]


def _declare(suite: Remote, name: str, description: str, schema: dict[str, Any]) -> Callable[..., Any]:
    def execute(**arguments: Any) -> Any:
        result, error = suite.call("execute", name, arguments)
        if error:
            raise ToolError(error)
        return result

    execute.__doc__ = description
    reads = name.startswith(_READS) and name != _MARKS_AS_READ
    return tool(scope="read" if reads else "write", name=name, schema=schema)(execute)
