"""`sayso explain`, `test` and `replay`: what the rules would decide. They put nothing in force."""

import difflib
import json
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated

import typer

from sayso.audit.display import gist, local
from sayso.base.outcomes import Code
from sayso.base.wording import count
from sayso.config import ConfigError, Settings, load_settings
from sayso.config.units import describe_duration
from sayso.policy.assess import Ask, Refuse
from sayso.policy.rules import Policy, describe_approvers, describe_budget
from sayso.schemas.arguments import InvalidArguments
from sayso.service.setup import Inventory, take_inventory
from sayso.service.what_if import run_explain, run_policy_tests
from sayso.store.database import Database
from sayso.tools.own import JUDGED_OWN_TOOLS
from sayso.what_if.explain import Explanation
from sayso.what_if.replay import Caveat, Difference, Replay
from sayso_cli.commands.audit import begin_query
from sayso_cli.commands.options import AskedIn, User
from sayso_cli.commands.policy import examine
from sayso_cli.startup import configured, current_database
from sayso_cli.terminal import Line, Meter, show

Labelled = list[tuple[str, str]]

_LEFT_OUT = {
    Caveat.NO_FACTS: "a rule needs facts that were never looked up, so the verdict cannot be told",
    Caveat.UNKNOWN_GROUP: "it depends on a Slack user group that the bot has not read. Try its members' ids",
    Caveat.NOT_MADE: "listed on a card, and not made",
    Caveat.ERASED: "the arguments have been erased",
    Caveat.BEFORE_THE_RULES: "refused before the rules, as for bad arguments, a cap or a failed look-up",
}
_ASSUMED = {
    Caveat.EDITED: "edited by an approver. Judged as first asked, with the edit spending the budget",
    Caveat.FIRST_RELEASE: "made by release 1.0.0, which stored no facts and no caller",
    Caveat.TOOL_MISSING: "the tool is gone, or its server is down. Judged by its name and its scope then",
    Caveat.SCHEMA_CHANGED: "the tool no longer takes these arguments. Judged as if it did",
    Caveat.DEACTIVATED: "the requester is deactivated now, and is taken to have been a full member",
    Caveat.JUDGED_AGAIN: "judged again while it waited. “Was” is the later verdict, and “Would be” the first",
}
_ALWAYS_ASSUMED = (
    "People and Slack user groups are as they are today.",
    "The same calls are made whatever the verdicts. One that gets a new verdict runs at once unless refused.",
    "A call is judged as when it was first asked. The gate would also judge it after any wait.",
    "A stored fact still means the same under its name.",
    "The caps on calls, a token's limits and a playbook's users stop the same calls as they did.",
)

app = typer.Typer()


@app.command("explain")
def explain_call(
    name: Annotated[str, typer.Argument(metavar="TOOL", help="The tool's name.")],
    arguments: Annotated[str, typer.Argument(metavar="JSON", help="Its arguments, as one object.")],
    user: User,
    channel: AskedIn = None,
    caller: Annotated[str, typer.Option(metavar="NAME", help="The token or playbook that it comes by.")] = "",
    outside: Annotated[
        list[str] | None,
        typer.Option(metavar="ARGUMENT", help="An argument that came from outside text. Repeatable."),
    ] = None,
) -> None:
    """Say what the gate would do with a call, and by which rule.

    Its facts are looked up. Nothing is written, stored or spent. A refusal exits 0.
    """
    with configured(level="error") as settings:
        Policy(settings.config)  # Fails if a rule does not compile.
        inventory = take_inventory(settings)
        tool = next((each for each in (*inventory.tools, *JUDGED_OWN_TOOLS) if each.name == name), None)
        if not tool:
            _print_labelled(_no_such_tool(name, inventory))
            return
        with _database(settings) as (db, why_none):
            try:
                found = run_explain(db, settings, tool, arguments, user, channel or "", caller, outside or ())
            except InvalidArguments as error:
                _print_labelled(_refusal(Code.INVALID_ARGUMENTS, str(error)))
            else:
                if unknown := set(outside or ()) - found.case.arguments.keys():
                    raise typer.BadParameter(
                        f"the call has no argument {min(unknown)}", param_hint="--outside"
                    )
                _print_labelled(_verdict(found) + _assumptions(found, user, why_none))


def _verdict(found: Explanation) -> Labelled:
    verdict, evidence = found.verdict, found.case.evidence
    if isinstance(verdict, Refuse):
        lines = _refusal(verdict.code, verdict.reason)
    elif isinstance(verdict, Ask):
        needed = verdict.requirements[0]
        place = f"in {needed.channel}" if needed.channel else "in the run's thread"
        place = "by DM" if needed.by_dm else place
        lines = [
            ("Verdict", "needs approval"),
            ("Why", needed.why),
            ("Approvers", describe_approvers(needed)),
            ("Card", f"{place}, for {describe_duration(needed.expires)}"),
        ]
    else:
        lines = [("Verdict", "runs without approval")]
    if verdict.rule:
        lines.insert(1, ("Rule", verdict.rule.label))
    if not isinstance(verdict, Refuse) and (charge := verdict.charge):
        lines.append(("Budget", f"takes {charge.amount:g}, of {describe_budget(verdict.rule.settings)}"))
    lines += [("Acts as", evidence.account)] if evidence.account else []
    facts = {f"facts.{name}": value for name, value in evidence.facts.items()}
    facts |= {} if evidence.preview is None else {"preview": evidence.preview}
    lines += [("Fact", f"{name} = {json.dumps(value, ensure_ascii=False)}") for name, value in facts.items()]
    return [*lines, ("Arguments", json.dumps(found.case.arguments, ensure_ascii=False))]


