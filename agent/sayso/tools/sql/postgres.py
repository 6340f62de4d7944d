"""PostgreSQL. Every statement of a caller's goes by the extended protocol, which takes only one."""

import json
import re
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any

import psycopg
from psycopg import errors
from psycopg.rows import dict_row, kwargs_row
from psycopg.sql import SQL, Composable, Identifier

from sayso import ToolError
from sayso.base.canonical import encode
from sayso.tools.sql.changes import OPERATIONS, Change, NetRows, Operation, Row, TableChange, Values
from sayso.tools.sql.database import (
    MAX_BYTES,
    TRIAL_SECONDS,
    Conflict,
    Database,
    Table,
    TooManyRows,
    Use,
    check_repeatable,
    named,
    quoted,
    too_large,
)
from sayso.tools.sql.generators import default_is_generator
from sayso.tools.sql.postgres_trial import Trial
from sayso.tools.sql.postgres_triggers import always_stamped
from sayso.tools.sql.postgres_versions import Connection, Versions, listed, stop_at
from sayso.tools.sql.statement import (
    ONE_CHANGE,
    Statement,
    bare,
    gravest_verb,
    naming_statement,
    statements_in,
)

Counts = Counter[tuple[str, int, Operation]]
"""Rows, by table, partition and operation."""

# PostgreSQL 15 lets set_config reset a transaction to read-write, and what setval then does is never rolled
# back. The others are the built-in ways to call it without writing its name.
_LIFTS_READ_ONLY = re.compile(r'\b(set_config\b|query_to_xml|ts_stat\b|ts_rewrite\b)|u&"', re.IGNORECASE)
_SETS_A_SEQUENCE = re.compile(rf"\bsetval\b|{_LIFTS_READ_ONLY.pattern}", re.IGNORECASE)
_LIMITS = "SET LOCAL statement_timeout = {}; SET LOCAL idle_in_transaction_session_timeout = {}"
# Far below deadlock_timeout, so that in a deadlock it is the trial that ends, and not someone's real work.
_GIVE_WAY = "SET LOCAL lock_timeout = 200"
_USERS_TABLES = """
    pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace AND n.nspname !~ '^(pg_|information_schema$)'
    WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND NOT c.relispartition
      AND has_schema_privilege(n.oid, 'USAGE')"""
_TABLES = f"""
    SELECT c.oid::regclass::text AS name,
      (SELECT json_object_agg(attname, format_type(atttypid, atttypmod)
                || CASE WHEN attnotnull THEN ' NOT NULL' ELSE '' END
                || CASE WHEN attgenerated <> '' THEN ' GENERATED'
                        WHEN attidentity = 'a' THEN ' GENERATED ALWAYS AS IDENTITY'
                        ELSE '' END ORDER BY attnum)
       FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped
         AND has_column_privilege(c.oid, attnum, 'SELECT')) AS columns,
      ARRAY(SELECT pg_get_constraintdef(oid) FROM pg_constraint
            WHERE conrelid = c.oid AND contype IN ('p', 'f') ORDER BY contype DESC, conname) AS keys
    FROM {_USERS_TABLES} AND has_any_column_privilege(c.oid, 'SELECT') ORDER BY 1"""
# What a role does with these is done at once, in a read-only transaction too, and no rollback undoes it.
_POWERS = """
    SELECT 'act as ' || rolname AS way FROM pg_roles WHERE pg_has_role(oid, 'MEMBER') AND (
      rolsuper OR rolreplication
      OR rolname IN ('pg_write_server_files', 'pg_execute_server_program', 'pg_signal_backend'))
    UNION
    SELECT 'call ' || proname FROM pg_proc
    WHERE proacl IS NOT NULL AND pronamespace = 'pg_catalog'::regnamespace AND provolatile = 'v'
      AND proname !~ '^pg_(ls_|read_|get_|show_|stat_(file|get_|have_)|current_|hba_|ident_|config)'
      AND has_function_privilege(oid, 'EXECUTE')
    ORDER BY 1"""
