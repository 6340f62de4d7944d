"""The events that belong to no call: refusals, changes of configuration and readings of the record."""

from collections.abc import Iterator

import sqlalchemy as sa

from sayso.audit.display import utc
from sayso.audit.reading import decoded, pages
from sayso.audit.records import Record
from sayso.audit.search.conditions import between
from sayso.audit.search.filters import BadFilter, Filter, has_all
from sayso.ledger.chain import GLOBAL, global_chain
from sayso.store.database import Database
from sayso.store.states import EventKind
from sayso.store.tables import STANDALONE_EVENT, Event, events, people

EVENT_FIELDS = ("at", "kind", "actor", "actor_name", "run_id", "data")
_OF_A_CALL = (EventKind.PREVIEW_COMPUTED, EventKind.FACT_FETCHED)


def record_query(db: Database, reader: str, via: str, action: str, query: str) -> int:
    """Reading the record goes on the record, before anything is shown. Returns the event's number."""
    with db.write() as tx, global_chain(db, tx) as chain:
        chain.append(EventKind.AUDIT_QUERIED, {"via": via, "action": action, "query": query}, actor=reader)
    return chain.length


def recall_query(db: Database, reader: str, number: int) -> tuple[str, float] | None:
    """The text and the time of one of the reader's own queries."""
    with db.read() as tx:
        found = tx.where(Event, chain=GLOBAL, seq=number, kind=EventKind.AUDIT_QUERIED, actor=reader)
    return (decoded(found[0].data)["query"], found[0].at) if found else None


def matching_events(db: Database, wanted: Filter) -> Iterator[Record]:
    """Oldest first. Raises BadFilter at once if the filter is about calls."""
    if wanted != Filter(
        wanted.runs, wanted.users, since=wanted.since, until=wanted.until, words=wanted.words
    ):
        raise BadFilter("Events can be filtered only by run:, user:, since:, until: and words.")
    return _matching(db, wanted)


def _matching(db: Database, wanted: Filter) -> Iterator[Record]:
    name = sa.select(people.c.name).where(people.c.id == events.c.actor).scalar_subquery().label("name")
    selection = sa.select(events, name).where(STANDALONE_EVENT, events.c.kind.not_in(_OF_A_CALL))
    if wanted.runs:
        selection = selection.where(events.c.chain.in_(wanted.runs))
    if wanted.users:
        selection = selection.where(events.c.actor.in_(wanted.users))
    selection = selection.where(*between(events.c.at, wanted))
    for rows in pages(db, selection, (events.c.at, events.c.chain, events.c.seq)):
        for event in rows:
            data, run_id = decoded(event.data), None if event.chain == GLOBAL else event.chain
            if has_all(wanted.words, [event.kind, data]):
                values = (utc(event.at), event.kind, event.actor, event.name, run_id, data)
                yield dict(zip(EVENT_FIELDS, values, strict=True))
