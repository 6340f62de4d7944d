"""The one policy of all processes: the last that was published. It is kept in SQL, and cached by digest."""

from typing import Any

from pydantic import ValidationError

from sayso.config import Config, ConfigError
from sayso.config.schema import POLICY_KEYS
from sayso.config.units import STORED
from sayso.policy.people import People
from sayso.policy.rules import Policy
from sayso.store import snapshots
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
            self._cached = policy = self._compile(latest, snapshots.load(tx, latest)[_KIND])
        return policy

    def people(self, tx: Transaction) -> People:
        return People.stored(tx, self.read(tx).config)

    def digest(self, tx: Transaction) -> str | None:
        return snapshots.latest_digest(tx, _KIND)

    def publish(self, tx: Transaction) -> None:
        """Put the process's own policy in force."""
        policy = self._own.model_dump(include=set(POLICY_KEYS), exclude_unset=True)
        snapshots.set_latest(tx, _KIND, {_KIND: policy})

    def _compile(self, digest: str, stored: dict[str, Any]) -> Policy:
        rest = {key: getattr(self._own, key) for key in Config.model_fields.keys() - POLICY_KEYS}
        try:
            return Policy(Config.model_validate(rest | stored, context=STORED), digest=digest)
        except (ValidationError, ConfigError):  # A newer release has published it.
            return Policy(self._own, digest=digest, fault=_CANNOT_APPLY)
