"""A card warns of the same call in another run, and is drawn again when that call's fate changes."""

import uuid

import pytest
import sqlalchemy as sa
from pydantic import Field

from sayso import tool
from sayso.approvals.twins import CROWD, Twin
from sayso.store.notices import Kind
from sayso.store.states import Resolution
from sayso.store.tables import Notice
from sayso_testing.browser import browser_page
from sayso_testing.model_server import Calls
from sayso_testing.office import email, refund
from sayso_testing.screen import Screen
from sayso_testing.team import ADMIN, BOB, DAN, on_both_databases
from sayso_testing.waiting import until

DANS_ARE_ALLOWED = '[[rules]]\ntools = ["refund", "send_email"]\nusers = ["U0DAN"]\naction = "allow"\n'


def twins(team, card):
    return [set(item.twins) for item in team.card(card).items]


@on_both_databases
def test_a_card_follows_the_same_call_on_another_card_until_it_has_run(team, office):
    team.start(tools=office.tools)
    first = team.ask(Calls(refund(1, 5), refund(2, 5))).card()
    assert twins(team, first) == [set(), set()]
    second = (run := team.ask(Calls(refund(2, 5)), user=DAN)).card()
    assert twins(team, first) == [set(), {Twin.WAITING}]
    team.service.on_call.freeze("*", ADMIN)
    team.approve(second)
    assert twins(team, first) == [set(), {Twin.APPROVED}]
    team.service.on_call.thaw(ADMIN)
    run.ended()
    assert twins(team, first) == [set(), {Twin.RAN}]


def test_a_default_that_differs_each_time_does_not_hide_a_twin(team):
    @tool(scope="write")
    def pay(amount: int, id: str = Field(default_factory=lambda: uuid.uuid4().hex)) -> None:
        """Pay."""

    team.start(tools=[pay])
    first = team.ask(Calls(("pay", {"amount": 5}))).card()
    second = (run := team.ask(Calls(("pay", {"amount": 5})))).card()
    assert twins(team, first) == [{Twin.WAITING}]
    team.approve(second)
    run.ended()
    assert twins(team, first) == [{Twin.RAN}]


def test_an_edited_call_is_the_twin_of_what_it_became(team, office):
    team.start(tools=office.tools)
    card = team.ask(Calls(refund(1, 5), refund(1, 6))).card()
    other = (run := team.ask(Calls(refund(1, 5)))).card()
    team.edit(other.items[0], amount=6)
    assert twins(team, card) == [set(), {Twin.WAITING}]
    team.approve(run.card(), BOB)
    run.ended()
    assert twins(team, card) == [set(), {Twin.RAN}]


def test_a_card_is_drawn_again_when_a_twin_is_asked_about_and_when_it_is_declined(desk):
    _, card = desk.ask(Calls(refund(1, 5)))
    other = desk.team.ask(Calls(refund(1, 5)), user=DAN).card()
    desk.card_says(card, "This same call is also waiting on another card")
    desk.team.decline(other)
    assert "also waiting" not in desk.card_says(card, "This same call was declined on another card").plain


def test_a_card_is_drawn_again_when_a_twin_runs_with_no_card(desk):
    _, card = desk.ask(Calls(refund(1, 5)), rules=DANS_ARE_ALLOWED)
    desk.slack.settle()
    desk.team.ask(Calls(refund(1, 5)), user=DAN)
    desk.card_says(card, "This same call already ran")


def test_a_warning_goes_when_its_twin_is_found_not_to_have_run(desk):
    _, card = desk.ask(Calls(email("flaky")), rules=DANS_ARE_ALLOWED)
    (other := desk.team.ask(Calls(email("flaky")), user=DAN)).ended()
    desk.card_says(card, "may already have run")
    assert not desk.team.service.on_call.resolve(other.calls()[0].id, ADMIN, Resolution.DID_NOT_HAPPEN)
    until(lambda: "same call" not in desk.slack.latest(card).plain, "the warning to go")


@on_both_databases
def test_a_crowd_of_cards_with_one_call_is_drawn_again_only_for_news(team, office):
    team.start("[limits]\nuser_runs = 100", tools=office.tools)

    def ask():
        (run := team.ask(Calls(refund(1, 5)))).card()
        return run

    def told():
        with team.db.write() as tx:
            runs = {notice.run_id for notice in tx.where(Notice, kind=Kind.TWIN)}
            tx.execute(sa.delete(Notice.__table__))
        return runs

    crowd = [ask() for _ in range(CROWD + 1)]
    assert told() == {run.id for run in crowd[:-1]}
    crowd += [ask() for _ in range(4)]
    assert told() == set()
    assert twins(team, crowd[0].card()) == twins(team, crowd[-1].card()) == [{Twin.WAITING}]

    for decide, twin in [(team.decline, Twin.DECLINED), (team.approve, Twin.RAN)]:
        for is_news in (True, False):
            decide((run := crowd.pop()).card())
            run.ended()
            assert told() == {each.id for each in crowd if is_news}
            assert twin in twins(team, crowd[0].card())[0]


def test_a_warning_tells_nothing_of_the_other_run(desk):
    _, card = desk.ask(Calls(refund(1, 5)))
    other = desk.team.ask(Calls(refund(1, 5)), user=DAN, text="Hush money")
    desk.team.decline(other.card(), BOB, reason="Under investigation")
    shown = desk.card_says(card, "was declined")
    assert not any(each in shown.plain for each in ("Dan", "Hush", "investigation", "Declined by"))
    assert other.id not in str(shown.blocks)


@pytest.mark.slow
def test_the_warnings_in_a_browser(team, slack, office):
    team.start(DANS_ARE_ALLOWED, tools=office.tools)
    slack.start_bot()
    team.ask(Calls(refund(7, 40)), user=DAN).ended()
    team.decline(team.ask(Calls(refund(8, 600))).card())
    team.ask(Calls(refund(9, 25))).card()
    slack.settle()
    with browser_page() as page:
        screen = Screen(page, slack)
        screen.ask("Refund all three", Calls(refund(7, 40), refund(8, 600), refund(9, 25)))
        screen.shows(screen.card, "Call 1: the same call already ran for another request")
        screen.shows(screen.card, "Call 2: the same call was declined on another card")
        screen.shows(screen.card, "Call 3: the same call is also waiting on another card", "twins")
