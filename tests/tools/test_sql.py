"""The SQL tools on real databases. The role may write, so that nothing leans on a careful admin."""

import sqlite3
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from urllib.parse import quote

import psycopg
import pytest
import sqlglot

from sayso import Context, PreviewChanged, ToolError
from sayso.audit.integrity.verify import verify
from sayso.config import ConfigError
from sayso.service.setup import take_inventory
from sayso.tools.sql.postgres import Postgres
from sayso.tools.sql.sqlite import Sqlite
from sayso.tools.sql.statement import Statement
from sayso_cli.doctor.services import check_sql_tools
from sayso_testing.model_server import Calls
from sayso_testing.team import BOB, script
from sayso_testing.waiting import until

SECTION = '[sql.shop]\nread_url_env = "SHOP"\nwrite_url_env = "SHOP"\ndry_run = true\n'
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
WIPE = "CREATE FUNCTION wipe() RETURNS int LANGUAGE sql AS 'DELETE FROM lines; SELECT 1'"
CLOSE = "UPDATE orders SET status = 'closed' WHERE status = 'open';"

on_both = pytest.mark.parametrize("shop", ["sqlite", "postgresql"], indirect=True)
on_postgres = pytest.mark.parametrize("shop", ["postgresql"], indirect=True)


class Shop:
    """An example database, and someone else's connection to it."""

    def __init__(self, url, connection):
        self.url, self.run, self.is_sqlite = url, connection.execute, url.startswith("sqlite")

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
        connection.execute(TABLES.format(serial="serial", random="gen_random_uuid()") + WIPE)
        yield Shop(url, connection)


@pytest.fixture
def tools(load, shop):
    def build(more=""):
        loaded = load(SECTION + more, SHOP=shop.url).tools()
        return [loaded[f"shop_{name}"] for name in ("tables", "query", "change")]

    return build


def dry_run(change, sql):
    return change.preview({"sql": sql}, Context("run-1", "U0ANN", "key-1"))


def commit(change, sql, shown):
    return change.invoke({"sql": sql}, Context("run-1", "U0ANN", "key-1", shown.facts))


# Reading


@on_both
def test_tables_describes_the_schema(tools, call):
    described = {table["name"]: table for table in call(tools()[0])}
    assert list(described) == ["lines", "open_orders", "orders", "prices"]
    assert described["orders"]["columns"]["status"].lower() == "text not null"
    assert described["orders"]["keys"] == ["PRIMARY KEY (id)"]
    assert described["lines"]["keys"] == ["FOREIGN KEY (order_id) REFERENCES orders(id) ON DELETE CASCADE"]


@on_both
def test_a_query_returns_rows_up_to_its_limits(tools, call, shop):
    _, query, _ = tools("max_rows = 2")
    joined = (
        "SELECT a.id, b.id, b.total, '100%' AS p FROM orders a, orders b WHERE b.id = 2 AND a.id = 1 -- x"
    )
    assert call(query, sql=joined) == {
        "rows": [{"id": 1, "id_2": 2, "total": 20.5, "p": "100%"}],
        "truncated": False,
    }
    endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT {} FROM n;"
    assert call(query, sql=endless.format("i")) == {"rows": [{"i": 1}, {"i": 2}], "truncated": True}
    with pytest.raises(ToolError, match="more than 4 MB"):
        call(
            query, sql=endless.format("hex(zeroblob(1500000))" if shop.is_sqlite else "repeat('x', 3000000)")
        )
    with pytest.raises(ToolError, match="timeout"):
        call(tools('timeout = "200ms"')[1], sql=endless.format("count(*)"))


@on_both
def test_a_comment_may_follow_the_final_semicolon(tools, call, shop):
    _, query, change = tools()
    for ending in ("", "; -- it's done", ";\r\n/* a; b */ ;\n-- c\n", " -- a; b"):
        assert call(query, sql=f"SELECT 'é; -- x' AS a{ending}")["rows"] == [{"a": "é; -- x"}]
        sql = f"UPDATE orders SET status = '; -- x' WHERE id = 1{ending}"
        assert commit(change, sql, dry_run(change, sql))["count"] == 1
    assert shop.statuses() == ["; -- x", "open", "paid"]


