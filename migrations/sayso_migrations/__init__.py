"""The database's revisions, and the two things that Sayso does with them."""

from importlib.resources import files

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory

from sayso.config import ConfigError
from sayso.store import stamps
from sayso.store.database import Database
from sayso.store.tables import metadata
from sayso.store.transaction import Transaction

# Each table's grants to everyone, and to the roles that this database grants every new table to.
_OPEN_GRANTS = sa.text("""
    SELECT DISTINCT format('REVOKE ALL ON %s FROM %s CASCADE', class.oid::regclass,
        CASE granted.grantee WHEN 0 THEN 'PUBLIC' ELSE granted.grantee::regrole::text END)
    FROM pg_class AS class, aclexplode(class.relacl) AS granted
    WHERE class.relname = ANY(:tables) AND pg_table_is_visible(class.oid)
        AND granted.grantee <> class.relowner
        AND (granted.grantee = 0 OR granted.grantee IN (
            SELECT (aclexplode(defaclacl)).grantee FROM pg_default_acl WHERE defaclobjtype = 'r'
        ))
""")


def migrate(db: Database) -> str:
    """Bring the database up to date in one transaction, and return its revision. Two may run at once."""
    config = _config()
    with db.write() as tx:
        tx.lock("migrations")
        _refuse_newer(MigrationContext.configure(tx.connection).get_current_revision())
        config.attributes["connection"] = tx.connection
        with stamps.kept_valid(tx):
            command.upgrade(config, "head")
            if db.engine.name == "postgresql":
                _close_tables(tx)
    return require_current(db)


def _close_tables(tx: Transaction) -> None:
    """A host such as Supabase grants new tables to roles that its public API uses."""
    tables = [*metadata.tables, "alembic_version"]
    for revoke in tx.execute(_OPEN_GRANTS, {"tables": tables}).scalars().all():
        tx.connection.exec_driver_sql(revoke)


def require_current(db: Database) -> str:
    """Return the database's revision, or raise ConfigError if it is not this version's."""
    with db.read() as tx:
        found = MigrationContext.configure(tx.connection).get_current_revision()
    _refuse_newer(found)
    if found is None or found != ScriptDirectory.from_config(_config()).get_current_head():
        state = f"is at revision {found}, which is out of date" if found else "has no tables yet"
        raise ConfigError(f"The database {state}. Run `sayso migrate`.")
    return found


def _refuse_newer(revision: str | None) -> None:
    known = {script.revision for script in ScriptDirectory.from_config(_config()).walk_revisions()}
    if revision and revision not in known:
        raise ConfigError(f"The database is at revision {revision}, from a newer Sayso. Upgrade Sayso.")


def _config() -> Config:
    config = Config()
    config.set_main_option("script_location", str(files("sayso_migrations")).replace("%", "%%"))
    return config