_WRITABLE = f"""
    SELECT 'write to ' || c.oid::regclass AS way FROM {_USERS_TABLES} AND (
      has_table_privilege(c.oid, 'DELETE, TRUNCATE') OR has_any_column_privilege(c.oid, 'INSERT, UPDATE'))
    ORDER BY 1"""
_TOO_MUCH: dict[Use, tuple[list[str], str]] = {
    "query": ([_POWERS, _WRITABLE], "Give read_url_env a role that may only SELECT."),
    "dry run": ([_POWERS], "Give write_url_env a role that may only read and change tables."),
    "change": ([], ""),
}
"""For each use, what its role must not be able to do, and the remedy. A change has been approved."""
_WAYS_NAMED = 3
_SYSTEM_COLUMNS = "A grant by columns must include ctid, xmin, xmax and tableoid."
_COLUMNS = """
    SELECT attrelid::regclass::text AS table, attname AS name, attidentity <> '' AS is_identity,
      attgenerated <> '' AS is_computed, has_column_privilege(attrelid, attnum, 'SELECT') AS is_readable,
      (SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef
       WHERE adrelid = attrelid AND adnum = attnum) AS default,
      EXISTS (SELECT FROM pg_constraint WHERE conrelid = attrelid AND contype = 'p' AND attnum = ANY (conkey))
        AS is_key
    FROM pg_attribute WHERE attrelid = %s::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum"""
_SAME_TABLE = "SELECT true WHERE %s::regclass = %s::regclass"
_COUNTS = """
    SELECT coalesce(pg_partition_root(relid), relid)::regclass::text AS table, relid::bigint AS partition,
           n_tup_ins AS insert, n_tup_upd AS update, n_tup_del AS delete
    FROM pg_stat_xact_user_tables WHERE n_tup_ins + n_tup_upd + n_tup_del > 0 AND schemaname !~ '^pg_temp'"""
_IS_COUNTING = "SELECT true WHERE current_setting('track_counts')::boolean"
_TRUNCATED_OR_ALTERED = """
    SELECT relation::regclass::text AS table FROM pg_locks LEFT JOIN pg_class ON oid = relation
    WHERE pid = pg_backend_pid() AND locktype = 'relation' AND mode = 'AccessExclusiveLock'
      AND relpersistence <> 't' ORDER BY 1"""
# The server withholds what is past the limit on size, so a huge value never reaches the worker.
_BOUNDED = """
    SELECT CASE WHEN sum(octet_length(json)) OVER (ROWS UNBOUNDED PRECEDING) <= {bytes} THEN json END AS json
      {beside}
    FROM ({rows} LIMIT {most}) AS limited (json)"""
_QUERY = "SELECT to_json(query.*)::text FROM (\n{}\n) AS query"
_CHANGE = "WITH sayso_changed AS (\n{statement}\nRETURNING {columns}) {rows}"
_CHANGED_ROWS = (
    "SELECT json_build_array({before}, {after})::text, {texts} AS texts FROM sayso_changed AS changed"
)
_TOO_MANY = "sayso_too_many_rows"
# LIMIT does not stop a write, which would go on to lock every row. The failing cast does.
_TEXTS_AND_STOP = f""",
    CASE WHEN sum(octet_length(texts::text)) OVER (ROWS UNBOUNDED PRECEDING) <= {MAX_BYTES} THEN texts END
      AS texts,
    CASE WHEN count(*) OVER (ROWS UNBOUNDED PRECEDING) > {{most}}
      THEN ('{_TOO_MANY}' || count(*) OVER (ROWS UNBOUNDED PRECEDING))::int END AS stop"""
# The rest of a statement sees a table as it was before the statement.
_AS_IT_WAS = "(SELECT to_json(was.*) FROM (SELECT {columns} FROM {table} AS earlier WHERE {same_key}) AS was)"
_TEXTS_AS_THEY_WERE = "(SELECT {texts} FROM {table} AS earlier WHERE {same_key})"


