"""The front door: all that the bot and the command line may use of the core.

| Module | Is for |
|---|---|
| `service` | runs, cards and questions, through `Service`. It imports no model SDK and no tool |
| `service.audit` | reading and verifying the record |
| `service.on_call` | freezes, everyone's runs and unknown outcomes |
| `service.playbooks` | starting and listing playbooks, and listing schedules |
| `service.metrics` | figures about the whole deployment |
| `service.setup`, `service.explain` | looking at a configuration without running anything |
| `service.hosting` | running a worker, and trying its model and sidecar |
"""

from sayso import references
from sayso.approvals.related import Related
from sayso.approvals.views import Access, CardView, HoldView, Item, Seats, Source, Status, Tally
from sayso.approvals.voting import MAX_REASON, UNKNOWN_CARD, Click, Counted, call_by_call
from sayso.attachments.reading import MAX_FILE_BYTES, MAX_FILES, TOO_LARGE, TOO_MANY, Attached
from sayso.audit.display import count
from sayso.base import cpu, logs
from sayso.base.canonical import encode, fingerprint
from sayso.base.outcomes import RAN, Code
from sayso.base.refusals import Cause, Refused
from sayso.base.scrubbing import Scrubber
from sayso.gate.writes import Write
from sayso.references import Reference
from sayso.runs.questions import Answer
from sayso.runs.starting import LATE_AFTER, Started, Task
from sayso.runs.views import RunView
from sayso.schemas.arguments import InvalidArguments, parse
from sayso.service.service import Service, check_rules
from sayso.service.views import CallView, FailedEdit, Term, ToolTerms
from sayso.store.database import Database, DatabaseUnavailable
from sayso.store.ids import RUN_ID
from sayso.store.notices import Kind
from sayso.store.states import Decision, QuestionState, RunState, Standing
from sayso.store.tables import Call, Question, Run, Vote
from sayso.store.transaction import Signal
from sayso.store.wakeups import CHANNEL, Wakeups
from sayso.tools.credentials import scrubber_for
from sayso.tools.definition import ToolSpec

__all__ = [
    "CHANNEL",
    "LATE_AFTER",
    "MAX_FILES",
    "MAX_FILE_BYTES",
    "MAX_REASON",
    "RAN",
    "RUN_ID",
    "TOO_LARGE",
    "TOO_MANY",
    "UNKNOWN_CARD",
    "Access",
    "Answer",
    "Attached",
    "Call",
    "CallView",
    "CardView",
    "Cause",
    "Click",
    "Code",
    "Counted",
    "Database",
    "DatabaseUnavailable",
    "Decision",
    "FailedEdit",
    "HoldView",
    "InvalidArguments",
    "Item",
    "Kind",
    "Question",
    "QuestionState",
    "Reference",
    "Refused",
    "Related",
    "Run",
    "RunState",
    "RunView",
    "Scrubber",
    "Seats",
    "Service",
    "Signal",
    "Source",
    "Standing",
    "Started",
    "Status",
    "Tally",
    "Task",
    "Term",
    "ToolSpec",
    "ToolTerms",
    "Vote",
    "Wakeups",
    "Write",
    "call_by_call",
    "check_rules",
    "count",
    "cpu",
    "encode",
    "fingerprint",
    "logs",
    "parse",
    "references",
    "scrubber_for",
]
