"""A database's three tools, written as a plugin would write them."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Annotated, Any

from pydantic import Field
from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from sayso import Context, Preview, PreviewChanged, ToolError, tool
from sayso.base.canonical import fingerprint
from sayso.base.earlier import NEEDS, TOUCHES
from sayso.config import ConfigError, Settings
from sayso.tools.credentials import scrubber_for
from sayso.tools.definition import Tool, short_hash
from sayso.tools.inverses import NO_UNDO, CannotUndo
from sayso.tools.python.functions import as_tool
from sayso.tools.secret_arguments import secrets_in
from sayso.tools.sql.changes import MASKED, Change, Changed
from sayso.tools.sql.database import LONGEST_SQL, Conflict, Database, Found, Table
from sayso.tools.sql.inverse import SqlUndoer, check_guard, undo_of
from sayso.tools.sql.postgres import Postgres
from sayso.tools.sql.preview import preview_of
from sayso.tools.sql.sqlite import Sqlite

Sql = Annotated[str, Field(min_length=1, max_length=LONGEST_SQL)]

_DIALECTS = {"postgres": "PostgreSQL", "postgresql": "PostgreSQL", "sqlite": "SQLite"}
_PARSED_AS = {"PostgreSQL": "postgres", "SQLite": "sqlite"}
_HASHED = re.compile(r"_?(hash|digest)$", re.IGNORECASE)
_MISREAD_LOGIN = re.compile(r"postgres[^:]*://.*([@/]|%(?![0-9A-Fa-f]{2})).*@")
"""Part of such a password would be taken for the host or the port, and so be quoted in errors."""


class Login:
    """A section's address for reading or for writing. It may be unset when tools are only listed."""

    def __init__(self, name: str, variable: str, settings: Settings) -> None:
        declared = settings.config.sql[name]
        settings.require(variable, f"sql.{name}")
        address = settings.get(variable) or "postgresql://"
        url = _parsed(address, variable)
        self.dialect = _DIALECTS[url.get_backend_name()]
        place = short_hash(url.username, url.host, url.port, url.database, url.query.get("host"))
        self.target = f"sql:{self.dialect} {url.host or 'local'} {place}"
        self.database: Database
        if self.dialect == "SQLite":
            self.database = Sqlite(
                settings.directory / str(url.database), declared.timeout, declared.max_rows
            )
        else:
            address = f"postgresql://{address.partition('://')[2]}"
            self.database = Postgres(address, declared.timeout, declared.max_rows)