@dataclass(frozen=True)
class Postgres:
    url: str = field(repr=False)
    timeout: float
    max_rows: int

    def tables(self) -> list[Table]:
        with self._transaction(read_only=True) as connection:
            return connection.cursor(row_factory=kwargs_row(Table)).execute(_TABLES).fetchall()

    def check_role(self, use: Use) -> None:
        with self._transaction(read_only=True) as connection:
            _check_role(connection, use)

    def query(self, sql: str) -> list[Values]:
        """A cursor takes only a query, so this also rules out COPY, DO and SET."""
        if found := _LIFTS_READ_ONLY.search(sql):
            raise ToolError(f"A query cannot hold {found[0]}, which could switch read-only off.")
        with self._transaction(read_only=True) as connection:
            _check_role(connection, "query")
            try:
                with connection.transaction(force_rollback=True), connection.cursor("sayso") as cursor:
                    cursor.execute(self._bounded(SQL(_QUERY).format(SQL(bare(sql, "postgres")))))
                    return [_parsed(row["json"]) for row in cursor.fetchmany(self.max_rows + 1)]
            except errors.SyntaxError as error:
                raise ToolError(f"{_words(error)} Give one SELECT.") from None
            finally:
                if not connection.broken:  # Behind a pooler, the session outlives this connection.
                    connection.execute("SELECT pg_advisory_unlock_all()")

    @contextmanager
    def changing(self, sql: str, *, commit: bool) -> Iterator[Change]:
        statements = _statements(sql)
        with self._transaction(read_only=False) as connection:
            _check_role(connection, "change" if commit else "dry run")
            yield self._change(connection, statements)
            if commit:
                _commit(connection)

    def trial(self, sql: str, reader: Database) -> Change:
        if not isinstance(reader, Postgres):
            raise ToolError("Queries read another database than the one that it changes.")
        statements, brief = _statements(sql), replace(self, timeout=min(self.timeout, TRIAL_SECONDS))
        with reader._transaction(read_only=True) as reading, brief._transaction(read_only=False) as writing:
            _check_role(writing, "dry run")
            writing.execute(_GIVE_WAY)
            return brief._change(writing, statements, Trial(writing, reading))

    @contextmanager
    def _transaction(self, *, read_only: bool) -> Iterator[Connection]:
        """Closing rolls back, and drops whatever else the session took, such as an advisory lock."""
        options: Any = {"connect_timeout": 5, "client_encoding": "utf8", "fallback_application_name": "sayso"}
        with _explained():
            opened = psycopg.connect(self.url, row_factory=dict_row, prepare_threshold=None, **options)
            with closing(opened) as connection:
                connection.read_only = read_only
                # A row that changes after the snapshot is then an error, and is never overwritten.
                connection.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
                milliseconds = round(self.timeout * 1000)
                connection.execute(SQL(_LIMITS).format(milliseconds, milliseconds + 30_000))
                yield connection

    def _bounded(self, rows: Composable, beside: str = "") -> Any:
        return SQL(_BOUNDED).format(bytes=MAX_BYTES, beside=SQL(beside), rows=rows, most=self.max_rows + 1)

    def _change(
        self, connection: Connection, statements: list[Statement], trial: Trial | None = None
    ) -> Change:
        if not connection.execute(_IS_COUNTING).fetchall():
            raise ToolError("Switch track_counts on in PostgreSQL. Without it, changed rows could be missed.")
        earlier = _counts(connection)  # Behind a pooler, the session has a past.
        deadline, room, rows_left = time.monotonic() + self.timeout, MAX_BYTES, self.max_rows
        direct: list[TableChange] = []
        for number, statement in enumerate(statements, 1):
            with naming_statement(number, len(statements)), _explained():
                stop_at(connection, deadline)
                if trial:
                    changed = self._try(connection, statement, trial, self.max_rows - rows_left)
                else:
                    changed = self._run(connection, statement)
                direct.append(changed)
            if (rows_left := rows_left - len(changed.rows)) < 0:
                raise TooManyRows(self.max_rows)
            if (room := room - sum(len(encode([row.before, row.after])) for row in changed.rows)) < 0:
                raise too_large()
        connection.execute("SET CONSTRAINTS ALL IMMEDIATE")
        if altered := connection.execute(_TRUNCATED_OR_ALTERED).fetchone():
            raise ToolError(f"It would truncate or alter {altered['table']}, which cannot be shown as rows.")
        others = self._changed_indirectly(connection, direct, _counts(connection) - earlier)
        targets = [
            _with_assignments(others.pop(table.name), table) if table.name in others else table
            for table in _by_table(direct)
        ]
        return Change(targets, list(others.values()), gravest_verb(statements), direct)

    def _try(
        self, connection: Connection, statement: Statement, trial: Trial, rows_so_far: int
    ) -> TableChange:
        harmless, stand_ins = trial.harmless(statement, rows_so_far)
        changed = self._run(connection, statement, harmless)
        check_repeatable(statement, changed.columns)
        return replace(changed, stand_ins=stand_ins)

    def _run(
        self, connection: Connection, statement: Statement, sent: Statement | None = None
    ) -> TableChange:
        """The rows that the statement itself returns. `sent` is run in its place."""
        sent = sent or statement
        plan = _plan(connection, sent)
        operation, target = plan["Operation"].lower(), Identifier(plan["Schema"], plan["Relation Name"])
        changed = _unchanged(connection, target.as_string(connection))
        table, key = changed.name, changed.key
        is_identity = {each["name"]: each["is_identity"] for each in connection.execute(_COLUMNS, [table])}
        assigned = statement.assigned([*is_identity], filter(is_identity.get, is_identity))
        written = {*assigned["insert"], *statement.updated_columns}
        if unseen := [name for name in changed.withheld if name.lower() in written or not changed.columns]:
            raise ToolError(f"The role may not read {', '.join(unseen)} in {table}, so it cannot be shown.")
        # The plan names the table behind a view, and RETURNING would take that name for any other source's.
        if not connection.execute(_SAME_TABLE, [statement.table, table]).fetchall():
            raise ToolError(f"Change the table {table} itself, and not a view of it.")
        returned: Composable = SQL("to_json(changed.*)")
        before, after = (returned, SQL("NULL")) if operation == "delete" else (SQL("NULL"), returned)
        texts = _as_texts(changed.columns if operation == "delete" else [], "changed")
        if operation == "update" or plan.get("Conflict Resolution") == "UPDATE":
            if not key or statement.updated_columns & {column.lower() for column in key}:
                raise _cannot_pair(table)
            same = (SQL("earlier.{0} = changed.{0}").format(Identifier(column)) for column in key)
            found = {"table": target, "same_key": SQL(" AND ").join(same)}
            before = SQL(_AS_IT_WAS).format(columns=listed(changed.columns, "earlier"), **found)
            texts = SQL(_TEXTS_AS_THEY_WERE).format(texts=_as_texts(changed.columns, "earlier"), **found)
        changed_rows = SQL(_CHANGED_ROWS).format(before=before, after=after, texts=texts)
        selection = self._bounded(changed_rows, _TEXTS_AND_STOP.format(most=self.max_rows))
        whole = SQL(_CHANGE).format(
            statement=SQL(sent.text), columns=listed(changed.columns, plan["Alias"]), rows=selection
        )
        try:
            returned_rows = connection.execute(whole, binary=True)
        except errors.InvalidTextRepresentation as error:
            raise TooManyRows(self.max_rows) if _TOO_MANY in str(error) else error from None
        rows = [_row(changed, row["json"], row["texts"]) for row in returned_rows]
        if operation == "update" and any(row.before is None for row in rows):
            raise _cannot_pair(table)
        changed.rows = [replace(row, assigned=assigned.get(row.operation, {})) for row in rows]
        changed.updated = statement.updated_columns
        for each in statement.operations:
            changed.leave_to_trigger(always_stamped(connection, table, each), each)
        return changed

    def _changed_indirectly(
        self, connection: Connection, direct: list[TableChange], counts: Counts
    ) -> dict[str, TableChange]:
        """All that changed in each table where more did than the statements themselves returned."""
        totals: Counter[tuple[str, Operation]] = Counter()
        for (table, _, operation), rows in counts.items():
            totals[table, operation] += rows
        returned = Counter((table.name, row.operation) for table in direct for row in table.rows)
        indirect = totals - returned
        if returned.total() + indirect.total() > self.max_rows:
            raise TooManyRows(self.max_rows)
        tables = {table: _unchanged(connection, table) for table, _ in indirect}
        if not tables:
            return {}
        with self._transaction(read_only=True) as other:
            versions = Versions(connection, other, self.timeout)
            for name, changed in tables.items():
                done = {(part, operation) for each, part, operation in counts if each == name}
                try:
                    old, new = versions.changed(changed, done)
                except (errors.InsufficientPrivilege, errors.QueryCanceled) as error:
                    why = f"It also changes {name}, whose rows must be read to be shown: {_words(error)}"
                    raise ToolError(f"{why} {_SYSTEM_COLUMNS}" if changed.withheld else why) from None
                changed.rows = _paired(map(_parsed, old), map(_parsed, new), changed.key)
        return tables


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except errors.SerializationFailure:
        raise Conflict("Someone else changed one of the rows at the same moment.") from None
    except psycopg.Error as error:
        raise ToolError(_words(error)) from None


