"""How a job ended, by Sayso's own record, whatever a script printed or a model said.

A job is the writes of a run, or of one script. Every heading, record, exit status and follow-up comes from
`job_of`, so that they all agree.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

import sqlalchemy as sa

from sayso.audit.known_outcomes import known_outcome
from sayso.audit.undos import Left, left_by
from sayso.audit.writes import Fate, Write, writes_of
from sayso.base.canonical import encode
from sayso.base.outcomes import RAN, Code
from sayso.base.wording import count
from sayso.store.ids import CallId
from sayso.store.states import ProposalState, RunKind, RunState
from sayso.store.tables import Call, Proposal, Run, calls
from sayso.store.transaction import Transaction, among

APPROVAL_ONLY = ("request_approval", "agent_action")
"""In a token's run these writes do nothing. Their caller acts on the answer, and Sayso never sees how."""

_SLIPS = (Code.INVALID_ARGUMENTS, Code.NOT_ACTIVE, Code.DIRECT_ONLY)
"""The refusals of a call that was badly made, which a model can put right."""


class Ending(StrEnum):
    DONE = "done"
    """Every write ran as it was asked, or the job needed none."""
    PARTLY_DONE = "partly_done"
    NOT_DONE = "not_done"
    UNKNOWN = "unknown"
    """A write may or may not have run, or the job has not ended."""

    @property
    def in_words(self) -> str:
        return "outcome unknown" if self is Ending.UNKNOWN else self.replace("_", " ")


@dataclass(frozen=True)
class Job:
    ending: Ending
    writes: list[Write]
    """In order. A write that was tried more than once is here once, with its last outcome."""
    cut_short: bool = False
    """Its run or its script did not reach its end, so there may have been more to do."""
    only_approved: bool = False
    """The job only approved a caller's own action, so the record must not say that anything was done."""
    left: list[Left] = field(default_factory=list)
    """If the job is an undo, the writes that it did not try to take back."""

    @property
    def in_words(self) -> str:
        return "approved" if self.only_approved else self.ending.in_words

    @property
    def changes(self) -> list[Write]:
        """The writes that ran, or may have."""
        return [write for write in self.writes if write.may_have_run]

    @property
    def not_run(self) -> list[Write]:
        return [write for write in self.writes if not write.may_have_run]

    @property
    def differs_only_by_edits(self) -> bool:
        """Whether people's edits are the only reason that the job counts as partly done."""
        return self.ending == Ending.PARTLY_DONE and not (self.not_run or self.cut_short or self.left)

    @property
    def counts(self) -> dict[Fate, int]:
        return _counts(self.writes)

    @property
    def by_tool(self) -> dict[str, dict[Fate, int]]:
        tools = dict.fromkeys(write.tool for write in self.writes)
        return {tool: _counts(write for write in self.writes if write.tool == tool) for tool in tools}

    @property
    def tally(self) -> str:
        """Such as "38 changes made, 2 failed". It holds no text from outside Sayso."""
        if self.only_approved:
            return "its caller may go ahead, and Sayso does not see the result"
        counted = [(number, fate.in_words) for fate, number in self.counts.items()]
        first = f"{count(counted[0][0], 'change')} {counted.pop(0)[1]}" if self.changes else None
        counted += [(len(self.left), "left alone")] if self.left else []
        return ", ".join([first or "nothing was changed", *(f"{n:,} {words}" for n, words in counted)])

    @property
    def report(self) -> dict[str, Any]:
        """The `writes` of an envelope, for a model or a program."""
        not_run = [
            {"tool": each.tool, "arguments": encode(each.arguments)[:200], "outcome": each.fate}
            | ({"why": each.why[:200]} if each.why else {})
            for each in self.not_run
        ]
        return {"ending": self.ending, "counts": self.counts, "by_tool": self.by_tool, "not_run": not_run}


def job_of(tx: Transaction, run_id: str, script: str | None = None, *, failed: bool = False) -> Job:
    """The job of a whole run, or of the `script` with that call id, which has just ended or `failed`."""
    run = tx.get(Run, run_id)
    made = sorted(tx.where(Call, run_id=run_id, rehearsal=False), key=lambda call: call.id.order)
    versions: dict[str | None, list[Proposal]] = defaultdict(list)
    for proposal in sorted(tx.where(Proposal, run_id=run_id), key=lambda each: each.version):
        if proposal.state != ProposalState.DISCARDED:
            versions[proposal.lineage].append(proposal)
    every = writes_of(tx, run, made, versions, script)
    failed_scripts = _failed_scripts(made, every)
    writes = _standing(run, every, failed_scripts, script)
    cut_short = failed if script else _was_cut_short(run, made, failed_scripts, every)
    fates, left = {write.fate for write in writes}, left_by(tx, run)
    if Fate.UNKNOWN in fates or not (script or run.ended_at):
        ending = Ending.UNKNOWN
    elif fates <= {Fate.RAN} and not cut_short and not any(each.reason.falls_short for each in left):
        ending = Ending.DONE
    else:
        ending = Ending.PARTLY_DONE if fates & {Fate.RAN, Fate.EDITED} else Ending.NOT_DONE
    approved = bool(run.token) and any(each.tool in APPROVAL_ONLY and each.certain for each in writes)
    return Job(ending, writes, cut_short, only_approved=approved, left=left)


