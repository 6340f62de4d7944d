"""What Sayso finds out about a call for its rules and its card, as opposed to what the caller says."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from enum import StrEnum
from fnmatch import fnmatchcase
from typing import Any

from sayso.base.earlier import Earlier
from sayso.base.outcomes import Code
from sayso.config.policy_sections import Fact
from sayso.policy.expressions import compile_table
from sayso.tools.definition import ToolSpec


class Changing(StrEnum):
    """Why a card says that a fact may differ when its call runs."""

    WITH_THE_LIST = "with the list"
    """The list's own writes change it, as payments change a balance."""
    BY_ITSELF = "by itself"
    """It is a number or a time that was different each time it was looked up."""


class Source(StrEnum):
    """Where a target was found."""

    REQUEST = "request"
    INSTRUCTIONS = "instructions"
    PLAYBOOK = "playbook"
    MODEL = "model"
    """The model wrote it before it had seen any outside text."""
    EDIT = "edit"
    RECORD = "record"
    WRITE = "write"
    NEW_LINK = "new_link"
    """These two are the id and the link that one of the run's writes returned."""
    FIELD = "field"
    """A field of a result that is not declared a record. This and the rest vouch for nothing."""
    TEXT = "text"
    SHARED = "shared"
    """A thread, a forwarded message or a quotation."""
    NOWHERE = "nowhere"


@dataclass(frozen=True)
class Origin:
    """Where one target came from. It may name a tool, but quotes nothing of that tool's result."""

    path: tuple[str | int, ...]
    """The target's place in the arguments."""
    source: Source
    vouched: bool
    tool: str = ""
    link: str = ""
    """Set if the target is this link, inside the text at `path`."""

    @property
    def argument(self) -> str:
        """Such as "message.cc[2]"."""
        return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in self.path)[1:]

    @property
    def in_words(self) -> str:
        said = _IN_WORDS[self.source].format(tool=self.tool)
        is_real = self.source in (Source.RECORD, Source.WRITE, Source.NEW_LINK)
        return f"{said}, but not named in the request" if is_real and not self.vouched else said


_IN_WORDS = {
    Source.REQUEST: "from the request",
    Source.INSTRUCTIONS: "from the admins' instructions",
    Source.PLAYBOOK: "from the playbook",
    Source.MODEL: "chosen before any outside text was read",
    Source.EDIT: "from an edit",
    Source.RECORD: "from {tool}",
    Source.WRITE: "returned by {tool}",
    Source.NEW_LINK: "returned by {tool}",
    Source.FIELD: "from {tool}, in a field that outsiders may set",
    Source.TEXT: "only in the text of {tool}",
    Source.SHARED: "only in quoted or shared text",
    Source.NOWHERE: "not from the request or a record",
}


@dataclass(frozen=True)
class Evidence:
    """It is stored with the call and its proposal, in their `facts` column."""

    facts: Mapping[str, Any] = field(default_factory=dict)
    """By the fact's name, the result of its read."""
    preview: Mapping[str, Any] | None = None
    """The facts of the call's dry run, where a rule reads them."""
    shown: Mapping[str, Any] = field(default_factory=dict)
    """For the card, by label."""
    fetched_at: float | None = None
    """None if nothing has been looked up."""
    failure: tuple[Code, str] | None = None
    """Why a lookup failed, which refuses the call."""
    changing: Mapping[str, Changing] = field(default_factory=dict)
    """The labels of the shown facts that the card does not promise will stay the same."""
    title: str = ""
    """The call in an admin's words, from its arguments and its facts."""
    account: str = ""
    """The requester's own account, if the call acts as that."""
    read_as: str = ""
    """Any other accounts of theirs through which its facts or its earlier state are read."""
    after_personal: bool = False
    """Its caller has had results that are for the requester alone."""
    earlier: Earlier | None = None
    """The state of the thing that it updates."""
    origins: tuple[Origin, ...] = ()
    """Where the call's targets came from. Empty if its run had seen no outside text."""
    no_undo: str = ""
    """Why the tool's source could not undo this one call, in a few words."""

    @classmethod
    def of(cls, stored: Mapping[str, Any] | None) -> "Evidence":
        fields = dict(stored or {})
        if "earlier" in fields:
            fields["earlier"] = Earlier(**fields["earlier"])
        origins = tuple(
            Origin(**each | {"path": tuple(each["path"]), "source": Source(each["source"])})
            for each in fields.pop("origins", ())
        )
        return cls(fields.pop("values", {}), origins=origins, **fields)

    @property
    def stored(self) -> dict[str, Any] | None:
        """None if there is nothing to store."""
        found: dict[str, Any] = {"values": self.facts, "preview": self.preview, "shown": self.shown}
        found |= {"earlier": asdict(self.earlier)} if self.earlier else {}
        for name in ("changing", "title", "account", "read_as", "after_personal", "no_undo"):
            if value := getattr(self, name):
                found[name] = value
        found |= {"origins": [*map(asdict, self.origins)]} if self.origins else {}
        has_any = self.fetched_at or self.title or self.account or self.origins or self.after_personal
        return found | {"fetched_at": self.fetched_at} if has_any else None

    def differs_from(self, other: "Evidence") -> bool:
        return (self.facts, self.preview) != (other.facts, other.preview)


class CompiledFact:
    def __init__(self, name: str, settings: Fact) -> None:
        """Raises ConfigError if an expression does not compile."""
        self.name = name
        self.settings = settings
        self.arguments = compile_table(settings.arguments, f"facts.{name}.arguments")
        self.show = compile_table(settings.show, f"facts.{name}.show")

    def covers(self, tool: ToolSpec) -> bool:
        return any(fnmatchcase(tool.name, glob) for glob in self.settings.tools)
