"""The SQL tools on real databases."""

import re
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from urllib.parse import quote

import psycopg
import pytest
import sqlglot

from sayso import PreviewChanged, ToolError
from sayso.audit.integrity.verify import verify
from sayso.config import ConfigError
from sayso.service.setup import take_inventory
from sayso.tools.sql.postgres import Postgres
from sayso.tools.sql.sqlite import Sqlite
from sayso.tools.sql.statement import Statement, statements_in
from sayso_cli.doctor.services import check_sql_tools
from sayso_testing.model_server import Calls
from sayso_testing.sql_shop import SECTION, commit, dry_run, on_both, on_postgres
from sayso_testing.team import BOB, script
from sayso_testing.waiting import until

CLOSE = "UPDATE orders SET status = 'closed' WHERE status = 'open';"
UPSERT = "INSERT INTO orders (id, status) VALUES {} ON CONFLICT (id) DO UPDATE SET status = excluded.status"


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
    assert call(query, sql="SELECT id FROM orders ORDER BY id LIMIT 2")["rows"] == [{"id": 1}, {"id": 2}]
    with pytest.raises(ToolError, match="more than 2 rows"):
        call(query, sql=endless.format("i"))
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
@pytest.mark.parametrize(
    ("grant", "way"),
    [
        ("ALTER ROLE {} SUPERUSER", "act as"),
        ("ALTER ROLE {} REPLICATION", "act as"),
        ("GRANT pg_signal_backend TO {}", "act as pg_signal_backend"),
        ("GRANT EXECUTE ON FUNCTION pg_stat_reset TO {}", "call pg_stat_reset"),
        ("GRANT UPDATE (total) ON orders TO {}", "write to orders"),
    ],
)
def test_a_read_role_that_can_do_more_than_read_is_refused(tools, call, shop, grant, way):
    query = tools()[1]
    shop.run(f"GRANT pg_monitor TO {shop.reader}")
    assert call(query, sql="SELECT 1 AS one")["rows"] == [{"one": 1}]
    shop.run(grant.format(shop.reader))
    with pytest.raises(ToolError, match=f"its role can {way}.*may only SELECT"):
        call(query, sql="SELECT pg_create_physical_replication_slot('x')")
    assert not shop.run("SELECT FROM pg_replication_slots").fetchall()


@on_postgres
def test_a_superuser_makes_no_dry_run(tools, shop):
    sql = "UPDATE orders SET seen = pg_create_physical_replication_slot('x')::text WHERE id = 1"
    with pytest.raises(ToolError, match="its role can act as"):
        dry_run(tools(SHOP_WRITE=shop.url)[2], sql)
    assert not shop.run("SELECT FROM pg_replication_slots").fetchall()


@on_postgres
def test_doctor_fails_a_role_that_would_be_refused(settings_for, shop):
    def verdicts(**environ):
        return list(check_sql_tools(settings_for(SECTION, **shop.environ | environ)))

    assert [each.status for each in verdicts()] == ["ok", "ok"]
    assert [each.status for each in verdicts(SHOP_WRITE=shop.url)] == ["ok", "FAIL"]
    assert [each.status for each in verdicts(SHOP=shop.url_of("nobody"))] == ["FAIL"]
    [refusal] = verdicts(SHOP=shop.url_of(shop.writer))
    assert refusal.status == "FAIL"
    assert "can write to lines, write to open_orders, write to orders, and 1 more" in refusal.text


def test_a_section_offers_only_what_it_has_addresses_for(load, settings_for, call, tmp_path):
    loaded = load('[sql.shop]\nread_url_env = "SHOP"', SHOP="sqlite:///gone.db").tools()
    assert list(loaded) == ["shop_tables", "shop_query"]
    with pytest.raises(ToolError, match=r"gone\.db is missing"):
        call(loaded["shop_tables"])
    assert not (tmp_path / "gone.db").exists()
    untried = SECTION.replace("true", "false")
    assert "rows" in loaded["shop_query"].spec.returns["properties"]
    assert load(untried, SHOP="sqlite:///a", SHOP_WRITE="sqlite:///a").tools()["shop_change"].preview is None
    assert len(take_inventory(settings_for(SECTION)).tools) == 3
    with pytest.raises(ConfigError, match="SHOP must look like"):
        load(SECTION, SHOP="mysql://app:hunter2222@localhost/shop")


