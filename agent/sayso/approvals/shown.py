"""All that a card showed of one call. An approval is bound to its digest, and a card marks what differs."""

import json
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any, Self

import sqlalchemy as sa

from sayso.base.canonical import fingerprint
from sayso.ledger.blinding import payload_digests
from sayso.plans import references
from sayso.policy.evidence import Evidence
from sayso.store.states import EventKind
from sayso.store.tables import Proposal, Run, events
from sayso.store.transaction import Transaction


class Part(StrEnum):
    """Each value is what a sentence calls that part."""

    TOOL = "the tool's definition or target"
    ARGUMENTS = "the arguments"
    FACTS = "what Sayso looked up"
    EARLIER = "the state of what it changes"
    DRY_RUN = "the dry run"
    TITLE = "what its title says"
    END = "when it is undone"
    ACCOUNT = "the account that it acts as"
    READ_AS = "the account that looks things up for it"
    ORIGINS = "what vouches for its targets"


@dataclass(frozen=True)
class Shown:
    tool: str
    """The tool's digest."""
    arguments: str
    """The call's fingerprint."""
    evidence: Evidence
    dry_run: Any
    """What `binding` gives, or None if there is no dry run."""
    undo_after: float | None

    @classmethod
    def of(cls, tx: Transaction, proposal: Proposal) -> Self:
        """Built from the rows that the card is drawn from, so it works for an earlier release's too."""
        evidence = Evidence.of(tx.payload(proposal.run_id, proposal.facts))
        text, facts = (tx.payload(proposal.run_id, id) for id in (proposal.preview, proposal.preview_facts))
        dry_run = binding(text, facts) if proposal.preview else None
        return cls(proposal.tool_digest, proposal.fingerprint, evidence, dry_run, proposal.undo_after)

    @property
    def parts(self) -> dict[Part, Any]:
        """Whatever is listed here must be the same when the call is due."""
        return {
            Part.TOOL: self.tool,
            Part.ARGUMENTS: self.arguments,
            Part.FACTS: self.evidence.shown,
            Part.EARLIER: self.earlier,
            Part.DRY_RUN: self.dry_run,
            Part.TITLE: self.evidence.title,
            Part.END: self.undo_after,
            Part.ACCOUNT: self.evidence.account,
            Part.READ_AS: self.evidence.read_as,
            Part.ORIGINS: [[each.argument, each.link] for each in self.evidence.origins if each.vouched],
        }

    @property
    def earlier(self) -> dict[str, Any]:
        """Empty if the card shows no earlier state."""
        return self.evidence.earlier.shown if self.evidence.earlier else {}

    @property
    def digest(self) -> str:
        return fingerprint(self.parts)

    def parts_unlike(self, other: "Shown") -> list[Part]:
        return [Part(name) for name in unlike({**self.parts}, {**other.parts})]

    def without_facts(self, labels: Collection[str]) -> Self:
        kept = {label: value for label, value in self.evidence.shown.items() if label not in labels}
        return replace(self, evidence=replace(self.evidence, shown=kept))


def binding(text: Any, facts: Mapping[str, Any] | None) -> dict[str, Any]:
    """What of a dry run must stay the same. One that gives facts may have a time or a new id in its text."""
    return {"text": text} if facts is None else {"facts": facts}


def unlike(old: Mapping[Any, Any], new: Mapping[Any, Any]) -> list[str]:
    """The names whose values differ, or that only one side has."""
    return [
        name
        for name in {**old, **new}
        if name not in old or name not in new or fingerprint(old[name]) != fingerprint(new[name])
    ]


@dataclass(frozen=True)
class ChangedValue:
    part: Part
    name: str
    sides: dict[str, Any]
    """Its "from" and its "to". One is missing if the value was added or removed."""


@dataclass(frozen=True)
class ChangedLines:
    """The lines of a dry run that differ under one heading, such as a row's."""

    heading: str
    """Empty for lines that are not indented."""
    old: list[str]
    new: list[str]


