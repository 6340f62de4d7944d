"""What a card says of how it differs from the one that was sent back."""

from collections.abc import Iterator

from sayso.base.wording import count
from sayso.rich_text import blocks
from sayso.rich_text.blocks import Block
from sayso.service.card_views import CardView, Revision
from sayso_bot.render.brief import summary, what_differs

_MOST = 5
"""Of each kind of difference, how many are spelt out. The card's own list shows every call in full."""


def described(view: CardView) -> Iterator[Block]:
    if not (view.waiting and (revision := view.revision)):
        return
    asked = f"{blocks.shorten(revision.asked_by, 40)} asked: “{blocks.shorten(revision.words, 200)}”"
    yield blocks.line(blocks.text("✏️ Revised. ", bold=True), asked if revision.words else "")
    difference = revision.difference
    kinds = {
        "Removed": [_removed(revision, number) for number in difference.removed],
        "Added": [f"call {number}" for number in difference.added],
        "Changed": [_changed(revision, old, new) for new, old in difference.changed.items()],
    }
    for kind, entries in kinds.items():
        if entries:
            more = [f"and {len(entries) - _MOST:,} more"] if entries[_MOST:] else []
            heading = blocks.text(f"{kind} {count(len(entries), 'call')}:", bold=True)
            yield blocks.line(heading, *(f"\n• {each}" for each in (*entries[:_MOST], *more)))
    if not any(kinds.values()):
        yield blocks.line(blocks.text("No call was added, removed or changed.", bold=True))


def _removed(revision: Revision, number: int) -> str:
    call = revision.before[number]
    alike = (each.arguments for each in revision.before.values() if each.tool == call.tool)
    return blocks.shorten(
        f"{call.tool} {summary(what_differs(call.arguments, alike) or call.arguments)}", 110
    )


def _changed(revision: Revision, old: int, new: int) -> str:
    sides = revision.before[old].arguments, revision.after[new].arguments
    names = [name for name in {**sides[0], **sides[1]} if sides[0].get(name) != sides[1].get(name)]
    if not names:  # As when only a secret value differs.
        return f"call {new}"
    was, now = (summary({name: side[name] for name in names if name in side}) or "(none)" for side in sides)
    return f"call {new}: {blocks.shorten(was, 80)} → {blocks.shorten(now, 80)}"
