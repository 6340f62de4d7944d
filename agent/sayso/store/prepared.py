"""Running a statement straight on SQLite's driver, which needs a fraction of SQLAlchemy's time around it."""

import sqlite3
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import sqlalchemy as sa
from sqlalchemy import exc
from sqlalchemy.dialects import sqlite
from sqlalchemy.sql.compiler import SQLCompiler

_DIALECT = sqlite.dialect()


class Prepared:
    """SQLAlchemy still writes the SQL, converts the values and names the errors."""

    def __init__(self, statement: sa.ClauseElement, parameters: tuple[str, ...]) -> None:
        compiled = statement.compile(dialect=_DIALECT, column_keys=list(parameters))
        assert isinstance(compiled, SQLCompiler)
        columns = list(statement.selected_columns) if isinstance(statement, sa.SelectBase) else []
        self._sql = compiled.string
        self._parameters = compiled.positiontup or []
        self._writers = [
            (index, write)
            for index, name in enumerate(self._parameters)
            if (write := compiled.binds[name].type.dialect_impl(_DIALECT).bind_processor(_DIALECT))
        ]
        self._columns = [column.name for column in columns]
        self._readers = {
            column.name: read
            for column in columns
            if (read := column.type.dialect_impl(_DIALECT).result_processor(_DIALECT, None))
        }

    def fetch(self, driver: sqlite3.Connection, parameters: Mapping[str, Any]) -> list[dict[str, Any]]:
        try:
            found = driver.execute(self._sql, self._values(parameters)).fetchall()
        except sqlite3.Error as error:
            raise self._translated(error) from error
        rows = [dict(zip(self._columns, values, strict=True)) for values in found]
        for row in rows:
            for name, read in self._readers.items():
                row[name] = read(row[name])
        return rows

    def change(self, driver: sqlite3.Connection, rows: Iterable[Mapping[str, Any]]) -> int:
        try:
            return driver.executemany(self._sql, map(self._values, rows)).rowcount
        except sqlite3.Error as error:
            raise self._translated(error) from error

    def _values(self, parameters: Mapping[str, Any]) -> Sequence[Any]:
        values = [*map(parameters.__getitem__, self._parameters)]
        for index, write in self._writers:
            values[index] = write(values[index])
        return values

    def _translated(self, error: sqlite3.Error) -> Exception:
        return exc.DBAPIError.instance(self._sql, None, error, sqlite3.Error)


prepared = lru_cache(maxsize=1024)(Prepared)
