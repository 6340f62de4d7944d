"""The modal for declining with a reason."""

from sayso.approvals.views import CardView
from sayso.service import MAX_REASON
from sayso_bot.cards import controls
from sayso_bot.cards.bookmark import Bookmark
from sayso_bot.cards.layout import wording
from sayso_bot.render import blocks
from sayso_bot.render.blocks import Block
from sayso_bot.slack.api import Json

_REASON = "reason"
NO_REASON = {_REASON: "Write a reason. To decline without one, cancel this and press Decline."}


def reason_modal(view: CardView, bookmark: Bookmark, kept: str = "") -> Block:
    """`kept` is the reason of a decline that was refused, offered for a second try."""
    count = len(view.waiting)
    element = {"type": "plain_text_input", "action_id": "text", "multiline": True, "max_length": MAX_REASON}
    content = [
        blocks.rich(blocks.line(blocks.text(wording.subject(view), bold=True)), wording.request(view)),
        {
            "type": "input",
            "block_id": _REASON,
            "label": blocks.plain("Reason"),
            "element": element | {"focus_on_load": True} | ({"initial_value": kept} if kept else {}),
            "hint": blocks.plain("The agent reads this. It also goes on the card and in the audit log.", 150),
        },
    ]
    if kept:
        content.append(blocks.context("This is the reason from your last try, which did not count."))
    submit = f"Decline all {count}" if count > 1 else "Decline"
    return bookmark.modal("Decline", content, controls.REASON_MODAL, submit)


def reason_in(submitted: Json) -> str:
    """Slack may report an input that nobody touched as empty. It lets no empty reason through otherwise."""
    offered = next(block["element"] for block in submitted["blocks"] if block.get("block_id") == _REASON)
    entered = submitted["state"]["values"].get(_REASON, {}).get("text", {}).get("value")
    return str(entered or offered.get("initial_value", "")).strip()
