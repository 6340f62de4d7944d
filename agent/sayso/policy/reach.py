"""Which rules can decide a tool's calls, and which are hidden by an earlier rule that takes them all."""

from bisect import bisect_right, insort
from collections import defaultdict
from dataclasses import dataclass
from itertools import product
from operator import attrgetter

from sayso.policy.inspection import Strictness, strictness
from sayso.policy.rules import CompiledRule, Policy
from sayso.tools.definition import ToolSpec

_BY_STRICTNESS = attrgetter("strictness")


@dataclass(frozen=True)
class _Span:
    """The calls that a rule matches. With no users or no channels, it takes any."""

    place: int
    users: frozenset[str]
    channels: frozenset[str]
    subject: str
    strictness: Strictness

    def takes_askers_of(self, other: "_Span") -> bool:
        sides = (self.users, other.users), (self.channels, other.channels)
        return all(not own or (theirs and theirs <= own) for own, theirs in sides)


class Reach:
    def __init__(self, policy: Policy) -> None:
        self._policy, self._rules = policy, policy.with_defaults
        self._spans = {
            id(rule): _Span(
                place,
                frozenset(policy.config.ids_in(rule.settings.users or ())),
                frozenset(rule.settings.channels or ()),
                *strictness(rule.condition),
            )
            for place, rule in enumerate(self._rules)
        }
        self._hiders: dict[tuple[str, str], dict[int, CompiledRule]] = {}

    def rules_for(self, tool: ToolSpec) -> list[CompiledRule]:
        """The rules that can decide a call of this tool, in order. The default may be the last."""
        return [rule for rule in self._policy.covering(tool) if not self.hidden_by(tool, rule)]

    def hidden_by(self, tool: ToolSpec, rule: CompiledRule) -> CompiledRule | None:
        """The first rule that matches every call of the tool that this one does, if that comes earlier."""
        if (key := (tool.name, tool.scope)) not in self._hiders:
            self._hiders[key] = self._find_hiders(self._policy.covering(tool))
        return self._hiders[key].get(id(rule))

    def _find_hiders(self, rules: list[CompiledRule]) -> dict[int, CompiledRule]:
        """Earlier rules are looked up in an index, since comparing each pair would take quadratic time."""
        earlier: defaultdict[tuple[str, str, str], list[_Span]] = defaultdict(list)
        """By user, channel and subject, the loosest first. An empty text stands for any."""
        hiders = {}
        for rule in rules:
            span, wider = self._spans[id(rule)], []
            # A rule that takes all of this one's users and channels takes any one of them.
            user, channel = min(span.users, default=""), min(span.channels, default="")
            for key in earlier.keys() & product({"", user}, {"", channel}, {"", span.subject}):
                as_loose = bisect_right(earlier[key], span.strictness, key=_BY_STRICTNESS)
                wider += [each.place for each in earlier[key][:as_loose] if each.takes_askers_of(span)]
            if wider:
                hiders[id(rule)] = self._rules[min(wider)]
            elif not rule.settings.budget:
                for key in product(span.users or [""], span.channels or [""], [span.subject]):
                    insort(earlier[key], span, key=_BY_STRICTNESS)
        return hiders
