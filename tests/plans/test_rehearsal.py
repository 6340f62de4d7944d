"""One card for a whole loop, listing the exact calls."""

import random

import pytest

from sayso.service.cards import Counted
from sayso_testing.model_server import Calls
from sayso_testing.office import email, lookup, refund
from sayso_testing.team import DAN, on_both_databases, script
from sayso_testing.waiting import until

PARK_AT_ONCE = '[limits]\nwarm_wait = "0s"\n'
REFUNDS_GO_TO_DAN = '[[rules]]\ntools = ["refund"]\naction = "approve"\napprovers = ["U0DAN"]\n'


def emails_to(*people):
    return script(
        f'print([call("send_email", {{"to": to}}).get("error", {{}}).get("code") for to in {people!r}])'
    )


def listed(card):
    return [item.arguments.get("to") or item.arguments["order"] for item in card.items]


def statuses(team, card):
    return [item.status for item in team.card(card).items]


LOOPS = {
    "plain": 'for to in "abc": call("send_email", {"to": to})',
    "checks ok": 'for to in "abc":\n  if not call("send_email", {"to": to})["ok"]: break',
    "collects ids": 'ids = [call("send_email", {"to": to})["result"]["id"] for to in "abc"]\nprint(ids)',
    "reports each": 'for to in "abc": print("Sent " + call("send_email", {"to": to})["result"]["id"])',
    "reads between": 'for key in "abc": call("send_email", {"to": call("lookup", {"key": key})["result"]})',
}


@on_both_databases
@pytest.mark.parametrize("loop", LOOPS)
def test_a_loop_takes_one_card_and_one_click(team, office, loop):
    team.start(tools=office.tools)
    run = team.ask(script(LOOPS[loop]))
    card = run.card()
    assert (listed(card), card.card.incomplete, office.done) == (["a", "b", "c"], None, [])
    team.approve(card)
    assert set(run.outcomes()) == {"ok"}
    assert (office.emailed, len(run.cards()), statuses(team, card)) == (["a", "b", "c"], 1, ["done"] * 3)
    assert [[vote.name for vote in item.votes] for item in team.card(card).items] == [["Ann"]] * 3


def test_rehearsed_reads_are_audited_apart_and_count_for_nothing(team, office):
    team.start(tools=office.tools)
    run = team.ask(script(LOOPS["reads between"]))
    team.approve(run.card())
    run.ended()
    assert [call.ran_with["key"] for call in run.calls(rehearsal=True)] == ["b", "c"]
    assert run.row.calls == len(run.calls()) == 7


def test_an_unticked_call_is_declined_on_its_own_line_and_the_script_goes_on(team, office):
    team.start(tools=office.tools)
    run = team.ask(emails_to("a", "b", "c"))
    card = run.card()
    team.approve(card, unticked={2})
    assert run.printed() == "[None, 'declined', None]\n"
    assert statuses(team, card) == ["done", "declined", "done"]


def test_declining_all_asks_nothing_more(team, office):
    team.start(tools=office.tools)
    run = team.ask(emails_to("a", "b", "c"))
    team.decline(run.card())
    assert (run.outcomes(), len(run.cards())) == (["declined"] * 3, 1)


def test_a_listed_call_that_was_declined_but_never_made_is_not_asked_again(team, office):
    team.start(tools=office.tools)
    run = team.ask(script(LOOPS["checks ok"]), Calls(email("c")))
    team.decline(run.card())
    assert run.outcomes() == ["declined", "duplicate_call"]


def test_one_listed_call_can_be_edited(team, office):
    team.start(tools=office.tools)
    run = team.ask(emails_to("a", "b", "c"))
    team.edit(run.card().items[1], to="z")
    card = run.card()
    assert listed(card) == ["a", "z", "c"]
    team.approve(card)
    assert (run.outcomes(), office.emailed, len(run.cards())) == (["ok"] * 3, ["a", "z", "c"], 1)


def test_data_that_changes_after_the_rehearsal_gets_a_new_card_and_the_old_call_lapses(team, office):
    team.start(tools=office.tools)
    run = team.ask(script(LOOPS["reads between"]))
    first = run.card()
    office.data["b"] = "changed"
    team.approve(first)
    team.approve(second := run.card())
    held = run.card()
    assert (listed(second), listed(held), office.emailed) == (
        ["changed"],
        [*"abc"],
        ["a", "changed"],
    )
    team.approve(held)
    run.ended()
    assert statuses(team, first) == ["done", "not needed", "done"]


