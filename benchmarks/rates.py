"""A long approved list, against an API that takes five writes a second and sometimes answers 429."""

import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, HTTPServer

from benchmarks.report import Row, at_most, number
from benchmarks.rig import ScriptedModel, installed, script, until
from sayso.runs.scripts.client import Sidecar
from sayso.runs.scripts.private_sidecar import private_sidecar
from sayso.store.tables import Card
from sayso.tools.registry import Registry
from sayso.worker.process import Worker

RATE = 5
BUSY_EVERY = 100
"""Besides keeping to its rate, the API turns away every such write once, for a second."""
SECTIONS = """
[http.move]
description = "Move one customer."
method = "PATCH"
scope = "write"
url = "http://127.0.0.1:{port}/customers/{{id}}"
schema = {{ required = ["id"], properties.id.type = "integer" }}

[tools.move]
rate = "{rate}/s"
"""


class _Api(HTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.moved: list[str] = []
        self.refusals = 0
        self._latest: deque[float] = deque(maxlen=RATE)
        self._refused: set[str] = set()

    def takes(self, path: str) -> bool:
        now = time.monotonic()
        # The tenth of a second allows for one request being slower on its way than the next.
        too_fast = len(self._latest) == RATE and now - self._latest[0] < 0.9
        if too_fast or (len(self.moved) % BUSY_EVERY == BUSY_EVERY // 2 and path not in self._refused):
            self._refused.add(path)
            self.refusals += 1
            return False
        self._latest.append(now)
        self.moved.append(path)
        return True


class _Handler(BaseHTTPRequestHandler):
    server: _Api

    def do_PATCH(self) -> None:
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.server.takes(self.path):
            self.send_response_only(HTTPStatus.NO_CONTENT)
        else:
            self.send_response_only(HTTPStatus.TOO_MANY_REQUESTS)
            self.send_header("Retry-After", "1")
        self.end_headers()


@contextmanager
def _serving() -> Iterator[_Api]:
    with _Api() as api:
        threading.Thread(target=api.serve_forever, daemon=True).start()
        try:
            yield api
        finally:
            api.shutdown()


def rows(quick: bool) -> list[Row]:
    writes = 60 if quick else 800
    model = ScriptedModel({"Move them": script(f"for id in range({writes}): call('move', dict(id=id))")})
    with (
        _serving() as api,
        installed(SECTIONS.format(port=api.server_port, rate=RATE)) as rig,
        private_sidecar() as sidecar,
        Worker(rig.core, Registry.load(rig.core.settings), model, Sidecar(sidecar.url)),
    ):
        run_id = rig.start("Move them")
        ticket = rig.ticket(until(lambda: rig.undecided(run_id), "a card", every=0.2)[0])
        began = time.monotonic()
        rig.approve(ticket)
        rig.finish(run_id, every=0.2)
        took = time.monotonic() - began
        with rig.db.read() as tx:
            cards = len(tx.where(Card, run_id=run_id))
    assert api.moved == [f"/customers/{id}" for id in range(writes)]
    label, least = f"{writes} approved writes at {RATE} a second", writes / RATE
    return [
        at_most(label, f"{number(took)} s", took / least, "the rate's own minimum", 1.1),
        Row("Cards", str(cards), target="1", met=cards == 1),
        Row("Answers of 429", str(api.refusals)),
    ]
