"""Outside calls over HTTP: the same gate, safe retries, and limits that protect the approvers."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa
from jsonschema import Draft202012Validator
from pydantic import BaseModel

from sayso import tool
from sayso.audit.integrity.verify import verify
from sayso.base.refusals import Refused
from sayso.ledger.retention import erase_older_than
from sayso.runs.drivers.outside.calls import withdraw
from sayso.runs.ending import end_run
from sayso.service.gateway import Gateway
from sayso.store.database import DatabaseUnavailable
from sayso.store.states import Resolution
from sayso.store.tables import proposals, runs
from sayso_api.guard import MAX_BODY, Rates
from sayso_api.routes import routes
from sayso_testing.api import API
from sayso_testing.model_server import Calls
from sayso_testing.office import email, lookup, refund
from sayso_testing.team import ADMIN, ANN, BOB, CAT, on_both_databases
from sayso_testing.waiting import until

EDITABLE = '[[rules]]\ntools = ["*"]\naction = "approve"\neditable = true\n'


def script(*calls):
    return "run_script", {"code": f"for each in {calls!r}: print(call(*each)['ok'])"}


def age(team, column, seconds):
    with team.db.write() as tx:
        tx.execute(sa.update(column.table).values({column: column - seconds}))


def error(response):
    return response.status_code, response.json()["error"]["code"]


@pytest.mark.smoke
@on_both_databases
def test_an_approved_call_runs_once_after_its_client_and_the_api_have_gone(team, api, office, start):
    ci = start()
    run = ci.start(*email("xena"))
    card = run.card()
    assert ci.get(f"/v1/calls/{run.id}").json() == {"id": run.id, "status": "pending"}
    api.close()
    team.approve(card)
    assert run.outcomes() == ["ok"]
    with type(ci)(team, api.start().url, ci.secret) as back:
        assert back.outcome(run) == back.call(*email("xena")) == {"ok": True, "result": {"id": "m1"}}
    assert office.emailed == ["xena"]
    assert verify(team.db).intact


def test_a_call_that_ends_within_the_hold_is_answered_in_one_request(start):
    response = start('[api]\nlisten = "127.0.0.1:0"\nhold = "60s"\n').send_call(*lookup("a"))
    assert (response.status_code, response.json()["outcome"]) == (200, {"ok": True, "result": "a"})


def test_cancelling_between_a_writes_result_and_the_end_of_its_run_loses_nothing(start, monkeypatch):
    def cancel_then_end(ledger, *how, **words):
        withdraw(ledger, "Too late.")
        end_run(ledger, *how, **words)

    monkeypatch.setattr("sayso.runs.drivers.outside.driver.end_run", cancel_then_end)
    run = start().start(*refund(1, 5))
    assert (run.outcomes(), run.events("run.cancelled"), run.row.state) == (["ok"], [], "done")


def test_a_run_ends_when_a_freeze_stops_its_writes_second_attempt(team, start):
    @tool(scope="write", idempotent=True)
    def charge() -> None:
        """Charge a card."""
        team.service.on_call.freeze("*", ADMIN)
        raise ConnectionError("The connection dropped.")

    run = start('[[rules]]\ntools = ["charge"]\naction = "allow"\n', tools=[charge]).start("charge", {})
    assert run.outcomes() == ["outcome_unknown"]
    assert (run.row.state, run.row.crashes, run.calls()[0].attempts) == ("done", 0, 1)


def test_a_loop_in_a_script_gets_one_card(team, office, start):
    ci = start()
    run = ci.start(*(loop := script(email("a"), email("b"), email("c"))))
    card = run.card()
    assert ci.start(*loop).id == run.id
    team.approve(card)
    writes = {"ending": "done", "counts": {"ran": 3}, "by_tool": {"send_email": {"ran": 3}}, "not_run": []}
    assert ci.outcome(run) == ci.call(*loop) == {"ok": True, "result": "True\nTrue\nTrue\n", "writes": writes}
    assert (len(run.cards()), office.emailed) == (1, ["a", "b", "c"])


def test_a_caller_is_told_what_a_tool_returns_and_its_chained_writes_share_a_card(team, office, start):
    class Issue(BaseModel):
        url: str

    @tool(scope="write")
    def create_issue() -> Issue:
        """File one."""
        return Issue(url="issues/1")

    ci = start(tools=[create_issue])
    described = {tool["name"]: tool["description"] for tool in ci.get("/v1/tools").json()["tools"]}
    assert "url" in described["create_issue"]
    code = "url = call('create_issue', {})['result']['url']\ncall('send_email', {'to': 'a', 'body': url})"
    team.approve((run := ci.start("run_script", {"code": code})).card())
    assert (ci.code(run), office.done) == ("ok", [("send_email", "a", "issues/1")])


@on_both_databases
def test_repeats_of_a_write_join_it_however_they_are_spelt_and_timed(team, office, start):
    ci = start()
    spellings = [{"to": "a"}, {"to": "a", "body": "Hello"}, {"body": "Hello", "to": "a"}] * 2
    with ThreadPoolExecutor(6) as pool:
        started = list(pool.map(lambda arguments: ci.start("send_email", arguments), spellings))
    assert len({run.id for run in started}) == 1
    team.approve(started[0].card())
    assert ci.code(started[0]) == "ok"
    again = ci.send_call(*email("a")).json()
    assert (again["id"], again["repeat"], office.emailed) == (started[0].id, True, ["a"])


def test_a_retry_is_still_known_after_a_deploy_has_changed_the_tools_defaults(team, start):
    def version(default):
        @tool(scope="write")
        def restart(name: str, grace: int = default) -> None:
            """Restart a service."""

        return restart

    ci = start(tools=[version(10)])
    done, waiting = (ci.start("restart", {"name": name}) for name in "ab")
    team.approve(done.card())
    assert ci.code(done) == "ok"
    team.start(API, tools=[version(20)])
    until(lambda: '"default":20' in ci.get("/v1/tools").text, "the new tool to be published")
    assert [ci.start("restart", {"name": name}).id for name in "ab"] == [done.id, waiting.id]


def test_only_what_may_have_changed_something_is_remembered_and_not_for_long(team, api, start):
    ci = start()

    def is_remembered(call, by=ci):
        ci.outcome(first := ci.start(*call))
        by.outcome(second := by.start(*call))
        return first.id == second.id

    assert all(map(is_remembered, [refund(1, 5), email("flaky"), script(refund(2, 5))]))
    assert not any(map(is_remembered, [lookup("a"), email("bounce"), script(lookup("a"))]))
    assert not is_remembered(refund(1, 5), by=api.caller("other"))
    earlier = ci.start(*refund(1, 5))
    age(team, runs.c.ended_at, 601)
    assert ci.start(*refund(1, 5)).id != earlier.id


def test_a_key_names_exactly_one_call(team, office, start):
    ci = start()
    ci.outcome(first := ci.start(*refund(1, 5), key="a"))
    age(team, runs.c.ended_at, 86_400)
    assert ci.start("refund", {"amount": 5.0, "order": 1}, key="a").id == first.id
    for other in (refund(1, 6), lookup("a")):
        assert error(ci.send_call(*other, key="a")) == (409, "duplicate_call")
    assert ci.call(*refund(1, 5), key="b")["ok"]
    assert ci.call(*refund(1, 5), key="c")["ok"]
    erase_older_than(team.db, 3600)
    assert error(ci.send_call(*refund(1, 5), key="a")) == (410, "not_found")
    assert office.done == [("refund", 1, 5)] * 3


@on_both_databases
def test_a_declined_call_brings_no_new_card_by_any_route_until_some_time_has_passed(team, start):
    ci = start()
    declined = ci.start(*email("a"))
    team.decline(declined.card(), reason="Not her")
    assert "Not her" in ci.outcome(declined)["error"]["message"]
    assert ci.start(*email("a")).id == declined.id
    for run in (ci.start(*email("a"), key="new"), ci.start(*script(email("a", body="Hello")))):
        assert (run.outcomes(), run.cards()) == (["duplicate_call"], [])
    age(team, proposals.c.decided_at, 601)
    age(team, runs.c.ended_at, 601)
    assert ci.start(*email("a")).card()


@on_both_databases
def test_a_deploy_does_not_bring_a_tokens_declined_call_back(team, start):
    @tool(scope="write")
    def send_email(to: str, body: str = "Hi", urgent: bool = False) -> None:
        """Send one email."""

    ci = start()
    team.decline((declined := ci.start(*email("a"))).card())
    declined.ended()
    team.start(API, tools=[send_email])
    assert ci.start(*email("a"), key="new").outcomes() == ["duplicate_call"]
    assert ci.start(*email("b")).card()


@pytest.mark.parametrize(("rules", "editable"), [("", False), (EDITABLE, True)])
def test_a_tokens_card_is_editable_only_if_its_rule_says_so(team, start, rules, editable):
    (item,) = start(rules).start(*email("a")).card().items
    assert item.tallies[0].requirement.editable == editable
    assert (team.try_edit(item, to="b") is None) == editable


def test_cancelling_withdraws_a_waiting_call_and_says_what_a_script_had_done(team, office, start):
    ci = start()
    for call, writes in ((email("a"), None), (script(refund(1, 5), email("b")), {"ran": 1, "stopped": 1})):
        card = (run := ci.start(*call)).card()
        outcome = ci.delete(f"/v1/calls/{run.id}").json()["outcome"]
        assert outcome["error"]["code"] == "cancelled"
        assert outcome.get("writes", {}).get("counts") == writes
        assert ci.delete(f"/v1/calls/{run.id}").json()["outcome"] == outcome
        assert isinstance(team.click(card), Refused)
    assert office.emailed == []


def test_cancelling_a_write_that_has_begun_does_not_lose_its_outcome(team, start):
    begun, go_on = threading.Event(), threading.Event()

    @tool(scope="write")
    def slow() -> bool:
        """Takes its time."""
        begun.set()
        return go_on.wait(60)

    ci = start(tools=[slow])
    team.approve((run := ci.start("slow", {})).card())
    until(begun.is_set)
    assert ci.delete(f"/v1/calls/{run.id}").status_code == 202
    go_on.set()
    assert ci.outcome(run) == {"ok": True, "result": True}


def test_a_looping_caller_cannot_flood_the_approvers_or_lock_its_person_out(team, api, start):
    ci = start("[limits]\ntoken_open_calls = 2\ntoken_approvals = 3\nuser_runs = 1\n")
    first, second = ci.start(*email("a")), ci.start(*email("b"))
    assert error(refused := ci.send_call(*email("c"))) == (429, "token_limit")
    assert refused.headers["Retry-After"]
    assert ci.start(*email("a")).id == first.id
    assert team.ask().ended().answer == "Done."
    for run in (first, second):
        run.card()
        ci.delete(f"/v1/calls/{run.id}")
    assert ci.start(*email("c")).card()
    assert ci.code(ci.start(*email("d"))) == "approval_limit"
    assert ci.call(*refund(1, 5))["ok"]
    assert api.caller("other").start(*email("d")).card()
    age(team, runs.c.created_at, 3601)
    assert ci.start(*email("d")).card()


def test_cards_that_follow_an_unknown_outcome_count_towards_a_tokens_limit(start):
    ci = start("[limits]\ntoken_approvals = 1\n")
    first, second = (script(email("flaky", body=body), email("bounce", body=body)) for body in "ab")
    assert ci.start(*first).card()
    assert ci.start(*second).outcomes() == ["outcome_unknown", "approval_limit"]


def test_a_caller_learns_its_calls_id_though_the_database_fails_once_it_is_stored(start, monkeypatch):
    def away(*_):
        raise DatabaseUnavailable("It is restarting.")

    monkeypatch.setattr(Gateway, "outcome", away)
    assert start().start(*email("a")).card()


def test_each_token_has_a_rate_of_its_own(api, start):
    ci = start("[limits]\ntoken_rate = 1\n")
    assert ci.get("/v1/tools").status_code == 200
    assert error(ci.get("/v1/tools")) == error(ci.post("/mcp")) == (429, "token_limit")
    assert api.caller("other").get("/v1/tools").status_code == 200


def test_a_minutes_allowance_may_go_at_once_and_then_comes_back_evenly():
    rates = Rates()
    waits = [rates.take("a", 3, now) for now in (0, 0, 0, 0, 15, 20, 20, 500, 500, 500, 500)]
    assert waits == [0, 0, 0, 20, 5, 0, 20, 0, 0, 0, 20]


def test_request_approval_is_for_tokens_alone_and_cannot_be_edited(team, start):
    ci, ask = start(), ("request_approval", {"text": "Deploy 1.2"})
    card = (run := ci.start(*ask)).card()
    assert isinstance(team.try_edit(card.items[0], text="Deploy 1.1"), Refused)
    assert isinstance(team.click(card, CAT), Refused)
    team.approve(card, ANN)
    assert ci.outcome(run) == {"ok": True, "result": "Approved."}
    assert team.ask(Calls(ask)).outcomes() == ["unknown_tool"]


def test_an_ask_is_not_approved_in_other_words_where_a_plugin_has_its_name(team, start):
    @tool(scope="write")
    def request_approval(text: str) -> None:
        """A plugin's, whose schema lets the card be edited."""

    ci = start(EDITABLE, tools=[request_approval])
    card = (run := ci.start("request_approval", {"text": "Deploy 1.2"})).card()
    team.edit(card.items[0], text="Deploy 1.1")

    def approve_until_it_ends():
        """The edit was checked against another tool, so the worker asks again, before or after a click."""
        if card := run.waiting_card():
            team.click(card, BOB)
        return run.row.ended_at

    until(approve_until_it_ends, "the call to end")
    assert ci.code(run) == "declined"


