"""Each person's own sign-in, against oidc-provider, Gitea, and an MCP server."""

import json
import re
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import httpx2
import pytest
import sqlalchemy as sa

from sayso import Context
from sayso.audit.undos import UndoPlan
from sayso.config import ConfigError
from sayso.gate import sign_ins
from sayso.gate.sign_ins import wake_connected
from sayso.service.accounts import AccountProblem, Accounts
from sayso.service.login import sign_in
from sayso.store.states import Standing
from sayso.store.tables import Person, SignInWait, events, inbox, oauth_entries, payloads
from sayso.tools.http import sending
from sayso.tools.oauth.personal import PersonalAccounts
from sayso.tools.registry import Registry
from sayso.worker.schedules import start_due
from sayso_testing.api import API, api  # noqa: F401
from sayso_testing.asgi import serving
from sayso_testing.browser import browser_page
from sayso_testing.gitea import PASSWORD
from sayso_testing.manual import Page
from sayso_testing.model_server import Calls
from sayso_testing.oauth_server import OAuthServer
from sayso_testing.playbooks import playbook, scheduled_runs, yearly_schedule_just_missed
from sayso_testing.screen import Screen
from sayso_testing.sign_in_server import SignInServer
from sayso_testing.team import ADMIN, BOB, CAT, RunHandle, on_both_databases, script
from sayso_testing.timed_undos import look
from sayso_testing.waiting import until

KEY = "an example key, of over 32 characters"
PASTE = "3. Paste that address here"
WHOAMI, SAVE, PING = Calls(("whoami", {})), Calls(("save", {})), Calls(("ping", {}))
FACT = '[facts.me]\ntools = ["ping"]\nread = "whoami"\nshow = { Who = "facts.me.body.sub" }\n'
UNDO = """
[tools.save]
undo = { tool = "save", arguments.n = "-1" }

[[rules]]
tools = ["save"]
action = "allow"
"""
TIMED = UNDO + 'undo_after = "4h"'


@pytest.fixture(autouse=True)
def key(team):
    team.environ["SAYSO_OAUTH_KEY"] = KEY


class Site:
    """Two tools that ask the provider whose token they carry."""

    def __init__(self, team, oidc):
        self.team, self.oidc = team, oidc
        self.service = f"http.{oidc.url.removeprefix('http://')}"
        self.logins = "logins." + re.sub(r"\W", "_", self.service)
        self.ping = f"""
            [http.ping]
            description = "Ping, with no account."
            method = "GET"
            url = "{oidc.url}/test/seen"
            scope = "write"
        """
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

    def start(self, toml=None):
        self.team.start(toml or self.toml)
        with self.team.db.write() as tx:
            for user, name in ((CAT, "cat"), (BOB, "bob")):
                tx.update(Person, {"id": user}, {"email": f"{name}@example.com"})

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
    site.start()
    return site


@pytest.fixture
def plain(team):
    """A service that does not say who has signed in."""
    with SignInServer.running() as server:
        team.start(server.toml)
        yield server


def connect_at(server, team, login):
    accounts = team.service.accounts
    accounts.finish(CAT, server.service, server.consent(accounts.start(CAT, server.service), login))


def waits_for_sign_in(run):
    def waits():
        with run.team.db.read() as tx:
            return tx.where(SignInWait, run_id=run.id)

    until(waits, "the run to wait for a sign-in")
    until(lambda: (row := run.row).waiting_for and not row.lease, "the run to park")


def bodies(run):
    run.ended()
    return [call.envelope["result"]["body"] for call in run.calls()]


def acted_as(run):
    return [body["sub"] for body in bodies(run)]


@on_both_databases
def test_a_run_waits_for_its_requesters_own_sign_in(team, site):
    site.connect(BOB, "bob")
    waits_for_sign_in(run := team.ask(WHOAMI))
    site.connect(CAT, "cat")
    assert acted_as(run) == ["cat"]


def test_the_sign_in_comes_before_the_card(team, site):
    waits_for_sign_in(run := team.ask(SAVE))
    assert run.cards() == []
    site.connect(CAT, "cat")
    team.approve(run.card())
    assert acted_as(run) == ["cat"]


