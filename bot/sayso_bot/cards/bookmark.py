"""What a card's modals remember from one click to the next."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Self

from sayso_bot import modals
from sayso_bot.cards import controls, ticks
from sayso_bot.render.blocks import Block
from sayso_bot.replies import ReplyAddress
from sayso_bot.slack.api import Json

_BITS = ("unticked", "touched")


def lane_of(ticket: str) -> str:
    """The lane of the inbox for a card's clicks, whichever version they were made on."""
    return ticket.partition(".")[0]


def bits_of(numbers: Iterable[int]) -> int:
    return sum(1 << (number - 1) for number in set(numbers))


def numbers_in(bits: int) -> list[int]:
    return [index + 1 for index in range(bits.bit_length()) if bits >> index & 1]


@dataclass(frozen=True)
class Bookmark:
    """It is kept in the modal's private metadata, where only the bot can write."""

    ticket: str
    """The version of the card that it was opened on, and the only one that it can decide."""
    page: int = 0
    breaks: str = ""
    """The `Layout.breaks` that `page` counts by."""
    unticked: int = 0
    """One bit for each call on the card, as this window shows them. The core keeps the person's draft."""
    touched: int = 0
    """Likewise, for the calls whose boxes have been clicked, or stand with one that has."""
    proposal: str = ""
    """The call being edited."""
    form: str = ""
    """The digest of the inputs that were shown for it."""
    resume_at: int = 0
    """The number of the call at which Review goes on after the edit, if `passed` is still true of it."""
    passed: str = ""
    """See `Layout.digest_before`."""
    channel: str | None = None
    """Where the button was, for a private reply."""
    thread_ts: str | None = None

    def pack(self) -> str:
        return json.dumps(asdict(self) | {name: f"{getattr(self, name):x}" for name in _BITS})

    @classmethod
    def of(cls, body: Json) -> Self:
        """From a click or a submission. In a modal, it has the ticks as they now stand on that page."""
        if not (modal := modals.clicked_in(body)):
            where = ReplyAddress.of(body)
            return cls(body["actions"][0].get("value", ""), channel=where.channel, thread_ts=where.thread_ts)
        fields = json.loads(modal["private_metadata"])
        shown = cls(**fields | {name: int(fields.get(name, "0"), 16) for name in _BITS})
        for action in body.get("actions", ()):
            if action["action_id"] == controls.TICK:
                shown = replace(shown, touched=shown.touched | bits_of(ticks.clicked(modal, action)))
        return shown.ticking(
            ticks.standing(modal, numbers_in(shown.touched) if "touched" in fields else None)
        )

    def ticking(self, ticked: Mapping[int, bool]) -> Self:
        """By the calls' numbers."""
        others = self.unticked & ~bits_of(ticked)
        return replace(self, unticked=others | bits_of(number for number in ticked if not ticked[number]))

    def reply_address(self, body: Json) -> ReplyAddress:
        return replace(ReplyAddress.of(body), channel=self.channel, thread_ts=self.thread_ts)

    def modal(self, title: str, content: list[Block], callback_id: str, submit: str | None) -> Block:
        return modals.modal(title, content, callback_id=callback_id, metadata=self.pack(), submit=submit)
