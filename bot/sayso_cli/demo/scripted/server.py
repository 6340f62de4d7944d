"""Serves the scripted model on loopback, so that the worker reaches it through the real adapter."""

import json
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from sayso_cli.demo.scripted.plans import Json

Brain = Callable[[Json], Json]


@contextmanager
def serving_model(brain: Brain) -> Iterator[str]:
    """Yields the base URL of a Chat Completions server."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            try:
                message = brain(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            except (ValueError, LookupError, TypeError) as error:
                problem = f"The scripted model cannot read this request: {error!r}"
                self._answer(HTTPStatus.BAD_REQUEST, {"error": {"message": problem}})
            else:
                reason = "tool_calls" if "tool_calls" in message else "stop"
                choice = {"index": 0, "message": message, "finish_reason": reason}
                self._answer(HTTPStatus.OK, {"object": "chat.completion", "choices": [choice]})

        def _answer(self, status: HTTPStatus, content: Json) -> None:
            body = json.dumps(content).encode()
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *arguments: object) -> None:
            """The terminal is the demo's."""

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(
            target=server.serve_forever, args=(0.05,), name="scripted-model", daemon=True
        ).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()
