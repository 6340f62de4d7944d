"""The people, channels and user groups of a make-believe workspace."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Self

TEAM_ID = "T0EXAMPLE"
APP_ID = "A0SAYSO"
BOT_ID = "B0SAYSO"
BOT_USER = "U0SAYSO"


@dataclass
class Person:
    id: str
    name: str
    tz: str = "UTC"
    title: str = ""
    team_id: str = TEAM_ID
    is_admin: bool = False
    is_guest: bool = False
    is_bot: bool = False
    deleted: bool = False

    @property
    def handle(self) -> str:
        return self.name.partition(" ")[0].lower()


@dataclass
class Channel:
    """The bot is in the channel when `members` holds its user id, U0SAYSO."""

    id: str
    name: str
    members: set[str] = field(default_factory=set)
    topic: str = ""
    is_private: bool = False
    is_ext_shared: bool = False
    is_archived: bool = False
    is_im: bool = False
    is_mpim: bool = False
    """A group DM."""


@dataclass
class UserGroup:
    id: str
    handle: str
    members: set[str] = field(default_factory=set)


@dataclass
class Workspace:
    """Everything is keyed by id and may be changed while the playground runs:

    workspace.people["U0BOB"].deleted = True
    workspace.groups["S0FINANCE"].members.discard("U0ANN")
    workspace.add(Channel("C0NEW", "new", {"U0ANN"}))
    """

    name: str = "Example workspace"
    people: dict[str, Person] = field(default_factory=dict)
    channels: dict[str, Channel] = field(default_factory=dict)
    groups: dict[str, UserGroup] = field(default_factory=dict)
    pages: dict[str, dict[str, str]] = field(default_factory=dict)
    """By address, the `title` and `text` of a link's preview. Nothing is ever fetched."""

    def __post_init__(self) -> None:
        self.people.setdefault(BOT_USER, Person(BOT_USER, "Sayso", is_bot=True))

    def add(self, *items: Person | Channel | UserGroup) -> Self:
        for item in items:
            if isinstance(item, Person):
                self.people[item.id] = item
            elif isinstance(item, Channel):
                self.channels[item.id] = item
            else:
                self.groups[item.id] = item
        return self

    @classmethod
    def example(cls) -> Self:
        """Example data: none of these people exists."""
        staff = {"U0ADMIN", "U0ANN", "U0BOB", "U0CAT", "U0DAN"}
        inside = staff | {BOT_USER}
        incident = {"title": "Example incident 42", "text": "Exports have been failing since 09:10."}
        return cls(pages={"https://status.example.com/42": incident}).add(
            Person("U0ADMIN", "Ada Admin", "Europe/London", "Workspace admin", is_admin=True),
            Person("U0ANN", "Ann Archer", "America/New_York", "Finance"),
            Person("U0BOB", "Bob Baker", "America/Los_Angeles", "Finance"),
            Person("U0CAT", "Cat Chen", "Asia/Singapore", "Support"),
            Person("U0DAN", "Dan Diaz", "Europe/Madrid", "Support"),
            Person("U0GUEST", "Gus Guest", title="Guest", is_guest=True),
            Person("U0GONE", "Gwen Gone", deleted=True),
            Person("U0OUTSIDE", "Olga Outside", title="Another organisation", team_id="T0OUTSIDE"),
            Person("U0OTHERBOT", "Otherbot", is_bot=True),
            Channel("C0GENERAL", "general", inside | {"U0GUEST", "U0OTHERBOT"}, "Anything and everything"),
            Channel("C0SUPPORT", "support", inside | {"U0GUEST"}, "Tickets and customers"),
            Channel("C0APPROVALS", "approvals", set(inside), "Requests that wait for a decision"),
            Channel("C0FINANCE", "finance", set(inside), "Refunds and invoices"),
            Channel("C0PRIVATE", "private", set(staff), "The bot is not in here", is_private=True),
            Channel(
                "C0SHARED",
                "partners",
                inside | {"U0OUTSIDE"},
                "Shared with another organisation",
                is_ext_shared=True,
            ),
            UserGroup("S0FINANCE", "finance", {"U0ANN", "U0BOB"}),
        )

    @classmethod
    def with_ids(
        cls,
        people: Iterable[str] | Mapping[str, str] = (),
        channels: Iterable[str] | Mapping[str, str] = (),
        groups: Iterable[str] | Mapping[str, str] = (),
    ) -> Self:
        """A workspace for the ids in a team's own configuration; a mapping gives each id a name.

        Each user group gets two example members. An example member named nowhere (U0MEMBER) and
        #general (C0GENERAL) are added, and everybody, the bot too, is in every channel.
        """
        workspace = cls("Playground")
        for id, name in (_named(people) | {"U0MEMBER": "Example Member"}).items():
            workspace.people.setdefault(id, Person(id, name))
        for id, handle in _named(groups).items():
            members = [
                Person(f"U{id}{n}", f"{handle}-{n}", title=f"Example member of {handle}") for n in "12"
            ]
            workspace.add(*members, UserGroup(id, handle, {member.id for member in members}))
        for id, name in ({"C0GENERAL": "general"} | _named(channels)).items():
            workspace.add(Channel(id, name.lower(), set(workspace.people)))
        return workspace

    def name_of(self, id: str) -> str:
        """How a mention of this id reads, without its @ or #."""
        if group := self.groups.get(id):
            return group.handle
        named = self.people.get(id) or self.channels.get(id)
        return named.name if named else id


def _named(ids: Iterable[str] | Mapping[str, str]) -> dict[str, str]:
    return dict(ids) if isinstance(ids, Mapping) else {id: id for id in ids}
