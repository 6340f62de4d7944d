"""A token is its person, with no more than they may do now, until it is revoked or expires."""

import pytest
import sqlalchemy as sa

from sayso.base.refusals import Refused
from sayso.runs.drivers.outside.tokens import cancel_calls_of_stopped
from sayso.store.tables import Token, tokens
from sayso_testing.office import email, lookup, refund
from sayso_testing.playbooks import do, playbook
from sayso_testing.team import ANN, BOB, CAT, on_both_databases


def names(caller):
    return [tool["name"] for tool in caller.get("/v1/tools").json()["tools"]]


def parked_card(run):
    """Until it has parked, the gate itself may notice a stopped token, and refuse the call."""
    run.parked()
    return run.card()


def test_a_secret_is_stored_nowhere(team, start):
    ci = start()
    assert ci.call(*lookup("a"))["ok"]
    stored = b"".join(path.read_bytes() for path in team.folder.glob("sayso.db*"))
    assert b"token.created" in stored
    assert ci.secret.removeprefix("sayso_").encode() not in stored


def test_a_token_reaches_only_its_tools_even_from_a_script(api, office, start):
    assert names(start()) == [
        "lookup",
        "send_email",
        "refund",
        "run_script",
        "request_approval",
        "agent_action",
    ]
    reader = api.caller("reader", tools=["look*"])
    assert names(reader) == ["lookup", "run_script"]
    for call in (
        refund(1, 5),
        ("run_script", {"code": f"call{refund(1, 5)}"}),
        ("request_approval", {"text": "Deploy"}),
        ("ask_user", {"question": "Why?"}),
    ):
        assert reader.start(*call).outcomes() == ["unknown_tool"]
    assert office.done == []


def test_a_token_reaches_only_its_own_calls(team, api, start):
    run = start().start(*email("a"))
    other = api.caller("other")
    for id in (run.id, team.ask().id):
        assert other.get(f"/v1/calls/{id}").status_code == other.delete(f"/v1/calls/{id}").status_code == 404
    assert run.card()


@on_both_databases
def test_revoking_stops_a_token_and_its_waiting_calls_and_frees_its_name(team, api, office, start):
    ci = start()
    card = parked_card(run := ci.start(*email("a"), key="k"))
    assert team.service.gateway.revoke_token("ci", actor="cli:test") == 1
    assert (refused := ci.get("/v1/tools")).status_code == 401
    assert "revoked" in refused.text
    assert isinstance(team.click(card), Refused)
    assert (run.outcomes(), office.done) == (["cancelled"], [])
    successor = api.caller("ci")
    assert successor.code(run) == "cancelled"
    assert successor.start(*email("a"), key="k").id != run.id


def test_revoking_counts_a_call_that_a_worker_cancelled_first(team, start, monkeypatch):
    def after_a_worker(db):
        cancel_calls_of_stopped(team.db)
        return cancel_calls_of_stopped(db)

    parked_card(start().start(*email("a")))
    monkeypatch.setattr("sayso.runs.drivers.outside.tokens.cancel_calls_of_stopped", after_a_worker)
    assert team.service.gateway.revoke_token("ci", actor="cli:test") == 1


@pytest.mark.parametrize("swept", [True, False])
def test_a_call_does_not_outlive_its_token(team, office, start, swept):
    ci = start(f'[worker]\nlease = "{"5s" if swept else "1h"}"\n', lifetime=3600)
    card = parked_card(run := ci.start(*email("a")))
    with team.db.write() as tx:
        tx.execute(sa.update(tokens).values(expires_at=tokens.c.expires_at - 3600))
    assert ci.get("/v1/tools").status_code == 401
    if not swept:
        team.click(card)
    assert (run.outcomes(), office.done) == (["cancelled" if swept else "not_permitted"], [])