def test_sqlite_can_still_use_json_and_full_text_search(tools, call, shop):
    shop.run("CREATE VIRTUAL TABLE notes USING fts5(body)")
    shop.run("INSERT INTO notes VALUES ('late order')")
    sql = "SELECT body, value FROM notes, json_each('[7]') WHERE notes MATCH 'late'"
    assert call(tools()[1], sql=sql)["rows"] == [{"body": "late order", "value": 7}]


@on_both
def test_a_misspelt_name_in_quotes_is_an_error_and_never_text(tools, call, shop):
    _, query, change = tools()
    with pytest.raises(ToolError, match="state"):
        call(query, sql="""SELECT id FROM orders WHERE "state" = 'paid' """)
    with pytest.raises(ToolError, match="state"):
        dry_run(change, """UPDATE orders SET total = 0 WHERE "state" <> 'paid' """)
    sql = """SELECT "id" AS "a""b", '"state"' AS t FROM "orders" WHERE "status" = 'paid' -- "state\""""
    assert call(query, sql=sql)["rows"] == [{'a"b': 3, "t": '"state"'}]


def test_an_unclosed_comment_does_not_hide_a_misspelt_name_from_sqlite(tools, call):
    with pytest.raises(ToolError, match="no such column: state"):
        call(tools()[1], sql="""SELECT id FROM orders WHERE "state" <> 'paid' /* unpaid""")


ESCAPES = [
    "DELETE FROM lines",
    "commit; delete from lines",
    "SELECT 1; DELETE FROM lines",
    "set transaction read write; delete from lines; commit",
    "WITH gone AS (DELETE FROM lines RETURNING *) SELECT * FROM gone",
    "WITH one AS (SELECT 1) UPDATE orders SET total = 0",
    "SELECT * INTO copied FROM orders",
    "SELECT wipe()",
    "EXPLAIN ANALYZE DELETE FROM lines",
    "DO $$ BEGIN DELETE FROM lines; END $$",
    "SELECT nextval('orders_id_seq')",
    "SELECT * FROM orders FOR UPDATE",
    "SELECT set_config('transaction_read_only', 'off', true), wipe()",
    "SELECT 1) q) l (json); COMMIT; DELETE FROM lines; SELECT 1 FROM (SELECT 1 FROM (SELECT 1",
    "COPY orders TO '{folder}/made'",
    "VACUUM INTO '{folder}/made'",
    "ATTACH '{folder}/made' AS other",
    "PRAGMA query_only = OFF",
    "CREATE TEMP TABLE copied AS SELECT * FROM orders",
    "SELECT 1\0; DELETE FROM lines",
]


@on_both
def test_no_statement_makes_a_query_change_anything(tools, call, shop, tmp_path):
    query, before = tools()[1], shop.contents()
    for escape in ESCAPES:
        with pytest.raises(ToolError):
            call(query, sql=escape.format(folder=tmp_path))
        assert shop.contents() == before, escape
    assert not (tmp_path / "made").exists()


@on_postgres
def test_what_a_read_only_transaction_allows_does_not_outlast_the_query(tools, call, shop):
    query, before = tools()[1], shop.contents()
    call(query, sql="SELECT pg_advisory_lock(7), lo_create(4242)")
    until(lambda: shop.run("SELECT pg_try_advisory_lock(7)").fetchone()[0], "the lock to be dropped")
    assert not shop.run("SELECT FROM pg_largeobject_metadata").fetchall()
    assert shop.contents() == before


@on_postgres
def test_a_query_cannot_switch_read_only_off_to_move_a_sequence(tools, call, shop):
    query, arguments = tools()[1], "('transaction_read_only', NULL, true)"
    hidden = f"'select set_' || $$config{arguments}::tsvector$$"
    for lift in (
        f"SET_CONFIG{arguments}",
        f'U&"set\\005fconfig"{arguments}',
        f"query_to_xml({hidden}, true, true, '')",
        f"ts_stat({hidden})",
    ):
        with pytest.raises(ToolError, match="could switch read-only off"):
            call(query, sql=f"SELECT setval('orders_id_seq', 99) FROM {lift}")
    assert shop.run("SELECT last_value FROM orders_id_seq").fetchone() == (3,)


