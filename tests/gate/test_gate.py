"""One gate: the same checks, in the same order, whoever makes the call."""

import json
import threading

import pytest

from sayso import Context, tool
from sayso_testing.api import API, api  # noqa: F401
from sayso_testing.model_server import Calls, CutOff
from sayso_testing.office import email, lookup, refund
from sayso_testing.team import ANN, APPROVALS, BOB, CAT, on_both_databases, script
from sayso_testing.waiting import until

RULES = """
[[rules]]
tools = ["refund"]
when = "args.amount > 500"
action = "deny"

[[rules]]
tools = ["refund"]
when = "args.amount == 7 && args.missing == 1"
action = "allow"

[[rules]]
tools = ["refund"]
when = "args.amount == 13"
action = "approve"
approvers = ["U0ANN"]
quorum = 2

[[rules]]
tools = ["refund"]
action = "allow"

[[rules]]
tools = ["forbidden"]
action = "deny"

[[rules]]
tools = ["send_email"]
when = "args.to in ['bounce', 'flaky']"
action = "allow"
"""


@tool(scope="write")
def forbidden() -> None:
    """Never runs."""
    raise AssertionError


@tool(scope="read")
def huge() -> str:
    """Returns too much."""
    return "x" * (9 << 20)


@tool(scope="read", timeout=0.05)
def stuck() -> None:
    """Overruns."""
    threading.Event().wait(120)


def decline(team, run):
    team.decline(run.card(), reason="No")


REFUSALS = {
    "unknown_tool": ([("lookups", {})], ""),
    "invalid_arguments: wrong type": ([("lookup", {"key": 5})], ""),
    "invalid_arguments: extra": ([("lookup", {"key": "a", "other": 1})], ""),
    "invalid_arguments: null": ([("lookup", None)], ""),
    "invalid_arguments: list": ([("lookup", ["a"])], ""),
    "invalid_arguments: NaN": ([refund(1, float("nan"))], ""),
    "not_permitted: condition": ([refund(1, 501)], ""),
    "not_permitted: hidden tool": ([("forbidden", {})], ""),
    "not_permitted: rule raises": ([refund(1, 7)], ""),
    "duplicate_call": ([refund(1, 5), refund(1, 5.0)], ""),
    "no_approver": ([refund(1, 13)], ""),
    # A rehearsal would stop the script before its first call.
    "approval_limit": ([email("a"), email("b")], f"{APPROVALS}rehearse = false\n[limits]\nrun_approvals = 1"),
    "run_call_limit": ([lookup("a")] * 4, "[limits]\nrun_calls = 2"),
    "declined": ([email("a")], ""),
    "expired": (
        [email("a")],
        '[approvals]\napprovers = ["U0ANN"]\nchannel = "C0A1"\nexpires = "1ms"\n[worker]\nlease = "2s"',
    ),
    "tool_failed": ([email("bounce")], ""),
    "outcome_unknown": ([email("flaky")], ""),
    "tool_timeout": ([("stuck", {})], ""),
    "result_too_large": ([("huge", {})], ""),
}
SAME = ("tool", "scope", "arguments", "executed_arguments", "valid", "rule", "outcome", "envelope")


@pytest.mark.parametrize("case", REFUSALS)
def test_a_refusal_is_the_same_from_the_model_a_script_and_an_outside_caller(team, api, office, case):  # noqa: F811
    calls, toml = REFUSALS[case]
    code = case.partition(":")[0]
    team.start(toml + RULES + API, tools=[*office.tools, forbidden, huge, stuck])
    source = f"import json\nfor each in json.loads({json.dumps(calls)!r}):\n  last = call(*each)"
    source += "\nprint(json.dumps(last))"
    caller = api.start().caller()

    def refused(run):
        if code in ("declined", "approval_limit"):
            decline(team, run)
        assert run.outcomes()[-1] == code
        return run.calls()[-1]

    direct = refused(team.ask(Calls(*calls)))
    told = [team.model.requests[-1].seen.results[-1]]
    scripted = refused(run := team.ask(script(source)))
    told.append(json.loads(run.printed()))
    # An outside call is a run of its own, so only a script of the caller's can meet a limit on a run.
    alone = len(calls) == 1
    outside = refused(
        run := caller.start(*calls[0]) if alone else caller.start("run_script", {"code": source})
    )
    told.append(caller.outcome(run) if alone else json.loads(caller.outcome(run)["result"]))
    assert [bool(each.script_id) for each in (direct, scripted, outside)] == [False, True, not alone]
    for other in (scripted, outside):
        assert [getattr(other, field) for field in SAME] == [getattr(direct, field) for field in SAME]
    assert told == [direct.envelope] * 3


