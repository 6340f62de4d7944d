import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import httpx2
import pytest
import sqlalchemy as sa

from sayso import ToolError
from sayso.base import background
from sayso.config import ConfigError
from sayso.service.login import sign_in
from sayso.store.database import Database
from sayso.store.tables import OAuthEntry, oauth_entries, payloads
from sayso.tools.oauth.client import OAuthClient
from sayso.tools.oauth.services import mcp_service
from sayso_testing.asgi import serving
from sayso_testing.databases import create_tables
from sayso_testing.model_server import Calls
from sayso_testing.oauth_server import CLIENT_ID, CLIENT_SECRET, OAuthServer
from sayso_testing.team import on_both_databases

pytestmark = pytest.mark.slow

KEY = "an example key, of over 32 characters"
CLIENT = f'client_id = "{CLIENT_ID}", client_secret_env = "NOTES"'


@pytest.fixture
def notes():
    server = OAuthServer()
    with serving(server.app):
        yield server


def section(notes, oauth=""):
    return f'[mcp.notes]\nurl = "{notes.url}/mcp"\nreads = ["whoami"]\noauth = {{ {oauth} }}\n'


def client_of(issuer):
    return f'{CLIENT}, issuer = "{issuer.url}"'


def browse(address):
    return httpx2.get(address).headers["location"]


@pytest.fixture
def environ(settings_for, database_url):
    with closing(Database.of(settings_for(DATABASE_URL=database_url))) as db:
        create_tables(db)
    return {"DATABASE_URL": database_url, "SAYSO_OAUTH_KEY": KEY, "NOTES": CLIENT_SECRET}


@pytest.fixture
def log_in(settings_for, environ, notes):
    return lambda oauth="": sign_in(
        settings_for(section(notes, oauth), **environ), "notes", 8976, browse, actor="cli:ann"
    )


@on_both_databases
def test_workers_share_one_sign_in_and_only_one_of_them_refreshes_it(load, call, notes, environ, log_in):
    assert log_in() is None
    tools = [load(section(notes), **environ).tools()["notes_add"] for _ in range(3)]
    notes.access_tokens.clear()
    with ThreadPoolExecutor() as workers:
        list(workers.map(lambda tool: call(tool, text="once"), tools))
    assert notes.notes == ["once"] * 3
    assert notes.grants == ["authorization_code", "refresh_token"]


def test_tokens_are_scrubbed_and_never_stored_in_the_clear(team, notes, environ, log_in):
    log_in()
    team.environ |= environ
    team.start(section(notes))
    notes.access_tokens.clear()  # The tokens to hide are issued after the worker has started.
    run = team.ask(Calls(("notes_whoami", {})))
    assert run.outcomes() == ["ok"]
    assert run.calls()[0].envelope["result"] == {"result": "[secret mcp.notes] [secret mcp.notes]"}
    with team.db.read() as tx:
        stored = [repr(row) for table in (oauth_entries, payloads) for row in tx.execute(sa.select(table))]
    assert len(notes.issued) == 4
    assert not [token for token in notes.issued if token in "".join(stored)]


def test_an_expired_sign_in_costs_only_that_servers_tools_until_it_is_renewed(
    load, call, notes, environ, log_in
):
    plugin = 'from sayso import tool\n@tool(scope="read")\ndef ping():\n    """Ping."""\n    return "pong"'
    registry = load(f'plugins = ["ping.py"]\n{section(notes)}', files={"ping.py": plugin}, **environ)
    assert "nobody has signed in" in registry.problems[0]
    log_in()
    registry.refresh()
    notes.access_tokens.clear()
    notes.refresh_tokens.clear()
    for name, arguments in (("notes_whoami", {}), ("notes_add", {"text": "lost"})):
        with pytest.raises(ToolError, match=r"sign-in has expired\. To renew it, run `sayso login notes`"):
            call(registry.tools()[name], **arguments)
    assert call(registry.tools()["ping"]) == "pong"
    log_in()
    call(registry.tools()["notes_add"], text="kept")
    assert (notes.notes, registry.problems) == (["kept"], [])


