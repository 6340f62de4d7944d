"""After a restore Sayso is frozen until an admin has looked, and at no other start."""

import os
import re
import shutil
import subprocess
from pathlib import Path
from unittest import mock

import pytest
import redis
import sqlalchemy as sa

from sayso.base.refusals import Refused
from sayso.config import ConfigError
from sayso.on_call import restores
from sayso.store import stamps
from sayso.store.wakeups import Wakeups
from sayso_cli.startup import open_service
from sayso_migrations import migrate
from sayso_testing.api import create_token
from sayso_testing.manual import Page
from sayso_testing.model_server import Calls
from sayso_testing.office import refund
from sayso_testing.programs import require
from sayso_testing.slack_team import slack  # noqa: F401
from sayso_testing.team import ADMIN, on_both_databases
from sayso_testing.waiting import until

MANUAL = Page("how-to/go-to-production.md").section("Back-ups")
COMMANDS = {
    "sqlite": re.findall(r"^sqlite3 .*", MANUAL, re.MULTILINE),
    "postgresql": re.findall(r"^pg_(?:dump|restore) .*", MANUAL, re.MULTILINE),
}


def as_in_the_manual(team, step):
    engine = team.db.engine
    command = COMMANDS[engine.name][("back up", "restore").index(step)]
    program = command.split()[0]
    command = command.replace(program, require(program), 1).replace(".sayso/sayso.db", engine.url.database)
    environ = os.environ | {"DATABASE_URL": team.environ["DATABASE_URL"]}
    subprocess.run(command, shell=True, check=True, cwd=team.folder, env=environ)


def start_a_process(team):
    open_service(team.core.settings).close()


def empty_redis(team):
    team.core.wakeups.connect().flushall()


def freezes(team):
    return [each.actor for each in team.service.on_call.freeze_state().freezes]


@pytest.mark.slow
@on_both_databases
def test_a_restore_neither_repeats_a_refund_nor_revives_a_token(team, office):
    team.configure()
    start_a_process(team)
    team.start(tools=office.tools)
    revoked, kept = create_token(team), create_token(team, "other")
    run = team.ask(Calls(refund(1, 40)))
    card = run.card()
    team.stop()
    team.approve(card)
    as_in_the_manual(team, "back up")
    team.start()
    assert run.outcomes() == ["ok"]
    team.service.gateway.revoke_token("ci", actor="cli:test")
    team.stop()
    team.db.close()

    as_in_the_manual(team, "restore")
    empty_redis(team)
    migrate(team.db)
    start_a_process(team)
    start_a_process(team)
    team.start()
    until(lambda: run.row.held, "the run to be frozen")
    gateway = team.service.gateway
    assert (len(office.done), freezes(team)) == (1, [restores.RESTORE])
    assert gateway.authenticate(revoked).reason == restores.SUSPENDED

    team.service.runs.cancel(run.id, ADMIN)
    gateway.revoke_token("ci", actor="cli:test")
    team.service.on_call.thaw(ADMIN)
    start_a_process(team)
    assert (len(office.done), freezes(team)) == (1, [])
    assert [isinstance(gateway.authenticate(each), Refused) for each in (revoked, kept)] == [True, False]


@pytest.mark.slow
def test_a_restore_on_a_new_machine_is_noticed_every_time(team):
    team.configure()
    start_a_process(team)
    for _ in range(2):
        as_in_the_manual(team, "back up")
        team.db.close()
        Path(team.db.engine.url.database).unlink()
        empty_redis(team)
        as_in_the_manual(team, "restore")
        start_a_process(team)
        assert len(team.service.on_call.thaw(ADMIN)) == 1


def test_a_copy_of_the_databases_files_is_noticed_by_what_redis_remembers(team):
    team.configure()
    start_a_process(team)
    team.db.close()
    file = team.db.engine.url.database
    copy = shutil.copy(file, team.folder / "copy")
    create_token(team)
    start_a_process(team)
    team.db.close()
    shutil.copy(copy, file)
    start_a_process(team)
    start_a_process(team)
    assert freezes(team) == [restores.RESTORE]


@pytest.mark.slow
@on_both_databases
def test_a_restart_a_back_up_an_upgrade_or_an_emptied_redis_is_no_restore(team):
    def upgrade():
        with team.db.write() as tx, stamps.kept_valid(tx):
            tx.execute(sa.text("ALTER TABLE stamps ADD COLUMN later INTEGER"))

    team.configure()
    start_a_process(team)
    for change in (
        lambda: create_token(team),
        lambda: as_in_the_manual(team, "back up"),
        lambda: migrate(team.db),
        upgrade,
        lambda: empty_redis(team),
    ):
        change()
        start_a_process(team)
        assert freezes(team) == []


def told_to_the_admin(slack):  # noqa: F811
    return until(lambda: slack.messages(slack.dm(ADMIN)), "a DM")[0].plain


@pytest.mark.slow
def test_admins_are_told_what_to_look_at_and_how_to_resume(team, slack):  # noqa: F811
    team.configure()
    start_a_process(team)
    create_token(team)
    as_in_the_manual(team, "back up")
    as_in_the_manual(team, "restore")
    start_a_process(team)
    slack.start_bot()
    assert re.search("restored.*status all.*lists 1 token.*/sayso thaw", told_to_the_admin(slack), re.DOTALL)


def test_admins_are_told_of_a_worker_that_starts_with_an_old_file(team, slack, office):  # noqa: F811
    for limit in (1, 2, 1):
        team.start(f"[limits]\nuser_runs = {limit}", tools=office.tools, reload=False)
    slack.start_bot()
    assert "A later policy has replaced it" in told_to_the_admin(slack)


def test_a_start_waits_for_a_redis_that_goes_away_after_it_has_answered(team, monkeypatch):
    team.configure()
    start_a_process(team)
    gone = redis.ConnectionError("Connection refused.")
    monkeypatch.setattr(Wakeups, "high_water", asked := mock.Mock(side_effect=[gone, gone, 0]))
    with pytest.raises(ConfigError, match="Redis has stopped answering"):
        start_a_process(team)
    open_service(team.core.settings, wait=30).close()
    assert asked.call_count == 3
