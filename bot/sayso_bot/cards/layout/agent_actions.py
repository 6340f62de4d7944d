"""How a card shows a coding agent's action, whose arguments are laid out for rules and not for people."""

import shlex
from contextlib import suppress
from typing import Any

from sayso.rich_text import blocks
from sayso.service.card_views import CardView, Item

_AGENTS = {"claude-code": "Claude Code", "codex": "Codex"}
_ACTS = {
    "Bash": "run a command",
    "Edit": "edit a file",
    "Write": "write a file",
    "apply_patch": "change files",
    "WebFetch": "fetch a page",
}
_EDIT_LABELS = {"file_path": "file", "old_string": "before", "new_string": "after"}


def is_one(view: CardView, item: Item) -> bool:
    """Not if its input is erased or masked."""
    is_readable = isinstance(item.arguments.get("input"), dict)
    return bool(view.run.token) and item.proposal.tool == "agent_action" and is_readable


def sentence(view: CardView, item: Item) -> str:
    """For example "Cat's Claude Code wants to run a command." It holds no text of the agent's."""
    agent = _AGENTS.get(item.arguments["agent"], "agent")
    act = _ACTS.get(item.arguments["tool"], "use a tool")
    person = blocks.shorten(view.requester_name, 40)
    return f"{person}'s {agent} {'wants' if view.waiting else 'asked'} to {act}."


def readable(arguments: dict[str, Any]) -> dict[str, Any]:
    """The action comes first. Only what is said twice, or could spell out a secret, is left out."""
    given, command, words = dict(arguments["input"]), arguments.get("command"), arguments.get("words")
    shown: dict[str, Any] = {"command": command} if command else {}
    if command and given.get("command") == command:
        del given["command"]
    with suppress(ValueError):
        words = None if words and words == shlex.split(command or "") else words
    # A secret with spaces is masked in the command, but none of its words is the secret.
    if words and "[secret " not in (command or ""):
        shown["words"] = words
    if arguments["tool"] in ("Edit", "Write"):
        shown |= {label: given.pop(name) for name, label in _EDIT_LABELS.items() if name in given}
    # With a prefix, so that nothing which the model wrote can pass for the folder or the host.
    shown |= {f"input.{name}": value for name, value in given.items()}
    shown |= {"folder": arguments["cwd"], "host": arguments["host"], "tool": arguments["tool"]}
    return shown if arguments["agent"] in _AGENTS else shown | {"agent": arguments["agent"]}
