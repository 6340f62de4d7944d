"""Who is who, as the bot last stored it. Someone who is not stored may do nothing."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from typing import Self

from sayso.config import Config
from sayso.config.values import REQUESTER, USER_GROUP_ID
from sayso.store.states import Standing
from sayso.store.tables import Person, UserGroup
from sayso.store.transaction import Transaction

_NOT_A_MEMBER = {
    Standing.GUEST: "is a guest",
    Standing.BOT: "is a bot",
    Standing.EXTERNAL: "is from another organisation",
}


class People:
    def __init__(
        self,
        config: Config,
        person: Callable[[str], Person | None],
        user_group: Callable[[str], UserGroup | None],
        emails: Callable[[str], Iterable[Person]] = lambda email: (),
    ) -> None:
        """`person` and `user_group` look up an id. `emails` finds who has a lower-case address."""
        self._emails = emails
        self.config = config
        self.person = person
        self._user_group = user_group

    @classmethod
    def stored(cls, tx: Transaction, config: Config) -> Self:
        """Lives for one transaction."""
        emails = cache(lambda email: tx.where(Person, email=email))
        return cls(config, cache(partial(tx.find, Person)), cache(partial(tx.find, UserGroup)), emails)

    def assuming_members(self) -> Self:
        """The same people, with anyone who has not been looked up taken for a full member."""

        def person(id: str) -> Person:
            return self.person(id) or Person(id=id, name=id, standing=Standing.MEMBER, refreshed_at=0)

        return type(self)(self.config, person, self._user_group, self._emails)

    def name(self, user: str) -> str:
        person = self.person(user)
        return person.name if person else user

    def with_email(self, email: str) -> str | None:
        """An address that has passed to someone else means whoever was last seen with it."""
        found = self._emails(email.lower()) if email.isprintable() else ()
        ranked = sorted(found, key=lambda each: (each.standing != Standing.DEACTIVATED, each.refreshed_at))
        return ranked[-1].id if ranked else None

    def ids(self, entries: Iterable[str]) -> list[str]:
        return self.config.ids_in(entries)

    def users(self, entries: Iterable[str]) -> Iterator[str]:
        for id in self.ids(entries):
            if USER_GROUP_ID.fullmatch(id):
                yield from group.members if (group := self._user_group(id)) else ()
            elif id != REQUESTER:
                yield id

    def lists(self, entries: Iterable[str], user: str) -> bool:
        """Whether the list covers the user, whatever their standing."""
        return user in self.users(entries)

    def unread_groups(self, entries: Iterable[str]) -> list[str]:
        """The list's user groups whose members are not known."""
        return [id for id in self.ids(entries) if USER_GROUP_ID.fullmatch(id) and not self._user_group(id)]

    def is_admin(self, user: str) -> bool:
        return not self._why_not(self.config.admins, user, "is not an admin")

    def may_audit(self, user: str) -> bool:
        """Whether the user may read everyone's runs."""
        return not self._why_not([*self.config.admins, *self.config.auditors], user, "is not an auditor")

    def why_not_start(self, user: str) -> str | None:
        """A phrase such as "is a guest", or None if the user may start runs."""
        if self.config.users is None:
            return self._why_unfit(user, named=False)
        return self._why_not(self.config.users, user, "is not among the people who may use Sayso")

    def why_not_member(self, user: str) -> str | None:
        return self._why_unfit(user, named=False)

    def why_not_approve(self, approvers: Iterable[str], user: str, requester: str) -> str | None:
        if user != requester:
            return self._why_not(approvers, user, "is not one of its approvers")
        return self.why_not_start(user) if REQUESTER in approvers else "started the run"

    def _why_not(self, entries: Iterable[str], user: str, unlisted: str) -> str | None:
        unfit = self._why_unfit(user, named=user in self.ids(entries))
        return unfit or (None if self.lists(entries, user) else unlisted)

    def _why_unfit(self, user: str, *, named: bool) -> str | None:
        if not (person := self.person(user)):
            return "could not be looked up in Slack"
        if person.standing == Standing.DEACTIVATED:
            return "is deactivated"
        return None if named or person.standing == Standing.MEMBER else _NOT_A_MEMBER[person.standing]


def said_to_them(phrase: str) -> str:
    """Turns "is a guest" into "you are a guest"."""
    return f"you are {phrase[3:]}" if phrase.startswith("is ") else f"you {phrase}"
