"""How a job ended, by Sayso's own record, whatever a script printed or a model said.

A job is the writes of a run, or of one script. Every heading, record, exit status and follow-up comes from
`job_of`, so that they all agree.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from itertools import pairwise
from typing import Any

import sqlalchemy as sa

from sayso.audit.reading import decoded
from sayso.audit.undos import Left, left_by
from sayso.base.canonical import encode
from sayso.base.outcomes import RAN, Code
from sayso.base.wording import count
from sayso.plans import references, steps
from sayso.store.ids import CallId
from sayso.store.states import UNSETTLED, ProposalState, Resolution, RunKind, RunState
from sayso.store.tables import Call, Proposal, Run, calls
from sayso.store.transaction import Transaction, among

FOUND = {Resolution.HAPPENED: Code.OK, Resolution.DID_NOT_HAPPEN: Code.TOOL_FAILED}
"""The outcome that a person's finding stands for."""
KNOWN_OUTCOME = sa.func.coalesce(
    calls.c.late_outcome,
    sa.case(*((among(calls.c.resolution, [how]), sa.literal_column(f"'{FOUND[how]}'")) for how in FOUND)),
    calls.c.outcome,
)
"""`known_outcome`, in SQL, with no parameters."""
APPROVAL_ONLY = ("request_approval", "agent_action")
"""In a token's run these writes do nothing. Their caller acts on the answer, and Sayso never sees how."""

_SLIPS = (Code.INVALID_ARGUMENTS, Code.NOT_ACTIVE, Code.DIRECT_ONLY)
"""The refusals of a call that was badly made, which a model can put right."""


def known_outcome(call: Call) -> Code:
    """The call's outcome as now known. A late result from the tool outranks what a person found."""
    return call.late_outcome or (FOUND[call.resolution] if call.resolution else call.outcome)


def may_have_run(call: Call) -> bool:
    """Also true while it is running."""
    return bool(call.executed_at) and known_outcome(call) in (*RAN, Code.OUTCOME_UNKNOWN, Code.PENDING)


def changes_of(tx: Transaction, run_id: str) -> list[Call]:
    """The run's writes that ran or may have, the latest first."""
    writes = tx.where(Call, run_id=run_id, scope="write", rehearsal=False)
    return sorted(filter(may_have_run, writes), key=lambda call: call.id.order, reverse=True)


def undoing(tx: Transaction, call_id: str) -> Call | None:
    """The call that has undone this one, may have, or is doing so. There is never a second."""
    return next(filter(may_have_run, tx.where(Call, undoes=call_id)), None)


class Ending(StrEnum):
    DONE = "done"
    """Every write ran as it was asked. So it is with a job that needed none."""
    PARTLY_DONE = "partly_done"
    NOT_DONE = "not_done"
    UNKNOWN = "unknown"
    """A write may or may not have run, or the job has not ended."""

    @property
    def in_words(self) -> str:
        return "outcome unknown" if self is Ending.UNKNOWN else self.replace("_", " ")


class Fate(StrEnum):
    """What became of one write."""

    RAN = "ran"
    EDITED = "edited"
    """It ran, with arguments that a person had changed."""
    UNKNOWN = "unknown"
    FAILED = "failed"
    DECLINED = "declined"
    SENT_BACK = "sent_back"
    """Someone asked for changes, and no revision followed."""
    REFUSED = "refused"
    EXPIRED = "expired"
    STOPPED = "stopped"
    NOT_REACHED = "not_reached"
    """A card listed it, and the call was never made."""
    WAITING = "waiting"

    @property
    def in_words(self) -> str:
        return _WORDS.get(self, self)


_WORDS = {
    Fate.RAN: "made",
    Fate.EDITED: "made after an edit",
    Fate.UNKNOWN: "that may or may not have been made",
    Fate.SENT_BACK: "sent back for changes",
    Fate.NOT_REACHED: "listed and never reached",
}
_FATES = {
    **dict.fromkeys(RAN, Fate.RAN),
    Code.PENDING: Fate.WAITING,
    Code.OUTCOME_UNKNOWN: Fate.UNKNOWN,
    Code.TOOL_FAILED: Fate.FAILED,
    Code.TOOL_TIMEOUT: Fate.FAILED,
    Code.DECLINED: Fate.DECLINED,
    Code.CHANGES_REQUESTED: Fate.SENT_BACK,
    Code.EXPIRED: Fate.EXPIRED,
    Code.CANCELLED: Fate.STOPPED,
    Code.NOT_REACHED: Fate.NOT_REACHED,
}
"""Any other outcome is a refusal."""


