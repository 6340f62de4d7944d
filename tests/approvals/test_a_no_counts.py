"""A no counts wherever it can: from an old screen, as an untick, and across a deploy."""

import pytest
import sqlalchemy as sa

from sayso import tool
from sayso.ledger.ledger import open_ledger
from sayso.on_call import freezes
from sayso.service.cards import MAX_REASON
from sayso.store import snapshots
from sayso.store.tables import proposals
from sayso_testing.model_server import Calls
from sayso_testing.office import email
from sayso_testing.team import ADMIN, ANN, BOB, CAT, DAN, on_both_databases, script
from sayso_testing.waiting import until

QUORUM = '[approvals]\napprovers = ["U0ANN", "U0BOB", "U0DAN"]\nchannel = "C0APPROVALS"\nquorum = {}\n'
THREE = Calls(*map(email, "abc"))


def untick(team, card, user, number, *, ticked=False):
    return team.service.cards.set_ticks(card.ticket, user, {number: ticked})


@pytest.fixture
def purge(office):
    @tool(scope="write", preview=lambda folder: f"Deletes {office.data.get(folder, 3)} files")
    def purge(folder: str) -> None:
        """Empty a folder."""
        office.done.append(folder)

    return purge


@on_both_databases
def test_a_decline_from_before_someone_elses_untick_declines_the_rest(team, office):
    team.start(QUORUM.format(2), tools=office.tools)
    run = team.ask(THREE)
    team.approve(old := run.card(), BOB, unticked={3})
    counted = team.click(old, ANN, approve=False)
    assert (counted.declined, list(counted.missed), counted.outdated) == ([1, 2], [3], True)
    assert team.click(team.card(old), DAN).code == "too_late"
    assert (run.outcomes(), office.done) == (["declined"] * 3, [])


def test_a_decline_stops_approved_calls_that_have_not_begun(team, office):
    team.start(tools=office.tools)
    run = team.ask(THREE)
    card = run.card()
    freezes.freeze(team.db, "*", ADMIN)
    team.approve(card, BOB)
    assert team.click(card, ANN, approve=False).declined == [1, 2, 3]
    assert (run.outcomes(), office.done) == (["declined"] * 3, [])


def test_a_decline_spares_a_call_that_was_edited_since_its_screen(team, office):
    team.start(tools=office.tools)
    run = team.ask(THREE)
    team.edit((old := run.card()).items[1], CAT, to="z")
    counted = team.click(old, ANN, approve=False)
    assert (counted.declined, list(counted.missed)) == ([1, 3], [2])
    team.approve(run.card(), BOB)
    assert (run.outcomes(), office.emailed) == (["declined", "ok", "declined"], ["z"])


def test_a_decline_covers_a_call_that_was_edited_back_to_what_its_screen_showed(team, office):
    team.start(tools=office.tools)
    run = team.ask(Calls(email("a")))
    old = run.card()
    for to in "za":
        team.edit(run.card().items[0], CAT, to=to)
    team.decline(old)
    assert run.outcomes() == ["declined"]


def test_a_decline_follows_a_call_that_is_asked_again_on_a_new_card(team, office, purge):
    team.start(tools=[purge])
    run = team.ask(Calls(("purge", {"folder": "tmp"})))
    old = run.card()
    office.data["tmp"] = 4
    team.approve(old, BOB)
    assert run.card().items[0].preview == "Deletes 4 files"
    team.decline(old, ANN)
    assert (run.outcomes(), office.done) == (["declined"], [])


def test_stop_on_an_old_hold_declines_what_someone_else_carried_on_with(team, office):
    team.start(tools=office.tools)
    run = team.ask(Calls(*map(email, ["bounce", "b", "c"])))
    team.approve(run.card(), ANN)
    held = until(lambda: (card := run.waiting_card()) and card.holds and card)
    freezes.freeze(team.db, "*", ADMIN)
    team.approve(held, BOB, unticked={3})
    assert team.click(held, ANN, approve=False).declined == [2]
    assert (run.outcomes()[1:], office.emailed) == (["declined"] * 2, [])


def test_a_call_can_be_declined_while_it_is_being_prepared(team, office, purge):
    team.start(tools=[purge])
    run = team.ask(Calls(("purge", {"folder": "tmp"})))
    card = run.card()
    team.stop()
    team.edit(card.items[0], CAT, folder="logs")
    team.decline(team.card(card))
    team.start()
    assert (run.outcomes(), office.done) == (["declined"], [])


def test_a_decline_counts_while_the_policy_cannot_be_applied(team, office):
    team.start(tools=office.tools)
    card = team.ask(Calls(email("a"))).card()
    with team.db.write() as tx:
        snapshots.set_latest(tx, "policy", {"policy": {"from_a_newer_release": True}})
    assert team.click(card).code == "unavailable"
    team.decline(card)
    assert team.card(card).items[0].status == "declined"


def test_too_long_a_reason_is_cut_and_the_decline_counts(team, office):
    team.start(tools=office.tools)
    card = team.ask(Calls(email("a"))).card()
    team.decline(card, reason="x" * (MAX_REASON + 1))
    assert team.card(card).items[0].reason == "x" * MAX_REASON


def test_an_old_window_declines_its_unticks_and_approves_nothing(team, office):
    team.start(tools=office.tools)
    run = team.ask(THREE)
    team.edit((old := run.card()).items[0], CAT, to="z")
    counted = team.click(old, ANN, unticked={3})
    assert (counted.approved, counted.declined, list(counted.missed)) == ([], [3], [1, 2])