def test_a_token_has_its_persons_permissions_of_the_moment(team, office, start):
    ci = start()
    assert ci.call(*refund(1, 5))["ok"]
    team.configure('[[rules]]\ntools = ["refund"]\nusers = ["U0CAT"]\naction = "deny"\n')
    team.core.publish_policy("reload")
    assert "refund" not in names(ci)
    assert ci.code(ci.start(*refund(2, 5))) == "not_permitted"
    card = (run := ci.start(*email("a"))).card()
    team.set_person(CAT, "deactivated")
    assert ci.get("/v1/tools").status_code == 403
    team.click(card)
    assert (run.outcomes(), office.done) == (["not_permitted"], [("refund", 1, 5)])


def test_a_tokens_person_cannot_approve_its_calls(team, start):
    ci = start(user=ANN)
    card = (run := ci.start(*email("a"))).card()
    assert isinstance(team.click(card, ANN), Refused)
    team.approve(card, BOB)
    assert ci.code(run) == "ok"


def test_a_token_is_refused_a_name_or_a_person_that_would_mislead(team):
    team.configure()
    gateway = team.service.gateway
    assert isinstance(gateway.create_token("ci", CAT, actor="cli:test"), str)
    for name, user in [("ci", ANN), ("", CAT), ("<!here>", CAT), ("x", "U0GONE"), ("x", "U0NOBODY")]:
        assert isinstance(gateway.create_token(name, user, actor="cli:test"), Refused)
    with team.db.read() as tx:
        assert len(tx.where(Token)) == 1


def test_a_rule_can_name_a_token_and_no_token_can_pass_for_a_playbook(team, api, start):
    rule = (
        '[[rules]]\ntools = ["send_email"]\nwhen = "caller == \'ci\'"\naction = "allow"\nany_target = true\n'
    )
    ci, other = start(rule), api.caller("other")
    assert ci.call(*email("a"))["ok"]
    assert other.start(*email("a")).card()
    (team.folder / "chase.py").write_text("print(1)")
    team.configure('[playbooks.other]\nscript = "chase.py"\ndescription = "Chase."\n')
    team.core.publish_policy("reload")
    assert "playbook" in other.get("/v1/tools").json()["error"]["message"]


def test_a_token_and_a_playbook_never_get_the_rules_of_a_name_that_they_share(team, office, start):
    rule = '[[rules]]\ntools = ["send_email"]\nwhen = "caller == \'ci\'"\naction = "allow"\n'
    source = "call('send_email', {'to': 'a'})"
    run = start().start("run_script", {"code": f"call{refund(1, 50)}\n{source}"})
    card = run.card()
    team.configure(playbook(team.folder, source, name="ci") + rule)
    team.core.publish_policy("reload")
    team.click(card)
    assert (run.outcomes(), office.done) == (["not_permitted"] * 2, [])
    assert ("both named ci" in do(team, "ci").ended().reason, office.done) == (True, [])
    team.service.gateway.revoke_token("ci", actor="cli:test")
    assert do(team, "ci").outcomes() == ["ok"]


def test_a_tokens_target_is_asked_about_and_never_refused_for_its_limit(team, start):
    ci = start('[[rules]]\ntools = ["send_email"]\naction = "allow"\n[limits]\ntoken_approvals = 1\n')
    first = ci.start(*email("a"))
    first.card()
    second = ci.start(*email("b"))
    team.approve(second.card(), CAT)
    team.approve(first.card(), ANN)
    assert first.outcomes() == second.outcomes() == ["ok"]


def test_a_card_for_an_origin_leaves_a_tokens_limit_to_the_rules(team, start):
    rule = '[[rules]]\ntools = ["send_email"]\nwhen = "args.body == \'a\'"\naction = "allow"\n'
    ci = start(f"{rule}[limits]\ntoken_approvals = 1\n")
    assert ci.start(*email("a", body="a")).card()
    assert ci.start(*email("a", body="b")).card()
    assert ci.code(ci.start(*email("a", body="c"))) == "approval_limit"


def test_a_card_for_an_origin_does_not_take_its_run_past_a_tokens_limit(start):
    ci = start('[[rules]]\ntools = ["send_email"]\naction = "allow"\n[limits]\ntoken_approvals = 1\n')
    ci.start(*refund(1, 5000)).card()
    run = ci.start("run_script", {"code": f"call{email('a')}\ncall{refund(2, 5000)}"})
    assert (ci.code(run), run.cards()) == ("approval_limit", [])
