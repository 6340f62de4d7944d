"""The workload and the clock that every peer shares.

Where there is a choice, the peer gets the faster one: its agent and connections are built once, its tools
are asynchronous if that saves a thread, and a resume happens in the same warm process, with no queue, lock
or record of the decision.
"""

import asyncio
import sqlite3
import time
import uuid
from collections.abc import Iterator
from importlib.metadata import version

TASK = "Do the task"
ANSWER = "All done."


class Peer:
    """`step` needs no approval, and `send` does. A subclass's tools call the `on_` methods."""

    package: str
    setup: str
    connection: sqlite3.Connection
    at_once: int | None = None

    def begin(self, run_id: str) -> None:
        """Run until the model answers or a call needs approval, and leave the state on disk."""
        raise NotImplementedError

    def approve(self, run_id: str) -> None:
        """Load the state, approve the waiting call, and run to the end."""
        raise NotImplementedError

    def describe(self) -> str:
        [journal] = self.connection.execute("PRAGMA journal_mode").fetchone()
        [level] = self.connection.execute("PRAGMA synchronous").fetchone()
        sync = ("OFF", "NORMAL", "FULL", "EXTRA")[level]
        return f"{self.package} {version(self.package)} ({self.setup}; {journal.upper()}, sync {sync})"

    def per_call_ms(self, steps: int) -> float:
        run_id = self._plan(["step"] * steps)
        began = time.perf_counter()
        self.begin(run_id)
        took = time.perf_counter() - began
        assert self._steps == steps
        return took * 1000 / steps

    def resume_ms(self, steps: int) -> float:
        run_id = self._plan(["step"] * steps + ["send"])
        self.begin(run_id)
        assert not self._sent_at
        time.sleep(0.1)  # Sayso's decision also comes after a pause.
        began = time.perf_counter()
        self.approve(run_id)
        assert (self._steps, len(self._sent_at)) == (steps, 1)
        return (self._sent_at[0] - began) * 1000

    def reads_ms(self, reads: int, seconds: float, at_once: int) -> float:
        """The model asks for them all in one reply, which saves the peer every round but one."""
        run_id = self._plan([])
        self._replies = iter([[(n, "fetch") for n in range(reads)]])
        self.read_seconds, self.at_once, self._room = seconds, at_once, asyncio.Semaphore(at_once)
        self.fetched: list[int] = []
        began = time.perf_counter()
        self.begin(run_id)
        took = time.perf_counter() - began
        assert len(self.fetched) == reads
        return took * 1000

    def next_calls(self) -> list[tuple[int, str]]:
        """The scripted model's next reply: a number and a tool's name for each call, or none to answer."""
        return next(self._replies, [])

    async def on_fetch(self, n: int) -> str:
        async with self._room:
            await asyncio.sleep(self.read_seconds)
        self.fetched.append(n)
        return "ok"

    def on_step(self) -> str:
        self._steps += 1
        return "ok"

    def on_send(self) -> str:
        self._sent_at.append(time.perf_counter())
        return "ok"

    def _plan(self, tools: list[str]) -> str:
        self.at_once = None
        self._replies: Iterator[list[tuple[int, str]]] = ([call] for call in enumerate(tools))
        self._steps = 0
        self._sent_at: list[float] = []
        return uuid.uuid4().hex


def connect(path: str, table: str) -> sqlite3.Connection:
    """For what a peer leaves its application to store. The settings are Sayso's own."""
    connection = sqlite3.connect(path, isolation_level=None)
    connection.executescript(f"PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; {table}")
    return connection
