"""No decision waits on a lookup that it does not need, or is dropped because one is slow."""

import threading
from contextlib import contextmanager

import pytest

from sayso.service.cards import Cards
from sayso.store.tables import Person as StoredPerson
from sayso.store.tables import UserGroup as StoredGroup
from sayso_bot import app
from sayso_bot.home import lists, tab
from sayso_bot.slack import directory
from sayso_playground import Person, UserGroup
from sayso_testing.model_server import Calls, Say, playing
from sayso_testing.office import email
from sayso_testing.team import ADMIN, ANN, BOB, CAT, DAN
from sayso_testing.waiting import until

GROUPS = [f"S0TEAM{number}" for number in range(10)]


def rule(tool, approvers):
    return f'[[rules]]\ntools = ["{tool}"]\naction = "approve"\napprovers = {approvers}\n'


@contextmanager
def unanswered(slack, method):
    """Slack answers no such call until the block ends."""
    answer = threading.Event()
    slack.on_call(method, lambda call: answer.wait(60))
    try:
        yield
    finally:
        answer.set()


@contextmanager
def rate_limited(slack):
    """Every lookup gets 429, for more tries than a failing lookup is given."""
    before = len(slack.calls)
    slack.fail("user*", 429, probability=1)
    yield
    until(lambda: sum(call.error == "ratelimited" for call in slack.calls[before:]) > 3, "four tries")
    slack.heal()


def frozen(team):
    return [each.tools for each in team.service.on_call.freeze_state().freezes]


def stored(team, table, id):
    with team.db.read() as tx:
        return tx.find(table, id)


@pytest.fixture
def groups(slack):
    slack.workspace.add(*(UserGroup(id, id, {BOB}) for id in GROUPS))


def test_a_card_that_names_no_group_waits_for_none(team, slack, office, groups, monkeypatch):
    team.model.brain = lambda seen: Calls(email("ann"))
    team.start(rule("refund", GROUPS), tools=office.tools)
    monkeypatch.setattr("sayso_bot.slack.api.TIMEOUT", 600)
    with unanswered(slack, "usergroups.*"):
        slack.start_bot()
        slack.command(CAT, "C0SUPPORT", "/sayso", "Email Ann")
        slack.click(ANN, slack.card(), "sayso_approve")
        until(lambda: office.emailed)
        assert not any(call.response for call in slack.calls if call.method.startswith("usergroups"))


def test_a_click_reads_all_its_groups_afresh_in_one_call(team, slack, office, groups):
    team.start(rule("send_email", GROUPS), tools=office.tools)
    slack.start_bot()
    until(lambda: stored(team, StoredGroup, GROUPS[-1]))
    run = team.ask(Calls(email("ann")))
    card, before = slack.card(), len(slack.calls)
    slack.workspace.groups[GROUPS[-1]].members.add(DAN)
    slack.click(DAN, card, "sayso_approve")
    assert run.outcomes() == ["ok"]
    assert [c.method for c in slack.calls[before:] if "usergroups" in c.method] == ["usergroups.list"]


def test_decisions_made_under_a_rate_limit_count_in_order(team, slack, office):
    team.start(tools=office.tools)
    slack.start_bot()
    approved, first = team.ask(Calls(email("ann"))), slack.card()
    declined = team.ask(Calls(email("bob")))
    second = until(lambda: (card := slack.card()).ts != first.ts and card)
    with rate_limited(slack):
        slack.click(ANN, first, "sayso_approve")
        slack.click(ANN, second, "sayso_decline")
        slack.click(BOB, second, "sayso_approve")
        slack.command(ADMIN, "C0GENERAL", "/sayso", "freeze")
    until(lambda: approved.row.held, "the approved call to meet the freeze")
    slack.told(BOB, "already declined by Ann")
    assert (declined.outcomes(), office.emailed) == (["declined"], [])
    slack.command(ADMIN, "C0GENERAL", "/sayso", "thaw")
    assert (approved.outcomes(), office.emailed) == (["ok"], ["ann"])


def test_an_approvers_decline_does_not_wait_for_a_slow_lookup(team, slack, office):
    team.start(tools=office.tools)
    slack.start_bot()
    run, card = team.ask(Calls(email("ann"))), slack.card()
    slack.fail("users.info", 429, retry_after=200)
    slack.click(ANN, card, "sayso_decline")
    assert run.outcomes() == ["declined"]


def test_a_decline_does_not_wait_behind_an_approval_whose_lookup_is_slow(team, slack, office):
    team.start(tools=office.tools)
    slack.start_bot()
    run, card = team.ask(Calls(email("ann"))), slack.card()
    until(lambda: stored(team, StoredPerson, BOB))
    with unanswered(slack, "users.info"):
        slack.click(ANN, card, "sayso_approve")
        slack.click(DAN, card, "sayso_decline")
        slack.click(BOB, card, "sayso_decline")
        assert run.outcomes() == ["declined"]
    slack.told(ANN, "already declined by Bob")
    slack.settle()
    assert (office.emailed, slack.ephemerals(BOB), len(run.events("vote.decline"))) == ([], [], 1)


