"""`Core`: what every process needs (settings, database, policy, Redis), and how it publishes its policy."""

import socket
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import structlog

from sayso.base.canonical import fingerprint
from sayso.base.scrubbing import Scrubber
from sayso.base.wording import count
from sayso.config import ConfigError, Settings
from sayso.config.changes import changes, outline
from sayso.config.schema import POLICY_KEYS
from sayso.ledger.chain import Chain, global_chain
from sayso.on_call import alerts
from sayso.policy.in_force import PolicyInForce
from sayso.policy.people import People
from sayso.store import snapshots
from sayso.store.database import Database
from sayso.store.states import EventKind
from sayso.store.transaction import Transaction
from sayso.store.wakeups import Wakeups
from sayso.tools.credentials import scrubber_for

log = structlog.get_logger()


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
        """Put this process's policy in force, even if that goes back to an earlier one."""
        with self.db.write() as tx, global_chain(self.db, tx) as chain:
            snapshots.set_latest(tx, "reloaded", time.time())
            self._publish(chain, process, actor)

    def offer_policy(self, check: Callable[[], list[str]], unreached: Sequence[str] = ()) -> None:
        """For a worker that starts. Its policy goes into force only if it is new and `check` finds no error.

        The check counts only if no MCP server is `unreached`. Otherwise the admins are told.
        Raises ConfigError if there is then no policy to follow.
        """
        with self.db.read() as tx:
            unchanged = self.in_force.is_own(tx)
        errors = [] if unchanged else check()
        with self.db.write() as tx, global_chain(self.db, tx) as chain:
            snapshots.set_latest(tx, "started", self._read_at_start())
            if self.in_force.is_own(tx) or not (why := self._why_not_publish(tx, errors, unreached)):
                self._publish(chain, "worker", None)
            elif self.in_force.digest(tx):
                self._report_ignored(chain, why)
            else:
                raise ConfigError("\n".join(f"sayso.toml: {error}" for error in errors))

    def is_policy_superseded(self) -> bool:
        with self.db.read() as tx:
            return self.in_force.is_superseded(tx)

    def _why_not_publish(self, tx: Transaction, errors: list[str], unreached: Sequence[str]) -> str | None:
        if errors:
            return f"`sayso check` finds {count(len(errors), 'error')} in it. The first is in {errors[0]}"
        # A start can take many seconds, and must not undo a reload that came meanwhile.
        if self.in_force.is_superseded(tx) or (snapshots.latest(tx, "reloaded") or 0) > self.settings.read_at:
            return "A later policy has replaced it."
        if unreached and self.in_force.digest(tx):
            return f"It could not be checked, because mcp.{unreached[0]} is not answering."
        return None

    def _publish(self, chain: Chain, process: str, actor: str | None) -> None:
        """Also records how the configuration differs from the last."""
        tx = chain.tx
        self.in_force.publish(tx)
        before = snapshots.latest(tx, "outline")
        snapshots.set_latest(tx, "outline", after := self.scrubber.data(outline(self.settings.config)))
        if (previous := snapshots.latest(tx, "configuration")) != self.settings.digest:
            snapshots.set_latest(tx, "configuration", self.settings.digest)
            digest, previous = (
                each and snapshots.salted(tx, each) for each in (self.settings.digest, previous)
            )
            facts = {"digest": digest, "previous": previous, "process": process}
            facts |= {"policy": self.in_force.digest(tx), "changes": before and changes(before, after)}
            chain.append(EventKind.CONFIGURATION_CHANGED, facts, actor=actor)

    def _report_ignored(self, chain: Chain, why: str) -> None:
        why, in_force = self.scrubber.text(why), self.in_force.digest(chain.tx)
        log.warning("policy_ignored", why=why)
        chain.append(EventKind.CONFIGURATION_IGNORED, {"reason": why, "policy": in_force})
        text = (
            f"A worker on {socket.gethostname()} has started, and the policy in its sayso.toml was ignored. "
            f"{why} The worker follows the policy in force. Give it the right file, or run `sayso reload` "
            "there to put that one in force."
        )
        alerts.post(chain.tx, fingerprint([self.settings.digest, in_force]), text)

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
