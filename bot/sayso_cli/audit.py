"""`sayso audit`: query, summarise and follow the record, tell one run's story, and verify it all."""

import sys
import time
from collections.abc import Iterable
from functools import partial
from itertools import chain, islice

from sayso.audit.display import visible
from sayso.audit.integrity.links import why_key_is_wrong
from sayso.audit.integrity.verify import Seal, verify
from sayso.audit.records import CALL_FIELDS, run_record
from sayso.audit.reports import export, summary
from sayso.audit.reports.feed import BadCursor
from sayso.audit.reports.story import Story
from sayso.audit.search import filters, query
from sayso.audit.search.activity import EVENT_FIELDS, matching_events, record_query
from sayso.audit.search.filters import BadFilter, Filter
from sayso.audit.search.query import better_query
from sayso.base.wording import count
from sayso.config import ConfigError
from sayso.store.database import Database
from sayso.store.transaction import NoSuchRow
from sayso_cli import audit_layout as layout
from sayso_cli import audit_summary, audit_tail
from sayso_cli.audit_terminal import Meter, show, write
from sayso_cli.startup import configured, operator, reachable_database
from sayso_migrations import require_current


def run(
    words: list[str],
    *,
    format: str,
    seal: str | None,
    by: str | None = None,
    after: str | None = None,
    follow: bool = False,
) -> int:
    """Returns the exit status. Raises ConfigError for bad usage."""
    verb = words[0].lower() if words else ""
    for option, given, its_verb in (
        ("--seal", seal is not None, "verify"),
        ("--by", by is not None, "summary"),
        ("--after", after is not None, "tail"),
        ("--follow", follow, "tail"),
    ):
        if given and verb != its_verb:
            raise ConfigError(f"{option} goes only with `sayso audit {its_verb}`.")
    with configured(level="warning") as settings, reachable_database(settings) as db:
        require_current(db)
        try:
            if verb == "verify":
                return _verify(db, words[1:], format, seal)
            if verb == "show":
                _show(db, words[1:], format)
            elif verb == "events":
                _events(db, words[1:], format)
            elif verb == "summary":
                _summary(db, words[1:], format, by)
            elif verb == "tail":
                _tail(db, words[1:], format, after, follow=follow)
            else:
                _calls(db, words, format)
        except (BadFilter, BadCursor) as error:
            raise ConfigError(visible(str(error))) from None
    return 0


def _calls(db: Database, words: list[str], format: str) -> None:
    wanted = begin_query(db, "query" if format == "table" else "export", words, "Calls")
    with Meter(beside_output=True) as meter:
        records = query.matching(db, wanted, lambda searched: meter.update("calls", searched))
        first = list(islice(records, 1))
        if format == "table":
            show(layout.call_table(chain(first, records)))
        else:
            write(export.lines(chain(first, records), format, CALL_FIELDS))
    parse = partial(filters.parse, db, zone=None, now=time.time())
    if wanted.time == "requested" and (more := query.left_out(db, wanted)):
        why = "decided or run in this range, but requested outside it"
        print(f"Left out: {count(more, 'call')} {why}. Add time:any to include such calls.", file=sys.stderr)
    elif not first and (hint := better_query(db, filters.from_shell(words), parse)):
        print(f"This finds some: sayso audit {visible(hint)}", file=sys.stderr)


def _events(db: Database, words: list[str], format: str) -> None:
    records = matching_events(db, begin_query(db, "events", words, "Events"))
    if format == "table":
        show(layout.event_table(records))
    else:
        write(export.lines(records, format, EVENT_FIELDS))


def _summary(db: Database, words: list[str], format: str, by: str | None) -> None:
    by = summary.grouping(by)
    wanted = begin_query(db, "summary", words, "Summary")
    with Meter() as meter:
        found = summary.summarise(db, wanted, by, lambda read: meter.update("calls", read))
    if format == "table":
        show(audit_summary.table(found))
    else:
        write(export.lines(found.groups, format, found.fields))


def _tail(db: Database, words: list[str], format: str, after: str | None, *, follow: bool) -> None:
    if words or format == "csv":
        raise ConfigError(
            "`sayso audit tail` prints every event as JSON Lines, and takes only --after and --follow. "
            """To search for the word: sayso audit '"tail"'"""
        )
    audit_tail.run(db, after, lambda: _record(db, "tail", after or ""), follow=follow)


def _show(db: Database, words: list[str], format: str) -> None:
    if len(words) != 1:
        raise ConfigError("`sayso audit show` takes one run's id. `sayso audit WORD` finds it.")
    run_id = filters.run_id(words[0].removeprefix("run:"))
    if format == "csv":
        raise ConfigError(f"A story does not fit in CSV. For its calls: sayso audit {run_id} --format csv")
    try:
        story = Story(db, run_id, zone=None)
    except NoSuchRow:
        raise ConfigError(f"There is no run {run_id} in this database.") from None
    _record(db, "show", run_id)
    if format == "table":
        show(layout.story(story))
    else:
        calls = list(query.matching(db, Filter(runs=[run_id])))
        write(export.lines([run_record(db, story.run) | {"calls": calls}], format, ()))


def _verify(db: Database, words: list[str], format: str, seal: str | None) -> int:
    if words or format != "table":
        raise ConfigError("`sayso audit verify` checks the whole record, and takes nothing but --seal.")
    kept = None if seal is None else Seal.parse(seal)
    with Meter() as meter:
        report = verify(db, kept, meter.update)
    show(layout.verdict(report, kept, keyed=bool(db.audit_key)))
    return 0 if report.intact else 1


def begin_query(db: Database, action: str, words: Iterable[str], noun: str) -> Filter:
    text = filters.from_shell(list(words))
    wanted = filters.parse(db, text, zone=None, now=time.time())
    _record(db, action, text)
    print(f"{noun}: {visible(wanted.describe(None))}", file=sys.stderr)
    return wanted


def _record(db: Database, action: str, text: str) -> None:
    if why := why_key_is_wrong(db):
        raise ConfigError(f"This query cannot be put on the record. {why}")
    record_query(db, operator(), "cli", action, text)