@pytest.mark.parametrize("password", ["first@second-half", "first/second-half", "50%second"])
def test_an_address_whose_password_would_be_misread_is_refused_without_quoting_it(load, password):
    with pytest.raises(ConfigError, match="%40") as refusal:
        load(SECTION, SHOP=f"postgresql://app:{password}@127.0.0.1/shop")
    assert "second" not in str(refusal.value)
    escaped = f"postgresql://app:{quote(password, safe='')}@127.0.0.1/shop"
    assert load(SECTION, SHOP=escaped, SHOP_WRITE=escaped).tools()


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
    first, second = ("rowid 1 ", "rowid 2 ") if shop.is_sqlite else ("", "")
    assert set(deleting.text.split("\n\n")) == {
        "Deletes 1 row in orders.\nAlso deletes 2 rows in lines.",
        'Delete id 1\n  status: "open"\n  total: 10\n  seen: "a"',
        f'Delete {first}in lines\n  order_id: 1\n  item: "pen"',
        f'Delete {second}in lines\n  order_id: 1\n  item: "ink"',
    }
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
    change = load(SECTION, **shop.environ, BILLING_TOKEN=token).tools()["shop_change"]
    assert 'seen "[secret BILLING_TOKEN]"' in (shown := dry_run(change, CLOSE)).text
    assert commit(change, CLOSE, shown)["count"] == 2


def test_a_long_value_is_shown_whole_while_there_is_room(tools):
    assert "x" * 5000 in dry_run(tools()[2], f"UPDATE orders SET seen = '{'x' * 5000}' WHERE id = 1").text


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


@on_both
def test_a_row_that_a_trigger_stamps_is_still_one_row(tools, shop):
    shop.add_trigger("UPDATE OF status", "UPDATE orders SET seen = random() WHERE id = NEW.id")
    change = tools()[2]
    result = commit(change, CLOSE, dry_run(change, CLOSE))
    assert (result["count"], result["indirect"]) == (2, [])
    assert [row["after"]["seen"] for row in result["rows"]] == [row[3] for row in shop.contents()[0][:2]]


@on_both
def test_a_value_that_only_consults_the_clock_is_compared(tools, shop):
    """The row falls due without changing, as it would with time."""
    shop.run("CREATE TABLE terms (due timestamp)")
    shop.run("INSERT INTO terms VALUES ('2999-01-01')")
    overdue = "(SELECT due FROM terms) < current_timestamp"
    change, sql = tools()[2], f"UPDATE orders SET status = CASE WHEN {overdue} THEN 'void' ELSE status END"
    shown = dry_run(change, sql)
    shop.run("UPDATE terms SET due = '2000-01-01'")
    with pytest.raises(PreviewChanged):
        commit(change, sql, shown)
    assert shop.statuses() == ["open", "open", "paid"]


@on_both
@pytest.mark.parametrize(
    "body",
    [
        "UPDATE orders SET total = (SELECT total FROM prices) WHERE id = NEW.id",
        "INSERT INTO lines SELECT NEW.id, total FROM prices",
    ],
)
def test_a_value_that_a_trigger_looks_up_is_compared(tools, shop, body):
    shop.add_trigger("UPDATE OF status", body)
    change = tools()[2]
    shown = dry_run(change, CLOSE)
    shop.run("UPDATE prices SET total = 6")
    with pytest.raises(PreviewChanged):
        commit(change, CLOSE, shown)
    assert commit(change, CLOSE, dry_run(change, CLOSE))


