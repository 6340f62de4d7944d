"""Deciding whether PostgreSQL can try a statement that nobody has approved, and leave no trace of it.

A rollback takes back rows and nothing else. So a trial runs none of the database's own code, except a
trigger that only notes the time. It draws on no sequence, and touches only tables that the read role sees as
well as the write role does.
"""

import re
from collections.abc import Iterable

from psycopg.sql import SQL

from sayso import ToolError
from sayso.tools.sql.changes import OPERATIONS, Values
from sayso.tools.sql.postgres_triggers import triggers_on
from sayso.tools.sql.postgres_versions import Connection
from sayso.tools.sql.statement import Statement

# Any function in a procedural language counts, since PostgreSQL takes its author's word for its volatility.
_UNSAFE_FUNCTIONS = """
    SELECT p.oid, proname, provolatile FROM pg_proc p JOIN pg_language l ON l.oid = prolang
    WHERE CASE WHEN pronamespace = 'pg_catalog'::regnamespace
      THEN provolatile = 's' AND proname ~ '^(pg_|txid_|current_setting$)|_to_xml'
        OR provolatile = 'v' AND proname NOT IN ('clock_timestamp', 'random', 'gen_random_uuid')
      ELSE lanname <> 'c'
        OR provolatile = 'v' AND proname NOT IN ('gen_random_uuid', 'gen_random_bytes', 'uuid_generate_v4')
      END"""
_UNSAFE = f"""
    WITH unsafe AS ({_UNSAFE_FUNCTIONS})
    SELECT 'function' AS kind, lower(proname) AS name FROM unsafe
    UNION SELECT 'operator', oprname FROM pg_operator JOIN unsafe ON unsafe.oid = oprcode
    UNION SELECT 'cast', proname FROM pg_cast JOIN unsafe ON unsafe.oid = castfunc WHERE provolatile = 'v'
    ORDER BY 1, 2"""
_DOMAIN_CHECKS = "SELECT pg_get_constraintdef(oid) AS code FROM pg_constraint WHERE contypid <> 0"
# The table, its partitions, and all that foreign keys could pass the change on to.
_WRITTEN = """
    WITH RECURSIVE links (parent, child, on_update, on_delete) AS (
      SELECT inhparent, inhrelid, true, true FROM pg_inherits
      UNION ALL
      SELECT confrelid, conrelid, confupdtype NOT IN ('a', 'r'), confdeltype NOT IN ('a', 'r')
      FROM pg_constraint WHERE contype = 'f' AND (%(updates)s OR %(deletes)s)
    ), written (id, is_named) AS (
      SELECT %(table)s::regclass::oid, true
      UNION
      SELECT child, false FROM written JOIN links ON parent = id
      WHERE on_update OR on_delete AND (%(deletes)s OR NOT is_named)
    )
    SELECT id, id::regclass::text AS name,
      is_named, EXISTS (SELECT FROM pg_rewrite WHERE ev_class = id AND ev_type <> '1') AS has_rule,
      ARRAY(SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = id AND contype = 'c'
            UNION ALL
            SELECT concat(pg_get_expr(indexprs, id), ' ', pg_get_expr(indpred, id))
            FROM pg_index WHERE indrelid = id
            UNION ALL
            SELECT pg_get_expr(partexprs, id) FROM pg_partitioned_table
            WHERE partrelid = id AND partexprs IS NOT NULL
            UNION ALL
            SELECT pg_get_expr(adbin, id) FROM pg_attrdef
            JOIN pg_attribute ON attrelid = id AND attnum = adnum
            WHERE adrelid = id AND (attgenerated <> '' OR EXISTS (
              SELECT FROM pg_constraint
              WHERE conrelid = id AND adnum = ANY (conkey) AND 'd' IN (confupdtype, confdeltype)))
      ) AS code
    FROM written"""
_DEFAULTS = """
    SELECT attname AS name, attgenerated <> '' AS is_computed,
      CASE WHEN attidentity <> '' THEN 'nextval(''identity''::regclass)'
           ELSE coalesce(pg_get_expr(adbin, adrelid), pg_get_expr(typdefaultbin, 0), '') END AS code
    FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid
    LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum
    WHERE attrelid = %s::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum"""
_NEXT_NUMBER = re.compile(r"nextval\('[^']*'::regclass\)")
# Sayso's own queries lock the catalogue, whose oids are below 16384, so that is found by its names.
_LOCKED = "SELECT relation AS id FROM pg_locks WHERE pid = pg_backend_pid() AND relation >= 16384"
_CATALOGUE = re.compile(r"\b(pg_\w+|information_schema)", re.IGNORECASE)
_SEEN = """
    SELECT c.oid AS id, relname AS name, relkind IN ('r', 'p', 'm') AS is_table, relrowsecurity,
      ARRAY(SELECT attname::text FROM pg_attribute
            WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped
              AND has_schema_privilege(relnamespace, 'USAGE')
              AND has_column_privilege(c.oid, attnum, 'SELECT')) AS columns
    FROM pg_class c WHERE c.oid = ANY (%s::oid[]) AND relkind NOT IN ('i', 'I', 't', 'c') ORDER BY 2"""
