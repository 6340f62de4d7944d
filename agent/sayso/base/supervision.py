"""Keeping a child process running: for `sayso up`, the private sidecar and the private Redis."""

import shutil
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import structlog

FIRST_PAUSE = 0.5
STEADY_SECONDS = 60.0
"""A child that has lived this long is not in a crash loop."""
LONGEST_TEMP_PATH = 70  # A socket's whole path must fit in about 100 bytes.

Process = subprocess.Popen[bytes]

log = structlog.get_logger()


class NotStarted(Exception):
    """The child ended before it was ever ready. The message is the last line that it wrote."""


@dataclass(eq=False)
class Supervisor:
    """Inside a `with` block, it runs a child and starts it again whenever it ends.

    The child holds one end of a socket. It writes there when it is ready, and must stop when our end
    closes, so that it cannot outlive this process. Launch it in a session of its own, out of Ctrl-C's reach.
    """

    name: str
    launch: Callable[[socket.socket], Process]
    ready_text: str
    """In lower case. A line that contains it says that the child is ready."""
    start_seconds: float | None = 60.0
    stop_seconds: float = 10.0
    longest_pause: float = 2.0
    fatal_status: int | None = None
    """If set, a first start is tried again unless it ends with this status."""
    process: Process = field(init=False, repr=False)
    """The latest child that became ready."""

    def __enter__(self) -> Self:
        self.started: Future[None] = Future()
        """Done when the child is first ready. It raises NotStarted if the supervisor has given up."""
        self.stopping = threading.Event()
        self._launching = threading.Lock()
        self._child: Process | None = None
        self._last_line = ""
        self._thread = threading.Thread(target=self._keep_running, name=f"sayso-{self.name}", daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        with self._launching:
            self.stopping.set()
        if self._child:
            self._child.terminate()
            self._thread.join(self.stop_seconds)
            self._child.kill()
        self._thread.join()

    def _keep_running(self) -> None:
        pause = FIRST_PAUSE
        while True:
            began = time.monotonic()
            try:
                status = self._run_once()
            except OSError as error:
                status, self._last_line = None, str(error)
            if self.stopping.is_set():
                return
            # Once a child has worked, any failure more likely means a service that will be back.
            if not self.started.done() and self.fatal_status in (None, status):
                self.started.set_exception(NotStarted(self._last_line or "it gave no reason"))
                return
            if time.monotonic() - began > STEADY_SECONDS:
                pause = FIRST_PAUSE
            why = {"why": self._last_line} if self._last_line else {}
            log.warning("restarting", child=self.name, status=status, after_seconds=pause, **why)
            self.stopping.wait(pause)
            pause = min(2 * pause, self.longest_pause)

    def _run_once(self) -> int | None:
        """Returns the child's exit status, or None if it is too late to launch one."""
        ours, theirs = socket.socketpair()
        with ours:
            with theirs, self._launching:
                if self.stopping.is_set():
                    return None
                child = self._child = self.launch(theirs)
            ready, self._last_line = threading.Event(), ""
            listener = threading.Thread(target=self._listen, args=(ours, child, ready), daemon=True)
            listener.start()
            try:
                child.wait(self.start_seconds)
            except subprocess.TimeoutExpired:
                if not ready.is_set():
                    self._last_line = f"it was not ready within {self.start_seconds:g} s"
                    child.kill()
            status = child.wait()
            listener.join(1)  # Not for ever: a process that the child left behind may hold its end.
            with suppress(OSError):
                ours.shutdown(socket.SHUT_RDWR)
            return status

    def _listen(self, ours: socket.socket, child: Process, ready: threading.Event) -> None:
        with suppress(OSError), ours.makefile(errors="replace") as lines:
            for line in filter(None, map(str.strip, lines)):
                if ready.is_set():
                    if not self.stopping.is_set():
                        log.warning("child_output", child=self.name, text=line)
                elif self.ready_text in line.lower():
                    self.process, self._last_line = child, ""
                    ready.set()
                    if not self.started.done():
                        self.started.set_result(None)
                else:
                    self._last_line = line


@dataclass(frozen=True)
class PrivateServer:
    url: str
    supervisor: Supervisor


@contextmanager
def private_server(
    name: str, command: Callable[[Path], list[str]], environ: dict[str, str], ready_text: str
) -> Iterator[PrivateServer]:
    """Run a server whose socket is in a folder that only this user can reach. Raises NotStarted.

    `command` is given the socket's path. The server must stop when its standard input closes.
    """
    parent = None if len(tempfile.gettempdir().encode()) <= LONGEST_TEMP_PATH else "/tmp"
    folder = Path(tempfile.mkdtemp(prefix="sayso-", dir=parent))
    address = folder / f"{name}.sock"

    def launch(line: socket.socket) -> Process:
        folder.mkdir(mode=0o700, exist_ok=True)  # A cleaner of temporary files may have removed it.
        end = line.fileno()
        return subprocess.Popen(
            command(address), env=environ, cwd="/", stdin=end, stdout=end, stderr=end, start_new_session=True
        )

    try:
        with Supervisor(name, launch, ready_text) as supervisor:
            supervisor.started.result()
            yield PrivateServer(f"unix://{address}", supervisor)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
