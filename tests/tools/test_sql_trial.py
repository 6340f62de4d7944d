"""With no settings, a change is tried only where that leaves no trace and shows what a query could."""

import pytest

from sayso import Context, ToolError
from sayso_testing.sql_shop import NO_SETTINGS, commit, on_both, on_postgres

CLOSE = "UPDATE orders SET status = 'closed' WHERE id = 1"
NOISY = """
    CREATE SEQUENCE noise; GRANT ALL ON SEQUENCE noise TO PUBLIC;
    CREATE FUNCTION really() RETURNS int LANGUAGE sql AS $$SELECT nextval('noise')::int$$;
    CREATE FUNCTION noisy(int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$BEGIN RETURN really(); END$$;
    CREATE FUNCTION fire() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN PERFORM really(); RETURN NULL; END$$;
"""


@pytest.fixture
def change(load, shop):
    return load(NO_SETTINGS, **shop.environ).tools()["shop_change"]


def trial(change, sql):
    return change.trial({"sql": sql}, Context("run-1", "U0ANN", "key-1"))


def sequences(shop):
    table = "sqlite_master" if shop.is_sqlite else "pg_sequences"
    return shop.run(f"SELECT * FROM {table} ORDER BY 2").fetchall()


@on_both
@pytest.mark.parametrize(
    ("sql", "line"),
    [
        (CLOSE, 'status: "open" → "closed"'),
        ("UPDATE orders SET seen = current_timestamp WHERE id = 2", "(generated)"),
        ("DELETE FROM orders WHERE id = 1", "Also deletes 2 rows in lines."),
        ("INSERT INTO orders (status) VALUES ('a; (b)'), ('it''s 100%')", "Inserts 2 rows in orders."),
        ("INSERT INTO orders (status) VALUES ('a'); INSERT INTO orders (status) VALUES ('b')", "2 rows"),
        ("INSERT INTO orders (status, total) SELECT 'new', total FROM prices", "total: 5"),
        (
            "WITH p AS (SELECT 7 AS n) INSERT INTO orders AS o (status, total) SELECT 'a', n FROM p",
            "total: 7",
        ),
        ("INSERT INTO orders VALUES (9, 'new', 1, 'x')", "id: 9"),
        (
            "INSERT INTO orders (id, status) VALUES (1, 'x') ON CONFLICT (id) DO UPDATE SET status = 'y'",
            '"open" → "y"',
        ),
    ],
)
def test_an_ordinary_change_is_shown_without_a_trace_and_commits_as_shown(change, shop, sql, line):
    before = shop.contents(), sequences(shop)
    shown = trial(change, sql)
    assert line in shown.text
    assert (shop.contents(), sequences(shop)) == before
    assert commit(change, sql, shown)["count"] == shown.facts["rows"]


@on_postgres
@pytest.mark.parametrize("values", ["(n) VALUES (5)", "VALUES (DEFAULT, 5)"])
def test_a_new_id_is_not_used_up(change, shop, values):
    shop.run("CREATE TABLE tags (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, n int)")
    shown = trial(change, sql := f"INSERT INTO tags {values}")
    assert "id: (the next number)" in shown.text
    assert commit(change, sql, shown)["rows"][0]["after"] == {"id": 1, "n": 5}


