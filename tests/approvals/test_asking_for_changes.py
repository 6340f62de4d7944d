"""A card that is sent back runs nothing more, and its revision starts afresh."""

import pytest

from sayso.approvals.revisions import Difference, Listed, compare
from sayso.base.refusals import Refused
from sayso_testing.model_server import Calls
from sayso_testing.office import email, refund
from sayso_testing.team import ANN, BOB, DAN, script
from sayso_testing.waiting import until

WORDS = "Same, but leave out the EU ones"
NINE, SIX = [f"us{n}" for n in range(6)] + ["eu1", "eu2", "eu3"], [f"us{n}" for n in range(6)]
FREE_REFUNDS = '[[rules]]\ntools = ["refund"]\naction = "allow"\n'
QUORUM = '[[rules]]\ntools = ["send_email"]\naction = "approve"\nquorum = 2\n'


def loop(everyone, after=""):
    return script(f"for to in {everyone!r}: call('send_email', {{'to': to}})\n{after}")


def reply(everyone):
    return Calls(*map(email, everyone))


def send_back(team, card, user=ANN, words=WORDS):
    return team.click(card, user, approve=False, reason=words, changes=True)


@pytest.mark.parametrize("listing", [loop, reply])
def test_the_same_calls_may_be_listed_again(team, office, listing):
    team.start(tools=office.tools)
    run = team.ask(listing(NINE), listing(SIX))
    assert send_back(team, run.card()).sent_back == [*range(1, 10)]
    revision = run.card()
    assert (office.done, revision.revision.difference) == ([], Difference([], [7, 8, 9], {}))
    team.approve(revision)
    assert (run.ended().job.tally, run.ended().job.ending) == ("6 changes made", "done")
    assert office.emailed == SIX


@pytest.mark.parametrize("warm_wait", ["0s", "5m"])
def test_the_script_stops_with_the_persons_words(team, office, warm_wait):
    team.start(f'{FREE_REFUNDS}[limits]\nwarm_wait = "{warm_wait}"\n', tools=office.tools)
    run = team.ask(loop(SIX, "call('refund', {'order': 1, 'amount': 5})"))
    send_back(team, run.card())
    assert run.outcomes() == ["changes_requested"]
    error = run.calls()[0].envelope["error"]
    assert (error["code"], WORDS in error["message"]) == ("changes_requested", True)
    assert (office.done, run.ended().job.ending) == ([], "not_done")


def test_an_allowed_write_of_the_same_reply_does_not_run(team, office):
    team.start(FREE_REFUNDS, tools=office.tools)
    run = team.ask(Calls(email("ann"), refund(1, 5)))
    send_back(team, run.card())
    assert (run.outcomes(), office.done) == (["changes_requested"] * 2, [])


def test_it_counts_from_an_outdated_screen(team, office):
    team.start(QUORUM, tools=office.tools)
    run = team.ask(loop(SIX))
    team.approve(old := run.card(), BOB, unticked=[6])
    assert send_back(team, old).sent_back == [1, 2, 3, 4, 5]
    run.ended()
    assert office.done == []


def test_it_stops_a_sleeping_script_whose_card_was_approved(team, office):
    team.start(tools=office.tools)
    code = "import time\ncall('send_email', {'to': 'a'})\ntime.sleep(3600)\ncall('send_email', {'to': 'b'})"
    run = team.ask(script(code))
    team.approve(card := run.card())
    until(lambda: run.row.waiting_until, "the script to sleep")
    counted = send_back(team, card, BOB)
    assert (counted.sent_back, [*counted.missed]) == ([2], [1])
    assert (run.ended().job.ending, office.emailed) == ("partly_done", ["a"])


def test_a_revision_has_no_votes(team, office):
    team.start(QUORUM, tools=office.tools)
    run = team.ask(loop(NINE), loop(SIX))
    team.approve(card := run.card(), BOB)
    send_back(team, card)
    assert [item.votes for item in run.card().items] == [[]] * 6


def test_an_untick_outlives_a_revision(team, office):
    team.start(tools=office.tools)
    run = team.ask(loop(NINE), loop(SIX))
    team.service.cards.set_ticks((card := run.card()).ticket, BOB, {2: False})
    send_back(team, card)
    assert run.card().unticked == {2}


@pytest.mark.parametrize("changes", [True, False])
def test_a_no_on_the_old_card_reaches_its_revision(team, office, changes):
    team.start(tools=office.tools)
    run = team.ask(loop(NINE), loop(SIX))
    send_back(team, old := run.card())
    run.card()
    team.click(old, BOB, approve=False, reason="Not today", changes=changes)
    run.ended()
    assert {item.status for item in run.cards()[1].items} == {"sent_back" if changes else "declined"}


def test_a_bystander_cannot_ask_for_changes(team, office):
    team.start(tools=office.tools)
    run = team.ask(loop(SIX))
    assert isinstance(send_back(team, run.card(), DAN), Refused)
    assert len(run.card().waiting) == 6


def test_a_changed_call_is_known_by_the_value_that_it_kept():
    def listed(**bodies):
        calls = (Listed("mail", {"to": to, "body": body}, to + body) for to, body in bodies.items())
        return dict(enumerate(calls, 1))

    old, new = listed(a="Hi", b="Hi", c="Hi"), listed(c="Hi", d="Hi", a="Hello")
    assert compare(old, new) == Difference(added=[2], removed=[2], changed={3: 1})