@on_postgres
def test_doctor_warns_when_the_read_role_can_write(settings_for, shop):
    shop.run(f"CREATE ROLE {(role := f'reader_{uuid.uuid4().hex}')} LOGIN")
    shop.run(f"GRANT USAGE ON SCHEMA public TO {role}; GRANT SELECT ON orders TO {role}")

    def verdict(url):
        return next(check_sql_tools(settings_for(SECTION, SHOP=url)))

    reading = shop.url.replace("sayso@", f"{role}@")
    assert verdict(reading).status == "ok"
    shop.run(f"GRANT UPDATE (total) ON orders TO {role}")
    warning = "sql.shop: the read role can write to orders. Give SHOP a role that may only SELECT."
    assert (verdict(reading).status, verdict(reading).text) == ("warn", warning)
    assert "act as" in verdict(shop.url).text
    assert verdict(shop.url.replace("sayso@", "nobody@")).status == "FAIL"


def test_a_section_offers_only_what_it_has_addresses_for(load, settings_for, call, tmp_path):
    loaded = load('[sql.shop]\nread_url_env = "SHOP"', SHOP="sqlite:///gone.db").tools()
    assert list(loaded) == ["shop_tables", "shop_query"]
    with pytest.raises(ToolError, match="unable to open"):
        call(loaded["shop_tables"])
    assert not (tmp_path / "gone.db").exists()
    assert "truncated" in loaded["shop_query"].spec.returns["properties"]
    assert load(SECTION.replace("true", "false"), SHOP="sqlite:///a").tools()["shop_change"].preview is None
    assert len(take_inventory(settings_for(SECTION)).tools) == 3
    with pytest.raises(ConfigError, match="SHOP must look like"):
        load(SECTION, SHOP="mysql://app:hunter2222@localhost/shop")


@pytest.mark.parametrize("password", ["first@second-half", "first/second-half", "50%second"])
def test_an_address_whose_password_would_be_misread_is_refused_without_quoting_it(load, password):
    with pytest.raises(ConfigError, match="%40") as refusal:
        load(SECTION, SHOP=f"postgresql://app:{password}@127.0.0.1/shop")
    assert "second" not in str(refusal.value)
    assert load(SECTION, SHOP=f"postgresql://app:{quote(password, safe='')}@127.0.0.1/shop").tools()


# Changing


@on_both
def test_a_dry_run_shows_rows_before_and_after_and_changes_nothing(tools, shop):
    change, before = tools()[2], shop.contents()
    shown = dry_run(change, CLOSE)
    assert shown.text == (
        "Updates 2 rows in orders.\n\n"
        'Update id 1\n  status: "open" → "closed"\n  unchanged: total 10, seen "a"\n\n'
        'Update id 2\n  status: "open" → "closed"\n  unchanged: total 20.5, seen "b"'
    )
    deleting = dry_run(change, "WITH one AS (SELECT 1) DELETE FROM orders AS o WHERE o.id = 1 -- the first")
    assert deleting.text == (
        "Deletes 1 row in orders.\nAlso deletes 2 rows in lines, not shown.\n\n"
        'Delete id 1\n  status: "open"\n  total: 10\n  seen: "a"'
    )
    assert (shown.facts["rows"], deleting.facts["rows"]) == (2, 3)
    assert dry_run(change, "DELETE FROM lines WHERE item = 'x'").text == "Changes no row in lines."
    upsert = (
        "INSERT INTO orders (id, status) VALUES (3, 'x'), (9, 'y') ON CONFLICT (id) DO UPDATE SET total = 0"
    )
    assert dry_run(change, upsert).text.startswith("Inserts 1 row in orders.\nUpdates 1 row in orders.\n")
    assert shop.contents() == before
    assert commit(change, CLOSE, shown)["rows"][0] == {
        "before": {"id": 1, "status": "open", "total": 10, "seen": "a"},
        "after": {"id": 1, "status": "closed", "total": 10, "seen": "a"},
    }
    assert shop.statuses() == ["closed", "closed", "paid"]


