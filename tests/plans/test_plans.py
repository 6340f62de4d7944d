"""Chained work takes one card, and a step that goes wrong takes one click."""

import shutil
from pathlib import Path

import pytest

from sayso import tool
from sayso.plans import references
from sayso_testing.model_server import Calls
from sayso_testing.office import email
from sayso_testing.team import ANN, BOB, DAN, on_both_databases, script
from sayso_testing.waiting import until

SAMPLES = Path(__file__).with_name("samples")
COLD = '[limits]\nwarm_wait = "0s"\n'
FIRST = 'a = call("send_email", {"to": "a"})["result"]["id"]\n'
CHAIN = """
for to in "ab":
    sent = call("send_email", {"to": to})
    if sent["ok"]:
        call("send_email", {"to": f"boss of {to}", "body": f"See {sent['result']['id']}"})
"""


def shown(card):
    """Each call's values, with references as the card names them."""

    def written(value):
        return references.substitute(value, lambda each: f"‹{card.label_of(each)}›")

    return [
        [*(written(item.arguments) if item.templated else item.arguments).values()] for item in card.items
    ]


def statuses(team, card):
    return [item.status for item in team.card(card).items]


def approve_to_the_end(team, run, **options):
    """Returns the number of clicks."""
    clicks = 0
    while until(lambda: run.row.ended_at or run.waiting_card()) and (card := run.waiting_card()):
        team.approve(card, **options if card.holds else {})
        clicks += 1
    return clicks


@pytest.mark.parametrize("name", sorted(each.stem for each in SAMPLES.glob("*.py") if each.stem != "company"))
def test_a_chained_task_takes_one_card_and_one_click(team, name):
    shutil.copy(SAMPLES / "company.py", team.folder / f"company_{name}.py")
    team.start(top=f'plugins = ["company_{name}.py"]')
    run = team.ask(script((SAMPLES / f"{name}.py").read_text()))
    card = run.card()
    assert (card.later, card.card.incomplete, any(item.templated for item in card.items)) == ({}, None, True)
    assert (approve_to_the_end(team, run), len(run.cards()), set(run.outcomes())) == (1, 1, {"ok"})
    assert len((team.folder / "effects.jsonl").read_text().splitlines()) == len(card.items)


@on_both_databases
def test_a_reference_is_shown_as_one_and_the_settled_card_has_the_real_value(team, office):
    team.start(COLD, tools=office.tools)
    run = team.ask(script(CHAIN))
    card = run.card()
    assert shown(card)[1::2] == [["boss of a", "See ‹id from 1›"], ["boss of b", "See ‹id from 3›"]]
    team.approve(card)
    assert run.outcomes() == ["ok"] * 4
    real = [["boss of a", "See m1"], ["boss of b", "See m3"]]
    assert shown(team.card(card))[1::2] == [[*each[1:]] for each in office.done[1::2]] == real


def test_a_whole_reference_keeps_its_type(team, office):
    @tool(scope="write")
    def open_order() -> dict:
        """Open an order."""
        return {"items": [{"id": 701}]}

    team.start(tools=[*office.tools, open_order])
    code = 'n = call("open_order")["result"]["items"][0]["id"]\n'
    code += 'call("refund", {"order": n, "amount": 1}); call("send_email", {"to": "a", "body": str(n)})'
    run = team.ask(script(code))
    assert shown(run.card())[1] == ["‹items[0].id from 1›", 1]
    assert approve_to_the_end(team, run) == 1
    assert office.done == [("refund", 701, 1), ("send_email", "a", "701")]


@pytest.mark.parametrize("value", ["x" * 501, "two\nlines", "a\u202eb", "a\u3164", 1.5, True, None, ["a"]])
def test_a_value_that_no_reference_can_stand_for_is_asked_about_as_it_is(team, office, value):
    @tool(scope="write")
    def make() -> dict:
        """Make something."""
        return {"id": value}

    team.start(tools=[*office.tools, make])
    code = """
call("send_email", {"to": "b", "body": f"{call('make')['result']['id']}"})
call("send_email", {"to": "c"})
"""
    run = team.ask(script(code))
    team.approve(run.card())
    assert (shown(run.card()), office.done) == ([["b", f"{value}"]], [])
    assert (approve_to_the_end(team, run), office.emailed) == (1, ["b", "c"])


