"""Who is who in Slack, copied into SQL for the core to read."""

import asyncio
import time
from collections.abc import Collection, Coroutine, Iterable
from contextlib import suppress
from functools import partial
from typing import Any

import sqlalchemy as sa
import structlog

from sayso.base.refusals import Cause, Refused
from sayso.service import Service
from sayso.store.states import Standing
from sayso.store.tables import Person, UserGroup, people, user_groups
from sayso_bot.slack.api import Identity, Json, Slack, SlackRefused, SlackUnavailable, next_cursor
from sayso_bot.slack.lookups import Lookups, persistently
from sayso_bot.thread_pool import ThreadPool

STALE_GROUP = 120
STALE_PERSON = 900
STALE_TOKEN_HOLDER = 120
"""Seconds after which each is looked up again. Token holders go sooner: the API cannot ask Slack."""
LIST_FROM = 50
"""With more stale people than this, the whole workspace is listed, and they are not asked for one by one."""
BRIEF_WAIT = 2
"""Seconds to wait for a lookup that would be good to have, but is not needed."""
LOOKUP_PAUSES = (0, 0.5, 1, 2, 4, 8, 15, 30)
LOOKUP_FAILED = "Sayso could not look you up in Slack, so nothing was done. Try again in a moment."
NOT_LOOKED_UP = Refused(Cause.UNAVAILABLE, LOOKUP_FAILED)

_NO_SUCH_PERSON = ("user_not_found", "user_not_visible")
_EVERY_GROUP = "user groups"
_HALF_OF_GROUP_LOOKUPS, _HALF_OF_PERSON_LOOKUPS = 10, 50
"""Of a minute's allowance. The other half is kept for those who cannot go on without one."""

log = structlog.get_logger()


