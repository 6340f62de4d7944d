"""What the modals have in common, and the simple ones."""

import json
from dataclasses import asdict, dataclass
from typing import Self

import structlog

from sayso.approvals.views import CardView
from sayso.approvals.voting import MAX_REASON
from sayso_bot import blocks
from sayso_bot.blocks import Block
from sayso_bot.cards import controls, wording
from sayso_bot.context import Bot
from sayso_bot.slack import SlackRefused, SlackUnavailable

REASON = "reason"

log = structlog.get_logger()


@dataclass(frozen=True)
class Bookmark:
    """What a modal remembers, in its private metadata. Only the bot can write there."""

    ticket: str
    """The version of the card that it was opened on, and the only one that it can decide."""
    page: int = 0
    unticked: int = 0
    """One bit for each call on the card."""
    proposal: str = ""
    """The call being edited."""
    form: str = ""
    """The digest of the inputs that were shown for it."""
    channel: str | None = None
    """Where the button was, for a private reply."""
    thread_ts: str | None = None

    def pack(self) -> str:
        return json.dumps(asdict(self) | {"unticked": f"{self.unticked:x}"})

    @classmethod
    def of(cls, view: Block) -> Self:
        fields = json.loads(view["private_metadata"])
        return cls(**fields | {"unticked": int(fields["unticked"], 16)})


def modal(
    title: str,
    content: list[Block],
    callback_id: str = "",
    bookmark: Bookmark | None = None,
    submit: str | None = None,
) -> Block:
    view = {"type": "modal", "title": blocks.plain(title, 24), "blocks": content}
    view["close"] = blocks.plain("Cancel" if any(block["type"] == "input" for block in content) else "Close")
    if bookmark:
        view |= {"callback_id": callback_id, "private_metadata": bookmark.pack()}
    return view | ({"submit": blocks.plain(submit, 24)} if submit else {})


def notice(title: str, words: str) -> Block:
    return modal(title, [blocks.rich(blocks.line(words))])


def loading(title: str) -> Block:
    return modal(title, [blocks.context("Loading…")])


async def show(bot: Bot, view_id: str, view: Block) -> bool:
    """Replace an open modal. False if it has been closed, or Slack is away."""
    try:
        await bot.slack.call("views.update", view_id=view_id, view=view)
    except (SlackRefused, SlackUnavailable) as error:
        log.info("modal_not_updated", error=error.code)
        return False
    return True


def reason_modal(view: CardView, bookmark: Bookmark) -> Block:
    count = len(view.waiting)
    element = {"type": "plain_text_input", "action_id": "text", "multiline": True, "max_length": MAX_REASON}
    content = [
        blocks.rich(blocks.line(blocks.text(wording.subject(view), bold=True)), wording.request(view)),
        {
            "type": "input",
            "block_id": REASON,
            "label": blocks.plain("Reason"),
            "element": element | {"focus_on_load": True},
            "hint": blocks.plain("The agent reads this. It also goes on the card and in the audit log.", 150),
        },
    ]
    submit = f"Decline all {count}" if count > 1 else "Decline"
    return modal("Decline", content, controls.REASON_MODAL, bookmark, submit)
