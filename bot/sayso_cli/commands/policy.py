"""`sayso check` lists each tool with its policy and finds mistakes. `sayso reload` puts it in force."""

import textwrap
import time
from collections.abc import Iterable, Iterator, Sized
from dataclasses import dataclass
from itertools import islice
from typing import Annotated

import typer

from sayso.base.canonical import encode
from sayso.base.wording import count
from sayso.config import Config, Settings
from sayso.config.units import describe_duration
from sayso.config.values import USER_GROUP_ID
from sayso.policy.reach import Reach
from sayso.policy.rules import CompiledRule, Policy, describe_approvers, describe_budget
from sayso.schemas import shapes
from sayso.service import Service
from sayso.service.playbooks import secret_problems, task_of
from sayso.service.setup import take_inventory
from sayso.tools.definition import ToolSpec
from sayso.tools.own import JUDGED_OWN_TOOLS
from sayso_cli.slack_lookups import look_up_groups
from sayso_cli.startup import configured, fail, operator, service_for_command
from sayso_cli.terminal import show, table

Row = tuple[str, ...]

_ABOUT_TARGETS = "A tool's targets are the arguments that say whom or what a call acts on:"
_ABOUT_ASKING = """\
Once a run has read outside text, such as a ticket, these allowed calls still get a card,
unless the requester or another trusted source gave these values:"""
_ABOUT_CONDITIONS = """\
A rule's `when` vouches for a target only with: == or in; < or <=; endsWith('@example.com');
startsWith('https://example.com/'); matches('^…@example[.]com$'); or a fact about it.
"""

app = typer.Typer()


@dataclass(frozen=True)
class Report:
    policy: Policy
    tools: list[ToolSpec]
    errors: list[str]
    warnings: list[str]

    def print_findings(self) -> None:
        for kind, messages in (("warning", self.warnings), ("error", self.errors)):
            for message in messages:
                print(f"{kind}: {message}")


def examine(settings: Settings) -> Report:
    """Raises ConfigError if a rule does not compile or a plugin does not load."""
    policy, inventory = Policy(settings.config), take_inventory(settings)
    findings = inventory.findings(policy)
    errors = [f"{each.key}: {each.message}" for each in findings if each.is_error]
    warnings = inventory.problems + [f"{each.key}: {each.message}" for each in findings if not each.is_error]
    warnings += secret_problems(settings)
    if not inventory.tools and not inventory.unreached:
        warnings.append("There are no tools. List a file in plugins, or add an [mcp.NAME] section.")
    return Report(policy, inventory.tools, errors, warnings)


@app.command()
def check(
    strict: Annotated[bool, typer.Option("--strict", help="Fail on warnings too.")] = False,
    results: Annotated[
        bool, typer.Option("--results", help="Also list what the model is told of each tool's result.")
    ] = False,
) -> None:
    """Check the configuration, and list each tool with its policy.

    It imports the plugins and lists the MCP servers' tools. It needs no Slack, database, Redis or model.
    """
    with configured(level="error", find_playground=False) as settings:
        report = examine(settings)
    policy, errors, warnings = report.policy, report.errors, report.warnings
    ruled = [tool for tool in JUDGED_OWN_TOOLS if any(rule.covers(tool) for rule in policy.rules)]
    _print_table(("TOOL", "SCOPE", "RULE", "POLICY"), _tool_rows(policy, [*report.tools, *ruled]))
    _print_table(("PLAYBOOK", "SCRIPT", "INPUTS", "FOR"), _playbook_rows(policy.config))
    _print_table(("SCHEDULE", "STARTS", "WHEN", "NEXT"), _schedule_rows(policy.config))
    _print_table(("TRIGGER", "STARTS", "WHEN", "AS"), _trigger_rows(policy.config))
    _print_targets(policy, report.tools)
    if results:
        _print_table(("TOOL", "WHAT THE MODEL IS TOLD OF ITS RESULT"), _result_rows(report.tools))
    report.print_findings()
    totals: dict[str, Sized] = {
        "tool": report.tools,
        "rule": policy.rules,
        "error": errors,
        "warning": warnings,
    }
    summary = ", ".join(count(len(each), noun, zero="no") for noun, each in totals.items()).capitalize()
    print(f"\n{summary}." if errors or warnings else f"{summary}.")
    if errors or (strict and warnings):
        raise typer.Exit(1)


def _tool_rows(policy: Policy, tools: list[ToolSpec]) -> Iterator[Row]:
    reach = Reach(policy)
    for tool in tools:
        for place, rule in enumerate(reach.rules_for(tool)):
            name, scope = ("", "") if place else (tool.name, tool.scope)
            yield name, scope, rule.label, _describe(rule)
        for fact in policy.facts_for(tool):
            yield "", "", f"facts.{fact.name}", f"is looked up first, with {fact.settings.read}"