def setbacks_before(tx: Transaction, run_id: str, batch: str) -> list[Call]:
    """The writes of a model's earlier replies that did not go through, and that it has not tried again."""
    elsewhere = calls.c.run_id == run_id, calls.c.batch != batch, calls.c.scope == "write"
    if not tx.execute(sa.select(sa.exists().where(*elsewhere, ~among(calls.c.outcome, RAN)))).scalar():
        return []
    reply = CallId(batch).order[0]
    tried = (write.call for write in job_of(tx, run_id).writes if not write.certain)
    return [call for call in tried if call and call.id.order[0] < reply]


def _counts(writes: Iterable[Write]) -> dict[Fate, int]:
    counted = Counter(write.fate for write in writes)
    return {fate: counted[fate] for fate in Fate if counted[fate]}


def _standing(run: Run, every: list[Write], failed_scripts: list[Call], script: str | None) -> list[Write]:
    """The job's writes, less the tries that a later one replaced, and less harmless repeats."""
    unfinished = {call.id for call in failed_scripts} | {each.batch for each in every if not each.certain}
    standing: dict[Write, None] = {}
    latest: dict[str, Write] = {}
    """By name, the last try of each call."""
    changes_until: dict[Write, int] = {}
    slips: list[Write] = []
    changes = 0
    for write in every:
        earlier = next((latest[name] for name in sorted(write.names) if name in latest), None)
        # A model never makes one write twice. Other runs may, so only the very next write is a retry.
        is_retry = run.kind == RunKind.AGENT or earlier is next(reversed(standing), None)
        if run.kind == RunKind.UNDO:
            pass  # Each of its calls stands for another write, however alike they are.
        elif earlier and write.outcome == Code.DUPLICATE_CALL:
            # After another write, a repeat may have been needed: think of pause, resume and pause again.
            # A script that is run to finish an earlier one meets that one's writes on its way.
            resumes = _in_script(write) and earlier.batch != write.batch and earlier.batch in unfinished
            harmless = changes_until[earlier] == changes or resumes
            if harmless if earlier.certain else script in (None, earlier.batch):
                continue
        elif earlier and not earlier.may_have_run and is_retry:
            standing.pop(earlier, None)
        elif slip := next((each for each in slips if each in standing and _corrects(write, each)), None):
            del standing[slip]
        changes += write.may_have_run
        standing[write], changes_until[write] = None, changes
        if not (earlier and write.outcome == Code.DUPLICATE_CALL):
            latest |= dict.fromkeys(write.names, write)
        if write.outcome in _SLIPS or (write.known and write.fate == Fate.NOT_REACHED):
            slips.append(write)
    return [write for write in standing if script in (None, write.batch)]


def _in_script(write: Write) -> bool:
    return bool(write.call and write.call.script_id)


def _corrects(write: Write, slip: Write) -> bool:
    """Whether the model, having read why `slip` was refused, sent that call again with most of its values.

    Or `slip` was listed with some values still to come and never reached, and a later batch has made it.
    """
    if slip.known:
        is_later = write.tool == slip.tool and write.batch != slip.batch and write.call is not None
        return is_later and write.arguments == write.arguments | slip.known
    if not (write.call and slip.call and write.tool == slip.tool and write.call.step > slip.call.step):
        return False
    kept = {str(value) for value in write.arguments.values()}
    changed = sum(str(value) not in kept for value in slip.arguments.values())
    return changed <= max(1, len(slip.arguments) // 2)


def _failed_scripts(made: list[Call], every: list[Write]) -> list[Call]:
    """The scripts that failed after they had come to a write."""
    batches = {write.batch for write in every}
    return [call for call in made if call.id in batches and call.outcome not in (*RAN, Code.PENDING)]


def _was_cut_short(run: Run, made: list[Call], failed_scripts: list[Call], every: list[Write]) -> bool:
    if run.state in (RunState.FAILED, RunState.CANCELLED):
        return True
    if run.kind == RunKind.OUTSIDE:
        return bool(made) and made[0].scope == "read" and made[0].outcome not in (*RAN, Code.PENDING)
    # Nobody knows what a script would have written, if it was refused or failed before its first write.
    scripts = (
        call for call in made if call.tool == "run_script" and call.outcome not in (*RAN, Code.PENDING)
    )
    last_good_step = max((call.step for call in made if call.outcome in RAN), default=0)
    if any(call.step >= last_good_step for call in scripts):
        return True
    # A model may finish what a failed script began, by writing directly or with another script that writes.
    batches = {write.batch for write in every}
    return any(
        not any(
            call.step > failed.step
            and known_outcome(call) in RAN
            and (call.scope == "write" or call.id in batches)
            for call in made
        )
        for failed in failed_scripts
    )
