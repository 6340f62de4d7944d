"""The sidecar: an HTTP server that runs one script per WebSocket."""

import asyncio
import contextlib
import hmac
import ipaddress
import logging
import os
import resource
import signal
import socket
import sys
from pathlib import Path

from aiohttp import WSMsgType, web

from sayso_sandbox import Unconfined, protocol, selftest
from sayso_sandbox.confinement import check_host
from sayso_sandbox.processes import CannotFork, ScriptProcess, Zygote, ZygoteLost
from sayso_sandbox.protocol import Call, Load, ProtocolError, Start
from sayso_sandbox.supervisor import Capacity, Supervisor

log = logging.getLogger(__name__)

DEFAULT_MAX_WAITING = 256
DEFAULT_SLOT_WAIT = 15.0
RETRY_SECONDS = 2.0


def serve(
    url: str,
    token: str | None,
    slots: int | None = None,
    max_waiting: int | None = None,
    *,
    slot_wait: float | None = None,
    exit_with_stdin: bool = False,
    allow_unencrypted: bool = False,
) -> None:
    """Serve until SIGTERM or SIGINT. Raises Unconfined, or ValueError for a bad setting."""
    address = protocol.parse_address(url)
    if isinstance(address, tuple) and not token:
        raise ValueError("A sandbox on TCP needs a token. Set SAYSO_SANDBOX_TOKEN, here and for the worker.")
    if isinstance(address, tuple) and not (allow_unencrypted or _is_loopback(address[0])):
        raise ValueError(
            f"At {url}, the token, scripts and results would cross the network unencrypted. Listen on a Unix "
            "socket or on 127.0.0.1, or pass --allow-unencrypted on a network that is encrypted or trusted."
        )
    if token and not (token.isascii() and token.isprintable()):
        raise ValueError("SAYSO_SANDBOX_TOKEN must be printable ASCII, on one line.")
    check_host()
    slots = max(4, 2 * len(os.sched_getaffinity(0))) if slots is None else slots
    max_waiting = DEFAULT_MAX_WAITING if max_waiting is None else max_waiting
    slot_wait = DEFAULT_SLOT_WAIT if slot_wait is None else slot_wait
    if not (slots >= 1 and max_waiting >= 0 and slot_wait >= 0):
        raise ValueError("--slots must be at least 1, and --max-waiting and --slot-wait at least 0.")

    # Each script takes three descriptors.
    most_descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_descriptors, 65536), most_descriptors))
    server = _Server(token, Capacity(slots, max_waiting, slot_wait))
    asyncio.run(server.serve(url, exit_with_stdin))


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class _Server:
    def __init__(self, token: str | None, capacity: Capacity) -> None:
        self._authorization = f"Bearer {token}".encode() if token else None
        self._capacity = capacity
        self._zygote: Zygote | None = None
        self._ready = asyncio.Event()

    async def serve(self, url: str, exit_with_stdin: bool) -> None:
        loop = asyncio.get_running_loop()
        stop = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, stop.set)
        if exit_with_stdin:
            _stop_when_stdin_closes(stop)

        app = web.Application()
        app.add_routes([web.get("/healthz", self._health), web.get(protocol.SCRIPTS_PATH, self._script)])
        # Scripts are not drained: their workers replay them on the next sidecar.
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.05, handler_cancellation=True)
        await runner.setup()
        async with contextlib.AsyncExitStack() as stack:
            stack.push_async_callback(self._stop_zygote)
            await self._start_zygote()
            stack.push_async_callback(runner.cleanup)
            await _listen(runner, url, stack)
            keeper = asyncio.create_task(self._keep_zygote_alive())
            stack.callback(keeper.cancel)
            print(f"Running scripts at {url}", flush=True)
            await stop.wait()

    async def _start_zygote(self) -> None:
        self._zygote = await Zygote.start()
        await selftest.prove(self._zygote)
        self._ready.set()

    async def _stop_zygote(self) -> None:
        self._ready.clear()
        if self._zygote:
            await self._zygote.aclose()

    async def _keep_zygote_alive(self) -> None:
        while self._zygote:
            log.warning("The zygote exited with status %s; restarting it.", await self._zygote.process.wait())
            await self._stop_zygote()
            try:
                await self._start_zygote()
            except (Unconfined, ZygoteLost, CannotFork, OSError) as error:
                log.error("No script can run: %r", error)
                await self._stop_zygote()
                await asyncio.sleep(RETRY_SECONDS)

    async def _take_process(self) -> ScriptProcess:
        await self._ready.wait()
        assert self._zygote
        return await self._zygote.take()

    async def _health(self, request: web.Request) -> web.Response:
        capacity, ready = self._capacity, self._ready.is_set()
        counts = {"running": capacity.running, "waiting": capacity.waiting, "queued": capacity.queued}
        return web.json_response({"ok": ready, **counts}, status=200 if ready else 503)

    async def _script(self, request: web.Request) -> web.WebSocketResponse:
        offered = request.headers.get("Authorization", "").encode("utf-8", "replace")
        if self._authorization and not hmac.compare_digest(offered, self._authorization):
            raise web.HTTPUnauthorized
        try:
            async with asyncio.timeout(10):  # long enough for a zygote to restart
                await self._ready.wait()
        except TimeoutError:
            raise web.HTTPServiceUnavailable from None

        websocket = web.WebSocketResponse(
            compress=False, max_msg_size=protocol.MAX_ANSWER_BYTES, receive_timeout=protocol.SILENCE_SECONDS
        )
        await websocket.prepare(request)
        worker = _Worker(websocket)
        try:
            if first := await worker.next_message():
                script = asyncio.create_task(self._run(protocol.decode_start(first), worker, request))
                try:
                    await worker.deliver_answers()
                finally:
                    script.cancel()
        except ProtocolError as error:
            log.warning("Dropped a worker that sent %s.", error)
        except TimeoutError:
            log.warning("Dropped a worker that fell silent.")
        _hang_up(request)
        return websocket

    async def _run(self, start: Start, worker: "_Worker", request: web.Request) -> None:
        try:
            end = await Supervisor(start, self._capacity, worker.ask).run(self._take_process)
            await worker.websocket.send_bytes(protocol.encode_event(end))
        except (ZygoteLost, ConnectionError):
            # The script did nothing wrong. To its worker this looks like a lost sidecar.
            _hang_up(request)
        except Exception:
            log.exception("Could not run a script.")
            _hang_up(request)


