"""Every write is a step on the card, and runs only if the earlier ones went as the card showed."""

import threading

import pytest

from sayso import tool
from sayso.store.transaction import Transaction
from sayso_testing.model_server import Calls
from sayso_testing.office import email, lookup, refund
from sayso_testing.playbooks import do, playbook
from sayso_testing.team import CAT, DAN, on_both_databases, script
from sayso_testing.waiting import until

FREE_EMAILS = '[[rules]]\ntools = ["send_email"]\naction = "allow"\n'
FREE_NOTES = '[[rules]]\ntools = ["send_email"]\nwhen = \'args.to.startsWith("note")\'\naction = "allow"\n'
COLD = '[limits]\nwarm_wait = "0s"\n'
PAUSE, RESUME = email("pause"), email("resume")
TWO_HOSTS = (PAUSE, email("web1"), RESUME, PAUSE, email("web2"), RESUME)

either_caller = pytest.mark.parametrize("caller", ["script", "model"])


def source(*calls):
    return f"for each in {calls!r}: call(*each)"


def making(caller, *calls):
    return script(source(*calls)) if caller == "script" else Calls(*calls)


def others(card):
    return [(step.after, step.tool, step.kind, step.status) for step in card.others]


def recipients(card):
    return [item.arguments["to"] for item in card.waiting]


def next_card(run):
    until(lambda: run.row.ended_at or run.waiting_card())
    return run.waiting_card()


# Steps that a rule allows


@on_both_databases
@either_caller
def test_an_allowed_email_does_not_go_once_its_refund_is_declined(team, office, caller):
    team.start(FREE_EMAILS, tools=office.tools)
    run = team.ask(making(caller, refund(1, 900), email("ada", body="We have refunded 900")))
    card = run.card()
    assert others(card) == [(1, "send_email", "allowed", None)]
    assert card.others[0].arguments["body"] == "We have refunded 900"
    team.decline(card)
    assert (run.outcomes(), office.done) == (["declined", "skipped"], [])
    assert team.card(card).others[0].status == "skipped"


@either_caller
def test_an_allowed_step_costs_no_click_when_all_goes_as_shown(team, office, caller):
    team.start(FREE_EMAILS, tools=office.tools)
    run = team.ask(making(caller, refund(1, 900), email("ada")))
    team.approve(card := run.card())
    assert (run.outcomes(), team.card(card).others[0].status) == (["ok", "ok"], "done")


@either_caller
def test_an_allowed_email_does_not_go_once_a_read_before_it_is_declined(team, office, caller):
    team.start(FREE_EMAILS + '[[rules]]\ntools = ["lookup"]\naction = "approve"', tools=office.tools)
    team.decline((run := team.ask(making(caller, lookup("k"), email("ada")))).card())
    assert (run.outcomes(), office.done) == (["declined", "skipped"], [])


@either_caller
@pytest.mark.parametrize("toml", ["", COLD], ids=["warm", "cold"])
def test_allowed_emails_are_asked_about_once_their_refund_is_edited(team, office, caller, toml):
    team.start(toml + FREE_EMAILS, tools=office.tools)
    told = [email(to, body="We have refunded 900") for to in ("ada", "ben")]
    run = team.ask(making(caller, refund(1, 900), *told, refund(2, 5), email("cy")))
    team.edit(run.card().items[0], CAT, amount=90)
    team.approve(run.card())
    again = run.card()
    assert (recipients(again), office.emailed) == (["ada", "ben"], [])
    team.approve(again, unticked={1})
    while card := next_card(run):
        team.approve(card)
    assert office.emailed == ["ben", "cy"]


def test_a_skipped_step_is_not_let_through_by_trying_again(team, office):
    team.start(FREE_EMAILS, tools=office.tools)
    run = team.ask(script(f"call(*{refund(1, 9)})\nany(call(*{email('ada')})['ok'] for _ in range(3))"))
    team.decline(run.card())
    assert (run.outcomes(), office.done) == (["declined", *["skipped"] * 3], [])


def test_a_script_in_a_reply_is_a_step_too(team, office):
    team.start(FREE_EMAILS, tools=office.tools)
    run = team.ask(Calls(refund(1, 9), ("run_script", {"code": source(email("ada"))})))
    card = run.card()
    assert others(card) == [(1, "run_script", "allowed", None)]
    team.decline(card)
    assert (next_card(run), office.done) == (None, [])