def _statements(sql: str) -> list[Statement]:
    if found := _SETS_A_SEQUENCE.search(sql):
        raise ToolError(f"A change cannot hold {found[0]}, which could do what no rollback undoes.")
    return statements_in(sql, "postgres")


def _check_role(connection: Connection, use: Use) -> None:
    """A role is refused and not dropped, since any function that runs SQL from text could take it back."""
    queries, remedy = _TOO_MUCH[use]
    if ways := [row["way"] for query in queries for row in connection.execute(query)]:
        more = f", and {len(ways) - _WAYS_NAMED} more" if len(ways) > _WAYS_NAMED else ""
        raise ToolError(
            f"A {use} needs no approval, and its role can {', '.join(ways[:_WAYS_NAMED])}{more}. {remedy}"
        )


def _unchanged(connection: Connection, table: str) -> TableChange:
    """The table's columns and key, with no rows yet."""
    columns = connection.execute(_COLUMNS, [table]).fetchall()
    generated = [c for c in columns if c["is_identity"] or default_is_generator(c["default"], "postgres")]
    key = [each for each in columns if each["is_key"]]
    return TableChange(
        name=columns[0]["table"],
        columns=[each["name"] for each in columns if each["is_readable"]],
        key=[each["name"] for each in key] if all(each["is_readable"] for each in key) else [],
        generated_defaults={each["name"] for each in generated},
        computed={each["name"] for each in columns if each["is_computed"]},
        withheld=[each["name"] for each in columns if not each["is_readable"]],
    )


