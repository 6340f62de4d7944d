import asyncio

import pytest

from sayso.config import load_settings
from sayso.service import Service
from sayso.store.tables import Person, UserGroup
from sayso_bot.queues import inbox
from sayso_bot.slack import directory, lookups
from sayso_bot.slack.api import Identity, connected
from sayso_bot.slack.directory import Directory, standing_of
from sayso_bot.thread_pool import ThreadPool
from sayso_cli.slack_lookups import look_up
from sayso_testing.model_server import Calls
from sayso_testing.office import email
from sayso_testing.team import ADMIN, ANN, BOB, CAT, DAN
from sayso_testing.waiting import until

FINANCE = '[approvals]\napprovers = ["S0FINANCE"]\nchannel = "C0APPROVALS"'


@pytest.fixture
def service(team, slack):
    team.configure(FINANCE)
    service = Service.open(load_settings(team.folder / "sayso.toml", slack.bot_environment()))
    yield service
    service.core.db.close()


def stored(team, model, id):
    with team.db.read() as tx:
        return tx.get(model, id)


@pytest.mark.parametrize(
    ("user", "standing"),
    [
        ({}, "member"),
        ({"team_id": "T2", "enterprise_user": {"enterprise_id": "E1"}}, "member"),
        ({"team_id": "T2", "enterprise_user": {"enterprise_id": "E2"}}, "external"),
        ({"team_id": "T2", "is_stranger": False}, "external"),
        ({"team_id": None}, "external"),
        ({"is_restricted": True}, "guest"),
        ({"is_bot": True}, "bot"),
        ({"id": "USLACKBOT"}, "bot"),
        ({"deleted": True}, "deactivated"),
    ],
)
def test_standing_goes_by_home_workspace_or_organisation(user, standing):
    home = Identity("U0SAYSO", "B1", "T1", "E1", "")
    assert standing_of({"id": "U1", "team_id": "T1"} | user, home) == standing


def test_a_lookup_stores_the_person_and_the_groups_as_they_are_now(team, slack, service):
    slack.expect_refusal("user_not_found", "no_such_subteam")
    slack.workspace.groups["S0FINANCE"].members.discard(ANN)
    assert look_up(service, ANN)
    assert stored(team, Person, ANN).time_zone == "America/New_York"
    assert stored(team, UserGroup, "S0FINANCE").members == [BOB]

    slack.fail("usergroups.list", 500)
    assert look_up(service, ANN)
    slack.fail("usergroups.list", 500, times=3)
    assert not look_up(service, ANN)
    del slack.workspace.people[ANN], slack.workspace.groups["S0FINANCE"]
    assert not look_up(service, ANN)
    assert stored(team, Person, ANN).standing == "deactivated"
    assert stored(team, UserGroup, "S0FINANCE").members == []


def test_concurrent_lookups_are_shared(slack, service):
    async def many():
        async with connected(service.settings) as api:
            with ThreadPool(2) as threads:
                people = Directory(service, api, threads)
                return await asyncio.gather(*(people.refresh(ANN) for _ in range(200)))

    assert all(asyncio.run(many()))
    assert sum(call.method.startswith("user") for call in slack.calls) <= 4


def test_those_who_matter_to_a_waiting_run_are_refreshed_unprompted(team, slack, monkeypatch):
    monkeypatch.setattr(directory, "STALE_PERSON", 0)
    monkeypatch.setattr(directory, "STALE_GROUP", 0)
    team.configure(FINANCE)
    team.ask()
    slack.workspace.people[CAT].deleted = True
    slack.workspace.groups["S0FINANCE"].members = {DAN}
    slack.start_bot()
    until(lambda: {c.args["user"] for c in slack.calls if c.method == "users.info"} == {ADMIN, CAT, DAN})
    until(lambda: stored(team, Person, CAT).standing == "deactivated")


def test_a_click_overtakes_tasks_that_wait_for_their_lookups(team, slack, office, monkeypatch):
    monkeypatch.setattr(inbox, "KEPT_FREE", 2)
    monkeypatch.setattr(inbox, "MAX_AT_ONCE", 4)
    monkeypatch.setattr("sayso_bot.queues.claims.MAX_AT_ONCE", 4)
    monkeypatch.setattr("sayso_bot.queues.claims.GRACE", 0)
    team.start(tools=office.tools)
    slack.start_bot()
    monkeypatch.setattr(lookups, "PATIENT_SHARE", -1000)  # No lookup is ever spare.
    run = team.ask(Calls(email("ann")))
    card = slack.card()
    for number in range(6):
        slack.command(DAN, "C0SUPPORT", "/sayso", f"Task {number}")
    slack.click(ANN, card, "sayso_approve")
    assert run.outcomes() == ["ok"]
    assert len(slack.runs()) == 1

    monkeypatch.setattr(lookups, "PATIENT_SHARE", 1)
    until(lambda: len(slack.runs()) == 7)
    assert not slack.ephemerals(DAN)
