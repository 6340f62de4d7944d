"""The messages in a run's thread: its status, its questions, its answer and the record of its writes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from sayso.audit.jobs import Ending, Job
from sayso.audit.writes import Fate, Write
from sayso.base.outcomes import RAN, Code
from sayso.base.wording import count
from sayso.config.values import USER_ID
from sayso.rich_text import blocks
from sayso.rich_text.blocks import Block, Rendered, context, line, mention, rich, said, shorten, text
from sayso.rich_text.markdown import Formatted
from sayso.service.on_call import FINDINGS
from sayso.service.runs import LATE_AFTER, RunView
from sayso.store.ids import is_dm
from sayso.store.states import QuestionState, RunState
from sayso.store.tables import Call, Question, Run
from sayso_bot.on_call import outcomes
from sayso_bot.render.brief import summary, what_differs
from sayso_bot.undo import views as undo_views

CANCEL = "sayso_cancel"
DETAILS = "sayso_details"
TASK_SHOWN = 600
TOOLS_SHOWN = 12
MISHAPS_SHOWN = 5
CARDS_LINKED = 5

WITHHELD = said("Sayso can no longer show this here.")
NO_WRITES = said("Sayso's record: nothing was changed.")
NO_MORE_WRITES = said("Sayso has corrected its record. All of the changes are listed above.")

_MARKS = {Ending.PARTLY_DONE: "⚠️", Ending.NOT_DONE: "🚫", Ending.UNKNOWN: "⚠️"}
_LABELS = {Fate.EDITED: "Edited", Fate.UNKNOWN: "May have run", Fate.NOT_REACHED: "Never reached"}
_NO_ANSWER = "The run finished, and the model gave no answer."
_PRINTED_NOTHING = "The playbook finished, and printed nothing."
_QUESTION_CLOSED = {
    QuestionState.ANSWERED: "✅ Answered",
    QuestionState.EXPIRED: "⌛ This question has expired.",
    QuestionState.CANCELLED: "This question is closed, because its run has ended.",
    QuestionState.UNDELIVERABLE: "This question is closed.",
}


def first_message(view: RunView, moved_because: str = "", card_channels: Sequence[str] = ()) -> Rendered:
    run = view.run
    task = view.task if len(view.task) <= TASK_SHOWN else f"{view.task[:TASK_SHOWN]}…"
    asked = [_who_asked(run), blocks.quote(blocks.clip(task, 4000) or "(erased)")]
    shown = [
        rich(*asked),
        blocks.section(progress(view, card_channels), None if run.ended_at else cancel_button(run)),
    ]
    if moved_because:
        origin = "a direct message" if is_dm(run.origin_channel) else f"<#{run.origin_channel}>"
        shown.append(context(f"You asked in {origin}, but {moved_because}, so this run has moved here."))
    shown.append(context(f"{count(run.calls, 'call')} · `{run.id}`" if run.calls else f"`{run.id}`"))
    notification = blocks.fallback(f"Task: {view.task}", 200)
    return Rendered(notification, shown, simpler=Rendered(notification, shown[1:]))


def moved_to_dm(run: Run) -> Rendered:
    """What stays in a channel of a run that uses its requester's own account."""
    words = "own account, so the answer is in their direct messages with Sayso."
    return Rendered(
        f"This uses the requester's {words}",
        [rich(line("🔒 This uses ", mention(run.requester), f"'s {words}"))],
    )


def _who_asked(run: Run) -> Block:
    if run.token:
        return line("A program asked, for ", mention(run.requester), ":")
    if run.trigger:
        name = text(run.trigger, code=True)
        return line("The trigger ", name, " got a webhook. For ", mention(run.requester), ":")
    if run.is_timed_undo:
        return line("The time is up on a change made for ", mention(run.requester), ":")
    if not (run.schedule and run.slot):
        return line(mention(run.requester), " started a playbook:" if run.source else " asked:")
    name, due = text(run.schedule, code=True), blocks.date(run.slot)
    late = text("It is late. " if run.created_at - run.slot > LATE_AFTER else "", bold=True)
    return line("The schedule ", name, " was due ", due, ". ", late, "For ", mention(run.requester), ":")


def cancel_button(run: Run) -> Block:
    return blocks.button("Cancel", CANCEL, run.id)


