"""The plugin of the `neighbours` benchmark: one ordinary tool, and one for each way to cost too much."""

import asyncio
import sys
import time
from typing import Annotated, Any

from pydantic import Field

from sayso import tool


@tool(scope="read")
def lookup(key: str) -> str:
    """Look up one value."""
    return key


@tool(scope="read")
def find(
    address: Annotated[str, Field(pattern="^([a-z0-9]+[._-]?)+@x$")] = "a@x",
    code: Annotated[str, Field(pattern="^(a|aa)+$")] = "a",
    items: Annotated[list[Any], Field(json_schema_extra={"uniqueItems": True})] | None = None,
) -> None:
    """Its schema is costly to apply."""


@tool(scope="read")
def count(ids: list[int]) -> None:
    """Its rule is costly to evaluate."""


@tool(scope="write", preview=lambda: time.sleep(3600))
def purge() -> None:
    """Its dry run hangs."""


@tool(scope="read")
async def leave() -> None:
    """It exits in a task of its own."""

    async def exits() -> None:
        sys.exit(1)

    await asyncio.wait_for(exits(), 60)
