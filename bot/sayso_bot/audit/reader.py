"""Searching the audit log for one person, who gets only what they may see. Every method blocks."""

import io
import time
from functools import partial
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from sayso.audit.display import local
from sayso.audit.records import CALL_FIELDS
from sayso.audit.reports import export, summary
from sayso.audit.reports.story import Story
from sayso.audit.search import filters, query
from sayso.audit.search.activity import recall_query, record_query
from sayso.audit.search.filters import Filter
from sayso.audit.search.query import better_query
from sayso.base import cpu
from sayso.base.refusals import Cause, Refused
from sayso.rich_text.blocks import Block, Rendered
from sayso.service import Service
from sayso.store.states import Standing
from sayso.store.tables import Person, Vote
from sayso_bot.audit import results, story_view, summary_view
from sayso_bot.audit.results import Listing, Place
from sayso_bot.modals import CannotShow

MAX_EXPORT_BYTES = 50 * 2**20
MAX_EXPORT_SECONDS = 60
"""Of processor time."""
MAX_SUMMARY_CALLS = 200_000
MAX_SUMMARY_SECONDS = 20
"""Of processor time."""


class Reader:
    def __init__(self, service: Service, user: str) -> None:
        self._service = service
        self._db = service.core.db
        self._user = user
        self._sees_all = service.people.may_audit(user)
        with self._db.read() as tx:
            person = tx.find(Person, user)
        if not person or person.standing == Standing.DEACTIVATED:
            raise CannotShow("You cannot read the audit log: your account is not active.")
        try:
            self._zone = ZoneInfo(person.time_zone)
        except (ZoneInfoNotFoundError, ValueError):
            self._zone = ZoneInfo("UTC")

    def search(self, text: str) -> Rendered:
        parse = partial(self._filter, now=time.time())
        listing = self._listing(
            parse(text), Place(record_query(self._db, self._user, "slack", "query", text))
        )
        hint = None if listing.page.found else better_query(self._db, text, parse)
        return results.render(listing, hint)

    def turn_to(self, place: Place) -> Rendered:
        return results.render(self._listing(self._filter(*self._recall(place.query)), place))

    def export(self, number: int, format: str) -> tuple[str, bytes]:
        """The file's name and content."""
        text, asked_at = self._recall(number)
        wanted = self._filter(text, asked_at)
        record_query(self._db, self._user, "slack", "export", text)
        content = io.BytesIO()
        if format == "csv":
            content.write("\ufeff".encode())  # Without this mark, Excel does not read it as UTF-8.
        advice = f"Narrow it with since: and until:, or ask an operator to run: sayso audit --format {format}"
        try:
            with cpu.limit(MAX_EXPORT_SECONDS):
                for line in export.lines(query.matching(self._db, wanted), format, CALL_FIELDS):
                    content.write(line.encode())
                    if content.tell() > MAX_EXPORT_BYTES:
                        raise CannotShow(f"That export is larger than {MAX_EXPORT_BYTES >> 20} MB. {advice}")
        except cpu.Overrun:
            raise CannotShow(f"That export takes too long to search for. {advice}") from None
        if not content.tell():
            raise CannotShow("No calls match, so there is nothing to export.")
        return f"sayso-audit-{local(time.time(), self._zone, '%Y-%m-%d-%H%M')}.{format}", content.getvalue()

    def summarise(self, text: str, by: str | None) -> Rendered:
        wanted, by = self._summary_filter(text, time.time()), summary.grouping(by)
        return self._summary(wanted, by, record_query(self._db, self._user, "slack", "summary", text))

    def regroup(self, number: int, by: str) -> Rendered:
        return self._summary(self._summary_filter(*self._recall(number)), summary.grouping(by), number)

    def story(self, run_id: str, page: int, *, first_view: bool) -> Block:
        if not self._may_see(run_id):
            reason = "That run does not exist, or is not yours to see."
            self._service.cards.refuse_click("", self._user, Refused(Cause.NOT_FOUND, reason))
            raise CannotShow(reason)
        if first_view:
            record_query(self._db, self._user, "slack", "show", run_id)
        story = Story(self._db, run_id, self._zone, reader=None if self._sees_all else self._user)
        return story_view.page_of(story, page, self._zone)

    def _filter(self, text: str, now: float) -> Filter:
        wanted = filters.parse(self._db, text, zone=self._zone, now=now, reader=self._user, time="any")
        wanted.reader = None if self._sees_all else self._user
        return wanted

    def _summary_filter(self, text: str, now: float) -> Filter:
        if not self._sees_all:
            raise CannotShow(
                'Only admins and auditors can see a summary. To search for the word: `/sayso-audit "summary"`'
            )
        # By the time of request, as in a terminal, so that no call is in two quarters.
        return filters.parse(self._db, text, zone=self._zone, now=now, reader=self._user)

    def _summary(self, wanted: Filter, by: str, number: int) -> Rendered:
        advice = "Narrow it with since: and until:, or ask an operator to run: sayso audit summary"
        if summary.covers_more_than(self._db, wanted, MAX_SUMMARY_CALLS):
            raise CannotShow(f"That summary covers more than {MAX_SUMMARY_CALLS:,} calls. {advice}")
        try:
            with cpu.limit(MAX_SUMMARY_SECONDS):
                found = summary.summarise(self._db, wanted, by)
        except cpu.Overrun:
            raise CannotShow(f"That summary takes too long to add up. {advice}") from None
        return summary_view.render(found, wanted.describe(self._zone), number)

    def _recall(self, number: int) -> tuple[str, float]:
        if not (asked := recall_query(self._db, self._user, number)):
            raise CannotShow("These results are not from a query of yours. Run /sayso-audit again.")
        return asked

    def _listing(self, wanted: Filter, place: Place) -> Listing:
        page = query.page(self._db, wanted, results.PAGE_SIZE, after=place.after, newest_first=place.older)
        # A run that made no calls has no row to hold its button.
        bare_run = next((id for id in wanted.runs if not page.found and self._may_see(id)), None)
        return Listing(page, place, wanted.describe(self._zone), self._sees_all, bare_run)

    def _may_see(self, run_id: str) -> bool:
        with self._db.read() as tx:
            decided = tx.exists(Vote, run_id=run_id, voter=self._user)
        requester = self._service.runs.requester_of(run_id)
        return requester is not None and (self._sees_all or decided or requester == self._user)
