"""A person's no is never overtaken, overridden or lost, and what they are told of it is true."""

import contextlib
import threading

from sayso import ToolError, tool
from sayso.on_call import freezes
from sayso.store.tables import Arrival
from sayso_testing.model_server import Calls
from sayso_testing.office import email, refund
from sayso_testing.team import ADMIN, ANN, BOB, CAT, DAN
from sayso_testing.waiting import until

FOUR = Calls(*map(email, "abcd"))
LARGE = '[[rules]]\ntools = ["refund"]\nwhen = "args.amount > 500"\naction = "approve"\napprovers = ["U0DAN"]'


@contextlib.contextmanager
def slow_lookup(slack, user):
    """Slack answers no lookup of this person until the block ends. Yields an event for the first."""
    begun, answer = threading.Event(), threading.Event()
    slack.on_call("users.info", lambda call: call.args["user"] == user and (begun.set(), answer.wait(60)))
    try:
        yield begun
    finally:
        answer.set()


def tick(slack, user, place, ticked):
    review = slack.modal(user)
    slack.click(user, review, "sayso_tick", ["approve"] * ticked, block_id=review.inputs[place].block_id)


def test_an_approval_cannot_overtake_an_earlier_decline(desk, office):
    run, card = desk.ask(Calls(email("ada")), transport="http")
    slack = desk.slack
    slack.start_bot("http")
    with slow_lookup(slack, ANN) as begun:
        slack.click(ANN, card, "sayso_decline")
        assert begun.wait(60)
        slack.click(BOB, card, "sayso_approve")
        # A later command has been answered, so the bots have passed over Bob's click.
        slack.command(BOB, "C0SUPPORT", "/sayso", "pending")
        slack.told(BOB, "Waiting for you")
    slack.told(BOB, "already declined by Ann Archer")
    assert (run.outcomes(), office.done) == (["declined"], [])


def test_unticks_outlive_review_and_the_cards_approve_honours_them(desk, office):
    run, card = desk.ask(FOUR)
    slack = desk.slack
    desk.open(ANN, card, "sayso_review")
    for place, ticked in ((0, False), (1, False), (3, False), (0, True)):
        tick(slack, ANN, place, ticked)
    assert [bool(box.value) for box in desk.open(ANN, card, "sayso_review").inputs] == [True, False] * 2
    slack.close_modal(ANN)

    slack.click(ANN, card, "sayso_approve")
    assert slack.told(ANN, "as unticked").plain.splitlines() == [
        "👍 You approved calls 1, 3.",
        "🚫 You declined calls 2, 4, as unticked.",
    ]
    assert (run.outcomes(), office.emailed) == (["ok", "declined"] * 2, ["a", "c"])


def test_everyone_sees_an_untick_and_the_cards_approve_leaves_it_out(desk, office):
    run, card = desk.ask(FOUR)
    slack = desk.slack
    desk.open(ANN, card, "sayso_review")
    tick(slack, ANN, 1, False)
    card = desk.card_says(card, "Unticked by Ann Archer: call 2. Approving leaves it out.")
    review = desk.open(BOB, card, "sayso_review")
    assert (len(review.inputs), "1 call unticked, of 4: call 2." in review.plain) == (3, True)
    slack.close_modal(BOB)

    slack.click(BOB, card, "sayso_approve")
    assert slack.told(BOB).plain.splitlines() == [
        "👍 You approved calls 1, 3–4.",
        "☐ Call 2 was left out: unticked by Ann Archer.",
    ]
    assert (run.outcomes(), office.emailed) == (["ok", "declined", "ok", "ok"], ["a", "c", "d"])


def test_a_window_from_before_an_untick_approves_nothing_that_follows_it(desk, office):
    run, card = desk.ask(FOUR)
    slack = desk.slack
    desk.open(BOB, card, "sayso_review")
    desk.team.service.cards.set_ticks(run.card().ticket, ANN, {2: False})

    slack.click(BOB, slack.modal(BOB), "sayso_approve")
    assert "Calls 3, 4: Not approved" in desk.modal_says(BOB, "Call 2 was left out").plain
    slack.submit(BOB)
    slack.click(BOB, desk.modal_says(BOB, "No call is unticked, of 2."), "sayso_approve")
    assert (run.outcomes(), office.emailed) == (["ok", "declined", "ok", "ok"], ["a", "c", "d"])


def test_an_untick_that_comes_after_the_approval_says_what_it_did(desk, office):
    run, card = desk.ask(FOUR)
    desk.open(ANN, card, "sayso_review")
    freezes.freeze(desk.team.db, "*", ADMIN)
    desk.team.approve(run.card(), BOB)
    tick(desk.slack, ANN, 3, False)
    desk.slack.told(ANN, "You declined call 4.")
    freezes.thaw(desk.team.db, ADMIN)
    assert (run.outcomes(), office.emailed) == (["ok", "ok", "ok", "declined"], ["a", "b", "c"])


