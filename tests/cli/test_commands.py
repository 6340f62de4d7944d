"""The command line itself, `init` and `run`."""

import json
import re
import subprocess
import sys
from importlib.metadata import version

import psycopg
import pytest
import sqlalchemy as sa
import typer

from sayso.config import load_settings
from sayso_bot.slack.manifest import SCOPES
from sayso_cli import client
from sayso_cli.main import COMMANDS, app_for

pytestmark = pytest.mark.slow

HEAVY = {
    "aiohttp",
    "anthropic",
    "mcp",
    "openai",
    "pydantic",
    "redis",
    "rich",
    "sayso",
    "slack_sdk",
    "sqlalchemy",
}


def imports_of(*words):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "sayso_cli", *words],
        env={},
        capture_output=True,
        text=True,
    )
    return done, {line.rpartition("|")[2].strip().partition(".")[0] for line in done.stderr.splitlines()}


def test_help_imports_no_sdk():
    done, imported = imports_of("--help")
    assert done.returncode == 0
    assert "doctor" in done.stdout
    assert "typer" in imported
    assert not imported & HEAVY


@pytest.mark.parametrize("name", COMMANDS)
def test_the_list_of_commands_has_the_first_line_of_each_commands_help(name):
    if name in client.COMMANDS:
        help = client.COMMANDS[name].__doc__
    else:
        help = typer.main.get_command(app_for(name)).commands[name].help
    assert help.splitlines()[0] == COMMANDS[name][1]


@pytest.mark.parametrize("words", [("call", "lookup"), ("ask", "May I?")])
def test_an_outside_caller_loads_nothing_of_the_core(words):
    done, imported = imports_of(*words)
    assert "Set SAYSO_TOKEN" in done.stderr
    assert not imported & {"sayso", "dotenv"}


def test_the_sandbox_loads_nothing_of_the_core():
    done, imported = imports_of("sandbox", "--listen", "http://127.0.0.1:8700")
    assert done.returncode == 2
    assert "needs a token" in done.stderr
    assert "sayso_sandbox" in imported
    assert not imported & {"sayso", "dotenv"}


def test_version(folder):
    assert folder.run("--version").out == f"sayso {version('sayso')}\n"


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["check"], "Run `sayso init`"),
        (["explain", "refund", "{}", "--user", "@ann"], "Slack member id"),
        (["run", "Do it", "--user", "U0CAT", "--channel", "#support"], "Slack channel id"),
        (["run", "Do it", "--user", "U0CAT", "--channel", "C0SUPPORT", "--key", ""], "empty"),
        (["up", "--port", "8000"], "goes with --playground"),
        (["init", "--request-url", "example.com"], "/slack/events"),
    ],
)
def test_bad_usage_is_status_2_with_its_cause(folder, words, cause):
    result = folder.run(*words)
    assert result.status == 2
    assert cause in result.err


@pytest.mark.parametrize(
    ("variable", "value", "cause"),
    [
        ("DATABASE_URL", "postgresql://me:hunter2hunter2@/sayso?host={}", "correct DATABASE_URL"),
        ("DATABASE_URL", "postgresql://me:an@hunter2@/sayso?host={}", "Write it as %40"),
        ("DATABASE_URL", "postgresql://me@corp:hunter2@/sayso?host={}/a@b", "correct DATABASE_URL"),
        ("DATABASE_URL", "sqlite:///{}/empty.db", "Run `sayso migrate`"),
        ("REDIS_URL", "unix://{}/absent.sock", "correct REDIS_URL"),
        ("REDIS_URL", "unix://{}/absent.sock?colour=red", "correct REDIS_URL"),
        ("SAYSO_LOG_LEVEL", "loud", "debug, info, warning, error"),
    ],
)
def test_a_service_that_cannot_work_is_one_message(folder, slack, variable, value, cause):
    folder.configure()
    folder.environ[variable] = value.format(folder.path)
    result = folder.run("run", "Do it", "--user", "U0CAT", "--channel", "C0SUPPORT")
    assert result.status == 2
    [message] = result.err.splitlines()
    assert cause in message
    assert "hunter2" not in message


def test_a_database_user_without_rights_is_one_message(folder, postgres):
    folder.configure()
    url = postgres.create_database()
    with psycopg.connect(url) as connection:
        connection.execute("CREATE ROLE powerless LOGIN; REVOKE CREATE ON SCHEMA public FROM PUBLIC")
    folder.environ["DATABASE_URL"] = url.replace("sayso@", "powerless@")
    result = folder.run("migrate")
    assert result.status == 2
    [message] = result.err.splitlines()
    assert "permission denied for schema public" in message


