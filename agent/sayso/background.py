"""Where work goes on beside its caller: one event loop for the async clients, and threads for tools."""

import asyncio
import contextvars
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")

_starting = threading.Lock()
_loop: asyncio.AbstractEventLoop | None = None
_idle_threads: list[SimpleQueue[Callable[[], None]]] = []


def loop() -> asyncio.AbstractEventLoop:
    """The loop, started on first use."""
    global _loop
    with _starting:
        if _loop is None:
            _loop = asyncio.new_event_loop()
            threading.Thread(target=_loop.run_forever, name="sayso-loop", daemon=True).start()
        return _loop


def submit(coroutine: Coroutine[Any, Any, T]) -> Future[T]:
    """Start a coroutine on the loop. Call this from any thread but the loop's own."""
    return asyncio.run_coroutine_threadsafe(coroutine, loop())


def start_in_thread(work: Callable[[], None]) -> None:
    """Start it at once, on an idle thread or else a new one.

    A thread cannot be killed, so work that overruns is abandoned. A ThreadPoolExecutor would make later work
    queue behind it, and would wait for it at exit.
    """
    try:
        inbox = _idle_threads.pop()
    except IndexError:
        inbox = SimpleQueue()
        threading.Thread(target=_serve, args=(inbox,), name="sayso-tool", daemon=True).start()
    inbox.put(partial(contextvars.copy_context().run, work))


def _serve(inbox: SimpleQueue[Callable[[], None]]) -> None:
    while True:
        inbox.get()()
        _idle_threads.append(inbox)
