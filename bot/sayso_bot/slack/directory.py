"""Who is who in Slack, copied into SQL for the core to read."""

import asyncio
import time
from collections import defaultdict, deque
from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from typing import TypeVar

import sqlalchemy as sa
import structlog

from sayso.base.refusals import Cause, Refused
from sayso.service import Service
from sayso.service.people import Users
from sayso.store.database import Database
from sayso.store.states import Standing
from sayso.store.tables import Person, UserGroup, people, user_groups
from sayso_bot.slack.api import Identity, Json, Slack, SlackRefused, SlackUnavailable, connected
from sayso_bot.threads import Threads

T = TypeVar("T")

STALE_GROUP = 120
STALE_PERSON = 900
STALE_TOKEN_HOLDER = 120
"""Sooner, since the API cannot ask Slack about them as the bot does at each task."""
PATIENT_SHARE = 0.75
"""The share of a minute's lookups that new tasks may use, so that some are left for clicks."""
LOOKUP_PAUSES = (0, 0.5, 1, 2, 4, 8, 15, 30)
LOOKUP_FAILED = "Sayso could not look you up in Slack, so nothing was done. Try again in a moment."
NOT_LOOKED_UP = Refused(Cause.UNAVAILABLE, LOOKUP_FAILED)

log = structlog.get_logger()


class Directory:
    def __init__(self, people: Users, db: Database, slack: Slack, threads: Threads) -> None:
        self._people = people
        self._db = db
        self._slack = slack
        self._threads = threads
        self._person_lookups = _Lookups(
            self._read_person, partial(slack.pause_left, "users.info"), per_minute=100, ration=True
        )
        self._group_lookups = _Lookups(
            self._read_group, partial(slack.pause_left, "usergroups.users.list"), per_minute=20
        )

    async def refresh(self, user: str, *, patient: bool = False) -> bool:
        """Look up the person and the configured user groups now. If false, do not trust what is stored.

        A patient lookup lets all others go first, and waits for as long as the rate limit requires.
        """
        asked_at = time.monotonic()
        named = await self._threads.run(self._people.named_groups)
        groups = (self._group_lookups.fresh(group, asked_at, patient=patient) for group in named)
        return all(await asyncio.gather(self._person_lookups.fresh(user, asked_at, patient=patient), *groups))

    async def refresh_with_retries(self, user: str, *, patient: bool) -> bool:
        for pause in LOOKUP_PAUSES:
            await asyncio.sleep(pause)
            if await self.refresh(user, patient=patient):
                return True
        return False

    async def refresh_group(self, group: str) -> bool:
        return await self._group_lookups.fresh(group, time.monotonic(), patient=False)

    async def refresh_stale(self) -> None:
        """Look up again the named people and groups, and the requesters, whose rows are old."""
        for group in await self._threads.run(self._stale_groups):
            await self._group_lookups.fresh(group, time.monotonic(), patient=True)
        for user in await self._threads.run(self._stale_people):
            await self._person_lookups.fresh(user, time.monotonic(), patient=True)
            if self._slack.calls_in_last_minute("users.info") > 50:
                await asyncio.sleep(2)  # The other half of the allowance is for people who are waiting.

    def _stale_groups(self) -> set[str]:
        recent = sa.select(user_groups.c.id).where(user_groups.c.refreshed_at > time.time() - STALE_GROUP)
        named = self._people.named_groups()
        with self._db.read() as tx:
            return named - set(tx.execute(recent).scalars())

    def _stale_people(self) -> list[str]:
        named, wanted = self._people.named_groups(), self._people.to_keep_current()
        members = sa.select(user_groups.c.members).where(user_groups.c.id.in_(named))
        with self._db.read() as tx:
            wanted = wanted.union(*tx.execute(members).scalars())
            seen = dict(tx.execute(sa.select(people.c.id, people.c.refreshed_at)).all())
        ages = dict.fromkeys(wanted, STALE_PERSON)
        ages |= dict.fromkeys(self._people.with_tokens(), STALE_TOKEN_HOLDER)
        stale = [user for user, age in ages.items() if seen.get(user, 0) < time.time() - age]
        return sorted(stale, key=lambda user: seen.get(user, 0))

    async def _read_person(self, id: str) -> None:
        try:
            user = (await self._slack.call("users.info", user=id))["user"]
        except SlackRefused as refusal:
            if refusal.code in ("user_not_found", "user_not_visible"):
                await self._threads.run(self._mark_deactivated, id)
            raise
        profile = user.get("profile") or {}
        name = user.get("real_name") or profile.get("real_name") or user.get("name") or id
        standing = standing_of(user, self._slack.identity)
        zone = user.get("tz") or "UTC"
        person = Person(id=id, name=name, standing=standing, time_zone=zone, refreshed_at=time.time())
        await self._threads.run(self._store, person)

    async def _read_group(self, id: str) -> None:
        try:
            members = (await self._slack.call("usergroups.users.list", usergroup=id))["users"]
        except SlackRefused as refusal:
            # Only a group that is gone is empty. A rule may deny something to its members.
            if refusal.code != "no_such_subteam":
                raise
            log.warning("user_group_not_found", group=id)
            members = []
        await self._threads.run(self._store, UserGroup(id=id, members=members, refreshed_at=time.time()))

    def _store(self, row: Person | UserGroup) -> None:
        with self._db.write() as tx:
            tx.upsert(row)

    def _mark_deactivated(self, user: str) -> None:
        with self._db.write() as tx:
            tx.update(Person, {"id": user}, {"standing": Standing.DEACTIVATED, "refreshed_at": time.time()})


