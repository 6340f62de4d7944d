"""The tools as the worker last saw them, for the bot, which loads none."""

from dataclasses import asdict

from sayso.store import snapshots
from sayso.store.transaction import Transaction
from sayso.tools.definition import ToolSpec


def publish(tx: Transaction, tools: list[ToolSpec]) -> None:
    snapshots.set_latest(tx, "catalogue", [asdict(tool) for tool in tools])


def published(tx: Transaction) -> dict[str, ToolSpec]:
    return {tool["name"]: ToolSpec(**tool) for tool in snapshots.latest(tx, "catalogue") or []}


def published_digest(tx: Transaction) -> str | None:
    return snapshots.latest_digest(tx, "catalogue")