@pytest.mark.parametrize(
    "rule",
    [
        "when = 'args.body.contains(\"secret\")'\naction = 'deny'",
        "when = 'size(args) > 5'\naction = 'deny'",
        "action = 'approve'\nbudget = { sum = 'size(args.body)', max = 999 }",
        "action = 'approve'\nreferences = false",
    ],
)
def test_a_reference_feeds_no_rule_and_such_calls_share_a_later_card(team, office, rule):
    team.start(f'[[rules]]\ntools = ["send_email"]\n{rule}', tools=office.tools)
    code = 'id = call("send_email", {"to": "a"})["result"]["id"]\n'
    run = team.ask(script(code + 'for to in "bc": call("send_email", {"to": to, "body": id})'))
    first = run.card()
    assert (shown(first), first.later) == ([["a", "Hello"]], {"send_email": 2})
    team.approve(first)
    assert shown(run.card()) == [["b", "m1"], ["c", "m1"]]
    assert approve_to_the_end(team, run) == 1


def test_a_reads_result_is_never_referenced(team, office):
    team.start('[[rules]]\ntools = ["lookup"]\naction = "approve"', tools=office.tools)
    office.data["k"] = {"to": "anyone"}
    card = team.ask(script('call("send_email", {"to": call("lookup", {"key": "k"})["result"]["to"]})')).card()
    assert (shown(card), card.later) == ([["k"]], {"send_email": 1})


@pytest.mark.parametrize(
    ("source", "told"),
    [
        ("action = 'allow'", ({"to": "b", "body": "Hello"}, None)),
        (f"action = 'approve'\napprovers = ['{DAN}']", (None, "waiting")),
    ],
)
def test_a_card_shows_the_calls_that_it_references_and_does_not_hold(team, office, source, told):
    team.start(f"[[rules]]\ntools = ['send_email']\nwhen = 'args.to == \"b\"'\n{source}", tools=office.tools)
    run = team.ask(script(CHAIN))
    run.card()
    card = max(run.cards(), key=lambda card: len(card.items))
    assert shown(card)[2] == ["boss of b", "See ‹id from A›"]
    assert [(each.arguments, each.status) for each in card.others] == [told]


def test_unticking_a_call_unticks_those_that_reference_it(team, office):
    team.start(tools=office.tools)
    run = team.ask(script(CHAIN), Calls(email("boss of b", body="See m1")))
    assert team.click(card := run.card(), unticked={1}).declined == [1, *card.referencing({1})] == [1, 2]
    assert (run.outcomes(), office.emailed) == (
        ["declined", "ok", "ok", "duplicate_call"],
        ["b", "boss of b"],
    )


def test_an_edit_keeps_a_reference_and_cannot_invent_one(team, office):
    team.start(tools=office.tools)
    run = team.ask(script(CHAIN))
    items = run.card().items
    assert "cannot add" in team.try_edit(items[1], body=items[3].arguments["body"]).reason
    team.edit(items[0], to="z")
    team.edit(items[1], body=items[1].arguments["body"] + ", please")
    assert approve_to_the_end(team, run) == 1
    assert office.done[:2] == [("send_email", "z", "Hello"), ("send_email", "boss of a", "See m1, please")]


def test_the_calls_that_reference_a_failed_one_lapse_and_the_rest_wait_for_one_click(team, office):
    team.start(tools=office.tools)
    run = team.ask(script(CHAIN.replace('"ab"', '["bounce", "b"]')))
    team.approve(card := run.card())
    (hold,) = run.card().holds
    assert (statuses(team, card), office.done) == (["failed", "not needed", "waiting", "waiting"], [])
    assert ("No such mailbox." in hold.reason, hold.hold.approvers) == (True, [ANN])
    assert team.click(run.card(), BOB, carry_on="once").code == "not_allowed", "Bob has not read the calls"
    assert (approve_to_the_end(team, run, carry_on="once"), office.emailed) == (1, ["b", "boss of b"])


@pytest.mark.parametrize(
    ("how", "middle", "clicks"), [("once", "bounce", 3), ("always", "bounce", 2), ("always", "flaky", 3)]
)
def test_two_bounces_in_a_list_cost_one_click_and_a_doubt_always_costs_one(team, office, how, middle, clicks):
    team.start(COLD, tools=office.tools)
    people = [{7: "bounce", 20: middle}.get(n, f"p{n}") for n in range(40)]
    run = team.ask(
        script(f'for n, to in enumerate({people}): call("send_email", {{"to": to, "body": str(n)}})')
    )
    assert (approve_to_the_end(team, run, carry_on=how), len(run.cards())) == (clicks, 1)
    assert run.outcomes().count("ok") == 38