def _as_texts(columns: list[str], alias: str) -> Composable:
    """A value of any type can be written back from its text."""
    texts = (SQL("{}::text").format(Identifier(alias, column)) for column in columns)
    return SQL("ARRAY[{}]::text[]").format(SQL(", ").join(texts))


def _row(table: TableChange, sides: str | None, old_texts: list[str | None] | None) -> Row:
    before, after = _parsed(sides)
    old = ("NULL" if text is None else quoted(text, "'") for text in old_texts or ())
    key = {column: quoted(str(after[column]), "'") for column in table.key if after}
    return Row(before, after, {}, dict(zip(table.columns, old, strict=False)), key)


def _by_table(direct: list[TableChange]) -> list[TableChange]:
    """What the statements did between them to each table."""
    tables = {table.name: (table, NetRows()) for table in direct}
    for table in direct:
        for row in table.rows:
            tables[table.name][1].add(row)
    return [replace(table, rows=list(rows)) for table, rows in tables.values()]


def _with_assignments(found: TableChange, direct: TableChange) -> TableChange:
    """Marks the rows that a scan found with what the statements set in them.

    Rows with no key to tell them apart, or that no statement returned, get the strictest of the table's.
    """

    def key_of(row: Row) -> str:
        return encode([(row.after or {}).get(column) for column in found.key])

    by_key: defaultdict[str, dict[str, bool]] = defaultdict(dict)
    strictest: dict[str, bool] = {}
    for row in direct.rows:
        for column, by_generator in row.assigned.items():
            strictest[column] = strictest.get(column, True) and by_generator
            if found.key:
                by_key[key_of(row)][column] = by_generator
    rows = [replace(row, assigned=by_key.get(key_of(row), strictest)) for row in found.rows]
    return replace(found, rows=rows, stand_ins=direct.stand_ins)