@on_both
def test_the_ids_and_times_in_a_triggers_log_are_no_difference(tools, shop):
    serial = "integer" if shop.is_sqlite else "serial"
    shop.run(f"CREATE TABLE log (id {serial} PRIMARY KEY, order_id integer, status text, at timestamp(0))")
    shop.add_trigger(
        "INSERT", "INSERT INTO log (order_id, status, at) VALUES (NEW.id, NEW.status, current_timestamp)"
    )
    change, sql = tools()[2], "INSERT INTO orders (status) VALUES ('new')"
    shown = dry_run(change, sql)
    assert re.search(r'Insert in log\n.*\n.*\n  status: "new"\n  at: ".*" \(generated\)', shown.text)
    shop.run("INSERT INTO log (status) VALUES ('other')")
    assert dry_run(change, sql).facts == shown.facts
    [logged] = commit(change, sql, shown)["indirect"]
    assert logged["rows"][0]["after"]["order_id"] == shop.contents()[0][-1][0]


@on_both
def test_a_cascade_does_not_delete_a_row_that_took_the_place_of_one_shown(tools, shop):
    change, sql = tools()[2], "DELETE FROM orders WHERE id = 1"
    shown = dry_run(change, sql)
    shop.run("UPDATE lines SET item = 'gold' WHERE item = 'pen'")
    with pytest.raises(PreviewChanged):
        commit(change, sql, shown)
    assert shop.contents()[1] == [(1, "gold"), (1, "ink")]


@on_both
def test_rows_that_change_indirectly_are_in_the_result(tools, call, shop):
    shop.run(
        "CREATE TABLE notes (id integer PRIMARY KEY, about integer REFERENCES orders ON DELETE SET NULL)"
    )
    shop.run("INSERT INTO notes VALUES (7, 1), (8, 2)")
    lines, notes = call(tools()[2], sql="DELETE FROM orders WHERE id = 1")["indirect"]
    assert sorted(row["before"]["item"] for row in lines["rows"]) == ["ink", "pen"]
    updated = {"before": {"id": 7, "about": 1}, "after": {"id": 7, "about": None}}
    assert notes == {"table": "notes", "operation": "update", "count": 1, "rows": [updated]}


@on_postgres
def test_a_cascade_into_partitions_shows_no_row_that_is_only_locked(tools, shop):
    shop.run("""
        CREATE TABLE "Parts" (id integer PRIMARY KEY, o integer REFERENCES orders ON DELETE CASCADE)
          PARTITION BY LIST (id);
        CREATE TABLE low PARTITION OF "Parts" FOR VALUES IN (1, 2);
        CREATE TABLE high PARTITION OF "Parts" DEFAULT;
        INSERT INTO "Parts" VALUES (1, 2), (2, 3), (3, 3), (4, 2); SELECT FROM "Parts" FOR SHARE""")
    shown = dry_run(tools()[2], "DELETE FROM orders WHERE id = 2")
    assert re.findall(r'Delete id (.) in "Parts"', shown.text) == ["1", "4"]


@on_postgres
@pytest.mark.parametrize(
    "hide", ["REVOKE ALL ON lines FROM {}", "ALTER TABLE lines ENABLE ROW LEVEL SECURITY"]
)
def test_a_cascade_to_rows_that_the_role_cannot_see_is_refused(tools, call, shop, hide):
    shop.run(hide.format(shop.writer))
    with pytest.raises(ToolError, match="It also changes lines, whose rows must be read"):
        call(tools()[2], sql="DELETE FROM orders WHERE id = 1")
    assert len(shop.contents()[1]) == 2


def test_a_trigger_that_replaces_a_row_is_refused(tools, call, shop):
    shop.add_trigger("UPDATE", "INSERT OR REPLACE INTO prices (rowid, total) VALUES (1, 0)")
    with pytest.raises(ToolError, match="replace rows that cannot be shown, in prices"):
        call(tools()[2], sql=CLOSE)