@pytest.mark.parametrize("toml", ["", COLD], ids=["warm", "cold"])
def test_allowed_steps_are_asked_about_after_a_failure_if_no_asked_step_remains(team, office, toml):
    team.start(toml + FREE_NOTES, tools=office.tools)
    run = team.ask(script(source(email("bounce"), email("note 1"), email("note 2"))))
    team.approve(run.card())
    again = run.card()
    assert (recipients(again), others(again)) == (["note 1", "note 2"], [(0, "send_email", "past", "failed")])
    team.approve(again, unticked={1})
    assert (run.outcomes(), office.emailed) == (["tool_failed", "declined", "ok"], ["note 2"])


@pytest.mark.parametrize(("carry_on", "emailed"), [(True, ["note", "b"]), (False, [])])
def test_an_allowed_step_goes_by_the_answer_to_a_hold(team, office, carry_on, emailed):
    team.start(FREE_NOTES, tools=office.tools)
    run = team.ask(script(source(email("bounce"), email("note"), email("b"))))
    team.approve(run.card())
    held = run.card()
    assert (len(held.holds), office.done) == (1, [])
    team.click(held, approve=carry_on, carry_on="once" if carry_on else None)
    assert (next_card(run), office.emailed) == (None, emailed)


def test_allowed_steps_after_unticked_calls_share_one_more_card(team, office):
    team.start(FREE_NOTES, tools=office.tools)
    run = team.ask(script(source(*(email(to) for name in "abcd" for to in (name, f"note {name}")))))
    team.approve(run.card(), unticked={1, 3})
    again = run.card()
    assert (recipients(again), office.done) == (["note a", "note c"], [])
    team.approve(again)
    assert (next_card(run), office.emailed) == (None, ["note a", "b", "note b", "note c", "d", "note d"])


@pytest.mark.parametrize(
    "body", ["'Refunded'", "f\"{paid['result']['refunded']}\"", "f\"{paid['result']['refunded'] * 2}\""]
)
def test_a_call_on_a_scripts_error_path_goes_by_its_rule(team, office, body):
    team.start(FREE_EMAILS, tools=office.tools)
    code = f"""
paid = call(*{refund(1, 9)})
call("send_email", {{"to": "ada", "body": {body}}} if paid["ok"] else {{"to": "boss"}})
"""
    run = team.ask(script(code))
    team.decline(run.card())
    assert (run.outcomes(), office.emailed) == (["declined", "ok"], ["boss"])


LOOK = f"call(*{lookup('k')})['result']"
MAIL = "call('send_email', {{'to': 'ada', 'body': f'We have refunded {{{}}}'}})".format
UNLISTED = {
    "other data": f"name = {LOOK}\n{MAIL('name')}",
    "another branch": f"if {LOOK} != 'k': {MAIL(9)}",
    "a lost reference": f"sum = paid.get('result', {{}}).get('refunded')\n{MAIL('sum')}",
    "another random value": f"from uuid import uuid4\npaid['ok'] or uuid4()\n{MAIL('uuid4()')}",
    "a short rehearsal": f"for each in paid.get('result', {{}}).get('lines', []): print(each)\n{MAIL(9)}",
}


@pytest.mark.parametrize("rest", UNLISTED.values(), ids=UNLISTED)
def test_a_write_that_may_be_a_changed_step_does_not_pass_for_an_error_path(team, office, rest):
    team.start(FREE_EMAILS, tools=office.tools)
    card = (run := team.ask(script(f"paid = call(*{refund(1, 9)})\n{rest}"))).card()
    office.data["k"] = "changed"
    team.decline(card)
    again = next_card(run)
    assert (office.done, recipients(again)) == ([], ["ada"])
    assert others(again)[0] == (0, "refund", "past", "declined")
    team.approve(again)
    assert (next_card(run), office.emailed) == (None, ["ada"])


@on_both_databases
def test_an_error_path_may_read_and_may_write_to_a_steps_recipient(team, office):
    team.start(FREE_EMAILS, tools=office.tools)
    code = f"""
paid, name = call(*{refund(1, 9)}), {LOOK}
news = "Refunded" if paid["ok"] else call(*{lookup("excuse")})["result"]
call("send_email", {{"to": name, "body": news}})
"""
    team.decline((run := team.ask(script(code))).card())
    assert (next_card(run), office.done) == (None, [("send_email", "k", "excuse")])


