"""The loopback server."""

import contextlib
import json
import socket
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from sayso_testing.model_server.anthropic_protocol import Messages
from sayso_testing.model_server.checks import Rejected, as_text, need
from sayso_testing.model_server.openai_protocols import Chat, Responses
from sayso_testing.model_server.turns import (
    KEY,
    ContextFull,
    HangUp,
    HostedCalls,
    HostedScript,
    Paused,
    Say,
    Seen,
    Status,
    Streamed,
    Trickle,
    Verbatim,
    playing,
)

PROTOCOLS = {"/v1/messages": Messages, "/v1/responses": Responses, "/v1/chat/completions": Chat}


@dataclass
class Request:
    path: str
    headers: dict
    """With names in lower case."""
    data: bytes
    seen: Seen | None = None
    rejection: str | None = None

    @property
    def body(self):
        return json.loads(self.data)

    @property
    def size(self):
        return len(self.data)


def failure(status, message, headers=None):
    return status, headers or {}, {"type": "error", "error": {"type": "error", "message": message}}


def stream(events):
    body = "".join(f"data: {as_text(event)}\n\n" for event in events)
    return 200, {"Content-Type": "text/event-stream; charset=utf-8"}, body.encode()


class ModelServer:
    def __init__(self, brain=None):
        self.brain = brain or playing(Say("Done."))
        self.requests = []
        self.environ = {"TEST_MODEL_KEY": KEY}
        self._brain_errors = []

    def __enter__(self):
        self._listener = Listener(self._answer)
        self.url = f"http://127.0.0.1:{self._listener.server_address[1]}"
        threading.Thread(target=self._listener.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._listener.stop()
        if self._brain_errors:
            raise self._brain_errors[0]

    def config(self, provider="anthropic"):
        """The `[model]` section. More of its keys can be appended."""
        base_url = self.url if provider == "anthropic" else f"{self.url}/v1"
        return (
            f'[model]\nprovider = "{provider}"\nname = "test-model"\n'
            f'base_url = "{base_url}"\napi_key_env = "TEST_MODEL_KEY"\n'
        )

    @property
    def rejections(self):
        return [request.rejection for request in self.requests if request.rejection]

    def _answer(self, request):
        try:
            protocol = self._admit(request)
        except Rejected as rejected:
            request.rejection = str(rejected)
            return failure(rejected.status, request.rejection)
        finally:
            self.requests.append(request)
        try:
            return self._play(self.brain(request.seen), protocol)
        except Exception as error:
            self._brain_errors.append(error)
            return failure(400, f"The test's brain raised {error!r}")

    def _admit(self, request):
        need(request.path in PROTOCOLS, "no such route", 404)
        try:
            protocol = PROTOCOLS[request.path](request.body)
            json.dumps(protocol.body, ensure_ascii=False, allow_nan=False).encode()
            has_key = request.headers.get("authorization") or request.headers.get("x-api-key")
            need(has_key or isinstance(protocol, Chat), "no API key", 401)
            need(request.headers.get("content-type") == "application/json", "the body must be JSON")
            request.seen = protocol.read()
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise Rejected(f"malformed request: {error!r}") from error
        return protocol

    def _play(self, turn, protocol):
        match turn() if isinstance(turn, type) else turn:
            case Status(code, retry_after, message, headers):
                wait = {} if retry_after is None else {"Retry-After": str(retry_after)}
                return failure(code, message, wait | headers)
            case ContextFull():
                return failure(400, protocol.too_long)
            case Verbatim(body, status):
                return status, {}, body
            case Streamed(events):
                return stream(events)
            case Trickle():
                return turn
            case HangUp():
                return None
            case HostedScript() | HostedCalls() | Paused() if not isinstance(protocol, Messages):
                raise AssertionError("Only Anthropic has hosted scripts and pauses")
            case reply if protocol.body.get("stream"):
                return stream(protocol.events(protocol.write(reply)))
            case reply:
                return 200, {}, protocol.write(reply)


class Listener(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, answer):
        super().__init__(("127.0.0.1", 0), Handler)
        self.answer = answer
        self.connections = set()

    def stop(self):
        self.shutdown()
        self.server_close()
        for connection in list(self.connections):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.connections.add(self.connection)
        with contextlib.suppress(OSError):  # tests kill clients in mid-request
            super().handle()
        self.server.connections.discard(self.connection)

    def do_POST(self):
        length = int(self.headers.get("Content-Length") or 0)
        data = self.rfile.read(length)
        headers = {name.lower(): value for name, value in self.headers.items()}
        answer = self.server.answer(Request(self.path, headers, data)) if 0 < length == len(data) else None
        if answer is None:
            self.close_connection = True
            return
        if isinstance(answer, Trickle):
            self._trickle(answer)
            return
        status, headers, body = answer
        payload = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        usual = {"Content-Type": "application/json", "Content-Length": len(payload)}
        for name, value in (usual | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(payload)

    def _trickle(self, trickle):
        self.send_response(200)
        self.send_header("Connection", "close")
        self.end_headers()
        try:
            while True:
                self.wfile.write(b" ")
                time.sleep(0.02)
        finally:
            trickle.hung_up.set()

    def log_message(self, *_):
        pass