def _assumptions(found: Explanation, user: str, why_no_database: str | None) -> Labelled:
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
    if found.would_ask_for:
        names = " or ".join(found.would_ask_for)
        notes.append(f"It needs approval if {names} came from outside text. Try that with --outside.")
    if found.frozen and not isinstance(found.verdict, Refuse):
        notes.append("The tool is frozen, so the call would be held until `sayso thaw`.")
    return [("Note", note) for note in notes]


def _no_such_tool(name: str, inventory: Inventory) -> Labelled:
    if any(name.startswith(f"{server}_") for server in inventory.unreached):
        return _refusal(Code.UNKNOWN_TOOL, " ".join(inventory.problems))
    close = difflib.get_close_matches(name, [tool.name for tool in inventory.tools], 1)
    advice = f"Did you mean {close[0]}?" if close else "`sayso check` lists the tools."
    return _refusal(Code.UNKNOWN_TOOL, f"There is no tool named {name}. {advice}")


def _refusal(code: Code, why: str) -> Labelled:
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
            db = stack.enter_context(current_database(settings))
        except ConfigError:
            yield None, "the database cannot be read (`sayso doctor` says why)"
        else:
            yield db, None


def _print_labelled(lines: Labelled) -> None:
    for label, text in lines:
        print(f"{label + ':':<11}{text}")


@app.command("test")
def policy_tests(
    file: Annotated[
        Path | None, typer.Argument(metavar="FILE", help="Default: policy-tests.toml, beside the settings.")
    ] = None,
    draft: Annotated[
        Path | None, typer.Option("--config", metavar="FILE", help="A draft to test, in place of sayso.toml.")
    ] = None,
) -> None:
    """Check that calls get the verdicts that a file expects.

    It imports the plugins and calls no tool. It needs no Slack, database, Redis, model or MCP server.
    """
    if draft:
        _require_draft(draft)
    with configured(level="error", path=draft) as settings:
        path = file or settings.directory / "policy-tests.toml"
        if not file and not path.exists():
            raise ConfigError(f"{path} does not exist. `sayso init` writes an example, and keeps your files.")
        results = run_policy_tests(settings, path)
    for result in results:
        print(f"{'ok    ' if result.passed else 'FAILED'}  {result.name}")
        if not result.passed:
            for label, text in ("Expected:", result.expected), ("Got:", result.got), ("Why:", result.got.why):
                print(f"{'':8}{label:10}{text}")
    failed = sum(not result.passed for result in results)
    print(f"\n{count(len(results), 'test')}, {failed or 'none'} failed.")
    if failed:
        raise typer.Exit(1)


def _require_draft(path: Path) -> None:
    if not path.is_file():
        raise ConfigError(f"There is no file {path}. Give --config a changed copy of sayso.toml.")


@app.command("replay")
def replay_calls(
    path: Annotated[Path, typer.Option("--config", metavar="FILE", help="The configuration to try.")],
    words: Annotated[list[str] | None, typer.Argument(metavar="FILTER", help="As for `sayso audit`.")] = None,
) -> None:
    """List the past calls that another configuration would decide differently.

    It calls no tool, puts nothing in force, and exits 0 whether or not anything differs.
    """
    with configured(level="error") as settings, current_database(settings) as db:
        _require_draft(path)
        report = examine(load_settings(path, settings.environ))
        if report.errors:  # `sayso reload` would refuse it too.
            raise ConfigError("\n".join(f"{path}: {error}" for error in report.errors))
        wanted = begin_query(db, "replay", words or [], "Calls")
        replay = Replay(db, report.policy.config, report.tools)
        with Meter(beside_output=True) as meter:
            show(_replay_lines(replay, replay.differences(wanted, lambda read: meter.update("calls", read))))


def _replay_lines(replay: Replay, differences: Iterable[Difference]) -> Iterator[Line]:
    kinds: Counter[str] = Counter()
    for each in differences:
        kinds[f"{each.tool}: {each.was} -> {each.would_be}"] += 1
        call = f"  {each.requester}  {each.tool}  {gist(each.arguments, 120)}"
        yield [(local(each.at, None), "dim"), (f"  {each.run_id}", "cyan"), (call, "")]
        yield [(f"  Was:       {each.was}", "")]
        yield [(f"  Would be:  {each.would_be}", "bold")]
        yield [(f"  Why:       {each.would_be.why}", "")]
        yield from ([(f"  Note:      {_ASSUMED[caveat]}.", "")] for caveat in each.caveats)
        yield []
    judged = count(replay.judged, "call")
    yield [(f"{kinds.total():,} of {judged} would be decided differently.", "bold")]
    yield from ([(f"  {count(number, 'call')} of {kind}", "")] for kind, number in kinds.most_common())
    for heading, notes in (
        ("Left out:", _counted(replay, _LEFT_OUT)),
        ("Assumed:", [*_ALWAYS_ASSUMED, *_counted(replay, _ASSUMED)] if replay.judged else []),
    ):
        if notes:
            yield from ([], [(heading, "bold")], *([(f"  {note}", "")] for note in notes))


def _counted(replay: Replay, texts: dict[Caveat, str]) -> list[str]:
    return [
        f"{count(replay.caveats[each], 'call')}: {texts[each]}." for each in texts if replay.caveats[each]
    ]
