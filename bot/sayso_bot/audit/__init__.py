"""`/sayso-audit`: a private, paged view of the record."""

from typing import Any

from slack_bolt.async_app import AsyncApp


def register(app: AsyncApp, bot: Any) -> None:
    """Add the command's listeners to the app."""