@pytest.mark.parametrize(
    ("key", "why"), [("", "is not set"), (KEY.upper(), "nobody has signed in with this")]
)
def test_a_worker_without_the_right_key_says_so_and_spoils_nothing(load, notes, environ, log_in, key, why):
    log_in()
    assert why in load(section(notes), **environ | {"SAYSO_OAUTH_KEY": key}).problems[0]
    assert load(section(notes), **environ).problems == []


def test_a_database_that_cannot_be_read_costs_only_that_server(load, notes):
    assert "cannot be read from Sayso's database" in load(section(notes), SAYSO_OAUTH_KEY=KEY).problems[0]


def test_client_credentials_need_no_sign_in_and_no_database(load, call, notes, tmp_path):
    tool = load(section(notes, client_of(notes)), NOTES=CLIENT_SECRET).tools()["notes_add"]
    notes.access_tokens.clear()
    call(tool, text="once")
    assert (notes.notes, notes.grants) == (["once"], ["client_credentials"] * 2)
    assert not (tmp_path / ".sayso").exists()
    assert "invalid_client" in load(section(notes, client_of(notes)), NOTES="another secret").problems[0]


@pytest.mark.parametrize("more", ["", ", login = true"])
def test_a_client_secret_needs_an_issuer(load, notes, more):
    with pytest.raises(ConfigError, match="client_secret_env needs issuer"):
        load(section(notes, CLIENT + more), NOTES=CLIENT_SECRET)
    assert notes.grants == []


def test_a_client_secret_goes_only_to_the_issuer_that_is_named(load, notes, web_server):
    named = web_server()
    assert load(section(notes, client_of(named)), NOTES=CLIENT_SECRET).problems
    assert named.requests
    assert notes.grants == []


def test_a_server_that_registers_no_clients_takes_one_made_by_hand(load, notes, environ, log_in):
    notes.registers = False
    assert "redirect address http://127.0.0.1:8976/" in log_in()
    assert log_in(f"{client_of(notes)}, login = true") is None
    assert load(section(notes, f"{client_of(notes)}, login = true"), **environ).problems == []


def test_authorization_params_reach_the_issuer(notes, log_in):
    assert log_in('authorization_params = { access_type = "offline" }') is None
    assert notes.asked[0]["access_type"] == "offline"


def test_authorization_params_cannot_replace_saysos_own(log_in):
    with pytest.raises(ConfigError, match="remove state from authorization_params"):
        log_in('authorization_params = { state = "fixed" }')


def test_the_setting_that_an_error_about_pkce_advises_works(notes, log_in):
    notes.metadata = {"code_challenge_methods_supported": []}
    assert log_in().endswith("set oauth.assume_pkce_support = true.")
    assert log_in("assume_pkce_support = true") is None


@pytest.mark.parametrize(("offered", "asked"), [(["offline_access"], "notes offline_access"), ([], "notes")])
def test_set_scopes_gain_offline_access_where_the_issuer_has_it(notes, log_in, offered, asked):
    notes.metadata = {"scopes_supported": offered}
    assert log_in('scopes = ["notes"]') is None
    assert notes.asked[0]["scope"] == asked


def test_a_sign_in_stored_by_release_1_1_0_still_gives_its_token(settings_for, environ):
    stored = json.loads(Path(__file__).with_name("sign_in_of_1.1.0.json").read_text())
    toml = f'[mcp.notes]\nurl = "{stored["url"]}"\noauth = {{ scopes = ["notes"] }}'
    settings = settings_for(toml, **environ)
    with closing(Database.of(settings)) as db, db.write() as tx:
        for row in stored["oauth_entries"]:
            tx.insert(OAuthEntry(**row))
    with closing(OAuthClient(mcp_service("notes", settings.config), settings)) as client:
        assert background.submit(client.auth.get_access_token()).result() == "example-access-token"