def test_an_approval_outlasts_a_short_outage_of_the_lookup(team, slack, office):
    team.start(tools=office.tools)
    slack.start_bot()
    run, card = team.ask(Calls(email("ann"))), slack.card()
    slack.fail("users.info", 503, times=8)
    slack.click(ANN, card, "sayso_approve")
    assert run.outcomes() == ["ok"]


def test_an_answer_to_a_question_freezes_nothing(team, slack):
    team.model.brain = playing(Calls(("ask_user", {"question": "Freeze or close?"})), Say("Done."))
    team.start()
    slack.start_bot()
    asked = slack.say(ADMIN, "C0SUPPORT", "@Sayso deal with Acme").message
    slack.message("Freeze or close?")
    slack.say(ADMIN, "C0SUPPORT", "@Sayso freeze", asked.ts)
    slack.told(ADMIN, "taken as your answer")
    assert frozen(team) == []


@pytest.mark.parametrize("how", ["command", "mention", "in a thread"])
def test_a_freeze_holds_before_it_is_acknowledged(team, slack, how):
    team.configure()
    slack.start_bot()
    slack.fail("user*", 429, probability=1)
    for user, expected in ((DAN, []), (ADMIN, ["*"])):
        if how == "command":
            slack.command(user, "C0SUPPORT", "/sayso", "freeze")
        elif how == "mention":
            slack.say(user, "C0SUPPORT", "@Sayso freeze")
        else:
            alarm = slack.say(CAT, "C0SUPPORT", "Refunds are going out twice").message
            slack.say(user, "C0SUPPORT", "@Sayso please freeze", alarm.ts)
        assert frozen(team) == expected
    slack.heal()


def test_a_repeated_event_does_not_freeze_again(team, slack):
    team.configure()
    slack.start_bot()
    slack.say(ADMIN, "C0SUPPORT", "@Sayso freeze")
    slack.settle()
    assert team.service.on_call.thaw(ADMIN)
    slack.redeliver()
    assert frozen(team) == []


def test_a_delayed_thaw_does_not_end_a_later_freeze(team, slack, office):
    team.start(tools=office.tools)
    slack.start_bot()
    team.service.on_call.freeze("*", ADMIN)
    with unanswered(slack, "users.info"):
        slack.command(ADMIN, "C0GENERAL", "/sayso", "thaw")
        slack.command(ADMIN, "C0GENERAL", "/sayso", "freeze refund")
    slack.told(ADMIN, "came after your thaw")
    assert frozen(team) == ["refund"]


def test_only_the_freeze_of_someone_who_is_no_longer_an_admin_is_withdrawn(team, slack):
    team.configure()
    slack.start_bot()
    with unanswered(slack, "users.info"):
        slack.workspace.people[ADMIN].deleted = True
        slack.command(ADMIN, "C0GENERAL", "/sayso", "freeze")
        team.service.on_call.freeze("*", "operator")
    slack.told(ADMIN, "has been withdrawn")
    assert [each.actor for each in team.service.on_call.freeze_state().freezes] == ["operator"]


@pytest.fixture
def crowd(team, slack):
    ids = [f"U{number:06}" for number in range(2000)]
    slack.workspace.add(*(Person(id, id) for id in ids), UserGroup("S0CROWD", "crowd", set(ids)))
    team.configure(rule("refund", ["S0CROWD"]))
    return ids


def test_a_tokens_person_is_looked_up_while_a_large_group_is_being_read(team, slack, crowd, monkeypatch):
    monkeypatch.setattr(app, "HOUSEKEEPING_INTERVAL", 0.1)
    monkeypatch.setattr(directory, "STALE_TOKEN_HOLDER", 0)
    team.service.gateway.create_token("ci", DAN, tools=["*"], lifetime=3600, actor=ADMIN)
    with unanswered(slack, "users.list"):
        slack.start_bot()
        until(lambda: any(call.method == "users.list" for call in slack.calls))
        slack.workspace.people[DAN].deleted = True
        until(lambda: stored(team, StoredPerson, DAN).standing == "deactivated")
        assert not stored(team, StoredPerson, crowd[-1])


def test_a_large_group_is_read_a_page_at_a_time(team, slack, crowd):
    slack.workspace.people[crowd[-1]].deleted = True
    slack.start_bot()
    assert until(lambda: stored(team, StoredPerson, crowd[-1])).standing == "deactivated"
    assert sum(call.method.startswith("users.") for call in slack.calls) < 20


def test_home_reads_a_card_once_while_nothing_changes(team, slack, office, monkeypatch):
    monkeypatch.setattr(tab, "INTERVAL", 0.02)
    team.start(tools=office.tools)
    slack.start_bot()
    run, card = team.ask(Calls(email("ann"), email("bob"))), slack.card()
    slack.settle()
    reads, turns, view, waiting = [], [], Cards.view, lists.waiting
    monkeypatch.setattr(Cards, "view", lambda *given: reads.append(1) or view(*given))
    monkeypatch.setattr(lists, "waiting", lambda *given: turns.append(1) or waiting(*given))
    slack.open_home(ANN)
    until(lambda: slack.home(ANN))
    drawn = len(reads), len(turns)
    until(lambda: len(turns) > drawn[1] + 5)
    assert 0 < drawn[0] == len(reads)

    slack.click(BOB, card, "sayso_approve")
    run.ended()
    until(lambda: "Nothing is waiting" in slack.home(ANN).plain, "Home to follow")
