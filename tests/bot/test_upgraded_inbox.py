"""Tasks that an earlier release acknowledged, and had not handled when it was stopped."""

import json
import time
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic import command
from alembic.config import Config

from sayso_testing.team import CAT, on_both_empty_databases


@pytest.fixture
def upgrade_with(team, slack, monkeypatch):
    """Store a task with these fields under revision 0002, migrate, and start the bot."""

    def upgrade_with(**fields):
        asked = slack.say(CAT, "C0SUPPORT", "@Sayso sum this up").message
        key = f"C0SUPPORT {asked.ts}"
        body = {"key": key, "origin": "mention", "user": CAT, "text": asked.text, "channel": "C0SUPPORT"}
        body |= {"ts": asked.ts, "thread_ts": None, "response_url": None, **fields}
        url = team.environ["DATABASE_URL"].replace("postgresql:", "postgresql+psycopg:")
        monkeypatch.setenv("DATABASE_URL", url)
        command.upgrade(Config(toml_file=Path(__file__).parents[2] / "pyproject.toml"), "0002")
        insert = sa.text(
            "INSERT INTO inbox (kind, key, body, received_at, due_at, attempts) "
            "VALUES ('request', :key, :body, :now, :now, 0)"
        )
        with sa.create_engine(url, poolclass=sa.NullPool).begin() as connection:
            connection.execute(insert, {"key": key, "body": json.dumps(body), "now": time.time()})
        team.configure()
        slack.start_bot()
        slack.settle()

    return upgrade_with


@on_both_empty_databases
def test_a_waiting_task_starts_after_the_upgrade(slack, upgrade_with):
    upgrade_with(has_files=False, extras={})
    assert (len(slack.runs()), slack.ephemerals(CAT)) == (1, [])


def test_a_person_is_told_of_a_file_that_the_first_release_did_not_keep(slack, upgrade_with):
    upgrade_with(has_files=True)
    assert len(slack.runs()) == 1
    assert "file" in slack.told(CAT, "cannot read").plain
