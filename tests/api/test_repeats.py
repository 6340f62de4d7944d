"""The same call from one token: a retry gets the first answer, and a call that is meant anew is made."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import httpx2
import pytest

from sayso.policy import tokens
from sayso.store.tables import Run
from sayso_api.calls import Calls
from sayso_testing.api import API
from sayso_testing.office import email, lookup, refund
from sayso_testing.team import ADMIN, DAN, on_both_databases
from sayso_testing.waiting import until

ASK = ("request_approval", {"text": "Deploy 1.2"})
NEW, OLD = refund(1, 2), refund(1, 1)
"""Two writes that a rule allows."""


def script(*calls):
    return "run_script", {"code": f"for each in {calls!r}: call(*each)"}


def over_mcp(ci, name, arguments, **options):
    params = {"name": name, "arguments": arguments}
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    answer = ci.post("/mcp", json=message, headers={"Accept": "application/json"}, **options)
    return answer.json()["result"]["structuredContent"]


def rotate(team, api, *identity, **terms):
    team.service.gateway.revoke_token("ci", actor="cli:test")
    return api.caller("ci", *identity, **terms)


@on_both_databases
def test_a_write_is_made_again_once_another_has_come_between(office, start):
    ci = start()
    assert all(ci.call(*call)["ok"] for call in (NEW, OLD, NEW, NEW))
    assert [amount for *_, amount in office.done] == [2, 1, 2]


def test_a_write_that_had_waited_for_its_approval_comes_between(team, office, start):
    ci = start()
    card = (waiting := ci.start(*refund(1, 50))).card()
    ci.call(*NEW)
    team.approve(card)
    ci.outcome(waiting)
    ci.call(*NEW)
    assert [amount for *_, amount in office.done] == [2, 50, 2]


def test_a_read_or_a_write_that_failed_does_not_come_between(start):
    ci = start()
    ci.outcome(first := ci.start(*NEW))
    assert [ci.call(*call)["ok"] for call in (lookup("a"), email("bounce"))] == [True, False]
    assert ci.start(*NEW).id == first.id


def test_a_caller_that_never_got_its_outcome_is_retrying_whatever_came_between(team, start):
    ci = start()
    team.approve((first := ci.start(*email("a"))).card())
    first.ended()
    ci.call(*OLD)
    assert ci.start(*email("a")).id == first.id


def test_an_uncollected_outcome_waits_for_its_retry_however_short_the_memory_of_repeats(team, start):
    ci = start('[limits]\ntoken_repeats = "1s"\n')
    team.approve((first := ci.start(*email("a"))).card())
    first.ended()
    with team.db.write() as tx:
        tx.update(Run, {"id": first.id}, {"ended_at": time.time() - 120})
    assert [ci.start(*email("a")).id == first.id for _ in range(2)] == [True, False]


def test_a_write_that_may_have_run_is_not_made_again_after_another(office, start):
    ci = start()
    assert [ci.call(*call)["ok"] for call in (email("flaky"), OLD, email("flaky"))] == [False, True, False]
    assert office.emailed == ["flaky"]


def test_a_tokens_script_makes_a_write_again_after_another(start):
    assert start().start(*script(NEW, OLD, NEW, NEW)).outcomes() == ["ok", "ok", "ok", "duplicate_call"]


def test_a_declined_write_stays_declined_after_another_write(team, start):
    ci = start()
    team.decline((run := ci.start(*email("a"))).card())
    assert (ci.code(run), ci.code(ci.start(*OLD))) == ("declined", "ok")
    assert ci.code(ci.start(*email("a"))) == "duplicate_call"


def test_a_declined_write_stays_declined_when_a_rule_comes_to_allow_it(team, office, start):
    ci = start()
    team.decline((run := ci.start(*email("a"))).card())
    run.ended()
    team.start(API + '[[rules]]\ntools = ["send_email"]\naction = "allow"\n')
    assert (ci.code(ci.start(*email("a"), key="new")), office.emailed) == ("duplicate_call", [])


def approved(team, ci, **options):
    team.approve((run := ci.start(*ASK, **options)).card())
    run.ended()
    return run


def test_an_approval_that_was_collected_is_asked_for_again(team, start):
    ci = start()
    assert ci.code(first := approved(team, ci)) == "ok"
    assert (second := ci.start(*ASK)).id != first.id
    assert second.card()


def test_an_approval_that_was_collected_is_not_given_again_in_a_freeze(team, start):
    ci = start()
    ci.outcome(approved(team, ci))
    team.service.on_call.freeze("*", ADMIN)
    assert ci.send_call(*ASK).json()["status"] == "pending"


def test_a_retry_collects_an_approval_once(team, start):
    ci = start()
    first = approved(team, ci)
    retry, again = (ci.send_call(*ASK).json() for _ in range(2))
    assert (retry["id"], retry["outcome"]["result"], again["status"]) == (first.id, "Approved.", "pending")


def test_an_approval_is_collected_over_mcp_too(team, start):
    ci = start()
    approved(team, ci)
    assert [over_mcp(ci, *ASK)["status"] for _ in range(2)] == ["done", "pending"]


@pytest.mark.parametrize("protocol", ["http", "mcp"])
def test_a_client_that_hung_up_has_not_collected_its_approval(team, start, monkeypatch, protocol):
    ci = start()
    card = (run := ci.start(*ASK)).card()
    hand_over, answered = Calls.hand_over, []

    async def watched(*arguments):
        answered.append(await hand_over(*arguments))
        return answered[-1]

    monkeypatch.setattr(Calls, "hand_over", watched)
    wait = {
        "http": partial(ci.get, f"/v1/calls/{run.id}?wait=60"),
        "mcp": partial(over_mcp, ci, "sayso_wait", {"id": run.id, "seconds": 60}),
    }[protocol]
    with pytest.raises(httpx2.ReadTimeout):
        wait(timeout=httpx2.Timeout(60, read=0.2))
    team.approve(card)
    until(lambda: answered, "the abandoned request to end")
    assert ci.start(*ASK).id == run.id


def test_an_approval_that_was_asked_with_a_key_goes_to_that_key_alone(team, start):
    ci = start()
    first = approved(team, ci, key="job-1")
    assert [ci.start(*ASK, key=key).id == first.id for key in (None, "job-1", "job-1")] == [False, True, True]


@pytest.mark.parametrize("tools", ['["*"]', '["request_*"]', '["*"]\nscope = "write"'])
def test_a_rule_that_does_not_name_request_approval_does_not_allow_it(start, tools):
    assert start(f'[[rules]]\ntools = {tools}\naction = "allow"\n').start(*ASK).card()


def test_a_rule_that_names_request_approval_allows_it(start):
    assert start('[[rules]]\ntools = ["request_approval"]\naction = "allow"\n').call(*ASK)["ok"]


@pytest.mark.parametrize("key", ["job-1", None])
def test_a_retry_after_its_token_is_rotated_runs_nothing_again(team, api, office, start, key):
    first = start().call(*NEW, key=key)
    assert (rotate(team, api).call(*NEW, key=key), len(office.done)) == (first, 1)


def test_a_key_is_refused_with_other_arguments_after_its_token_is_rotated(team, api, start):
    start().call(*NEW, key="job-1")
    assert rotate(team, api).send_call(*OLD, key="job-1").status_code == 409


def test_a_namesake_with_another_person_or_fewer_tools_gets_no_earlier_outcome(team, api, office, start):
    ci = start()
    ci.outcome(first := ci.start(*script(NEW), key="job-1"))
    for terms in ({"user": DAN}, {"tools": ["lookup"]}):
        other = rotate(team, api, **terms)
        assert other.send_call(*script(NEW), key="job-1").status_code == 409
        assert other.get(f"/v1/calls/{first.id}").status_code == 404
    assert len(office.done) == 1


@pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)
def test_calls_that_come_together_cannot_pass_the_limit_on_approvals(team, start, monkeypatch):
    ci = start("[limits]\ntoken_approvals = 1\n")
    history_of, both_counted = tokens.history_of, threading.Barrier(2)

    def lingering(*arguments, **options):
        """Give another call the chance to count before this one commits."""
        history = history_of(*arguments, **options)
        with suppress(threading.BrokenBarrierError):
            both_counted.wait(0.5)
        return history

    monkeypatch.setattr(tokens, "history_of", lingering)
    with ThreadPoolExecutor(8) as pool:
        started = list(pool.map(lambda to: ci.start(*email(to)), "abcdefgh"))
    until(lambda: all(run.at_rest for run in started), "every call to be judged")
    assert sum(len(run.cards()) for run in started) == 1
