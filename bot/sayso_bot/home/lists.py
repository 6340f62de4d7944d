"""The lists on Home, a page at a time, and their first entries as a reply to a command."""

import math
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial

import sqlalchemy as sa

from sayso.base.refusals import Refused
from sayso.base.wording import count
from sayso.plans import references
from sayso.rich_text import blocks
from sayso.rich_text.blocks import Block, Rendered, context, plain, section, shorten
from sayso.service.card_views import CardView
from sayso.service.runs import CallView, RunView
from sayso.store.database import Database
from sayso.store.tables import calls, cards, posts, runs
from sayso_bot.bot import Bot
from sayso_bot.cards.layout.hold_message import hold_entry
from sayso_bot.cards.layout.messages import summary_blocks
from sayso_bot.delivery.run_messages import cancel_button, progress
from sayso_bot.on_call import outcomes
from sayso_bot.render.brief import summary, what_differs

PREVIOUS, NEXT = "sayso_home_previous", "sayso_home_next"

Entry = list[Block]


@dataclass(frozen=True)
class PagedList:
    name: str
    """Carried by its page buttons."""
    title: str
    empty: str
    page_size: int
    """Home holds 100 blocks, for a full page of every list."""
    ids: list[str]
    entries: Callable[[list[str]], Awaitable[list[Entry]]]

    def ids_on(self, number: int) -> list[str]:
        start = self._within(number) * self.page_size
        return self.ids[start : start + self.page_size]

    async def page(self, number: int) -> list[Block]:
        """One page's blocks. The first page is 0, and a number past the end gives the last."""
        if not self.ids:
            return [blocks.header(self.title), section(self.empty)]
        number, ids = self._within(number), self.ids_on(number)
        start = number * self.page_size
        shown = [self._header(), *(block for entry in await self.entries(ids) for block in entry)]
        turns = [
            blocks.button(label, action_id, f"{self.name} {to}")
            for label, action_id, to in (("Previous", PREVIOUS, number - 1), ("Next", NEXT, number + 1))
            if to == self._within(to)
        ]
        place = context(f"Showing {start + 1}–{start + len(ids)} of {len(self.ids)}")
        return [*shown, place, blocks.actions(*turns)] if turns else shown

    async def message(self) -> Rendered:
        if not self.ids:
            return Rendered(self.empty, [section(self.empty)])
        shown, fitted = [self._header()], 0
        for entry in await self.entries(self.ids[: blocks.MESSAGE_BLOCKS // 2 - 1]):
            if not blocks.fits([*shown, *entry], blocks.MESSAGE_SIZE - 400):
                break
            shown, fitted = [*shown, *entry], fitted + 1
        if fitted < len(self.ids):
            shown.append(context(f"Showing {fitted} of {len(self.ids)}. Sayso's Home tab has them all."))
        return Rendered(self.title, shown)

    def _within(self, number: int) -> int:
        return max(0, min(number, math.ceil(len(self.ids) / self.page_size) - 1))

    def _header(self) -> Block:
        return blocks.header(f"{self.title} ({len(self.ids)})")


def version_of(db: Database, ids: list[str]) -> object:
    """A value that changes whenever the entry of one of these runs, cards or calls may have."""
    with db.read() as tx:
        run_ids = set(ids)
        for table in (cards, calls):
            run_ids.update(tx.execute(sa.select(table.c.run_id).where(table.c.id.in_(ids))).scalars())
        states = sa.select(runs.c.id, runs.c.chain_length, runs.c.state, runs.c.stalled_since)
        links = sa.select(posts.c.id, posts.c.ts, posts.c.deleted).where(posts.c.run_id.in_(run_ids))
        return {*tx.execute(states.where(runs.c.id.in_(run_ids))), *tx.execute(links)}


async def waiting(bot: Bot, user: str) -> PagedList:
    ids = await bot.run(bot.service.cards.waiting_for, user)
    empty = "Nothing is waiting for your decision."
    return PagedList("waiting", "Waiting for you", empty, 10, ids, partial(_card_entries, bot, user))


async def own_runs(bot: Bot, user: str) -> PagedList:
    ids = await bot.run(bot.service.runs.recent, user, limit=5)
    empty = "You have no runs yet. Start one with `/sayso` and a task."
    return PagedList("own", "Your runs", empty, 8, ids, partial(_run_entries, bot, user))


async def stoppable_runs(bot: Bot, user: str) -> PagedList:
    ids = await bot.run(bot.service.runs.recent, user, limit=0)
    empty = "You have no unfinished runs, so there is nothing to stop."
    return PagedList("own", "Choose the run to cancel", empty, 8, ids, partial(_run_entries, bot, user))


async def everyones_runs(bot: Bot, user: str) -> PagedList | Refused:
    if isinstance(ids := await bot.run(bot.service.on_call.everyones_runs, user), Refused):
        return ids
    empty = "No run is under way."
    return PagedList("all", "Everyone's runs", empty, 8, ids, partial(_run_entries, bot, user))


async def unknown_outcomes(bot: Bot, user: str) -> PagedList:
    ids = await bot.run(bot.service.on_call.unknown_outcomes, user)
    return PagedList("unknown", "Outcomes to check", "There are none.", 5, ids, partial(_call_entries, bot))


async def _card_entries(bot: Bot, reader: str, ids: list[str]) -> list[Entry]:
    views = [await bot.run(bot.service.cards.view, id) for id in ids]
    linked = [(view, await bot.card_link(view.run.id, view.card.id)) for view in views if view.waiting]
    return [hold_entry(view, link, reader) or card_entry(view, link, among=views) for view, link in linked]


def card_entry(view: CardView, link: str | None, among: list[CardView]) -> Entry:
    title, asked = summary_blocks(view, link)
    return [title, context(plain(_first_call(view, among), 600), *asked["elements"])]


def _first_call(view: CardView, among: list[CardView]) -> str:
    """The card's first waiting call in one line, led by what tells it from the other cards' calls."""
    first, *rest = view.waiting
    alike = (i.arguments for card in among for i in card.waiting if i.proposal.tool == first.proposal.tool)
    arguments = {**what_differs(first.arguments, alike), **first.arguments}
    if first.templated:
        arguments = references.substitute(arguments, lambda reference: f"‹{view.label_of(reference)}›")
    said = shorten(first.facts.title, 160) or summary(arguments) or "No arguments"
    return said + (f", and {count(len(rest), 'more call')}" if rest else "")


async def _run_entries(bot: Bot, reader: str, ids: list[str]) -> list[Entry]:
    return [run_entry(await bot.run(bot.service.runs.view, id), await bot.run_link(id), reader) for id in ids]


def run_entry(view: RunView, link: str | None, reader: str) -> Entry:
    run = view.run
    facts = [] if run.requester == reader else [blocks.who(run.requester)]
    facts += [progress(view), blocks.when(run.created_at), *_run_links(run.id, link)]
    task = {"type": "section", "text": plain(shorten(view.task, 150) or "(erased)", 400)}
    return [task if run.ended_at else task | {"accessory": cancel_button(run)}, context(" · ".join(facts))]


async def _call_entries(bot: Bot, ids: list[str]) -> list[Entry]:
    views = [await bot.run(bot.service.runs.view_call, id) for id in ids]
    return [call_entry(view, await bot.run_link(view.call.run_id)) for view in views]


def call_entry(view: CallView, link: str | None) -> Entry:
    call = view.call
    what = blocks.line("⚠️ ", blocks.text(call.tool, code=True), f" {summary(view.arguments)}")
    facts = [blocks.who(call.requester), blocks.when(call.executed_at or call.requested_at)]
    facts += _run_links(call.run_id, link)
    return [blocks.rich(what), context(" · ".join(facts)), outcomes.buttons(call)]


def _run_links(run_id: str, link: str | None) -> list[str]:
    return [f"`{run_id}`", *([f"<{blocks.escape(link)}|Open the thread>"] if link else [])]