@on_postgres
def test_a_dry_run_shows_the_rows_of_the_table_that_changes_and_of_no_other(tools, shop):
    change = tools()[2]
    with pytest.raises(ToolError, match="not a view"):
        dry_run(change, "DELETE FROM open_orders USING (SELECT 99 AS id) AS orders")
    for sql in (
        'UPDATE ONLY public."orders" AS o SET total = 0 WHERE id = 3',
        "INSERT INTO Orders AS o (status) VALUES ('new')",
        "DELETE FROM ONLY prices",
    ):
        assert dry_run(change, sql).facts["rows"] == 1


@on_postgres
def test_a_dry_run_cannot_set_a_sequence(tools, shop):
    with pytest.raises(ToolError, match="cannot hold setval"):
        dry_run(tools()[2], "UPDATE orders SET total = setval('orders_id_seq', 1) WHERE id = 3")
    assert shop.run("SELECT last_value FROM orders_id_seq").fetchone() == (3,)


def test_a_secret_in_a_row_is_scrubbed_before_its_value_is_cut(load, shop):
    shop.run("UPDATE orders SET seen = ?", [token := "example-token-" * 6])
    change = load(SECTION, SHOP=shop.url, BILLING_TOKEN=token).tools()["shop_change"]
    assert 'seen "[secret BILLING_TOKEN]"' in (shown := dry_run(change, CLOSE)).text
    assert commit(change, CLOSE, shown)["count"] == 2


def test_a_long_change_is_summed_up_and_shown_whole_or_not_at_all(tools, shop):
    numbers = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 997)"
    shop.run(f"{numbers} INSERT INTO orders (status, seen) SELECT 'open', hex(zeroblob(200)) FROM n")
    change = tools()[2]
    text = dry_run(change, "UPDATE orders SET status = 'x'").text
    assert text.startswith(
        'Updates 1,000 rows in orders.\n  status: "open" → "x" in 999 rows\n  status: "paid" → "x" in 1 row\n'
    )
    assert text.count("Update id") == 1000
    with pytest.raises(ToolError, match="too much to show"):
        dry_run(change, "UPDATE orders SET seen = ''")


@on_both
def test_generated_values_are_no_difference(tools, shop):
    change = tools()[2]
    now = "strftime('%f', 'now') || random()" if shop.is_sqlite else "now()"
    for sql in (f"UPDATE orders SET seen = {now} WHERE id = 3", "INSERT INTO orders (status) VALUES ('new')"):
        shown = dry_run(change, sql)
        assert '" (generated)' in shown.text
        assert commit(change, sql, shown)["count"] == 1


def test_a_row_that_a_trigger_stamps_is_still_one_row(tools, shop):
    stamp = "UPDATE orders SET seen = random() WHERE id = NEW.id"
    shop.run(f"CREATE TRIGGER stamp AFTER UPDATE ON orders BEGIN {stamp}; END")
    change = tools()[2]
    assert commit(change, CLOSE, dry_run(change, CLOSE))["count"] == 2


@on_both
def test_a_change_commits_only_what_was_shown(tools, shop):
    change = tools()[2]
    for sql, meanwhile in [
        (CLOSE, "UPDATE orders SET total = 11 WHERE id = 1"),
        (CLOSE, "INSERT INTO orders (status) VALUES ('open')"),
        (CLOSE, "UPDATE orders SET status = CASE id WHEN 2 THEN 'paid' ELSE 'open' END WHERE id IN (2, 3)"),
        ("UPDATE orders SET total = (SELECT total FROM prices)", "UPDATE prices SET total = 6"),
        ("INSERT INTO lines (item) SELECT status FROM orders", "UPDATE orders SET status = 'x' WHERE id = 2"),
        ("DELETE FROM orders WHERE id = 1", "INSERT INTO lines VALUES (1, 'nib')"),
    ]:
        shown = dry_run(change, sql)
        shop.run(meanwhile)
        before = shop.run("SELECT * FROM orders, lines").fetchall()
        with pytest.raises(PreviewChanged):
            commit(change, sql, shown)
        assert shop.run("SELECT * FROM orders, lines").fetchall() == before


