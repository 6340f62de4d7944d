"""A call's targets: the values that say whom it reaches, where it goes, or what it acts on."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

from sayso.base.canonical import Path, leaves
from sayso.config.tool_settings import ToolSettings, field_path
from sayso.plans import references
from sayso.policy.evidence import Origin, Source
from sayso.policy.origins import words
from sayso.schemas.walker import Part, applying
from sayso.tools import roles
from sayso.tools.definition import ToolSpec
from sayso.tools.own import REQUEST_APPROVAL, SCHEDULE_TASK

_URL = re.compile(r"\s*[a-z][a-z0-9]{1,15}://", re.IGNORECASE)
_ADDRESS_AS_KEY = re.compile(r"\w@[\w-]+\.(?!bind$|type$)\w|://")
"""But not OData's "owner@odata.bind"."""
_DELETES = re.compile(r"\bdelete\b", re.IGNORECASE)
_DEEPEST_LISTED = 4
_MOST_REMEMBERED = 1000


@dataclass(frozen=True)
class Target:
    path: Path
    value: Any
    is_link: bool = False
    """The value is a link inside the text at `path`."""
    destroyed: bool = False
    """It is what a destructive call acts on."""

    def origin(self, source: Source, tool: str = "", *, vouched: bool = False) -> Origin:
        return Origin(self.path, source, vouched, tool, self.value if self.is_link else "")


class Targets:
    """Finds the targets of one tool's calls: those that an admin has declared, or else inferred ones."""

    def __init__(self, tool: ToolSpec, settings: ToolSettings) -> None:
        self.tool = tool
        self._declared = None if settings.targets is None else [*map(field_path, settings.targets)]
        self.destructive = (
            roles.is_destructive(tool) if settings.destructive is None else settings.destructive
        )
        is_inferred = settings.targets is None and settings.destructive is None
        self.is_sql = is_inferred and tool.scope == "write" and tool.target.startswith("sql:")
        """A statement that deletes is then a target, whole."""
        self._schedules = tool.is_own and tool.name == SCHEDULE_TASK.name
        self._exempt = (tool.is_own and not self._schedules) or tool.name == REQUEST_APPROVAL.name
        self._pinned = set(settings.pin)
        self._by_path: dict[Path, list[Any] | None] = {}

    @property
    def checks_links(self) -> bool:
        """A link in a write's text is a target too, unless an admin has said that the tool has none."""
        return self.tool.scope == "write" and self._declared != [] and not self._exempt

    def of(self, arguments: dict[str, Any], *, templated: bool = False) -> list[Target]:
        """A value that holds a reference is left out. It is judged when that is filled."""
        chosen = {name: value for name, value in arguments.items() if name not in self._pinned}
        found = [] if self._exempt else self._find(chosen)
        return [each for each in found if not (templated and any(references.within(each.value)))]

    def listed(self) -> list[Path]:
        """The places in its schema that take a target."""
        places = [] if self._exempt else _places([Part.root(self.tool.schema)], ())
        chosen = (path for path in places if path[0] not in self._pinned)
        return [*dict.fromkeys(path for path in chosen if self.is_sql or self._is_target(path))]

    def after_edit(
        self, old: dict[str, Any], new: dict[str, Any], origins: Collection[Origin]
    ) -> tuple[Origin, ...]:
        """A target that the edit left alone keeps its origin, and so its warning, wherever it now stands."""
        by_place = {
            (each.path, each.link): each for each in sorted(origins, key=lambda each: not each.vouched)
        }
        was = {
            each.value: by_place.get((each.path, each.value if each.is_link else "")) for each in self.of(old)
        }
        return tuple(
            each.origin(kept.source, kept.tool, vouched=kept.vouched)
            if (kept := was.get(each.value))
            else each.origin(Source.EDIT, vouched=True)
            for each in (self.of(new) if origins else ())
            if was.get(each.value) or each.value not in was
        )

    def _find(self, arguments: dict[str, Any]) -> Iterator[Target]:
        keys: set[str] = set()
        for path, value in leaves(arguments):
            for key in names_of(path) if self.checks_links else ():
                if key not in keys and _ADDRESS_AS_KEY.search(key):
                    keys.add(key)
                    yield Target(path[:1], key, is_link=True)
            if value is None or value == "" or isinstance(value, bool):
                continue
            text = value if isinstance(value, str) else ""
            if self.is_sql and _DELETES.search(text):
                yield Target(path, value, destroyed=True)
            elif (given := self._given_by_schema(path)) is not None:
                if value not in given and not words.is_time(text):
                    yield from (Target(path, each, destroyed=self.destructive) for each in _one_by_one(value))
            elif self.checks_links:
                # Whoever confirms a schedule makes its task their own words, so its card must warn them.
                links = words.links_in(text) + (words.emails_in(text) if self._schedules else [])
                yield from (Target(path, link, is_link=True) for link in links)
            elif self._declared is None and _URL.match(text):
                yield Target(path, value)

    def _given_by_schema(self, path: Path) -> list[Any] | None:
        """None unless the place takes a target. Otherwise the values that the tool itself offers there."""
        path = tuple(min(key, 8) if isinstance(key, int) else key for key in path)  # Later items are alike.
        if path not in self._by_path:
            offered = self._offered(path) if self._is_target(path) else None
            if len(self._by_path) > _MOST_REMEMBERED:  # A caller can make up any number of names.
                return offered
            self._by_path[path] = offered
        return self._by_path[path]

    def _offered(self, path: Path) -> list[Any]:
        parts = [part.keywords for part in Part.root(self.tool.schema).at(path)]
        fixed = [part[keyword] for part in parts for keyword in ("default", "const") if keyword in part]
        choices = [each for part in parts for each in part.get("enum", ())]
        return fixed if self.destructive else fixed + choices

    def _is_target(self, path: Path) -> bool:
        if self._declared is not None:
            return any(is_within(path, each) for each in self._declared)
        if self.tool.scope == "read":
            return roles.is_web_address(self.tool, path)
        if self.destructive and not roles.is_prose(path):
            return True
        return roles.is_recipient(self.tool, path) or roles.is_subject(path)


def names_of(path: Path) -> tuple[str, ...]:
    return tuple(key for key in path if isinstance(key, str))


def is_within(path: Path, field: tuple[str, ...]) -> bool:
    return names_of(path)[: len(field)] == field


def _one_by_one(value: Any) -> list[Any]:
    """Each address of "ann@example.com, bob@example.com"."""
    parts = [part.strip(" ") for part in re.split("[,;]", value)] if isinstance(value, str) else []
    return parts if parts[1:] and all("@" in part and "/" not in part for part in parts) else [value]


def _places(parts: list[Part], path: Path) -> Iterator[Path]:
    parts = applying(parts)
    keys: list[str | int] = [name for part in parts for name in part.keywords.get("properties", {})]
    keys += [0] if any(part.members(0) for part in parts) else []
    if not keys and path and not any(part.keywords.get("type") == "boolean" for part in parts):
        yield path
    for key in dict.fromkeys(keys) if len(path) < _DEEPEST_LISTED else ():
        yield from _places([member for part in parts for member in part.members(key)], (*path, key))
