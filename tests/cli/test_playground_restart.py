import re

import pytest
from slack_sdk import WebClient

from sayso.config import load_settings
from sayso.store import snapshots
from sayso.store.database import Database
from sayso_cli.processes.playground import running_playground
from sayso_testing.databases import create_tables
from sayso_testing.playbooks import schedule


def test_a_restarted_playground_says_what_it_discarded(team):
    team.configure()
    waiting = team.ask().row
    with running_playground(team.core.settings, 0) as (variables, welcome):
        assert "cards that still wait" in welcome
        assert "discarded" not in welcome
        create_tables(db := Database(variables["DATABASE_URL"]))
        with db.write() as tx:
            tx.insert(waiting)
        db.close()
    with running_playground(team.core.settings, 0) as (_, welcome):
        assert "discarded 1 unfinished run" in welcome


def test_the_playground_has_the_channels_that_rules_and_schedules_name(team):
    rule = '[[rules]]\ntools = ["*"]\nchannels = ["C0OPS"]\naction = "allow"\n'
    team.configure(rule + schedule("0 9 * * 1", 'task = "Count the tickets"'))
    with running_playground(team.core.settings, 0) as (variables, _):
        slack = WebClient(variables["SLACK_BOT_TOKEN"], variables["SLACK_API_URL"])
        for channel in ("C0OPS", "C0SUPPORT"):
            assert slack.conversations_info(channel=channel)["channel"]["is_member"]


@pytest.fixture
def playground(folder):
    folder.configure()
    with running_playground(load_settings(folder.path / "sayso.toml", {}), 0) as (variables, _):
        create_tables(db := Database(variables["DATABASE_URL"]))
        yield db
        db.close()


def is_reloaded(db):
    with db.read() as tx:
        return bool(snapshots.latest(tx, "policy"))


def test_a_command_beside_a_playground_uses_its_database(folder, playground):
    done = folder.run("reload")
    assert (done.status, is_reloaded(playground)) == (0, True)
    assert "Using the playground" in done.err
    assert not (folder.path / ".sayso" / "sayso.db").exists()


def test_beside_a_real_database_too_a_command_says_how_to_reach_the_playground(folder, playground):
    folder.run("migrate")
    done = folder.run("reload")
    assert (done.status, is_reloaded(playground)) == (0, False)
    folder.environ["DATABASE_URL"] = re.search(r"DATABASE_URL=(\S+)", done.err)[1]
    assert (folder.run("reload").status, is_reloaded(playground)) == (0, True)


def test_a_playground_that_has_stopped_is_not_used(folder):
    folder.configure()
    with running_playground(load_settings(folder.path / "sayso.toml", {}), 0):
        pass
    assert "playground" not in folder.run("reload").err
