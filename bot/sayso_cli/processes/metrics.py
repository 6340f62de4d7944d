"""Prometheus metrics. They are read from SQL and Redis, so every bot reports the whole deployment."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from prometheus_client import CollectorRegistry, start_http_server
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from redis import RedisError

from sayso.config import ConfigError
from sayso.service import Service
from sayso.service.metrics import Figures, read_figures
from sayso.store.database import DatabaseUnavailable

QUANTILES = (0.5, 0.95, 1)


@contextmanager
def serving_metrics(service: Service) -> Iterator[None]:
    """Does nothing unless SAYSO_METRICS_PORT is set."""
    if not (port := service.settings.get("SAYSO_METRICS_PORT")):
        yield
        return
    host = service.settings.get("SAYSO_METRICS_HOST") or "127.0.0.1"
    if not (port.isdecimal() and 0 < int(port) < 2**16):
        raise ConfigError(f"SAYSO_METRICS_PORT is {port!r}. Set it to a port's number, such as 9464.")
    registry = CollectorRegistry()
    registry.register(Deployment(service))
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
    def __init__(self, service: Service) -> None:
        self._service = service

    def collect(self) -> Iterator[Metric]:
        """A service that is away costs only its own figures."""
        up = {"database": 1, "redis": 1}
        try:
            depths = self._service.wakeups.depths()
            yield _labelled("queue_depth", "Jobs that wait for a worker.", "queue", depths)
        except RedisError:
            up["redis"] = 0
        try:
            yield from _gauges(read_figures(self._service.core.db))
        except DatabaseUnavailable:
            up["database"] = 0
        yield _labelled("service_up", "1 if the service answered this scrape.", "service", up)


def _gauges(figures: Figures) -> Iterator[Metric]:
    yield _labelled("runs", "Runs that have not ended.", "state", figures.unfinished_runs)
    yield _gauge("approvals_waiting", "Calls that wait for a decision.", figures.approvals_waiting)
    yield _gauge(
        "oldest_approval_seconds", "How long the oldest has waited.", figures.oldest_approval_seconds
    )
    yield _gauge(
        "messages_waiting", "Messages and updates not yet delivered to Slack.", figures.notices_waiting
    )
    yield _gauge("frozen", "1 while any writes are frozen.", bool(figures.freezes))
    yield _gauge("runs_held", "Runs that wait for a thaw.", figures.frozen_runs)
    yield _gauge("unknown_outcomes", "Unknown outcomes that nobody has closed.", figures.unknown_outcomes)
    yield _labelled("calls_last_hour", "Tool calls made in the last hour.", "outcome", figures.calls)
    yield _labelled("runs_ended_last_hour", "Runs that ended in the last hour.", "state", figures.ended_runs)
    yield _labelled(
        "tokens_last_hour", "Tokens of the runs that ended in the last hour.", "kind", figures.tokens
    )
    waits = figures.decision_seconds
    yield _gauge("decisions_last_hour", "Calls approved or declined in the last hour.", len(waits))
    quantiles = {f"{q:g}": waits[math.ceil(q * len(waits)) - 1] if waits else math.nan for q in QUANTILES}
    yield _labelled(
        "decision_seconds", "Time from card to decision, in the last hour.", "quantile", quantiles
    )


def _gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"sayso_{name}", meaning, value)


def _labelled(name: str, meaning: str, label: str, values: Mapping[str, float]) -> Metric:
    family = GaugeMetricFamily(f"sayso_{name}", meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family
