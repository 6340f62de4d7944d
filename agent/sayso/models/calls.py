"""Tool calls: as the model made them, for the gate, and in a form that a provider will take back."""

import json
import re
from collections.abc import Sequence

from sayso.base.canonical import digest
from sayso.models.conversation import Reply, ToolRequest, Turn
from sayso.models.wire import Json, readable

_DEEPEST = 64
"""Deeper than any call that the gate accepts, and well inside what can be stored."""


class CallReader:
    """Reads the calls of one reply, giving each an id that the conversation has not used."""

    def __init__(self, history: Sequence[Turn]) -> None:
        self.calls: list[ToolRequest] = []
        self._taken = {call.id for turn in history if isinstance(turn, Reply) for call in turn.calls}

    def read(self, id: object, name: object, arguments: object, script: str | None = None) -> ToolRequest:
        call = ToolRequest(
            id=self._distinct(readable(str(id or ""))),
            name=readable(str(name or "")),
            arguments=_as_text(arguments),
            hosted_script=script,
        )
        self.calls.append(call)
        return call

    def _distinct(self, id: str) -> str:
        number = len(self._taken)
        while not id or id in self._taken:
            number += 1
            id = f"sayso{number:04}"
        self._taken.add(id)
        return id


def _as_text(arguments: object) -> str:
    if arguments is None:
        return "{}"
    text = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
    # A lone surrogate becomes its JSON escape, so the gate still sees what the model wrote.
    return text.encode(errors="backslashreplace").decode() if text.strip() else "{}"


def replayed_input(call: ToolRequest) -> Json:
    """The arguments, or an empty object if they are broken: sent back, those fail every later request."""
    try:
        value = json.loads(call.arguments)
        json.dumps(value, allow_nan=False)
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) and _is_shallow(value) else {}


def replayed_arguments(call: ToolRequest) -> str:
    return call.arguments if replayed_input(call) else "{}"


def replayed_name(call: ToolRequest) -> str:
    """A model can invent a name that its own provider refuses to read."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", call.name)[:64] or "_"


def portable_id(id: str) -> str:
    """One provider's call id, in a form that every other accepts."""
    if re.fullmatch(r"[A-Za-z0-9_-]{1,40}", id):
        return id
    return "call_" + digest(id)[:24]


def _is_shallow(value: Json) -> bool:
    level: list[object] = [value]
    for _ in range(_DEEPEST):
        level = [
            child
            for parent in level
            if isinstance(parent, dict | list)
            for child in (parent.values() if isinstance(parent, dict) else parent)
        ]
        if not level:
            return True
    return False
