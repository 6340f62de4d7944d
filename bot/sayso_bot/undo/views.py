"""The Undo button, what a card or a record says of an undo, and timed undos in alerts and on Home."""

from sayso.base.wording import count
from sayso.rich_text import blocks
from sayso.rich_text.blocks import Block, Inline
from sayso.service.undos import TimedUndoView, UndoStatus
from sayso.store.tables import Alert
from sayso_bot.render.brief import summary, tool_in_words

UNDO = "sayso_undo"
LET_THROUGH = "sayso_let_through"
DEALT_WITH = "sayso_dealt_with"


def button(run_id: str) -> Block:
    """It asks first, since rules may let an undo run with no card."""
    question = (
        "Sayso will take back what it can of this run's changes, with any approval that the rules ask for."
    )
    confirm = {"title": "Undo this run?", "text": question, "confirm": "Undo", "deny": "Keep it"}
    asking = {part: blocks.plain(words, 300) for part, words in confirm.items()}
    return blocks.button("Undo…", UNDO, run_id) | {"confirm": asking}


def status_lines(status: UndoStatus) -> list[str]:
    """For a card or a record, in mrkdwn."""
    said = []
    if status.undone:
        share = f"{status.undone:,} of {count(status.undone + status.standing, 'change')} undone"
        people = [f"by {' and '.join(map(blocks.who, status.by))}"] if status.by else []
        how = ", and ".join([*people, *(["when its time was up"] if status.on_time else [])])
        said.append(f"↩️ *{share if status.standing else 'Undone'}* {how} · {blocks.when(status.at)}")
    if status.due_at:
        said.append(f"⏱️ *Due to be undone* automatically · {blocks.when(status.due_at)}")
    return said


def alert_blocks(alert: Alert, view: TimedUndoView, link: str | None) -> list[Block]:
    """What follows the words of an alert about a timed undo. `link` leads to its write's run."""
    about = [*_change(view), "\nDue: ", blocks.date(view.undo.due_at)]
    if alert.held is False and view.trouble:
        about.append(f"\nWhat went wrong: {blocks.shorten(view.trouble, 300)}")
    shown, notes = [blocks.rich(blocks.quote(*about))], []
    if alert.held:
        shown.append(blocks.actions(blocks.button("Let this one through", LET_THROUGH, view.undo.id)))
        notes.append("That undoes this change now, and leaves all else frozen.")
    elif alert.held is False:
        shown.append(blocks.actions(blocks.button("It is dealt with", DEALT_WITH, view.undo.id)))
        notes.append("Press that if you have undone it by hand, or it may stay. Sayso then stops trying.")
    notes.append(f"<{link}|View the run>" if link else f"`{view.undo.run_id}`")
    return [*shown, blocks.context(" ".join(notes))]


def due_blocks(soonest: list[TimedUndoView], total: int, now: float) -> list[Block]:
    """One block, since Home's other lists may use nearly all that it holds."""
    if not soonest:
        return []
    lines = [
        blocks.line(
            *_change(each),
            "\n",
            blocks.text("⚠️ Overdue: ", bold=True) if each.undo.due_at < now else "Due: ",
            blocks.date(each.undo.due_at),
            " · ",
            blocks.text(each.undo.run_id, code=True),
        )
        for each in soonest
    ]
    more = [blocks.line(f"{total - len(soonest):,} more, later")] if total > len(soonest) else []
    title = blocks.line(blocks.text(f"⏱️ Due to be undone ({total:,})", bold=True))
    return [blocks.rich(title, blocks.bullets([*lines, *more]))]


def _change(view: TimedUndoView) -> list[Inline]:
    """The write, and who asked for it."""
    name = blocks.shorten(view.title, 120) or tool_in_words(view.undo.tool)
    given = {name: value for name, value in view.arguments.items() if value not in ("", None)}
    which = f" ({summary(given)})" if given and not view.title else ""
    return [blocks.text(name, bold=True), f"{which}, asked for by ", blocks.mention(view.undo.requester)]
