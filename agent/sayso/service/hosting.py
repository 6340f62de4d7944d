"""Running a worker, and trying its services. Importing this loads the tools' libraries."""

from datetime import UTC, datetime

from sayso.base.canonical import encode
from sayso.config import Settings
from sayso.models.conversation import (
    Model,
    ModelError,
    Prompt,
    Reply,
    Stop,
    ToolDefinition,
    ToolRequest,
    ToolResult,
    ToolResults,
    Turn,
    UserText,
)
from sayso.models.providers import USUAL_KEY_VARIABLES, connect
from sayso.policy.people import People
from sayso.policy.rules import Policy
from sayso.runs.drivers.agent.prompt import Opening, brief, opening_turns
from sayso.runs.scripts.client import Sidecar, SidecarError
from sayso.runs.scripts.private_sidecar import PrivateSidecar
from sayso.runs.starting import MAX_CONTEXT
from sayso.tools.builtins.smtp import try_mail_server
from sayso.tools.credentials import scrubber_for
from sayso.tools.definition import ToolSpec
from sayso.tools.registry import Registry, as_tool
from sayso.worker.process import Worker, working

__all__ = [
    "USUAL_KEY_VARIABLES",
    "Model",
    "ModelError",
    "PrivateSidecar",
    "Prompt",
    "Registry",
    "Reply",
    "Sidecar",
    "SidecarError",
    "Stop",
    "ToolDefinition",
    "ToolRequest",
    "ToolResult",
    "ToolResults",
    "Turn",
    "UserText",
    "Worker",
    "as_tool",
    "connect",
    "opening_in_long_thread",
    "try_mail_server",
    "widest_prompt",
    "working",
]


def opening_in_long_thread(task: str) -> list[Turn]:
    """The turns that a run would begin with, if it were asked in as long a thread as Sayso reads."""
    line = "Someone: This line stands for an earlier message in the thread.\n"
    thread = encode(line * (MAX_CONTEXT // len(line)))
    return opening_turns(Opening(task, "U0ADMIN", "An admin", datetime.now(UTC), "a direct message", thread))


def widest_prompt(settings: Settings, tools: list[ToolSpec]) -> Prompt:
    """What a run would begin with, for a person who may use every tool that anyone may."""
    config = settings.config
    rules = [
        rule.model_copy(update={"users": None})
        for rule in config.rules
        if not (rule.users and rule.action == "deny")
    ]
    nobody = People(config, lambda _: None, lambda _: None)
    policy = Policy(config.model_copy(update={"rules": rules}))
    longest = max(map(config.instructions_for, ["", *config.channels]), key=len)
    return brief(
        policy, nobody, "", tools, {}, scripts=True, instructions=scrubber_for(settings).text(longest)
    )[0]
