"""The front door: the only way for the bot, the API and the command line to change a run.

| Module | Is for |
|---|---|
| `service` | runs, cards and questions, through `Service`. It imports no model SDK and no tool |
| `service.on_call` | freezes, everyone's runs and unknown outcomes |
| `service.playbooks` | starting and listing playbooks, and listing schedules |
| `service.metrics` | figures about the whole deployment |
| `service.setup`, `service.explain` | looking at a configuration without running anything |
| `service.hosting` | running a worker, and trying its model and sidecar |
"""

from sayso.approvals.related import Related
from sayso.approvals.voting import MAX_REASON, UNKNOWN_CARD, Click, Counted, call_by_call
from sayso.runs.questions import Answer
from sayso.runs.starting import LATE_AFTER, Started, Task
from sayso.runs.views import RunView
from sayso.service.service import Service, check_rules
from sayso.service.views import CallView, FailedEdit, Term, ToolTerms

__all__ = [
    "LATE_AFTER",
    "MAX_REASON",
    "UNKNOWN_CARD",
    "Answer",
    "CallView",
    "Click",
    "Counted",
    "FailedEdit",
    "Related",
    "RunView",
    "Service",
    "Started",
    "Task",
    "Term",
    "ToolTerms",
    "call_by_call",
    "check_rules",
]
