"""`sayso replay`: the past calls that another configuration would decide differently."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from sayso.audit.display import gist, local, visible
from sayso.audit.search.filters import BadFilter
from sayso.base.wording import count
from sayso.config import ConfigError, load_settings
from sayso.what_if.replay import Caveat, Difference, Replay
from sayso_cli.audit import begin_query
from sayso_cli.audit_terminal import Line, Meter, show
from sayso_cli.check import examine
from sayso_cli.startup import configured, reachable_database
from sayso_migrations import require_current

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


def run(words: list[str], path: Path) -> None:
    with configured(level="error") as settings, reachable_database(settings) as db:
        require_current(db)
        if not path.is_file():
            raise ConfigError(f"There is no file {path}. Give --config a changed copy of sayso.toml.")
        report = examine(load_settings(path, settings.environ))
        if report.errors:  # `sayso reload` would refuse it too.
            raise ConfigError("\n".join(f"{path}: {error}" for error in report.errors))
        try:
            wanted = begin_query(db, "replay", words, "Calls")
        except BadFilter as error:
            raise ConfigError(visible(str(error))) from None
        replay = Replay(db, report.policy.config, report.tools)
        with Meter(beside_output=True) as meter:
            show(_lines(replay, replay.differences(wanted, lambda read: meter.update("calls", read))))


def _lines(replay: Replay, differences: Iterable[Difference]) -> Iterator[Line]:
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
