"""The options that several commands share."""

from typing import Annotated

import typer

from sayso.config.values import CHANNEL_ID, USER_ID


def _user_id(value: str) -> str:
    if not USER_ID.fullmatch(value):
        raise typer.BadParameter("give a Slack member id, such as U0123ABCD, from the person's profile.")
    return value


def _channel_id(value: str | None) -> str | None:
    if value is not None and not CHANNEL_ID.fullmatch(value):
        raise typer.BadParameter("give a Slack channel id, such as C0123ABCD, from the channel's details.")
    return value


def not_blank(value: str | None) -> str | None:
    if value is not None and not value.strip():
        raise typer.BadParameter("it is empty. Give it some text.")
    return value


User = Annotated[str, typer.Option(metavar="ID", callback=_user_id, help="The requester's Slack member id.")]
Channel = Annotated[str, typer.Option(metavar="ID", callback=_channel_id, help="Where its thread goes.")]
AskedIn = Annotated[
    str | None, typer.Option(metavar="ID", callback=_channel_id, help="Where the task is asked.")
]
Key = Annotated[
    str | None,
    typer.Option(
        "--key", metavar="KEY", callback=not_blank, help="A key that this person has used starts nothing."
    ),
]
Supervisor = Annotated[int | None, typer.Option(hidden=True)]
"""The descriptor of a socket whose other end `sayso up` holds."""
Wait = Annotated[
    float,
    typer.Option(min=0, metavar="SECONDS", help="Wait this long for the database, its migration and Redis."),
]
