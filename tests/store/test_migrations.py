"""The migrations and the tables agree."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.runtime.migration import MigrationContext

from sayso.config import ConfigError
from sayso.store.database import Database
from sayso.store.tables import runs
from sayso_migrations import migrate, require_current
from sayso_testing.team import on_both_empty_databases


@on_both_empty_databases
def test_the_migrations_add_up_to_the_declared_tables(team):
    team.configure()
    with team.db.read() as tx:
        assert compare_metadata(MigrationContext.configure(tx.connection), runs.metadata) == []


@on_both_empty_databases
def test_two_releases_may_migrate_at_once(team):
    url = team.environ["DATABASE_URL"].replace("postgresql:", "postgresql+psycopg:")
    with pytest.raises(ConfigError, match="sayso migrate"):
        require_current(Database(url))
    with ThreadPoolExecutor(2) as pool:
        assert len(set(pool.map(migrate, [Database(url), Database(url)]))) == 1


@on_both_empty_databases
def test_alembics_own_commands_work_for_whoever_writes_a_revision(team, monkeypatch):
    url = team.environ["DATABASE_URL"].replace("postgresql:", "postgresql+psycopg:")
    monkeypatch.setenv("DATABASE_URL", url)
    config = Config(toml_file=Path(__file__).parents[2] / "pyproject.toml")
    command.upgrade(config, "head")
    command.check(config)
    assert require_current(Database(url))


def test_a_generated_revision_runs_as_it_was_written(tmp_path, monkeypatch):
    folder = shutil.copytree(
        Path(__file__).parents[2] / "migrations" / "sayso_migrations",
        tmp_path / "revisions",
        ignore=shutil.ignore_patterns("0*"),
    )
    monkeypatch.setenv("DATABASE_URL", f"sqlite:///{tmp_path}/scratch.db")
    config = Config()
    config.set_main_option("script_location", str(folder))
    command.revision(config, "Every table.", autogenerate=True)
    command.upgrade(config, "head")
    command.check(config)


def test_a_database_from_a_newer_release_is_left_alone(team):
    team.configure()
    with team.db.write() as tx:
        tx.connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(ConfigError, match="newer Sayso"):
        migrate(team.db)
