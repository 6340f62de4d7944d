"""Everything that one worker process brings to a run."""

from dataclasses import dataclass

from sayso.models.conversation import Model
from sayso.runs.capacity import Capacity
from sayso.runs.core import Core
from sayso.scripts.client import Sidecar
from sayso.tools.registry import Registry


@dataclass(frozen=True)
class Runtime:
    core: Core
    registry: Registry
    model: Model
    sidecar: Sidecar | None
    """None where scripts cannot be confined."""
    capacity: Capacity

    @property
    def lease_seconds(self) -> float:
        return self.core.policy.config.worker.lease

    @property
    def tick(self) -> float:
        """How often leases are renewed and SQL is looked at for what Redis may have lost."""
        return self.lease_seconds / 5
