"""The tools as the worker last saw them, for the bot, which loads none."""

from dataclasses import asdict

from sayso.canonical import fingerprint
from sayso.store import snapshots
from sayso.store.transaction import Transaction
from sayso.tools.definition import ToolSpec


def publish(tx: Transaction, tools: list[ToolSpec]) -> None:
    snapshots.set_latest(tx, "catalogue", [asdict(tool) for tool in tools])


def published(tx: Transaction) -> dict[str, ToolSpec]:
    return {tool["name"]: ToolSpec(**tool) for tool in snapshots.latest(tx, "catalogue") or []}


def published_digest(tx: Transaction) -> str | None:
    return snapshots.latest_digest(tx, "catalogue")


def call_fingerprint(tool: str, arguments: object, templated: bool = False) -> str:
    """A template's differs from that of a call whose text merely looks like its references."""
    return fingerprint([tool, arguments, "template"] if templated else [tool, arguments])