@on_postgres
def test_a_trigger_that_truncates_is_refused(tools, call, shop):
    shop.add_trigger("UPDATE", "TRUNCATE prices")
    with pytest.raises(ToolError, match="truncate or alter prices"):
        call(tools()[2], sql=CLOSE)
    assert shop.run("SELECT * FROM prices").fetchall() == [(5,)]


@on_postgres
def test_no_change_is_made_while_the_server_does_not_count_rows(tools, call, shop):
    shop.run(f"ALTER ROLE {shop.writer} SET track_counts = off")
    with pytest.raises(ToolError, match="track_counts"):
        call(tools()[2], sql=CLOSE)


@on_both
def test_the_operation_is_the_gravest_thing_that_happens_to_a_row(tools, shop):
    def operations(values):
        facts = dry_run(tools()[2], UPSERT.format(values)).facts
        return facts["operation"], facts["operations"]

    assert operations("(9, 'x')") == ("insert", ["insert"])
    assert operations("(3, 'x')") == ("update", ["update"])
    assert operations("(3, 'x'), (9, 'x')") == ("update", ["insert", "update"])
    shop.add_trigger("INSERT", "DELETE FROM prices")
    assert operations("(9, 'x')") == ("delete", ["insert", "delete"])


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
def test_change_takes_only_changes_of_rows_within_max_rows(tools, call, shop, tmp_path):
    change, before = tools("max_rows = 2")[2], shop.contents()
    refused = {
        "UPDATE orders SET total = 0": "more than 2 rows",
        "DELETE FROM orders WHERE id = 1": "more than 2 rows",
        "DELETE FROM prices; COMMIT": "Leave out BEGIN and COMMIT",
        "DELETE FROM prices; DELETE FROM lines": "more than 2 rows",
        "DELETE FROM prices; DROP TABLE lines": "Statement 2 of 2.*Give one INSERT",
        "DROP TABLE lines": "Give one INSERT",
        "DELETE FROM lines RETURNING *": "Leave out RETURNING",
        "DELETE FROM lines WHERE (": "cannot be read",
        "UPDATE orders SET status = NULL WHERE id = 1": "(?i)not.null",
        "UPDATE open_orders SET total = 1 WHERE id = 1": "view",
        "WITH gone AS (DELETE FROM lines RETURNING *) DELETE FROM prices": "Give one INSERT|syntax error",
    }
    if shop.is_sqlite:
        refused["INSERT OR REPLACE INTO orders VALUES (3, 'x', 0, '')"] = "replace rows that cannot be shown"
        refused["DELETE FROM lines WHERE sayso_row('lines')"] = "no such function"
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
        ("postgres", "UPDATE t SET A = 1, b = now() + interval '1 day', c = current_timestamp(3)", "bc"),
        ("postgres", "UPDATE t SET (a, b) = (current_date, 'now'), c[1] = c[2]", "a"),
        ("postgres", "UPDATE t SET a = (SELECT max(x) FROM u WHERE y < now()), b.x = 'call now()'", ""),
        ("postgres", "UPDATE t SET a = CASE WHEN due < now() THEN 'void' ELSE a END, b = due < now()", ""),
        ("postgres", "UPDATE t SET a = now() - due, b = coalesce(b, now()), c = current_price()", ""),
        ("postgres", "UPDATE t SET a = now() > '2030-01-01', b = nextval(c), c = DEFAULT", ""),
        (
            "postgres",
            "UPDATE t SET a = now()::date, b = now() AT TIME ZONE 'utc', c = localtimestamp(0)",
            "abc",
        ),
        ("postgres", "UPDATE t SET a = date_trunc('second', now()), b = nextval('s'::regclass)", "ab"),
        ("postgres", "INSERT INTO t AS n (c, a) VALUES (lower('X'), nextval('s'))", "a"),
        ("postgres", "INSERT INTO t VALUES (now(), now()), (NULL, (SELECT x FROM u))", "a"),
        ("postgres", "INSERT INTO t SELECT gen_random_uuid() AS id, u.* FROM u", "a"),
        ("postgres", "INSERT INTO t (SELECT x, now(), now() FROM u UNION SELECT y, now(), z FROM v)", "b"),
        ("postgres", "INSERT INTO t (a) VALUES (1) ON CONFLICT (a) DO UPDATE SET b = 2, c = random()", "c"),
        ("postgres", "INSERT INTO t VALUES (x, now()) ON CONFLICT (a) DO UPDATE SET c = excluded.b", "bc"),
        ("sqlite", "UPDATE t SET a = datetime('now'), b = date('2026-01-01'), c = unixepoch()", "ac"),
        ("sqlite", "UPDATE t SET a = strftime('%s', 'now'), b = CURRENT_TIMESTAMP, c = date()", "abc"),
        (
            "sqlite",
            "UPDATE t SET a = date('now', b), b = iif(b < date(), 1, 0), c = lower(hex(randomblob(8)))",
            "c",
        ),
    ],
)
def test_only_a_value_that_is_wholly_a_generator_counts_as_generated(dialect, sql, generated):
    assigned = Statement(sql, dialect).assigned("abc").values()
    assert {column for columns in assigned for column in columns if columns[column]} == set(generated)