def test_an_approval_declines_someone_elses_untick_in_their_name(team, office):
    team.start(tools=office.tools)
    run = team.ask(THREE)
    untick(team, card := run.card(), ANN, 3)
    counted = team.click(card, BOB, key="k")
    assert (counted.approved, counted.left_out) == ([1, 2], {3: "Ann"})
    assert team.click(card, BOB, key="k") == counted
    assert (run.outcomes(), office.emailed) == (["ok", "ok", "declined"], ["a", "b"])
    assert [event.actor for event in run.events("vote.decline")] == [ANN]


@pytest.mark.parametrize(("user", "unticked"), [(ANN, set()), (BOB, {2})])
def test_only_its_own_person_takes_an_untick_back(team, office, user, unticked):
    team.start(tools=office.tools)
    untick(team, card := team.ask(THREE).card(), ANN, 2)
    untick(team, card, user, 2, ticked=True)
    assert team.card(card).unticked == unticked


def test_an_untick_by_someone_who_has_no_say_counts_for_nothing(team, office):
    team.start(tools=office.tools)
    run = team.ask(THREE)
    untick(team, card := run.card(), DAN, 2)
    team.approve(card)
    assert run.outcomes() == ["ok"] * 3


def test_a_lower_quorum_does_not_approve_an_unticked_call(team, office):
    team.start(QUORUM.format(2), tools=office.tools)
    run = team.ask(THREE)
    team.approve(card := run.card(), BOB)
    untick(team, card, ANN, 3)
    team.start(QUORUM.format(1))
    until(lambda: office.emailed == ["a", "b"], "the ticked calls")
    assert run.card().unticked == {3}


def test_an_untick_of_an_approved_call_asks_again_about_those_after_it(team, office):
    team.start(tools=office.tools)
    run = team.ask(THREE)
    card = run.card()
    freezes.freeze(team.db, "*", ADMIN)
    team.approve(card, BOB)
    assert untick(team, card, ANN, 2).declined == [2]
    assert [item.status for item in team.card(card).items] == ["approved", "declined", "waiting"]


def deployed(office, change):
    """The office's `send_email`, after a deploy."""

    def with_a_new_argument(to: str, body: str = "Hello", urgent: bool = False) -> None:
        """Send one email."""
        office.done.append(("send_email", to, body))

    def with_another_default(to: str, body: str = "Hi") -> None:
        """Send one email."""
        office.done.append(("send_email", to, body))

    function = with_a_new_argument if change == "new argument" else with_another_default
    function.__name__ = "send_email"
    return [tool(scope="write")(function)]


def approve_whatever_comes(team, run):
    def has_ended():
        if card := run.waiting_card():
            for user in (BOB, DAN):
                team.click(team.card(card), user)
        return run.row.ended_at

    until(has_ended, "the run to end")


LOOP = "for to in 'abc': call('send_email', {'to': to})"


@pytest.mark.parametrize("stored_by", ["this release", "1.1.0"])
@pytest.mark.parametrize("change", ["new argument", "new default"])
@pytest.mark.parametrize("caller", ["reply", "script"])
def test_a_deploy_does_not_bring_a_declined_call_back(team, office, caller, change, stored_by):
    team.start(QUORUM.format(2), tools=office.tools)
    run = team.ask(THREE if caller == "reply" else script(LOOP))
    team.approve(run.card(), ANN, unticked={2})
    if stored_by == "1.1.0":
        with team.db.write() as tx:
            tx.execute(sa.update(proposals).values(given=None))
    team.start(QUORUM.format(2), tools=deployed(office, change))
    approve_whatever_comes(team, run)
    assert office.emailed == ["a", "c"]


def listed_anew(team, office, run):
    """The card that a deploy brings, when the run next moves."""
    old = run.card()
    team.start(tools=deployed(office, "new argument"))
    with open_ledger(team.db, run.id) as ledger:
        ledger.wake()
    return until(lambda: (card := run.waiting_card()) and card.card.id != old.card.id and card)


def test_an_untick_outlives_a_deploy(team, office):
    team.start(tools=office.tools)
    run = team.ask(THREE)
    untick(team, run.card(), ANN, 2)
    assert listed_anew(team, office, run).unticked == {2}


def test_a_decline_on_the_card_from_before_a_deploy_stops_the_calls_on_the_new_one(team, office):
    team.start(tools=office.tools)
    run = team.ask(THREE)
    old, new = run.card(), listed_anew(team, office, run)
    team.decline(old, ANN)
    team.click(team.card(new), BOB)
    assert (len(run.outcomes()), office.done) == (3, [])


@pytest.mark.parametrize("before", ["", "call('send_email', {'to': 'first'})"], ids=["first", "later"])
def test_a_deploy_does_not_bring_back_a_declined_call_that_has_a_reference(team, office, before):
    @tool(scope="write")
    def send_email(to: str, body: str = "Hello", urgent: bool = False) -> dict:
        """Send one email."""
        office.done.append(("send_email", to, body))
        return {"id": "m1"}

    code = """
id = call("send_email", {"to": "a"})["result"]["id"]
call("send_email", {"to": "b", "body": f"See {id}"})
"""
    team.start(QUORUM.format(2), tools=office.tools)
    run = team.ask(script(before + code))
    team.approve(card := run.card(), ANN, unticked={len(card.items)})
    team.start(QUORUM.format(2), tools=[send_email])
    approve_whatever_comes(team, run)
    assert office.emailed[-1] == "a"


def test_after_a_deploy_a_call_that_sends_less_is_another_call(team, office):
    team.start(tools=office.tools)
    run = team.ask(Calls(email("a", body="Pay up")), Calls(email("a")))
    card = run.card()
    team.stop()
    team.decline(card)
    team.start(tools=deployed(office, "new argument"))
    team.approve(run.card())
    assert run.outcomes() == ["declined", "ok"]
