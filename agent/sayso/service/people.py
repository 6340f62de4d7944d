"""What each person may do, and which people and user groups the bot must look up in Slack."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import sqlalchemy as sa

from sayso.approvals import voting
from sayso.base.refusals import Cause, Refused
from sayso.config import Config
from sayso.config.values import USER_GROUP_ID, USER_ID
from sayso.policy import catalogue, seats
from sayso.policy.people import People, said_to_them
from sayso.policy.rules import CompiledRule, Requirement, Role, describe_budget
from sayso.runs.core import Core
from sayso.store.states import UNFINISHED
from sayso.store.tables import asked_schedules, proposals, runs, sign_ins, tokens
from sayso.tools.definition import ToolSpec


@dataclass(frozen=True)
class Term:
    """What one rule would do with one person's call of a tool, for `/sayso tools`."""

    action: str
    when: str | None
    budget: str | None
    channels: tuple[str, ...]
    roles: tuple[Role, ...] = ()
    """Who would be asked: user ids, user-group ids and "requester". Empty if too few could approve."""
    looked_up: bool = False
    """Sayso looks up who approves each call."""


@dataclass(frozen=True)
class ToolTerms:
    tool: ToolSpec
    terms: tuple[Term, ...]
    """The first term that fits a call decides it."""


class Users:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._db = core.db

    def may_start(self, user: str) -> bool:
        with self._db.read() as tx:
            return not self._core.people(tx).why_not_start(user)

    def are_members(self, users: Iterable[str]) -> bool:
        with self._db.read() as tx:
            return not any(map(self._core.people(tx).why_not_member, users))

    def may_audit(self, user: str) -> bool:
        """Whether the person may read everyone's runs."""
        with self._db.read() as tx:
            return self._core.people(tx).may_audit(user)

    def names_of(self, users: Iterable[str]) -> dict[str, str]:
        """Someone who has not been looked up is named by their id."""
        with self._db.read() as tx:
            people = self._core.people(tx)
            return {user: people.name(user) for user in users}

    def tools_of(self, user: str) -> list[ToolTerms] | Refused:
        with self._db.read() as tx:
            policy, people = self._core.in_force.read(tx), self._core.people(tx)
            if unfit := people.why_not_start(user):
                return Refused(Cause.NOT_ALLOWED, f"You cannot use Sayso's tools: {said_to_them(unfit)}.")
            return [
                ToolTerms(
                    tool, tuple(_term(rule, people, user) for rule in policy.outlook(tool, people, user))
                )
                for name, tool in sorted(catalogue.published(tx).items())
                if not tool.is_own and policy.may_ever_use(tool, people, user)
            ]

    def named_groups(self) -> set[str]:
        """The ids of the user groups that the policy names."""
        return self._config().named_ids(USER_GROUP_ID)

    def groups_for_task(self) -> set[str]:
        """The user groups that say who may ask for what."""
        config = self._config()
        limited = [rule.users for rule in config.rules] + [each.users for each in config.playbooks.values()]
        return _groups_in(config, [config.users, config.admins, config.auditors, *limited])

    def groups_for_card(self, ticket: str) -> set[str]:
        """The user groups that bear on deciding this card: its approvers', and those that admit its calls."""
        if not (card := voting.find_card(self._db, ticket)):
            return set()
        asked = sa.select(proposals.c.tool, proposals.c.requirements).where(proposals.c.card_id == card.id)
        with self._db.read() as tx:
            policy, rows = self._core.in_force.read(tx), tx.execute(asked).all()
            published = catalogue.published(tx)
        tools = [published[name] for name in {row.tool for row in rows} if name in published]
        rules = [rule for rule in policy.rules if any(map(rule.covers, tools))]
        needs = {Requirement.model_validate(each) for row in rows for each in row.requirements}
        needs |= {rule.requirement for rule in rules if rule.requirement}
        approvers = [(*need.approvers, *need.escalate_to) for need in needs]
        askers = [policy.config.users, *(rule.settings.users for rule in rules)]
        return _groups_in(policy.config, [*approvers, *askers])

    def groups_to_read_card(self, ticket: str) -> set[str]:
        config = self._config()
        return self.groups_for_card(ticket) | _groups_in(config, [config.admins, config.auditors])

    def groups_of_admins(self) -> set[str]:
        config = self._config()
        return _groups_in(config, [config.admins])

    def to_keep_current(self) -> set[str]:
        """The ids of everyone whom the policy names, or who has an unfinished run, schedule or sign-in."""
        requesters = sa.select(runs.c.requester).where(runs.c.state.in_(UNFINISHED)).distinct()
        with self._db.read() as tx:
            named = self._core.in_force.read(tx).config.named_ids(USER_ID)
            signed_in = sa.select(sign_ins.c.user).where(sign_ins.c.disconnected_at.is_(None))
            others = requesters.union(sa.select(asked_schedules.c.user), signed_in)
            return named.union(tx.execute(others).scalars())

    def anyone_may_be_asked(self) -> bool:
        """Whether a rule looks up its approvers, so that the bot must know everyone's email."""
        with self._db.read() as tx:
            return any(rule.approvers_from for rule in self._core.in_force.read(tx).rules)

    def with_tokens(self) -> set[str]:
        with self._db.read() as tx:
            return set(tx.execute(sa.select(tokens.c.user).where(tokens.c.revoked_at.is_(None))).scalars())

    def _config(self) -> Config:
        with self._db.read() as tx:
            return self._core.in_force.read(tx).config


def _groups_in(config: Config, lists: Iterable[Iterable[str] | None]) -> set[str]:
    return {id for entries in lists for id in config.ids_in(entries or ()) if USER_GROUP_ID.fullmatch(id)}


def _term(rule: CompiledRule, people: People, user: str) -> Term:
    settings, needs = rule.settings, rule.requirement
    budget = describe_budget(settings) if settings.budget else None
    term = Term(settings.action, settings.when, budget, tuple(settings.channels or ()))
    if settings.approvers_from:
        return replace(term, looked_up=True)
    if not needs or not seats.could_be_met(people, needs, user):
        return term
    # Being listed by id does not let people approve their own calls. Only "requester" does.
    roles = (
        Role(approvers=tuple(id for id in people.ids(role.approvers) if id != user), quorum=role.quorum)
        for role in needs.all_roles
    )
    return replace(term, roles=tuple(roles))
