"""Telling a person exactly what their click counted for."""

from functools import partial

from sayso.base.refusals import Cause, Refused
from sayso.rich_text import blocks
from sayso.service.card_views import CardView
from sayso.service.cards import MAX_REASON, Click, Counted, call_by_call
from sayso_bot.cards.layout.wording import calls_in_words

_REASON_KEPT = "Your words are kept, and are filled in when you next open that window from a card."


def is_unexpected(click: Click, counted: Counted) -> bool:
    """Whether the click did anything but what its button said."""
    unticked = click.approve and (counted.declined or counted.left_out)
    return bool(unticked or counted.missed or counted.outdated or len(click.reason) > MAX_REASON)


def of_click(click: Click, counted: Counted, view: CardView) -> str:
    lines = ["The card had changed since you saw it."] if counted.outdated else []
    if len(view.items) > 1 or counted.left_out:
        lines += ["You approved nothing."] if click.approve and not counted.approved else []
        lines += _calls(counted, view, unticked=click.approve)
    elif counted.sent_back:
        lines.append("✏️ You asked for changes.")
    else:
        lines.append("👍 Your approval is recorded." if counted.approved else "🚫 You declined this request.")
    if len(click.reason) > MAX_REASON:
        lines.append(f"Only the first {MAX_REASON:,} characters of your reason were recorded.")
    if click.reason and any(each.code == Cause.STALE for each in counted.missed.values()):
        lines.append(_REASON_KEPT)
    return "\n".join(lines)


def of_refusal(click: Click, refused: Refused) -> str:
    may_send_again = click.reason and refused.code == Cause.STALE
    return f"{refused.reason}\n{_REASON_KEPT}" if may_send_again else refused.reason


def of_correction(counted: Counted) -> str:
    said = "✏️ Sayso took that as a correction, and withdrew the waiting card. The agent has your words."
    return f"{said}\n{call_by_call(counted.missed)}".strip()


def of_late_untick(counted: Counted, view: CardView) -> str:
    return "\n".join(["Your untick came after an approval.", *_calls(counted, view, unticked=False)])


def _calls(counted: Counted, view: CardView, *, unticked: bool) -> list[str]:
    """`unticked` is whether to explain the declines, which the button did not speak of."""
    lines, named = [], partial(calls_in_words, view, capital=False)
    if counted.approved:
        lines.append(f"👍 You approved {named(counted.approved)}.")
    if counted.declined:
        why = ", as unticked" if unticked else ""
        lines.append(f"🚫 You declined {named(counted.declined)}{why}.")
    if counted.sent_back:
        lines.append(f"✏️ You asked for changes to {named(counted.sent_back)}.")
    for name in dict.fromkeys(counted.left_out.values()):
        numbers = [number for number, by in counted.left_out.items() if by == name]
        verb = "were" if len(numbers) > 1 else "was"
        which = calls_in_words(view, numbers)
        lines.append(f"☐ {which} {verb} left out: unticked by {blocks.shorten(name, 40)}.")
    return [*lines, call_by_call(counted.missed)] if counted.missed else lines
