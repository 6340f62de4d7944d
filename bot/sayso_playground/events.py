"""Telling the bot of messages, as untidily as Slack does."""

import asyncio
import random
import time
from dataclasses import replace
from xml.sax.saxutils import unescape

from sayso_playground.delivery import Ack, Delivery
from sayso_playground.errors import Json
from sayso_playground.markup import TOKEN
from sayso_playground.state import State, new_id
from sayso_playground.surfaces import Message
from sayso_playground.workspace import APP_ID, BOT_USER, TEAM_ID, Channel, Person

NOT_SENT = Ack(0, failure="not_sent")
PREVIEW_SECONDS = 1


class Events:
    def __init__(self, state: State, delivery: Delivery, seed: int) -> None:
        self._state = state
        self._delivery = delivery
        self._dice = random.Random(seed)
        self._variations: list[tuple[bool, bool]] = []
        self._sent: dict[str, Json] = {}
        self._previewing: set[asyncio.Task[None]] = set()

    async def posted(self, person: Person, place: Channel, message: Message, copies: int = 1) -> Ack:
        event = message.payload() | {"channel": place.id, "event_ts": message.ts, "team": person.team_id}
        if person.is_bot:
            event["bot_id"] = "B" + person.id[1:]
        if place.is_ext_shared:
            event |= {"user_team": person.team_id, "source_team": person.team_id}
        events = self._as_message(place, event | ({"subtype": "file_share"} if message.files else {}))
        if BOT_USER in message.live.mentions & place.members and not (place.is_im or place.is_mpim):
            comes_first, is_bare = self._next_variation()
            left_out = ("files", "attachments") if is_bare else ()
            mention = {key: value for key, value in event.items() if key not in left_out}
            events.insert(0 if comes_first else len(events), mention | {"type": "app_mention"})
        self._preview_later(message)
        return replace(await self._send_all(place, events * copies), message=message)

    async def edited(self, place: Channel, before: Message, after: Message) -> Ack:
        now = after.payload() | {"edited": {"user": after.user, "ts": self._state.new_ts()}}
        events = self._as_change(place, before, {"subtype": "message_changed", "message": now})
        if BOT_USER in after.live.mentions - before.live.mentions:
            events.append(now | {"type": "app_mention", "channel": place.id})
        return replace(await self._send_all(place, events), message=after)

    async def deleted(self, place: Channel, message: Message) -> Ack:
        change = {"subtype": "message_deleted", "deleted_ts": message.ts}
        return await self._send_all(place, self._as_change(place, message, change))

    async def previewed(self, message: Message, url: str, page: Json) -> Ack:
        before, place = self._state.messages.get(message.ts), self._state.find_channel(message.channel)
        if not (before and place):
            return NOT_SENT
        preview = page | {"original_url": url, "title_link": url}
        after = self._state.keep(replace(before, attachments=[*before.attachments, preview]))
        change = {"subtype": "message_changed", "message": after.payload()}
        return await self._send_all(place, self._as_change(place, before, change))

    async def send(self, event: Json, *, shared: bool = False) -> Ack:
        id = new_id("Ev")
        self._sent[id] = {
            "type": "event_callback",
            "team_id": TEAM_ID,
            "api_app_id": APP_ID,
            "event": event,
            "event_id": id,
            "event_time": int(time.time()),
            "is_ext_shared_channel": shared,
            "authorizations": [{"team_id": TEAM_ID, "user_id": BOT_USER, "is_bot": True}],
        }
        return await self._delivery.send_event(self._sent[id])

    async def redeliver(self, event_id: str | None) -> Ack:
        payload = self._sent.get(event_id or next(reversed(self._sent), ""))
        if not payload:
            raise LookupError("No such event has been sent.")
        return await self._delivery.send("events_api", payload, 1, "http_timeout")

    def _next_variation(self) -> tuple[bool, bool]:
        """Whether `app_mention` comes first, and whether it has only words. Each four show every way."""
        if not self._variations:
            self._variations = [(first, bare) for first in (False, True) for bare in (False, True)]
            self._dice.shuffle(self._variations)
        return self._variations.pop()

    def _preview_later(self, message: Message) -> None:
        async def preview(url: str, page: Json) -> None:
            await asyncio.sleep(PREVIEW_SECONDS)
            await self.previewed(message, url, page)

        for url in dict.fromkeys(unescape(target) for target, _ in TOKEN.findall(message.text)):
            if page := self._state.workspace.pages.get(url):
                task = asyncio.create_task(preview(url, page))
                self._previewing.add(task)
                task.add_done_callback(self._previewing.discard)

    def _as_change(self, place: Channel, before: Message, change: Json) -> list[Json]:
        event = {"type": "message", "hidden": True, "channel": place.id, "ts": self._state.new_ts()}
        return self._as_message(place, event | change | {"previous_message": before.payload()})

    def _as_message(self, place: Channel, event: Json) -> list[Json]:
        """The `message` event, or none if the app does not get those of this place."""
        kind = "im" if place.is_im else "group" if place.is_private else "channel"
        subscribed = place.is_im or self._state.channel_messages
        if place.is_mpim:
            kind, subscribed = "mpim", "mpim:history" in self._state.scopes
        return [event | {"channel_type": kind}] if subscribed and BOT_USER in place.members else []

    async def _send_all(self, place: Channel, events: list[Json]) -> Ack:
        """Returns the last one's acknowledgement."""
        ack = NOT_SENT
        for event in events:
            ack = await self.send(event, shared=place.is_ext_shared)
        return ack
