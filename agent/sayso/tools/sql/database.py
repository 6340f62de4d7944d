"""What the tools need of a database, and what PostgreSQL's and SQLite's sides share."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import Any, Literal, NotRequired, Protocol

from typing_extensions import TypedDict

from sayso import ToolError
from sayso.tools.sql.changes import Change, Values
from sayso.tools.sql.statement import Statement

MAX_BYTES = 4 * 1024**2
"""The most that the rows of one query, or of one change, may hold."""
LONGEST_SQL = 32_000
TRIAL_SECONDS = 2
"""The longest that a trial may run, and so hold its locks."""

Use = Literal["query", "dry run", "change"]


class Table(TypedDict):
    name: str
    columns: dict[str, str]
    keys: list[str]
    error: NotRequired[str]


class Found(TypedDict):
    rows: list[dict[str, Any]]
    truncated: Literal[False]


class Conflict(ToolError):
    """Another transaction changed one of the rows meanwhile."""


class TooManyRows(ToolError):
    def __init__(self, most: int) -> None:
        super().__init__(f"It would change more than {most:,} rows, the most that one change may.")


class Database(Protocol):
    """Each use has a connection of its own. ToolError means that nothing has changed."""

    def tables(self) -> list[Table]: ...

    def query(self, sql: str) -> list[Values]:
        """Up to `max_rows` + 1 rows. The extra one tells the caller that there are too many."""

    def changing(self, sql: str, *, commit: bool) -> AbstractContextManager[Change]:
        """Runs the statements in one transaction, open during the block. An exception rolls it back."""

    def trial(self, sql: str, reader: "Database") -> Change:
        """A dry run that leaves no trace, and shows nothing that `reader` could not. Or else ToolError."""

    def check_role(self, use: Use) -> None:
        """Raises ToolError if the database cannot be reached, or if its role can do too much for this use."""


def too_large() -> ToolError:
    return ToolError(f"The rows hold more than {MAX_BYTES >> 20} MB. Take fewer at a time.")


def check_repeatable(statement: Statement, columns: list[str]) -> None:
    """A change commits only as it was shown, so one that is never the same twice is better not shown."""
    if unsteady := statement.unrepeatable(columns):
        raise ToolError(f"The value of {unsteady[0]} would be different by the time it runs.")


def quoted(name: str, mark: str = '"') -> str:
    return mark + name.replace(mark, mark * 2) + mark


def named(pairs: Iterable[tuple[str, Any]]) -> Values:
    """A column whose name is taken, as in a join of two tables with an id, gets a number."""
    values: Values = {}
    for name, value in pairs:
        free, number = name, 1
        while free in values:
            free = f"{name}_{(number := number + 1)}"
        values[free] = value
    return values
