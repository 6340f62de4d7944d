"""What would go wrong in a playbook, a schedule or a trigger, found without running it."""

import ast
import json
import subprocess
import sys
import warnings
from collections.abc import Collection, Iterator, Sequence

from sayso.base.wording import did_you_mean
from sayso.config import Config, ConfigError
from sayso.config.schema import Playbook, Schedule, Trigger
from sayso.policy.expressions import LOOP, Expression
from sayso.policy.lint import Finding
from sayso.runs.drivers.playbooks import inputs
from sayso.schemas.arguments import InvalidArguments
from sayso.tools.definition import ToolSpec
from sayso.tools.own import OWN_TOOLS
from sayso_sandbox.protocol import MAX_CODE_BYTES


def lint_playbooks(
    config: Config, tools: Sequence[ToolSpec], unreached: Collection[str]
) -> Iterator[Finding]:
    """`unreached` names the MCP servers whose tools could not be listed."""
    playbooks, known = config.playbooks, OWN_TOOLS | {tool.name: tool for tool in tools}
    faults = _why_they_cannot_start([each.script.text for each in playbooks.values()]) if playbooks else []
    for (name, playbook), fault in zip(playbooks.items(), faults, strict=True):
        for problem in [fault] if fault else _script_problems(playbook, known, unreached):
            yield Finding(f"playbooks.{name}.script", f"{playbook.script.path}: {problem}")
    for name, schedule in config.schedules.items():
        yield from _schedule(f"schedules.{name}", schedule, config)
    for name, trigger in config.triggers.items():
        yield from _trigger(f"triggers.{name}", trigger, config)


def calls_of(function: str, source: str) -> list[ast.Call]:
    """In the order of their lines. A source that does not compile has none."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError):
        return []
    calls = (node for node in ast.walk(tree) if isinstance(node, ast.Call))
    named = (call for call in calls if isinstance(call.func, ast.Name) and call.func.id == function)
    return sorted(named, key=lambda call: call.lineno)


def tools_named(source: str) -> Iterator[tuple[int, str]]:
    """The line and the tool of each `call("name", ...)` and `call_each("name", ...)`."""
    for call in sorted(
        calls_of("call", source) + calls_of("call_each", source), key=lambda call: call.lineno
    ):
        match call.args:
            case [ast.Constant(str(name)), *_]:
                yield call.lineno, name


def _why_they_cannot_start(sources: list[str]) -> list[str | None]:
    """In another process, because loading the sandbox's library changes the interpreter that does it."""
    command = [sys.executable, "-P", "-m", "sayso_sandbox.preflight"]
    done = subprocess.run(command, input=json.dumps(sources), stdout=subprocess.PIPE, text=True, check=True)
    return list(json.loads(done.stdout))


def _script_problems(
    playbook: Playbook, tools: dict[str, ToolSpec], unreached: Collection[str]
) -> Iterator[str]:
    if not 0 < len(playbook.script.text.strip().encode()) <= MAX_CODE_BYTES:
        yield f"A script cannot be empty, or larger than {MAX_CODE_BYTES // 1024} KB."
    unlisted = tuple(f"{server}_" for server in unreached)
    for line, name in tools_named(playbook.script.text):
        if name in tools:
            if tools[name].direct_only:
                yield f"Line {line}: {name} cannot be called from a script."
        elif not name.startswith(unlisted):
            yield f"Line {line}: there is no tool named {name!r}.{did_you_mean(name, tools)}"


def _schedule(key: str, schedule: Schedule, config: Config) -> Iterator[Finding]:
    if schedule.playbook:
        try:
            inputs.checked(config.playbooks[schedule.playbook], schedule.inputs)
        except InvalidArguments as error:
            yield Finding(f"{key}.inputs", f"they do not fit the playbook {schedule.playbook}. {error}")
    elif not config.model:
        yield Finding(f"{key}.task", "a task in words needs [model]. Add that, or schedule a playbook.")


def _trigger(key: str, trigger: Trigger, config: Config) -> Iterator[Finding]:
    if not config.api:
        yield Finding(key, "`sayso api` receives webhooks, and it is off. Add the line [api].")
    if trigger.playbook:
        schema = config.playbooks[trigger.playbook].inputs_schema
        known = schema["properties"]
        for name in trigger.inputs:
            if name not in known and schema["additionalProperties"] is False:
                yield Finding(f"{key}.inputs.{name}", f"the playbook {trigger.playbook} has no such input.")
        for name in schema.get("required", []):
            if name not in trigger.inputs and "default" not in known.get(name, {}):
                yield Finding(f"{key}.inputs", f"the playbook {trigger.playbook} needs {name}.")
    elif not config.model:
        yield Finding(f"{key}.task", "a task in words needs [model]. Add that, or start a playbook.")
    of_inputs = {f"inputs.{name}": source for name, source in trigger.inputs.items()}
    for part, source in ({"when": trigger.when, "key": trigger.key} | of_inputs).items():
        if source is not None and (problem := _expression_problem(source, f"{key}.{part}")):
            yield Finding(f"{key}.{part}", problem)


def _expression_problem(source: str, key: str) -> str | None:
    try:
        unknown = Expression(source, key).variables - {"body", *LOOP.findall(source)}
    except ConfigError as error:
        return str(error).partition(f"{key}: ")[2]
    if not unknown:
        return None
    return f"it reads {min(unknown)}, and a trigger has only `body`. Fixed text needs quotes of its own."
