"""A sample of every kind of message, window and Home view, drawn by the bot's own code from example data.

A new kind of card joins `SAMPLES` in one line.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeVar
from zoneinfo import ZoneInfo

from sayso.audit.jobs import Ending, Job
from sayso.audit.records import CALL_FIELDS
from sayso.audit.reports.story import Entry, Passage, Story
from sayso.audit.reports.summary import Summary
from sayso.audit.search.query import Page
from sayso.audit.undos import Left, Reason
from sayso.audit.writes import Fate, Write
from sayso.base.outcomes import Code
from sayso.config.schema import Playbook
from sayso.config.values import TextFile
from sayso.policy.rules import Requirement
from sayso.rich_text.blocks import Block, Rendered
from sayso.rich_text.markdown import render_markdown
from sayso.service.accounts import Account
from sayso.service.card_views import CardView, HoldView, Item, Listed, Revision, Status, Tally
from sayso.service.cards import Access, FailedEdit
from sayso.service.on_call import FreezeState
from sayso.service.people import Term, ToolTerms
from sayso.service.playbooks import ScheduleView
from sayso.service.runs import CallView, RunView
from sayso.service.undos import TimedUndoView
from sayso.store.records import Record
from sayso.store.states import Decision, QuestionState, RunState
from sayso.store.tables import (
    Alert,
    Call,
    Card,
    Freeze,
    Hold,
    Proposal,
    Question,
    Run,
    TimedUndo,
    Vote,
)
from sayso.tools.definition import ToolSpec
from sayso_bot import modals
from sayso_bot.accounts import views as accounts
from sayso_bot.audit import results, story_view, summary_view
from sayso_bot.cards.bookmark import Bookmark
from sayso_bot.cards.editing.form import EditForm
from sayso_bot.cards.layout.hold_message import hold_entry, render_hold
from sayso_bot.cards.layout.messages import render_card, render_failed_edit, render_reminder
from sayso_bot.cards.layout.wording import Links
from sayso_bot.cards.reason import reason_modal
from sayso_bot.cards.review.pages import Layout
from sayso_bot.cards.review.window import review_modal, search_modal
from sayso_bot.delivery import run_messages
from sayso_bot.home import lists, overviews, tab
from sayso_bot.intake.cancelling import stop_offer
from sayso_bot.on_call import alerts
from sayso_bot.on_call.freezing import state_blocks
from sayso_bot.playbooks import form, offers, schedules
from sayso_bot.undo import views as undo_views

Drawn = Rendered | Block
"""A message, or a view."""
R = TypeVar("R", bound=Record)

_AT = 1_700_000_000.0
_PERSON, _LINK = "U0EXAMPLE", "https://example.com/thread"
_TEXT = 'Two lines, to come back as they are:\n<b> & "quotes", *stars*, ünïcode, https://example.com/?a=1&b=2'
_MARKDOWN = render_markdown(
    "# Title\n**Bold**, `code` and [a link](https://example.com).\n\n- One\n  1. Two\n\n> Quoted\n\n"
    "```\ncode\n```\n\n| A | B |\n|---|---|\n| 1 | 2 |"
)
_FIELDS: dict[str, Any] = {
    "to": {"type": "string"},
    "text": {"type": "string"},
    "copies": {"type": "integer"},
    "urgent": {"type": "boolean"},
    "speed": {"type": "string", "enum": ["slow", "fast"]},
    "tags": {"type": "array", "items": {"type": "string"}},
}
ARGUMENTS = {"to": "first", "text": _TEXT, "copies": 1, "urgent": True, "speed": "fast", "tags": ["a", "b"]}
_TOOL = ToolSpec("sample_note", "Send a note.", "write", {"type": "object", "properties": _FIELDS}, "doctor")
_NEEDED = Requirement(
    rule="sample", why="", approvers=(_PERSON,), quorum=1, channel=None, expires=600, editable=True
)


def _row(table: type[R], **columns: Any) -> R:
    """A record with only the columns that are shown."""
    required = {name: None for name, field in table.model_fields.items() if field.is_required()}
    return table(**required | columns)


_RUN = _row(Run, id="run_0000000000000000", requester=_PERSON, state=RunState.WAITING, created_at=_AT)
_CALL = _row(Call, id=f"{_RUN.id}.1.1", run_id=_RUN.id, requester=_PERSON, tool=_TOOL.name, requested_at=_AT)
_QUESTION = _row(Question, state=QuestionState.OPEN, expires_at=_AT)
_FROZEN = FreezeState([Freeze(id="freeze_1", tools="*", actor=_PERSON, frozen_at=_AT)], frozen_runs=1)
_SCHEDULE = ScheduleView("sample", "Once", _PERSON, "D0EXAMPLE", _TEXT, _AT, None, None, may_stop=True)
_BOOKMARK = Bookmark("card_1.1")


def _card(calls: int = 1, status: Status = Status.WAITING, preview: Any = None) -> CardView:
    approval = _row(Vote, voter=_PERSON, name="Example", decision=Decision.APPROVE, at=_AT)
    votes = [] if status == Status.WAITING else [approval]
    items = [
        Item(
            proposal=_row(
                Proposal,
                id=f"prop_{number}",
                position=number,
                asked_fingerprint=f"{number:064}",
                tool=_TOOL.name,
                expires_at=_AT,
                preview=preview and "sample",
            ),
            tool=_TOOL,
            arguments=ARGUMENTS | {"to": f"person{number}@example.com", "copies": number},
            preview=preview,
            status=status,
            detail="",
            asked_again=None,
            changes={},
            tallies=[Tally(_NEEDED, [_PERSON], votes)],
            votes=votes,
            twins={},
            editor=None,
            reason="",
        )
        for number in range(1, calls + 1)
    ]
    return CardView(_row(Card, id="card_1"), _BOOKMARK.ticket, _RUN, "Send the notes", items, "Example")


def _run(state: RunState = RunState.WAITING) -> RunView:
    writes = [
        Write(_TOOL.name, ARGUMENTS, Code.OK, Fate.RAN, "1", call=_CALL),
        Write(_TOOL.name, ARGUMENTS | {"to": "second"}, Code.DECLINED, Fate.DECLINED, "1", "Not today"),
    ]
    run = _row(Run, **_RUN.columns() | {"state": state})
    return RunView(run, _TEXT, "", "", None, ["card_1"], False, Job(Ending.PARTLY_DONE, writes))


def _timed_grant(status: Status) -> Rendered:
    (item,) = (view := _card(1, status)).items
    item.proposal.undo_after = 4 * 3600
    return render_card(replace(view, items=[replace(item, can_be_undone=True)]), Links(_LINK))


def _undo() -> list[Rendered]:
    view, left = _run(RunState.DONE), Left(_CALL.id, _TOOL.name, Reason.CHANGED, arguments=ARGUMENTS)
    card = render_card(replace(_card(), left_alone={f"{_TOOL.name} (changed since)": 1}), Links(_LINK))
    return [card, *run_messages.writes(replace(view, job=replace(view.job, left=[left]), can_be_undone=True))]


def _timed_undo() -> TimedUndoView:
    undo = _row(TimedUndo, id=_CALL.id, run_id=_RUN.id, requester=_PERSON, tool=_TOOL.name, due_at=_AT)
    return TimedUndoView(undo, "", ARGUMENTS, _TEXT)


def _undo_alerts() -> list[Rendered]:
    return [alerts.render(_row(Alert, text=_TEXT, held=held), _timed_undo(), _LINK) for held in (True, False)]


def _review(view: CardView) -> list[Block]:
    layout, access = Layout(view), Access(read=True, decide=True, edit=True)
    return [review_modal(view, layout, access, replace(_BOOKMARK, page=n)) for n in range(len(layout.pages))]


def _held() -> CardView:
    hold = _row(Hold, revision=1, tools=[_TOOL.name], approvers=[_PERSON], at=_AT)
    return replace(_card(3), holds=[HoldView(hold, "An earlier call failed.", _BOOKMARK.ticket)])


def _search() -> list[Block]:
    view, access = _card(30), Access(read=True, decide=True, edit=True)
    found = review_modal(view, Layout(view), access, replace(_BOOKMARK, search="person1"))
    return [search_modal(_BOOKMARK), found]


def _revision() -> Rendered:
    before, after = (
        {
            number: Listed(_TOOL.name, {"to": to, "text": text}, to + text)
            for number, to in enumerate(all_to, 1)
        }
        for all_to, text in ((["first", "second"], "Hello"), (["first", "third"], _TEXT))
    )
    revision = Revision("Example", _TEXT, before, after)
    return render_card(replace(_card(2), revision=revision), Links(_LINK))


def _playbook_form() -> Block:
    script = TextFile.model_construct(path="sample.py", text="")
    playbook = Playbook.model_construct(
        script=script, description="A sample.", declared={"properties": _FIELDS}
    )
    return form.modal(form.Order("sample"), playbook)


def _home() -> Block:
    entries = [
        *lists.card_entry(_card(), _LINK, among=[_card()]),
        *hold_entry(_held(), _LINK, _PERSON),
        *lists.call_entry(CallView(_CALL, ARGUMENTS, [], []), _LINK),
        *lists.run_entry(_run(), _LINK, _PERSON),
        *undo_views.due_blocks([_timed_undo()], 1, 0),
    ]
    return tab.view_of([*state_blocks(_FROZEN), *entries, *overviews.HELP.blocks])


def _audit_results() -> Rendered:
    call = dict.fromkeys(CALL_FIELDS) | {
        "call_id": _CALL.id,
        "run_id": _RUN.id,
        "tool": _TOOL.name,
        "arguments": ARGUMENTS,
        "outcome": "ok",
        "requester": _PERSON,
        "requested_at": "2023-11-14T22:13:20+00:00",
        "decisions": [],
    }
    page = Page([((_AT, _CALL.id), call)], more=(_AT, _CALL.id))
    return results.render(results.Listing(page, results.Place(1), "every call", True, _RUN.id))


def _audit_summary() -> Rendered:
    counted = ("runs", "calls", "ok", "failed", "not_run", "pending", "input_tokens", "output_tokens")
    decided = ("asked", "clicks", "approved", "declined", "edited", "expired", "never_declined")
    figures = dict.fromkeys((*counted, *decided, "median_wait_seconds", "longest_wait_seconds"), 1)
    return summary_view.render(Summary("rule", [figures | {"rule": "sample"}], figures), "every call", 1)


class _Story(Story):
    def __init__(self) -> None:
        self.run, self._reader = _RUN, None

    def entries(self) -> Iterator[Entry]:
        yield Entry(_AT, "Asked", "ok", lines=["A sample.", Passage("Task", _TEXT)], other_run=_RUN.id)


SAMPLES: dict[str, Callable[[], Drawn | Sequence[Drawn]]] = {
    "a card": lambda: render_card(_card(), Links(_LINK)),
    "a card with a dry run": lambda: render_card(_card(preview={"rows": 2}), Links(_LINK)),
    "a card with a list": lambda: render_card(_card(8), Links(_LINK)),
    "a card with a long list": lambda: render_card(_card(120), Links(_LINK)),
    "a card with a secret": lambda: render_card(replace(_card(), has_secrets=True), Links(_LINK)),
    "a settled card": lambda: render_card(_card(3, Status.DONE), Links(_LINK)),
    "a card with a timed undo": lambda: [_timed_grant(Status.WAITING), _timed_grant(Status.DONE)],
    "an undo": _undo,
    "an alert about a timed undo": _undo_alerts,
    "a revision": _revision,
    "a reminder": lambda: render_reminder(_card()),
    "a hold": lambda: render_hold(_held(), _held().holds[0]),
    "a failed edit": lambda: render_failed_edit(FailedEdit(_PERSON, "note", "it failed", _TEXT, ""), _LINK),
    "a run's first message": lambda: run_messages.first_message(_run()),
    "a triggered run's first message": lambda: run_messages.first_message(
        replace(_run(), run=_row(Run, **_RUN.columns() | {"trigger": "sample"}))
    ),
    "an answer": lambda: run_messages.answer(_run(RunState.DONE), _MARKDOWN),
    "a record of writes": lambda: run_messages.writes(_run(RunState.DONE), [_LINK]),
    "a question": lambda: run_messages.question(_RUN, _QUESTION, _MARKDOWN),
    "an unknown outcome": lambda: run_messages.unknown_outcome(_CALL, ARGUMENTS, [_PERSON]),
    "a late result": lambda: run_messages.late_result(_CALL, ARGUMENTS, [_PERSON]),
    "an offer to stop": lambda: stop_offer([_RUN.id], [_BOOKMARK.ticket]) or [],
    "an offer of a playbook": lambda: offers.offer(form.Order("sample")),
    "a schedule": lambda: Rendered("Schedules", schedules.entry(_SCHEDULE)),
    "a freeze": lambda: Rendered("Writes are frozen.", state_blocks(_FROZEN)),
    "help": lambda: overviews.HELP,
    "a list of tools": lambda: overviews.tool_pages([ToolTerms(_TOOL, (Term("allow", None, None, ()),))]),
    "audit results": _audit_results,
    "an audit summary": _audit_summary,
    "the Review window": lambda: _review(_card(3)),
    "the Review window of a long list": lambda: _review(_card(30)),
    "a search in Review": _search,
    "the Edit window": lambda: EditForm(_card(), _card().items[0]).modal(_BOOKMARK),
    "the Decline window": lambda: reason_modal(_card(3), _BOOKMARK),
    "the window that asks for changes": lambda: reason_modal(_card(3), replace(_BOOKMARK, changes=True)),
    "a playbook's window": _playbook_form,
    "a request to sign in": lambda: accounts.request_to_connect("mcp.notes", "notes", _LINK),
    "a list of accounts": lambda: accounts.account_lists(
        [Account("mcp.notes", "notes", True), Account("mcp.wiki", "wiki", False)]
    ),
    "the sign-in window": lambda: accounts.sign_in_window("mcp.notes", "notes", _LINK, "It was declined."),
    "a run's story": lambda: story_view.page_of(_Story(), 1, ZoneInfo("UTC")),
    "a window with a notice": lambda: modals.notice("Review", _TEXT),
    "Home": _home,
}
