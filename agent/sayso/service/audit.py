"""Reading and verifying the record. It needs a database, and no Redis or policy."""

from sayso.audit.display import Zone, gist, local, visible
from sayso.audit.integrity.keys import why_key_is_wrong
from sayso.audit.integrity.verify import MAX_FAULTS, Report, Seal, verify
from sayso.audit.records import CALL_FIELDS, Record, gist_of_arguments, run_record
from sayso.audit.reports import export, feed, summary
from sayso.audit.reports.feed import BadCursor, Cursor
from sayso.audit.reports.story import VERBS, Entry, Passage, Story
from sayso.audit.reports.summary import GROUPINGS, Summary, waited
from sayso.audit.search import filters, query
from sayso.audit.search.activity import EVENT_FIELDS, matching_events, recall_query, record_query
from sayso.audit.search.filters import BadFilter, Filter, from_slack
from sayso.audit.search.hints import better_query
from sayso.audit.search.query import Page, Position
from sayso.ledger.chain import GLOBAL
from sayso.ledger.sealing import seal_all
from sayso.store.transaction import NoSuchRow

__all__ = [
    "CALL_FIELDS",
    "EVENT_FIELDS",
    "GLOBAL",
    "GROUPINGS",
    "MAX_FAULTS",
    "VERBS",
    "BadCursor",
    "BadFilter",
    "Cursor",
    "Entry",
    "Filter",
    "NoSuchRow",
    "Page",
    "Passage",
    "Position",
    "Record",
    "Report",
    "Seal",
    "Story",
    "Summary",
    "Zone",
    "better_query",
    "export",
    "feed",
    "filters",
    "from_slack",
    "gist",
    "gist_of_arguments",
    "local",
    "matching_events",
    "query",
    "recall_query",
    "record_query",
    "run_record",
    "seal_all",
    "summary",
    "verify",
    "visible",
    "waited",
    "why_key_is_wrong",
]