def progress(view: RunView, card_channels: Sequence[str] = ()) -> str:
    """The run's status line, in mrkdwn."""
    run = view.run
    so_far = f" · {view.job.in_words.capitalize()}: {view.job.tally}" if view.job.writes else ""
    match run.state:
        case RunState.DONE:
            return _heading(view.job)
        case RunState.FAILED:
            return f"❌ *Failed*{so_far}"
        case RunState.CANCELLED if run.was_skipped:
            return "⏭️ *Skipped*, because its last run has not finished"
        case RunState.CANCELLED:
            by = f" by {blocks.who(run.cancelled_by)}" if run.cancelled_by else ""
            return f"⏹️ *Cancelled*{by}{so_far}"
        case RunState.QUEUED:
            return "⏳ *Queued*"
    if run.held:
        return f"❄️ *Held*: an admin has frozen `{run.held}`, so it waits for the thaw"
    if run.waiting_for and run.waiting_until:
        return f"⏸️ *Waiting* until {blocks.when(run.waiting_until)}: {run.waiting_for}"
    if run.stalled_since:
        return f"🔄 *Held up* since {blocks.when(run.stalled_since)}, retrying"
    if view.waiting_question:
        return f"💬 *Waiting for an answer* from {blocks.who(run.requester)}"
    if view.waiting_cards:
        where = " and ".join(f"<#{each}>" for each in card_channels if not USER_ID.fullmatch(each))
        who = ", ".join(blocks.who(each) for each in card_channels if USER_ID.fullmatch(each))
        places = filter(None, [where and f" in {where}", who and f" by DM from {who}"])
        return "✋ *Waiting for approval*" + " and".join(places)
    # A model can ask for a tool by any name at all.
    tool = view.latest_tool or ""
    is_a_name = len(tool) <= 64 and tool.isascii() and tool.replace("-", "_").isidentifier()
    return "⏳ *Working*" + (f", last used `{tool}`" if is_a_name else "")


def _heading(job: Job) -> str:
    if job.only_approved:
        return "👍 *Approved*"
    if job.ending == Ending.DONE:
        return "✅ *Done*"
    if job.differs_only_by_edits:
        return f"✏️ *Ran with edits*: {job.tally}"
    cut_short = ", and it ended in an error" if job.cut_short else ""
    return f"{_MARKS[job.ending]} *{job.ending.in_words.capitalize()}*: {job.tally}{cut_short}"


def answer(view: RunView, formatted: Formatted) -> list[Rendered]:
    if view.run.state == RunState.DONE:
        parts = _messages(formatted) or [said(_PRINTED_NOTHING if view.run.source else _NO_ANSWER)]
    elif view.run.state == RunState.CANCELLED:
        parts = [said(view.reason or "This run was cancelled.")]
    else:
        shown = line(text("This run failed.", bold=True), " ", blocks.clip(view.reason, 4000))
        parts = [
            *_messages(formatted),
            Rendered(blocks.fallback(f"This run failed. {view.reason}"), [rich(shown)]),
        ]
    return parts if view.job.writes or view.job.left else _with_footer(parts, NO_WRITES.text)


def writes(view: RunView, card_links: Sequence[str] = ()) -> list[Rendered]:
    """Sayso's own record, in one short message. There is none for a job with no writes."""
    job = view.job
    if not (job.writes or job.left):
        return []
    if job.only_approved:
        return [said(f"Sayso's record: this was approved, so {job.tally}.")]
    falls_short = job.ending == Ending.PARTLY_DONE and not job.differs_only_by_edits
    heading = f"Sayso's record: {job.tally}.{' The job is only partly done.' if falls_short else ''}"
    shown = [context(heading), rich(blocks.bullets([*_by_tool(job), *_mishaps(job), *_left_alone(job)]))]
    if card_links:
        names = ["The card"] if len(card_links) == 1 else [f"Card {n + 1}" for n in range(len(card_links))]
        shown.append(
            context(" · ".join(f"<{link}|{name}>" for link, name in zip(card_links, names, strict=True)))
        )
    shown += map(blocks.section, undo_views.status_lines(view.undo))
    undo = [undo_views.button(view.run.id)] if view.can_be_undone else []
    return [
        Rendered(heading, [*shown, blocks.actions(blocks.button("Details", DETAILS, view.run.id), *undo)])
    ]


def _left_alone(job: Job) -> list[Block]:
    """What an undo did not try to take back: a line for each tool and reason, with its first few calls."""
    lines = []
    for tool, reason in [*dict.fromkeys((each.tool, each.reason) for each in job.left)][:TOOLS_SHOWN]:
        alike = [each for each in job.left if (each.tool, each.reason) == (tool, reason)]
        why = f": {shorten(alike[0].why, 120)}" if alike[0].why else ""
        which = "; ".join(summary(each.arguments) for each in alike[:MISHAPS_SHOWN] if each.arguments)
        told = f" × {len(alike):,} ({reason.in_words}{why}) {shorten(which, 300)}".rstrip()
        lines.append(line(text("Left alone: ", bold=True), text(tool, code=True), told))
    return lines


