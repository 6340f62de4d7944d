"""`sayso explain`: what the gate would do with one call. Nothing is run, stored or spent."""

import difflib
import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlmodel import SQLModel

from sayso.config import Config, ConfigError, Settings
from sayso.config.units import describe_duration
from sayso.outcomes import Code
from sayso.policy.judge import Judge
from sayso.policy.people import People
from sayso.policy.rules import Policy, describe_budget
from sayso.store.states import Standing
from sayso.store.tables import Person
from sayso.store.transaction import Transaction
from sayso.tools.arguments import InvalidArguments, parse, validate
from sayso.tools.definition import ToolSpec
from sayso_cli.inventory import JUDGED_OWN_TOOLS, Inventory, take_inventory
from sayso_cli.opening import configured, reachable_database
from sayso_cli.wording import who_approves
from sayso_migrations import require_current

Lines = list[tuple[str, str]]


class _HopefulPeople(People):
    """The bot looks a requester up when they first ask. Until then, this takes them for a full member."""

    def __init__(self, tx: Transaction, config: Config, requester: str) -> None:
        super().__init__(tx, config)
        self._requester = requester
        self.is_guessing = tx.find(Person, requester) is None

    def person(self, user: str) -> Person | None:
        if user == self._requester and self.is_guessing:
            return Person(id=user, name=user, standing=Standing.MEMBER, refreshed_at=0)
        return super().person(user)


def run(name: str, arguments: str, user: str) -> None:
    with configured(level="error") as settings:
        policy = Policy(settings.config)
        inventory = take_inventory(settings)
        tool = next((each for each in (*inventory.tools, *JUDGED_OWN_TOOLS) if each.name == name), None)
        if not tool:
            _print(_no_such_tool(name, inventory))
            return
        try:
            checked = validate(tool, parse(arguments))
        except InvalidArguments as error:
            _print(_refusal(Code.INVALID_ARGUMENTS, str(error)))
            return
        with _records(settings) as (tx, why_empty):
            judge = Judge(tx, policy, user)
            judge.people = people = _HopefulPeople(tx, settings.config, user)
            _print(_judged(judge, tool, checked) + _assumptions(judge, people, tool, why_empty))


def _judged(judge: Judge, tool: ToolSpec, arguments: dict[str, Any]) -> Lines:
    verdict = judge.verdict(tool, arguments)
    needed = verdict.requirement
    if verdict.refusal:
        lines = _refusal(Code.NOT_PERMITTED, verdict.refusal)
    elif needed and (nobody := judge.why_no_approver([needed])):
        lines = _refusal(Code.NO_APPROVER, nobody)
    elif needed:
        place = f"in {needed.channel}" if needed.channel else "in the run's thread"
        lines = [
            ("Verdict", "needs approval"),
            ("Why", needed.why),
            ("Approvers", who_approves(needed)),
            ("Card", f"{place}, for {describe_duration(needed.expires)}"),
        ]
    else:
        lines = [("Verdict", "runs without approval")]
    if verdict.rule:
        lines.insert(1, ("Rule", verdict.rule))
    if verdict.charge:
        rule = next(each for each in judge.policy.rules if each.label == verdict.rule)
        lines.append(("Budget", f"takes {verdict.charge.amount:g}, of {describe_budget(rule.settings)}"))
    return [*lines, ("Arguments", json.dumps(arguments, ensure_ascii=False))]


def _assumptions(judge: Judge, people: _HopefulPeople, tool: ToolSpec, why_empty: str | None) -> Lines:
    rules = judge.policy.covering(tool)
    notes = []
    if people.is_guessing:
        reason = why_empty or "the bot has not looked them up yet"
        notes.append(f"{judge.requester} is taken to be a full member of the workspace, because {reason}.")
    if why_empty and any(rule.settings.budget for rule in rules):
        notes.append("Every budget is taken to be unspent.")
    named = [*(judge.policy.config.users or [])]
    for rule in rules:
        named += [*(rule.settings.users or []), *(rule.requirement.approvers if rule.requirement else [])]
    if unread := people.unread_groups(named):
        notes.append(f"The members of {', '.join(unread)} are not known yet, and may change the verdict.")
    return [("Note", note) for note in notes]


def _no_such_tool(name: str, inventory: Inventory) -> Lines:
    if any(name.startswith(f"{server}_") for server in inventory.unreached):
        return _refusal(Code.UNKNOWN_TOOL, " ".join(inventory.problems))
    close = difflib.get_close_matches(name, [tool.name for tool in inventory.tools], 1)
    advice = f"Did you mean {close[0]}?" if close else "`sayso check` lists the tools."
    return _refusal(Code.UNKNOWN_TOOL, f"There is no tool named {name}. {advice}")


def _refusal(code: Code, why: str) -> Lines:
    return [("Verdict", f"refused with {code}"), ("Why", why)]


@contextmanager
def _records(settings: Settings) -> Iterator[tuple[Transaction, str | None]]:
    """The stored people and budgets; or else empty tables, and the reason."""
    url = settings.database_url
    with ExitStack() as stack:
        why_empty = None
        if url.startswith("sqlite:///") and not Path(url.removeprefix("sqlite:///")).exists():
            why_empty = "there is no database yet"
        else:
            try:
                db = stack.enter_context(reachable_database(settings))
                require_current(db)
                tx = stack.enter_context(db.read())
            except ConfigError:
                why_empty = "the database cannot be read (`sayso doctor` says why)"
        if why_empty:
            engine = sa.create_engine("sqlite://")
            stack.callback(engine.dispose)
            SQLModel.metadata.create_all(engine)
            tx = Transaction(stack.enter_context(engine.connect()))
        yield tx, why_empty


def _print(lines: Lines) -> None:
    for label, text in lines:
        print(f"{label + ':':<11}{text}")
