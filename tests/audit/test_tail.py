import contextlib
import fcntl
import json
import os
import signal
import subprocess
import sys
import termios

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict

from sayso.audit.reports import feed
from sayso.audit.search.activity import record_query
from sayso.config import ConfigError
from sayso.ledger.sealing import seal_all
from sayso_testing.records import new_database, write_run
from sayso_testing.team import ANN
from sayso_testing.waiting import until


def lines(output):
    return [json.loads(line) for line in output.out.splitlines()]


@contextlib.contextmanager
def following(folder, url):
    environ = os.environ | {"SAYSO_CONFIG": str(folder / "sayso.toml"), "DATABASE_URL": url}
    environ.pop("PYTHONUNBUFFERED", None)
    command = [sys.executable, "-m", "sayso_cli", "audit", "tail", "--follow"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, env=environ, text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def outage(postgres, url):
    name = conninfo_to_dict(url)["dbname"]
    with psycopg.connect(postgres.url("postgres"), autocommit=True) as admin:
        admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
        admin.execute("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = %s", [name])
        yield
        admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")


def unread_bytes(pipe):
    return int.from_bytes(fcntl.ioctl(pipe, termios.FIONREAD, bytes(4)), sys.byteorder)


def read_up_to(process, kind):
    found = [json.loads(process.stdout.readline())]
    while found[-1]["kind"] != kind:
        found.append(json.loads(process.stdout.readline()))
    return found


def test_polling_gets_each_event_once_and_comes_to_rest(team, cli):
    team.configure()
    run = write_run(team.db, {"word": "tail"})
    first = lines(cli("tail"))
    kinds = ["run.requested", "call.requested", "call.finished", "run.done", "seal", "audit.queried"]
    assert [event["kind"] for event in first] == kinds
    assert (first[0]["run_id"], first[-1]["data"]["action"]) == (run, "tail")
    assert cli("tail", after=first[-1]["cursor"]).out == ""
    assert lines(cli("tail", after=first[1]["cursor"]))[:-1] == first[2:]
    assert run in cli('"tail"').out


def test_bad_usage_names_the_cause_and_records_nothing(team, cli):
    team.configure()
    mistakes = {
        "is not a cursor": lambda: cli("tail", after=""),
        "past the end": lambda: cli("tail", after="9-0-9-0123456789abcdef", follow=True),
        "To search for the word": lambda: cli("tail", "since:7d"),
        "JSON Lines": lambda: cli("tail", format="csv"),
        "--after goes only with": lambda: cli(after="1"),
        "--follow goes only with": lambda: cli("events", follow=True),
    }
    for cause, mistake in mistakes.items():
        with pytest.raises(ConfigError, match=cause):
            mistake()
    assert feed.page(team.db, None) == []


@pytest.mark.parametrize("stop", ["interrupt", "terminate behind a slow reader", "close"])
def test_following_stops_cleanly(team, stop):
    team.configure()
    write_run(team.db, *({} for _ in range(200 if "slow" in stop else 1)))
    with following(team.folder, team.environ["DATABASE_URL"]) as process:
        if "slow" in stop:
            until(lambda: unread_bytes(process.stdout) > 40_000, "the pipe to fill")
        else:
            read_up_to(process, "audit.queried")
        if stop == "close":
            process.stdout.close()
        else:
            process.send_signal(signal.SIGINT if stop == "interrupt" else signal.SIGTERM)
        assert (process.wait(120), process.stderr.read()) == (0, "")
        if "slow" in stop:
            assert [json.loads(line) for line in process.stdout]


def test_following_rides_out_an_outage_and_records_itself_once(team, postgres):
    team.configure()
    with (
        postgres.temporary_database() as url,
        new_database(url) as db,
        following(team.folder, url) as process,
    ):
        seen = read_up_to(process, "audit.queried")
        with outage(postgres, url):
            assert "database is away" in process.stderr.readline()
        db.close()
        write_run(db, {})
        seal_all(db)
        record_query(db, ANN, "slack", "query", "")
        seen += read_up_to(process, "audit.queried")
        assert "database is back" in process.stderr.readline()
        assert seen == feed.page(db, None)
        assert seen[-1]["actor"] == ANN
