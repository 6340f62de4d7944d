"""What `sayso doctor` tries: the largest prompt that a run could begin with, and each SQL role."""

from datetime import UTC, datetime

from sayso.base.canonical import encode
from sayso.config import ConfigError, Settings
from sayso.models.conversation import Prompt, Turn
from sayso.policy.people import People
from sayso.policy.rules import Policy
from sayso.runs.drivers.agent.prompt import Opening, brief, opening_turns
from sayso.runs.starting import MAX_CONTEXT
from sayso.tools.credentials import scrubber_for
from sayso.tools.definition import ToolError, ToolSpec
from sayso.tools.sql.database import Use
from sayso.tools.sql.tools import Login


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
        policy,
        nobody,
        "",
        tools,
        {},
        scripts=True,
        schedules=True,
        instructions=scrubber_for(settings).text(longest),
    )[0]


def check_sql_login(settings: Settings, name: str, variable: str, use: Use) -> None:
    """Raises ConfigError if the database at this variable's URL is unreachable, or refuses this use."""
    try:
        Login(name, variable, settings).database.check_role(use)
    except ToolError as error:
        raise ConfigError(f"sql.{name} cannot be used at {variable}: {error}") from None