@on_postgres
def test_a_row_that_changes_while_the_statement_waits_for_it_is_not_overwritten(tools, shop):
    change = tools()[2]
    sql = "UPDATE orders SET total = 0 WHERE id = 1"
    shown = dry_run(change, sql)
    with ThreadPoolExecutor() as pool, psycopg.connect(shop.url) as other:
        other.execute("UPDATE orders SET total = 99 WHERE id = 1")
        committing = pool.submit(commit, change, sql, shown)
        until(lambda: shop.run("SELECT 1 FROM pg_locks WHERE NOT granted").fetchall(), "it to wait")
    assert isinstance(committing.exception(), PreviewChanged)
    assert shop.contents()[0][0][2] == 99


@on_both
def test_change_takes_one_statement_within_max_rows(tools, call, shop, tmp_path):
    change, before = tools("max_rows = 2")[2], shop.contents()
    refused = {
        "UPDATE orders SET total = 0": "more than 2 rows",
        "DELETE FROM orders WHERE id = 1": "more than 2 rows",
        "DELETE FROM lines; COMMIT": "Give one INSERT",
        "DROP TABLE lines": "Give one INSERT",
        "DELETE FROM lines RETURNING *": "Leave out RETURNING",
        "DELETE FROM lines WHERE (": "cannot be read",
        "UPDATE orders SET status = NULL WHERE id = 1": "(?i)not.null",
        "UPDATE open_orders SET total = 1 WHERE id = 1": "view",
        "WITH gone AS (DELETE FROM lines RETURNING *) DELETE FROM prices": "Give one INSERT|syntax error",
    }
    if shop.is_sqlite:
        refused["INSERT OR REPLACE INTO orders VALUES (3, 'x', 0, '')"] = "replace rows that cannot be shown"
        refused["DELETE FROM lines WHERE sayso_row('lines', 'delete')"] = "no such function"
    else:
        refused["UPDATE orders SET id = 9 WHERE id = 3"] = refused["UPDATE lines SET item = ''"] = (
            "primary key"
        )
        refused["UPDATE orders SET total = wipe() WHERE id = 3"] = "more than 2 rows"
    for sql, why in refused.items():
        for attempt in (lambda sql: dry_run(change, sql), lambda sql: call(change, sql=sql)):
            with pytest.raises(ToolError, match=why):
                attempt(sql)
    assert shop.contents() == before


@on_both
def test_the_database_holds_a_change_to_one_statement_even_if_the_parser_is_fooled(
    shop, tmp_path, monkeypatch
):
    innocent = sqlglot.parse("DELETE FROM prices")
    monkeypatch.setattr("sayso.tools.sql.statement._parse", lambda *_: innocent)
    database = Sqlite(tmp_path / "shop.db", 10, 100) if shop.is_sqlite else Postgres(shop.url, 10, 100)
    before = shop.contents()
    for sql in [
        "DELETE FROM prices; DELETE FROM lines; COMMIT",
        "DELETE FROM lines RETURNING 1), other AS (DELETE FROM prices",
        "DROP TABLE lines",
        "CREATE TABLE copied AS SELECT * FROM lines",
        f"VACUUM INTO '{tmp_path}/made'",
        "SELECT wipe()",
    ]:
        with pytest.raises(ToolError), database.changing(sql, commit=True):
            pass
    assert shop.contents() == before


@pytest.mark.parametrize(
    ("dialect", "sql", "generated"),
    [
        ("postgres", "UPDATE t SET A = 1, b = now() + interval '1 day', c = DEFAULT", "bc"),
        ("postgres", "UPDATE t SET (a, b) = (current_date, 'now'), c[1] = c[2]", "a"),
        ("postgres", "UPDATE t SET a = (SELECT max(x) FROM u WHERE y < now()), b.x = 'call now()'", "c"),
        ("postgres", "INSERT INTO t AS n (c, a) VALUES (lower('X'), nextval('s'))", "ab"),
        ("postgres", "INSERT INTO t SELECT gen_random_uuid(), u.* FROM u", "a"),
        ("postgres", "INSERT INTO t (SELECT x, now() FROM u UNION SELECT y, now() FROM v)", "bc"),
        ("postgres", "INSERT INTO t (a) VALUES (1) ON CONFLICT (a) DO UPDATE SET b = 2, c = random()", "c"),
        ("postgres", "INSERT INTO t DEFAULT VALUES", "abc"),
        ("sqlite", "UPDATE t SET a = datetime('now'), b = date('2026-01-01'), c = unixepoch()", "ac"),
        ("sqlite", "UPDATE t SET a = strftime('%s', 'now'), b = CURRENT_TIMESTAMP, c = date()", "abc"),
    ],
)
def test_only_the_clock_chance_sequences_and_unset_columns_count_as_generated(dialect, sql, generated):
    assert Statement(sql, dialect).generated_columns("abc") == set(generated)


