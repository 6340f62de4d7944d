"""An example database for the SQL tools. On PostgreSQL, one role reads and another changes."""

import sqlite3
import uuid
from contextlib import closing

import psycopg
import pytest

from sayso import Context

NO_SETTINGS = '[sql.shop]\nread_url_env = "SHOP"\nwrite_url_env = "SHOP_WRITE"\n'
SECTION = NO_SETTINGS + "dry_run = true\n"
TABLES = """
    CREATE TABLE orders (
      id {serial} PRIMARY KEY, status text NOT NULL, total numeric, seen text DEFAULT ({random}));
    CREATE TABLE lines (order_id integer REFERENCES orders (id) ON DELETE CASCADE, item text);
    CREATE TABLE prices (total integer);
    CREATE VIEW open_orders AS SELECT * FROM orders WHERE status = 'open';
    INSERT INTO orders (status, total, seen) VALUES ('open', 10, 'a'), ('open', 20.5, 'b'), ('paid', 30, 'c');
    INSERT INTO lines VALUES (1, 'pen'), (1, 'ink');
    INSERT INTO prices VALUES (5);
"""
ROLES = """
    CREATE ROLE {reader} LOGIN; CREATE ROLE {writer} LOGIN; GRANT USAGE ON SCHEMA public TO PUBLIC;
    ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT SELECT ON TABLES TO {reader};
    ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT ALL ON TABLES TO {writer};
    ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT ALL ON SEQUENCES TO {reader}, {writer};
"""
WIPE = "CREATE FUNCTION wipe() RETURNS int LANGUAGE sql SECURITY DEFINER AS 'DELETE FROM lines; SELECT 1'"

on_both = pytest.mark.parametrize("shop", ["sqlite", "postgresql"], indirect=True)
on_postgres = pytest.mark.parametrize("shop", ["postgresql"], indirect=True)


class Shop:
    """An example database, and someone else's connection to it."""

    def __init__(self, url, connection, reader="", writer=""):
        self.url, self.run, self.is_sqlite = url, connection.execute, url.startswith("sqlite")
        self.reader, self.writer = reader, writer
        self.environ = {"SHOP": self.url_of(reader), "SHOP_WRITE": self.url_of(writer)}

    def url_of(self, role):
        return self.url.replace("sayso@", f"{role}@")

    def add_trigger(self, event, body, name="extra"):
        if self.is_sqlite:
            self.run(f"CREATE TRIGGER {name} AFTER {event} ON orders BEGIN {body}; END")
            return
        # The handler makes it a subtransaction, whose rows carry another transaction id.
        block = f"BEGIN {body}; RETURN NULL; EXCEPTION WHEN division_by_zero THEN RETURN NULL; END"
        self.run(f"CREATE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER AS $${block}$$")
        self.run(f"CREATE TRIGGER {name} AFTER {event} ON orders FOR EACH ROW EXECUTE FUNCTION {name}()")

    def stamp_updates(self):
        """The ordinary trigger that keeps `updated_at`."""
        self.run("ALTER TABLE orders ADD updated_at timestamp DEFAULT '2020-01-01 00:00:00'")
        if self.is_sqlite:
            now = "strftime('%Y-%m-%d %H:%M:%f', 'now')"
            self.add_trigger("UPDATE", f"UPDATE orders SET updated_at = {now} WHERE id = new.id")
        else:
            self.add_before_trigger("NEW.updated_at = now();")

    def add_before_trigger(self, body, when=""):
        block = f"\nBEGIN\n  {body}\n  RETURN NEW;\nEND;\n"
        self.run(f"CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql AS $${block}$$")
        self.run(f"CREATE TRIGGER touch BEFORE UPDATE ON orders FOR EACH ROW {when} EXECUTE FUNCTION touch()")

    def contents(self):
        return [sorted(self.run(f"SELECT * FROM {table}").fetchall()) for table in ("orders", "lines")]

    def statuses(self):
        return [status for _, status, *_ in self.contents()[0]]


@pytest.fixture(scope="module")
def shared_database(postgres):
    with postgres.temporary_database(empty=True) as url:
        yield url


@pytest.fixture
def shop(request, tmp_path):
    if getattr(request, "param", "sqlite") == "sqlite":
        with closing(sqlite3.connect(tmp_path / "shop.db", isolation_level=None)) as connection:
            connection.executescript(TABLES.format(serial="integer", random="hex(randomblob(8))"))
            yield Shop("sqlite:///shop.db", connection)
        return
    with psycopg.connect(url := request.getfixturevalue("shared_database"), autocommit=True) as connection:
        connection.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
        reader, writer = (f"{role}_{uuid.uuid4().hex}" for role in ("reader", "writer"))
        connection.execute(ROLES.format(reader=reader, writer=writer))
        connection.execute(TABLES.format(serial="serial", random="gen_random_uuid()") + WIPE)
        yield Shop(url, connection, reader, writer)


@pytest.fixture
def tools(load, shop):
    def build(more="", **environ):
        loaded = load(SECTION + more, **shop.environ | environ).tools()
        return [loaded[f"shop_{name}"] for name in ("tables", "query", "change")]

    return build


def dry_run(change, sql):
    return change.preview({"sql": sql}, Context("run-1", "U0ANN", "key-1"))


def commit(change, sql, shown):
    return change.invoke({"sql": sql}, Context("run-1", "U0ANN", "key-1", shown.facts))