@dataclass(frozen=True, eq=False)
class Write:
    """One write of a job. A read counts as one too if people were asked about it and it never began."""

    tool: str
    arguments: dict[str, Any]
    """As it ran, or else as it was asked. Empty where they were erased, or never stored."""
    outcome: Code
    fate: Fate
    batch: str
    why: str = ""
    """Why it did not run. It may quote a tool or a person."""
    call: Call | None = None
    """None if it was only listed."""
    names: frozenset[str] = frozenset()
    """Two writes that share one of these are the same call."""
    known: dict[str, Any] | None = None
    """Of a listed write that waited for a result, the arguments that did not."""
    lineage: str | None = None
    """Set if people were asked about it."""

    @property
    def certain(self) -> bool:
        """Whether it is known to have run."""
        return self.fate in (Fate.RAN, Fate.EDITED)

    @property
    def may_have_run(self) -> bool:
        return self.certain or self.fate == Fate.UNKNOWN

    def __str__(self) -> str:
        doubt = " (may have run)" if self.fate == Fate.UNKNOWN else ""
        return f"{self.tool} {encode(self.arguments)[:150]}{doubt}"


@dataclass(frozen=True)
class Job:
    ending: Ending
    writes: list[Write]
    """In order. A write that was tried more than once is here once, with its last outcome."""
    cut_short: bool = False
    """Its run or its script did not reach its end, so there may have been more to do."""
    only_approved: bool = False
    """Its one write only gave a caller leave to act, so the record must not say that anything was done."""
    left: list[Left] = field(default_factory=list)
    """Of an undo, the writes that it did not try to take back."""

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
        """It is not done as it was asked, and yet nothing went wrong."""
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
    every = [
        *_made(tx, run, made, versions),
        *_listed(tx, run, made, versions),
        *_unasked_and_unreached(tx, run, made, versions, script),
    ]
    every = sorted(_without_revised(every, versions), key=_place)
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


# Every write that was made or listed


def _made(
    tx: Transaction, run: Run, made: list[Call], versions: dict[str | None, list[Proposal]]
) -> Iterator[Write]:
    # A tool that does not exist has no scope. It counts as a write, unless the model found another.
    last_good_step = max((call.step for call in made if call.outcome in RAN), default=0)
    writes = [
        call
        for call in made
        if call.scope == "write"
        or (call.lineage and not call.executed_at)
        or (not call.scope and call.step >= last_good_step)
    ]
    errors = {call.id: call.late_result or call.result for call in writes if known_outcome(call) not in RAN}
    digests = [*(call.executed_arguments or call.arguments for call in writes), *errors.values()]
    texts = tx.payload_texts(run.id, digests) if writes else {}
    for call in writes:
        fate = _FATES.get(outcome := known_outcome(call), Fate.REFUSED)
        why = _why(texts.get(errors.get(call.id) or ""))
        if fate == Fate.RAN and _was_edited(versions.get(call.lineage, [])):
            fate = Fate.EDITED
        elif fate == Fate.WAITING and call.executed_at:
            fate = Fate.UNKNOWN
        elif fate == Fate.FAILED and call.resolution and not call.late_outcome:
            why = "Its outcome was unknown, and a person found that it did not happen."
        names = {call.tool + call.arguments, call.fingerprint, call.edited_fingerprint}
        arguments = _arguments(texts.get(call.executed_arguments or call.arguments))
        yield Write(
            call.tool,
            arguments,
            outcome,
            fate,
            call.batch,
            why,
            call,
            frozenset(filter(None, names)),
            lineage=call.lineage,
        )


def _was_edited(versions: list[Proposal]) -> bool:
    return bool(versions and versions[-1].edited_by) and versions[-1].arguments != versions[0].arguments