def sql_tools(name: str, settings: Settings) -> Iterator[Tool]:
    declared = settings.config.sql[name]
    patience = 3 * declared.timeout + 10  # The database gives up first, so its answer is known.
    reader = Login(name, declared.read_url_env, settings)

    def tables() -> list[Table]:
        return reader.database.tables()

    def query(sql: Sql) -> Found:
        rows = reader.database.query(sql)
        if len(rows) > declared.max_rows:
            raise ToolError(
                f"The query finds more than {declared.max_rows:,} rows, so none is returned. "
                "Count or sum in SQL, or take a page at a time with ORDER BY and LIMIT."
            )
        return {"rows": rows, "truncated": False}

    about = f"the {name} database ({reader.dialect})"
    tables.__doc__ = f"List the tables of {about}, with their columns and keys."
    query.__doc__ = f"Run one SELECT on {about}. It fails if it finds over {declared.max_rows:,} rows."
    for read in (tables, query):
        declare = tool(scope="read", name=f"{name}_{read.__name__}", timeout=patience)
        yield as_tool(declare(read), reader.target)
    if not declared.write_url_env:
        return
    writer, scrubber = Login(name, declared.write_url_env, settings), scrubber_for(settings)

    def tried(sql: str) -> Change:
        with writer.database.changing(sql, commit=False) as made:
            return made

    def result_of(made: Change, ctx: Context) -> Changed:
        is_secret = partial(_is_secret, ctx)
        result = made.result(is_secret)
        try:
            result["undo"] = undo_of(made, writer.dialect, scrubber, is_secret)
        except CannotUndo as why:
            result["no_undo"] = str(why)
        return result

    def tried_safely(sql: str) -> Change:
        made = writer.database.trial(sql, reader.database)
        try:
            check_guard(sql, made)
        except ToolError:
            raise ToolError("Its rows are not yet as this undo expects them.") from None
        return made

    def described(made: Change, again: Callable[[], Change], ctx: Context) -> Preview:
        generated = made.generated()
        if first := made.unexplained():
            second = again().unexplained()
            generated |= {place for place, values in first.items() if second.get(place) != values}
        preview = preview_of(made, generated, scrubber, partial(_is_secret, ctx))
        why_not = result_of(made, ctx).get("no_undo")
        return replace(preview, facts=preview.facts | {NO_UNDO: why_not}) if why_not else preview

    def dry_run(sql: str, ctx: Context) -> Preview:
        return described(tried(sql), partial(tried, sql), ctx)

    def trial(arguments: dict[str, Any], ctx: Context) -> Preview:
        attempt = partial(tried_safely, arguments["sql"])
        preview = described(made := attempt(), attempt, ctx)
        tables = [f"{name} {table.name}" for table in made.tables]
        found = ([name, table.name, row.before] for table in made.tables for row in table.rows if row.before)
        rows = sorted(fingerprint(each)[:12] for each in found)
        # A change that finds no row may be meant for one that an earlier call will make.
        things = {TOUCHES: [*tables, *rows], NEEDS: rows if made.count else tables}
        return replace(preview, facts=preview.facts | things)

    # A waiting approval is bound to this schema, description included. New advice goes in the docstring.
    def change(sql: Annotated[Sql, Field(description="With no RETURNING.")], ctx: Context) -> Changed:
        facts = ctx.preview or {}
        shown = facts.get("digest")
        try:
            with writer.database.changing(sql, commit=True) as made:
                check_guard(sql, made)
                _check_writes_no_mask(made, ctx)
                if shown and made.digest(set(map(tuple, facts.get("generated", [])))) != shown:
                    raise Conflict("The rows are no longer as they were shown.")
                result = result_of(made, ctx)
        except Conflict as conflict:
            raise (PreviewChanged if shown else ToolError)(str(conflict)) from None
        return result

    new_id = "last_insert_rowid()" if writer.dialect == "SQLite" else "currval('its_sequence')"
    change.__doc__ = (
        f"Run INSERT, UPDATE or DELETE on {about}, for at most {declared.max_rows:,} rows. "
        "Put statements that belong together in one call, separated by semicolons: they are one transaction, "
        "in which each sees the one before, and all commit or none does. Leave out BEGIN and COMMIT. "
        f"For a new row's id, write {new_id}."
    )
    preview = dry_run if declared.dry_run else None
    declare = tool(scope="write", name=f"{name}_change", timeout=patience, preview=preview)
    write = as_tool(declare(change), writer.target)
    spec = replace(write.spec, undo_tool=write.spec.name, sql_dialect=_PARSED_AS[writer.dialect])
    write = replace(write, spec=spec, undoer=SqlUndoer(name), preview_locks=True)
    if declared.dry_run is not False:
        write = replace(write, trial=trial, trial_read=f"{name}_query")
    if declared.dry_run is None:
        write = replace(write, spec=replace(spec, read_tool=write.trial_read))
    yield write


def _is_secret(ctx: Context, column: str, value: Any) -> bool:
    """As for an argument of that name. A password's hash is as secret as the password."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):  # SQLite keeps JSON as text.
        with suppress(ValueError, RecursionError):
            value = [value, json.loads(value)]
    return bool(secrets_in({column: value, _HASHED.sub("", column): value}, {}, ctx.secret))


def _check_writes_no_mask(made: Change, ctx: Context) -> None:
    """A script, or an undo that an admin wrote, might put back what it found in an earlier result."""
    for row in (row for table in made.targets for row in table.rows):
        for column in (column for column, value in row.written.items() if value == MASKED):
            if _is_secret(ctx, column, MASKED) or (
                row.before and _is_secret(ctx, column, row.before[column])
            ):
                raise ToolError(f"Nothing was changed: {MASKED} only stands for the value of {column}.")


def _parsed(address: str, variable: str) -> URL:
    if _MISREAD_LOGIN.match(address):
        raise ConfigError(f"{variable}: in a user or a password, write @ as %40, / as %2F and % as %25.")
    try:
        url = make_url(address)
    except (ArgumentError, ValueError):
        url = URL.create("unreadable")
    if url.get_backend_name() not in _DIALECTS or (url.get_backend_name() == "sqlite" and not url.database):
        raise ConfigError(
            f"{variable} must look like postgresql://user:password@host/name or sqlite:///file.db."
        )
    return url
