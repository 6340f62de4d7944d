"""Which tools a token may call."""

from collections.abc import Iterable
from dataclasses import replace
from fnmatch import fnmatchcase

from sayso.gate.result_shapes import described
from sayso.policy.accounts import without_pins
from sayso.policy.people import People
from sayso.policy.rules import Policy
from sayso.schemas import shapes
from sayso.store.tables import Token
from sayso.tools.definition import ToolSpec
from sayso.tools.own import RUN_SCRIPT, TOKEN_TOOLS


def within_reach(token: Token, name: str) -> bool:
    """A script is held to the token's globs call by call, so `run_script` need not be among them."""
    return name == RUN_SCRIPT.name or any(fnmatchcase(name, glob) for glob in token.tools)


def for_tokens(tools: Iterable[ToolSpec]) -> dict[str, ToolSpec]:
    """By name: a worker's tools, with those of Sayso's own that serve an outside caller."""
    theirs = [tool for tool in tools if not tool.is_own]
    return {tool.name: tool for tool in (*theirs, RUN_SCRIPT, *TOKEN_TOOLS)}


def offered(policy: Policy, people: People, token: Token, tools: Iterable[ToolSpec]) -> list[ToolSpec]:
    return [
        without_pins(policy.config, tool)
        for tool in tools
        if within_reach(token, tool.name) and policy.may_ever_use(tool, people, token.user)
    ]


def as_listed(tool: ToolSpec) -> ToolSpec:
    """With the shape of its result, if declared. A learnt one would change under a client's cache."""
    shape = shapes.declared(tool.returns)
    return replace(tool, description=described(tool, None if shapes.is_vague(shape) else shape))
