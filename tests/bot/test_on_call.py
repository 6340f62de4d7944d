"""Freezing, everyone's runs, unknown outcomes and long lists, as people meet them in Slack."""

import pytest

from sayso.audit.integrity.verify import verify
from sayso.audit.search import query
from sayso.audit.search.filters import Filter
from sayso.service.metrics import read_figures
from sayso.store.states import Resolution
from sayso_bot.home import tab
from sayso_testing.model_server import Calls, Say
from sayso_testing.office import email, refund
from sayso_testing.team import ADMIN, ANN, BOB, CAT, DAN
from sayso_testing.waiting import until

FREE_REFUNDS = '[[rules]]\ntools = ["refund"]\naction = "allow"\n'


@pytest.fixture(autouse=True)
def quick_home(monkeypatch):
    monkeypatch.setattr(tab, "INTERVAL", 0.2)


def home_says(slack, user, words):
    return until(lambda: (home := slack.home(user)) and words in home.plain and home, f"{words!r} on Home")


def test_an_admin_freezes_sees_everyones_runs_cancels_one_and_thaws(team, slack, office):
    team.start(FREE_REFUNDS, tools=office.tools)
    slack.start_bot()
    for words in ("freeze", "thaw", "status all"):
        slack.command(DAN, "C0GENERAL", "/sayso", words)
    slack.settle()
    assert ["Only an admin" in each.plain for each in slack.ephemerals(DAN)] == [True] * 3

    slack.command(ADMIN, "C0GENERAL", "/sayso", "Freeze ref*")
    assert "ref*, by @" in slack.told(ADMIN, "Writes are frozen").plain
    team.model.brain = lambda seen: Say("Done.") if seen.step else Calls(refund(7, 5))
    first = team.ask(text="First refund")
    slack.message("an admin has frozen")
    slack.open_home(ADMIN)
    slack.click(ADMIN, home_says(slack, ADMIN, "Holding 1 run"), "sayso_cancel")
    assert first.ended().run.cancelled_by == ADMIN

    second = team.ask(text="Second refund", user=DAN)
    until(lambda: second.row.held, "the run to be held")
    slack.command(ADMIN, "C0GENERAL", "/sayso", "status all")
    assert "Held" in slack.told(ADMIN, "Second refund").plain
    assert office.done == []
    slack.command(ADMIN, "C0GENERAL", "/sayso", "thaw")
    assert (second.outcomes(), len(office.done)) == (["ok"], 1)
    home_says(slack, ADMIN, "Writes are not frozen")


def test_an_admins_freeze_takes_effect_or_they_are_told_that_it_is_a_task(team, slack, office):
    team.start(tools=office.tools)
    slack.start_bot()
    team.model.brain = lambda seen: Say("Done.")
    for words in ("freeze the Acme account", "freeze refunds", "thaw refund"):
        slack.command(ADMIN, "C0GENERAL", "/sayso", words)
    until(lambda: len(slack.runs()) == 3, "three runs")
    told = [each.plain.partition(":")[0] for each in slack.ephemerals(ADMIN) if "Nothing was" in each.plain]
    assert sorted(told) == ["Nothing was frozen", "Nothing was frozen", "Nothing was thawed"]
    assert read_figures(team.db).freezes == 0

    for words, freezes in (("Freeze all writes now!", 1), ("freeze refund.", 2), ("thaw all", 0)):
        slack.command(ADMIN, "C0GENERAL", "/sayso", words)
        until(lambda freezes=freezes: read_figures(team.db).freezes == freezes, words)


