"""An example plugin: the tools of a help desk whose example data is in two databases beside this file."""

import json
import sqlite3
from collections.abc import Callable
from contextlib import closing
from datetime import date
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from sayso import Context, ToolError, tool

DATABASE = Path(__file__).with_name("helpdesk.db")
CONTRACTS = Path(__file__).with_name("contracts.db")

Row = dict[str, Any]
Line = Annotated[str, Field(min_length=1, max_length=200, pattern=r"^[^\r\n]*$")]
Text = Annotated[str, Field(min_length=1, max_length=4000)]
Address = Annotated[str, Field(max_length=200, pattern=r"^[A-Za-z0-9._+-]+@[A-Za-z0-9.-]+$")]


@tool(scope="read")
def search_tickets(opened_from: date | None = None, opened_to: date | None = None) -> list[Row]:
    """List the tickets opened between two days, both included. `owner` is an email address."""
    return _select(
        "SELECT id, opened_on, customer, subject, status, owner FROM tickets"
        " WHERE NOT deleted AND opened_on BETWEEN ? AND ? ORDER BY id",
        str(opened_from or date.min),
        str(opened_to or date.max),
    )


@tool(scope="read")
def read_ticket(ticket_id: int) -> Row:
    """Read one ticket, with the text that the customer wrote."""
    if not (found := _select("SELECT * FROM tickets WHERE id = ?", ticket_id)):
        raise ToolError(f"There is no ticket {ticket_id}.")
    return found[0] | {"deleted": bool(found[0]["deleted"])}


@tool(scope="read")
def look_up_contract(customer: str) -> Row:
    """Look up a customer's contract: its `plan`, the day that it `ends_on`, and whether it has `ended`."""
    query = "SELECT *, ends_on < date('now') AS ended FROM contracts WHERE customer = ?"
    if not (found := _select(query, customer, database=CONTRACTS)):
        raise ToolError(f"No customer is called {customer!r}.")
    return found[0] | {"ended": bool(found[0]["ended"])}


@tool(scope="write", idempotent=True)
def send_email(to: Address, subject: Line, body: Text, ctx: Context) -> Row:
    """Send one email."""

    def send(db: sqlite3.Connection) -> Row:
        sent = db.execute("INSERT INTO outbox VALUES (?, ?, ?)", (to, subject, body))
        return {"email_id": sent.lastrowid, "to": to}

    return _once(ctx, send)


@tool(scope="write", idempotent=True)
def file_bug(title: Line, ticket_id: int, ctx: Context) -> Row:
    """File a bug about a ticket, and return its url."""

    def file(db: sqlite3.Connection) -> Row:
        id = db.execute("INSERT INTO bugs VALUES (?, ?)", (title, ticket_id)).lastrowid
        return {"bug_id": id, "url": f"https://bugs.example.com/{id}"}

    return _once(ctx, file)


@tool(scope="write", idempotent=True)
def post_summary(text: Text, ctx: Context) -> Row:
    """Post a summary in the help desk's log, for the whole team to read."""
    return _once(ctx, lambda db: {"entry_id": _log(db, "Summary", text), "text": text})


def describe_delete(ticket_id: int) -> str:
    return f"Moves {_describe(ticket_id, deleted=False)} to the bin. It can be restored."


@tool(scope="write", idempotent=True, preview=describe_delete)
def delete_ticket(ticket_id: int, ctx: Context) -> Row:
    """Move a ticket to the bin."""
    return _once(ctx, lambda db: _set_deleted(db, ticket_id, deleted=True))


def describe_restore(ticket_id: int) -> str:
    return f"Takes {_describe(ticket_id, deleted=True)} out of the bin."


@tool(scope="write", idempotent=True, preview=describe_restore)
def restore_ticket(ticket_id: int, ctx: Context) -> Row:
    """Take a ticket out of the bin."""
    return _once(ctx, lambda db: _set_deleted(db, ticket_id, deleted=False))


def _describe(ticket_id: int, *, deleted: bool) -> str:
    ticket = read_ticket(ticket_id)
    if ticket["deleted"] != deleted:
        raise ToolError(f"Ticket {ticket_id} is {'not' if deleted else 'already'} in the bin.")
    return f"ticket {ticket_id} (“{ticket['subject']}”, from {ticket['customer']})"


def _set_deleted(db: sqlite3.Connection, ticket_id: int, *, deleted: bool) -> Row:
    _log(db, "Deleted" if deleted else "Restored", _describe(ticket_id, deleted=not deleted))
    db.execute("UPDATE tickets SET deleted = ? WHERE id = ?", (deleted, ticket_id))
    return {"ticket_id": ticket_id, "deleted": deleted}


def _log(db: sqlite3.Connection, kind: str, text: str) -> int | None:
    return db.execute("INSERT INTO log VALUES (?, ?)", (kind, text)).lastrowid


def _once(ctx: Context, change: Callable[[sqlite3.Connection], Row]) -> Row:
    """Commit a change together with its idempotency key, so that a second attempt only reads the result."""
    with closing(sqlite3.connect(DATABASE)) as db, db:
        db.execute("BEGIN IMMEDIATE")
        if done := db.execute("SELECT result FROM writes WHERE key = ?", (ctx.idempotency_key,)).fetchone():
            return dict(json.loads(done[0]))
        result = change(db)
        db.execute("INSERT INTO writes VALUES (?, ?)", (ctx.idempotency_key, json.dumps(result)))
        return result


def _select(query: str, *values: object, database: Path = DATABASE) -> list[Row]:
    with closing(sqlite3.connect(database)) as db:
        db.row_factory = sqlite3.Row
        return [dict(row) for row in db.execute(query, values)]
