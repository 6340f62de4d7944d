"""A SQL change and its undo leave the tables as they were, or the undo does nothing and says why."""

from contextlib import suppress
from dataclasses import replace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from sayso import Context, PreviewChanged, ToolError
from sayso.tools.inverses import CannotUndo, Made
from sayso_testing.sql_shop import NO_SETTINGS, dry_run, on_both, on_postgres

CLOSE = "UPDATE orders SET status = 'closed' WHERE status = 'open'"


class Write:
    """A change that has been made."""

    def __init__(self, tools, call, sql):
        (_, self._query, self._change), self._call = tools, call
        self._made = Made({"sql": sql}, call(self._change, sql=sql), {}, {})

    @property
    def inverse(self):
        return self._change.undoer.inverse(self._made)

    @property
    def is_unchanged(self):
        return self._change.undoer.is_unchanged(self._made, lambda _, sent: self._call(self._query, **sent))

    def undo(self):
        self._call(self._change, **self.inverse.arguments)


@pytest.fixture
def write(tools, call):
    loaded = tools()
    return lambda sql: Write(loaded, call, sql)


SCHEMA = """
    CREATE TABLE teams (id {id} PRIMARY KEY, "the ""name" text, rank integer UNIQUE, score {real},
      data {bytes}, extra {json}, twice integer GENERATED ALWAYS AS (rank * 2) STORED);
    CREATE TABLE members (team integer REFERENCES teams (id), login text, role text,
      PRIMARY KEY (team, login));
"""
FILL = """
    DELETE FROM members;
    DELETE FROM teams;
    INSERT INTO teams (id, "the ""name", rank, score, data, extra) {overriding} VALUES
      (1001, 'a''b;', 1, 0.1, {blob}, 'null'), (1002, NULL, 2, 1e300, NULL, NULL),
      (1003, '\\x00', 3, {infinite}, NULL, '{{"n": 0.12345678901234567890123}}');
    INSERT INTO members VALUES (1001, 'ann', 'lead'), (1001, 'bob', NULL), (1002, 'ann', '')
"""
TEXTS = st.sampled_from(["NULL", "''", "'it''s; -- 100% {é}'", "'a\\\nb'", "'7'"])
IDS, LOGINS = st.integers(1001, 1004), st.sampled_from(["'ann'", "'bob'", "'o''c'"])


def statement(template, *parts):
    return st.builds(template.format, *parts)


STATEMENTS = st.one_of(
    statement('UPDATE teams SET "the ""name" = {}, score = 2.5 WHERE id <= {}', TEXTS, IDS),
    statement("UPDATE teams SET data = NULL, extra = '[1]' WHERE id >= {}", IDS),
    statement("UPDATE teams SET rank = rank + {} WHERE id >= {}", st.sampled_from([-1, 0, 10]), IDS),
    statement("INSERT INTO teams (rank) VALUES ({})", st.integers(1, 6)),
    statement("DELETE FROM members WHERE team >= {0}; DELETE FROM teams WHERE id >= {0}", IDS),
    statement("DELETE FROM members WHERE login = {}", LOGINS),
    statement("INSERT INTO members SELECT id, {}, {} FROM teams WHERE id <> {} ON CONFLICT (team, login) "
              "DO UPDATE SET role = excluded.role", LOGINS, TEXTS, IDS),
)  # fmt: skip


