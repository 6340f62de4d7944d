"""The state of a record or of rows before a write. The card shows it, and an undo restores it."""

from dataclasses import dataclass, field
from typing import Any, NotRequired, TypedDict

from sayso.base.canonical import fingerprint

TOUCHES, NEEDS = "touches", "needs"
"""Among a trial's facts: names for what it changed, and for what it relied on finding as it is."""
_NAMES = ("full_name", "fullName", "display_name", "displayName", "name", "title", "subject")
_PERSONAL_NAMES = (("first_name", "last_name"), ("firstName", "lastName"))
_LOGINS = ("username", "login", "email")
_LONGEST_NAME = 80


class SentField(TypedDict):
    path: list[str]
    old: NotRequired[Any]
    """Missing if the read does not give this field, or if it is secret."""
    new: Any


@dataclass(frozen=True)
class Earlier:
    name: str = ""
    """What the thing calls itself, such as "Dan Diaz"."""
    ids: dict[str, Any] = field(default_factory=dict)
    """The arguments that find it."""
    fields: list[SentField] = field(default_factory=list)
    unsent: list[str] = field(default_factory=list)
    """The fields that have a value, and that the update may reset by leaving them out."""
    restore: list[SentField] = field(default_factory=list)
    """What an undo sends back. It is never shown."""
    rows: str = ""
    """In place of all the above, the text of a trial: the rows that it changed, before and after."""
    facts: dict[str, Any] = field(default_factory=dict)
    """The trial's. The write is given them, so as to commit only what was shown."""
    unread: str = ""
    """Why it could not be read. All else is then empty."""

    @property
    def changes_nothing(self) -> bool:
        return bool(self.fields) and not self.unsent and all(map(stays, self.fields))

    @property
    def shown(self) -> dict[str, Any]:
        """What must be the same when the call is due, by label. The new values are bound as arguments."""
        if self.rows:
            return self.facts
        old = {".".join(each["path"]): each["old"] for each in self.fields if "old" in each}
        return {"(name)": self.name, "(not sent)": self.unsent, **old} if not self.unread else {}


def name_in(thing: dict[str, Any]) -> str:
    """What a record calls itself, or nothing."""
    unwrapped = thing.values() if len(thing) == 1 else ()  # As in {"user": {...}}.
    for part in (thing, thing.get("metadata"), *unwrapped):
        if not isinstance(part, dict):
            continue
        texts = {key: value.strip() for key, value in part.items() if isinstance(value, str)}
        personal = (" ".join(filter(None, map(texts.get, pair))) for pair in _PERSONAL_NAMES)
        if name := next(filter(None, [*map(texts.get, _NAMES), *personal, *map(texts.get, _LOGINS)]), None):
            return name if len(name) <= _LONGEST_NAME else f"{name[:_LONGEST_NAME]}…"
    return ""


def stays(sent: SentField) -> bool:
    return "old" in sent and fingerprint(sent["old"]) == fingerprint(sent["new"])