def test_what_init_writes_passes_a_strict_check(folder):
    assert "sayso up --playground" in folder.run("init").out
    assert folder.run("check", "--strict").status == 0
    manifest = json.loads((folder.path / "slack-manifest.json").read_text())
    assert manifest["oauth_config"]["scopes"]["bot"] == list(SCOPES)


def test_init_makes_an_audit_key_that_only_its_user_can_read(folder):
    assert not re.search("[0-9a-f]{64}", folder.run("init").out + (folder.path / ".env.example").read_text())
    assert len(load_settings(folder.path / "sayso.toml", {}).get("SAYSO_AUDIT_KEY")) == 64
    assert (folder.path / ".env").stat().st_mode & 0o077 == 0


def test_init_overwrites_nothing(folder):
    (folder.path / "tools.py").write_text("mine")
    (folder.path / ".env.example").symlink_to(folder.path / "elsewhere")
    assert "Kept  tools.py" in folder.run("init").out
    assert (folder.path / "tools.py").read_text() == "mine"
    assert not (folder.path / "elsewhere").exists()
    assert (folder.path / "sayso.toml").exists()


def stored_runs(folder):
    engine = sa.create_engine(f"sqlite:///{folder.path}/.sayso/sayso.db", poolclass=sa.NullPool)
    with engine.connect() as connection:
        return connection.execute(sa.text("SELECT id, requester, origin FROM runs")).all()


def test_the_same_key_starts_nothing_twice(folder, slack):
    folder.configure()
    folder.run("migrate")
    words = ["run", "Weekly summary", "--user", "U0CAT", "--channel", "C0SUPPORT", "--key", "week-52"]
    first, second = folder.run(*words), folder.run(*words)
    assert (first.status, second.status) == (0, 0)
    assert first.out == second.out
    other = folder.run("run", "Monthly summary", *words[2:])
    assert (other.status, other.out, "another task" in other.err) == (1, "", True)
    assert stored_runs(folder) == [(first.out.strip(), "U0CAT", "cli")]


def test_undo_says_why_a_run_cannot_be_undone(folder, slack):
    folder.configure()
    folder.run("migrate")
    run_id = folder.run("run", "Do it", "--user", "U0CAT", "--channel", "C0SUPPORT").out.strip()
    for user, cause in (("U0DAN", "Only a run's requester"), ("U0CAT", "has not ended")):
        result = folder.run("undo", run_id, "--user", user)
        assert (result.status, result.out, cause in result.err) == (1, "", True)


@pytest.mark.parametrize(("user", "cause"), [("U0GUEST", "a guest"), ("U0NOBODY", "could not be looked up")])
def test_run_is_refused_for_someone_who_could_not_ask_in_slack(folder, slack, user, cause):
    folder.configure()
    folder.run("migrate")
    result = folder.run("run", "Do it", "--user", user, "--channel", "C0SUPPORT")
    assert (result.status, result.out) == (1, "")
    assert cause in result.err
    assert not stored_runs(folder)


def test_nothing_is_written_with_another_audit_key(folder, slack):
    folder.configure()
    folder.run("migrate")
    words = ["run", "Do it", "--user", "U0CAT", "--channel", "C0SUPPORT"]
    folder.run(*words)
    folder.environ["SAYSO_AUDIT_KEY"] = "a-key-that-came-later"
    result = folder.run(*words)
    assert result.status == 2
    assert "sayso audit add-key" in result.err
    assert len(stored_runs(folder)) == 1


def test_an_audit_key_can_be_added_later_and_is_then_needed(folder, slack):
    folder.configure()
    folder.run("migrate")
    words = ["run", "Do it", "--user", "U0CAT", "--channel", "C0SUPPORT"]
    folder.run(*words)
    assert "Set SAYSO_AUDIT_KEY first" in folder.run("audit", "add-key").err
    folder.environ["SAYSO_AUDIT_KEY"] = "a-key-that-came-later"
    assert [folder.run(*each).status for each in (["audit", "add-key"], words, ["audit", "verify"])] == [
        0
    ] * 3
    assert "has a key already" in folder.run("audit", "add-key").err
    del folder.environ["SAYSO_AUDIT_KEY"]
    assert "SAYSO_AUDIT_KEY is not set" in folder.run(*words).err