class Directory:
    def __init__(self, service: Service, slack: Slack, threads: ThreadPool) -> None:
        self._people = service.people
        self._db = service.core.db
        self._slack = slack
        self._threads = threads
        self._person_lookups = Lookups(
            self._read_person, partial(slack.pause_left, "users.info"), per_minute=100, ration=True
        )
        self._group_lookups = Lookups(
            self._read_named_groups, partial(slack.pause_left, "usergroups.list"), per_minute=20
        )
        self._listed_at = 0.0
        self._listing = asyncio.Lock()
        self._found_gone: dict[str, float] = {}
        self._unawaited: set[asyncio.Task[bool | None]] = set()

    async def refresh(
        self, user: str, *, patient: bool = False, groups: Collection[str] | None = None
    ) -> bool:
        """Look up the person and user groups now, however slow Slack is. If false, do not trust their rows.

        `groups` are those that the caller needs, by default all that the policy names. A patient lookup is
        for a new task: it lets all others go first, and needs only the groups that say who may ask for what.
        """
        asked_at = time.monotonic()
        if patient and not self._listed_at:
            await self.briefly(self.refresh_everyone())  # The task may need an approver's email at once.
        person = self._person_lookups.fresh(user, asked_at, patient=patient)
        return all(await asyncio.gather(person, self._refresh_groups(groups, asked_at, patient=patient)))

    async def refresh_for_card(self, user: str, ticket: str) -> bool:
        """`refresh`, with only the user groups that bear on deciding this card."""
        return await self.refresh(user, groups=await self._threads.run(self._people.groups_for_card, ticket))

    async def are_members(self, users: set[str]) -> bool:
        """Whether all are full members. Those not seen lately are looked up. Raises SlackUnavailable.

        Someone whom Slack does not know is stored as deactivated, so that no card waits for them.
        """
        for user in await self._threads.run(self._stale, users, STALE_PERSON):
            try:
                await self._read_person(user)
            except SlackRefused as refusal:
                if refusal.code not in _NO_SUCH_PERSON:
                    raise SlackUnavailable(refusal.code) from refusal
                gone = Person(id=user, name=user, standing=Standing.DEACTIVATED, refreshed_at=0)
                await self._threads.run(self._store_unless_newer, [gone])
        return await self._threads.run(self._people.are_members, users)

    async def briefly(self, lookup: Coroutine[Any, Any, bool | None], seconds: float = BRIEF_WAIT) -> bool:
        """False if the lookup fails or is slow. It is left to finish, since others may be sharing it."""
        task = asyncio.create_task(lookup)
        self._unawaited.add(task)
        task.add_done_callback(self._unawaited.discard)
        await asyncio.wait([task], timeout=seconds)
        return task.done() and bool(task.result())

    async def refresh_with_retries(
        self, user: str, *, patient: bool, groups: Collection[str] | None = None
    ) -> bool:
        for pause in LOOKUP_PAUSES:
            await asyncio.sleep(pause)
            if await self.refresh(user, patient=patient, groups=groups):
                return True
        return False

    async def _refresh_groups(
        self, needed: Collection[str] | None, asked_at: float, *, patient: bool
    ) -> bool:
        lookup = partial(self._group_lookups.fresh, _EVERY_GROUP, asked_at, patient=patient)
        if needed is not None:
            return not needed or await lookup()
        if not await self._threads.run(self._people.named_groups):
            return True
        for_task = await self._threads.run(self._people.groups_for_task)
        if for_task or not patient:
            return await lookup()
        # The other groups name approvers, and each click looks those up for itself.
        is_busy = self._slack.calls_in_last_minute("usergroups.list") >= _HALF_OF_GROUP_LOOKUPS
        if not (is_busy or self._slack.pause_left("usergroups.list")):
            await self.briefly(lookup())
        return True

    # Keeping rows current while nobody asks. Each is a chore of its own, so that none waits for another.

    async def refresh_stale_groups(self) -> None:
        if await self._threads.run(self._has_stale_groups):
            await self._group_lookups.fresh(_EVERY_GROUP, time.monotonic(), patient=False)

    async def refresh_token_holders(self) -> None:
        holders = await self._threads.run(self._people.with_tokens)
        await self._one_by_one(holders, STALE_TOKEN_HOLDER, patient=False)

    async def refresh_stale_people(self) -> None:
        """Look up those whom the policy names, its groups' members, and the requesters of unfinished runs."""
        await self.refresh_stale_groups()
        wanted = await self._threads.run(self._people_who_matter)
        if len(await self._threads.run(self._stale, wanted, STALE_PERSON)) > LIST_FROM:
            await self._list_people(wanted)
        await self._one_by_one(wanted, STALE_PERSON, patient=True)  # A list omits other organisations.

    async def refresh_everyone(self) -> None:
        """List the whole workspace if a rule finds approvers by email, since the core cannot ask Slack."""
        if not await self._threads.run(self._people.anyone_may_be_asked):
            return
        async with self._listing:
            if self._listed_at < time.time() - STALE_PERSON:
                with suppress(SlackUnavailable):
                    await self._list_people(None)
                    self._listed_at = time.time()

    async def _one_by_one(self, users: set[str], age: float, *, patient: bool) -> None:
        for user in await self._threads.run(self._stale, users, age):
            await self._person_lookups.fresh(user, time.monotonic(), patient=patient)
            if self._slack.calls_in_last_minute("users.info") > _HALF_OF_PERSON_LOOKUPS:
                await asyncio.sleep(2)

    def _has_stale_groups(self) -> bool:
        recent = sa.select(user_groups.c.id).where(user_groups.c.refreshed_at > time.time() - STALE_GROUP)
        named = self._people.named_groups()
        with self._db.read() as tx:
            return bool(named - set(tx.execute(recent).scalars()))

    def _people_who_matter(self) -> set[str]:
        named, wanted = self._people.named_groups(), self._people.to_keep_current()
        members = sa.select(user_groups.c.members).where(user_groups.c.id.in_(named))
        with self._db.read() as tx:
            return wanted.union(*tx.execute(members).scalars())

    def _stale(self, users: set[str], age: float) -> list[str]:
        """Those who were not looked up in the last `age` seconds, the longest ago first."""
        with self._db.read() as tx:
            seen = dict(tx.execute(sa.select(people.c.id, people.c.refreshed_at)).all())
        stale = [user for user in users if seen.get(user, 0) < time.time() - age]
        return sorted(stale, key=lambda user: seen.get(user, 0))

    # Reading from Slack

    async def _read_person(self, id: str) -> None:
        try:
            user = (await self._slack.call("users.info", user=id))["user"]
        except SlackRefused as refusal:
            if refusal.code in _NO_SUCH_PERSON:
                await self._threads.run(self._mark_deactivated, id)
            raise
        await self._threads.run(self._store, [self._person(user, time.time())])

    async def _list_people(self, wanted: set[str] | None) -> None:
        """Page through the workspace, and store those who are `wanted`, or everyone if that is None."""
        cursor = None
        while True:
            asked_at = time.time()
            try:
                page = await persistently(partial(self._slack.call, "users.list", limit=200, cursor=cursor))
            except SlackRefused as refusal:
                log.warning("lookup_failed", id="every person", error=refusal.code)
                return
            listed = [user for user in page["members"] if wanted is None or user["id"] in wanted]
            found = [self._person(user, asked_at) for user in listed]
            await self._threads.run(self._store_unless_newer, found)
            if not (cursor := next_cursor(page)):
                return

    def _person(self, user: Json, at: float) -> Person:
        profile = user.get("profile") or {}
        name = user.get("real_name") or profile.get("real_name") or user.get("name") or user["id"]
        standing, zone = standing_of(user, self._slack.identity), user.get("tz") or "UTC"
        email = (profile.get("email") or "").lower() or None
        return Person(
            id=user["id"], name=name, standing=standing, time_zone=zone, email=email, refreshed_at=at
        )

    async def _read_named_groups(self, _: str) -> None:
        await self.read_groups(await self._threads.run(self._people.named_groups))

    async def read_groups(self, ids: Iterable[str]) -> None:
        """Store these user groups' members. Raises SlackRefused or SlackUnavailable."""
        listed = await self._slack.call("usergroups.list", include_users="true", include_count="true")
        whole = {
            group["id"]: group["users"]
            for group in listed["usergroups"]
            if "users" in group and len(group["users"]) >= int(group.get("user_count", 0))
        }
        rows = []
        for id in ids:
            members = whole[id] if id in whole else await self._members_of_unlisted(id)
            rows.append(UserGroup(id=id, members=members, refreshed_at=time.time()))
        await self._threads.run(self._store, rows)

    async def _members_of_unlisted(self, id: str) -> list[str]:
        """A group is empty only if Slack says that it is gone. A rule may deny something to its members."""
        if self._found_gone.get(id, 0) > time.time() - STALE_GROUP:
            return []
        try:
            return list((await self._slack.call("usergroups.users.list", usergroup=id))["users"])
        except SlackRefused as refusal:
            if refusal.code != "no_such_subteam":
                raise
            log.warning("user_group_not_found", group=id)
            self._found_gone[id] = time.time()
            return []

    def _store(self, rows: Iterable[Person | UserGroup]) -> None:
        with self._db.write() as tx:
            for row in rows:
                tx.upsert(row)

    def _store_unless_newer(self, found: list[Person]) -> None:
        """Keep a row that a lookup of one person wrote while the list was on its way."""
        with self._db.write() as tx:
            for person in found:
                if not (known := tx.find(Person, person.id)) or known.refreshed_at < person.refreshed_at:
                    tx.upsert(person)

    def _mark_deactivated(self, user: str) -> None:
        with self._db.write() as tx:
            tx.update(Person, {"id": user}, {"standing": Standing.DEACTIVATED, "refreshed_at": time.time()})


def standing_of(user: Json, home: Identity) -> Standing:
    """`is_stranger` is false for an outsider who shares a channel with the app, so it cannot be the test."""
    organisation = (user.get("enterprise_user") or {}).get("enterprise_id")
    ours = user.get("team_id") == home.team_id or (home.enterprise_id and organisation == home.enterprise_id)
    if user.get("deleted"):
        return Standing.DEACTIVATED
    if user.get("is_bot") or user.get("is_app_user") or user["id"] == "USLACKBOT":
        return Standing.BOT
    if not ours or user.get("is_stranger"):
        return Standing.EXTERNAL
    return Standing.GUEST if user.get("is_restricted") or user.get("is_ultra_restricted") else Standing.MEMBER