def test_a_decline_from_an_old_card_says_exactly_what_it_counted_for(desk):
    run, card = desk.ask(FOUR)
    desk.team.edit(run.card().items[1], CAT, to="eve")
    desk.open(ANN, card, "sayso_request_changes")
    desk.slack.submit(ANN, {"What should change?": "Not today", "Or decline": ["instead"]})
    assert desk.slack.told(ANN).plain.splitlines()[:3] == [
        "The card had changed since you saw it.",
        "🚫 You declined calls 1, 3–4.",
        "Call 2: This call has been edited since you saw it, so it was not declined. Read it, then decide.",
    ]


def test_a_decline_counts_while_slack_cannot_look_its_person_up(desk):
    run, card = desk.ask(Calls(email("ada")))
    desk.slack.fail("users.info", "internal_error", times=100)
    desk.slack.click(ANN, card, "sayso_decline")
    assert run.outcomes() == ["declined"]


def test_a_click_cannot_overtake_its_persons_untick(desk, office):
    run, card = desk.ask(FOUR)
    slack = desk.slack
    desk.open(ANN, card, "sayso_review")
    with slow_lookup(slack, DAN) as begun:
        slack.click(DAN, card, "sayso_approve")
        assert begun.wait(60)
        tick(slack, ANN, 0, False)
        slack.close_modal(ANN)
        slack.click(ANN, card, "sayso_approve")
        with desk.team.db.read() as tx:
            assert len(tx.where(Arrival, lane=run.card().card.id)) == 3
    assert (run.outcomes(), office.emailed) == (["declined", "ok", "ok", "ok"], ["b", "c", "d"])


def test_a_window_from_before_a_call_moved_decides_nothing_and_claims_nothing(desk, office):
    run, card = desk.ask(Calls(refund(1, 5), refund(2, 5), refund(3, 5)), rules=LARGE)
    slack, listed = desk.slack, run.card()
    desk.open(ANN, card, "sayso_review")
    tick(slack, ANN, 2, False)
    desk.team.edit(listed.items[2], CAT, amount=900)

    slack.click(ANN, slack.modal(ANN), "sayso_approve")
    desk.modal_says(ANN, "has changed since you saw it")
    assert not run.events("vote.approve") + run.events("vote.decline")

    slack.submit(ANN)
    slack.click(ANN, desk.modal_says(ANN, "Moved to a new card"), "sayso_approve")
    assert desk.modal_says(ANN, "You approved").plain.endswith("You approved calls 1–2.")
    assert not run.events("vote.decline")


def test_an_editor_is_told_in_private_when_the_dry_run_of_their_edit_fails(desk):
    def dry_run(to):
        if to == "adda":
            raise ToolError("Nobody is called <!here> adda.")
        return f"Would reach {to}"

    @tool(scope="write", preview=dry_run)
    def send(to: str) -> str:
        """Send it."""
        return to

    run, card = desk.ask(Calls(("send", {"to": "ben"})), tools=[send])
    slack = desk.slack
    desk.open(BOB, card, "sayso_edit")
    slack.submit(BOB, {"to": "adda"})
    told = slack.message("Your edit was not kept")
    slack.settle()
    assert [message.ts for message in slack.messages(slack.dm(BOB))] == [told.ts]
    assert "Nobody is called <!here> adda." in told.plain
    assert not told.live.mentions

    slack.click(ANN, desk.card_says(card, "Would reach ben"), "sayso_approve")
    assert run.outcomes() == ["ok"]
    assert run.calls()[0].ran_with == {"to": "ben"}


def test_the_reason_of_a_refused_decline_is_offered_for_the_second_try(desk):
    run, card = desk.ask(Calls(email("ada")))
    slack = desk.slack
    desk.open(ANN, card, "sayso_request_changes")
    desk.team.edit(run.card().items[0], CAT, to="eve")
    slack.submit(ANN, {"What should change?": "She has left", "Or decline": ["instead"]})
    assert "has been edited since you saw it" in slack.told(ANN, "Your words are kept").plain

    card = desk.card_says(card, "to was ada")
    assert not desk.open(BOB, card, "sayso_request_changes").inputs[0].value
    assert desk.open(ANN, card, "sayso_request_changes").inputs[0].value == "She has left"
    slack.submit(ANN, {"Or decline": ["instead"]})
    until(lambda: "Reason: “She has left”" in slack.latest(card).plain, "the reason on the card")
    assert run.outcomes() == ["declined"]