@on_postgres
@pytest.mark.parametrize(
    ("setup", "sql", "why"),
    [
        ("", "UPDATE orders SET total = noisy(1)", "calls noisy"),
        ("", 'UPDATE orders SET total = public."noisy" /* */ (1)', "calls noisy"),
        ("", "UPDATE orders SET total = (id).noisy", "calls noisy"),
        ("", "UPDATE orders SET total = nextval('noise')", "calls nextval"),
        ("", "UPDATE orders SET seen = pg_sleep(1)::text", "calls pg_sleep"),
        ("", "UPDATE orders SET seen = (SELECT max(query) FROM pg_stat_activity)", "names pg_stat_activity"),
        ("CREATE OPERATOR ~ (rightarg = int, function = noisy)", "UPDATE orders SET total = ~ id", "calls ~"),
        ("CREATE TRIGGER t AFTER UPDATE ON orders EXECUTE FUNCTION fire()", CLOSE, "orders has a trigger"),
        (
            "CREATE TRIGGER t AFTER DELETE ON lines EXECUTE FUNCTION fire()",
            "DELETE FROM orders",
            "lines has a trigger",
        ),
        ("CREATE RULE r AS ON UPDATE TO orders DO ALSO SELECT really()", CLOSE, "orders has a trigger"),
        ("ALTER TABLE orders ADD CHECK (noisy(id) > 0)", CLOSE, "The table orders calls noisy"),
        ("CREATE DOMAIN d int CHECK (noisy(VALUE) > 0)", "UPDATE orders SET total = 1::d", "A domain calls"),
        (
            "ALTER TABLE prices ADD n int DEFAULT really()",
            "INSERT INTO prices VALUES (1)",
            "default calls really",
        ),
        (
            "CREATE VIEW v AS SELECT nextval('noise') AS n",
            "UPDATE orders SET total = n FROM v",
            "v is not a plain table",
        ),
        ("", "UPDATE orders SET id = DEFAULT", "use up an id"),
        ("", "INSERT INTO orders (status) SELECT 'a' UNION SELECT 'b'", "use up an id"),
        ("ALTER TABLE prices ADD n serial", "INSERT INTO prices SELECT * FROM (SELECT 1) AS s", "not name"),
        (
            "",
            "INSERT INTO orders (status) VALUES ('a'); INSERT INTO lines SELECT max(id) FROM orders",
            "id of a new row",
        ),
    ],
)
def test_nothing_that_could_outlive_the_rollback_is_run(change, shop, setup, sql, why):
    shop.run(NOISY + setup)
    before = sequences(shop)
    with pytest.raises(ToolError, match=why):
        trial(change, sql)
    assert sequences(shop) == before


@on_postgres
def test_a_trigger_that_the_statement_would_not_fire_is_no_obstacle(change, shop):
    shop.run(NOISY + "CREATE TRIGGER t AFTER DELETE ON orders EXECUTE FUNCTION fire()")
    shop.run("CREATE TRIGGER t AFTER DELETE ON lines EXECUTE FUNCTION fire()")
    assert "Updates 1 row" in trial(change, CLOSE).text


@on_postgres
@pytest.mark.parametrize(
    ("hide", "sql"),
    [
        ("REVOKE SELECT ON orders FROM {0}; GRANT SELECT (id, status) ON orders TO {0}", CLOSE),
        ("REVOKE SELECT ON lines FROM {0}", "DELETE FROM orders"),
        ("REVOKE SELECT ON lines FROM {0}", "UPDATE orders SET total = (SELECT max(item) FROM lines)::int"),
        ("ALTER TABLE orders ENABLE ROW LEVEL SECURITY", CLOSE),
    ],
)
def test_nothing_is_shown_that_the_read_role_may_not_see(change, shop, hide, sql):
    shop.run(hide.format(shop.reader))
    with pytest.raises(ToolError, match="read role may not see all"):
        trial(change, sql)


def test_nothing_is_shown_if_queries_read_another_file(load, shop):
    change = load(NO_SETTINGS, **shop.environ | {"SHOP": "sqlite:///copy.db"}).tools()["shop_change"]
    with pytest.raises(ToolError, match="another database"):
        trial(change, CLOSE)


@on_postgres
def test_a_superuser_makes_no_trial(load, shop):
    change = load(NO_SETTINGS, **shop.environ | {"SHOP_WRITE": shop.url}).tools()["shop_change"]
    with pytest.raises(ToolError, match="its role can act as"):
        trial(change, CLOSE)


@on_postgres
def test_a_trial_gives_way_to_a_lock(change, shop):
    shop.run("BEGIN; SELECT FROM orders FOR UPDATE")
    with pytest.raises(ToolError, match="lock timeout"):
        trial(change, CLOSE)
    shop.run("ROLLBACK")


@on_both
def test_a_trial_holds_its_locks_only_briefly(change, shop, monkeypatch):
    monkeypatch.setattr(f"sayso.tools.sql.{'sqlite' if shop.is_sqlite else 'postgres'}.TRIAL_SECONDS", 0.3)
    endless = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT count(*) FROM n"
    with pytest.raises(ToolError, match=r"timeout of 0\.3 s|statement timeout"):
        trial(change, f"UPDATE orders SET total = ({endless})")


@on_both
def test_a_change_that_could_never_commit_as_shown_is_not_shown(change):
    with pytest.raises(ToolError, match="seen would be different"):
        trial(change, "UPDATE orders SET seen = status || current_timestamp")