def test_a_card_that_is_made_as_soon_as_the_tokens_are_stored_is_the_only_one(team, plain, monkeypatch):
    finish = PersonalAccounts.finish

    def finish_and_stall(*given):
        is_new = finish(*given)
        wake_connected(team.db)  # As the sweeper would.
        run.card()
        return is_new

    monkeypatch.setattr(PersonalAccounts, "finish", finish_and_stall)
    waits_for_sign_in(run := team.ask(SAVE))
    connect_at(plain, team, "cat")
    team.approve(run.card())
    until(lambda: run.row.ended_at or run.waiting_card(), "the run to end or to ask again")
    assert (plain.saved, len(run.cards())) == (["cat"], 1)


def test_a_card_that_is_made_just_before_new_tokens_replace_the_old_is_asked_again(team, plain, monkeypatch):
    admit, runs = Accounts._admit, []

    def admit_and_stall(*given):
        why_not = admit(*given)
        runs.append(team.ask(SAVE))
        runs[0].card()
        return why_not

    connect_at(plain, team, "cat")
    monkeypatch.setattr(Accounts, "_admit", admit_and_stall)
    connect_at(plain, team, "root")
    (run,) = runs
    team.approve(run.card())
    until(lambda: run.row.ended_at or run.waiting_card(), "the run to end or to ask again")
    assert (plain.saved, len(run.cards())) == ([], 2)


def test_a_later_step_of_a_script_asks_for_the_sign_in_before_the_first_card(team, site):
    site.start(site.toml + site.ping)
    waits_for_sign_in(run := team.ask(script('call("ping", {})\ncall("save", {})')))
    assert run.cards() == []
    site.connect(CAT, "cat")
    assert len(run.card().items) == 2


def test_a_fact_waits_for_the_sign_in_too(team, site):
    site.start(site.toml + site.ping + FACT)
    waits_for_sign_in(run := team.ask(PING))
    site.connect(CAT, "cat")
    assert run.card().items[0].facts.shown == {"Who": "cat"}


def test_an_approval_does_not_pass_to_facts_of_another_account(team, site):
    site.start(site.toml + site.ping + FACT.replace("body.sub", "body.email"))
    site.connect(CAT, "cat")
    first = (run := team.ask(PING)).card()
    site.connect(CAT, "cat-2")
    team.approve(first)
    until(lambda: len(run.cards()) == 2, "a second card")
    assert "another account" in run.card().items[0].asked_again


@pytest.mark.parametrize("tool", ["save", "ping"])
@pytest.mark.parametrize(
    "whom", ['when = "args.size() == 0"', f'when = "args.size() == 0"\nusers = ["{CAT}"]']
)
def test_a_call_that_the_rules_deny_asks_for_no_sign_in(team, site, tool, whom):
    site.start(f'{site.toml}{site.ping}{FACT}[[rules]]\ntools = ["{tool}"]\naction = "deny"\n{whom}')
    run = team.ask(Calls((tool, {})))
    assert run.outcomes() == ["not_permitted"]
    assert "denies this call" in run.calls()[0].envelope["error"]["message"]


def test_a_call_is_refused_when_nobody_signs_in(team, site, monkeypatch):
    monkeypatch.setattr(sign_ins, "PATIENCE", 0)
    assert team.ask(WHOAMI).outcomes() == ["not_permitted"]


def test_a_forwarded_link_connects_nobody(team, site):
    bobs_consent_to_cats_link = site.consent(CAT, "bob")
    with pytest.raises(AccountProblem, match="someone else's link"):
        team.service.accounts.finish(BOB, site.service, bobs_consent_to_cats_link)
    assert not site.is_connected(CAT)
    assert not site.is_connected(BOB)


@pytest.mark.parametrize("login", ["bob", "cat-unverified"])
def test_an_address_that_is_passed_on_connects_nobody(team, site, oidc, login):
    address = site.consent(CAT, login)
    for said in ("does not know to be you", "refused before"):
        with pytest.raises(AccountProblem, match=said):
            team.service.accounts.finish(CAT, site.service, address)
    assert not site.is_connected(CAT)
    assert not oidc.accepts(oidc.seen["tokens"][-2])


def test_a_link_that_asks_for_no_email_connects_nobody(team, site, oidc):
    link = httpx2.URL(team.service.accounts.start(CAT, site.service))
    address = oidc.consent(str(link.copy_set_param("scope", "openid offline_access")), "bob")
    with pytest.raises(AccountProblem, match="does not know to be you"):
        team.service.accounts.finish(CAT, site.service, address)