def _paired(old: Iterable[Values], new: Iterable[Values], key: list[str]) -> list[Row]:
    """Without a key, an updated row can only be shown as one deleted and one inserted."""
    if not key:
        return [*(Row(values, None) for values in old), *(Row(None, values) for values in new)]
    before, after = ({encode([row[column] for column in key]): row for row in rows} for rows in (old, new))
    return [Row(before.get(each), after.get(each)) for each in before | after]


def _plan(connection: Connection, statement: Statement) -> Values:
    """Has the server confirm that this is one statement, which writes to one table."""
    explain = SQL("EXPLAIN (VERBOSE, FORMAT JSON)\n{}").format(SQL(statement.text))
    plans = connection.execute(explain, binary=True).fetchall()[0]["QUERY PLAN"]
    top: Values = plans[0]["Plan"] if len(plans) == 1 and isinstance(plans[0], dict) else {}
    if top.get("Operation", "").lower() not in OPERATIONS or _writes_in(top) != 1:
        raise ToolError(ONE_CHANGE)
    return top


def _writes_in(plan: Values) -> int:
    return int(plan["Node Type"] == "ModifyTable") + sum(map(_writes_in, plan.get("Plans", [])))


def _counts(connection: Connection) -> Counts:
    counts: Counts = Counter()
    for row in connection.execute(_COUNTS):
        counts.update({(row["table"], row["partition"], each): row[each] for each in OPERATIONS})
    return counts


def _cannot_pair(table: str) -> ToolError:
    return ToolError(
        f"Rows are shown before and after by their primary key, so {table} needs one that the role may read, "
        "and an update must leave it alone. Insert the new rows and delete the old ones instead."
    )


def _commit(connection: Connection) -> None:
    try:
        connection.commit()
    except psycopg.Error as error:
        if connection.broken:
            raise ConnectionError(f"The connection broke during the commit: {_words(error)}") from None
        raise


def _parsed(text: str | None) -> Any:
    if text is None:
        raise too_large()
    return json.loads(text, object_pairs_hook=named, parse_float=_number)


def _number(text: str) -> float | str:
    """Text where a float would lose digits."""
    return number if Decimal(repr(number := float(text))) == Decimal(text) else text


def _words(error: psycopg.Error) -> str:
    """The error without its quoted line, which would show the SQL that Sayso wraps round the caller's."""
    diagnosis = error.diag
    # The detail of a broken constraint quotes the row, secret columns included. A foreign key's has only ids.
    quotes_row = isinstance(error, errors.IntegrityError) and type(error) is not errors.ForeignKeyViolation
    detail = None if quotes_row else diagnosis.message_detail
    parts = [diagnosis.message_primary or str(error), detail, diagnosis.message_hint]
    return " ".join(f"{' '.join(part.split()).rstrip('.')}." for part in parts if part)
