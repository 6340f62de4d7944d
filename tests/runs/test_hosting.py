"""What hosted databases, hosted Redis and platforms put in the way."""

import os
import subprocess
from contextlib import closing
from pathlib import Path

import psycopg
import pytest

from sayso.config import ConfigError, Settings, parse_config
from sayso.store.database import Database
from sayso.store.tables import Run
from sayso.store.wakeups import Wakeups
from sayso_testing.model_server import Calls
from sayso_testing.office import email, lookup
from sayso_testing.services import PgBouncer, TlsRedisServer
from sayso_testing.team import APPROVALS, Team

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
SETTING = "SHOW idle_in_transaction_session_timeout"


def settings(**environ):
    return Settings(parse_config(APPROVALS), Path(), environ)


@pytest.fixture
def pooled_url(postgres):
    with postgres.temporary_database() as url, PgBouncer(postgres) as pooler:
        yield pooler.url(url)


@pytest.fixture(scope="module")
def tls_redis():
    with TlsRedisServer() as server:
        yield server


def test_every_run_finishes_behind_pgbouncer_and_on_redis_over_tls(
    tmp_path, pooled_url, tls_redis, model, office
):
    with Team(tmp_path, pooled_url, tls_redis.tls_url, None, model) as team:
        team.environ |= {"SAYSO_DATABASE_CONNECTIONS": "3", "SAYSO_REDIS_VERIFY_TLS": "false"}
        team.start(tools=office.tools)
        runs = [team.ask(Calls(lookup("a")), Calls(email("a"))) for _ in range(6)]
        for run in runs:
            team.approve(run.card())
        assert [run.outcomes() for run in runs] == [["ok", "ok"]] * 6
        assert team.db.engine.pool.checkedin() + team.db.engine.pool.checkedout() <= 3


def test_a_frozen_write_is_bounded_without_changing_the_poolers_sessions(pooled_url):
    db = Database.of(settings(DATABASE_URL=pooled_url))
    with psycopg.connect(pooled_url, autocommit=True) as neighbour:
        for _ in range(2):
            with db.write() as tx:
                assert tx.connection.exec_driver_sql(SETTING).scalar() == "10s"
            assert neighbour.execute(SETTING).fetchone() == ("0",)
    db.close()


def test_statements_are_prepared_only_on_a_direct_connection(postgres):
    def prepared(url):
        with closing(Database.of(settings(DATABASE_URL=url))) as db, db.read() as tx:
            for _ in range(10):
                tx.find(Run, "run_0")
            return tx.connection.exec_driver_sql("SELECT count(*) FROM pg_prepared_statements").scalar()

    with postgres.temporary_database() as url, PgBouncer(postgres) as pooler:
        assert (prepared(url), prepared(pooler.url(url))) == (1, 0)


def test_prepared_statements_outlast_a_revision_that_adds_a_column(postgres):
    with postgres.temporary_database() as url, closing(Database.of(settings(DATABASE_URL=url))) as db:
        for column in ("one", "another"):
            with db.read() as tx:
                assert not any(tx.find(Run, "run_0") for _ in range(10))
            with psycopg.connect(url, autocommit=True) as migration:
                migration.execute(f"ALTER TABLE runs ADD COLUMN {column} text")


def test_a_self_signed_redis_is_refused_until_it_is_trusted(tls_redis):
    with pytest.raises(ConfigError, match="SAYSO_REDIS_VERIFY_TLS=false"):
        Wakeups.at(settings(REDIS_URL=tls_redis.tls_url).redis_url).check()
    trusted = settings(REDIS_URL=f"{tls_redis.tls_url}?ssl_ca_certs={tls_redis.certificate}")
    assert not any(Wakeups.at(trusted.redis_url).depths().values())


@pytest.mark.parametrize(
    ("variable", "value", "advice"),
    [
        ("SAYSO_AUDIT_KEY", os.fsdecode(b"\xff\xfe key"), "is not UTF-8 text"),
        ("DATABASE_URL", os.fsdecode(b"postgres://caf\xe9"), "is not UTF-8 text"),
        ("SAYSO_DATABASE_CONNECTIONS", "1", "must be a number from 2"),
        ("SAYSO_DATABASE_CONNECTIONS", "few", "must be a number from 2"),
        ("SAYSO_REDIS_VERIFY_TLS", "perhaps", "must be true or false"),
    ],
)
def test_a_variable_that_cannot_be_used_is_named(variable, value, advice):
    given = settings(**{"REDIS_URL": "redis://unused", "DATABASE_URL": "postgres://unused", variable: value})
    with pytest.raises(ConfigError, match=f"{variable} {advice}"):
        given.redis_url and Database.of(given)


@pytest.mark.parametrize(("environ", "host"), [({}, "0.0.0.0"), ({"SAYSO_HOST": "127.0.0.1"}, "127.0.0.1")])
def test_the_procfile_lets_a_platform_reach_the_bot(tmp_path, environ, host):
    (tmp_path / "sayso").write_text('#!/bin/sh\necho "$SAYSO_HOST $1"')
    (tmp_path / "sayso").chmod(0o755)
    command = (ROOT / "Procfile").read_text().partition("\nweb: ")[2].splitlines()[0]
    path = {"PATH": f"{tmp_path}:{os.defpath}"}
    assert subprocess.check_output(["sh", "-c", command], env=environ | path, text=True) == f"{host} bot\n"


def test_the_image_is_built_from_the_tested_versions():
    assert "--constraint constraints.txt" in (ROOT / "Dockerfile").read_text()
    assert "!constraints.txt" in (ROOT / ".dockerignore").read_text().split()