def test_a_statement_that_would_take_hours_to_parse_is_refused(monkeypatch):
    monkeypatch.setattr("sayso.tools.sql.statement._PARSE_SECONDS", 0.05)
    with pytest.raises(ToolError, match="takes too long to read"):
        statements_in(f"UPDATE t SET a = {'date(' * 30}1{')' * 30}", "postgres")


# Several statements


MOVE = "UPDATE orders SET total = total - 5 WHERE id = 1; UPDATE orders SET total = total + 5 WHERE id = 3"


@on_both
def test_each_statement_sees_the_one_before(tools, shop):
    change = tools()[2]
    sql = """UPDATE orders SET total = 1 WHERE id = 3;; -- a; b
        UPDATE orders SET total = total + 1, status = 'a;b' WHERE total = 1;
        INSERT INTO prices SELECT total FROM orders WHERE status = 'a;b';"""
    shown = dry_run(change, sql)
    assert shown.text.startswith(
        "Updates 1 row in orders.\nInserts 1 row in prices.\n\nUpdate id 3 in orders"
    )
    assert "total: 30 → 2" in shown.text
    assert shop.statuses() == ["open", "open", "paid"]
    assert commit(change, sql, shown)["count"] == 2
    assert sorted(shop.run("SELECT total FROM prices").fetchall()) == [(2,), (5,)]


@on_both
def test_no_statement_commits_if_a_later_one_fails(tools, call, shop):
    before = shop.contents()
    with pytest.raises(ToolError, match=r"Statement 3 of 3 failed, so none took effect.*(?i:not.null)"):
        call(tools()[2], sql=f"{MOVE}; UPDATE orders SET status = NULL")
    assert shop.contents() == before


@on_both
def test_no_statement_commits_if_the_row_of_another_has_changed(tools, shop):
    change = tools()[2]
    shown = dry_run(change, MOVE)
    shop.run("UPDATE orders SET total = 31 WHERE id = 3")
    with pytest.raises(PreviewChanged):
        commit(change, MOVE, shown)
    assert [row[2] for row in shop.contents()[0]] == [10, 20.5, 31]


@on_both
@pytest.mark.parametrize("stamped", [False, True])
def test_a_later_statement_may_use_a_new_rows_id(tools, shop, stamped):
    if stamped:
        shop.add_trigger("INSERT", "UPDATE orders SET seen = random() WHERE id = NEW.id")
    new_id = "last_insert_rowid()" if shop.is_sqlite else "currval('orders_id_seq')"
    sql = f"""INSERT INTO orders (status) VALUES ('new'); INSERT INTO lines VALUES ({new_id}, 'nib');
        UPDATE orders SET total = 7 WHERE status = 'new'; INSERT INTO orders (id, status) VALUES (99, 'x')"""
    change = tools()[2]
    assert commit(change, sql, dry_run(change, sql))["count"] == 3
    assert shop.run("SELECT total FROM orders JOIN lines ON id = order_id AND item = 'nib'").fetchall() == [
        (7,)
    ]


