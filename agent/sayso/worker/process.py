"""A worker process: a thread that takes jobs, one for each job, and a few that keep house."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

import structlog
from redis import RedisError

from sayso.approvals import sweeps
from sayso.config import ConfigError, Settings
from sayso.ledger.lease import LeaseLost
from sayso.ledger.retention import erase_older_than
from sayso.models.conversation import Model
from sayso.models.providers import connect
from sayso.policy import catalogue
from sayso.policy.rules import Policy
from sayso.runs.core import Core
from sayso.runs.runtime import Runtime
from sayso.runs.scripts.client import Sidecar, SidecarError
from sayso.runs.scripts.private_sidecar import private_sidecar
from sayso.store.database import DatabaseUnavailable
from sayso.store.rates import Rates
from sayso.store.transaction import Signal
from sayso.tools.definition import Tool
from sayso.tools.own import OWN_TOOLS, SCHEDULE_TASK
from sayso.tools.registry import Registry
from sayso.worker import claiming, sweeper
from sayso.worker.capacity import Capacity
from sayso.worker.inventory import Inventory
from sayso.worker.job import advance
from sayso.worker.queue import take_jobs

TOOL_REFRESH_SECONDS = 30.0
RETENTION_SECONDS = 3600.0

log = structlog.get_logger()


class Worker:
    """Works inside a `with` block. Leaving it gives running tools `worker.grace`, and parks every run."""

    def __init__(self, core: Core, registry: Registry, model: Model | None, sidecar: Sidecar | None) -> None:
        self.capacity = Capacity(core.settings.config.worker.threads)
        self.runtime = Runtime(core, registry, model, sidecar, self.capacity, Rates(core.wakeups.connect()))
        self._stopped = threading.Event()
        self._keeper = claiming.Keeper(core.db, self.runtime.lease_seconds)
        self._published: Mapping[str, Tool] | None = None

    def __enter__(self) -> "Worker":
        runtime = self.runtime
        core, capacity, config = runtime.core, self.capacity, runtime.core.settings.config
        inventory = Inventory.of(config, runtime.registry)
        core.offer_policy(lambda: inventory.errors(Policy(config)), inventory.unreached)
        self._publish_tools()
        _spawn("listener", lambda: core.wakeups.listen(self._hear, capacity.ring_all, self._stopped))
        self._repeat("leases", runtime.tick, [lambda: self._keeper.renew(capacity.leases())])
        self._repeat("sweeper", runtime.tick, sweeper.chores(core))
        self._repeat("recount", runtime.tick, [lambda: sweeps.recount_waiting(core.db, core.in_force)])
        self._repeat("tools", TOOL_REFRESH_SECONDS, [self._refresh_tools], at_once=False)
        if retain := config.audit.retain:
            self._repeat("retention", RETENTION_SECONDS, [lambda: erase_older_than(core.db, retain)])
        self._taker = _spawn("queue", partial(take_jobs, core.wakeups, self._start, capacity.stopping))
        log.info("worker_started", threads=config.worker.threads, scripts=runtime.sidecar is not None)
        return self

    def __exit__(self, *exception: object) -> None:
        capacity = self.capacity
        capacity.stopping.set()
        capacity.ring_all()
        grace = self.runtime.config.worker.grace
        deadline = time.monotonic() + grace
        self._taker.join(grace)
        capacity.wait_for_jobs(deadline - time.monotonic())
        self._stopped.set()
        # If the database is away, the leases run out by themselves; the exit must not wait for it.
        _spawn("release", self._release_all).join(2)
        log.info("worker_stopped")

    def _release_all(self) -> None:
        for lease in self.capacity.leases():
            with suppress(LeaseLost, DatabaseUnavailable):
                claiming.release(lease)
            lease.lose()

    def _start(self, run_id: str) -> None:
        job = partial(advance, self.runtime, self.capacity, self._keeper, run_id)
        self.capacity.start(partial(_survive, job))

    def _hear(self, signal: str, run_id: str) -> None:
        for lease in self.capacity.leases(run_id):
            if signal == Signal.STOP:
                lease.lose()
            else:
                lease.bell.set()

    def _refresh_tools(self) -> None:
        self.runtime.registry.refresh()
        self._publish_tools()

    def _publish_tools(self) -> None:
        if (tools := self.runtime.registry.tools()) is not self._published:
            with self.runtime.core.db.write() as tx:
                catalogue.publish(
                    tx, [SCHEDULE_TASK, *(tool.spec for tool in tools.values()), *OWN_TOOLS.values()]
                )
            self._published = tools
            for problem in self.runtime.registry.problems:
                log.warning("tools_left_out", why=problem)

    def _repeat(
        self, name: str, every: float, chores: list[Callable[[], object]], *, at_once: bool = True
    ) -> None:
        def loop() -> None:
            pause = 0 if at_once else every
            while not self._stopped.wait(pause):
                for chore in chores:
                    _survive(chore)
                pause = every

        _spawn(name, loop)


@contextmanager
def working(core: Core) -> Iterator[Worker]:
    """A worker with the configured model, tools and sandbox. Raises ConfigError if one is wrongly set up."""
    with ExitStack() as stack:
        model = connect(core.settings)
        registry = Registry.load(core.settings)
        stack.callback(registry.close)
        yield stack.enter_context(Worker(core, registry, model, _sidecar(core.settings, stack)))


def _sidecar(settings: Settings, stack: ExitStack) -> Sidecar | None:
    if url := settings.get("SAYSO_SANDBOX_URL"):
        over_tcp = url.startswith("http")
        token = settings.require("SAYSO_SANDBOX_TOKEN", "a sandbox over TCP") if over_tcp else None
        try:
            return Sidecar(url, token or settings.get("SAYSO_SANDBOX_TOKEN"))
        except SidecarError as error:
            raise ConfigError(str(error)) from None
    try:
        return Sidecar(stack.enter_context(private_sidecar()).url)
    except SidecarError as error:
        log.warning("scripts_not_offered", why=str(error))
        return None


def _spawn(name: str, target: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=target, name=f"sayso-{name}", daemon=True)
    thread.start()
    return thread


def _survive(chore: Callable[[], object]) -> None:
    try:
        chore()
    except (DatabaseUnavailable, RedisError) as error:
        log.warning("service_unavailable", error=str(error))
    except Exception:
        log.exception("chore_failed")
