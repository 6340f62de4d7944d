"""Delivering one notice: for each kind, which Slack messages to post or edit."""

import time
from contextlib import suppress
from itertools import zip_longest

import structlog

from sayso.rich_text.blocks import Rendered
from sayso.rich_text.markdown import Formatted, people_in, render_markdown
from sayso.service.runs import RunView
from sayso.store.notices import Kind
from sayso.store.states import QuestionState
from sayso.store.tables import Notice, Post
from sayso_bot.accounts.views import request_to_connect, wait_is_over
from sayso_bot.bot import Bot
from sayso_bot.cards.layout.messages import render_failed_edit
from sayso_bot.delivery import run_messages
from sayso_bot.delivery.card_copies import CardCopies
from sayso_bot.delivery.posting import Poster, Slot, is_about_content
from sayso_bot.delivery.priorities import Priority, edits_left
from sayso_bot.delivery.thread import Moved, RunThread
from sayso_bot.playbooks.offers import offers_in
from sayso_bot.slack.api import SlackRefused, SlackUnavailable
from sayso_bot.slack.channels import Channels

PROGRESS_GAP = 2
"""Seconds between two progress edits of one message."""

log = structlog.get_logger()


class Courier:
    """Delivers the notices of one run. Delivering one twice changes nothing."""

    def __init__(self, bot: Bot, view: RunView, poster: Poster, channels: Channels) -> None:
        self._bot = bot
        self._service = bot.service
        self._view = view
        self._poster = poster
        self._thread = RunThread(bot, view, poster, channels)
        self._cards = CardCopies(bot, poster, self._thread, channels)

    async def deliver(self, notice: Notice) -> None:
        try:
            await self._deliver(notice)
        except Moved:
            await self.deliver(notice)

    async def apologise(self, notice: Notice) -> None:
        """Say that a notice has been given up, unless it was only an edit."""
        if notice.kind not in (Kind.RUN, Kind.PROGRESS, Kind.CARD_PROGRESS, Kind.TWIN, Kind.UNDO):
            apology = run_messages.left_out("A message about this run", "Sayso's log says why")
            await self._thread.say(Kind.ANSWER, self._view.run.id, "given up", apology)

    async def _deliver(self, notice: Notice) -> None:
        match Kind(notice.kind):
            case Kind.CARD | Kind.CARD_PROGRESS:
                await self._cards.show(notice.subject)
            case Kind.TWIN:
                await self._redraw_cards()
            case Kind.UNDO:
                await self._redraw_cards()
                await self._correct_record()
            case Kind.REMINDER:
                await self._cards.remind(notice.subject, str(notice.created_at))
            case Kind.EDIT_FAILED:
                await self._tell_editor(notice.subject)
            case Kind.SIGN_IN:
                await self._ask_to_connect(notice)
            case Kind.QUESTION:
                await self._ask(notice.subject)
            case Kind.RUN | Kind.PROGRESS:
                await self._thread.show_status(only_renew=notice.kind == Kind.PROGRESS)
                await self._thread.show_progress(lambda first: self._pace(notice, first))
            case Kind.ANSWER:
                await self._answer()
            case Kind.UNKNOWN | Kind.LATE as kind:
                await self._tell_of_outcome(kind, notice.subject)

    async def _redraw_cards(self) -> None:
        for card_id in self._poster.subjects(Kind.CARD):
            await self._cards.show(card_id)

    def _pace(self, notice: Notice, first: Post) -> None:
        """Put off a status edit, by raising SlackUnavailable, while Slack's allowance is short."""
        slack = self._bot.slack
        if notice.kind == Kind.PROGRESS:
            wait = first.sent_at + PROGRESS_GAP - time.time()
            if wait > 0 or edits_left(slack, Priority.PROGRESS) <= 0:
                raise SlackUnavailable("paced", retry_after=max(wait, 0))
        elif not self._view.run.ended_at and edits_left(slack, Priority.WAITING) <= 0:
            raise SlackUnavailable("paced", retry_after=PROGRESS_GAP)

    async def _tell_editor(self, proposal_id: str) -> None:
        """Say by DM that an edit failed: its window has closed, and an ephemeral message would not last."""
        failed = await self._bot.run(self._service.cards.view_failed_edit, proposal_id)
        message = render_failed_edit(failed, await self._bot.card_link(self._view.run.id, failed.card_id))
        dm = await self._bot.slack.open_dm(failed.editor)
        await self._poster.post(Slot(Kind.EDIT_FAILED, proposal_id, dm, None), message)

    async def _ask_to_connect(self, notice: Notice) -> None:
        run, service, accounts = self._view.run, notice.subject.partition(" ")[2], self._service.accounts
        name, link = accounts.name_of(service), await self._bot.run_link(run.id)
        if since := await self._bot.run(accounts.awaited_since, run.id, service):
            dm = await self._bot.slack.open_dm(run.requester)
            slot = Slot(Kind.SIGN_IN, notice.subject, dm, None, str(since))
            await self._poster.post(slot, request_to_connect(service, name, link))
        for post in await self._poster.posted(Kind.SIGN_IN, notice.subject):
            if not since or post.id != slot.id:
                await self._poster.edit(post, wait_is_over(name, link))

    async def _ask(self, question_id: str) -> None:
        view = await self._bot.run(self._service.runs.view_question, question_id)
        question, text = view.question, view.text
        formatted = await self._bot.run(self._format, text)
        parts = run_messages.question(self._view.run, question, formatted)
        try:
            place = await self._thread.place()
            if question.state == QuestionState.OPEN:
                for number, part in enumerate(parts):
                    await self._thread.say(Kind.QUESTION, question_id, f"{place.thread_ts} {number}", part)
                if not formatted.whole:
                    await self._attach(
                        f"question {question_id}", "question.md", text.encode(errors="replace")
                    )
                return
        except SlackRefused:
            await self._bot.run(self._service.runs.mark_question_undeliverable, question_id)
            return
        last = Slot(Kind.QUESTION, question_id, place.channel, None, f"{place.thread_ts} {len(parts) - 1}")
        for post in await self._poster.posted(Kind.QUESTION, question_id):
            if post.id == last.id:
                await self._poster.edit(post, parts[-1])

    async def _answer(self) -> None:
        view, run_id = self._view, self._view.run.id
        formatted = await self._bot.run(self._format, view.answer)
        for section, messages in (
            ("answer", run_messages.answer(view, formatted)),
            ("writes", await self._record()),
            ("offer", await offers_in(self._bot, view)),
        ):
            for number, message in enumerate(messages):
                try:
                    await self._thread.say(Kind.ANSWER, run_id, f"{section} {number}", message)
                except SlackRefused as refusal:
                    if not is_about_content(refusal):
                        raise
                    apology = run_messages.left_out("A part of this reply", refusal.code)
                    await self._thread.say(Kind.ANSWER, run_id, f"{section} {number}", apology)
        if not formatted.whole:
            await self._attach("whole answer", "answer.md", view.answer.encode(errors="replace"))
        saved = await self._bot.run(self._service.runs.saved_files, run_id)
        for number, (name, content) in enumerate(saved.items()):
            await self._attach(f"file {number}", name, content)

    async def _record(self) -> list[Rendered]:
        view = self._view
        cards = view.cards[-run_messages.CARDS_LINKED :]
        links = [link for card in cards if (link := await self._bot.card_link(view.run.id, card))]
        return await self._bot.run(run_messages.writes, view, links)

    def _format(self, markdown: str) -> Formatted:
        return render_markdown(markdown, self._service.people.names_of(people_in(markdown)))

    async def _attach(self, part: str, name: str, content: bytes) -> None:
        place, run_id = await self._thread.place(), self._view.run.id
        try:
            if not content:
                raise SlackRefused("it is empty")
            await self._poster.attach(
                Slot(Kind.ANSWER, run_id, place.channel, place.thread_ts, part), name, content
            )
        except SlackRefused as refusal:
            apology = run_messages.left_out(f"The file {name}", refusal.code)
            await self._thread.say(Kind.ANSWER, run_id, part, apology)

    async def _tell_of_outcome(self, kind: Kind, call_id: str) -> None:
        view = await self._bot.run(self._service.runs.view_call, call_id)
        call, run = view.call, self._view.run
        render = run_messages.unknown_outcome if kind == Kind.UNKNOWN else run_messages.late_result
        try:
            await self._thread.say(kind, call_id, "", render(call, view.in_thread, [call.requester]))
        except SlackRefused as refusal:
            log.warning("requester_unreachable", run_id=call.run_id, error=refusal.code)
        for card_id in view.cards:
            elsewhere = [copy for copy in await self._poster.posted(Kind.CARD, card_id) if not copy.thread_ts]
            await self._cards.reply_under(
                elsewhere, kind, call_id, render(call, view.on_card, view.approvers)
            )
        if call.resolution or call.late_outcome:
            for notice in await self._poster.posted(Kind.UNKNOWN, call_id):
                in_thread = (notice.channel, notice.thread_ts) == (run.channel, run.thread_ts)
                arguments = view.in_thread if in_thread else view.on_card
                with suppress(SlackRefused):
                    await self._poster.edit(notice, run_messages.unknown_outcome(call, arguments, []))
            await self._thread.show_progress()  # It may have been warning of this call.
            await self._correct_record()

    async def _correct_record(self) -> None:
        """Bring the record of the run's writes up to date, if it has been posted."""
        run_id = self._view.run.id
        parts = [post for post in await self._poster.posted(Kind.ANSWER, run_id) if " writes " in post.id]
        if not parts:
            return
        messages = await self._record()
        spare = run_messages.NO_MORE_WRITES if messages else run_messages.NO_WRITES
        with suppress(SlackRefused):
            for number, (post, message) in enumerate(zip_longest(parts, messages)):
                if post:
                    await self._poster.edit(post, message or spare)
                else:
                    await self._thread.say(Kind.ANSWER, run_id, f"writes {number}", message)