@on_both
def test_one_statements_generator_does_not_excuse_anothers_value(tools, shop):
    sql = """UPDATE orders SET total = random() WHERE id = 1;
        UPDATE orders SET total = (SELECT total FROM prices) WHERE id = 2"""
    change = tools()[2]
    shown = dry_run(change, sql)
    assert dry_run(change, sql).facts == shown.facts
    shop.run("UPDATE prices SET total = 6")
    with pytest.raises(PreviewChanged):
        commit(change, sql, shown)


@on_both
def test_a_row_that_one_statement_updates_and_the_next_cascades_to_is_shown_as_it_was(tools, call, shop):
    shop.run("CREATE TABLE notes (id integer PRIMARY KEY, o integer REFERENCES orders ON DELETE CASCADE)")
    shop.run("INSERT INTO notes VALUES (7, 2)")
    result = call(tools()[2], sql="UPDATE notes SET o = 3; DELETE FROM orders WHERE id = 3")
    assert result["rows"] == [{"before": {"id": 7, "o": 2}, "after": None}]


def test_a_rule_about_one_table_does_not_allow_a_change_to_several(team, shop):
    start(
        team,
        shop,
        """[[rules]]\ntools = ["shop_change"]\nwhen = "preview.table == 'prices'"\naction = "allow" """,
    )
    run = team.ask(Calls(("shop_change", {"sql": "DELETE FROM prices; DELETE FROM lines"})))
    assert run.outcomes() == ["not_permitted"]


# Schemas as people have them


def test_a_broken_view_does_not_hide_the_other_tables(tools, call, shop):
    shop.run("CREATE VIEW broken AS SELECT * FROM gone")
    broken, *others = call(tools()[0])
    assert "no such table" in broken["error"]
    assert [table["name"] for table in others] == ["lines", "open_orders", "orders", "prices"]


@on_both
def test_a_generated_column_is_listed_and_shown(tools, call, shop):
    shop.run(
        "CREATE TABLE t (id integer PRIMARY KEY, a integer, b integer GENERATED ALWAYS AS (a * 2) STORED)"
    )
    shop.run("INSERT INTO t (id, a) VALUES (1, 1)")
    tables, _, change = tools()
    assert call(tables)[-1]["columns"]["b"].lower() == "integer generated"
    shown = dry_run(change, "UPDATE t SET a = 2")
    assert shown.text.endswith("a: 1 → 2\n  b: 2 → 4")
    assert commit(change, "UPDATE t SET a = 2", shown)["rows"][0]["after"] == {"id": 1, "a": 2, "b": 4}


@on_postgres
def test_an_insert_may_override_an_identity(tools, shop):
    shop.run("CREATE TABLE t (id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY)")
    change, sql = tools()[2], "INSERT INTO t (id) overriding system value VALUES (7)"
    shown = dry_run(change, sql)
    assert shown.text.endswith("id: 7")
    assert commit(change, sql, shown)["rows"] == [{"before": None, "after": {"id": 7}}]


@on_postgres
def test_an_identity_whose_given_value_is_overridden_counts_as_generated(tools, shop):
    shop.run("CREATE TABLE t (id serial, n integer GENERATED BY DEFAULT AS IDENTITY PRIMARY KEY)")
    change, sql = tools()[2], "INSERT INTO t (id, n) overriding user value VALUES (7, 70)"
    [row] = commit(change, sql, dry_run(change, sql))["rows"]
    assert (row["after"]["id"], row["after"]["n"] < 70) == (7, True)


