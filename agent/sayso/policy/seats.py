"""Who fills which seat of a requirement. A role has as many seats as its quorum, and nobody fills two.

A second person stands behind every edit: another approver, or the requester, who needs no seat for that.
"""

from collections.abc import Collection, Iterable, Sequence

from sayso.policy.people import People
from sayso.policy.rules import Requirement, Role


def why_not_vote(people: People, needed: Sequence[Requirement], user: str, requester: str) -> str | None:
    """A phrase such as "is a guest", or None if the person may approve and decline the call."""
    if user == requester and any(need.editors for need in needed):
        return people.why_not_start(user)
    return why_no_seat(people, needed, user, requester)


def why_no_seat(people: People, needed: Sequence[Requirement], user: str, requester: str) -> str | None:
    """None if the person is one of the call's approvers."""
    reasons = [people.why_not_approve(need.voters, user, requester) for need in needed]
    return reasons[0] if reasons and all(reasons) else None


def editors_to_second(
    people: People, needed: Sequence[Requirement], editors: Iterable[str], requester: str
) -> tuple[str, ...]:
    """The editors whose own approval would fill every seat, and whom the rules do not trust with that."""
    if all(need.approve_own_edits for need in needed):
        return ()
    alone = {each for each in editors if all(is_met(people, need, [each], requester) for need in needed)}
    if requester in alone:
        named = [entry for need in needed for entry in need.voters]
        if set(people.users(named)) <= {requester} and not people.unread_groups(named):
            return ()  # The requester is the only approver.
    return tuple(sorted(alone))


def unseconded(
    people: People, needed: Sequence[Requirement], voters: Collection[str], requester: str
) -> list[str]:
    """The editors who still need someone else's approval."""
    return [
        editor
        for editor in dict.fromkeys(editor for need in needed for editor in need.editors)
        if all(voter == editor or why_not_vote(people, needed, voter, requester) for voter in voters)
    ]


def seated(people: People, need: Requirement, voters: Iterable[str], requester: str) -> list[list[str]]:
    """For each of the requirement's roles, the voters who fill it, with as few seats empty as can be."""
    seating = _Seating(people, need, requester)
    for voter in voters:
        seating.add(voter)
    return seating.by_role


def roles_with_room(people: People, need: Requirement, filled: list[list[str]], requester: str) -> set[int]:
    """The indexes of the roles with an empty seat, or with someone who could move to a role with room."""
    seating, roles = _Seating(people, need, requester), need.all_roles
    room = {number for number, role in enumerate(roles) if len(filled[number]) < role.quorum}
    while freed := {
        number
        for number, voters in enumerate(filled)
        if number not in room and any(seating.fits(voter, roles[other]) for voter in voters for other in room)
    }:
        room |= freed
    return room


def is_met(people: People, need: Requirement, voters: Iterable[str], requester: str) -> bool:
    return sum(map(len, seated(people, need, voters, requester))) == need.quorum


def could_be_met(people: People, need: Requirement, requester: str) -> bool:
    """Whether enough people could ever approve. Those not yet looked up get the benefit of the doubt."""
    need = need.model_copy(update={"escalated": True})
    seating, empty = _Seating(people.assuming_members(), need, requester), need.quorum
    for user in {requester, *people.users(need.voters)}:
        if not (empty := empty - seating.add(user)):
            return True
    return bool(people.unread_groups(need.voters))


class _Seating:
    def __init__(self, people: People, need: Requirement, requester: str) -> None:
        self._people = people
        self._need = need
        self._requester = requester
        self._roles = need.all_roles
        self.by_role: list[list[str]] = [[] for _ in self._roles]

    def add(self, voter: str) -> bool:
        """Whether one more seat is filled."""
        return self._seat(voter, set())

    def _seat(self, voter: str, tried: set[int]) -> bool:
        """In an empty seat, or in that of someone who can move to another role."""
        fitting = [n for n, role in enumerate(self._roles) if n not in tried and self.fits(voter, role)]
        for number in fitting:
            if len(self.by_role[number]) < self._roles[number].quorum:
                self.by_role[number].append(voter)
                return True
        tried.update(fitting)
        for sitting in (self.by_role[number] for number in fitting):
            for place, other in enumerate(sitting):
                if self._seat(other, tried):
                    sitting[place] = voter
                    return True
        return False

    def fits(self, voter: str, role: Role) -> bool:
        approvers = (*role.approvers, *self._need.further_approvers)
        return not self._people.why_not_approve(approvers, voter, self._requester)
