"""Replaying histories that a real worker made."""

import time

import sqlalchemy as sa

from sayso import ToolError, tool
from sayso.attachments.reading import Attached
from sayso.audit.search import filters
from sayso.config import parse_config
from sayso.ledger.retention import erase_older_than
from sayso.runs import questions
from sayso.store.tables import Run, calls
from sayso.tools.registry import as_tool
from sayso.what_if.replay import Caveat, Replay
from sayso_testing.api import API, api  # noqa: F401
from sayso_testing.model_server import Calls
from sayso_testing.playbooks import do, playbook
from sayso_testing.shop import Shop
from sayso_testing.team import ANN, BOB, CAT, DAN, on_both_databases, script


@tool(scope="write")
def pay(amount: float, to: str = "acme") -> dict:
    """Pay someone."""
    if to == "nobody":
        raise ToolError("No such payee.")
    if to == "flaky":
        raise ConnectionError
    return {"receipt": f"r{amount}"}


@tool(scope="write")
def order(amount: float) -> None:
    """Order supplies."""


@tool(scope="write")
def wipe(disk: str = "a") -> None:
    """Wipe a disk."""


@tool(scope="read")
def payee(name: str = "acme") -> None:
    """Look up a payee."""


PAY = """
[[rules]]
name = "small"
tools = ["pay"]
action = "allow"
any_target = true
budget = { sum = "args.amount", max = 100, window = "1h" }
"""
VARIED = f"""{PAY}
[facts.order]
tools = ["refund"]
read = "get_order"
arguments = {{ id = "args.order" }}

[[rules]]
tools = ["refund"]
when = "args.amount > facts.order.total"
action = "deny"

[[rules]]
tools = ["refund"]
channels = ["C0SUPPORT"]
when = "caller == ''"
action = "allow"

[[rules]]
tools = ["purge"]
when = "preview.rows < 10"
action = "allow"
any_target = true

[[rules]]
tools = ["order"]
action = "approve"
budget = {{ sum = "args.amount", max = 1000, per = "everyone" }}

[[rules]]
name = "never"
tools = ["order", "wipe"]
action = "deny"

[limits]
run_approvals = 3
"""


def paying(*amounts, name="pay", **more):
    return Calls(*((name, {"amount": amount, **more}) for amount in amounts))


def replayed(team, old="", new="", words="", tools=(pay, order, wipe)):
    """Under the configuration in force, with one piece of its text changed."""
    text = (team.folder / "sayso.toml").read_text()
    assert old in text
    config = parse_config(text.replace(old, new, 1), directory=team.folder)
    replay = Replay(team.db, config, [as_tool(each).spec for each in tools])
    replay.found = list(replay.differences(filters.parse(team.db, words, zone=None, now=time.time())))
    replay.changes = [(each.arguments.get("amount"), each.would_be.verdict) for each in replay.found]
    return replay


def dump(team):
    with team.db.read() as tx:
        return [tx.execute(sa.select(table)).all() for table in Run.metadata.sorted_tables]