def test_a_refused_sign_in_leaves_the_earlier_one(team, site):
    site.connect(CAT, "cat")
    with pytest.raises(AccountProblem, match=re.escape(f"give it to {CAT} in [{site.logins}]")):
        site.connect(CAT, "bob")
    assert acted_as(team.ask(WHOAMI)) == ["cat"]


def test_the_login_that_an_admin_gives_decides_whose_an_account_is(team, site):
    site.start(f'{site.toml}[{site.logins}]\n{CAT} = "kitty"')
    with pytest.raises(AccountProblem, match="does not know to be you"):
        site.connect(CAT, "cat")
    site.connect(CAT, "kitty")
    assert acted_as(team.ask(WHOAMI)) == ["kitty"]


def saved(team, site, toml):
    site.start(site.toml + toml)
    site.connect(CAT, "cat")
    run = team.ask(SAVE, channel="D0CAT")
    assert acted_as(run) == ["cat"]
    return run


@pytest.mark.parametrize(("login", "undone_as"), [("cat", ["cat"]), ("cat-2", [])])
def test_only_the_account_that_made_a_write_undoes_it(team, site, login, undone_as):
    run = saved(team, site, UNDO)
    team.service.accounts.disconnect(CAT, site.service)
    site.connect(CAT, login)
    undoing = RunHandle(team, team.service.undos.start(run.id, CAT, "key").run_id)
    assert acted_as(undoing) == undone_as
    with team.db.read() as tx:
        left = UndoPlan.of(tx, undoing.row).left
    assert ["another account" in each.why for each in left] == ([] if undone_as else [True])


def test_a_timed_undo_waits_for_the_account_that_made_the_write(team, site, monkeypatch):
    run = saved(team, site, TIMED)
    team.service.accounts.disconnect(CAT, site.service)
    waits_for_sign_in(first := look(team, run, due_at=time.time()))
    site.connect(CAT, "cat-2")
    assert "ok" not in first.outcomes()
    assert team.service.undos.due(ADMIN)
    site.connect(CAT, "cat")
    monkeypatch.setattr("sayso.undo.timed.FIRST_RETRY", 0)
    assert acted_as(look(team, run)) == ["cat"]


def test_a_schedule_whose_users_sign_in_has_ended_waits_for_a_new_one(team, slack, site, oidc):
    section, backdate = yearly_schedule_just_missed(team, user=BOB)
    site.start(site.toml + playbook(team.folder, "call('whoami', {})") + section)
    site.connect(CAT, "cat")
    site.connect(BOB, "bob")
    oidc.stop()
    oidc.start()  # It has forgotten every token and client.
    slack.start_bot()
    backdate()
    start_due(team.core)
    (run,) = until(lambda: scheduled_runs(team), "the scheduled run")
    assert slack.message("needs your own account").channel == slack.dm(BOB)
    site.connect(BOB, "bob")
    assert run.outcomes()[-1] == "ok"
    assert run.calls()[-1].envelope["result"]["body"]["sub"] == "bob"


@pytest.mark.parametrize("leaves", [True, False])
def test_tokens_are_revoked_after_their_section_has_gone(team, site, oidc, leaves):
    token = site.connect(CAT, "cat")
    site.start(site.ping)
    accounts = team.service.accounts
    assert site.is_connected(CAT)
    if leaves:
        team.set_person(CAT, Standing.DEACTIVATED)
        accounts.disconnect_leavers()
    else:
        assert accounts.disconnect(CAT, site.service)
    assert (oidc.accepts(token), accounts.of(CAT)) == (False, [])
    site.start()
    assert not site.is_connected(CAT)


def start_as_openapi(team, site, path, more=""):
    operation = {"operationId": "me", "responses": {"200": {"description": "Who it is."}}}
    document = {
        "openapi": "3.0.0",
        "info": {"title": "A", "version": "1"},
        "paths": {"/me": {"get": operation}},
    }
    (team.folder / "a.json").write_text(json.dumps(document))
    site.service = "openapi.a"
    site.start(f"""
        [openapi.a]
        spec = "a.json"
        url = "{site.oidc.url}{path}"
        operations = ["me"]
        oauth = {{ per_person = true, issuer = "{site.oidc.url}", scopes = ["openid"]{more} }}
    """)


