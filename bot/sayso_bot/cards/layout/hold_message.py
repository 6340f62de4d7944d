"""The small message that asks those who approved a list whether to carry on, after a step went wrong."""

from sayso.base.wording import count
from sayso.rich_text import blocks
from sayso.rich_text.blocks import Block, Rendered
from sayso.service.card_views import CardView, HoldView, Status
from sayso.store.states import Decision
from sayso.store.tables import Vote
from sayso_bot.cards import controls
from sayso_bot.cards.layout import names, values, wording
from sayso_bot.cards.layout.messages import review_button

_WENT_WRONG = (Status.FAILED, Status.UNKNOWN, Status.REFUSED)
_MOST_NAMED = 3


def is_open(view: CardView, held: HoldView) -> bool:
    return bool(view.waiting) and held.ticket == view.ticket


def render_hold(view: CardView, held: HoldView) -> Rendered:
    """A reply under the card. It shows no calls, so only someone who approved them can carry on."""
    votes = _votes_since(view, held)
    went_on = list(dict.fromkeys(vote.voter for vote in votes if vote.decision == Decision.APPROVE))
    stopped = list(dict.fromkeys(vote.voter for vote in votes if vote.voter not in went_on))
    said = [
        f"{verb} by {', '.join(map(blocks.who, voters))}"
        for verb, voters in (("▶️ Carried on", went_on), ("⏹️ Stopped", stopped))
        if voters
    ]
    if not is_open(view, held):
        title = f"Was held: {wording.subject(view)}"
        ending = blocks.section("\n".join(said) or "There is nothing to decide here any more. See the card.")
        return Rendered(blocks.fallback(title), [_what_went_wrong(title, held), ending])
    title = f"⏸️ Held: {wording.subject(view)}"
    asked = " ".join(blocks.who(voter) for voter in held.hold.approvers if voter not in went_on)
    left = len(view.waiting)
    question = f"{count(left, 'call')} that you approved {'remains' if left == 1 else 'remain'}, unchanged."
    if allowed := sum(step.kind == "allowed" and not step.status for step in view.others):
        question += f" So {'does' if allowed == 1 else 'do'} {count(allowed, 'step')} that a rule allows."
    said += [f"{asked} {question} Carry on?"] if asked else wording.needs(view)
    shown = [
        _what_went_wrong(title, held, *_mishaps(view)),
        blocks.section("\n".join(said)),
        blocks.actions(*_buttons(held)),
        blocks.context(f"Stop declines all that remain. {wording.expiry(view)}."),
    ]
    return Rendered(f"{blocks.fallback(title)} {asked}".strip(), shown)


def hold_entry(view: CardView, link: str | None, reader: str) -> list[Block]:
    """Two blocks for a list such as Home's, if the card is held and the reader can carry on. Else none."""
    if not view.holds or not is_open(view, held := view.holds[-1]) or reader not in held.hold.approvers:
        return []
    notes: list[blocks.Inline] = [f"{count(len(view.waiting), 'call')} to go"]
    notes += [values.BESIDE, blocks.link(link, "View the card")] if link else []
    title = f"⏸️ Held: {wording.subject(view)}"
    said = _what_went_wrong(title, held, *_mishaps(view), blocks.line(*notes))
    return [said, blocks.actions(*_buttons(held), review_button(view))]


def _what_went_wrong(title: str, held: HoldView, *more: Block) -> Block:
    heading = blocks.line(blocks.text(title, bold=True))
    return blocks.rich(heading, blocks.quote(blocks.shorten(held.reason, 900)), *more)


def _mishaps(view: CardView) -> list[Block]:
    """The last steps that went wrong, each by its name."""
    named = names.of_calls(view)
    steps = [((n, 0), f"call {n}", item.status, named[n]) for n, item in enumerate(view.items, 1)]
    steps += [
        (
            (step.after, 1),
            f"step {view.names[step.key]}",
            step.status,
            names.telling([step.arguments or {}])[0],
        )
        for step in view.others
        if step.status
    ]
    wrong = sorted((each for each in steps if each[2] in _WENT_WRONG), key=lambda each: each[0])
    return [
        blocks.line(f"{wording.STATUSES[status]}: {which}", blocks.revealed(name and f" ({name})"))
        for _, which, status, name in wrong[-_MOST_NAMED:]
    ]


def _buttons(held: HoldView) -> list[Block]:
    buttons = [blocks.button("Carry on", controls.CARRY_ON, held.ticket, "primary")]
    if tools := held.hold.tools:
        label = f"Carry on, even if {tools[0] if len(tools) == 1 else 'one of those tools'} fails again"
        buttons.append(blocks.button(label, controls.CARRY_ON_ALWAYS, held.ticket))
    return [*buttons, blocks.button("Stop", controls.STOP, held.ticket, "danger")]


def _votes_since(view: CardView, held: HoldView) -> list[Vote]:
    """The votes cast between this hold and the next."""
    later = (each.hold.at for each in view.holds if each.hold.revision > held.hold.revision)
    until = min(later, default=float("inf"))
    votes = (vote for item in view.items for vote in item.votes if vote.decision != Decision.EDIT)
    return [vote for vote in votes if held.hold.at < vote.at < until]
