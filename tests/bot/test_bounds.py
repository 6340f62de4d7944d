"""No answer, no notice and no number of waiting runs holds up the bot."""

import re

import pytest
import sqlalchemy as sa

from sayso.ledger.ledger import open_ledger
from sayso.rich_text.markdown import MAX_MESSAGES
from sayso.service.runs import Runs
from sayso.store.notices import Kind, post
from sayso.store.tables import people
from sayso_bot.delivery import card_copies, outbox
from sayso_bot.delivery.priorities import ALLOWANCES, Priority
from sayso_testing.model_server import Calls, Say
from sayso_testing.office import email
from sayso_testing.team import CAT, DAN
from sayso_testing.waiting import until

HUGE = "".join(f"Line {number} of the report, for <@U0BOB>.\n\n" for number in range(5000))


def test_a_huge_answer_is_a_few_messages_and_a_file(team, slack):
    team.start()
    slack.start_bot()
    team.ask(Say(HUGE)).ended()
    slack.settle()
    assert "Line 0 of the report, for @Bob." in slack.message("Line 0 ").plain
    assert slack.message("only the start")
    [file] = [file for message in slack.messages() for file in message.files]
    assert (file.name, file.content.decode()) == ("answer.md", HUGE.strip())
    assert len(slack.messages()) == 1 + MAX_MESSAGES + 2


def fail(*_):
    raise ValueError("A fault in Sayso.")


@pytest.fixture
def two_tries(monkeypatch):
    monkeypatch.setattr(outbox, "MAX_ATTEMPTS", 2)


def test_a_card_that_cannot_be_drawn_is_given_up_and_its_run_goes_on(
    team, slack, office, monkeypatch, two_tries
):
    monkeypatch.setattr(card_copies, "render_card", fail)
    team.start(tools=office.tools)
    slack.start_bot()
    assert team.ask(Calls(email("a"))).outcomes() == ["undeliverable"]
    slack.settle()
    assert slack.message("could not be posted")


def test_a_card_is_given_up_if_slack_stays_away(team, slack, office, monkeypatch):
    monkeypatch.setattr(outbox, "MAX_ATTEMPTS_IN_OUTAGE", 1)
    team.start(tools=office.tools)
    slack.start_bot()
    slack.fail("chat.postMessage", 500, times=1000)
    assert team.ask(Calls(email("a"))).outcomes() == ["undeliverable"]


def test_a_run_that_cannot_be_read_is_given_up_and_the_next_is_delivered(team, slack, monkeypatch, two_tries):
    team.configure()
    bad = team.ask()
    view_run = Runs.view
    monkeypatch.setattr(Runs, "view", lambda self, id: fail() if id == bad.id else view_run(self, id))
    team.ask(text="The next task")
    slack.start_bot()
    slack.settle()
    assert ["The next task" in message.plain for message in slack.messages()] == [True]


def test_status_edits_that_are_held_back_are_left_alone_until_there_is_room(team, slack, monkeypatch):
    team.configure()
    runs = [team.ask() for _ in range(5)]
    slack.start_bot()
    slack.settle()
    monkeypatch.setitem(ALLOWANCES, Priority.WAITING, 0)
    monkeypatch.setitem(ALLOWANCES, Priority.PROGRESS, 0)
    monkeypatch.setattr("sayso_bot.delivery.courier.PROGRESS_GAP", 0)
    for run in runs:
        with open_ledger(team.db, run.id) as ledger, ledger.changing(ledger.run, "run.running"):
            ledger.run.state = "running"
            post(ledger.tx, Kind.RUN, run.id, run.id)

    def attempts():
        return [notice.attempts for run in runs for notice in run.notices()]

    until(lambda: all(attempts()))
    team.ask(text="A later task")
    slack.message("A later task")
    assert attempts() == [1] * 5
    monkeypatch.setitem(ALLOWANCES, Priority.WAITING, 40)
    slack.settle()
    assert sum("Working" in message.plain for message in slack.messages()) == 5


def test_someone_whom_a_task_mentions_is_shown_by_name(team, slack):
    team.configure()
    with team.db.write() as tx:
        tx.execute(sa.delete(people).where(people.c.id == DAN))
    slack.start_bot()
    slack.say(CAT, "C0SUPPORT", f"<@U0SAYSO> email <@{DAN}>")
    assert re.search(rf"email @Dan\b.*\({DAN}\)", slack.message("email @").plain)
