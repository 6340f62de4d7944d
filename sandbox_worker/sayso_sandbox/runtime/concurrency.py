"""asyncio and thread pools for a process that has one thread, no sockets and a logical clock."""

import asyncio
import concurrent.futures
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from sayso_sandbox.runtime.determinism import SECOND_NS, clock, hash_by_first_use, replace

_CENTURY = 100 * 365 * 86400


class Task(asyncio.Task[Any]):
    __hash__ = hash_by_first_use


class Future(asyncio.Future[Any]):
    __hash__ = hash_by_first_use


class _Sleeper:
    """In a selector's place. Only a timer can ever wake the loop, so it jumps to the next."""

    def __init__(self, loop: asyncio.BaseEventLoop) -> None:
        self._loop = loop

    def select(self, timeout: float | None) -> list[object]:
        if timeout is None:
            raise RuntimeError("every task is waiting, and nothing can wake any of them")
        # The loop asks for a day at most, so it would count its way to a timer that never comes.
        if timeout and vars(self._loop)["_scheduled"][0].when() > clock.elapsed_ns / SECOND_NS + _CENTURY:
            raise ValueError("sleep length must be finite and under a century: no task would wake sooner")
        clock.sleep(timeout)
        return []


class EventLoop(asyncio.BaseEventLoop):
    def __init__(self) -> None:
        super().__init__()
        self._selector = _Sleeper(self)
        self.set_task_factory(lambda loop, coroutine, **options: Task(coroutine, loop=loop, **options))

    def create_future(self) -> Future:
        return Future(loop=self)

    def run_in_executor(self, executor: Any, func: Callable[..., Any], *args: Any) -> Future:  # type: ignore[override]
        return _settle(self.create_future(), func, *args)  # type: ignore[no-any-return]

    def _process_events(self, events: list[object]) -> None:
        """There is no I/O."""

    def _write_to_self(self) -> None:
        """There is no other thread to wake the loop from."""


def install() -> None:
    as_completed, wait = asyncio.as_completed, threading.Condition.wait

    def tasks_as_completed(awaitables: Iterable[Any], **options: Any) -> Any:
        # The original starts its coroutines in the order of their addresses.
        return as_completed([asyncio.ensure_future(each) for each in awaitables], **options)

    def futures_as_completed(futures: Iterable[Any], timeout: float | None = None) -> Iterator[Any]:
        return iter(dict.fromkeys(futures))

    def submit(pool: object, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        return _settle(concurrent.futures.Future(), function, *args, **kwargs)

    def wait_by_the_clock(condition: threading.Condition, timeout: float | None = None) -> bool:
        # Queues and semaphores wait again until the clock reaches their deadline, so it has to move.
        if timeout is None:
            return wait(condition)
        clock.sleep(max(timeout, 0))
        return False

    replace(threading, _time=clock.monotonic)  # it was imported before the clock was replaced
    replace(threading.Condition, wait=wait_by_the_clock)
    replace(vars(asyncio.unix_events)["_UnixDefaultEventLoopPolicy"], _loop_factory=EventLoop)
    replace(asyncio, as_completed=tasks_as_completed)
    replace(concurrent.futures, as_completed=futures_as_completed)
    replace(concurrent.futures.Future, __hash__=hash_by_first_use)
    replace(concurrent.futures.ThreadPoolExecutor, submit=submit)


def _settle(future: Any, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Do at once what would have been done in a thread."""
    try:
        future.set_result(function(*args, **kwargs))
    except Exception as error:
        future.set_exception(error)
    return future
