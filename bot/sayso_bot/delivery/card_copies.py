"""Posting and updating a card in each channel or DM of its approvers, with the replies under it."""

from contextlib import suppress
from functools import partial

from sayso.config.values import USER_ID
from sayso.rich_text.blocks import Rendered
from sayso.service.card_views import CardView, HoldView, Related, Status
from sayso.store.ids import is_dm
from sayso.store.notices import Kind
from sayso.store.tables import Post
from sayso_bot.bot import Bot
from sayso_bot.cards.layout import hold_message
from sayso_bot.cards.layout.messages import render_card, render_reminder
from sayso_bot.cards.layout.wording import Links
from sayso_bot.delivery.posting import Poster, Slot, is_about_content
from sayso_bot.delivery.run_messages import WITHHELD, moved_to_dm
from sayso_bot.delivery.thread import RunThread
from sayso_bot.slack.api import SlackRefused, SlackUnavailable
from sayso_bot.slack.channels import Channels, cause_of

_HOLD = "hold"
"""The kind of a post that asks whether to carry on."""


class CardCopies:
    def __init__(self, bot: Bot, poster: Poster, thread: RunThread, channels: Channels) -> None:
        self._bot = bot
        self._poster = poster
        self._thread = thread
        self._channels = channels

    async def show(self, card_id: str) -> CardView:
        """Show the card, and then those that point to it."""
        related = await self._bot.run(self._bot.service.cards.related, card_id)
        view = await self._show(card_id, related)
        for other in related.pointing_here:
            await self._show(other, await self._bot.run(self._bot.service.cards.related, other))
        return view

    async def _show(self, card_id: str, related: Related) -> CardView:
        """Update every message about the card. If it still needs a decision, post any missing copy."""
        delays: list[SlackUnavailable] = []
        try:
            await self._thread.place()
        except SlackUnavailable as error:
            # Approvers elsewhere need not wait for the run's channel. Their link to it is added later.
            delays.append(error)
        except SlackRefused:
            pass
        service = self._bot.service
        view = await self._bot.run(service.cards.view, card_id)
        origin = view.run.origin_channel
        if origin and view.run.is_public and not await self._channels.is_public(origin):
            await self._bot.run(service.runs.mark_private, view.run.id)
            view = await self._bot.run(service.cards.view, card_id)
        if view.waiting and view.looked_up and not await self._bot.directory.are_members(view.looked_up):
            view = await self._bot.run(service.cards.reassessed, view)
        links = await self._links(view, related)
        for copy in await self._poster.posted(Kind.CARD, card_id):
            try:
                if view.run.personal and copy.thread_ts and not is_dm(copy.channel):
                    await self._withdraw(copy, moved_to_dm(view.run))
                else:
                    await self._update(copy, await self._render(view, links, copy.channel))
            except SlackUnavailable as error:
                delays.append(error)
        for channel in view.channels if view.waiting else ():
            try:
                if cause := await self._post(view, links, channel):
                    await self._bot.run(service.cards.mark_undeliverable, card_id, cause)
                    break
            except SlackUnavailable as error:
                delays.append(error)
        if delays:
            raise delays[0]
        for reminder in await self._reminders(view):
            await self._update(reminder, await self._bot.run(render_reminder, view))
        for held in view.holds:
            await self._show_hold(view, held)
        return view

    async def remind(self, card_id: str, occasion: str) -> None:
        for copy in await self._poster.posted(Kind.CARD, card_id):
            # Slack's deletion event can be lost, so check that the card is still there.
            try:
                await self._bot.slack.call("chat.getPermalink", channel=copy.channel, message_ts=copy.ts)
            except SlackRefused as refusal:
                if refusal.code == "message_not_found":
                    await self._poster.mark_deleted(copy)
        view = await self.show(card_id)
        if any(item.status == Status.PREPARING for item in view.items):
            raise SlackUnavailable("a dry run is being computed", retry_after=1)
        if view.waiting:
            copies = await self._poster.posted(Kind.CARD, card_id)
            reminder = await self._bot.run(render_reminder, view)
            await self.reply_under(copies, Kind.REMINDER, f"{card_id} {occasion}", reminder)

    async def reply_under(self, copies: list[Post], kind: str, subject: str, message: Rendered) -> None:
        for copy in copies:
            if not await self._channels.why_unfit(copy.channel):
                slot = Slot(kind, subject, copy.channel, copy.thread_ts or copy.ts, copy.ts or "")
                with suppress(SlackRefused):
                    await self._poster.post(slot, message)

    async def _show_hold(self, view: CardView, held: HoldView) -> None:
        message = await self._bot.run(hold_message.render_hold, view, held)
        for post in await self._poster.posted(_HOLD, held.hold.id):
            await self._update(post, message)
        if held.hold.approvers and hold_message.is_open(view, held):
            copies = await self._poster.posted(Kind.CARD, view.card.id)
            await self.reply_under(copies, _HOLD, held.hold.id, message)

    async def _render(self, view: CardView, links: Links, channel: str) -> Rendered:
        quoted = await self._channels.may_quote(view.run.origin_channel, channel, view.run.channel)
        return await self._bot.run(lambda: render_card(view, links, quoted=quoted))

    async def _links(self, view: CardView, related: Related) -> Links:
        link_to = partial(self._bot.card_link, view.run.id)
        return Links(
            run=await self._bot.run_link(view.run.id),
            waits_for=await link_to(related.waits_for) if related.waits_for else None,
            moved_to=tuple([link for other in related.moved_to if (link := await link_to(other))]),
        )

    async def _reminders(self, view: CardView) -> list[Post]:
        """The card's posted reminders. Each one's subject is the card's id, a space, and a time."""
        subjects = (each for each in self._poster.subjects(Kind.REMINDER) if each.split()[0] == view.card.id)
        return [post for subject in subjects for post in await self._poster.posted(Kind.REMINDER, subject)]

    async def _update(self, copy: Post, message: Rendered) -> None:
        if not await self._channels.why_unfit(copy.channel):
            with suppress(SlackRefused):
                await self._poster.edit(copy, message)
                return
        await self._withdraw(copy, WITHHELD)

    async def _withdraw(self, copy: Post, last_word: Rendered) -> None:
        """Replace a copy that cannot be kept current with `last_word`, so that its buttons go."""
        with suppress(SlackRefused):
            await self._poster.edit(copy, last_word)
        await self._poster.mark_deleted(copy)

    async def _post(self, view: CardView, links: Links, channel: str | None) -> str | None:
        """Post a copy of the card. Returns the reason if Slack will never accept it."""
        try:
            if not channel:
                place = await self._thread.place()
                message = await self._render(view, links, place.channel)
                await self._thread.say(Kind.CARD, view.card.id, place.thread_ts, message)
                return None
            where = await self._bot.slack.open_dm(channel) if USER_ID.fullmatch(channel) else channel
            if not (cause := await self._channels.why_unfit(where)):
                message = await self._render(view, links, where)
                await self._poster.post(Slot(Kind.CARD, view.card.id, where, None), message)
                return None
        except SlackRefused as refusal:
            if is_about_content(refusal) or not channel or USER_ID.fullmatch(channel):
                return f"Slack refused it ({refusal.code})"
            cause = cause_of(refusal)
        return f"it belongs in the channel {channel}, but {cause}"