def test_every_answer_fits_the_description_and_every_error_is_json(start):
    ci = start()
    document = ci.get("/openapi.json", headers={"Authorization": ""}).json()
    described = {(path, verb.upper()) for path, item in document["paths"].items() for verb in item}
    served = {(route.path, verb) for route in routes(None) for verb in route.methods - {"HEAD"}}
    assert served - described == {("/openapi.json", "GET")}

    def check(response, schema):
        Draft202012Validator(document | {"$ref": f"#/components/schemas/{schema}"}).validate(response.json())

    check(ci.get("/v1/tools"), "Tools")
    check(ci.send_call(*email("a")), "Pending")
    for call in (lookup("a"), email("bounce"), ("\0\n", {}), ("lookup", None)):
        check(ci.get(f"/v1/calls/{ci.start(*call).id}?wait=60"), "Done")
    too_large = json.dumps({"tool": "lookup", "arguments": {"key": "x" * MAX_BODY}}).encode()
    bodies = [b"", b"{", b"[]", b"\xff", b"[" * 9999, b'{"tool": 5}', b'{"tool": "lookup", "args": {}}']
    for status, response in [
        *((400, ci.post("/v1/calls", content=body)) for body in bodies),
        *((400, ci.send_call(*lookup("a"), key=key)) for key in ("", "k" * 256)),
        *((400, ci.get(f"/v1/calls/x?wait={wait}")) for wait in ("soon", "nan", -1, 61)),
        *((401, ci.get("/v1/tools", headers={"Authorization": each})) for each in ("", "Bearer x", "Basic")),
        *((404, ci.get(path)) for path in ("/", "/v1/calls/x%00", "/v1/calls/run_0000000000000000")),
        (405, ci.put("/v1/calls")),
        *((413, ci.post(path, content=iter([too_large]))) for path in ("/v1/calls", "/mcp")),
    ]:
        assert response.status_code == status, response.text
        check(response, "Failure")
    assert ci.get("/healthz", headers={"Authorization": ""}).text == "ok\n"