def test_carrying_on_takes_the_quorum_again_and_one_person_can_stop_it(team, office):
    team.start(
        f'[approvals]\napprovers = {[ANN, BOB]}\nchannel = "C0APPROVALS"\nquorum = 2', tools=office.tools
    )
    run = team.ask(Calls(email("bounce"), email("b")))
    for user in (ANN, BOB):
        team.approve(run.card(), user)
    team.approve(held := run.card(), ANN, carry_on="always")
    team.decline(held, BOB)
    assert (run.outcomes(), office.done) == (["tool_failed", "declined"], [])


@pytest.mark.parametrize(
    ("limit", "code"),
    [
        ("run_calls = 4", "run_call_limit"),
        ("run_approvals = 3", "approval_limit"),
    ],
)
def test_a_script_that_is_too_big_to_finish_changes_nothing(team, office, limit, code):
    team.start(f"[limits]\n{limit}", tools=office.tools)
    run = team.ask(script(CHAIN))
    run.ended()
    error = run.calls()[0].envelope["error"]
    assert (error["code"], run.cards(), office.done) == (code, [], [])
    assert "after call 3, having made 3 of send_email" in error["message"]


@pytest.mark.parametrize("test", ['if sent["id"] == "quarantined": continue', 'if sent["id"] > "n": break'])
def test_a_test_that_could_go_either_way_is_tried_both_ways(team, office, test):
    team.start(tools=office.tools)
    lines = ['sent = call("send_email", {"to": to})["result"]', test, 'call("send_email", {"to": to * 2})']
    run = team.ask(script('for to in "ab":\n    ' + "\n    ".join(lines)))
    assert (approve_to_the_end(team, run), office.emailed) == (1, ["a", "aa", "b", "bb"])


def test_a_wrong_guess_costs_a_card_and_never_a_write(team, office):
    team.start(tools=office.tools)
    code = 'id = call("send_email", {"to": "a"})["result"]["id"]\n'
    run = team.ask(script(code + 'call("send_email", {"to": "yes" if id == "m2" else "no"})'))
    team.approve(first := run.card())
    assert (shown(first)[1][0], shown(run.card())[0][0], office.emailed) == ("yes", "no", ["a"])


def test_writes_that_are_asked_one_by_one_cost_each_read_twice_at_most(team, office):
    team.start(tools=office.tools)
    code = """
id = call("send_email", {"to": "first"})["result"]["id"]
for key in "abcdef":
    to = call("lookup", {"key": key})["result"]
    id = call("send_email", {"to": to, "body": id.upper()})["result"]["id"]
"""
    run = team.ask(script(code))
    assert (approve_to_the_end(team, run), len(office.reads)) == (7, 12)


@pytest.mark.parametrize("toml", ["", COLD], ids=["warm", "cold"])
@pytest.mark.parametrize(("body", "real"), [("{a}", "m1"), ("{a} {c}", "m1 m3")])
def test_a_second_card_leaves_the_references_of_the_first_as_they_were(team, office, toml, body, real):
    team.start(toml, tools=office.tools)
    code = f"""{FIRST}
call("send_email", {{"to": "a"}})
call("send_email", {{"to": "b", "body": a.upper()}})
c = call("send_email", {{"to": "c"}})["result"]["id"]
call("send_email", {{"to": "d", "body": f"{body}"}})
"""
    run = team.ask(script(code))
    assert (approve_to_the_end(team, run), office.done[-1]) == (2, ("send_email", "d", real))


def test_allowed_calls_with_references_share_one_card_once_they_must_be_asked_about(team, office):
    rule = "[[rules]]\ntools = ['send_email']\nwhen = 'args.to != \"a\"'\naction = 'allow'"
    team.start(rule, tools=office.tools)
    code = f"""{FIRST}
call("send_email", {{"to": "flaky"}})
for to in "bcd":
    a = call("send_email", {{"to": to, "body": a}})["result"]["id"]
"""
    run = team.ask(script(code))
    team.approve(run.card())
    assert shown(run.card()) == [["b", "m1"], ["c", "‹id from 1›"], ["d", "‹id from 2›"]]
    assert (approve_to_the_end(team, run), office.emailed) == (1, ["a", "flaky", *"bcd"])


