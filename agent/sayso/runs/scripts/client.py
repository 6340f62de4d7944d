"""The worker's end of a script's WebSocket.

The calling thread reads and writes the socket itself: the library's own client reads on another thread,
which adds more than a tenth to the processor time of a call.
"""

import contextlib
import logging
import select
import socket
import threading
import time
from collections import deque
from http import HTTPStatus
from typing import Self

from websockets.client import ClientProtocol
from websockets.frames import Frame, Opcode
from websockets.protocol import State
from websockets.uri import parse_uri

from sayso_sandbox import protocol
from sayso_sandbox.protocol import Call, End, Load, Start

CONNECT_SECONDS = 15.0

# At DEBUG the library would log the token and every result.
_wire_log = logging.Logger("sayso.sandbox.wire", logging.WARNING)


class SidecarError(Exception):
    """The sidecar cannot be reached, refuses us, or went away."""


class Sidecar:
    """Where scripts run. Safe to share between threads."""

    def __init__(self, url: str, token: str | None = None) -> None:
        try:
            self._address = protocol.parse_address(url)
        except ValueError as error:
            raise SidecarError(f"{error} Correct SAYSO_SANDBOX_URL.") from None
        if token and not (token.isascii() and token.isprintable()):
            raise SidecarError("SAYSO_SANDBOX_TOKEN must be printable ASCII, on one line.")
        self.url = url
        self._token = token

    def check(self) -> None:
        """Raise SidecarError unless the sidecar is ready to run a script for us."""
        self._connect(max_message=1024).close()

    def start(self, start: Start) -> "ScriptConnection":
        # JSON spells one byte of output in at most six.
        connection = self._connect(6 * start.limits.output_bytes + 2 * protocol.MAX_FILE_BYTES)
        try:
            connection._begin(start)
        except BaseException:
            connection.close()
            raise
        return connection

    def _connect(self, max_message: int) -> "ScriptConnection":
        origin = "ws://sidecar" if isinstance(self._address, str) else "ws" + self.url[4:].rstrip("/")
        uri = parse_uri(origin + protocol.SCRIPTS_PATH)
        wire = ClientProtocol(uri, max_size=max_message, logger=_wire_log)
        try:
            with contextlib.ExitStack() as on_failure:
                sock = on_failure.enter_context(self._open_socket())
                self._shake_hands(sock, wire)
                on_failure.pop_all()
        except OSError as error:
            raise SidecarError(
                f"Cannot reach the sandbox at {self.url} ({error.strerror or error}). "
                "Start it with `sayso sandbox`, or correct SAYSO_SANDBOX_URL."
            ) from None
        return ScriptConnection(self.url, sock, wire)

    def _open_socket(self) -> socket.socket:
        if isinstance(self._address, tuple):
            sock = socket.create_connection(self._address, CONNECT_SECONDS)
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return sock
        sock = socket.socket(socket.AF_UNIX)
        try:
            sock.settimeout(CONNECT_SECONDS)
            sock.connect(self._address)
        except OSError:
            sock.close()
            raise
        return sock

    def _shake_hands(self, sock: socket.socket, wire: ClientProtocol) -> None:
        request = wire.connect()
        if self._token:
            request.headers["Authorization"] = f"Bearer {self._token}"
        wire.send_request(request)
        sock.sendall(b"".join(wire.data_to_send()))
        while wire.state is State.CONNECTING and wire.handshake_exc is None:
            if not (data := sock.recv(4096)):
                raise ConnectionError("it closed the connection")
            wire.receive_data(data)
        wire.events_received()
        if wire.handshake_exc is None:
            return
        response = getattr(wire.handshake_exc, "response", None)
        status = response and response.status_code
        if status == HTTPStatus.UNAUTHORIZED:
            problem = "refused the token. Give it and the worker the same SAYSO_SANDBOX_TOKEN."
        elif status == HTTPStatus.SERVICE_UNAVAILABLE:
            problem = "cannot run scripts at the moment. Its log says why."
        else:
            problem = (
                f"did not answer as a sidecar does ({wire.handshake_exc}). "
                "Check SAYSO_SANDBOX_URL, and that both run the same version of Sayso."
            )
        raise SidecarError(f"The sandbox at {self.url} {problem}")


