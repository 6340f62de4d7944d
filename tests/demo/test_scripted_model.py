"""The scripted model as a pure function: its answers follow from the results that it is given."""

import json

from sayso.models.history import DIVIDER
from sayso_cli.demo.scripted.brain import ONLY_SCRIPTED, reply
from sayso_cli.demo.scripted.plans import DELETE_TASK, MAIN_TASK

TICKETS = [{"id": id, "customer": f"Customer {id}", "owner": "dan@example.com"} for id in range(1, 7)]


def ok(result, **more):
    return {"ok": True, "result": result, **more}


def error(code, message):
    return {"ok": False, "error": {"code": code, "message": message}}


def request(task, *results, tools=("run_script",)):
    said = [{"role": "user", "content": f"For them it is Friday 2027-01-01 09:00.{DIVIDER}{task}"}]
    return {
        "messages": said + [{"role": "tool", "content": json.dumps(result)} for result in results],
        "tools": [{"function": {"name": name}} for name in tools],
    }


def called(message):
    return [call["function"]["name"] for call in message["tool_calls"]]


def test_it_writes_a_script_only_where_one_is_offered_and_wanted():
    assert called(reply(request(MAIN_TASK))) == ["run_script"]
    assert called(reply(request(MAIN_TASK), scripts=False)) == ["search_tickets"]
    assert called(reply(request(MAIN_TASK, tools=()))) == ["search_tickets"]


def test_it_says_that_it_is_scripted_when_asked_for_anything_else():
    assert reply(request("Delete ticket 1003")) == {"role": "assistant", "content": ONLY_SCRIPTED}
    assert called(reply(request(f" {DELETE_TASK.lower()}. "))) == ["delete_ticket"]


def test_its_answer_tells_sent_edited_declined_and_failed_calls_apart():
    contracts = [
        *[ok({"ended": True})] * 4,
        ok({"ended": False}),
        error("tool_failed", "No such customer."),
    ]
    emails = [
        ok({"to": "dan@example.com"}),
        ok({"to": "eve@example.com"}, edited={"by": "Cat Chen"}),
        error("declined", "Cat Chen declined this call."),
        error("outcome_unknown", "It may have run."),
    ]
    answer = reply(request(MAIN_TASK, ok(TICKETS), *contracts, *emails), scripts=False)["content"]
    assert answer.splitlines() == [
        "6 tickets came in last week, and 1 needed no email. I sent **2 emails**.",
        "",
        "- `tool_failed`: ticket 6. No such customer.",
        "- Sent to dan@example.com: ticket 1.",
        "- Sent to eve@example.com, as edited by Cat Chen: ticket 2.",
        "- `declined`: ticket 3. Cat Chen declined this call.",
        "- `outcome_unknown`: ticket 4. It may have run.",
    ]


def test_it_reports_a_script_that_failed_and_claims_nothing():
    answer = reply(request(MAIN_TASK, error("script_timeout", "It ran too long.")))["content"]
    assert "It ran too long. (`script_timeout`)" in answer
    assert "sent" not in answer
