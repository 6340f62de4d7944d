"""Where work goes on beside its caller: event loops for async code, and threads for jobs and tools."""

import asyncio
import contextvars
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import Any, Literal, TypeVar

T = TypeVar("T")
Owner = Literal["sayso", "plugins"]
"""Each has its own loop, so a plugin that blocks holds up no model call and no MCP call."""

_starting = threading.Lock()
_loops: dict[Owner, asyncio.AbstractEventLoop] = {}
_idle_threads: list[SimpleQueue[Callable[[], None]]] = []


def loop(owner: Owner) -> asyncio.AbstractEventLoop:
    """It is started on first use."""
    with _starting:
        if owner not in _loops:
            _loops[owner] = asyncio.new_event_loop()
            threading.Thread(target=_run, args=(_loops[owner],), name=f"{owner}-loop", daemon=True).start()
        return _loops[owner]


def _run(loop: asyncio.AbstractEventLoop) -> None:
    while True:
        # A task that raises one of these fails as usual, but asyncio also stops the whole loop for it.
        with suppress(SystemExit, KeyboardInterrupt):
            loop.run_forever()


def submit(coroutine: Coroutine[Any, Any, T], owner: Owner = "sayso") -> Future[T]:
    """Start a coroutine on a loop. Call this from any thread but that loop's own."""
    return asyncio.run_coroutine_threadsafe(coroutine, loop(owner))


def start_in_thread(work: Callable[[], None]) -> None:
    """Start it at once, on an idle thread or else a new one.

    A thread cannot be killed, so work that overruns is abandoned. A ThreadPoolExecutor would make later work
    queue behind it, and would wait for it at exit.
    """
    try:
        inbox = _idle_threads.pop()
    except IndexError:
        inbox = SimpleQueue()
        threading.Thread(target=_serve, args=(inbox,), name="sayso-work", daemon=True).start()
    inbox.put(partial(contextvars.copy_context().run, work))


def _serve(inbox: SimpleQueue[Callable[[], None]]) -> None:
    while True:
        inbox.get()()
        _idle_threads.append(inbox)
