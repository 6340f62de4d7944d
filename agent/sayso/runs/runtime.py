"""Everything that one worker process brings to a run."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Protocol

from sayso.config import Config
from sayso.gate.gate import Gate
from sayso.gate.pacing import Pacer, Place
from sayso.gate.toolbox import Offer, Toolbox
from sayso.ledger.lease import Lease
from sayso.models.conversation import Model
from sayso.runs.core import Core
from sayso.runs.scheduling import schedule_tool
from sayso.runs.scripts.client import Sidecar
from sayso.store.rates import Rates
from sayso.store.states import RunKind
from sayso.tools.definition import Tool
from sayso.tools.own import FOR_TOKENS, IN_EVERY_RUN, SCHEDULE_TASK
from sayso.tools.registry import Registry


class Threads(Place, Protocol):
    """What a run needs to know of its worker's threads."""

    @property
    def crowded(self) -> bool: ...

    def should_give_way(self, lease: Lease) -> bool: ...

    def give_way(self, lease: Lease) -> None: ...

    def warm_place(self, lease: Lease) -> AbstractContextManager[bool]: ...


@dataclass(frozen=True)
class Runtime:
    core: Core
    registry: Registry
    model: Model | None
    sidecar: Sidecar | None
    """None where scripts cannot be confined."""
    threads: Threads
    rates: Rates

    @property
    def config(self) -> Config:
        """The process's own, with the policy that it last saw in force."""
        return self.core.in_force.last_seen.config

    def gate(self, lease: Lease, offer: Offer) -> Gate:
        core, own = self.core, self._own_tools(lease.claimed.kind)
        toolbox = Toolbox(core.in_force, self.registry, core.scrubber, offer, own, self.pacer(lease))
        return Gate(lease, toolbox)

    def _own_tools(self, kind: RunKind) -> dict[str, Tool]:
        if kind == RunKind.OUTSIDE:
            return IN_EVERY_RUN | FOR_TOKENS
        if kind == RunKind.AGENT and not self.registry.find(SCHEDULE_TASK.name):
            return IN_EVERY_RUN | {SCHEDULE_TASK.name: schedule_tool(self.core)}
        return IN_EVERY_RUN

    def pacer(self, lease: Lease) -> Pacer:
        return Pacer(lease, self.threads, self.rates, self.core.in_force)

    @property
    def lease_seconds(self) -> float:
        return self.config.worker.lease

    @property
    def tick(self) -> float:
        """How often leases are renewed and SQL is looked at for what Redis may have lost."""
        return self.lease_seconds / 5
