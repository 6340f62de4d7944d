"""`Core`: the settings, the database, the policy in force and Redis, which every process needs."""

import time
from dataclasses import dataclass
from typing import Self

from sayso.base.canonical import fingerprint
from sayso.base.scrubbing import Scrubber
from sayso.config import Settings
from sayso.config.changes import changes, outline
from sayso.config.schema import POLICY_KEYS
from sayso.ledger.chain import global_chain
from sayso.policy.in_force import PolicyInForce
from sayso.policy.people import People
from sayso.store import snapshots
from sayso.store.database import Database
from sayso.store.states import EventKind
from sayso.store.transaction import Transaction
from sayso.store.wakeups import Wakeups
from sayso.tools.credentials import scrubber_for


@dataclass(frozen=True)
class Core:
    settings: Settings
    db: Database
    in_force: PolicyInForce
    wakeups: Wakeups
    scrubber: Scrubber

    @classmethod
    def open(cls, settings: Settings, wakeups: Wakeups | None = None) -> Self:
        """Raises ConfigError if a rule does not compile, or the database or Redis cannot be reached."""
        in_force = PolicyInForce(settings.config)
        wakeups = wakeups or Wakeups.at(settings.redis_url)
        db = Database.of(settings, wakeups.ring)
        db.check()
        wakeups.check()
        return cls(settings, db, in_force, wakeups, scrubber_for(settings))

    def people(self, tx: Transaction) -> People:
        return self.in_force.people(tx)

    def publish_policy(self, process: str, actor: str | None = None) -> None:
        """Put this process's policy in force, and record how its configuration differs from the last."""
        with self.db.write() as tx, global_chain(self.db, tx) as chain:
            if process == "worker":
                snapshots.set_latest(tx, "started", self._read_at_start())
            if process == "reload":
                snapshots.set_latest(tx, "reloaded", time.time())
            elif (snapshots.latest(tx, "reloaded") or 0) > self.settings.read_at:
                return  # A start can take many seconds, and must not undo a reload that came meanwhile.
            self.in_force.publish(tx)
            before = snapshots.latest(tx, "outline")
            snapshots.set_latest(tx, "outline", after := self.scrubber.data(outline(self.settings.config)))
            if (previous := snapshots.latest(tx, "configuration")) != self.settings.digest:
                snapshots.set_latest(tx, "configuration", self.settings.digest)
                facts = {"digest": self.settings.digest, "previous": previous, "process": process}
                facts |= {"policy": self.in_force.digest(tx), "changes": before and changes(before, after)}
                chain.append(EventKind.CONFIGURATION_CHANGED, facts, actor=actor)

    def needing_restart(self) -> list[str]:
        """The settings in which this process's file differs from the one that a worker last started with."""
        with self.db.read() as tx:
            ours, theirs = self._read_at_start(), snapshots.latest(tx, "started")
        return [key for key in ours if theirs and theirs.get(key) != ours[key]]

    def _read_at_start(self) -> dict[str, str]:
        """The settings that only a restart applies. They are hashed, since a section may contain a secret."""
        config = self.settings.config
        sections = config.model_dump(exclude=set(POLICY_KEYS))
        previews = {f"the preview {rule.preview}": True for rule in config.rules if rule.preview}
        return {key: fingerprint(value) for key, value in (sections | previews).items()}
