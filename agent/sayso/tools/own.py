"""Sayso's own tools. They pass the gate like any other, and `runs/drivers/performing.py` performs them."""

from dataclasses import replace
from typing import Any, NoReturn

from sayso.schemas.arguments import InvalidArguments
from sayso.tools.definition import OWN_TARGET, Context, Tool, ToolError, ToolSpec
from sayso_sandbox.protocol import MAX_CODE_BYTES, SCRIPT_GUIDE


def _own(name: str, description: str, /, **properties: dict[str, Any]) -> ToolSpec:
    schema = {
        "type": "object",
        "properties": properties,
        "required": [*properties],
        "additionalProperties": False,
    }
    return ToolSpec(name, description, "read", schema, target=OWN_TARGET, direct_only=True)


RUN_SCRIPT = _own(
    "run_script",
    f"Run a script that calls your other tools.\n\n{SCRIPT_GUIDE}",
    code={"type": "string", "minLength": 1, "maxLength": MAX_CODE_BYTES},
)
ASK_USER = _own(
    "ask_user",
    "Ask the requester one question and wait for the answer.\n\n"
    "Use it only for a fact that you need and cannot look up, and never to ask for permission.",
    question={"type": "string", "minLength": 1, "maxLength": 2000},
)
ACTIVATE_TOOLS = _own(
    "activate_tools",
    "Get the descriptions and schemas of tools that you know by name only, and make them callable.",
    names={"type": "array", "items": {"type": "string"}, "minItems": 1, "maxItems": 20},
)
USE_TOOL = _own(
    "use_tool", "Call a tool that you have activated.", name={"type": "string"}, arguments={"type": "object"}
)
REQUEST_APPROVAL = replace(
    _own(
        "request_approval",
        "Ask people to approve something that you will then do yourself. It does nothing else.\n\n"
        "Go ahead only if the result is ok. Sayso's other tools ask for approval by themselves.",
        text={"type": "string", "minLength": 1, "maxLength": 10_000},
    ),
    scope="write",
    idempotent=True,
)
"""It is in no worker's catalogue, so its card cannot be edited: the caller would not act on the edit."""
AGENT_ACTION = ToolSpec(
    "agent_action",
    "Ask whether a coding agent may take an action, which it then takes itself. `sayso hook` calls this.",
    "write",
    {
        "type": "object",
        "properties": {
            "agent": {"type": "string", "minLength": 1, "maxLength": 64},
            "tool": {"type": "string", "minLength": 1, "maxLength": 256},
            "input": {"type": "object"},
            "cwd": {"type": "string"},
            "host": {"type": "string"},
            # With defaults, so that a rule on commands can be evaluated for any action.
            "command": {"type": "string", "default": ""},
            "words": {"type": "array", "items": {"type": "string"}, "default": []},
        },
        "required": ["agent", "tool", "input", "cwd", "host"],
        "additionalProperties": False,
    },
    target=OWN_TARGET,
    idempotent=True,
    direct_only=True,
)
TOKEN_TOOLS = (REQUEST_APPROVAL, AGENT_ACTION)
SCHEDULE_TASK = ToolSpec(
    "schedule_task",
    "Have Sayso do a task later, once or regularly, as the requester, who confirms it on a card.\n\n"
    "Give cron or at, in the requester's own time zone. The later run will not have this conversation, "
    "so write the task in full, without the words that say when.",
    "write",
    {
        "type": "object",
        "properties": {
            "task": {"type": "string", "pattern": r"\S", "maxLength": 2000},
            "cron": {"type": "string", "maxLength": 100, "description": "Five fields, such as 0 9 * * 1."},
            "at": {
                "type": "string",
                "pattern": "^2[0-9]{3}-[0-9]{2}-[0-9]{2}[T ][0-9]{2}:[0-9]{2}(:[0-9]{2})?$",
                "description": "One local time, such as 2030-01-31T09:00.",
            },
        },
        "required": ["task"],
        "additionalProperties": False,
    },
    target=OWN_TARGET,
    idempotent=True,
    direct_only=True,
)
"""Only a model's run has it, and only where no configured tool has its name."""

OWN_TOOLS = {tool.name: tool for tool in (RUN_SCRIPT, ASK_USER, ACTIVATE_TOOLS, USE_TOOL)}
JUDGED_OWN_TOOLS = [tool for tool in (*OWN_TOOLS.values(), SCHEDULE_TASK) if tool is not USE_TOOL]
"""No rule sees `use_tool`: the gate assesses the call inside it."""


def outside_a_run(arguments: dict[str, Any], context: Context) -> NoReturn:
    raise ToolError("Only a run can perform one of Sayso's own tools.")


def _check_size(arguments: dict[str, Any]) -> None:
    """The schema counts characters, and the sidecar counts bytes."""
    if len(arguments["code"].encode()) > MAX_CODE_BYTES:
        raise InvalidArguments(f"code: a script can be at most {MAX_CODE_BYTES // 1024} KB.")


_CHECKS = {RUN_SCRIPT.name: _check_size}
IN_EVERY_RUN = {name: Tool(spec, outside_a_run, check=_CHECKS.get(name)) for name, spec in OWN_TOOLS.items()}
FOR_TOKENS = {spec.name: Tool(spec, outside_a_run) for spec in TOKEN_TOOLS}
"""Only a token's run has these, so in other runs a plugin may use their names."""