def test_a_dry_run_that_is_new_since_the_list_was_made_gets_real_values_and_is_shown(team, office):
    def recall(id: str) -> None:
        """Recall an email."""

    team.start(COLD, tools=[*office.tools, tool(scope="write")(recall)])
    run = team.ask(script(FIRST + 'call("recall", {"id": a})'))
    run.parked()
    seen = []
    previewed = tool(scope="write", preview=lambda id: seen.append(id) or "One email")(recall)
    team.start(COLD, tools=[*office.tools, previewed])
    team.approve(run.card())
    (item,) = run.card().items
    assert (item.preview, seen) == ("One email", ["m1"])
    assert item.asked_again == "The dry run changed after this was first shown."


def test_carrying_on_revives_no_approval_that_an_edit_had_voided(team, office):
    team.start(
        f'[approvals]\napprovers = {[ANN, BOB]}\nchannel = "C0APPROVALS"\nquorum = 2', tools=office.tools
    )
    run = team.ask(Calls(email("bounce"), email("b"), email("backup"), email("delete")))
    team.approve(run.card(), ANN)
    team.edit(run.card().items[2], BOB, to="nowhere")
    team.approve(run.card(), BOB)
    until(lambda: run.card().holds)
    counted = team.click(run.card(), ANN, carry_on="once")
    assert (counted.approved, sorted(counted.missed)) == ([2], [3, 4])


def test_a_script_that_was_too_big_uses_up_no_approval(team, office):
    team.start("[limits]\nrun_approvals = 3", tools=office.tools)
    code = 'for to in "{}": call("send_email", {{"to": to}})'
    run = team.ask(script(code.format("abcd")), script(code.format("abc")))
    assert (approve_to_the_end(team, run), office.emailed) == (1, [*"abc"])


def test_a_card_shows_a_referenced_call_as_edited_even_if_a_rule_was_to_allow_it(team, office):
    rule = "[[rules]]\ntools = ['send_email']\nwhen = 'args.to in [\"flaky\", \"b\"]'\naction = 'allow'"
    team.start(rule, tools=office.tools)
    code = """
call("send_email", {"to": "flaky"})
call("send_email", {"to": "c", "body": call("send_email", {"to": "b"})["result"]["id"]})
"""
    run = team.ask(script(FIRST + code))
    team.approve(first := run.card())
    team.edit(run.card().items[0], to="z")
    assert [(each.arguments["to"], each.status) for each in team.card(first).others][1:] == [("z", "waiting")]


def test_calls_that_are_asked_again_with_a_real_value_are_not_taken_for_skipped(team, office):
    @tool(scope="write")
    def make() -> dict:
        """Make something."""
        return {"id": 1.5}

    team.start(tools=[*office.tools, make])
    code = """
id = call("make")["result"]["id"]
for to in "ab":
    id = call("send_email", {"to": to, "body": f"{id}"})["result"]["id"]
call("send_email", {"to": "c"})
"""
    run = team.ask(script(code))
    clicks = approve_to_the_end(team, run)
    assert (clicks, [card.holds for card in run.cards()], office.emailed) == (2, [[], []], [*"abc"])


def test_a_refusal_that_only_a_later_rehearsal_saw_holds_the_first_card(team, office):
    denied = '[[rules]]\ntools = ["refund"]\nwhen = "args.order == 2"\naction = "deny"\n'
    team.start(denied, tools=office.tools)
    later = 'call("send_email", {"to": a.upper()}); call("refund", {"order": len(a[:9]), "amount": 1})\n'
    run = team.ask(script(FIRST + later + 'call("send_email", {"to": "last"})'))
    team.approve(first := run.card())
    team.approve(run.card())
    assert (run.card().card.id, bool(run.card().holds)) == (first.card.id, True)
    assert office.emailed == ["a", "M1"]


def test_a_step_that_repeats_a_declined_call_holds_the_rest(team, office):
    team.start(tools=office.tools)
    rest = 'call("send_email", {"to": a.upper()}); call("send_email", {"to": "last"})'
    run = team.ask(Calls(email("M1")), script(FIRST + rest))
    team.decline(run.card())
    team.approve(run.card())
    assert run.card().holds
    assert office.emailed == ["a"]


def test_a_step_whose_tool_has_gone_holds_the_rest(team, office):
    team.start(COLD, tools=office.tools)
    rest = 'call("refund", {"order": a.upper(), "amount": 1}); call("send_email", {"to": "last"})'
    card = (run := team.ask(script(FIRST + rest))).card()
    run.parked()
    team.start(COLD, tools=office.tools[:2])
    team.approve(card)
    assert run.card().holds
    assert office.emailed == ["a"]
