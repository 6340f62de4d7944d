"""Prometheus metrics. They are read from SQL and Redis, so every bot reports the whole deployment.

Totals since the beginning would need a scan of every row. The figures of the last hour need only an index.
"""

import math
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import sqlalchemy as sa
from prometheus_client import CollectorRegistry, start_http_server
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from redis import RedisError

from sayso.config import ConfigError
from sayso.outcomes import Code
from sayso.runs.core import Core
from sayso.store.database import DatabaseUnavailable
from sayso.store.states import UNFINISHED, ProposalState, RunState
from sayso.store.tables import calls, notices, proposals, runs
from sayso.store.transaction import Transaction

HOUR = 3600
QUANTILES = (0.5, 0.95, 1)
_DECIDED = (ProposalState.APPROVED, ProposalState.USED, ProposalState.DECLINED)


@contextmanager
def serving_metrics(core: Core) -> Iterator[None]:
    """Does nothing unless SAYSO_METRICS_PORT is set."""
    if not (port := core.settings.get("SAYSO_METRICS_PORT")):
        yield
        return
    host = core.settings.get("SAYSO_METRICS_HOST") or "127.0.0.1"
    if not (port.isdecimal() and 0 < int(port) < 2**16):
        raise ConfigError(f"SAYSO_METRICS_PORT is {port!r}. Set it to a port's number, such as 9464.")
    registry = CollectorRegistry()
    registry.register(Deployment(core))
    try:
        server, _ = start_http_server(int(port), host, registry)
    except OSError as error:
        raise ConfigError(
            f"Metrics cannot be served at {host}:{port}: {error.strerror}. "
            "Change SAYSO_METRICS_PORT or SAYSO_METRICS_HOST."
        ) from None
    with server:
        try:
            yield
        finally:
            server.shutdown()


class Deployment(Collector):
    def __init__(self, core: Core) -> None:
        self._core = core

    def collect(self) -> Iterator[Metric]:
        """A service that is away costs only its own figures."""
        up = {"database": 1, "redis": 1}
        try:
            depths = self._core.wakeups.depths()
            yield _labelled("queue_depth", "Jobs that wait for a worker.", "queue", depths)
        except RedisError:
            up["redis"] = 0
        try:
            with self._core.db.read() as tx:
                now = time.time()
                found = [*_waiting(tx, now), *_calls(tx, now - HOUR), *_runs(tx, now - HOUR)]
                found += _decisions(tx, now - HOUR)
            yield from found
        except DatabaseUnavailable:
            up["database"] = 0
        yield _labelled("service_up", "1 if the service answered this scrape.", "service", up)


def _waiting(tx: Transaction, now: float) -> Iterator[Metric]:
    by_state = sa.select(runs.c.state, sa.func.count()).where(runs.c.state.in_(UNFINISHED))
    states = dict.fromkeys(map(str, UNFINISHED), 0) | _counts(tx, by_state.group_by(runs.c.state))
    yield _labelled("runs", "Runs that have not ended.", "state", states)
    oldest = sa.select(sa.func.count(), sa.func.min(proposals.c.created_at))
    number, since = tx.execute(oldest.where(proposals.c.state == ProposalState.OPEN)).one()
    yield _gauge("approvals_waiting", "Calls that wait for a decision.", number)
    yield _gauge("oldest_approval_seconds", "How long the oldest has waited.", now - (since or now))
    backlog = tx.execute(sa.select(sa.func.count()).select_from(notices)).scalar_one()
    yield _gauge("messages_waiting", "Messages and updates not yet delivered to Slack.", backlog)


def _calls(tx: Transaction, since: float) -> Iterator[Metric]:
    # Grouped by the bare column, SQLite would walk the whole of the index on outcomes.
    outcome = calls.c.outcome.concat(sa.literal_column("''"))
    recent = sa.select(outcome, sa.func.count()).where(calls.c.requested_at >= since, ~calls.c.rehearsal)
    outcomes = dict.fromkeys(map(str, Code), 0) | _counts(tx, recent.group_by(outcome))
    yield _labelled("calls_last_hour", "Tool calls made in the last hour.", "outcome", outcomes)


def _runs(tx: Transaction, since: float) -> Iterator[Metric]:
    states = {str(state): 0 for state in RunState if state not in UNFINISHED}
    tokens = dict.fromkeys(("input", "output", "cached"), 0)
    ended = sa.select(runs.c.state, *(runs.c[f"{kind}_tokens"] for kind in tokens))
    # The index on the time of ending leaves out the runs that retention has erased.
    for state, *spent in tx.execute(ended.where(runs.c.ended_at >= since, runs.c.erased_at.is_(None))):
        states[state] += 1
        for kind, amount in zip(tokens, spent, strict=True):
            tokens[kind] += amount
    yield _labelled("runs_ended_last_hour", "Runs that ended in the last hour.", "state", states)
    yield _labelled("tokens_last_hour", "Tokens of the runs that ended in the last hour.", "kind", tokens)


def _decisions(tx: Transaction, since: float) -> Iterator[Metric]:
    # A decision comes before the expiry, which is what the index is on.
    decided = sa.select(proposals.c.decided_at - proposals.c.created_at).where(
        proposals.c.state.in_(_DECIDED), proposals.c.expires_at >= since, proposals.c.decided_at >= since
    )
    waits = sorted(tx.execute(decided).scalars())
    yield _gauge("decisions_last_hour", "Calls approved or declined in the last hour.", len(waits))
    quantiles = {f"{q:g}": waits[math.ceil(q * len(waits)) - 1] if waits else math.nan for q in QUANTILES}
    yield _labelled(
        "decision_seconds", "Time from card to decision, in the last hour.", "quantile", quantiles
    )


def _counts(tx: Transaction, statement: sa.Executable) -> dict[str, int]:
    return {row[0]: row[1] for row in tx.execute(statement)}


def _gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"sayso_{name}", meaning, value)


def _labelled(name: str, meaning: str, label: str, values: Mapping[str, float]) -> Metric:
    family = GaugeMetricFamily(f"sayso_{name}", meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family