def _listed(
    tx: Transaction, run: Run, made: list[Call], versions: dict[str | None, list[Proposal]]
) -> Iterator[Write]:
    """The calls that people were asked about, and that have not been made."""
    claimed = {call.lineage for call in made}
    listed = [each[-1] for lineage, each in versions.items() if lineage not in claimed]
    digests = [digest for each in listed for digest in (each.arguments, each.refusal)]
    texts = tx.payload_texts(run.id, digests) if listed else {}
    # A call that has a result in its arguments can come with another value than its reference stood for.
    # It is then asked about again, and takes the listed call's place.
    asked_at = {lineage: each[0].created_at for lineage, each in versions.items()}
    spare = [call for call in made if call.lineage]
    for each in sorted(listed, key=lambda each: (asked_at[each.lineage], each.position)):
        if each.templated and each.state == ProposalState.LAPSED:
            alike = (call for call in spare if (call.batch, call.tool) == (each.batch, each.tool))
            later = (call for call in alike if asked_at.get(call.lineage, 0) > asked_at[each.lineage])
            if stand_in := next(later, None):
                spare.remove(stand_in)
                continue
        outcome = Code.PENDING if each.state in UNSETTLED else each.refusal_code or Code.NOT_REACHED
        arguments = _arguments(texts.get(each.arguments))
        yield Write(
            each.tool,
            references.in_words(arguments) if each.templated else arguments,
            outcome,
            _FATES.get(outcome, Fate.REFUSED),
            each.batch,
            _why(texts.get(each.refusal or "")),
            names=frozenset({each.asked_fingerprint, each.fingerprint}),
            known=_without_references(arguments) if each.templated else None,
            lineage=each.lineage,
        )


def _unasked_and_unreached(
    tx: Transaction,
    run: Run,
    made: list[Call],
    versions: dict[str | None, list[Proposal]],
    script: str | None,
) -> Iterator[Write]:
    """The writes that a card showed without asking about them, and that have not been made."""
    ended = {call.id for call in made if call.outcome != Code.PENDING} | {script}
    for batch in dict.fromkeys(call.batch for call in made if call.plan):
        outcome = Code.NOT_REACHED if run.ended_at or batch in ended else Code.PENDING
        for planned, since in _under_each_plan(tx, [call for call in made if call.batch == batch]):
            # A call can have a lineage and no card: its worker died first, and a rule then allowed it.
            unasked = Counter(call.tool for call in since if call.lineage not in versions)
            for step in (each for each in planned if each.write and each.role != "asked"):
                unasked[step.tool] -= 1
                if unasked[step.tool] < 0:
                    waits = step.templated or step.role == "later"
                    known = _without_references(step.arguments or {}) if waits else None
                    names = frozenset({step.key})
                    yield Write(step.tool, {}, outcome, _FATES[outcome], batch, names=names, known=known)


def _without_references(arguments: dict[str, Any]) -> dict[str, Any]:
    unfilled = references.unfilled(arguments)
    return {name: value for name, value in arguments.items() if name not in unfilled}


def _under_each_plan(tx: Transaction, batch: list[Call]) -> Iterator[tuple[list[steps.Step], list[Call]]]:
    """For each of a batch's plans, its steps that the next plan did not take over, and the calls under it."""
    plans = {n: steps.load(tx, call.run_id, call.plan) for n, call in enumerate(batch) if call.plan}
    for start, end in pairwise(plans):
        reached, kept = {call.listed_as for call in batch[start : end + 1]}, {step.key for step in plans[end]}
        passed = max((n for n, step in enumerate(plans[start]) if step.key in reached), default=0)
        yield [step for step in plans[start][:passed] if step.key not in kept], batch[start:end]
    yield plans[max(plans)], batch[max(plans) :]


def _arguments(text: str | None) -> dict[str, Any]:
    value = decoded(text or "{}")
    return value if isinstance(value, dict) else {"arguments": value}


def _why(text: str | None) -> str:
    """The words of a stored error or refusal. There are none if it was erased."""
    match decoded(text):
        case {"error": {"message": str(words)}} | str(words):
            return words
    return ""


def _place(write: Write) -> tuple[float, ...]:
    """What a batch only listed comes after all that it did."""
    return (*write.call.id.order,) if write.call else (*CallId(write.batch).order, float("inf"))


# Which of them count


def _without_revised(every: list[Write], versions: dict[str | None, list[Proposal]]) -> Iterator[Write]:
    """A list that was sent back is no part of the job once a later card has taken its place."""
    carded = {each[0].batch for each in versions.values()}
    sent_back = {CallId(write.batch) for write in every if write.fate == Fate.SENT_BACK}
    revised = {batch for batch in sent_back if any(batch.order < later.order for later in carded)}
    unmade = (Fate.SENT_BACK, Fate.NOT_REACHED)
    return (write for write in every if not (write.batch in revised and write.fate in unmade))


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
