"""A script's calls, limits, failures and replay, as the worker sees them."""

import pytest

from sayso import tool
from sayso.gate import execute
from sayso_testing.model_server import Calls
from sayso_testing.office import email, lookup
from sayso_testing.sidecar import running_sidecar
from sayso_testing.team import on_both_databases, script
from sayso_testing.waiting import until

PARK_AT_ONCE = '[limits]\nwarm_wait = "0s"\n'
LOOKUP_THEN_EMAIL = """
to = call("lookup", {"key": "a"})["result"]
print(call("send_email", {"to": to}), call("lookup", {"key": "b"})["result"])
"""


@on_both_databases
@pytest.mark.parametrize("limits", ["", PARK_AT_ONCE], ids=["warm", "parked"])
def test_a_script_goes_on_from_the_line_that_waited(team, office, limits):
    team.start(
        limits + '[approvals]\napprovers = ["U0ANN"]\nchannel = "C0A1"\nrehearse = false', tools=office.tools
    )
    run = team.ask(script(LOOKUP_THEN_EMAIL))
    card = run.card()
    if limits:
        run.parked()
    team.approve(card)
    assert run.printed() == "{'ok': True, 'result': {'id': 'm1'}} b\n"
    assert (office.reads, office.emailed, run.row.calls) == (["a", "b"], ["a"], 4)


def test_nothing_follows_in_a_script_from_a_result_that_is_not_on_record(team, office, monkeypatch):
    def fail_to_record(*_):
        raise OSError("The disk is full")

    monkeypatch.setattr(execute, "finish", fail_to_record)
    team.start(tools=office.tools)
    run = team.ask(script('print(call("lookup", {"key": "a"}), call("lookup", {"key": "b"}))'))
    assert run.ended().run.state == "failed"
    assert (office.reads, run.outcomes()) == (["a"], ["cancelled"])


def test_a_warm_script_keeps_its_worker_and_a_parked_one_holds_nothing(team, office):
    with running_sidecar() as sidecar:
        team.sandbox_url = sidecar.url
        team.start('[worker]\nthreads = 4\nlease = "5s"', tools=office.tools)
        runs = []
        for _ in range(3):
            runs.append(team.ask(script(LOOKUP_THEN_EMAIL)))
            runs[-1].card()
        runs[2].parked()
        until(lambda: sidecar.health()["waiting"] == 2, "half of the threads to be waiting")
        assert [bool(run.row.lease) for run in runs] == [True, True, False]
        team.stop()
        until(lambda: sidecar.health()["waiting"] == 0, "the scripts to die")
        assert [run.row.lease for run in runs] == [None] * 3


def test_the_call_past_the_cap_is_audited_once_and_refused_calls_count(team, office):
    team.start(tools=office.tools)
    run = team.ask(
        script('print([call("nothing", {})["error"]["code"] for _ in range(60)].count("script_call_limit"))')
    )
    assert run.printed() == "10\n"
    assert run.outcomes() == ["unknown_tool"] * 50 + ["script_call_limit"]


def test_direct_only_tools_are_refused_in_a_script(team):
    @tool(scope="read", direct_only=True)
    def private() -> None:
        """Not for scripts."""

    team.start(tools=[private])
    calls = '[("private", {}), ("run_script", {"code": "1"}), ("ask_user", {"question": "?"})]'
    run = team.ask(script(f'print({{call(*each)["error"]["code"] for each in {calls}}})'))
    assert run.printed() == "{'direct_only'}\n"


def test_a_failure_tells_the_model_the_line_the_output_and_the_writes(team, office):
    team.start('[[rules]]\ntools = ["*"]\naction = "allow"', tools=office.tools)
    team.ask(script('call("send_email", {"to": "a"})\nprint("so far")\nx = {}["missing"]')).ended()
    error = team.model.requests[-1].seen.results[0]["error"]
    assert error["code"] == "script_failed"
    for part in ('x = {}["missing"]', "KeyError", "so far", 'send_email {"to":"a"'):
        assert part in error["message"]


def test_a_script_that_trips_over_a_refusal_is_told_what_was_refused(team, office):
    team.start(tools=office.tools)
    team.ask(script('found = [call("lookup", {"key": key}) for key in (7, "a")]\nfound[0]["result"]')).ended()
    message = team.model.requests[-1].seen.results[0]["error"]["message"]
    for part in ("KeyError: 'result'", "call 1, lookup (invalid_arguments): key"):
        assert part in message


def test_a_bad_import_is_reported_before_any_call(team, office):
    team.start(tools=office.tools)
    run = team.ask(script('call("send_email", {"to": "a"})\nimport requests'))
    assert (run.outcomes(), run.calls()[0].outcome) == ([], "script_failed")


