"""Nothing that a model or a script produces can stall a run or hide its writes."""

import json
import random

import pytest

from sayso.base.canonical import encode
from sayso.base.outcomes import Outcome
from sayso.gate.handles import MAX_MODEL_BYTES, for_model
from sayso.models.conversation import Reply, Stop, ToolRequest
from sayso_testing.model_server import Calls
from sayso_testing.office import email, lookup
from sayso_testing.team import script


@pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)
def test_a_hosted_script_may_have_any_id(team, office, monkeypatch):
    id = "\0" + random.Random(0).randbytes(8000).hex()
    team.start(tools=office.tools, provider="anthropic", model="hosted_scripts = true")
    call = ToolRequest(id="1", name="lookup", arguments='{"key": "k"}', hosted_script=id)
    hosted = Reply(stop=Stop.CALLS, calls=(call,), hosted_scripts={id: "await lookup(...)"})
    done = Reply(stop=Stop.FINISHED, text="Done.")
    monkeypatch.setattr(
        team.worker.runtime.model, "reply", lambda _, turns, __: done if turns[2:] else hosted
    )
    assert team.ask().outcomes() == ["ok"]


def test_hundreds_of_calls_in_one_reply_each_get_a_result_within_the_caps(team, office):
    team.start("[limits]\nrun_calls = 150\nrun_approvals = 20", tools=office.tools)
    run = team.ask(Calls(*[email(f"p{n}") for n in range(30)], *[lookup(str(n)) for n in range(170)]))
    team.approve(run.card())
    assert run.outcomes() == ["ok"] * 20 + ["approval_limit"] * 10 + ["ok"] * 120 + ["run_call_limit"] * 50


def test_a_long_failure_still_tells_the_model_which_writes_ran(team, office):
    team.start('[[rules]]\ntools = ["send_email"]\naction = "allow"', tools=office.tools)
    code = 'call("send_email", {"to": "a"})\nprint("語" * 3000)\nraise ValueError("語" * 3000)'
    run = team.ask(script(code))
    run.ended()
    call = run.calls()[0]
    told = for_model(call.id, Outcome(call.outcome, encode(call.envelope)))
    assert len(told.encode()) <= MAX_MODEL_BYTES
    assert "These writes ran" in json.loads(told)["error"]["message"]