def closed_as(team, ci, found, call):
    (run := ci.start(*call)).ended()
    assert not team.service.on_call.resolve(run.calls()[-1].id, ADMIN, found)
    return run


@on_both_databases
def test_a_retry_succeeds_once_a_person_has_found_that_the_call_happened(team, office, start):
    closed_as(team, ci := start(), Resolution.HAPPENED, email("flaky"))
    assert (ci.call(*email("flaky"))["ok"], office.emailed) == (True, ["flaky"])


def test_a_retry_is_a_new_call_once_a_person_has_found_that_the_call_did_not_happen(team, start):
    run = closed_as(team, ci := start(), Resolution.DID_NOT_HAPPEN, email("flaky"))
    assert ci.code(run) == "tool_failed"
    assert ci.start(*email("flaky")).id != run.id


def test_a_scripts_report_follows_what_a_person_has_found(team, start):
    run = closed_as(team, ci := start(), Resolution.HAPPENED, script(email("flaky")))
    assert ci.outcome(run)["writes"]["ending"] == "done"


def test_over_mcp_a_script_whose_write_failed_is_an_error(start):
    ci = start('[api]\nlisten = "127.0.0.1:0"\nhold = "60s"\n')
    name, arguments = script(refund(1, 5), email("bounce"))
    call = {
        "jsonrpc": "2.0",
        "id": 1,
        "method": "tools/call",
        "params": {"name": name, "arguments": arguments},
    }
    result = ci.post("/mcp", json=call, headers={"Accept": "application/json, text/event-stream"}).json()[
        "result"
    ]
    assert (result["isError"], result["structuredContent"]["outcome"]["writes"]["ending"]) == (
        True,
        "partly_done",
    )