class ScriptConnection:
    """One running script. One thread converses with it; any thread may close it."""

    def __init__(self, url: str, sock: socket.socket, wire: ClientProtocol) -> None:
        self._url = url
        self._socket = sock
        self._wire = wire
        self._wire_lock = threading.Lock()
        self._readable = select.poll()
        self._readable.register(sock, select.POLLIN)
        self._fragments: list[bytes] = []
        self._messages: deque[bytes] = deque()
        self._last_heard = time.monotonic()
        self._closed = threading.Event()
        sock.settimeout(protocol.SILENCE_SECONDS)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def receive(self, timeout: float) -> Call | Load | End | None:
        """The script's next move, or None if it makes none in time."""
        deadline = time.monotonic() + timeout
        try:
            while not self._messages:
                if self._closed.is_set() or self._wire.state is not State.OPEN:
                    raise ConnectionError("it was closed")
                wait = min(max(deadline - time.monotonic(), 0), protocol.HEARTBEAT_SECONDS)
                if self._readable.poll(wait * 1000):
                    self._read()
                elif time.monotonic() - self._last_heard > protocol.SILENCE_SECONDS:
                    raise ConnectionError("it stopped answering")
                elif time.monotonic() >= deadline:
                    return None
            return protocol.decode_event(self._messages.popleft())
        except (OSError, protocol.ProtocolError) as error:
            raise self._lost(error) from None

    def answer(self, envelope: str) -> None:
        """Answer the last Call or Load with an envelope, as JSON text."""
        self._send(protocol.encode_answer(envelope))

    def answer_with_placeholder(self, **description: object) -> None:
        """In a rehearsal, answer the last Call with a success whose result is unknown."""
        self._send(protocol.encode_placeholder(**description))

    def close(self) -> None:
        """Drop the connection, which kills the script."""
        self._closed.set()
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        with self._wire_lock:
            self._socket.close()

    def _begin(self, start: Start) -> None:
        self._send(protocol.encode_start(start))
        threading.Thread(target=self._keep_alive, name="sayso-script-heartbeat", daemon=True).start()

    def _keep_alive(self) -> None:
        # A failure here is reported by the next receive or answer.
        with contextlib.suppress(OSError):
            while not self._closed.wait(protocol.HEARTBEAT_SECONDS):
                with self._wire_lock:
                    if self._wire.state is State.OPEN:
                        self._wire.send_ping(b"")
                        self._flush()

    def _send(self, message: bytes) -> None:
        try:
            with self._wire_lock:
                if self._wire.state is not State.OPEN:
                    raise ConnectionError("it was closed")
                self._wire.send_binary(message)
                self._flush()
        except OSError as error:
            raise self._lost(error) from None

    def _read(self) -> None:
        with self._wire_lock:
            if not (data := self._socket.recv(65536)):
                raise ConnectionError("it was closed")
            self._wire.receive_data(data)
            events = self._wire.events_received()
            self._flush()
        self._last_heard = time.monotonic()
        for event in events:
            if isinstance(event, Frame) and event.opcode in (Opcode.BINARY, Opcode.CONT):
                self._fragments.append(bytes(event.data))
                if event.fin:
                    self._messages.append(b"".join(self._fragments))
                    self._fragments.clear()

    def _flush(self) -> None:
        for data in self._wire.data_to_send():
            self._socket.sendall(data)

    def _lost(self, error: Exception) -> SidecarError:
        self.close()
        return SidecarError(
            f"Lost the connection to the sandbox at {self._url} ({error}). Check that it is running."
        )
