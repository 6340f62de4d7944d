"""Keeping digests from confirming a guess at the text behind them.

A run's rows hold plain digests for as long as its text is kept. Its events hold them keyed with the run's
own random salt, which never leaves the database. Erasure keys the rows' digests too, and drops the salt.
"""

import re
from collections.abc import Mapping
from typing import Any

import sqlalchemy as sa

from sayso.base.canonical import keyed
from sayso.store.tables import Run, payloads
from sayso.store.transaction import Transaction

_DIGEST = re.compile(r"[0-9a-f]{64}")
_PLAIN = {"policy", "briefing", "offer", "tool", "name", "caller"}
"""The names of snapshots, which are keyed already, and words that could only look like a digest."""
_PLAIN_IN_A_RUN = _PLAIN | {"key", "chain_head", "salt"}
"""A run's key must go on starting nothing twice, after erasure too."""


def blinded(salt: str | None, table: str, columns: Mapping[str, Any]) -> dict[str, Any]:
    """The columns as the chain has them. A run has no salt once it is erased, or if 1.1.0 began it."""
    if not salt:
        return dict(columns)
    plain = _PLAIN_IN_A_RUN if table == "runs" else _PLAIN
    return dict(columns) | {
        name: keyed(salt, value)
        for name, value in columns.items()
        if isinstance(value, str) and len(value) == 64 and name not in plain and _DIGEST.fullmatch(value)
    }


def in_events(salt: str | None, digest: str) -> str:
    """The name by which a run's events know one of its payloads."""
    return keyed(salt, digest) if salt else digest


def payload_digests(tx: Transaction, run: Run) -> dict[str | None, str]:
    """The digests of the run's payloads, by the names that its events have for them."""
    held = tx.execute(sa.select(payloads.c.digest).where(payloads.c.chain == run.id)).scalars()
    return {in_events(run.salt, digest): digest for digest in held}
