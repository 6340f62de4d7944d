"""Sayso's own tools. They pass the gate like any other, and the run then performs them itself."""

from typing import Any

from sayso.tools.definition import ToolSpec
from sayso_sandbox.protocol import MAX_CODE_BYTES, SCRIPT_GUIDE


def _own(name: str, description: str, /, **properties: dict[str, Any]) -> ToolSpec:
    schema = {
        "type": "object",
        "properties": properties,
        "required": [*properties],
        "additionalProperties": False,
    }
    return ToolSpec(name, description, "read", schema, target="sayso", direct_only=True)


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

OWN_TOOLS = {tool.name: tool for tool in (RUN_SCRIPT, ASK_USER, ACTIVATE_TOOLS, USE_TOOL)}
JUDGED_OWN_TOOLS = [tool for tool in OWN_TOOLS.values() if tool is not USE_TOOL]
"""No rule sees `use_tool`: the gate assesses the call inside it."""
