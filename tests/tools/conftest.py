import json
import os
import socket
import sys
import textwrap
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from unittest import mock

import pytest

from sayso import Context
from sayso.config import Settings, parse_config
from sayso.schemas.arguments import parse, validate
from sayso.tools.registry import Registry
from sayso_testing.sql_shop import shared_database, shop, tools  # noqa: F401

REQUIRED = '\n[model]\nprovider = "anthropic"\nname = "any"\n[approvals]\napprovers = ["requester"]\n'


@pytest.fixture
def settings_for(tmp_path):
    def build(toml="", *, files=None, folder=tmp_path, **environ):
        for name, source in (files or {}).items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(textwrap.dedent(source))
        return Settings(parse_config(textwrap.dedent(toml) + REQUIRED), folder, environ)

    return build


@pytest.fixture
def load(settings_for, monkeypatch):
    monkeypatch.setattr("sys.path", list(sys.path))
    loaded = []

    def build(*arguments, **keywords):
        loaded.append(Registry.load(settings_for(*arguments, **keywords)))
        return loaded[-1]

    with mock.patch.dict(os.environ):
        yield build
    for registry in loaded:
        registry.close()


@pytest.fixture
def call():
    """Call a tool as the gate does: parse, validate, invoke."""

    def invoke(tool, /, **arguments):
        checked = validate(tool.spec.schema, parse(json.dumps(arguments)))
        return tool.invoke(checked, Context("run-1", "U0ANN", "key-1"))

    return invoke


class Recorder(BaseHTTPRequestHandler):
    def respond(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = SimpleNamespace(method=self.command, path=self.path, headers=self.headers, body=body)
        self.server.requests.append(request)
        reply = self.server.replies.pop(0) if self.server.replies else (200, "{}", {})
        if reply == "hang":
            self.server.finished.wait()
        if reply in ("hang", "hang up"):
            return
        status, text, headers = reply
        content = text if isinstance(text, bytes) else text.encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(content), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = respond

    def log_message(self, *_):
        pass


@pytest.fixture
def web_server():
    """Starts loopback servers that keep their `requests` and answer from `replies`."""
    started = []

    def start(*replies):
        server = ThreadingHTTPServer(("127.0.0.1", 0), Recorder)
        server.requests, server.replies, server.finished = [], list(replies), threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        started.append(server)
        return server

    yield start
    for server in started:
        server.finished.set()
        server.shutdown()
        server.server_close()


@pytest.fixture
def refusing_port():
    """A port of our own on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]
