"""The worker's end of a script's WebSocket."""

import contextlib
import logging
import math
import socket
import struct
from http import HTTPStatus
from typing import Self

from websockets.exceptions import ConnectionClosed, InvalidHandshake, InvalidStatus
from websockets.sync.client import ClientConnection, connect

from sayso_sandbox import protocol
from sayso_sandbox.protocol import Call, End, Load, Start

CONNECT_SECONDS = 15.0

# At DEBUG the library would log the token and every result. Its errors are raised as well as logged.
_wire_log = logging.Logger("sayso.sandbox.wire", logging.CRITICAL)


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
        self._connections: set[ScriptConnection] = set()

    def check(self) -> None:
        """Raise SidecarError unless the sidecar is ready to run a script for us."""
        self._connect(max_message=1024).close()

    def start(self, start: Start) -> "ScriptConnection":
        # JSON spells one byte of output in at most six.
        connection = self._connect(6 * start.limits.output_bytes + 2 * protocol.MAX_FILE_BYTES)
        try:
            connection._send(protocol.encode_start(start))
        except BaseException:
            connection.close()
            raise
        return connection

    def close(self) -> None:
        """Kill every script that was started here and is still going."""
        for connection in self._connections.copy():
            connection.close()

    def _connect(self, max_message: int) -> "ScriptConnection":
        origin = "ws://sidecar" if isinstance(self._address, str) else "ws" + self.url[4:].rstrip("/")
        try:
            wire = connect(
                origin + protocol.SCRIPTS_PATH,
                sock=self._open_socket(),
                additional_headers={"Authorization": f"Bearer {self._token}"} if self._token else None,
                compression=None,
                open_timeout=CONNECT_SECONDS,
                ping_interval=protocol.HEARTBEAT_SECONDS,
                ping_timeout=protocol.SILENCE_SECONDS,
                close_timeout=0,
                max_size=max_message,
                max_queue=2,
                logger=_wire_log,
            ).__enter__()  # It outlives this method. `ScriptConnection.close` ends it.
        except InvalidHandshake as error:
            raise SidecarError(f"The sandbox at {self.url} {_why_refused(error)}") from None
        except (OSError, ConnectionClosed) as error:
            raise SidecarError(
                f"Cannot reach the sandbox at {self.url} ({getattr(error, 'strerror', None) or error}). "
                "Start it with `sayso sandbox`, or correct SAYSO_SANDBOX_URL."
            ) from None
        # The library's pings wait behind a send, so one to a sidecar that is frozen must time out by itself.
        patience = struct.pack("ll", math.ceil(protocol.SILENCE_SECONDS), 0)
        wire.socket.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, patience)
        return ScriptConnection(self.url, wire, self._connections)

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


def _why_refused(error: InvalidHandshake) -> str:
    match error.response.status_code if isinstance(error, InvalidStatus) else None:
        case HTTPStatus.UNAUTHORIZED:
            return "refused the token. Give it and the worker the same SAYSO_SANDBOX_TOKEN."
        case HTTPStatus.SERVICE_UNAVAILABLE:
            return "cannot run scripts at the moment. Its log says why."
    return (
        f"did not answer as a sidecar does ({error}). "
        "Check SAYSO_SANDBOX_URL, and that both run the same version of Sayso."
    )


class ScriptConnection:
    """One running script. One thread converses with it; any thread may close it."""

    def __init__(self, url: str, wire: ClientConnection, registry: set["ScriptConnection"]) -> None:
        self._url = url
        self._wire = wire
        self._registry = registry
        registry.add(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def receive(self, timeout: float) -> Call | Load | End | None:
        """The script's next move, or None if it makes none in time."""
        try:
            return protocol.decode_event(self._wire.recv(max(timeout, 0), decode=False))
        except TimeoutError:
            return None
        except (ConnectionClosed, protocol.ProtocolError) as error:
            raise self._lost(error) from None

    def answer(self, envelope: str) -> None:
        """Answer the last Call or Load with an envelope, as JSON text."""
        self._send(protocol.encode_answer(envelope))

    def answer_with_placeholder(self, **description: object) -> None:
        """In a rehearsal, answer the last Call with a success whose result is unknown."""
        self._send(protocol.encode_placeholder(**description))

    def close(self) -> None:
        """Drop the connection, which kills the script."""
        self._registry.discard(self)
        with contextlib.suppress(OSError):
            self._wire.socket.shutdown(socket.SHUT_RDWR)  # First, since a closing handshake could block.
        self._wire.close()

    def _send(self, message: bytes) -> None:
        try:
            self._wire.send(message)
        except ConnectionClosed as error:
            raise self._lost(error) from None

    def _lost(self, error: Exception) -> SidecarError:
        self.close()
        return SidecarError(
            f"Lost the connection to the sandbox at {self._url} ({error}). Check that it is running."
        )