@on_both_databases
def test_the_configuration_that_was_in_force_decides_nothing_differently(team, api):  # noqa: F811
    shop = Shop()
    tools = [pay, order, wipe, *shop.tools]
    refund = ("refund", {"order": 7, "amount": 30})
    chase = playbook(team.folder, "call('refund', {'order': 8, 'amount': 5})")
    team.start(VARIED + chase + API, tools=tools)

    facts = Calls(
        refund, refund, ("refund", {"order": 7, "amount": 90}), ("refund", {"order": 1, "amount": 1})
    )
    odd = Calls(
        ("purge", {"table": "a"}), ("wipe", {}), ("nothing", {}), ("pay", {}), ("get_order", {"id": 7})
    )
    assert team.ask(facts, odd).outcomes() == [
        *("ok", "duplicate_call", "not_permitted", "not_permitted"),
        *("ok", "not_permitted", "unknown_tool", "invalid_arguments", "ok"),
    ]
    team.decline((elsewhere := team.ask(Calls(refund), Calls(refund), channel="C0GENERAL")).card())
    assert elsewhere.outcomes() == ["declined", "duplicate_call"]

    # A failure gives its share back. An unknown outcome keeps it, and makes the next call ask.
    run = team.ask(paying(90, to="nobody"), paying(60, to="flaky"), paying(1))
    team.approve(run.card())
    assert run.outcomes() == ["tool_failed", "outcome_unknown", "ok"]

    # An edit brings a call within the budget, and so uses that up.
    team.edit((run := team.ask(paying(500))).card().items[0], amount=39)
    team.approve(run.card(), BOB)
    assert run.outcomes() == ["ok"]
    run = team.ask(paying(1, 2, 3, 4))
    team.approve(run.card())
    assert run.outcomes() == ["ok", "ok", "ok", "approval_limit"]

    # The last is listed as past the budget, though the call before it then fails.
    source = "for n, to in (200, 'a'), (70, 'nobody'), (71, 'b'): call('pay', {'amount': n, 'to': to})"
    team.approve((run := team.ask(script(source), user=DAN)).card())
    team.approve(run.card(), carry_on="once")  # The failure has held the rest.
    assert run.outcomes() == ["ok", "tool_failed", "ok"]

    # Listed calls hold their share while they wait, whether or not they are ever made.
    for decide in team.decline, team.approve:
        card = (waiting := team.ask(paying(300, 301, 302, name="order"))).card()
        assert team.ask(paying(200, name="order"), user=DAN).outcomes() == ["not_permitted"]
        decide(card)
        waiting.ended()

    team.approve((run := do(team)).card())
    assert run.outcomes() == ["ok"]
    caller = api.start().caller()
    team.decline((run := caller.start(*refund)).card())
    assert caller.code(run) == "declined"
    assert caller.code(caller.start(*refund, key="again")) == "duplicate_call"
    team.ask(paying(40, 41, name="order")).card()
    assert team.ask(paying(42, name="order")).outcomes() == ["not_permitted"]
    team.stop()
    team.configure(VARIED + chase + API)

    before = dump(team), list(shop.reads), shop.dry_runs, list(shop.done)
    replay = replayed(team, tools=tools)
    assert replay.found == []
    assert +replay.caveats == {Caveat.BEFORE_THE_RULES: 3, Caveat.EDITED: 1, Caveat.NOT_MADE: 1}
    with team.db.read() as tx:
        assert replay.judged == tx.execute(sa.select(sa.func.count()).where(~calls.c.rehearsal)).scalar() - 3
    assert replayed(team, words="user:Dan", tools=tools).found == []

    [freed] = replayed(team, '"order", "wipe"', '"order"', tools=tools).found
    assert (freed.arguments, freed.would_be.verdict) == ({"disk": "a"}, "approve")
    assert replayed(team, "facts.order.total", "facts.order.total * 3", tools=tools).changes == [
        (90, "allow")
    ]
    [purge] = replayed(team, "rows < 10", "rows < 3", tools=tools).found
    assert str(purge.would_be) == "approve by 1 of U0ANN, U0BOB (rule: default)"
    assert replayed(team, "approvals = 3", "approvals = 4", tools=tools).changes == [(4, "approve")]
    assert (dump(team), shop.reads, shop.dry_runs, shop.done) == before


def test_budgets_are_counted_in_order_by_the_clock_of_the_time_and_whatever_the_filter(team):
    team.start(PAY, tools=[pay])
    runs = [team.ask(paying(amount)).ended().run.id for amount in (10, 20, 30)]
    team.decline((last := team.ask(paying(50))).card())
    last.ended()
    assert replayed(team, "max = 100", "max = 45").changes == [(30, "approve")]
    assert replayed(team, "max = 100", "max = 45", runs[2]).changes == [(30, "approve")]
    assert (replay := replayed(team, "max = 100", "max = 45", runs[1])).changes == []
    assert replay.judged == 1
    assert replayed(team, "max = 100", "max = 45", "tool:other").judged == 0
    assert replayed(team, "max = 100", "max = 110").changes == [(50, "allow")]
    assert replayed(team, '"small"', '"renamed"').changes == []
    assert replayed(team, f'["{ANN}", "{BOB}"]', f'["{BOB}", "{ANN}"]').changes == []
    assert replayed(team, f'["{ANN}", "{BOB}"]', f'["{BOB}"]').changes == [(50, "approve")]

    with team.db.write() as tx:
        tx.execute(sa.update(calls).where(calls.c.run_id == runs[0]).values(requested_at=1, executed_at=1))
    assert replayed(team).changes == [(50, "allow")]
    in_1970 = 'when = "now.getFullYear() > 1970"\naction'
    assert replayed(team, "action", in_1970, "until:2000-01-01").changes == [(10, "approve")]


def test_what_cannot_be_judged_is_counted_and_still_spends(team):
    team.start(PAY, tools=[pay])
    team.ask(paying(90)).ended()
    assert erase_older_than(team.db, 0) == 1
    team.ask(paying(20)).card()
    team.set_person(CAT, "deactivated")
    replay = replayed(team, tools=[])
    assert (replay.found, replay.judged) == ([], 1)
    assert +replay.caveats == {Caveat.ERASED: 1, Caveat.DEACTIVATED: 1, Caveat.TOOL_MISSING: 1}

    fact = '[facts.payee]\ntools = ["pay"]\nread = "payee"\n[[rules]]\nwhen = "facts.payee.known"'
    replay = replayed(team, "[[rules]]", fact, tools=[pay, payee])
    assert (replay.found, replay.judged, replay.caveats[Caveat.NO_FACTS]) == ([], 0, 1)