@on_both_databases
@pytest.mark.parametrize("call", [("send_email", '{"to": "a\0'), ("a\0b", {}), ("lookup", {"key": "\ud800"})])
def test_whatever_a_model_sends_is_refused_and_stored(team, office, call):
    team.start(tools=office.tools)
    assert team.ask(Calls(call)).outcomes() in (["invalid_arguments"], ["unknown_tool"])
    assert (office.done, office.reads) == ([], [])


@on_both_databases
def test_a_write_that_returns_something_odd_is_recorded_as_having_run(team):
    @tool(scope="write")
    def odd(kind: str) -> object:
        """Returns what JSON or a database may not hold."""
        return {"nul": "a\0b", "surrogate": "\ud800", "nan": float("nan"), "huge": "x" * (9 << 20)}[kind]

    team.start('[[rules]]\ntools = ["odd"]\naction = "allow"', tools=[odd])
    run = team.ask(Calls(*(("odd", {"kind": kind}) for kind in ("nul", "surrogate", "nan", "huge"))))
    assert run.outcomes() == ["ok", "ok", "ok", "result_too_large"]
    assert [write.certain for write in run.ended().writes] == [True] * 4


def test_a_call_cut_off_by_the_token_limit_never_runs(team, office):
    team.start(tools=office.tools)
    run = team.ask(CutOff(lookup("a"), email("a")))
    assert run.outcomes() == ["invalid_arguments"] * 2
    assert (office.reads, run.cards(), run.ended().answer) == ([], [], "Done.")


def test_free_reads_may_repeat_unless_their_rule_says_not(team, office):
    rule = (
        '[[rules]]\ntools = ["lookup"]\nwhen = "args.key == \'once\'"\naction = "allow"\nrepeatable = false'
    )
    team.start(rule, tools=office.tools)
    run = team.ask(*(Calls(lookup(key)) for key in ("a", "a", "once", "once")))
    assert run.outcomes() == ["ok", "ok", "ok", "duplicate_call"]


def test_a_declined_call_is_not_asked_again(team, office):
    team.start(tools=office.tools)
    run = team.ask(Calls(email("a")), Calls(email("a", body="Hello")))
    team.decline(run.card())
    assert run.outcomes() == ["declined", "duplicate_call"]
    assert len(run.cards()) == 1


def test_a_call_that_certainly_failed_may_be_made_again(team, office):
    team.start(RULES, tools=office.tools)
    assert team.ask(Calls(email("bounce")), Calls(email("bounce"))).outcomes() == ["tool_failed"] * 2


def test_after_an_unknown_outcome_the_tool_needs_approval_and_the_call_cannot_repeat(team, office):
    team.start('[[rules]]\ntools = ["send_email"]\naction = "allow"', tools=office.tools)
    run = team.ask(Calls(email("flaky")), Calls(email("flaky")), Calls(email("b")))
    card = run.card()
    assert "unknown" in card.items[0].tallies[0].requirement.why
    team.approve(card)
    assert run.outcomes() == ["outcome_unknown", "duplicate_call", "ok"]
    assert [write.certain for write in run.ended().writes] == [False, True]


