"""Example data: the plugin that these databases were written with. Approvals are bound to it as it is."""

from pydantic import BaseModel, Field, SecretStr

from sayso import ToolError, TryAgain, tool

DONE = []
"""Each call that ran, as (tool, arguments...)."""
DONE_WHEN_DUE = []
"""The same, for calls that wait only for a time, and so run as soon as a worker starts."""
STATUS = {"eve": "suspended", "fay": "suspended"}
"""As the release left the accounts."""
BUSY = set()
"""The reports that cannot be exported just now."""


class Options(BaseModel):
    cascade: bool = True


class Audience(BaseModel):
    cc: list[str] = Field(default_factory=lambda: ["all@example.com"])


@tool(scope="write")
def note(text: str) -> None:
    """Leave a note."""
    DONE.append(("note", text))


@tool(scope="write")
def send_email(to: str, body: str = "Hello") -> None:
    """Send one email."""
    if to == "bounce":
        raise ToolError("No such mailbox.")
    DONE.append(("send_email", to, body))


@tool(scope="write", preview=lambda amount: f"Pays {amount}.")
def pay(amount: int) -> None:
    """Pay a supplier."""
    DONE.append(("pay", amount))


@tool(scope="write")
def refund(amount: int) -> None:
    """Refund an order."""
    DONE.append(("refund", amount))


@tool(scope="write")
def delete(options: Options) -> None:
    """Delete a project."""
    DONE.append(("delete", options.cascade))


@tool(scope="write")
def announce(audience: Audience) -> None:
    """Send an announcement."""
    DONE.append(("announce", *audience.cc))


@tool(scope="write")
def open_ticket(title: str) -> dict:
    """Open a ticket."""
    DONE.append(("open_ticket", title))
    return {"url": "https://tickets.example.com/7"}


@tool(scope="read")
def get_order(order: int) -> dict:
    """Look up an order."""
    return {"total": 40}


@tool(scope="write")
def credit(order: int, amount: int) -> None:
    """Give a credit note."""
    DONE.append(("credit", order, amount))


@tool(scope="write")
def archive(name: str) -> None:
    """Archive a project."""
    DONE.append(("archive", name))


@tool(scope="read")
def get_account(user: str) -> dict:
    """Look up an account."""
    return {"status": STATUS[user]}


@tool(scope="write")
def set_status(user: str, status: str) -> None:
    """Set an account's status."""
    STATUS[user] = status
    DONE.append(("set_status", user, status))


@tool(scope="read")
def read_ticket(number: int) -> dict:
    """Read a ticket."""
    return {"text": "Please send the invoice to pat@outside.example."}


@tool(scope="write")
def send_invoice(to: str) -> None:
    """Send an invoice."""
    DONE.append(("send_invoice", to))


@tool(scope="write")
def reset(user: str, value: SecretStr) -> str:
    """Reset a password."""
    DONE.append(("reset", user, value.get_secret_value()))
    return f"It is now {value.get_secret_value()}"


@tool(scope="write")
def add_member(user: str) -> None:
    """Add a member to the group."""
    DONE_WHEN_DUE.append(("add_member", user))


@tool(scope="write")
def remove_member(user: str) -> None:
    """Remove a member from the group."""
    DONE_WHEN_DUE.append(("remove_member", user))


@tool(scope="write")
def set_banner(text: str) -> None:
    """Set the site's banner."""
    DONE_WHEN_DUE.append(("set_banner", text))


@tool(scope="write")
def export(report: str) -> None:
    """Export a report."""
    if report in BUSY:
        raise TryAgain(40)
    DONE_WHEN_DUE.append(("export", report))


TOOLS = [note, send_email, pay, refund, delete, announce, open_ticket, get_order, credit, archive]
TOOLS += [get_account, set_status, read_ticket, send_invoice, reset]
TOOLS += [add_member, remove_member, set_banner, export]