class _Worker:
    """The far end of one script's connection."""

    def __init__(self, websocket: web.WebSocketResponse) -> None:
        self.websocket = websocket
        self._answer: asyncio.Future[bytes] | None = None

    async def ask(self, request: Call | Load) -> bytes:
        answer: asyncio.Future[bytes] = asyncio.get_running_loop().create_future()
        self._answer = answer
        await self.websocket.send_bytes(protocol.encode_event(request))
        return await answer

    async def next_message(self) -> bytes:
        """Empty once the worker has gone."""
        message = await self.websocket.receive()
        return bytes(message.data) if message.type is WSMsgType.BINARY else b""

    async def deliver_answers(self) -> None:
        while message := await self.next_message():
            if message[:1] not in (protocol.ANSWER, protocol.PLACEHOLDER, protocol.PAGE, protocol.FINAL):
                raise ProtocolError("a message that is no answer")
            if self._answer is None or self._answer.done():
                raise ProtocolError("an answer to no question")
            self._answer.set_result(message)
            del message  # or a large result would stay in memory while the next call waits
            self._answer = None


def _stop_when_stdin_closes(stop: asyncio.Event) -> None:
    loop, stdin = asyncio.get_running_loop(), sys.stdin.fileno()

    def read() -> None:
        if not os.read(stdin, 4096):
            loop.remove_reader(stdin)
            stop.set()

    try:
        loop.add_reader(stdin, read)
    except PermissionError:
        raise ValueError("--exit-with-stdin needs a pipe on standard input.") from None


def _hang_up(request: web.Request) -> None:
    if request.transport:
        request.transport.abort()


async def _listen(runner: web.AppRunner, url: str, stack: contextlib.AsyncExitStack) -> None:
    address = protocol.parse_address(url)
    try:
        if isinstance(address, tuple):
            await web.TCPSite(runner, *address).start()
            return
        # Binding replaces an old socket file, even that of a live sidecar.
        with socket.socket(socket.AF_UNIX) as visitor:
            if visitor.connect_ex(address) == 0:
                raise OSError("something is already listening there")
        mask = os.umask(0o117)
        try:
            await web.UnixSite(runner, address).start()
        finally:
            os.umask(mask)
        stack.callback(Path(address).unlink, missing_ok=True)
    except OSError as error:
        raise ValueError(
            f"Cannot listen at {url}: {error.strerror or error}. Choose another address."
        ) from None
