"""Example data: the plugin that these databases were written with. Approvals are bound to it as it is."""

from pydantic import BaseModel, Field

from sayso import tool

DONE = []
"""Each call that ran, as (tool, arguments...)."""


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


TOOLS = [note, send_email, pay, refund, delete, announce]
