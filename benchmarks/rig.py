"""The real core on real Redis and SQL. Only the model is scripted, and it answers at once."""

import gc
import json
import logging
import sys
import threading
import time
import uuid
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any, TypeVar

import structlog

from benchmarks.environments import scratch
from sayso.approvals import voting
from sayso.config import load_settings
from sayso.models.conversation import Prompt, Reply, Stop, ToolRequest, Turn, UserText
from sayso.runs.core import Core
from sayso.runs.scripts.client import Sidecar
from sayso.runs.scripts.private_sidecar import private_sidecar
from sayso.runs.starting import Started, Task, start_run
from sayso.store.states import ProposalState, RunState
from sayso.store.tables import Card, Person, Proposal, Run
from sayso.tools.registry import Registry, as_tool
from sayso.worker.process import Worker
from sayso_migrations import migrate
from sayso_testing.services import PostgresServer, RedisServer

T = TypeVar("T")
Step = tuple[str, dict[str, Any]]
"""A tool's name and its arguments."""

REQUESTER, APPROVER = "U0CAT", "U0ANN"
CHANNEL, APPROVALS = "C0SUPPORT", "C0APPROVALS"
ANSWER = "All done."
PATIENCE_SECONDS = 600.0

_CONFIGURATION = f"""
[model]
provider = "anthropic"
name = "never called"

[approvals]
approvers = ["{APPROVER}"]
channel = "{APPROVALS}"
"""
_postgres: ContextVar[PostgresServer | None] = ContextVar("postgres", default=None)


def log_warnings_only() -> None:
    structlog.configure(
        wrapper_class=structlog.make_filtering_bound_logger(logging.WARNING),
        logger_factory=structlog.PrintLoggerFactory(sys.stderr),
    )


class ScriptedModel:
    """Looks up the task's text in `plans`, makes one call a round, and then answers."""

    def __init__(self, plans: Mapping[str, Sequence[Step]]) -> None:
        self._plans = plans
        self.answered = threading.Event()

    def reply(self, prompt: Prompt, history: Sequence[Turn], cancelling: object = None) -> Reply:
        task = [turn.text for turn in history if isinstance(turn, UserText)][-1]
        plan, done = self._plans[task], sum(turn.kind == "reply" for turn in history)
        if done == len(plan):
            self.answered.set()
            return Reply(stop=Stop.FINISHED, text=ANSWER)
        name, arguments = plan[done]
        request = ToolRequest(id=f"call_{done}", name=name, arguments=json.dumps(arguments))
        return Reply(stop=Stop.CALLS, calls=(request,))


def script(code: str) -> list[Step]:
    return [("run_script", {"code": code})]


def until(condition: Callable[[], T | None], what: str, *, every: float = 0.002) -> T:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Waited {PATIENCE_SECONDS:g} s for {what}.")
        time.sleep(every)
    return value


class Rig:
    """Starts and decides runs through the functions that the bot calls."""

    def __init__(self, folder: Path, database_url: str, redis_url: str) -> None:
        log_warnings_only()
        self.folder, self.database_url, self.redis_url = folder, database_url, redis_url
        self.environ = {"DATABASE_URL": database_url, "REDIS_URL": redis_url}
        self.core = Core.open(load_settings(folder / "sayso.toml", self.environ))
        self.db = self.core.db

    @contextmanager
    def working(self, tools: Iterable[Callable[..., Any]], model: ScriptedModel) -> Iterator[None]:
        self.core.publish_policy("worker")  # Unchecked, since a rule may name a tool that one suite lacks.
        with (
            private_sidecar() as sidecar,
            Worker(self.core, Registry.of(map(as_tool, tools)), model, Sidecar(sidecar.url)),
        ):
            # As `sayso worker` does.
            gc.set_threshold(50_000)
            gc.freeze()
            yield

    def add_people(self, ids: Iterable[str]) -> None:
        with self.db.write() as tx:
            for id in ids:
                tx.insert(Person(id=id, name=id, standing="member", refreshed_at=time.time()))

    def start(self, text: str, requester: str = REQUESTER) -> str:
        started = start_run(self.core, Task(uuid.uuid4().hex, requester, text, "command", CHANNEL))
        assert isinstance(started, Started), started
        return started.run_id

    def run(self, run_id: str) -> Run:
        with self.db.read() as tx:
            return tx.get(Run, run_id)

    def finish(self, run_id: str, *, every: float = 0.002) -> None:
        until(lambda: self.run(run_id).ended_at, "a run to end", every=every)
        assert (state := self.run(run_id).state) == RunState.DONE, f"{run_id} is {state}"

    def undecided(self, run_id: str) -> list[Proposal]:
        with self.db.read() as tx:
            return tx.where(Proposal, run_id=run_id, state=ProposalState.OPEN)

    def ticket(self, proposal: Proposal) -> str:
        with self.db.read() as tx:
            return voting.ticket_of(tx.get(Card, proposal.card_id))

    def approve(self, ticket: str, unticked: Collection[int] = ()) -> None:
        click = voting.Click(ticket, APPROVER, approve=True, unticked=unticked)
        counted = voting.decide(self.db, self.core.in_force, click)
        assert isinstance(counted, voting.Counted), counted


@contextmanager
def on_postgresql() -> Iterator[None]:
    """Meanwhile, each new installation has a PostgreSQL database, whose commits wait for the disk."""
    with PostgresServer(durable=True) as server:
        before = _postgres.set(server)
        try:
            yield
        finally:
            _postgres.reset(before)


@contextmanager
def installed(sections: str = "", *, top: str = "") -> Iterator[Rig]:
    """A new installation, with no worker yet. `sections` are added to its `sayso.toml`, below `top`."""
    with scratch() as folder, RedisServer() as redis:
        (folder / "sayso.toml").write_text(top + _CONFIGURATION + sections)
        postgres = _postgres.get()
        database_url = postgres.create_database() if postgres else f"sqlite:///{folder}/sayso.db"
        rig = Rig(folder, database_url, redis.url)
        with closing(rig.db):
            migrate(rig.db)
            rig.add_people([REQUESTER, APPROVER])
            yield rig
