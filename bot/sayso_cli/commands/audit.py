"""`sayso audit`: search, summarise, follow and verify the audit log, and tell one run's story."""

import select
import signal
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from enum import StrEnum
from functools import partial
from itertools import chain, islice
from typing import Annotated

import typer

from sayso.audit.display import visible
from sayso.audit.integrity.keying import add_key
from sayso.audit.integrity.links import why_key_is_wrong
from sayso.audit.integrity.verify import Seal, verify
from sayso.audit.records import CALL_FIELDS, run_record
from sayso.audit.reports import export, feed, summary
from sayso.audit.reports.feed import BadCursor, Cursor
from sayso.audit.reports.story import Story
from sayso.audit.search import filters, query
from sayso.audit.search.activity import EVENT_FIELDS, matching_events, record_query
from sayso.audit.search.filters import Filter
from sayso.audit.search.query import better_query
from sayso.base.wording import count
from sayso.config import ConfigError
from sayso.ledger.sealing import seal_all
from sayso.store.database import Database, DatabaseUnavailable
from sayso.store.transaction import NoSuchRow
from sayso_cli.commands import audit_layout as layout
from sayso_cli.startup import configured, current_database, operator, require_audit_key
from sayso_cli.terminal import Meter, show, write

POLL_SECONDS = 1.0

_STOP_SIGNALS = {signal.SIGINT, signal.SIGTERM}

app = typer.Typer()


class Format(StrEnum):
    TABLE = "table"
    JSONL = "jsonl"
    CSV = "csv"


@app.command()
def audit(
    words: Annotated[
        list[str] | None, typer.Argument(metavar="WORDS", help="Filters, after any verb above.")
    ] = None,
    format: Annotated[
        Format, typer.Option(metavar="FORMAT", help="One of table, jsonl and csv.")
    ] = Format.TABLE,
    seal: Annotated[
        str | None, typer.Option("--seal", metavar="SEAL", help="With verify: a seal kept elsewhere.")
    ] = None,
    by: Annotated[
        str | None, typer.Option(metavar="WHAT", help="With summary: rule (default), tool, user or channel.")
    ] = None,
    after: Annotated[
        str | None, typer.Option(metavar="CURSOR", help="With tail: start after the event with this cursor.")
    ] = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="With tail: wait for new events.")] = False,
) -> None:
    """Search, summarise, export or verify the audit log.

    \b
    sayso audit tool:refund since:7d   the calls that match
    sayso audit show RUN               the whole story of one run
    sayso audit events                 refused clicks, configuration changes and the like
    sayso audit summary since:90d      counts, decisions, waiting times and tokens
    sayso audit tail --follow          every event as JSON Lines, for a SIEM
    sayso audit '"summary"'            a search for a word that is also a verb
    sayso audit verify                 whether anything was changed or removed
    sayso audit add-key                give SAYSO_AUDIT_KEY to a log that began without one
    """
    words = words or []
    verb = words[0].lower() if words else ""
    for option, given, its_verb in (
        ("--seal", seal is not None, "verify"),
        ("--by", by is not None, "summary"),
        ("--after", after is not None, "tail"),
        ("--follow", follow, "tail"),
    ):
        if given and verb != its_verb:
            raise ConfigError(f"{option} goes only with `sayso audit {its_verb}`.")
    with configured(level="warning") as settings, current_database(settings) as db:
        try:
            if verb == "verify":
                _verify(db, words[1:], format, seal)
            elif words == ["add-key"]:
                _add_key(db)
            elif verb == "show":
                _show(db, words[1:], format)
            elif verb == "events":
                _events(db, words[1:], format)
            elif verb == "summary":
                _summary(db, words[1:], format, by)
            elif verb == "tail":
                _tail(db, words[1:], format, after, follow=follow)
            else:
                _calls(db, words, format)
        except BadCursor as error:
            raise ConfigError(visible(str(error))) from None


def _calls(db: Database, words: list[str], format: Format) -> None:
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


def _events(db: Database, words: list[str], format: Format) -> None:
    records = matching_events(db, begin_query(db, "events", words, "Events"))
    if format == "table":
        show(layout.event_table(records))
    else:
        write(export.lines(records, format, EVENT_FIELDS))


def _summary(db: Database, words: list[str], format: Format, by: str | None) -> None:
    by = summary.grouping(by)
    wanted = begin_query(db, "summary", words, "Summary")
    with Meter() as meter:
        found = summary.summarise(db, wanted, by, lambda read: meter.update("calls", read))
    if format == "table":
        show(layout.summary_table(found))
    else:
        write(export.lines(found.groups, format, found.fields))


def _tail(db: Database, words: list[str], format: Format, after: str | None, *, follow: bool) -> None:
    if words or format == "csv":
        raise ConfigError(
            "`sayso audit tail` prints every event as JSON Lines, and takes only --after and --follow. "
            """To search for the word: sayso audit '"tail"'"""
        )
    cursor = None if after is None else Cursor.parse(after)
    feed.page(db, cursor, 1)  # A cursor of another database is refused before anything is written.
    require_audit_key(db)
    seal_all(db)
    if follow:
        for stop in _STOP_SIGNALS:  # A shell starts its background jobs with SIGINT ignored.
            signal.signal(stop, signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            _record(db, "tail", after or "")
            _follow(db, cursor)
    # A poll that finds nothing is not recorded, or the next poll would find that record.
    elif feed.page(db, cursor, 1):
        _record(db, "tail", after or "")
        write(export.lines(feed.all_after(db, cursor), "jsonl", ()))


def _follow(db: Database, cursor: Cursor | None) -> None:
    """Print new events until the reader of the output has gone."""
    output = select.poll()
    output.register(sys.stdout, select.POLLOUT)
    away = False
    while not any(state & (select.POLLERR | select.POLLHUP) for _, state in output.poll(0)):
        try:
            found = feed.page(db, cursor)
        except DatabaseUnavailable:
            if not away:
                print("The database is away. Waiting for it; no event will be missed.", file=sys.stderr)
            away, found = True, []
        else:
            if away:
                print("The database is back.", file=sys.stderr)
            away = False
        for line in export.lines(found, "jsonl", ()):
            # A signal can end the wait for a slow reader, but cannot cut a line short.
            output.poll()
            signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
            still_read = write([line])
            signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOP_SIGNALS)
            if not still_read:
                return
        if found:
            cursor = Cursor.parse(found[-1]["cursor"])
        if len(found) < feed.PAGE_SIZE:
            time.sleep(POLL_SECONDS)


def _show(db: Database, words: list[str], format: Format) -> None:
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


def _verify(db: Database, words: list[str], format: Format, seal: str | None) -> None:
    if words or format != "table":
        raise ConfigError("`sayso audit verify` checks the whole record, and takes nothing but --seal.")
    kept = None if seal is None else Seal.parse(seal)
    with Meter() as meter:
        report = verify(db, kept, meter.update)
    show(layout.verdict(report, kept, keyed=bool(db.audit_key)))
    if not report.intact:
        raise typer.Exit(1)


def _add_key(db: Database) -> None:
    with Meter() as meter:
        add_key(db, operator(), meter.update)
    print("The key now covers the whole record. Give SAYSO_AUDIT_KEY to every process before it starts.")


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