@either_caller
@pytest.mark.parametrize(("unticked", "emailed"), [({2}, ["a"]), ((), ["a", "note"])])
def test_an_allowed_step_after_one_that_will_be_refused_can_be_unticked(
    team, office, caller, unticked, emailed
):
    team.start(FREE_NOTES + '[[rules]]\ntools = ["refund"]\naction = "deny"', tools=office.tools)
    card = (run := team.ask(making(caller, email("a"), refund(1, 9), email("note")))).card()
    assert recipients(card) == ["a", "note"]
    team.approve(card, unticked=unticked)
    assert (next_card(run), office.emailed) == (None, emailed)


def test_a_step_with_a_computed_value_is_stopped_like_any_other(team, office):
    team.start(FREE_NOTES, tools=office.tools)
    code = f"id = call(*{email('a')})['result']['id']\ncall(*{refund(1, 9)})\n"
    run = team.ask(script(code + 'call("send_email", {"to": "note", "body": id.upper()})'))
    team.approve(run.card(), unticked={2})
    assert run.outcomes() == ["ok", "declined", "skipped"]


def test_with_no_card_a_replys_later_writes_are_refused_once_one_fails(team, office):
    team.start(FREE_EMAILS, tools=office.tools)
    run = team.ask(Calls(email("bounce"), lookup("k"), email("b")), Calls(email("b")))
    assert (run.outcomes(), office.emailed) == (["tool_failed", "ok", "skipped", "ok"], ["b"])


def test_with_no_card_a_script_decides_for_itself(team, office):
    team.start(FREE_EMAILS, tools=office.tools)
    assert team.ask(script(source(email("bounce"), email("b")))).outcomes() == ["tool_failed", "ok"]


# What the card shows


@pytest.mark.parametrize("caller", ["script", "model", "script in a reply"])
def test_a_backup_that_has_failed_is_on_the_deletes_card(team, office, caller):
    team.start(FREE_EMAILS, tools=office.tools)
    before = email("a"), email("bounce")
    if caller == "script in a reply":
        before = [("run_script", {"code": source(*before)})]
    card = team.ask(making(caller, *before, refund(1, 9))).card()
    assert others(card) == [(0, "send_email", "past", "done"), (0, "send_email", "past", "failed")]
    assert card.others[1].detail == "No such mailbox."


@either_caller
def test_a_backup_that_failed_in_an_earlier_reply_is_on_the_deletes_card(team, office, caller):
    team.start(FREE_EMAILS, tools=office.tools)
    turns = making(caller, email("a"), email("bounce")), Calls(lookup("k")), making(caller, refund(1, 9))
    card = team.ask(*turns).card()
    assert (others(card), card.others[0].detail) == (
        [(0, "send_email", "past", "failed")],
        "No such mailbox.",
    )


def test_a_slip_that_the_model_has_put_right_is_not_on_the_card(team, office):
    team.start(tools=office.tools)
    assert others(team.ask(Calls(refund("x", 9)), Calls(refund(1, 9))).card()) == []


@either_caller
@pytest.mark.parametrize(
    ("backup", "why"),
    [
        (refund(1, 9), "denies"),
        (("refund", {"order": "x"}), "amount"),
        (("gone", {}), "gone"),
        (email("a"), "same call"),
    ],
    ids=["denied", "invalid", "unknown", "repeated"],
)
def test_a_backup_that_will_be_refused_is_on_the_deletes_card(team, office, caller, backup, why):
    team.start('[[rules]]\ntools = ["refund"]\nwhen = "args.order == 1"\naction = "deny"', tools=office.tools)
    run = team.ask(making(caller, email("a"), backup, email("delete")))
    card = run.card()
    assert (others(card), why in card.others[0].detail) == ([(1, backup[0], "refused", None)], True)
    team.approve(card)
    assert (next_card(run), office.emailed) == (None, ["a", "delete"])


def test_a_step_that_was_shown_as_refused_does_not_run_unasked(team, office):
    rules = '[[rules]]\ntools = ["refund"]\nwhen = "args.order == 1"\naction = "{}"\n' + COLD
    team.start(rules.format("deny"), tools=office.tools)
    run = team.ask(Calls(email("a"), refund(1, 9)))
    run.parked()
    team.start(rules.format("allow"), tools=office.tools)
    team.approve(run.card())
    assert ([item.proposal.tool for item in run.card().items], len(office.done)) == (["refund"], 1)