@pytest.mark.parametrize(
    ("user", "button", "found", "progress"),
    [
        (BOB, "sayso_happened", "happened", "✅"),
        (ADMIN, "sayso_did_not_happen", "did_not_happen", "nothing was"),
    ],
)
def test_an_unknown_outcome_is_closed_once_and_nothing_runs(
    team, slack, office, user, button, found, progress
):
    team.start(tools=office.tools)
    slack.start_bot()
    run = team.ask(Calls(email("flaky")))
    slack.click(ANN, card := slack.card(), "sayso_approve")
    notice = slack.card("C0APPROVALS", "sayso_happened")
    run.ended()
    for person in (user, DAN):
        slack.open_home(person)
    home = home_says(slack, user, "Outcomes to check (1)")
    assert "flaky" in home.plain
    assert "flaky" not in home_says(slack, DAN, "Your runs").plain
    slack.click(CAT, slack.card("C0SUPPORT", "sayso_happened"), button)
    slack.told(CAT, "Only this call's approvers")
    assert read_figures(team.db).unknown_outcomes == 1

    slack.outage()  # So that the buttons are still there for the later clicks.
    for person, where, pressed in (
        (user, home, button),
        (user, notice, button),
        (ANN, notice, "sayso_happened"),
    ):
        slack.click(person, where, pressed)
    slack.outage(False)
    slack.told(ANN, "has already said")
    slack.settle()
    assert {action for message in slack.messages() for action in message.action_ids} == {"sayso_details"}
    assert "found that it" in slack.latest(card).plain
    assert progress in slack.message(run.id, "C0SUPPORT").plain
    until(lambda: "Outcomes to check" not in slack.home(user).plain, "Home to follow")
    (record,) = query.matching(team.db, Filter())
    assert (record["outcome"], record["resolution"]["found"]) == ("outcome_unknown", found)
    assert (record["resolution"]["user"], office.emailed) == (user, ["flaky"])
    assert read_figures(team.db).unknown_outcomes == 0
    assert verify(team.db).intact


def test_home_has_a_total_pages_and_the_arguments_that_tell_cards_apart(team, slack, office):
    team.start("[limits]\nuser_runs = 30", tools=office.tools)
    orders = iter(range(1001, 1027))
    team.model.brain = lambda seen: Calls(refund(next(orders), 5))
    for run in [team.ask(text="Refund it") for _ in range(26)]:
        run.card()
    slack.start_bot()
    slack.open_home(ANN)
    pages = [home_says(slack, ANN, "Waiting for you (26)")]
    for place in ("11–20 of 26", "21–26 of 26"):
        slack.click(ANN, pages[-1], "sayso_home_next")
        pages.append(home_says(slack, ANN, place))
    shown = "\n".join(page.plain for page in pages)
    assert [shown.count(f"order: {order},") for order in range(1001, 1027)] == [1] * 26
    slack.command(ANN, "C0GENERAL", "/sayso", "pending")
    slack.told(ANN, "of 26. Sayso's Home tab has them all")


def test_an_escalation_mentions_the_further_people_under_the_card(team, slack, office):
    rule = '[[rules]]\ntools = ["refund"]\naction = "approve"\nescalate = { after = "1ms", to = ["U0DAN"] }'
    team.start(rule, tools=office.tools)
    slack.start_bot()
    run = team.ask(Calls(refund(7, 5)))
    reminder = slack.message("Still waiting", "C0APPROVALS")
    assert f"<@{DAN}>" in reminder.text
    assert "@Dan Diaz may now decide too" in reminder.plain
    slack.click(DAN, slack.card(), "sayso_approve")
    assert run.outcomes() == ["ok"]


def test_an_unknown_outcome_that_nobody_approved_is_left_to_the_admins(team, office):
    team.start(FREE_REFUNDS.replace("refund", "send_email"), tools=office.tools)
    run = team.ask(Calls(email("flaky")))
    assert run.outcomes() == ["outcome_unknown"]
    on_call, call = team.service.on_call, run.calls()[0].id
    assert [on_call.unknown_outcomes(user) for user in (ADMIN, ANN, CAT)] == [[call], [], []]
    assert on_call.resolve(call, ANN, Resolution.HAPPENED).code == "not_allowed"
