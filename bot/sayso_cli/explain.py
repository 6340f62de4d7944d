"""`sayso explain`: what the gate would do with one call. Nothing is written, stored or spent."""

import difflib
import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from sayso.base.outcomes import Code
from sayso.config import ConfigError, Settings
from sayso.config.units import describe_duration
from sayso.policy.rules import Policy, describe_approvers
from sayso.schemas.arguments import InvalidArguments
from sayso.service.explain import Explanation, explain
from sayso.service.setup import Inventory, take_inventory
from sayso.store.database import Database
from sayso.tools.own import JUDGED_OWN_TOOLS
from sayso_cli.startup import configured, reachable_database
from sayso_migrations import require_current

Lines = list[tuple[str, str]]


def run(name: str, arguments: str, user: str, channel: str, caller: str) -> None:
    with configured(level="error") as settings:
        Policy(settings.config)  # Fails if a rule does not compile.
        inventory = take_inventory(settings)
        tool = next((each for each in (*inventory.tools, *JUDGED_OWN_TOOLS) if each.name == name), None)
        if not tool:
            _print(_no_such_tool(name, inventory))
            return
        with _database(settings) as (db, why_none):
            try:
                found = explain(db, settings, tool, arguments, user, channel, caller)
            except InvalidArguments as error:
                _print(_refusal(Code.INVALID_ARGUMENTS, str(error)))
            else:
                _print(_verdict(found) + _assumptions(found, user, why_none))


def _verdict(found: Explanation) -> Lines:
    if found.refusal:
        lines = _refusal(*found.refusal)
    elif needed := found.requirement:
        place = f"in {needed.channel}" if needed.channel else "in the run's thread"
        lines = [
            ("Verdict", "needs approval"),
            ("Why", needed.why),
            ("Approvers", describe_approvers(needed)),
            ("Card", f"{place}, for {describe_duration(needed.expires)}"),
        ]
    else:
        lines = [("Verdict", "runs without approval")]
    if found.rule:
        lines.insert(1, ("Rule", found.rule))
    if found.charge:
        amount, budget = found.charge
        lines.append(("Budget", f"takes {amount:g}, of {budget}"))
    facts = {f"facts.{name}": value for name, value in found.evidence.facts.items()}
    facts |= {} if found.evidence.preview is None else {"preview": found.evidence.preview}
    lines += [("Fact", f"{name} = {json.dumps(value, ensure_ascii=False)}") for name, value in facts.items()]
    return [*lines, ("Arguments", json.dumps(found.arguments, ensure_ascii=False))]


def _assumptions(found: Explanation, user: str, why_no_database: str | None) -> Lines:
    notes = []
    if found.assumed_member:
        reason = why_no_database or "the bot has not looked them up yet"
        notes.append(f"{user} is taken to be a full member of the workspace, because {reason}.")
    if why_no_database and found.has_budget:
        notes.append("Every budget is taken to be unspent.")
    if unread := found.unread_groups:
        notes.append(f"The members of {', '.join(unread)} are not known yet, and may change the verdict.")
    if found.lacks_channel:
        notes.append("Rules that name channels are passed over, and may change the verdict. Give --channel.")
    if found.frozen and not found.refusal:
        notes.append("The tool is frozen, so the call would be held until `sayso thaw`.")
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
def _database(settings: Settings) -> Iterator[tuple[Database | None, str | None]]:
    """The database, or else why there is none."""
    url = settings.database_url
    if url.startswith("sqlite:///") and not Path(url.removeprefix("sqlite:///")).exists():
        yield None, "there is no database yet"
        return
    with ExitStack() as stack:
        try:
            db = stack.enter_context(reachable_database(settings))
            require_current(db)
        except ConfigError:
            yield None, "the database cannot be read (`sayso doctor` says why)"
        else:
            yield db, None


def _print(lines: Lines) -> None:
    for label, text in lines:
        print(f"{label + ':':<11}{text}")