def _by_tool(job: Job) -> list[Block]:
    lines = []
    for tool, counts in job.by_tool.items():
        tally = ", ".join(f"{number:,} {fate.in_words}" for fate, number in counts.items())
        lines.append(line(text(shorten(tool, 80) or "(no name)", code=True), f": {tally}"))
    more = len(lines) - TOOLS_SHOWN
    return lines[:TOOLS_SHOWN] + ([line(f"{count(more, 'more tool')}, in Details")] if more > 0 else [])


def _mishaps(job: Job) -> list[Block]:
    """The first writes that are in doubt or did not run, where the thread may be told more than a count."""
    doubtful = [write for write in job.writes if write.fate == Fate.UNKNOWN]
    telling = [write for write in (*doubtful, *job.not_run) if write.arguments]
    lines = []
    for write in telling[:MISHAPS_SHOWN]:
        alike = (other.arguments for other in job.writes if other.tool == write.tool and other.arguments)
        lines.append(
            _write(write, write.arguments if write in doubtful else what_differs(write.arguments, alike))
        )
    more = len(telling) - MISHAPS_SHOWN
    return lines + ([line(f"{more:,} more, in Details")] if more > 0 else [])


def question(run: Run, asked: Question, formatted: Formatted) -> list[Rendered]:
    parts = _messages(formatted) or [said("(no text)")]
    greeting = blocks.section(f"💬 {blocks.who(run.requester)}, a question for you:")
    parts[0] = replace(
        _framed(parts[0], above=[greeting]), text=f"{blocks.who(run.requester)} {parts[0].text}"
    )
    how = f"Reply in this thread to answer. The question expires {blocks.when(asked.expires_at)}."
    return _with_footer(parts, _QUESTION_CLOSED.get(QuestionState(asked.state), how))


def unknown_outcome(call: Call, arguments: Mapping[str, object], readers: list[str]) -> Rendered:
    if call.resolution and call.resolved_by:
        heading = f"☑️ Checked: {FINDINGS[call.resolution]}."
        finding = "found this. Sayso has recorded it, and has run nothing."
        return _about_call(heading, finding, call, arguments, [call.resolved_by])
    advice = "Please check whether it took effect. Sayso never learnt how it ended, and will not repeat it."
    notice = _about_call("⚠️ This call may or may not have run.", advice, call, arguments, readers)
    ending = context("The tool has since answered.") if call.late_outcome else outcomes.buttons(call)
    return _framed(notice, below=[ending])


def late_result(call: Call, arguments: Mapping[str, object], readers: list[str]) -> Rendered:
    if call.late_outcome in RAN:
        news = "✅ This call did run.", "Its result came late, so there is no need to do it again."
    elif call.late_outcome == Code.TOOL_FAILED:
        news = "❌ This call did not run.", "The tool has now said that it failed, and changed nothing."
    else:
        news = "⚠️ This call still may or may not have run.", "It ended in an error. Please check by hand."
    return _about_call(*news, call, arguments, readers)


def left_out(what: str, why: str) -> Rendered:
    return said(f"{shorten(what, 200)} could not be posted ({why}).")


def _about_call(
    heading: str, advice: str, call: Call, arguments: Mapping[str, object], readers: list[str]
) -> Rendered:
    addressed = [piece for reader in readers for piece in (mention(reader), " ")]
    shown = rich(
        line(text(heading, bold=True)),
        blocks.quote(text(call.tool, code=True), f" {summary(arguments)}" if arguments else ""),
        line(*addressed, advice),
    )
    return Rendered(blocks.fallback(f"{heading} ({call.tool})"), [shown])


def _write(write: Write, arguments: Mapping[str, object]) -> Block:
    label = _LABELS.get(write.fate, write.fate.capitalize())
    why = f" ({shorten(write.why, 160)})" if write.why and not write.may_have_run else ""
    tool = text(shorten(write.tool, 80) or "(no name)", code=True)
    return line(text(f"{label}: ", bold=True), tool, f" {summary(arguments)}{why}")


def _messages(formatted: Formatted) -> list[Rendered]:
    more = said("That is only the start. The whole text follows as a file.")
    return [*formatted.messages, *([] if formatted.whole else [more])]


def _with_footer(parts: list[Rendered], footer: str) -> list[Rendered]:
    return [*parts[:-1], _framed(parts[-1], below=[context(footer)])]


def _framed(message: Rendered, *, above: Sequence[Block] = (), below: Sequence[Block] = ()) -> Rendered:
    simpler = message.simpler and _framed(message.simpler, above=above, below=below)
    return Rendered(message.text, [*above, *message.blocks, *below], simpler)