def test_a_statement_that_would_take_hours_to_parse_is_refused(monkeypatch):
    monkeypatch.setattr("sayso.tools.sql.statement._PARSE_SECONDS", 0.05)
    with pytest.raises(ToolError, match="takes too long to read"):
        Statement(f"UPDATE t SET a = {'date(' * 30}1{')' * 30}", "postgres")


# Through the gate


def start(team, shop, rules=""):
    team.environ["SHOP"] = shop.url
    team.start(SECTION + rules)


@on_both
def test_a_row_changed_between_the_card_and_the_click_is_shown_before_it_is_overwritten(team, shop):
    start(team, shop)
    run = team.ask(Calls(("shop_change", {"sql": CLOSE})))
    card = run.card()
    shop.run("UPDATE orders SET total = 777 WHERE id = 1")
    team.approve(card)
    again = run.card()
    assert "total 777" in again.items[0].preview
    assert shop.statuses() == ["open", "open", "paid"]
    team.approve(again)
    assert run.outcomes() == ["ok"]
    assert shop.statuses() == ["closed", "closed", "paid"]
    assert run.calls()[0].envelope["result"]["rows"][0]["before"]["total"] == 777


@pytest.fixture
def race(monkeypatch, tmp_path):
    """Changes a row after the gate's last dry run and before the commit, as many times as it is told."""
    changing, totals = Sqlite.changing, []

    def racing(self, sql, *, commit):
        if commit and totals:
            with closing(sqlite3.connect(tmp_path / "shop.db")) as other, other:
                other.execute("UPDATE orders SET total = ? WHERE id = 1", [totals.pop(0)])
        return changing(self, sql, commit=commit)

    monkeypatch.setattr(Sqlite, "changing", racing)
    return totals.extend


@pytest.mark.parametrize(
    "turn", [Calls(("shop_change", {"sql": CLOSE})), script(f"call('shop_change', {{'sql': {CLOSE!r}}})")]
)
def test_a_row_changed_at_the_last_moment_is_rolled_back_and_asked_about_again(team, shop, race, turn):
    race([777])
    start(team, shop)
    run = team.ask(turn)
    team.approve(first := run.card())
    again = run.card()
    assert "total 777" in again.items[0].preview
    assert "changed nothing" in again.items[0].asked_again
    assert shop.statuses() == ["open", "open", "paid"]
    team.approve(again, BOB)
    assert run.outcomes() == ["ok"]
    assert shop.statuses() == ["closed", "closed", "paid"]
    assert team.card(first).items[0].status == "moved"
    assert verify(team.db).intact


def test_people_are_asked_again_only_once(team, shop, race):
    race([777, 888])
    start(team, shop)
    run = team.ask(Calls(("shop_change", {"sql": CLOSE})))
    team.approve(run.card())
    team.approve(run.card())
    assert run.outcomes() == ["tool_failed"]
    assert shop.statuses() == ["open", "open", "paid"]


def test_rules_see_the_number_of_rows_and_what_they_allowed_is_what_commits(team, shop, race):
    race([777])
    start(team, shop, '[[rules]]\ntools = ["shop_change"]\nwhen = "preview.rows <= 1"\naction = "allow"')
    one = ("shop_change", {"sql": "UPDATE orders SET total = 0 WHERE id = 1"})
    run = team.ask(Calls(one), Calls(one), Calls(("shop_change", {"sql": CLOSE})))
    team.decline(run.card())
    assert run.outcomes() == ["tool_failed", "ok", "declined"]
