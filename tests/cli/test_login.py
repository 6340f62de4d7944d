import io
import json
import re
import webbrowser

import httpx2
import pytest
import typer

from sayso.config import load_settings
from sayso.service.setup import take_inventory
from sayso_cli.doctor.results import failed
from sayso_cli.doctor.services import check_tools
from sayso_testing.asgi import serving
from sayso_testing.oauth_server import OAuthServer
from sayso_testing.team import APPROVALS

pytestmark = pytest.mark.slow


@pytest.fixture
def notes(folder, monkeypatch):
    server = OAuthServer()
    monkeypatch.setattr(webbrowser, "open", lambda address: httpx2.get(address, follow_redirects=True))
    with serving(server.app) as url:
        servers = f'[mcp.notes]\nurl = "{url}/mcp"\noauth = {{}}\n[mcp.plain]\nurl = "{url}/none"\n'
        (folder.path / "sayso.toml").write_text(servers + APPROVALS)
        folder.run("migrate")
        yield server


def test_login_makes_a_key_and_signs_in_and_doctor_says_how_to_renew(folder, notes):
    (folder.path / ".env").write_text("KEPT=yes")
    assert folder.run("login", "notes", "--port", "0").status == 0
    assert re.fullmatch(r"KEPT=yes\nSAYSO_OAUTH_KEY=\w{64}\n", (folder.path / ".env").read_text())
    assert "notes_add" in folder.run("check").out
    notes.access_tokens.clear()
    notes.refresh_tokens.clear()
    settings = load_settings(folder.path / "sayso.toml", folder.environ)
    expired = "mcp.notes cannot be reached: its sign-in has expired. To renew it, run `sayso login notes`."
    assert failed(expired) in check_tools(settings, take_inventory(settings))


def test_login_works_where_there_is_no_browser(folder, notes, monkeypatch, capsys):
    def paste(_):
        return httpx2.get(re.search(r"http\S+/authorize\S+", capsys.readouterr().out)[0]).headers["location"]

    monkeypatch.setattr(typer, "prompt", paste)
    assert folder.run("login", "notes", "--paste").status == 0
    assert notes.grants == ["authorization_code"]


def test_a_sign_in_goes_on_the_record_and_one_that_failed_does_not(folder, notes):
    for notes.denies in (True, False):
        folder.run("login", "notes", "--port", "0")
    listed = folder.run("audit", "events", "signed_in", "--format", "jsonl").out
    [event] = (each for each in map(json.loads, listed.splitlines()) if each["kind"] == "mcp.signed_in")
    assert (event["actor"][:4], event["data"]["server"]) == ("cli:", "notes")


def test_a_sign_in_that_fails_says_why(folder, notes, monkeypatch):
    notes.denies = True
    denied = folder.run("login", "notes", "--port", "0")
    assert (denied.status, "access_denied" in denied.err) == (1, True)
    monkeypatch.setattr("sys.stdin", io.StringIO("yes\n"))
    assert "Not signed in to notes" in folder.run("login", "notes", "--paste").err
    assert "Servers with oauth: notes." in folder.run("login", "note").err
    assert "does not use OAuth" in folder.run("login", "plain").err
