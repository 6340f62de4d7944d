"""Each person's own sign-in, against oidc-provider, Gitea, and an MCP server."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import httpx2
import pytest
import sqlalchemy as sa

from sayso import Context
from sayso.config import ConfigError
from sayso.gate import sign_ins
from sayso.service.accounts import AccountProblem
from sayso.service.login import sign_in
from sayso.store.states import Standing
from sayso.store.tables import Person, SignInWait, events, inbox, oauth_entries, payloads
from sayso.tools.http import sending
from sayso.tools.registry import Registry
from sayso_testing.api import API, api  # noqa: F401
from sayso_testing.asgi import serving
from sayso_testing.browser import browser_page
from sayso_testing.gitea import PASSWORD
from sayso_testing.model_server import Calls
from sayso_testing.oauth_server import OAuthServer
from sayso_testing.screen import Screen
from sayso_testing.team import BOB, CAT, on_both_databases, script
from sayso_testing.waiting import until

KEY = "an example key, of over 32 characters"
PASTE = "3. Paste that address here"
WHOAMI, SAVE = Calls(("whoami", {})), Calls(("save", {}))


@pytest.fixture(autouse=True)
def key(team):
    team.environ["SAYSO_OAUTH_KEY"] = KEY


class Site:
    """Two tools that ask the provider whose token they carry."""

    def __init__(self, team, oidc):
        self.team, self.oidc = team, oidc
        self.service = f"http.{oidc.url.removeprefix('http://')}"
        self.toml = "".join(
            f"""
            [http.{name}]
            description = "Say whose account this is."
            method = "GET"
            url = "{oidc.url}/me"
            scope = "{scope}"
            schema = {{ properties = {{ n = {{ type = "integer" }} }} }}
            oauth = {{ per_person = true, issuer = "{oidc.url}", scopes = ["openid"] }}
            """
            for name, scope in (("whoami", "read"), ("save", "write"))
        )

    def consent(self, user, login):
        return self.oidc.consent(self.team.service.accounts.start(user, self.service), login)

    def connect(self, user, login):
        self.team.service.accounts.finish(user, self.service, self.consent(user, login))
        return self.oidc.seen["tokens"][-2]

    def is_connected(self, user):
        return self.team.service.accounts.of(user)[0].connected


@pytest.fixture
def site(team, oidc):
    site = Site(team, oidc)
    team.start(site.toml)
    return site


def waits_for_sign_in(run):
    def waits():
        with run.team.db.read() as tx:
            return tx.where(SignInWait, run_id=run.id)

    until(waits, "the run to wait for a sign-in")
    until(lambda: (row := run.row).waiting_for and not row.lease, "the run to park")


def bodies(run):
    run.ended()
    return [call.envelope["result"]["body"] for call in run.calls()]


@on_both_databases
def test_a_run_waits_for_its_requesters_own_sign_in(team, site):
    site.connect(BOB, "bob")
    waits_for_sign_in(run := team.ask(WHOAMI))
    site.connect(CAT, "cat")
    assert bodies(run) == [{"sub": "cat"}]


def test_the_sign_in_comes_before_the_card(team, site):
    waits_for_sign_in(run := team.ask(SAVE))
    assert run.cards() == []
    site.connect(CAT, "cat")
    team.approve(run.card())
    assert bodies(run) == [{"sub": "cat"}]


def test_a_later_step_of_a_script_asks_for_the_sign_in_before_the_first_card(team, oidc):
    site = Site(team, oidc)
    shared = f'description = "Ping."\nmethod = "GET"\nurl = "{oidc.url}/test/seen"\nscope = "write"'
    team.start(f"{site.toml}\n[http.ping]\n{shared}")
    waits_for_sign_in(run := team.ask(script('call("ping", {})\ncall("save", {})')))
    assert run.cards() == []
    site.connect(CAT, "cat")
    assert len(run.card().items) == 2


def test_a_fact_waits_for_the_sign_in_too(team, oidc):
    site = Site(team, oidc)
    shared = f'description = "Ping."\nmethod = "GET"\nurl = "{oidc.url}/test/seen"\nscope = "write"'
    fact = '[facts.me]\ntools = ["ping"]\nread = "whoami"\nshow = { Who = "facts.me.body.sub" }'
    team.start(f"{site.toml}\n[http.ping]\n{shared}\n{fact}")
    waits_for_sign_in(run := team.ask(Calls(("ping", {}))))
    site.connect(CAT, "cat")
    assert run.card().items[0].facts.shown == {"Who": "cat"}


def test_a_call_is_refused_when_nobody_signs_in(team, site, monkeypatch):
    monkeypatch.setattr(sign_ins, "PATIENCE", 0)
    assert team.ask(WHOAMI).outcomes() == ["not_permitted"]


def test_a_forwarded_link_connects_nobody(team, site):
    bobs_consent_to_cats_link = site.consent(CAT, "bob")
    with pytest.raises(AccountProblem, match="someone else's link"):
        team.service.accounts.finish(BOB, site.service, bobs_consent_to_cats_link)
    assert not site.is_connected(CAT)
    assert not site.is_connected(BOB)


def test_a_used_address_does_not_undo_a_disconnection(team, site):
    accounts, address = team.service.accounts, site.consent(CAT, "cat")
    accounts.finish(CAT, site.service, address)
    accounts.disconnect(CAT, site.service)
    with pytest.raises(AccountProblem, match="used before"):
        accounts.finish(CAT, site.service, address)


@on_both_databases
def test_two_workers_rotate_a_refresh_token_once(team, site, oidc):
    site.connect(CAT, "cat")
    before = oidc.seen["refreshes"]
    with ExitStack() as stack, ThreadPoolExecutor() as threads:
        workers = [stack.enter_context(closing(Registry.load(team.core.settings))) for _ in range(2)]
        for _ in range(2):
            oidc.expire_access_tokens()
            results = threads.map(
                lambda each: each.find("whoami").invoke({}, Context("r", CAT, "k")), workers
            )
            assert [each["body"] for each in results] == [{"sub": "cat"}] * 2
    assert oidc.seen["refreshes"] == before + 2


def test_a_sign_in_that_ends_during_a_wait_pauses_the_run(team, site, oidc):
    site.connect(CAT, "cat")
    card = (run := team.ask(SAVE)).card()
    oidc.stop()
    oidc.start()  # It has forgotten every token and client.
    team.approve(card)
    waits_for_sign_in(run)
    site.connect(CAT, "cat")
    team.approve(run.card())
    assert bodies(run) == [{"sub": "cat"}]


def test_an_approval_does_not_pass_to_an_account_that_was_connected_after_the_card(team, site):
    site.connect(CAT, "cat")
    first = (run := team.ask(script('call_each("save", [{"n": 1}, {"n": 2}])'))).card()
    site.connect(CAT, "root")
    team.approve(first)
    until(lambda: len(run.cards()) == 2, "a second card")
    assert len(run.card().items) == 2
    team.decline(run.card())
    assert "ok" not in run.outcomes()[1:]


def test_a_new_name_in_slack_is_not_a_new_account(team, site):
    site.connect(CAT, "cat")
    card = (run := team.ask(SAVE)).card()
    with team.db.write() as tx:
        tx.update(Person, {"id": CAT}, {"name": "Ann"})
    team.approve(card)
    assert bodies(run) == [{"sub": "cat"}]


def test_a_write_is_not_tried_again_as_an_account_that_was_connected_since(team, site, monkeypatch):
    team.start(site.toml.replace('scope = "write"', 'scope = "write"\nidempotent = true'))
    site.connect(CAT, "cat")
    sent = []

    def break_off(*request):
        sent.append(request)
        site.connect(CAT, "root")
        raise ConnectionError("The connection broke.")

    monkeypatch.setattr(sending, "exchange", break_off)
    team.approve((run := team.ask(SAVE)).card())
    assert (run.outcomes(), len(sent)) == (["outcome_unknown"], 1)


def test_a_tokens_call_asks_its_person_to_sign_in(team, slack, api, oidc):  # noqa: F811
    site = Site(team, oidc)
    team.start(site.toml + API)
    slack.start_bot()
    caller = api.start().caller()
    run = caller.start("whoami", {})
    assert slack.message("needs your own account").channel == slack.dm(CAT)
    site.connect(CAT, "cat")
    assert caller.outcome(run)["result"]["body"] == {"sub": "cat"}


def test_a_decline_needs_no_sign_in(team, site):
    site.connect(CAT, "cat")
    card = (run := team.ask(SAVE)).card()
    team.service.accounts.disconnect(CAT, site.service)
    team.decline(card)
    assert run.outcomes() == ["declined"]


def test_leaving_revokes_only_that_persons_tokens(team, slack, site, oidc):
    cats, bobs = site.connect(CAT, "cat"), site.connect(BOB, "bob")
    assert {CAT, BOB} <= team.service.people.to_keep_current()
    team.set_person(CAT, Standing.DEACTIVATED)
    slack.start_bot()
    until(lambda: not oidc.accepts(cats), "the token to be revoked")
    assert oidc.accepts(bobs)


def test_disconnecting_in_slack_revokes_the_token(team, slack, site, oidc):
    token = site.connect(CAT, "cat")
    slack.start_bot()
    slack.command(CAT, "C0SUPPORT", "/sayso", "accounts")
    slack.click(CAT, slack.told(CAT, "is connected"), "sayso_disconnect_account")
    slack.told(CAT, "access there is revoked")
    assert not oidc.accepts(token)
    waits_for_sign_in(team.ask(WHOAMI))


def test_tokens_are_scrubbed_and_never_stored_in_the_clear(team, oidc):
    site = Site(team, oidc)
    team.start(site.toml.replace("/me", "/test/seen"))
    before = len(oidc.seen["tokens"])
    site.connect(CAT, "cat")
    [body] = bodies(team.ask(WHOAMI))
    assert body["tokens"][before:] == [f"[secret {site.service} {CAT}]"] * 2
    with team.db.read() as tx:
        tables = (oauth_entries, payloads, events, inbox)
        stored = repr([tx.execute(sa.select(table)).all() for table in tables])
    assert not [token for token in oidc.seen["tokens"][before:] if token in stored]


def test_a_person_signs_in_from_a_dm_in_chromium(team, slack, site, oidc):
    slack.start_bot()
    waits_for_sign_in(run := team.ask(WHOAMI))
    with browser_page() as page:
        screen = Screen(page, slack)
        page.goto(f"{slack.url}?user={CAT}&channel=C0SUPPORT")
        screen.shows(page.locator("body"), "must connect their own account", "sign-in-thread")
        page.goto(f"{slack.url}?user={CAT}&channel={slack.dm(CAT)}")
        screen.shows(screen.card, "needs your own account", "sign-in-dm")
        screen.press(screen.card, "Connect")
        screen.modal.get_by_label(PASTE).fill("hello")
        screen.press(screen.modal, "Connect")
        screen.shows(screen.modal, "That is not the address", "sign-in-window")
        link = screen.modal.get_by_role("link").get_attribute("href")
        screen.modal.get_by_label(PASTE).fill(oidc.consent(link, "cat"))
        screen.press(screen.modal, "Connect")
        screen.shows(screen.modal, "is connected", "sign-in-done")
    assert bodies(run) == [{"sub": "cat"}]


def consent_at_gitea(gitea, link, login):
    def fields(page):
        return dict(re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', page.text))

    with httpx2.Client(base_url=gitea.url, timeout=60) as browser:
        form = fields(browser.get("/user/login")) | {"user_name": login, "password": PASSWORD}
        browser.post("/user/login", data=form)
        grant = browser.post("/login/oauth/grant", data=fields(browser.get(link)) | {"granted": "true"})
    return grant.headers["location"]


def test_two_people_ask_gitea_the_same_and_each_sees_only_their_own(team, gitea):
    logins = {CAT: gitea.new_user("cat"), BOB: gitea.new_user("bob")}
    gitea.new_repository(logins[CAT], "salaries")
    app = {"name": "Sayso", "redirect_uris": ["http://127.0.0.1:8976/openapi.gitea"]}
    client_id = gitea.api("POST", "/user/applications/oauth2", json=app)["client_id"]
    team.start(f"""
        [openapi.gitea]
        spec = "{gitea.document}"
        url = "{gitea.api_url}"
        operations = ["repoGet"]
        reads = ["repoGet"]
        oauth = {{ per_person = true, client_id = "{client_id}", issuer = "{gitea.url}" }}
    """)
    accounts, outcomes = team.service.accounts, {}
    for user, account in logins.items():
        run = team.ask(Calls(("gitea_repoGet", {"owner": logins[CAT].login, "repo": "salaries"})), user=user)
        waits_for_sign_in(run)
        address = consent_at_gitea(gitea, accounts.start(user, "openapi.gitea"), account.login)
        accounts.finish(user, "openapi.gitea", address)
        outcomes[user] = run.outcomes()
    assert outcomes == {CAT: ["ok"], BOB: ["tool_failed"]}
    assert "answered 404" in run.calls()[0].envelope["error"]["message"]


def test_an_mcp_call_carries_its_requesters_token_and_never_the_installations(team):
    def browse(link):
        return httpx2.get(link).headers["location"]

    def connect():
        accounts = team.service.accounts
        accounts.finish(CAT, "mcp.notes", browse(accounts.start(CAT, "mcp.notes")))
        return notes.issued[-2]

    notes = OAuthServer()
    with serving(notes.app):
        toml = f'[mcp.notes]\nurl = "{notes.url}/mcp"\noauth = {{ per_person = true }}'
        team.configure(toml)
        assert sign_in(team.core.settings, "notes", 8976, browse, actor="cli:ann") is None
        team.start(toml)
        waits_for_sign_in(run := team.ask(Calls(("notes_add", {"text": "mine"}))))
        notes.access_tokens.remove(connect())
        notes.refresh_tokens.clear()
        team.approve(run.card())
        waits_for_sign_in(run)
        cats = connect()
        team.approve(run.card())
        assert run.outcomes() == ["ok"]
        team.stop()
    assert (notes.notes, notes.writers) == (["mine"], [f"Bearer {cats}"])


@pytest.mark.parametrize(
    "more", ["oauth = { per_person = true }", 'oauth = { issuer = "https://example.com" }']
)
def test_an_apis_oauth_must_be_per_person_with_an_issuer(team, more):
    with pytest.raises(ConfigError, match="needs per_person = true, and issuer"):
        team.configure(
            f'[openapi.a]\nspec = "a.json"\nurl = "https://example.com"\noperations = ["*"]\n{more}'
        )
