"""Sayso's tables are closed to roles that a host grants every new table to."""

import uuid

import pytest
import sqlalchemy as sa

from sayso.store.database import Database
from sayso_migrations import migrate

OPEN = sa.text("""
    SELECT relname FROM pg_class WHERE relnamespace = 'public'::regnamespace AND relkind = 'r'
    AND has_table_privilege(:role, oid, 'SELECT, INSERT, UPDATE, DELETE, TRUNCATE')
""")


@pytest.mark.parametrize("database_url", ["empty postgresql"], indirect=True)
@pytest.mark.parametrize("to_everyone", [False, True])
def test_no_table_is_open_to_a_public_role_after_a_migration(database_url, to_everyone):
    db, role = (
        Database(database_url.replace("postgresql:", "postgresql+psycopg:")),
        f"anon_{uuid.uuid4().hex}",
    )
    with db.write() as tx:
        tx.execute(sa.text(f"CREATE ROLE {role}"))
        grantee = "PUBLIC" if to_everyone else role
        tx.execute(sa.text(f"ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT ALL ON TABLES TO {grantee}"))
        tx.execute(sa.text("CREATE TABLE theirs (id int)"))
    migrate(db)
    with db.read() as tx:
        assert tx.execute(OPEN, {"role": role}).scalars().all() == ["theirs"]
    db.close()