@pytest.mark.parametrize(("to", "status"), [("bounce", "failed"), ("flaky", "unknown")])
@pytest.mark.parametrize("caller", ["script", "model"])
def test_after_a_write_goes_wrong_the_rest_must_be_confirmed_again(team, office, to, status, caller):
    team.start(tools=office.tools)
    run = team.ask(
        emails_to(to, "b", "c") if caller == "script" else Calls(email(to), email("b"), email("c"))
    )
    team.edit(run.card().items[2], to="z")
    team.approve(first := run.card())
    held = run.card()
    assert (statuses(team, first), "b" in office.emailed) == ([status, "waiting", "waiting"], False)
    assert ("gone through" in held.holds[0].reason) == (status == "unknown")
    team.approve(held, carry_on="once")
    assert run.outcomes()[1:] == ["ok", "ok"]


def test_a_delete_does_not_outlive_a_backup_that_a_rule_allowed(team, office):
    team.start('[[rules]]\ntools = ["send_email"]\naction = "allow"', tools=office.tools)
    run = team.ask(Calls(refund(1, 1), email("bounce"), refund(2, 1)))
    team.approve(run.card())
    assert (len(run.card().waiting), len(office.done)) == (1, 1)


def test_different_approvers_get_separate_cards_and_a_decline_on_one_reopens_the_other(team, office):
    team.start(REFUNDS_GO_TO_DAN, tools=office.tools)
    code = (
        'for n in (1, 2, 3): call("send_email", {"to": f"p{n}"}), call("refund", {"order": n, "amount": 1})'
    )
    run = team.ask(script(code))
    run.card()
    mail, money = sorted(run.cards(), key=lambda card: card.items[0].proposal.tool, reverse=True)
    assert (listed(mail), listed(money)) == (["p1", "p2", "p3"], [1, 2, 3])
    team.approve(money, DAN)
    team.decline(mail)
    again = run.card()
    assert (listed(again), office.done) == ([1, 2, 3], [])
    team.approve(again, DAN)
    assert (run.outcomes(), len(run.cards())) == (["declined", "ok"] * 3, 2)


def test_direct_writes_in_one_reply_share_a_card(team, office):
    team.start(tools=office.tools)
    run = team.ask(Calls(email("a"), lookup("x"), email("b"), email("a")))
    card = run.card()
    assert (listed(card), office.reads) == (["a", "b"], [])
    team.approve(card)
    assert run.outcomes() == ["ok", "ok", "ok", "duplicate_call"]


def test_a_rehearsal_runs_no_write_that_a_rule_allows_and_no_read_that_needs_approval(team, office):
    rules = (
        '[[rules]]\ntools = ["refund"]\naction = "allow"\n[[rules]]\ntools = ["lookup"]\naction = "approve"'
    )
    team.start(rules, tools=office.tools)
    calls = [email("a"), refund(1, 1), lookup("k"), email("b")]
    card = team.ask(script(f"for each in {calls!r}: call(*each)")).card()
    assert [item.proposal.tool for item in card.items] == ["send_email", "lookup", "send_email"]
    assert (office.done, office.reads) == ([], [])


@pytest.mark.parametrize("setting", ["repeatable = false", "rehearse = false", "budget = { max = 5 }"])
def test_a_rehearsal_ends_at_a_read_that_must_happen_only_once(team, office, setting):
    team.start(f'[[rules]]\ntools = ["lookup"]\naction = "allow"\n{setting}', tools=office.tools)
    calls = [email("a"), email("b"), lookup("k"), email("c")]
    card = team.ask(script(f"for each in {calls!r}: call(*each)")).card()
    assert (listed(card), office.reads, bool(card.card.incomplete)) == (["a", "b"], [], True)


@pytest.mark.parametrize("limit", ["run_calls = 5", "run_approvals = 3"])
def test_a_list_stops_at_the_caps_and_says_so_once_its_script_has_written(team, office, limit):
    team.start(f'[limits]\n{limit}\n[[rules]]\ntools = ["refund"]\naction = "allow"', tools=office.tools)
    run = team.ask(script(f"for each in {[refund(1, 1), *map(email, 'abcde')]!r}: call(*each)"))
    card = run.card()
    assert (listed(card), "limit" in card.card.incomplete) == (["a", "b", "c"], True)
    team.approve(card)
    run.ended()
    assert office.emailed == ["a", "b", "c"]


