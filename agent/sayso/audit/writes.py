"""Every write that a run made or that a card listed, and what became of each."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from itertools import pairwise
from typing import Any

from sayso.audit.known_outcomes import known_outcome
from sayso.audit.reading import decoded
from sayso.base.canonical import encode
from sayso.base.outcomes import RAN, Code
from sayso.plans import references, steps
from sayso.store.ids import CallId
from sayso.store.states import UNSETTLED, ProposalState
from sayso.store.tables import Call, Proposal, Run
from sayso.store.transaction import Transaction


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
    """Fingerprints and keys of the call. Two writes that share one are the same call."""
    known: dict[str, Any] | None = None
    """For a listed write with arguments that await an earlier result: the arguments already known."""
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


def writes_of(
    tx: Transaction,
    run: Run,
    made: list[Call],
    versions: dict[str | None, list[Proposal]],
    script: str | None,
) -> list[Write]:
    """In order. `made` are the run's calls, and `versions` its proposals by lineage."""
    every = [
        *_made(tx, run, made, versions),
        *_listed(tx, run, made, versions),
        *_unasked_and_unreached(tx, run, made, versions, script),
    ]
    return sorted(_without_revised(every, versions), key=_place)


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
    """The write's sort key. A batch's writes that were only listed come after those that it made."""
    return (*write.call.id.order,) if write.call else (*CallId(write.batch).order, float("inf"))


def _without_revised(every: list[Write], versions: dict[str | None, list[Proposal]]) -> Iterator[Write]:
    """A list that was sent back is no part of the job once a later card has taken its place."""
    carded = {each[0].batch for each in versions.values()}
    sent_back = {CallId(write.batch) for write in every if write.fate == Fate.SENT_BACK}
    revised = {batch for batch in sent_back if any(batch.order < later.order for later in carded)}
    unmade = (Fate.SENT_BACK, Fate.NOT_REACHED)
    return (write for write in every if not (write.batch in revised and write.fate in unmade))
