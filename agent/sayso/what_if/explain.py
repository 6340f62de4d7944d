"""What the gate would do with one call under a configuration. Nothing is written, stored or spent."""

import time
from collections.abc import Collection
from contextlib import nullcontext
from copy import copy
from dataclasses import dataclass

from sayso.gate.evidence.lookups import Lookups
from sayso.gate.toolbox import Toolbox
from sayso.on_call import freezes
from sayso.policy import budgets
from sayso.policy.assess import Allow, History, Verdict
from sayso.policy.cases import Asker, Case, Identity
from sayso.policy.history import judge
from sayso.policy.in_force import as_if_published
from sayso.policy.people import People
from sayso.policy.rules import Policy
from sayso.store.database import Database


@dataclass(frozen=True)
class Explanation:
    case: Case
    verdict: Verdict
    assumed_member: bool
    """The requester has not been looked up, and was taken for a full member."""
    has_budget: bool
    unread_groups: list[str]
    """User groups whose members are not known, and could change the verdict."""
    lacks_channel: bool
    """No channel was given, and a rule for the tool applies only in some."""
    frozen: bool

    @property
    def would_ask_for(self) -> list[str]:
        """If the call is allowed, the arguments for which it would not be, had outside text supplied them."""
        if not isinstance(self.verdict, Allow):
            return []
        (exposed := copy(self.case)).suppose_outside(self.case.arguments)
        return [*dict.fromkeys(str(each.path[0]) for each in exposed.unvouched(self.verdict.rule))]


def explain(
    db: Database | None,
    policy: Policy,
    toolbox: Toolbox,
    call: Identity,
    asker: Asker,
    outside: Collection[str] = (),
) -> Explanation:
    """With no database, nobody is known and no budget is spent."""
    if db:
        with db.read() as stored:
            policy = as_if_published(stored, policy.config)
    tool, rules = call.tool, policy.covering(call.tool)
    if (case := Case(policy, call, asker)).lacks_evidence:
        case = Lookups(None, toolbox).complete(case)
    case.suppose_outside(outside)
    named = [*(policy.config.users or [])]
    for rule in rules:
        named += [*(rule.settings.users or []), *(rule.requirement.approvers if rule.requirement else [])]
    with db.read() if db else nullcontext() as tx:
        known = People.stored(tx, policy.config) if tx else People(policy.config, _nobody, _nobody)
        # The bot looks a requester up when they first ask. Until then, they are taken for a full member.
        people, assumed_member = known.assuming_members(), not known.person(asker.requester)
        unread_groups = people.unread_groups(named)
        verdict = judge(
            case, people, History(), spent=lambda charge: budgets.spent(tx, charge, time.time()) if tx else 0
        )
        frozen = bool(tx and tool.scope == "write" and freezes.covering(tx, tool.name))
    return Explanation(
        case,
        verdict,
        assumed_member=assumed_member,
        has_budget=any(rule.settings.budget for rule in rules),
        unread_groups=unread_groups,
        lacks_channel=not asker.channel and any(rule.settings.channels for rule in rules),
        frozen=frozen,
    )


def _nobody(id: str) -> None:
    return None
