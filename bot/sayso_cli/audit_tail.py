"""`sayso audit tail`: every event as a line of JSON, from a cursor on."""

import select
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress

from sayso.audit.reports import export, feed
from sayso.audit.reports.feed import Cursor
from sayso.ledger.sealing import seal_all
from sayso.store.database import Database, DatabaseUnavailable
from sayso_cli.audit_terminal import write
from sayso_cli.startup import require_audit_key

POLL_SECONDS = 1.0

_STOP_SIGNALS = {signal.SIGINT, signal.SIGTERM}


def run(db: Database, after: str | None, record_reading: Callable[[], object], *, follow: bool) -> None:
    """Raises BadCursor."""
    cursor = None if after is None else Cursor.parse(after)
    feed.page(db, cursor, 1)  # A cursor of another database is refused before anything is written.
    require_audit_key(db)
    seal_all(db)
    if follow:
        for stop in _STOP_SIGNALS:  # A shell starts its background jobs with SIGINT ignored.
            signal.signal(stop, signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            record_reading()
            _follow(db, cursor)
    # Where nothing is new, nothing is read. To record that would leave the next poll something to read.
    elif feed.page(db, cursor, 1):
        record_reading()
        write(export.lines(feed.all_after(db, cursor), "jsonl", ()))


def _follow(db: Database, cursor: Cursor | None) -> None:
    """Until the reader of the output has gone."""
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