def test_of_a_step_for_other_approvers_a_card_and_its_hold_tell_only_tool_and_status(team, office):
    rule = f'[[rules]]\ntools = ["send_email"]\naction = "approve"\napprovers = ["{DAN}"]'
    team.start(rule, tools=office.tools)
    run = team.ask(Calls(email("bounce"), email("bounce"), refund(1, 9)))
    run.card()
    money, mail = sorted(run.cards(), key=lambda card: card.items[0].proposal.tool)
    assert [(step.arguments, step.detail) for step in money.others] == [(None, "")] * 2
    team.approve(money)
    team.approve(mail, DAN)
    team.decline(run.card(), DAN)
    held = run.card()
    assert "did not go through" in held.holds[0].reason
    assert "mailbox" not in repr([held.holds[0].reason, held.others])


# Steps are known by their positions


@pytest.mark.parametrize("toml", ["", COLD], ids=["warm", "cold"])
def test_a_playbook_pauses_and_resumes_for_each_host_on_one_card(team, office, toml):
    team.start(toml + playbook(team.folder, source(*TWO_HOSTS)), tools=office.tools)
    card = (run := do(team)).card()
    team.approve(card)
    assert (run.outcomes(), len(run.cards())) == (["ok"] * 6, 1)
    assert recipients(card) == office.emailed == ["pause", "web1", "resume", "pause", "web2", "resume"]


@pytest.mark.parametrize(("unticked", "emailed"), [({1, 2, 3}, "web2"), ({4, 5, 6}, "web1")])
def test_the_same_call_is_decided_separately_at_each_position(team, office, unticked, emailed):
    team.start(playbook(team.folder, source(*TWO_HOSTS)), tools=office.tools)
    team.approve((run := do(team)).card(), unticked=unticked)
    assert (next_card(run), office.emailed) == (None, ["pause", emailed, "resume"])


def test_a_reference_is_filled_from_the_step_at_its_own_position(team, office):
    code = f"""
for to in "ab":
    id = call(*{PAUSE})["result"]["id"]
    call("send_email", {{"to": to, "body": id}})
"""
    team.start(playbook(team.folder, code), tools=office.tools)
    team.approve((run := do(team)).card())
    assert next_card(run) is None
    assert office.done[1::2] == [("send_email", "a", "m1"), ("send_email", "b", "m3")]


def test_a_wrong_guess_at_a_results_key_costs_one_card_and_no_hold(team, office):
    @tool(scope="write")
    def open_ticket(title: str) -> dict:
        """Open a ticket."""
        return {"ticket_id": f"T-{title}"}

    team.start(tools=[*office.tools, open_ticket])
    code = """
for title in "abc":
    made = call("open_ticket", {"title": title})["result"]
    id = next(made[key] for key in ("id", "ticket_id") if key in made)
    for to in ("ada", "ben"):
        call("send_email", {"to": to, "body": f"See {id}"})
call("send_email", {"to": "boss"})
"""
    run = team.ask(script(code))
    for _ in range(2):
        team.approve(run.card())
    assert (run.outcomes(), [card.holds for card in run.cards()]) == (["ok"] * 10, [[], []])


def test_unticking_after_a_hold_does_not_hold_the_list_again(team, office):
    team.start(tools=office.tools)
    code = f"if call(*{lookup('k')})['result'] == 'k': call(*{refund(1, 9)})"
    run = team.ask(script("\n".join([source(email("a")), code, source(*map(email, "bcd"))])))
    card = run.card()
    office.data["k"] = "changed"
    team.approve(card)
    team.approve(run.card(), unticked={3})
    assert (next_card(run), office.emailed) == (None, ["a", "c", "d"])


@pytest.mark.parametrize("how", ["approved", "declined", "failing"])
def test_the_cost_of_a_list_is_linear_in_its_length(team, office, monkeypatch, how):
    """In rows read, where every third step is allowed and every third will be refused."""
    denied = '[[rules]]\ntools = ["refund"]\nwhen = "args.order >= 0"\naction = "deny"\n'
    team.start("[limits]\nscript_calls = 100\n" + denied + FREE_NOTES, tools=office.tools)
    rows, where = [], Transaction.where

    def counted(*arguments, **columns):
        found = where(*arguments, **columns)
        if threading.current_thread() is not threading.main_thread():
            rows.append(1 + len(found))
        return found

    def cost(length):
        rows.clear()
        to = "bounce" if how == "failing" else "ada"
        steps = [(email(to, body=str(n)), refund(n, 1), email(f"note {n}")) for n in range(length)]
        run = team.ask(script(source(*(step for three in steps for step in three), email("last"))))
        while card := next_card(run):
            team.click(card, approve=how != "declined", carry_on="always" if card.holds else None)
        return sum(rows)

    monkeypatch.setattr(Transaction, "where", counted)
    assert cost(24) < 3.3 * cost(8)
