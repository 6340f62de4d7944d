"""Showing a job's other steps, which this card does not decide. They are labelled A, B, C and so on."""

from collections.abc import Iterator

from sayso.config.units import describe_duration
from sayso.rich_text import blocks
from sayso.rich_text.blocks import Block, Inline
from sayso.service.card_views import CardView, OtherStep, Status
from sayso_bot.cards.layout import before_after, undo, values, wording
from sayso_bot.cards.layout.calls import Calls, Entry, arguments_of
from sayso_bot.cards.layout.factoring import Shown
from sayso_bot.cards.layout.listing import Listing

_MOST_IN_ONE_LIST = 12
_MOST_PAUSE_LINES = 4
_STANDINGS = {
    "past": "before this card",
    "allowed": "a rule allows it",
    "elsewhere": "on another card",
    "later": "needs an earlier result",
    "refused": "will be refused",
    "dropped": "no longer expected",
}


def all_steps(view: CardView, calls: Calls) -> Iterator[Block]:
    """A short job as one list, in order. A long one as two, so that each can be a table."""
    if (
        (view.others or view.pauses)
        and len(view.others) + len(view.items) <= _MOST_IN_ONE_LIST
        and not calls.rows
    ):
        yield from _in_one_list(view)
    else:
        yield from other_steps(view, marked=True)
        yield from Listing(calls).whole()


def other_steps(view: CardView, *, marked: bool = False) -> Iterator[Block]:
    """Each with its place among the card's calls. Unless `marked`, no status that could change is given."""
    yield from _all_pauses(view)
    if not view.others:
        return
    yield values.note("These steps are not decided here")
    untold: dict[tuple[str, str, Status | None], list[OtherStep]] = {}
    for step in view.others:
        if step.arguments is None:
            untold.setdefault((step.tool, step.kind, _status(step, marked)), []).append(step)
    for (_, _, status), alike in untold.items():
        yield blocks.line(*_lead(view, alike, status), values.BESIDE, _place(alike))
    entries = [entry_of(view, step, marked=marked) for step in view.others if step.arguments is not None]
    yield from Listing(Calls(entries, always_named=True), marked=True).whole()
    yield values.note("\nTo be decided here" if view.waiting else "\nDecided here")


def entry_of(view: CardView, step: OtherStep, *, marked: bool = True) -> Entry:
    about = {"its place": _place([step]), "its standing": _STANDINGS[step.kind]}
    shown, notes = _shown(view, step) | about, frozenset(_notes(view, step))
    return Entry(view.names[step.key], step.tool, shown, _status(step, marked), notes=notes)


def _shown(view: CardView, step: OtherStep) -> Shown:
    return arguments_of(view, step) | _notes(view, step)


def _notes(view: CardView, step: OtherStep) -> Shown:
    notes: Shown = {**before_after.notes_on(view, step, in_long_list=len(view.others) > _MOST_IN_ONE_LIST)}
    if step.no_undo and step.arguments is not None:
        notes[undo.NO_UNDO] = step.no_undo
    return notes | ({undo.ENDS: undo.after(step.undo_after)} if step.undo_after else {})


def _status(step: OtherStep, marked: bool) -> Status | None:
    return step.status if marked or step.kind == "past" else None


def _in_one_list(view: CardView) -> Iterator[Block]:
    calls = Calls.on(view, always_named=True)
    for group in calls.groups:
        yield from calls.shared(group)
    gap = "\n" if any(group.shared for group in calls.groups) else ""
    letters = " Those with a letter are not decided here." if view.others else ""
    yield values.note(f"{gap}All steps, in order.{letters}")
    listing = Listing(calls, marked=len(view.waiting) < len(view.items))
    for number in range(len(view.items) + 1):
        if number:
            yield from _pause_before(view, view.items[number - 1].proposal.asked_fingerprint)
            yield from listing.call(number)
        for step in (each for each in view.others if each.after == number):
            yield from _pause_before(view, step.key)
            lead = _lead(view, [step], step.status)
            if shown := _shown(view, step):
                yield from values.labelled(shown, lead=(*lead, values.BESIDE), between=values.BESIDE)
            else:
                yield blocks.line(*lead)


def _pause_before(view: CardView, key: str) -> Iterator[Block]:
    if seconds := view.pauses.get(key):
        yield blocks.line(*_waits(_length(seconds)))


def _all_pauses(view: CardView) -> Iterator[Block]:
    """A line for each length of pause. Where there are many, the shortest share one line."""
    by_length: dict[float, list[str]] = {}
    for key, seconds in view.pauses.items():
        by_length.setdefault(round(seconds, 3), []).append(view.names[key])
    lengths = sorted(by_length, reverse=True)
    for seconds in lengths[:_MOST_PAUSE_LINES]:
        yield blocks.line(*_waits(_length(seconds)), _before(by_length[seconds]))
    if rest := lengths[_MOST_PAUSE_LINES:]:
        names = [name for seconds in rest for name in by_length[seconds]]
        yield blocks.line(*_waits(f"up to {_length(rest[0])}"), _before(names))


def _waits(length: str) -> tuple[Inline, ...]:
    return "⏸️ ", blocks.text(f"Waits {length}", bold=True)


def _length(seconds: float) -> str:
    return describe_duration(round(seconds, 3) if seconds < 60 else round(seconds))


def _before(names: list[str]) -> str:
    numbers = sorted(int(name) for name in names if name.isdigit())
    letters = blocks.shorten(", ".join(name for name in names if not name.isdigit()), 250)
    named = " and ".join(filter(None, [wording.calls_named(numbers).lower() if numbers else "", letters]))
    return f" before each of {named}" if len(names) > 1 else f" before {named}"


def _lead(view: CardView, alike: list[OtherStep], status: Status | None) -> tuple[Inline, ...]:
    names = blocks.shorten(", ".join(view.names[step.key] for step in alike), 250)
    return (
        blocks.text(f"{names}.  ", bold=True),
        wording.STATUSES[status] + values.BESIDE if status else "",
        blocks.text(alike[0].tool, code=True),
        f" × {len(alike)} " if len(alike) > 1 else " ",
        blocks.text(f"({_STANDINGS[alike[0].kind]})", italic=True),
    )


def _place(alike: list[OtherStep]) -> str:
    numbers = sorted({step.after for step in alike})
    places = ["before call 1"] if numbers[0] == 0 else []
    if after := [number for number in numbers if number]:
        places.append(f"after {wording.calls_named(after).lower()}")
    return ", and ".join(places)