class _Lookups:
    """Rate-limited lookups. Callers share one only if it begins after they asked, so none is stale."""

    def __init__(
        self,
        read: Callable[[str], Awaitable[None]],
        pause_left: Callable[[], float],
        per_minute: int,
        *,
        ration: bool = False,
    ) -> None:
        """`ration` holds patient callers to their share of every 60 seconds, and not just on average."""
        self._read = read
        self._share = int(per_minute * PATIENT_SHARE) if ration else 0
        self._begun: deque[float] = deque(maxlen=self._share)
        self._pause_left = pause_left
        self._patient_queue = asyncio.Lock()
        self._interval = 60 / per_minute
        self._booked_until = 0.0
        self._turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._latest: dict[str, tuple[float, bool]] = {}

    async def fresh(self, id: str, asked_at: float, *, patient: bool) -> bool:
        if patient:
            # Nothing is booked while it waits here, so nothing urgent can end up behind it.
            async with self._patient_queue:
                while not self._read_since(id, asked_at) and (wait := self._until_spare()) > 0:
                    await asyncio.sleep(min(wait, 1))
        async with self._turns[id]:
            if not self._read_since(id, asked_at):
                await self._keep_pace()
                self._latest[id] = time.monotonic(), await self._try(id)
            return self._latest[id][1]

    def _read_since(self, id: str, moment: float) -> bool:
        return id in self._latest and self._latest[id][0] > moment

    def _until_spare(self) -> float:
        spare_at = self._booked_until - 60 * PATIENT_SHARE
        if self._begun and len(self._begun) == self._share:
            spare_at = max(spare_at, self._begun[0] + 61)  # A second over, for the call's own journey.
        return max(spare_at - time.monotonic(), self._pause_left())

    async def _keep_pace(self) -> None:
        """A minute's allowance may go at once; after that, lookups are evenly spaced."""
        now = time.monotonic()
        self._booked_until = max(self._booked_until, now) + self._interval
        self._begun.append(begins := max(now, self._booked_until - 60))
        await asyncio.sleep(begins - now)

    async def _try(self, id: str, tries: int = 3) -> bool:
        """Retries a brief outage, since a failure refuses everyone who shares the lookup."""
        try:
            await self._read(id)
        except (SlackRefused, SlackUnavailable) as error:
            if tries > 1 and isinstance(error, SlackUnavailable) and error.retry_after <= 2:
                await asyncio.sleep(error.retry_after + 0.1)
                return await self._try(id, tries - 1)
            log.warning("lookup_failed", id=id, error=error.code)
            return False
        return True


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


def look_up(service: Service, db: Database, user: str) -> bool:
    """`Directory.refresh`, from outside a bot. Raises ConfigError if the token is missing or rejected."""
    return _outside_a_bot(service, db, lambda directory: directory.refresh(user))


def look_up_groups(service: Service, db: Database, groups: Iterable[str]) -> set[str]:
    """Read these user groups, from outside a bot. Returns those that could not be read."""

    async def refresh(directory: Directory) -> set[str]:
        return {group for group in groups if not await directory.refresh_group(group)}

    return _outside_a_bot(service, db, refresh)


def _outside_a_bot(service: Service, db: Database, work: Callable[[Directory], Awaitable[T]]) -> T:
    async def connect_and_work() -> T:
        async with connected(service.settings) as slack:
            with Threads(1) as threads:
                return await work(Directory(service.people, db, slack, threads))

    return asyncio.run(connect_and_work())