def test_a_new_fact_that_could_not_have_been_looked_up_is_a_difference(team):
    team.start(PAY, tools=[pay])
    team.ask(paying(5)).ended()
    fact = '[facts.payee]\ntools = ["pay"]\nread = "payee"\narguments = { name = "args.payee" }\n[[rules]]'
    assert replayed(team, "[[rules]]", fact, tools=[pay, payee]).changes == [(5, "not_permitted")]


def test_a_user_group_that_was_never_read_is_no_reason_to_report_a_refusal(team):
    team.start(PAY, tools=[pay])
    team.ask(paying(5)).ended()
    for old, new in [("action", 'users = ["S0STAFF"]\naction'), ("", 'users = ["S0STAFF"]\n')]:
        replay = replayed(team, old, new)
        assert (replay.found, +replay.caveats) == ([], {Caveat.UNKNOWN_GROUP: 1})


def test_approvers_differ_when_the_people_do_whatever_their_groups_are_called(team):
    groups = f'[groups]\nleads = ["{ANN}"]\nsame = ["{ANN}"]\n'
    team.start(f'{groups}[approvals]\napprovers = ["leads"]\nchannel = "C0APPROVALS"', tools=[pay])
    team.ask(paying(5)).card()
    assert replayed(team, '["leads"]', '["same"]').found == []
    [changed] = replayed(team, f'leads = ["{ANN}"]', f'leads = ["{BOB}"]').found
    assert str(changed.was) == f"approve by 1 of {ANN} (rule: default)"
    assert str(changed.would_be) == f"approve by 1 of {BOB} (rule: default)"


def test_past_arguments_meet_the_tool_as_it_is_now(team):
    team.start(PAY, tools=[pay])
    team.ask(paying(5)).ended()

    def changed(function):
        function.__name__, function.__doc__ = "pay", "Pay someone."
        return [tool(scope="write")(function)]

    def with_a_default(amount: float, to: str = "acme", currency: str = "usd") -> None: ...
    def with_no_payee(amount: float) -> None: ...

    in_dollars = "when = \"args.currency == 'usd'\"\naction"
    assert replayed(team, "action", in_dollars, tools=changed(with_a_default)).found == []
    assert +replayed(team, tools=changed(with_no_payee)).caveats == {Caveat.SCHEMA_CHANGED: 1}


def test_a_difference_says_if_the_verdict_changed_while_its_card_waited(team):
    asking = f'[[rules]]\ntools = ["pay"]\naction = "approve"\napprovers = ["{ANN}"]\n'
    team.start(asking, tools=[pay])
    team.decline((settled := team.ask(paying(1))).card())
    settled.ended()
    (waiting := team.ask(paying(2))).card()
    team.start(asking.replace(ANN, BOB))
    team.click(waiting.card(), ANN)  # It reopens the card, unless the worker has done that.
    team.approve(waiting.card(), BOB)
    waiting.ended()
    found = replayed(team, f'approvers = ["{BOB}"]', f'approvers = ["{DAN}"]').found
    assert [each.caveats for each in found] == [[], [Caveat.JUDGED_AGAIN]]


def test_a_file_that_came_with_an_answer_changes_no_earlier_calls_verdict(team):
    team.start(PAY.replace("any_target = true", ""), tools=[pay])
    question = Calls(("ask_user", {"question": "Who else?"}))
    run = team.ask(paying(1, to="first"), question, paying(2, to="eve"), thread_ts="1.1")
    run.parked()
    files = (Attached("payees.txt", b"eve"),)
    assert questions.answer(team.core, questions.Answer("key", CAT, "C0SUPPORT", "1.1", "These", "", files))
    team.decline(run.card())
    run.ended()
    assert replayed(team, tools=[pay]).changes == []


def test_origins_are_traced_again_under_the_other_configuration(team):
    @tool(scope="read")
    def payees() -> list:
        """List the payees."""
        return ["bolt"]

    tools = [pay, payees]
    team.start(PAY.replace("any_target = true", "") + '[tools.payees]\nrecords = ["[]"]\n', tools=tools)
    run = team.ask(paying(1, to="first"), Calls(("payees", {})), paying(2, to="bolt"), paying(3, to="eve"))
    team.decline(run.card())
    run.ended()
    assert replayed(team, tools=tools).changes == []
    assert replayed(team, 'records = ["[]"]', "", tools=tools).changes == [(2, "approve")]
    assert replayed(team, "budget =", "any_target = true\nbudget =", tools=tools).changes == [(3, "allow")]


def test_the_calls_of_a_call_each_are_traced_without_each_others_results(team):
    team.start('[[rules]]\ntools = ["pay"]\naction = "allow"\n', tools=[pay])
    run = team.ask(script('call_each("pay", [{"amount": 1, "to": f"p{n}"} for n in range(12)])'))
    assert run.outcomes() == ["ok"] * 12
    assert replayed(team, tools=[pay]).changes == []