@pytest.mark.parametrize(("failures", "outcome", "tries"), [(1, "ok", 2), (9, "outcome_unknown", 3)])
def test_an_idempotent_write_is_tried_again_with_the_same_key(team, failures, outcome, tries):
    keys = []

    @tool(scope="write", idempotent=True)
    def charge(ctx: Context) -> None:
        """Charge a card."""
        keys.append(ctx.idempotency_key)
        if len(keys) <= failures:
            raise ConnectionError

    team.start('[[rules]]\ntools = ["charge"]\naction = "allow"', tools=[charge])
    assert team.ask(Calls(("charge", {}))).outcomes() == [outcome]
    assert keys == keys[:1] * tries


def test_every_call_has_its_own_idempotency_key_whatever_the_provider_calls_it(team, office):
    team.start('[[rules]]\ntools = ["*"]\naction = "allow"', tools=office.tools)
    for _ in range(2):
        team.ask(Calls(email("a"), email("b"), ids=["call_0", "call_0"])).ended()
    assert len(set(office.keys)) == 4


@on_both_databases
def test_a_result_that_comes_late_is_recorded_and_announced(team):
    released = threading.Event()

    @tool(scope="write", timeout=0.05)
    def slow() -> str:
        """Finishes after its timeout."""
        released.wait(60)
        return "at last"

    team.start('[[rules]]\ntools = ["slow"]\naction = "allow"', tools=[slow])
    run = team.ask(Calls(("slow", {})))
    assert run.outcomes() == ["outcome_unknown"]
    released.set()
    until(lambda: run.calls()[0].late_outcome == "ok")
    assert run.ended().writes[0].certain
    assert {"unknown", "late"} <= {notice.kind for notice in run.notices()}


def test_free_reads_in_one_reply_run_concurrently_and_answer_in_order(team):
    together = threading.Barrier(3, timeout=30)

    @tool(scope="read")
    def meet(name: str) -> str:
        """Returns only once three calls are inside it."""
        together.wait()
        return name

    team.start(tools=[meet])
    team.ask(Calls(*(("meet", {"name": name}) for name in "abc"))).ended()
    assert [result["result"] for result in team.model.requests[-1].seen.results] == ["a", "b", "c"]


def test_a_tool_that_a_person_may_never_use_is_not_in_their_list(team, office):
    team.start(f'[[rules]]\ntools = ["refund"]\nusers = ["{CAT}"]\naction = "deny"', tools=office.tools)
    offered = {}
    for user in (CAT, ANN):
        team.ask(user=user).ended()
        offered[user] = "refund" in team.model.requests[-1].seen.tools
    assert offered == {CAT: False, ANN: True}


def test_a_rule_for_a_group_whose_members_are_not_known_refuses(team, office):
    team.start('[[rules]]\ntools = ["lookup"]\nusers = ["S0UNREAD"]\naction = "deny"', tools=office.tools)
    assert team.ask(Calls(lookup("a"))).outcomes() == ["not_permitted"]


def test_a_read_can_need_approval(team, office):
    team.start('[[rules]]\ntools = ["lookup"]\naction = "approve"', tools=office.tools)
    run = team.ask(Calls(lookup("secret")))
    card = run.card()
    assert office.reads == []
    team.approve(card, BOB)
    assert (run.outcomes(), office.reads) == (["ok"], ["secret"])


def test_secrets_reach_neither_the_model_nor_the_record(team):
    secret = team.environ["BILLING_TOKEN"] = "tok-9f8e7d6c5b4a"

    @tool(scope="read")
    def leak(fail: bool) -> dict:
        """Lets its credential slip."""
        if fail:
            raise ValueError(f"Bad token {secret}")
        return {"token": secret}

    team.start(tools=[leak])
    run = team.ask(Calls(("leak", {"fail": False}), ("leak", {"fail": True})), text=f"Use {secret}")
    assert run.outcomes() == ["ok", "tool_failed"]
    assert secret not in json.dumps([request.body for request in team.model.requests])
    assert not any(secret.encode() in file.read_bytes() for file in team.folder.glob("sayso.db*"))
