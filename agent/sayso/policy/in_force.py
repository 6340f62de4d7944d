"""The one policy of all processes: the last that was published. It is kept in SQL, and cached by digest."""

import json
from typing import Any

from pydantic import ValidationError

from sayso.base.canonical import encode
from sayso.config import Config, ConfigError
from sayso.config.schema import POLICY_KEYS
from sayso.config.units import STORED
from sayso.policy import budgets
from sayso.policy.people import People
from sayso.policy.rules import Policy
from sayso.store import snapshots
from sayso.store.tables import Snapshot
from sayso.store.transaction import Transaction

_KIND = "policy"
_CANNOT_APPLY = "This process cannot apply the policy in force. An admin must upgrade or restart Sayso."


class PolicyInForce:
    def __init__(self, config: Config) -> None:
        """`config` is the process's own. Raises ConfigError if a rule does not compile."""
        self._own = config
        self._cached = Policy(config)

    @property
    def last_seen(self) -> Policy:
        """It may be out of date, so code that allows a call must use `read`."""
        return self._cached

    def read(self, tx: Transaction) -> Policy:
        """Until a policy has been published, it is the process's own."""
        policy = self._cached
        if (latest := snapshots.latest_digest(tx, _KIND)) and latest != policy.digest:
            self._cached = policy = self._compile(latest, snapshots.load(tx, latest))
        return policy

    def people(self, tx: Transaction) -> People:
        return People.stored(tx, self.read(tx).config)

    def digest(self, tx: Transaction) -> str | None:
        return snapshots.latest_digest(tx, _KIND)

    def is_own(self, tx: Transaction) -> bool:
        """Whether the policy in force is the one in this process's file."""
        return bool((latest := snapshots.latest(tx, _KIND)) and latest[_KIND] == self._as_stored())

    def is_superseded(self, tx: Transaction) -> bool:
        """Whether this process's policy was in force once, and another is now."""
        own, published = self._as_stored(), tx.where(Snapshot, kind=_KIND)
        return not self.is_own(tx) and any(json.loads(each.body)[_KIND] == own for each in published)

    def publish(self, tx: Transaction) -> None:
        """Put the process's own policy in force."""
        stored = {_KIND: self._as_stored()}
        if accounts := _accounts(tx, self._own):
            stored["accounts"] = sorted(accounts.items())
        snapshots.set_latest(tx, _KIND, stored)

    def _as_stored(self) -> Any:
        return json.loads(encode(self._own.model_dump(include=set(POLICY_KEYS), exclude_unset=True)))

    def _compile(self, digest: str, stored: dict[str, Any]) -> Policy:
        rest = {key: getattr(self._own, key) for key in Config.model_fields.keys() - POLICY_KEYS}
        try:
            config = Config.model_validate(rest | stored[_KIND], context=STORED)
            return Policy(config, digest=digest, accounts=dict(stored.get("accounts", ())))
        except (ValidationError, ConfigError):  # A newer release has published it.
            return Policy(self._own, digest=digest, fault=_CANNOT_APPLY)


def as_if_published(tx: Transaction, config: Config) -> Policy:
    """A file's policy, whose budgets count what they would count after a reload."""
    return Policy(config, accounts=_accounts(tx, config))


def _accounts(tx: Transaction, config: Config) -> dict[int, str]:
    in_force = PolicyInForce(config).read(tx)
    return budgets.carry_over([(rule.settings, rule.account) for rule in in_force.rules], config.rules)