def _playbook_rows(config: Config) -> Iterator[Row]:
    for name, playbook in config.playbooks.items():
        inputs = ", ".join(playbook.inputs_schema["properties"]) or "none"
        yield name, playbook.script.path, inputs, ", ".join(playbook.users or ["whoever may start runs"])


def _schedule_rows(config: Config) -> Iterator[Row]:
    for name, schedule in config.schedules.items():
        timing, task = schedule.timing, textwrap.shorten(task_of(schedule), 40, placeholder="…")
        coming = (timing.local(slot) for slot in islice(timing.slots_after(time.time()), 2))
        yield name, task, str(timing), ", ".join(f"{slot:%a %Y-%m-%d %H:%M %Z}" for slot in coming) or "never"


def _trigger_rows(config: Config) -> Iterator[Row]:
    for name, trigger in config.triggers.items():
        task = textwrap.shorten(trigger.task or f"do {trigger.playbook}", 40, placeholder="…")
        yield name, task, trigger.when or "always", trigger.user


def _print_table(headings: Row, body: Iterable[Row], *, above: str = "") -> None:
    if rows := list(body):
        show([*([(line, "")] for line in above.splitlines()), *table(headings, rows), []])


def _print_targets(policy: Policy, tools: list[ToolSpec]) -> None:
    listed, asking, has_condition, reach = [], [], False, Reach(policy)
    for tool in tools:
        targets = policy.targets_of(tool)
        if places := _named(targets.listed()):
            kind = " (if it deletes)" if targets.is_sql else " (destructive)" * targets.destructive
            listed.append((tool.name, places + kind))
        for rule in reach.rules_for(tool):
            may_ask = rule.settings.action == "allow" and not rule.settings.any_target
            links = "links in its text" * (may_ask and targets.checks_links)
            unvouched = _named(policy.unvouched_targets(rule, tool))
            has_condition |= bool(unvouched and rule.condition)
            if checked := ", ".join(filter(None, [unvouched, links])):
                asking.append((tool.name, rule.label, checked))
    _print_table(("TOOL", "TARGETS"), listed, above=_ABOUT_TARGETS)
    _print_table(("TOOL", "RULE", "VALUES"), asking, above=_ABOUT_ASKING)
    if has_condition:
        print(_ABOUT_CONDITIONS)


def _named(paths: Iterable[tuple[str | int, ...]]) -> str:
    return ", ".join(dict.fromkeys(".".join(key for key in path if isinstance(key, str)) for path in paths))


def _result_rows(tools: list[ToolSpec]) -> Iterator[Row]:
    for tool in tools:
        shape = shapes.declared(tool.returns)
        yield tool.name, "the keys that its past results share" if shapes.is_vague(shape) else encode(shape)


def _describe(rule: CompiledRule) -> str:
    settings = rule.settings
    parts = ["denied" if settings.action == "deny" else "runs"]
    if needed := rule.requirement:
        parts = [
            f"needs approval by {describe_approvers(needed)}",
            "by DM" if needed.by_dm else f"in {needed.channel}" if needed.channel else "",
        ]
    if settings.users:
        parts.append(f"for runs of {', '.join(settings.users)}")
    if settings.channels:
        parts.append(f"for tasks from {', '.join(settings.channels)}")
    if settings.when:
        parts.append(f"when {' '.join(settings.when.split())}")
    if settings.any_target:
        parts.append("for any target")
    if settings.budget:
        parts.append(f"within a budget of {describe_budget(settings)}")
    said = " ".join(filter(None, parts))
    if settings.undo_after:
        said += f", and is undone after {describe_duration(settings.undo_after)}"
    return said


@app.command()
def reload() -> None:
    """Check sayso.toml, and put its policy in force for every process.

    People, rules, limits, playbooks and schedules change at once. It names the settings that need a restart.
    """
    with configured(level="error") as settings:
        report = examine(settings)
        report.print_findings()
        if report.errors:
            fail("Nothing was reloaded, and the earlier policy stays in force.")
        with service_for_command(settings) as service:
            _read_new_groups(service)
            restart = service.reload(operator())
    print("The policy is in force for every bot and worker.")
    if restart:
        print(f"Restart them for the changes to: {', '.join(restart)}.")


def _read_new_groups(service: Service) -> None:
    """Do this before publishing the policy: a rule refuses calls while its group is unread."""
    new = service.settings.config.named_ids(USER_GROUP_ID) - service.people.named_groups()
    if not new or (service.settings.get("SLACK_BOT_TOKEN") and look_up_groups(service, new)):
        return
    for group in sorted(new):
        print(f"warning: The members of {group} could not be read. A running bot tries within a minute.")
