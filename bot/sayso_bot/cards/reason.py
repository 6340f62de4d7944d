"""The window in which a person writes why they decline, or what should change."""

from sayso.rich_text import blocks
from sayso.rich_text.blocks import Block
from sayso.service.card_views import CardView
from sayso.service.cards import MAX_REASON
from sayso_bot.cards import controls
from sayso_bot.cards.bookmark import Bookmark
from sayso_bot.cards.layout import wording
from sayso_bot.render import inputs
from sayso_bot.slack.api import Json

_REASON = "reason"
_INSTEAD = "instead"
_HINT = "The agent reads this. It also goes on the card and in the audit log."
NO_REASON = {_REASON: "Write a few words. To decline without any, cancel this and press Decline."}
"""The form's errors, if it is sent with no words."""


def reason_modal(view: CardView, bookmark: Bookmark, kept: str = "", *, may_decline: bool = True) -> Block:
    """`kept` is the words of an earlier try that did not count, with which the input starts."""
    box = {"type": "plain_text_input", "multiline": True, "max_length": MAX_REASON, "focus_on_load": True}
    label = "What should change?" if bookmark.changes else "Reason"
    content = [
        blocks.rich(blocks.line(blocks.text(wording.subject(view), bold=True)), wording.request(view)),
        inputs.prefilled(inputs.block(_REASON, label, box, optional=False, hint=_HINT), kept),
    ]
    if kept:
        content.append(blocks.context("These are the words from your last try, which did not count."))
    if not bookmark.changes:
        submit = f"Decline all {len(view.declinable)}" if len(view.declinable) > 1 else "Decline"
        return bookmark.modal("Decline", content, controls.REASON_MODAL, submit)
    content.append(blocks.context("Nothing more on this card runs. The agent's new list gets a new card."))
    if may_decline:
        option = {"text": blocks.plain("Decline for this reason, and do not ask again"), "value": _INSTEAD}
        checkbox = {"type": "checkboxes", "options": [option]}
        content.append(inputs.block(_INSTEAD, "Or decline", checkbox, optional=True))
    return bookmark.modal("Ask for changes", content, controls.REASON_MODAL, "Send")


def reason_in(submitted: Json) -> str:
    """Slack may report an untouched input as empty, so an empty one means the reason that was offered."""
    entered = inputs.value_of(_state(submitted, _REASON))
    return (entered or inputs.offered(inputs.fields_of(submitted)[_REASON])).strip()


def asks_for_changes(body: Json) -> bool:
    return Bookmark.of(body).changes and not _state(body["view"], _INSTEAD).get("selected_options")


def _state(submitted: Json, block_id: str) -> Json:
    return dict(submitted["state"]["values"].get(block_id, {}).get(inputs.ACTION_ID, {}))