@on_both
def test_any_change_and_its_undo_leave_the_tables_as_they_were(load, call, shop):
    """With no settings. Each is first tried as for its card, and commits only as it was shown."""
    loaded = load(NO_SETTINGS, **shop.environ).tools()
    tools, shown = [loaded[f"shop_{name}"] for name in ("tables", "query", "change")], []

    def as_approved(tool, sql):
        if not tool.trial:
            return call(tool, sql=sql)
        context, before = Context("run-1", "U0ANN", "key-1"), contents()
        with suppress(ToolError):
            context = replace(context, preview=tool.trial({"sql": sql}, context).facts)
            shown.append(sql)
        assert contents() == before
        try:
            return tool.invoke({"sql": sql}, context)
        except PreviewChanged:
            pytest.fail(f"It did not come out as it was shown: {sql}")

    types = {"id": "integer", "real": "real", "bytes": "blob", "json": "text"}
    values = {"overriding": "", "blob": "X'00ff'", "infinite": "9e999"}
    if not shop.is_sqlite:
        types = {
            "id": "int GENERATED ALWAYS AS IDENTITY",
            "real": "float8",
            "bytes": "bytea",
            "json": "jsonb",
        }
        values = {"overriding": "OVERRIDING SYSTEM VALUE", "blob": "'\\x00ff'", "infinite": "'Infinity'"}
    undone = []

    def run(script):
        for each in filter(str.strip, script.split(";\n")):
            shop.run(each)

    def contents():
        queries = [
            "SELECT *, CAST(extra AS text) FROM teams ORDER BY 1",
            "SELECT * FROM members ORDER BY 1, 2",
        ]
        return repr([shop.run(each).fetchall() for each in queries])

    @settings(max_examples=50, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
    @given(st.lists(STATEMENTS, min_size=1, max_size=4))
    def holds(statements):
        run(FILL.format(**values))
        before = contents()
        try:
            made = Write(tools, as_approved, ";".join(statements))
        except ToolError:  # It broke a constraint.
            return
        if made.inverse:
            assert made.is_unchanged
            made.undo()
            assert not made.is_unchanged
            undone.append(statements)
        assert contents() == before

    run(SCHEMA.format(**types))
    holds()
    assert len(undone) > 25
    assert len(shown) > 50


@on_both
@pytest.mark.parametrize(
    ("sql", "since"),
    [
        (CLOSE, "UPDATE orders SET status = 'paid' WHERE id = 2"),
        (CLOSE, "DELETE FROM orders WHERE id = 2"),
        ("INSERT INTO orders (id, status) VALUES (9, 'new')", "UPDATE orders SET total = 1 WHERE id = 9"),
        ("DELETE FROM orders WHERE id > 1", "INSERT INTO orders (id, status) VALUES (3, 'other')"),
    ],
)
def test_nothing_is_undone_if_a_row_has_changed_since(write, shop, sql, since):
    made = write(sql)
    shop.run(since)
    left = shop.contents()
    assert not made.is_unchanged
    with pytest.raises(ToolError):
        made.undo()
    assert shop.contents() == left


@on_both
def test_an_undo_never_writes_a_mask_into_a_table(write, shop):
    shop.run("ALTER TABLE orders ADD api_key text DEFAULT 'example-value'")
    before = shop.contents()
    made = write(f"{CLOSE}; INSERT INTO orders (id, status) VALUES (9, 'new')")
    assert made.is_unchanged
    made.undo()
    assert (made.is_unchanged, shop.contents()) == (False, before)
    for sql in ("UPDATE orders SET api_key = 'other' WHERE id = 2", "DELETE FROM orders WHERE id = 3"):
        with pytest.raises(CannotUndo, match="api_key, which is secret"):
            write(sql).undo()


@on_both
def test_the_digest_in_an_undo_confirms_no_guess_at_a_secret_column(write, shop):
    shop.run("ALTER TABLE orders ADD api_key text DEFAULT '1234'")
    (first := write(CLOSE)).undo()
    shop.run("UPDATE orders SET api_key = '5678'")
    assert write(CLOSE).inverse.arguments == first.inverse.arguments


@on_both
def test_a_new_row_is_not_deleted_if_its_secret_column_has_changed_since(write, shop):
    shop.run("ALTER TABLE orders ADD api_key text DEFAULT 'example-value'")
    made = write("INSERT INTO orders (id, status) VALUES (9, 'new')")
    shop.run("UPDATE orders SET api_key = 'other'")
    left = shop.contents()
    with pytest.raises(ToolError, match="have changed since"):
        made.undo()
    assert shop.contents() == left


@on_both
def test_a_mask_that_is_copied_from_a_result_is_not_written(write, shop):
    shop.run("ALTER TABLE orders ADD api_key text DEFAULT 'example-value'")
    before = shop.contents()
    with pytest.raises(ToolError, match="only stands for the value of api_key"):
        write("UPDATE orders SET api_key = '[secret]'")
    assert shop.contents() == before


@on_both
def test_an_undo_deletes_nothing_that_has_come_to_depend_on_its_row(write, shop):
    made = write("INSERT INTO orders (id, status) VALUES (9, 'new')")
    shop.run("INSERT INTO lines VALUES (9, 'pen')")
    with pytest.raises(ToolError, match="a foreign key or trigger would change more"):
        made.undo()
    assert (9, "pen") in shop.contents()[1]


@on_both
def test_a_row_that_the_change_left_as_it_was_is_left_alone(write, shop):
    made = write("UPDATE orders SET status = 'paid'")
    shop.run("UPDATE orders SET status = 'refunded' WHERE id = 3")
    assert made.is_unchanged
    made.undo()
    assert shop.statuses() == ["open", "open", "refunded"]


@on_both
def test_a_time_that_a_trigger_keeps_does_not_stand_in_the_way(write, shop):
    now = "strftime('%Y-%m-%d %H:%M:%f', 'now') || random()" if shop.is_sqlite else "clock_timestamp()"
    shop.add_trigger("UPDATE OF status", f"UPDATE orders SET seen = {now} WHERE id = new.id")
    first, second = write(CLOSE), write("UPDATE orders SET status = 'void' WHERE id = 1")
    assert first.inverse.things & second.inverse.things
    second.undo()
    first.undo()
    assert shop.statuses() == ["open", "open", "paid"]


@on_both
def test_a_cascade_cannot_be_undone_as_its_dry_run_says(write, tools):
    sql = "DELETE FROM orders WHERE id = 1"
    why = dry_run(tools()[2], sql).facts["no_undo"]
    assert why == "a foreign key or a trigger changes other rows too"
    with pytest.raises(CannotUndo, match=why):
        write(sql).undo()


@on_both
def test_a_count_that_a_trigger_keeps_cannot_be_undone(write, shop):
    shop.add_trigger("UPDATE OF status", "UPDATE orders SET total = total + 1 WHERE id = new.id")
    with pytest.raises(CannotUndo, match="also changes total"):
        write(CLOSE).undo()


@on_postgres
def test_a_table_with_no_key_cannot_be_undone(write):
    with pytest.raises(CannotUndo, match="prices has no primary key"):
        write("DELETE FROM prices").undo()


@on_postgres
def test_a_delete_of_withheld_columns_cannot_be_undone(write, shop):
    shop.run(f"REVOKE SELECT ON orders FROM {shop.writer}; GRANT SELECT (id) ON orders TO {shop.writer}")
    with pytest.raises(CannotUndo, match="may not read every column"):
        write("DELETE FROM orders WHERE id = 3").undo()


def test_a_table_with_no_key_is_restored_by_its_rowid_on_sqlite(write, shop):
    before = shop.contents()
    write("UPDATE lines SET item = 'x'; DELETE FROM lines WHERE rowid = 1").undo()
    assert shop.contents() == before


def test_an_undo_that_would_be_too_long_says_so(write, shop):
    shop.run("UPDATE orders SET seen = hex(zeroblob(20000))")
    with pytest.raises(CannotUndo, match="32,000 characters"):
        write("DELETE FROM orders WHERE id = 3").undo()


@pytest.mark.parametrize("token", ["example-token-123", "example'token-123"])
def test_a_scrubbed_credential_is_never_written_back(tools, call, shop, token):
    shop.run("UPDATE orders SET seen = ?", [token])
    made = Write(tools(SHOP_TOKEN=token), call, "UPDATE orders SET seen = ''")
    with pytest.raises(CannotUndo, match="holds a credential"):
        made.undo()
