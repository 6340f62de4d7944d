"""The API in the test's own process, on a free port of the loopback. Import the `api` fixture.

def test_it(team, api):
    team.start(API, tools=office.tools)
    caller = api.start().caller()
    caller.call("lookup", {"key": "a"})
"""

import contextlib
import json

import httpx2
import pytest
import sqlalchemy as sa

from sayso.config import load_settings
from sayso.service import Service
from sayso.store.tables import runs
from sayso_api.app import serving
from sayso_cli import client
from sayso_testing.team import CAT, RunHandle
from sayso_testing.waiting import until

API = '[api]\nlisten = "127.0.0.1:0"\nhold = "0s"\n'
"""Nothing is held, so a test waits only where it asks to."""


def create_token(team, name="ci", user=CAT, **terms):
    secret = team.service.gateway.create_token(name, user, actor="cli:test", **terms)
    assert isinstance(secret, str), secret
    return secret


def newest_call(team, after=None):
    """Waits for an outside call, other than `after`."""

    def newest():
        with team.db.read() as tx:
            id = tx.execute(sa.select(runs.c.id).order_by(runs.c.created_at.desc())).scalar()
        return id != (after and after.id) and id

    return RunHandle(team, until(newest, "a call to be stored"))


class Caller(httpx2.Client):
    """A program with a token."""

    def __init__(self, team, url, secret):
        headers = {"Authorization": f"Bearer {secret}"}
        super().__init__(base_url=url, headers=headers, timeout=90, trust_env=False)
        self.team, self.secret = team, secret
        self.api = client.Api(url, secret)

    def send_call(self, tool, arguments, key=None):
        body = json.dumps({"tool": tool, "arguments": arguments})
        return self.post("/v1/calls", content=body, headers={} if key is None else {"Idempotency-Key": key})

    def start(self, *call, **options):
        response = self.send_call(*call, **options)
        assert response.status_code in (200, 202), response.text
        return RunHandle(self.team, response.json()["id"])

    def outcome(self, run):
        """Wait for the envelope."""
        response = self.get(f"/v1/calls/{run.id}", params={"wait": 60})
        assert response.status_code == 200, response.text
        return response.json()["outcome"]

    def code(self, run):
        return "ok" if (outcome := self.outcome(run))["ok"] else outcome["error"]["code"]

    def call(self, *call, **options):
        return self.outcome(self.start(*call, **options))


class Api(contextlib.ExitStack):
    def __init__(self, team):
        super().__init__()
        self._team = team

    def start(self):
        """With connections of its own. Call `team.start` or `team.configure` first."""
        service = Service.open(load_settings(self._team.folder / "sayso.toml", self._team.environ))
        self.callback(service.close)
        self.url = f"http://127.0.0.1:{self.enter_context(serving(service)).port}"
        return self

    def caller(self, *identity, **terms):
        return self.enter_context(Caller(self._team, self.url, create_token(self._team, *identity, **terms)))


@pytest.fixture
def api(team):
    with Api(team) as api:
        yield api