Change = ChangedValue | ChangedLines


def changed_values(part: Part, old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[ChangedValue]:
    for name in unlike(old, new):
        sides = {side: values[name] for side, values in (("from", old), ("to", new)) if name in values}
        yield ChangedValue(part, name, sides)


def changed_lines(old: Any, new: Any) -> list[ChangedLines]:
    """Lines are matched within their heading and not by position, which takes linear time."""
    before, after = Counter(_lines(old)), Counter(_lines(new))
    found: dict[str, ChangedLines] = {}
    for heading, line in (before - after).elements():
        found.setdefault(heading, ChangedLines(heading, [], [])).old.append(line)
    for heading, line in (after - before).elements():
        found.setdefault(heading, ChangedLines(heading, [], [])).new.append(line)
    return [*found.values()]


def _lines(dry_run: Any) -> Iterator[tuple[str, str]]:
    """Each line with its heading: the last line above it that is not indented, if it is indented itself."""
    text = dry_run if isinstance(dry_run, str) else json.dumps(dry_run, indent=0, ensure_ascii=False)
    heading = ""
    for line in filter(str.strip, text.split("\n")):
        if line[0].isspace():
            yield heading, line.strip()
        else:
            yield "", (heading := line)


def since_last_asked(tx: Transaction, earlier: Proposal, proposal: Proposal) -> list[Change]:
    """How a call that is asked about again differs from its version before."""

    def both(column: str) -> list[Any]:
        return [tx.payload(each.run_id, getattr(each, column)) for each in (earlier, proposal)]

    was, now = Shown.of(tx, earlier), Shown.of(tx, proposal)
    old_arguments, arguments = both("arguments")
    if earlier.templated:
        old_arguments = references.in_words(old_arguments)
    if proposal.templated:
        arguments = references.in_words(arguments)
    changes: list[Change] = [
        *changed_values(Part.ARGUMENTS, old_arguments or {}, arguments or {}),
        *changed_values(Part.FACTS, was.evidence.shown, now.evidence.shown),
    ]
    if was.earlier and now.earlier and Part.EARLIER in was.parts_unlike(now):
        rows = (each.evidence.earlier.rows if each.evidence.earlier else "" for each in (was, now))
        changes += changed_lines(*rows) or changed_values(Part.EARLIER, was.earlier, now.earlier)
    if was.evidence.title:
        changes += changed_values(Part.TITLE, {"Title": was.evidence.title}, {"Title": now.evidence.title})
    for part, label in ((Part.ACCOUNT, "Account"), (Part.READ_AS, "Looked up as")):
        changes += changed_values(
            part, *({label: each.parts[part] or "the shared account"} for each in (was, now))
        )
    if was.dry_run and now.dry_run and Part.DRY_RUN in was.parts_unlike(now):
        facts = (each or {} for each in both("preview_facts"))
        changes += changed_lines(*both("preview")) or changed_values(Part.DRY_RUN, *facts)
    return changes


def since_shown(tx: Transaction, proposal: Proposal) -> list[Change]:
    """How the last dry run that was made for a proposal differs from the one on its card."""
    run_id = proposal.run_id
    computed = sa.select(events.c.data).where(
        events.c.chain == run_id, events.c.kind == EventKind.PREVIEW_COMPUTED
    )
    newest_first = map(json.loads, tx.execute(computed.order_by(events.c.seq.desc())).scalars().all())
    if not (last := next((each for each in newest_first if each["proposal"] == proposal.id), None)):
        return []
    digests = payload_digests(tx, tx.get(Run, run_id))
    texts = (tx.payload(run_id, id) for id in (proposal.preview, digests.get(last["result"])))
    facts = (tx.payload(run_id, id) or {} for id in (proposal.preview_facts, digests.get(last.get("facts"))))
    return [*(changed_lines(*texts) or changed_values(Part.DRY_RUN, *facts))]
