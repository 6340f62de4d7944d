"""The sidecar's handles on the zygote and on the confined processes that it forks."""

import asyncio
import contextlib
import json
import math
import os
import resource
import socket
import sys
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Self

from sayso_sandbox import Unconfined, bare_environment, pipe
from sayso_sandbox.confinement import check_host
from sayso_sandbox.protocol import Limits

ZYGOTE_ENVIRONMENT = {"PYTHONHASHSEED": "0", "TZ": "UTC"}
_BOOTSTRAP = "import sys; sys.path[:] = sys.argv[1:]; from sayso_sandbox.zygote import main; main()"

# Forking the next spare at once would compete with the script that just took the last one.
SPARE_DELAY_SECONDS = 0.01


class ZygoteLost(Exception):
    """The zygote died, and its children with it."""


class CannotFork(Exception):
    """The host is out of processes, memory or descriptors."""


class ScriptProcess:
    """A confined process, which runs one script."""

    def __init__(
        self,
        zygote: "Zygote",
        pid: int,
        output: int,
        streams: tuple[asyncio.StreamReader, asyncio.StreamWriter],
    ) -> None:
        self.reader, self._writer = streams
        self._zygote = zygote
        self._pid = pid
        self._output = output
        self._exit: Future[int] | None = None

    def limit(self, limits: Limits) -> None:
        """Have the kernel enforce these. The script has no system call that could raise them."""
        cpu = max(1, math.ceil(limits.cpu_seconds))
        memory = self._zygote.address_space + int(limits.memory_bytes)
        output = int(limits.output_bytes) + 1  # the extra byte shows that there was more
        for kind, soft, hard in (
            (resource.RLIMIT_CPU, cpu, cpu + 1),
            (resource.RLIMIT_AS, memory, memory),
            (resource.RLIMIT_FSIZE, output, output),
        ):
            ceiling = resource.getrlimit(kind)[1]
            if ceiling != resource.RLIM_INFINITY:
                soft, hard = min(soft, ceiling), min(hard, ceiling)
            resource.prlimit(self._pid, kind, (soft, hard))

    async def send(self, message: bytes) -> None:
        self._writer.write(pipe.framed(message))
        await self._writer.drain()

    def output_size(self) -> int:
        return os.fstat(self._output).st_size

    def output(self, most: int) -> str:
        return os.pread(self._output, min(most, self.output_size()), 0).decode(errors="replace")

    async def exit_code(self) -> int:
        """Kill the process if it lives, and return its exit code or minus its signal."""
        return await asyncio.shield(asyncio.wrap_future(self._kill()))

    def discard(self) -> None:
        self._kill()
        self._writer.transport.abort()
        os.close(self._output)

    def _kill(self) -> Future[int]:
        self._exit = self._exit or self._zygote.reap(self._pid)
        return self._exit


class Zygote:
    """A running zygote, with one spare process forked and confined ahead of need."""

    def __init__(
        self, process: asyncio.subprocess.Process, control: socket.socket, address_space: int, landlock: int
    ) -> None:
        self.process = process
        self.address_space = address_space
        self.landlock_version = landlock
        self._control = control
        self._requests = ThreadPoolExecutor(1, "zygote")  # one at a time, in order
        self._spare: asyncio.Task[ScriptProcess] | None = None
        self._forking: set[asyncio.Task[ScriptProcess]] = set()
        self._closed = False

    @classmethod
    async def start(cls) -> Self:
        check_host()
        control, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        with theirs:
            # -S: no .pth file gets to run code in it. -I would also ignore the hash seed.
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-S", "-P", "-X", "utf8", "-c", _BOOTSTRAP),
                *map(os.path.abspath, sys.path),
                env=bare_environment() | ZYGOTE_ENVIRONMENT,
                cwd="/",
                stdin=theirs.fileno(),
                start_new_session=True,
            )
        greeting = json.loads(await asyncio.to_thread(control.recv, 4096) or "{}")
        if "address_space" not in greeting:
            control.close()
            status = await process.wait()
            raise Unconfined(greeting.get("error", f"The sandbox's zygote exited with status {status}."))
        return cls(process, control, **greeting)

    async def take(self) -> ScriptProcess:
        """A fresh process, which the caller must discard."""
        forking, self._spare = self._spare or self._begin_fork(), None
        asyncio.get_running_loop().call_later(SPARE_DELAY_SECONDS, self._keep_a_spare)
        try:
            process = await asyncio.shield(forking)
        except asyncio.CancelledError:
            forking.add_done_callback(_discard_result)
            raise
        if process.reader.at_eof():  # it was killed while it stood by
            process.discard()
            return await self.take()
        return process

    def reap(self, pid: int) -> Future[int]:
        return self._requests.submit(lambda: int(self._ask(b"%d" % pid)[0]))

    async def aclose(self) -> None:
        """Stop the zygote and every process that it forked."""
        self._closed = True
        with contextlib.suppress(OSError):
            self._control.shutdown(socket.SHUT_RDWR)
        if spare := self._spare:
            self._spare = None
            await asyncio.wait([spare])
            _discard_result(spare)
        await self.process.wait()
        await asyncio.wrap_future(self._requests.submit(self._control.close))

    def _keep_a_spare(self) -> None:
        if not (self._spare or self._closed):
            self._spare = self._begin_fork()

    def _begin_fork(self) -> asyncio.Task[ScriptProcess]:
        # The loop holds a task only weakly. One that was collected halfway would leave its process behind.
        self._forking.add(task := asyncio.create_task(self._fork()))
        task.add_done_callback(self._forking.discard)
        return task

    async def _fork(self) -> ScriptProcess:
        reply, descriptors = await asyncio.wrap_future(self._requests.submit(self._ask, pipe.FORK))
        if len(descriptors) != 2:
            for descriptor in descriptors:
                os.close(descriptor)
            if reply.isdigit():
                self.reap(int(reply))
            raise CannotFork("too many open files" if reply.isdigit() else reply.decode())
        channel, output = descriptors
        streams = await asyncio.open_unix_connection(sock=socket.socket(fileno=channel))
        process = ScriptProcess(self, int(reply), output, streams)
        try:
            await process.reader.readexactly(len(pipe.CONFINED))
        except (EOFError, ConnectionError):
            reason = process.output(1000).strip() or "the process died"
            process.discard()
            raise Unconfined(
                f"A script could not be confined ({reason}). The kernel must allow seccomp filters."
            ) from None
        return process

    def _ask(self, request: bytes) -> tuple[bytes, list[int]]:
        with contextlib.suppress(OSError):
            self._control.send(request)
            reply, descriptors, _, _ = socket.recv_fds(self._control, 1024, 2)
            for descriptor in descriptors:
                os.set_inheritable(descriptor, False)
            if reply:
                return reply, descriptors
        raise ZygoteLost


def _discard_result(forking: asyncio.Task[ScriptProcess]) -> None:
    if not forking.cancelled() and not forking.exception():
        forking.result().discard()