# Text is searched as it is, and not parsed, so that no quoting can hide a call. `(x).f` calls f too.
_CALL = re.compile(r"(?<![\w$])([\w$]++)\s*+(?:\(|--|/\*)|\.\s*+([\w$]+)")
_DOT_AND_COMMENT = re.compile(r"\.\s*+(?:--|/\*)")
_WORD = re.compile(r"[\w$]+")


class Trial:
    """Its methods raise ToolError, with why the statement is not tried."""

    def __init__(self, writer: Connection, reader: Connection) -> None:
        self._writer, self._reader = writer, reader
        self._unsafe = writer.execute(_UNSAFE).fetchall()
        if cast := next((each["name"] for each in self._unsafe if each["kind"] == "cast"), None):
            raise ToolError(f"A cast could call {cast}, which could do what no rollback undoes.")
        self._check_code((each["code"] for each in writer.execute(_DOMAIN_CHECKS)), "A domain")
        self._numbered: set[str] = set()

    def harmless(self, statement: Statement, rows_so_far: int) -> tuple[Statement, list[str]]:
        """The statement to run in its place, and the columns in which that has stand-ins for new ids."""
        if counted := self._numbered & statement.tables_read:
            raise ToolError(f"It may use the id of a new row in {min(counted)}, which is not known yet.")
        self._check_code([statement.text], "It")
        columns = self._writer.execute(_DEFAULTS, [statement.table]).fetchall()
        assigned = statement.assigned([each["name"] for each in columns])
        written = self._written(statement, {name for each in assigned.values() for name in each})
        left = statement.left_to_default([each["name"] for each in columns])
        defaults = {each["name"]: each["code"] for each in columns if each["name"] in left}
        numbered = [name for name, code in defaults.items() if _NEXT_NUMBER.fullmatch(code)]
        self._check_code((defaults[name] for name in defaults if name not in numbered), "A column's default")
        if numbered:
            computed = " ".join(each["code"] for each in columns if each["is_computed"])
            if not set(numbered).isdisjoint(_WORD.findall(computed)):
                raise ToolError("A column is computed from the id of a new row, which is not known yet.")
            statement = statement.with_stand_ins([each["name"] for each in columns], numbered, rows_so_far)
            self._check_code([statement.text], "It")
            self._numbered.add(statement.table_name)
        self._check_visible([*written, *self._read_by(statement)])
        return statement, numbered

    def _written(self, statement: Statement, given: set[str]) -> list[int]:
        """The tables that it could change. `given` has the columns that it sets, in lower case."""
        operations = statement.operations
        wanted = {
            "table": statement.table,
            "updates": "update" in operations,
            "deletes": "delete" in operations,
        }
        tables = self._writer.execute(_WRITTEN, wanted).fetchall()
        for table in tables:
            fired = triggers_on(self._writer, table["name"], operations if table["is_named"] else OPERATIONS)
            if table["has_rule"] or not all(trigger.stamps for trigger in fired):
                raise ToolError(f"{table['name']} has a trigger, which could do what no rollback undoes.")
            maybe = {column for trigger in fired if trigger.is_conditional for column in trigger.stamps}
            if contested := maybe & given:
                raise ToolError(f"A trigger may overwrite {min(contested)} when it runs.")
            code = [*table["code"], *(trigger.code for trigger in fired)]
            self._check_code(code, f"The table {table['name']}")
        return [table["id"] for table in tables]

    def _read_by(self, statement: Statement) -> list[int]:
        """The server locks each relation that a statement names when it parses it, and runs nothing."""
        if catalogue := _CATALOGUE.search(statement.text):
            raise ToolError(f"It names {catalogue[0]}, which the read role may see differently.")
        self._writer.execute(SQL("PREPARE sayso_trial AS\n{}").format(SQL(statement.text)), binary=True)
        self._writer.execute("DEALLOCATE sayso_trial")
        return [each["id"] for each in self._writer.execute(_LOCKED)]

    def _check_visible(self, ids: list[int]) -> None:
        """By oid, which a replica shares, and a copy with its private values taken out does not."""
        readable: dict[int, Values] = {each["id"]: each for each in self._reader.execute(_SEEN, [ids])}
        for table in self._writer.execute(_SEEN, [ids]):
            name, as_read = table["name"], readable.get(table["id"])
            if not table["is_table"]:
                raise ToolError(f"{name} is not a plain table, so there is no telling what reading it runs.")
            if table["relrowsecurity"]:
                raise ToolError(f"{name} has row security, so the read role may not see all of it.")
            if not as_read or as_read["name"] != name or {*table["columns"]} - {*as_read["columns"]}:
                raise ToolError(f"The read role may not see all of {name}.")

    def _check_code(self, texts: Iterable[str], subject: str) -> None:
        text = " ".join(texts).lower().replace('"', " ")
        called = {name for pair in _CALL.findall(text) for name in pair}
        if _DOT_AND_COMMENT.search(text):
            called = set(_WORD.findall(text))
        for each in self._unsafe:
            name = each["name"]
            if name in called if _WORD.fullmatch(name) else name in text:
                raise ToolError(f"{subject} calls {name}, which could do what no rollback undoes.")