def test_a_script_past_its_time_or_size_is_stopped(team):
    team.start('[limits]\nscript_cpu = "1s"')
    run = team.ask(script("while True: pass"), script("#" + "é" * 40_000))
    run.ended()
    assert [call.outcome for call in run.calls()] == ["script_timeout", "invalid_arguments"]


def test_an_approval_does_not_serve_a_different_call_at_the_same_position(team, office):
    """An object's address is the one thing that a replay in another sidecar does not keep."""
    with running_sidecar() as first:
        team.sandbox_url = first.url
        team.start(PARK_AT_ONCE, tools=office.tools)
        run = team.ask(script('call("send_email", {"to": str(id(call))})'))
        card = run.card()
        run.parked()
    with running_sidecar() as second:
        team.sandbox_url = second.url
        team.start(PARK_AT_ONCE)
        team.approve(card)
        run.ended()
    assert [call.outcome for call in run.calls()] == ["script_diverged", "cancelled"]
    assert office.done == []


def test_a_script_whose_sidecar_is_killed_is_replayed_in_the_next_one(team, office):
    with running_sidecar() as first:
        team.sandbox_url = first.url
        team.start('[worker]\nlease = "5s"', tools=office.tools)
        run = team.ask(script(LOOKUP_THEN_EMAIL))
        card = run.card()
        first.process.kill()
        team.approve(card)
        until(lambda: run.row.stalled_since, "the worker to miss its sidecar")
        with running_sidecar(url=first.url):
            assert run.printed() == "{'ok': True, 'result': {'id': 'm1'}} b\n"
    assert office.emailed == ["a"]


def test_past_the_cap_on_waiting_scripts_a_call_is_journalled_as_busy(team, office):
    with running_sidecar(slots=1, max_waiting=1) as sidecar:
        team.sandbox_url = sidecar.url
        team.start(tools=office.tools)
        waiting = team.ask(script('call("send_email", {"to": "a"})'))
        card = waiting.card()
        refused = team.ask(script('print(call("lookup", {"key": "a"})["error"]["message"])'))
        assert "directly" in refused.printed()
        assert refused.outcomes() == ["sandbox_busy"]
        team.approve(card)
        assert waiting.outcomes() == ["ok"]


def test_with_one_slot_a_waiting_script_delays_no_other(team, office):
    with running_sidecar(slots=1) as sidecar:
        team.sandbox_url = sidecar.url
        team.start(tools=office.tools)
        team.ask(script('call("send_email", {"to": "a"})')).card()
        assert team.ask(script('print(call("lookup", {"key": "a"})["result"])')).printed() == "a\n"


@pytest.mark.parametrize("reachable", ["no sidecar", "a dead sidecar"])
def test_without_confinement_there_is_no_script_tool_and_direct_calls_work(team, office, reachable):
    team.sandbox_url = None if reachable == "no sidecar" else f"unix://{team.folder}/none"
    team.start(tools=office.tools)
    run = team.ask(script("print(1)"), Calls(lookup("a")))
    run.ended()
    assert [call.outcome for call in run.calls()] == ["unknown_tool", "ok"]
    assert "run_script" not in team.model.requests[0].seen.system + str(team.model.requests[0].seen.tools)


def test_a_large_result_is_a_handle_for_the_model_and_the_real_value_for_scripts_and_approvers(team, office):
    office.data["report"] = report = "row\n" * 10_000

    def handle(seen):
        return seen.all_results[0]["result"]["handle"]

    team.start(tools=office.tools)
    run = team.ask(
        Calls(lookup("report")),
        lambda seen: script(f"text = load({handle(seen)!r})\nsave_file('rows.csv', text)\nprint(len(text))"),
        lambda seen: Calls(email("a", body={"$handle": handle(seen)})),
    )
    card = run.card()
    assert card.items[0].arguments["body"] == report
    team.approve(card)
    assert run.printed() == "40000\n"
    assert office.done == [("send_email", "a", report)]
    assert team.service.runs.saved_files(run.id) == {"rows.csv": report.encode()}
    assert max(request.size for request in team.model.requests) < 16_000


def test_a_handle_reaches_no_other_run(team, office):
    office.data["report"] = "row\n" * 10_000
    team.start(tools=office.tools)
    first = team.ask(Calls(lookup("report")))
    first.ended()
    handles = [team.model.requests[-1].seen.results[0]["result"]["handle"], first.calls()[0].id]
    run = team.ask(Calls(*(email("a", body={"$handle": handle}) for handle in handles)))
    assert run.outcomes() == ["invalid_arguments"] * 2


def test_a_script_is_measured_in_bytes_before_it_reaches_the_sidecar(team, office):
    team.start(tools=office.tools)
    (run := team.ask(script("# " + "é" * 40_000))).ended()
    assert [call.outcome for call in run.calls()] == ["invalid_arguments"]
