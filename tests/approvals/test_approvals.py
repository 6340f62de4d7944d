"""What was shown is what runs, and only on the word of those who may give it."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa

from sayso import ToolError, tool
from sayso.config import ConfigError, parse_config
from sayso.service.cards import Click, Counted
from sayso.store.tables import cards, proposals
from sayso_testing.model_server import Calls
from sayso_testing.office import email, refund
from sayso_testing.team import ADMIN, ANN, BOB, CAT, DAN, on_both_databases, script
from sayso_testing.waiting import until


def approvals(approvers, more=""):
    return f'[approvals]\napprovers = {approvers!r}\nchannel = "C0APPROVALS"\n{more}\n'


BIG_REFUNDS = """
[[rules]]
name = "big"
tools = ["refund"]
when = "args.amount > 500"
action = "approve"
approvers = ["U0DAN"]
channel = "C0FINANCE"
"""


def test_it_does_not_start_without_approvers():
    with pytest.raises(ConfigError, match=r"approvals\.approvers"):
        parse_config('[model]\nprovider = "anthropic"\nname = "m"\n[approvals]\napprovers = []')


@on_both_databases
def test_the_approved_arguments_are_the_ones_that_run_defaults_included(team, office):
    team.start(tools=office.tools)
    run = team.ask(Calls(email("a")))
    card = run.card()
    assert (card.items[0].arguments, office.done) == ({"to": "a", "body": "Hello"}, [])
    team.approve(card)
    assert run.outcomes() == ["ok"]
    assert office.done == [("send_email", "a", "Hello")]
    assert team.card(card).items[0].status == "done"


@pytest.mark.parametrize(
    ("user", "why"),
    [
        (DAN, "not one of its approvers"),
        (ADMIN, "not one of its approvers"),
        (CAT, "started the run"),
        ("U0GUEST", "a guest"),
        ("U0OTHERBOT", "a bot"),
        ("U0OUTSIDE", "another organisation"),
        ("U0GONE", "deactivated"),
        ("U0NOBODY", "could not be looked up"),
    ],
)
def test_a_click_by_anyone_else_is_refused_and_audited_and_the_card_stays(team, office, user, why):
    team.start(approvals(["S0FINANCE", "U0GONE"]), tools=office.tools)
    team.set_group("S0FINANCE", [ANN, CAT, "U0GUEST", "U0OTHERBOT", "U0OUTSIDE", "U0NOBODY"])
    run = team.ask(Calls(email("a")))
    card = run.card()
    assert why in team.click(card, user).reason
    assert why in team.click(card, user, approve=False).reason
    assert [event.actor for event in run.events("click.refused")] == [user, user]
    assert (len(team.card(card).waiting), office.done) == (1, [])
    assert team.service.cards.waiting_for(user) == []
    assert team.service.cards.waiting_for(ANN) == [card.card.id]


@pytest.mark.parametrize(
    ("approver", "user", "channel"), [("requester", CAT, None), ("U0GUEST", "U0GUEST", "C0APPROVALS")]
)
def test_the_requester_or_a_guest_may_approve_where_named(team, office, approver, user, channel):
    team.start(approvals([approver]), tools=office.tools)
    run = team.ask(Calls(email("a")))
    card = run.card()
    assert card.channels == [channel]
    team.approve(card, user)
    assert run.outcomes() == ["ok"]


def test_a_quorum_counts_distinct_people(team, office):
    team.start(approvals(["S0FINANCE", ANN], "quorum = 2"), tools=office.tools)
    run = team.ask(Calls(email("a")))
    card = run.card()
    team.approve(card, ANN)
    assert "already approved" in team.click(card, ANN).reason
    assert team.card(card).waiting
    team.approve(card, BOB)
    assert run.outcomes() == ["ok"]
    assert "already approved by Ann and Bob" in team.click(card, BOB, approve=False).reason


def test_one_decline_ends_a_quorum(team, office):
    team.start(approvals([ANN, BOB, DAN], "quorum = 2"), tools=office.tools)
    run = team.ask(Calls(email("a")))
    team.approve(card := run.card(), ANN)
    team.decline(card, BOB, "Wrong customer")
    assert "already declined by Bob" in team.click(card, DAN).reason
    assert run.outcomes() == ["declined"]
    assert "Wrong customer" in team.model.requests[-1].seen.results[0]["error"]["message"]


def test_the_requester_does_not_count_towards_a_possible_quorum(team, office):
    team.start(approvals([ANN, CAT, "U0GONE"], "quorum = 2"), tools=office.tools)
    assert team.ask(Calls(email("a"))).outcomes() == ["no_approver"]


@on_both_databases
def test_racing_clicks_give_one_decision(team, office):
    team.start(tools=office.tools)
    run = team.ask(script('print(call("send_email", {"to": "a"})["ok"])'))
    card = run.card()
    with ThreadPoolExecutor(20) as pool:
        clicks = [pool.submit(team.click, card, (ANN, BOB)[n % 3 % 2], approve=n % 2 == 0) for n in range(20)]
    decisions = [vote.decision for vote in team.card(card).items[0].votes]
    assert sorted(decisions) in (["approve"], ["decline"], ["approve", "decline"])
    assert sum(isinstance(click.result(), Counted) for click in clicks) == len(decisions)
    ran = "decline" not in decisions
    assert (run.printed(), len(office.done)) == (f"{ran}\n", ran)


def test_a_button_from_another_installation_changes_nothing(team):
    team.start()
    assert team.service.cards.decide(Click("card_x.1", ANN, approve=True)).code == "not_found"


def test_an_old_approval_does_not_suffice_once_the_rules_are_stricter(team, office):
    team.start(tools=office.tools)
    run = team.ask(Calls(email("a")))
    card = run.card()
    team.stop()
    team.approve(card, ANN)
    team.start(approvals([ANN, BOB], "quorum = 2"))
    card = run.card()
    assert ("rules" in card.items[0].asked_again, office.done) == (True, [])
    team.approve(card, BOB)
    assert run.outcomes() == ["ok"]


def test_a_click_goes_by_the_approvers_of_the_moment(team, office):
    team.start(tools=office.tools)
    run = team.ask(Calls(email("a")))
    card = run.card()
    team.start(approvals([DAN]))
    assert team.click(card, ANN).code == "stale"
    assert team.click(run.card(), ANN, approve=False).code == "not_allowed"
    team.approve(run.card(), DAN)
    assert run.outcomes() == ["ok"]


def test_new_approvers_hear_of_a_card_that_was_already_waiting(team, office):
    team.start(tools=office.tools)
    run = team.ask(Calls(email("a")))
    card = run.card()
    team.start(approvals([DAN]))
    until(lambda: team.service.cards.waiting_for(DAN) == [card.card.id])
    assert "reminder" in [notice.kind for notice in run.notices()]


def test_a_waiting_call_that_the_rules_now_deny_ends_without_a_click(team, office):
    team.start(tools=office.tools)
    run = team.ask(Calls(email("a")))
    run.parked()
    team.start('[[rules]]\ntools = ["send_*"]\naction = "deny"')
    assert run.outcomes() == ["not_permitted"]


def test_a_vote_stops_counting_when_its_voter_leaves_the_group(team, office):
    team.start(approvals(["S0FINANCE", DAN], "quorum = 2"), tools=office.tools)
    run = team.ask(Calls(email("a")))
    team.approve(card := run.card(), ANN)
    team.set_group("S0FINANCE", [BOB])
    team.approve(card, BOB)
    assert team.card(card).waiting
    team.approve(card, DAN)
    assert run.outcomes() == ["ok"]


@pytest.mark.parametrize("change", ["denied", "deactivated", "left the group"])
def test_the_requester_is_judged_again_after_the_wait(team, office, change):
    users = 'users = ["S0SUPPORT"]'
    team.start(tools=office.tools, top=users)
    team.set_group("S0SUPPORT", [CAT])
    run = team.ask(Calls(email("a")))
    card = run.card()
    if change == "denied":
        team.start('[[rules]]\ntools = ["send_*"]\naction = "deny"', top=users)
    elif change == "deactivated":
        team.set_person(CAT, "deactivated")
    else:
        team.set_group("S0SUPPORT", [])
    assert team.click(card).code == "too_late"
    assert (run.outcomes(), office.done) == (["not_permitted"], [])
    assert team.card(card).items[0].status == "refused"


def test_an_approval_does_not_carry_over_to_a_changed_tool(team, office):
    @tool(scope="write")
    def send_email(to: str, body: str = "Hello", bcc: str = "all") -> None:
        """Send one email."""
        office.done.append((to, bcc))

    team.start(tools=office.tools)
    run = team.ask(Calls(email("a")))
    first = run.card()
    team.start(tools=[send_email])
    team.approve(first)
    second = run.card()
    assert (second.items[0].arguments["bcc"], office.done) == ("all", [])
    assert "changed" in second.items[0].asked_again
    team.approve(second)
    assert (run.outcomes(), office.done) == (["ok"], [("a", "all")])


def test_an_edit_voids_the_votes_and_the_old_button(team, office):
    team.start(approvals([ANN, BOB], "quorum = 2"), tools=office.tools)
    run = team.ask(Calls(refund(1, 50)), Calls(refund(1, 50)), Calls(refund(1, 40)))
    team.approve(old := run.card(), ANN)
    team.edit(old.items[0], CAT, amount=40)
    assert "changed since you saw it" in team.click(old, BOB).reason
    assert "newer version" in team.try_edit(old.items[0], amount=30).reason
    new = run.card()
    assert (new.items[0].votes, new.items[0].changes) == ([], {"amount": {"from": 50, "to": 40}})
    team.approve(new, ANN)
    team.approve(new, BOB)
    assert run.outcomes() == ["ok", "duplicate_call", "duplicate_call"]
    assert office.done == [("refund", 1, 40)]
    assert run.calls()[0].envelope["edited"] == {"by": "Cat", "changes": {"amount": {"from": 50, "to": 40}}}
    assert run.calls()[0].ran_with == {"order": 1, "amount": 40}


@pytest.mark.parametrize(("asked", "edited"), [(50, 5000), (5000, 50)])
def test_an_edit_must_satisfy_the_rule_before_and_the_rule_after(team, office, asked, edited):
    team.start(BIG_REFUNDS, tools=office.tools)
    run = team.ask(Calls(refund(1, asked)))
    team.edit(run.card().items[0], CAT, amount=edited)
    card = run.card()
    assert set(card.channels) == {"C0APPROVALS", "C0FINANCE"}
    team.approve(card, ANN)
    assert team.card(card).waiting
    team.approve(card, DAN)
    assert (run.outcomes(), office.done) == (["ok"], [("refund", 1, edited)])


def test_a_bad_edit_is_refused_and_the_card_stays(team, office):
    rules = '[[rules]]\ntools = ["refund"]\nwhen = "args.amount > 500"\naction = "deny"\n'
    team.start(
        rules + '[[rules]]\ntools = ["send_email"]\naction = "approve"\neditable = false', tools=office.tools
    )
    card = team.ask(Calls(refund(1, 50), email("a"))).card()
    money, mail = card.items
    assert team.try_edit(money, amount="many").field == "amount"
    assert "denies" in team.try_edit(money, amount=501).reason
    assert "Nothing was changed" in team.try_edit(money).reason
    assert "cannot edit" in team.try_edit(money, DAN, amount=1).reason
    assert "does not allow edits" in team.try_edit(mail, to="b").reason
    assert team.card(card).ticket == card.ticket


def test_an_edit_cannot_turn_a_call_into_one_that_already_ran(team, office):
    team.start(tools=office.tools)
    run = team.ask(Calls(email("a"), email("b"), email("c")))
    assert "still under way" in team.try_edit(run.card().items[2], to="a").reason
    team.edit(run.card().items[2], to="b")
    team.approve(run.card())
    assert (run.outcomes(), office.emailed) == (["ok", "ok", "duplicate_call"], ["a", "b"])


@pytest.fixture
def purge(office):
    def describe(folder: str) -> str:
        if folder == "missing":
            raise ToolError("No such folder.")
        return f"Deletes {office.data.get(folder, 3)} files from {folder}"

    @tool(scope="write", preview=describe)
    def purge(folder: str) -> None:
        """Empty a folder."""
        office.done.append(folder)

    return purge


@pytest.mark.parametrize(("changes", "outcome"), [(0, "ok"), (1, "ok"), (2, "preview_changed")])
def test_a_changed_dry_run_is_asked_again_once_and_then_refused(team, office, purge, changes, outcome):
    team.start(tools=[purge])
    run = team.ask(Calls(("purge", {"folder": "tmp"})))
    for round in range(min(changes + 1, 2)):
        card = run.card()
        assert card.items[0].preview == f"Deletes {3 + round} files from tmp"
        office.data["tmp"] = 3 + min(round + 1, changes)
        team.approve(card)
    assert run.outcomes() == [outcome]
    assert len(office.done) == (outcome == "ok")
    assert len(run.events("preview.computed")) == 2 * len(run.cards())


def test_a_call_whose_dry_run_fails_is_refused(team, office, purge):
    team.start(tools=[purge])
    run = team.ask(Calls(("purge", {"folder": "missing"})))
    assert run.outcomes() == ["tool_failed"]
    assert "No such folder" in run.calls()[0].envelope["error"]["message"]


def test_an_edit_gets_its_own_dry_run_before_it_can_be_approved(team, office, purge):
    team.start(tools=[purge])
    run = team.ask(Calls(("purge", {"folder": "tmp"})))
    card = run.card()
    team.stop()
    team.edit(card.items[0], folder="logs")
    unprepared = team.card(card)
    assert "being prepared" in team.click(unprepared).reason
    team.start()
    assert run.card().items[0].preview == "Deletes 3 files from logs"
    assert "changed since you saw it" in team.click(unprepared).reason
    team.approve(run.card())
    assert (run.outcomes(), office.done) == (["ok"], ["logs"])


def test_approvers_are_reminded_once_and_then_the_card_expires(team, office):
    def skip(minutes):
        with team.db.write() as tx:
            for due in (cards.c.remind_at, proposals.c.expires_at):
                tx.execute(sa.update(due.table).values({due: due - 60 * minutes}))

    team.start(approvals([ANN], 'expires = "1h"\n[worker]\nlease = "1s"'), tools=office.tools)
    run = team.ask(Calls(email("a")))
    run.parked()
    skip(50)
    until(lambda: run.events("card.reminder_due"), "the reminder")
    assert run.waiting_card()
    skip(10)
    assert run.outcomes() == ["expired"]
    assert [notice.version for notice in run.notices() if notice.kind == "reminder"] == [1]
    assert "expired" in team.click(run.cards()[0]).reason


def test_a_click_after_expiry_approves_nothing_even_before_the_sweeper_comes(team, office):
    team.start(approvals([ANN], 'expires = "1ms"\n[worker]\nlease = "1h"'), tools=office.tools)
    run = team.ask(Calls(email("a")))
    assert "expired" in team.click(until(run.cards)[0]).reason
    assert (run.outcomes(), office.done) == (["expired"], [])


def test_a_card_that_cannot_be_delivered_is_undeliverable_and_not_declined(team, office):
    team.start(tools=office.tools)
    run = team.ask(Calls(email("a")))
    team.service.cards.mark_undeliverable(run.card().card.id, "the channel is archived")
    assert run.outcomes() == ["undeliverable"]