@pytest.mark.parametrize("limit", ["script_calls = 3", "run_calls = 4"])
def test_calls_that_use_an_earlier_result_stop_at_the_caps_too(team, office, limit):
    team.start(f'[limits]\n{limit}\nscript_cpu = "1h"\nscript_time = "1h"', tools=office.tools)
    code = 'id = call("send_email", {"to": "a"})["result"]\nwhile call("lookup", {"key": id})["ok"]: pass'
    assert (team.ask(script(code)).outcomes(), office.done) == (["cancelled"], [])


@pytest.mark.parametrize("rest", ["1 / 0", "while True: pass"])
def test_if_the_rehearsal_fails_the_single_card_appears(team, office, rest):
    team.start('[limits]\nscript_cpu = "1s"', tools=office.tools)
    card = team.ask(script(f'call("send_email", {{"to": "a"}})\n{rest}')).card()
    assert (listed(card), card.card.incomplete) == (["a"], None)


@pytest.mark.parametrize(
    "toml",
    [
        '[approvals]\napprovers = ["U0ANN"]\nchannel = "C0APPROVALS"\nrehearse = false',
        '[[rules]]\ntools = ["send_email"]\naction = "approve"\nrehearse = false',
    ],
)
def test_admins_can_turn_rehearsal_off(team, office, toml):
    team.start(toml, tools=office.tools)
    run = team.ask(script(LOOPS["reads between"]))
    assert (listed(run.card()), office.reads) == (["a"], ["a"])


def test_dates_and_random_references_still_match_after_a_restart(team, office):
    code = """
import datetime, random, time, uuid
for to in "abc":
    time.sleep(1)
    call("send_email", {"to": to, "body": f"{datetime.datetime.now()} {uuid.uuid4()} {random.random()}"})
"""
    team.start(tools=office.tools)
    run = team.ask(script(code))
    card = run.card()
    team.start()
    team.approve(card)
    assert (run.outcomes(), len(run.cards())) == (["ok"] * 3, 1)
    assert [write[2] for write in office.done] == [item.arguments["body"] for item in card.items]


STATEMENTS = [
    'call("send_email", {{"to": "p{n}"}})',
    'last = call("send_email", {{"to": "p{n}", "body": str(random.random())}}).get("result")',
    'call("send_email", {{"to": call("lookup", {{"key": "k{n}"}})["result"]}})',
    'call("send_email", {{"to": "q{n}", "body": f"{{last}}".upper()}})',
    'for order in range({n}): call("refund", {{"order": order, "amount": {n}}})',
    'if last: call("refund", {{"order": {n}, "amount": 0.5}})',
    'if not call("send_email", {{"to": "bounce", "body": "{n}"}})["ok"]: call("send_email", {{"to": "r"}})',
]


@pytest.mark.parametrize("seed", range(4))
def test_every_executed_call_was_shown_and_approved_with_exactly_those_arguments(team, office, seed):
    """Generated scripts, with an approver who unticks, edits and declines while the data shifts."""
    chance = random.Random(seed)
    team.start(PARK_AT_ONCE if seed % 2 else "", tools=office.tools)
    executed = 0
    for _ in range(8):
        lines = [chance.choice(STATEMENTS).format(n=chance.randrange(5)) for _ in range(chance.randint(2, 8))]
        office.done.clear()
        run, approved = team.ask(script("\n".join(["import random", "last = None", *lines]))), []
        while (
            card := until(lambda run=run: run.row.ended_at or run.waiting_card())
        ) and not run.row.ended_at:
            office.data[f"k{chance.randrange(5)}"] = f"moved{chance.random()}"
            item, action = chance.choice(card.waiting), chance.random()
            if action < 0.15:
                team.try_edit(item, **{"amount": 99} if "amount" in item.arguments else {"body": "Edited"})
            elif action < 0.25:
                team.click(card, approve=False)
            else:
                unticked = {each.proposal.position for each in card.waiting if chance.random() < 0.2}
                if isinstance(counted := team.click(card, unticked=unticked), Counted):
                    ticked = [each for each in card.waiting if each.proposal.position in counted.approved]
                    assert not unticked & set(counted.approved)
                    approved += [(each.proposal.tool, *each.arguments.values()) for each in ticked]
        assert run.row.state == "done"
        assert set(office.done) <= set(approved), lines
        assert len(set(office.done)) == len(office.done), lines
        executed += len(office.done)
    assert executed