def test_tokens_are_revoked_after_their_sections_url_has_changed(team, site, oidc):
    start_as_openapi(team, site, "/v1")
    token = site.connect(CAT, "cat")
    start_as_openapi(team, site, "/v2")
    assert (team.service.accounts.disconnect(CAT, site.service), oidc.accepts(token)) == (True, False)


def test_tokens_are_deleted_and_truly_reported_after_the_clients_secret_has_gone(team, site, oidc):
    wanted = {
        "redirect_uris": ["http://127.0.0.1:8976/openapi.a"],
        "grant_types": ["authorization_code", "refresh_token"],
    }
    client = httpx2.post(f"{oidc.url}/reg", json=wanted).json()
    more = f', client_id = "{client["client_id"]}", client_secret_env = "A_SECRET"'
    team.environ["A_SECRET"] = client["client_secret"]
    start_as_openapi(team, site, "", more)
    token = site.connect(CAT, "cat")
    del team.environ["A_SECRET"]
    site.start(site.ping)
    revoked = team.service.accounts.disconnect(CAT, site.service)
    assert revoked == (not oidc.accepts(token))
    team.environ["A_SECRET"] = client["client_secret"]
    start_as_openapi(team, site, "", more)
    assert not site.is_connected(CAT)


def test_admins_hear_at_once_that_a_leavers_timed_undo_has_no_account(team, slack, site):
    run = saved(team, site, TIMED)
    team.set_person(CAT, Standing.DEACTIVATED)
    team.service.accounts.disconnect_leavers()
    assert "ok" not in look(team, run, due_at=time.time()).outcomes()
    look(team, run)
    slack.start_bot()
    assert "Do it by hand" in slack.message("has left", slack.dm(ADMIN)).plain
    assert team.service.undos.due(ADMIN)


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
            assert [each["body"]["sub"] for each in results] == ["cat"] * 2
    assert oidc.seen["refreshes"] == before + 2


def test_a_sign_in_that_ends_during_a_wait_pauses_the_run(team, site, oidc):
    site.connect(CAT, "cat")
    card = (run := team.ask(SAVE)).card()
    oidc.stop()
    oidc.start()  # It has forgotten every token and client.
    team.approve(card)
    waits_for_sign_in(run)
    site.connect(CAT, "cat")
    assert (acted_as(run), len(run.cards())) == (["cat"], 1)


def test_an_approval_does_not_pass_to_an_account_that_was_connected_after_the_card(team, site):
    site.connect(CAT, "cat")
    first = (run := team.ask(script('call_each("save", [{"n": 1}, {"n": 2}])'))).card()
    site.connect(CAT, "cat-2")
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
    assert acted_as(run) == ["cat"]


def test_a_write_is_not_tried_again_as_an_account_that_was_connected_since(team, site, monkeypatch):
    site.start(site.toml.replace('scope = "write"', 'scope = "write"\nidempotent = true'))
    site.connect(CAT, "cat")
    sent = []

    def break_off(*request):
        sent.append(request)
        site.connect(CAT, "cat-2")
        raise ConnectionError("The connection broke.")

    monkeypatch.setattr(sending, "exchange", break_off)
    team.approve((run := team.ask(SAVE)).card())
    assert (run.outcomes(), len(sent)) == (["outcome_unknown"], 1)


def test_a_tokens_call_asks_its_person_to_sign_in(team, slack, api, oidc):  # noqa: F811
    site = Site(team, oidc)
    site.start(site.toml + API)
    slack.start_bot()
    caller = api.start().caller()
    run = caller.start("whoami", {})
    assert slack.message("needs your own account").channel == slack.dm(CAT)
    site.connect(CAT, "cat")
    assert caller.outcome(run)["result"]["body"]["sub"] == "cat"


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
    site.start(site.toml.replace("/me", "/test/seen"))
    before = len(oidc.seen["tokens"])
    site.connect(CAT, "cat")
    [body] = bodies(team.ask(WHOAMI))
    assert body["tokens"][before:] == [f"[secret {site.service} {CAT}]"] * 2
    with team.db.read() as tx:
        tables = (oauth_entries, payloads, events, inbox)
        stored = repr([tx.execute(sa.select(table)).all() for table in tables])
    assert not [token for token in oidc.seen["tokens"][before:] if token in stored]


