"""The worker's end of a script's WebSocket."""

import logging
import socket
from contextlib import suppress
from http import HTTPStatus
from typing import Any, Self

from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException
from websockets.frames import CloseCode
from websockets.sync.client import ClientConnection, connect

from sayso_sandbox import protocol
from sayso_sandbox.protocol import Call, End, Load, Start

CONNECT_SECONDS = 15.0

# At DEBUG the library would log the token and every result.
_wire_log = logging.Logger("sayso.sandbox.wire", logging.WARNING)

_REFUSALS: dict[int, str] = {
    HTTPStatus.UNAUTHORIZED: "refused the token. Give it and the worker the same SAYSO_SANDBOX_TOKEN.",
    HTTPStatus.SERVICE_UNAVAILABLE: "cannot run scripts at the moment. Its log says why.",
}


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
        first = protocol.encode_start(start)
        # JSON spells one byte of output in at most six.
        connection = self._connect(6 * start.limits.output_bytes + 2 * protocol.MAX_FILE_BYTES)
        connection.send(first)
        return connection

    def _connect(self, max_message: int) -> "ScriptConnection":
        where: dict[str, Any]
        if isinstance(self._address, str):
            origin, where = "ws://sidecar", {"unix": True, "path": self._address}
        else:  # Given an address, the library follows no redirect to another.
            origin, where = "ws" + self.url[4:].rstrip("/"), {"address": self._address}
        try:
            websocket = connect(
                origin + protocol.SCRIPTS_PATH,
                additional_headers={"Authorization": f"Bearer {self._token}"} if self._token else None,
                proxy=None,
                compression=None,
                open_timeout=CONNECT_SECONDS,
                ping_interval=protocol.HEARTBEAT_SECONDS,
                ping_timeout=protocol.SILENCE_SECONDS,
                close_timeout=0,
                max_size=max_message,
                logger=_wire_log,
                legacy=True,  # Connect now, outside a `with` block.
                **where,
            )
            # A send that blocks also blocks the pings, so it needs a timeout of its own.
            websocket.socket.settimeout(protocol.SILENCE_SECONDS)
        except OSError as error:
            raise SidecarError(
                f"Cannot reach the sandbox at {self.url} ({error.strerror or error}). "
                "Start it with `sayso sandbox`, or correct SAYSO_SANDBOX_URL."
            ) from None
        except (WebSocketException, ValueError) as error:
            status = error.response.status_code if isinstance(error, InvalidStatus) else 0
            problem = _REFUSALS.get(status) or (
                f"did not answer as a sidecar does ({error}). "
                "Check SAYSO_SANDBOX_URL, and that both run the same version of Sayso."
            )
            raise SidecarError(f"The sandbox at {self.url} {problem}") from None
        return ScriptConnection(self.url, websocket)


class ScriptConnection:
    """One running script. One thread converses with it; any thread may close it."""

    def __init__(self, url: str, websocket: ClientConnection) -> None:
        self._url = url
        self._websocket = websocket

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def receive(self, timeout: float) -> Call | Load | End | None:
        """The script's next move, or None if it makes none in time."""
        try:
            return protocol.decode_event(self._websocket.recv(timeout, decode=False))
        except TimeoutError:
            return None
        except (ConnectionClosed, protocol.ProtocolError) as error:
            raise self._lost(error) from None

    def answer(self, envelope: str) -> None:
        """Answer the last Call or Load with an envelope, as JSON text."""
        self.send(protocol.encode_answer(envelope))

    def send(self, message: bytes) -> None:
        try:
            self._websocket.send(message)
        except ConnectionClosed as error:
            raise self._lost(error) from None

    def close(self) -> None:
        """Drop the connection, which kills the script. It never waits for the sidecar."""
        with suppress(OSError):
            self._websocket.socket.shutdown(socket.SHUT_RDWR)  # This also ends a send that is blocked.
        self._websocket.close()

    def _lost(self, error: Exception) -> SidecarError:
        self.close()
        why = str(error)
        if isinstance(error, ConnectionClosed):
            ping_unanswered = error.sent and error.sent.code == CloseCode.INTERNAL_ERROR
            why = "it stopped answering" if ping_unanswered else "it was closed"
        return SidecarError(
            f"Lost the connection to the sandbox at {self._url} ({why}). Check that it is running."
        )
