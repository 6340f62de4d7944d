"""What the bot and the worker both stand on."""

from dataclasses import dataclass
from typing import Self

from sayso.config import Settings
from sayso.ledger.chain import global_chain
from sayso.policy.rules import Policy
from sayso.scrubbing import Scrubber
from sayso.store import snapshots
from sayso.store.database import Database
from sayso.tools.credentials import scrubber_for
from sayso.wakeups import Wakeups


@dataclass(frozen=True)
class Core:
    settings: Settings
    db: Database
    policy: Policy
    wakeups: Wakeups
    scrubber: Scrubber

    @classmethod
    def open(cls, settings: Settings, wakeups: Wakeups | None = None) -> Self:
        """Raises ConfigError if a rule does not compile, or the database or Redis cannot be reached."""
        policy = Policy(settings.config)
        wakeups = wakeups or Wakeups.at(settings.redis_url)
        db = Database(settings.database_url, audit_key=settings.get("SAYSO_AUDIT_KEY"), ring=wakeups.ring)
        db.check()
        wakeups.check()
        return cls(settings, db, policy, wakeups, scrubber_for(settings))

    def record_configuration(self, process: str) -> None:
        """Audit the configuration's digest, if it is not the one that was last in use."""
        with self.db.write() as tx:
            chain = global_chain(self.db, tx)
            if (previous := snapshots.latest(tx, "configuration")) != self.settings.digest:
                snapshots.set_latest(tx, "configuration", self.settings.digest)
                facts = {"digest": self.settings.digest, "previous": previous, "process": process}
                chain.append("configuration.changed", facts)
                chain.flush()