@pytest.fixture
def by_columns(shop):
    shop.run(f"""REVOKE SELECT ON orders, lines FROM {shop.writer};
        GRANT SELECT (id, status, total) ON orders TO {shop.writer};
        GRANT SELECT (order_id, ctid, xmin, xmax, tableoid) ON lines TO {shop.writer}""")


@on_postgres
def test_a_change_leaves_out_the_columns_that_its_role_may_not_read(tools, by_columns):
    change = tools()[2]
    sql = f"{CLOSE} INSERT INTO orders (status) VALUES ('new'); DELETE FROM orders WHERE id = 1"
    shown = dry_run(change, sql)
    assert "may not read them: seen" in shown.text
    result = commit(change, sql, shown)
    assert result["rows"][0] == {"before": {"id": 1, "status": "open", "total": 10}, "after": None}
    assert result["indirect"][0]["rows"] == [{"before": {"order_id": 1}, "after": None}] * 2


@on_postgres
def test_a_column_that_cannot_be_shown_is_not_set(tools, call, by_columns):
    with pytest.raises(ToolError, match="may not read seen in orders"):
        call(tools()[2], sql="UPDATE orders SET seen = DEFAULT")


# Through the gate


def start(team, shop, rules=""):
    team.environ |= shop.environ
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


def test_a_delete_that_a_rule_allows_is_asked_about_once_rows_have_been_read(team, shop):
    start(team, shop, '[[rules]]\ntools = ["shop_change"]\naction = "allow"')
    first, second = (("shop_change", {"sql": f"DELETE FROM orders WHERE id = {id}"}) for id in (3, 2))
    run = team.ask(Calls(first), Calls(("shop_query", {"sql": "SELECT * FROM orders"})), Calls(second))
    team.decline(run.card())
    assert run.outcomes() == ["ok", "ok", "declined"]


@on_both
def test_a_rule_that_allows_inserts_does_not_allow_an_upsert_that_overwrites(team, shop):
    rule = """[[rules]]\ntools = ["shop_change"]\nwhen = "preview.operation == 'insert'"\naction = "allow" """
    start(team, shop, rule)
    new, overwriting = (("shop_change", {"sql": UPSERT.format(row)}) for row in ("(9, 'x')", "(3, 'x')"))
    run = team.ask(Calls(new), Calls(overwriting))
    team.decline(run.card())
    assert run.outcomes() == ["ok", "declined"]
    assert shop.statuses() == ["open", "open", "paid", "x"]


@on_both
def test_a_rule_that_allows_by_the_text_does_not_allow_an_appended_statement(team, shop):
    condition = "args.sql.startsWith('UPDATE orders SET total')"
    start(team, shop, f'[[rules]]\ntools = ["shop_change"]\nwhen = "{condition}"\naction = "allow"')
    one = "UPDATE orders SET total = 0 WHERE id = 1;"
    run = team.ask(*(Calls(("shop_change", {"sql": sql})) for sql in (one, f"{one} {CLOSE}")))
    team.decline(run.card())
    assert run.outcomes() == ["ok", "declined"]


@on_both
@pytest.mark.parametrize(
    ("sql", "several"),
    [
        ("UPDATE orders SET status = 'a;b'; -- Done; really", False),
        ("UPDATE orders SET status = 'it''s;' /* ; */", False),
        ("UPDATE orders SET status = '\\'; DELETE FROM orders --'", True),
        ("UPDATE orders SET total = 0 -- '\n;DELETE FROM orders", True),
    ],
)
def test_only_a_semicolon_between_statements_makes_several(tools, sql, several):
    assert tools()[2].spec.does_several({"sql": sql}) is several


@on_both
def test_a_script_is_never_given_part_of_a_querys_rows(team, shop):
    start(team, shop)
    sql = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 1500) SELECT i FROM n"
    run = team.ask(script(f"print(call('shop_query', {{'sql': {sql!r}}}))"))
    assert run.outcomes() == ["tool_failed"]