@pytest.mark.parametrize("width", [1440, 390])
def test_a_person_signs_in_from_a_dm_in_chromium(team, slack, site, oidc, width):
    slack.start_bot()
    waits_for_sign_in(run := team.ask(WHOAMI))
    with browser_page(width) as page:
        screen = Screen(page, slack)
        page.goto(f"{slack.url}?user={CAT}&channel=C0SUPPORT")
        screen.shows(page.locator("body"), "must connect their own account", f"sign-in-thread-{width}")
        page.goto(f"{slack.url}?user={CAT}&channel={slack.dm(CAT)}")
        screen.shows(screen.card, "needs your own account", f"sign-in-dm-{width}")
        screen.press(screen.card, "Connect")
        screen.modal.get_by_label(PASTE).fill("hello")
        screen.press(screen.modal, "Connect")
        screen.shows(screen.modal, "That is not the address", f"sign-in-window-{width}")
        for login, said in (("bob", "nothing was connected"), ("cat", "is connected")):
            link = screen.modal.get_by_role("link").get_attribute("href")
            screen.modal.get_by_label(PASTE).fill(oidc.consent(link, login))
            screen.press(screen.modal, "Connect")
            screen.shows(screen.modal, said, f"sign-in-as-{login}-{width}")
        screen.modal.get_by_role("button", name="Close").last.click()
        screen.shows(page.locator("body"), "no longer waiting for you", f"sign-in-done-{width}")
        assert not page.get_by_role("button", name="Connect", exact=True).count()
    assert acted_as(run) == ["cat"]


def consent_at_gitea(gitea, link, login):
    def fields(page):
        return dict(re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', page.text))

    with httpx2.Client(base_url=gitea.url, timeout=60) as browser:
        form = fields(browser.get("/user/login")) | {"user_name": login, "password": PASSWORD}
        browser.post("/user/login", data=form)
        if not (grant := browser.get(link)).is_redirect:  # Gitea may remember an earlier consent.
            grant = browser.post("/login/oauth/grant", data=fields(grant) | {"granted": "true"})
    return grant.headers["location"]


def test_two_people_ask_gitea_the_same_and_each_sees_only_their_own(team, gitea):
    logins = {CAT: gitea.new_user("cat"), BOB: gitea.new_user("bob")}
    gitea.new_repository(logins[CAT], "salaries")
    app = {"name": "Sayso", "redirect_uris": ["http://127.0.0.1:8976/openapi.gitea"]}
    client_id = gitea.api("POST", "/user/applications/oauth2", json=app)["client_id"]
    section = Page("how-to/act-as-the-requester.md").block("per_person")
    ours = {'"sayso"': f'"{client_id}"', "gitea.json": gitea.document, "https://git.example.com": gitea.url}
    for example, value in ours.items():
        section = section.replace(example, str(value))
    team.start(f'{section}[logins.gitea]\n{BOB} = "{logins[BOB].login}"')
    accounts, outcomes = team.service.accounts, {}
    with team.db.write() as tx:
        tx.update(Person, {"id": CAT}, {"email": f"{logins[CAT].login}@example.com"})
    passed_on = consent_at_gitea(gitea, accounts.start(BOB, "openapi.gitea"), logins[CAT].login)
    with pytest.raises(AccountProblem, match=f"was as {logins[CAT].login}"):
        accounts.finish(BOB, "openapi.gitea", passed_on)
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


def test_a_sign_in_that_its_issuer_does_not_name_is_on_record_as_unverified(team):
    notes = OAuthServer()
    with serving(notes.app):
        team.configure(f'[mcp.notes]\nurl = "{notes.url}/mcp"\noauth = {{ per_person = true }}')
        accounts = team.service.accounts
        accounts.finish(CAT, "mcp.notes", httpx2.get(accounts.start(CAT, "mcp.notes")).headers["location"])
    with team.db.read() as tx:
        data = tx.execute(sa.select(events.c.data).where(events.c.kind == "account.connected")).scalar_one()
    assert json.loads(data)["verified"] is False


@pytest.mark.parametrize(
    "more", ["oauth = { per_person = true }", 'oauth = { issuer = "https://example.com" }']
)
def test_an_apis_oauth_must_be_per_person_with_an_issuer(team, more):
    with pytest.raises(ConfigError, match="needs per_person = true, and issuer"):
        team.configure(
            f'[openapi.a]\nspec = "a.json"\nurl = "https://example.com"\noperations = ["*"]\n{more}'
        )
