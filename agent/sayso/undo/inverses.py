"""The inverse of one write, from `[tools]` or from its tool's source, and whether it still applies."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import structlog

from sayso.approvals import proposals
from sayso.base.canonical import call_fingerprint
from sayso.base.outcomes import Code
from sayso.gate.toolbox import Toolbox
from sayso.ledger.lease import LeaseLost
from sayso.policy import inspection
from sayso.policy.cases import Asker, Case, Identity
from sayso.policy.evidence import Evidence
from sayso.policy.expressions import Expression, Unevaluable
from sayso.policy.rules import CompiledUndo
from sayso.requests import Postponed
from sayso.store.database import DatabaseUnavailable
from sayso.store.tables import Call, Person, Run
from sayso.store.transaction import Transaction
from sayso.tools.definition import ToolSpec
from sayso.tools.inverses import CannotUndo, Inverse, Made, Read, Undoer

log = structlog.get_logger()


class ToolGone(CannotUndo):
    """The write's tool has been renamed or removed, or its server is away."""


class Reversal(ABC):
    """How one write is taken back. Each method may raise CannotUndo."""

    looked_at: float
    """When Sayso looked up the state from before the write."""

    @abstractmethod
    def inverse(self) -> Inverse | None:
        """None if the write changed nothing."""

    @abstractmethod
    def is_unchanged(self, read: Read, read_optional: Read) -> bool:
        """`read_optional` gives None for a thing that is not found."""

    @abstractmethod
    def grant(self) -> object:
        """Data that is the same for two writes that give the same access, even if one found it given."""


def reversal_of(tx: Transaction, toolbox: Toolbox, call: Call) -> Reversal:
    """Raises CannotUndo."""
    policy, tool = toolbox.in_force.last_seen, toolbox.registry.find(call.tool)
    if (arguments := tx.payload(call.run_id, call.executed_arguments)) is None:
        raise CannotUndo("its record has been erased")
    envelope = tx.payload(call.run_id, call.late_result or call.result) or {}
    stored = tx.payload(call.run_id, call.facts) or {}
    proposal = proposals.latest(tx, call.lineage)
    preview = tx.payload(call.run_id, proposal.preview_facts) if proposal else None
    made = Made(arguments, envelope.get("result"), stored, preview or stored.get("preview") or {})
    reversal: Reversal
    if undo := policy.undo_for(call.tool):
        spec = tool.spec if tool else ToolSpec.stand_in(call.tool)
        asker = Asker.of(tx.get(Run, call.run_id), tx.find(Person, call.requester))
        case = Case(policy, Identity(spec, arguments), asker, Evidence.of(stored), call.executed_at)
        has_result = (call.late_outcome or call.outcome) == Code.OK
        reversal = _Configured(undo, case, {"result": made.result} if has_result else {})
    elif tool and tool.undoer:
        reversal = _FromSource(tool.undoer, made)
    else:
        raise CannotUndo() if tool else ToolGone()
    reversal.looked_at = stored.get("fetched_at") or call.executed_at or 0
    return reversal


class _Configured(Reversal):
    def __init__(self, undo: CompiledUndo, case: Case, result: dict[str, Any]) -> None:
        self._undo, self._case = undo, case
        self._variables = case.variables | result

    def inverse(self) -> Inverse | None:
        if (needed := self._undo.needed) and not self._test(needed):
            return None
        things = frozenset(call_fingerprint(*self._reads[name]) for name in self._current)
        return Inverse(self._undo.tool, self._values(self._undo.arguments.items()), things)

    def is_unchanged(self, read: Read, read_optional: Read) -> bool:
        if not (unchanged := self._undo.unchanged):
            return True
        facts = self._case.policy.config.facts
        current = {
            name: (read_optional if facts[name].optional else read)(*self._reads[name])
            for name in self._current
        }
        return self._test(unchanged, current=current)

    def grant(self) -> object:
        """All that its undo goes by, except the earlier state, which a second grant finds changed."""
        expressions = self._undo.expressions.values()
        named = {name for each in expressions for name in inspection.arguments_of(each)}
        plain = (pair for pair in self._undo.arguments.items() if "facts" not in pair[1].variables)
        return [{name: self._case.arguments.get(name) for name in named}, self._values(plain), self._reads]

    @cached_property
    def _current(self) -> list[str]:
        """The names of the facts that are fetched again."""
        unchanged = self._undo.unchanged
        named = inspection.facts_of(unchanged, "current") if unchanged else []
        if unchanged and "current" in unchanged.variables and not named:
            return [*self._reads]
        return [name for name in named if name in self._reads]

    @cached_property
    def _reads(self) -> dict[str, tuple[str, dict[str, Any]]]:
        """For each fact that the undo reads, the call that fetches it."""
        expressions = self._undo.expressions.values()
        named = {
            name
            for each in expressions
            for variable in each.variables & {"facts", "current"}
            for name in inspection.facts_of(each, variable) or self._case.policy.config.facts
        }
        facts = (fact for fact in self._case.policy.facts_for(self._case.tool) if fact.name in named)
        return {fact.name: (fact.settings.read, self._values(fact.arguments.items())) for fact in facts}

    def _values(self, expressions: Iterable[tuple[str, Expression]]) -> dict[str, Any]:
        try:
            return {name: each.data(self._variables) for name, each in expressions}
        except Unevaluable as error:
            raise CannotUndo(str(error)) from None

    def _test(self, expression: Expression, **more: Any) -> bool:
        try:
            return expression.is_true(self._variables | more)
        except Unevaluable as error:
            raise CannotUndo(str(error)) from None


class _FromSource(Reversal):
    def __init__(self, undoer: Undoer, made: Made) -> None:
        self._undoer, self._made = undoer, made

    def inverse(self) -> Inverse | None:
        return self._undoer.inverse(self._made)

    def is_unchanged(self, read: Read, read_optional: Read) -> bool:
        try:
            return self._undoer.is_unchanged(self._made, read)
        except (CannotUndo, Postponed, LeaseLost, DatabaseUnavailable):
            raise
        except Exception as error:
            log.warning("undo_not_compared", error=type(error).__name__)
            raise CannotUndo("its system did not answer") from None

    def grant(self) -> object:
        return self._made.arguments
