"""What a card's modals remember from one click to the next."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from importlib.metadata import version
from typing import Self

from sayso.rich_text.blocks import Block
from sayso_bot import modals
from sayso_bot.cards import controls, ticks
from sayso_bot.replies import ReplyAddress
from sayso_bot.slack.api import Json

_BITS = ("unticked", "left_out", "touched")
_RELEASE = version("sayso")


def lane_of(ticket: str) -> str:
    """The lane of the inbox for a card's clicks, whichever version they were made on."""
    return ticket.partition(".")[0]


def bits_of(numbers: Iterable[int]) -> int:
    return sum(1 << (number - 1) for number in set(numbers))


def numbers_in(bits: int) -> list[int]:
    return [index + 1 for index in range(bits.bit_length()) if bits >> index & 1]


def button_value(ticket: str, unticked: Iterable[int]) -> str:
    """For the Approve button of a card that shows calls as unticked. `Bookmark.of` reads it."""
    return f"{ticket} {bits_of(unticked):x}"


@dataclass(frozen=True)
class Bookmark:
    """It is kept in the modal's private metadata, where only the bot can write."""

    ticket: str
    """The version of the card that the window was opened on. The window can approve no other."""
    page: int = 0
    breaks: str = ""
    """The `Layout.breaks` that `page` counts by."""
    unticked: int = 0
    """One bit for each call on the card, as this window shows them. The core keeps the person's draft."""
    left_out: int = 0
    """One bit for each call that was shown as unticked, with no box for this person to tick."""
    touched: int = 0
    """One bit for each call in a group of checkboxes that the person has clicked in."""
    search: str = ""
    """While it is set, Review shows the calls that match, and `page` is where the reader left off."""
    proposal: str = ""
    """The call being edited."""
    lineage: str = ""
    """What finds that call again if someone else has edited it."""
    form: str = ""
    """The digest of the inputs that were shown for it."""
    resume_at: int = 0
    """The call at which Review resumes after the edit, provided that the pages before it are unchanged."""
    passed: str = ""
    """The digest of those pages, from `Layout.digest_before`."""
    changes: bool = False
    """The window asks for changes, and not for a decline's reason."""
    channel: str | None = None
    """Where the button was, for a private reply."""
    thread_ts: str | None = None
    release: str = _RELEASE
    """The release that opened the window. No other reads the rest, so the fields may change freely."""

    def pack(self) -> str:
        return json.dumps(asdict(self) | {name: f"{getattr(self, name):x}" for name in _BITS})

    @classmethod
    def of(cls, body: Json) -> Self:
        """Read it from a click or a submission, and add the ticks that the open page now shows."""
        if not (modal := modals.clicked_in(body)):
            where = ReplyAddress.of(body)
            ticket, _, bits = body["actions"][0].get("value", "").partition(" ")
            left_out = int(bits, 16) if re.fullmatch("[0-9a-f]+", bits) else 0
            return cls(ticket, left_out=left_out, channel=where.channel, thread_ts=where.thread_ts)
        fields = json.loads(modal["private_metadata"])
        shown = cls(**fields | {name: int(fields[name], 16) for name in _BITS})
        for action in body.get("actions", ()):
            if action["action_id"] == controls.TICK:
                shown = replace(shown, touched=shown.touched | bits_of(ticks.clicked(modal, action)))
        return shown.ticking(ticks.standing(modal, numbers_in(shown.touched)))

    def ticking(self, ticked: Mapping[int, bool]) -> Self:
        """A copy with these ticks, which are keyed by the calls' numbers."""
        others = self.unticked & ~bits_of(ticked)
        return replace(self, unticked=others | bits_of(number for number in ticked if not ticked[number]))

    def reply_address(self, body: Json) -> ReplyAddress:
        return replace(ReplyAddress.of(body), channel=self.channel, thread_ts=self.thread_ts)

    def modal(self, title: str, content: list[Block], callback_id: str, submit: str | None) -> Block:
        return modals.modal(title, content, callback_id=callback_id, metadata=self.pack(), submit=submit)


async def is_from_another_release(body: Json) -> bool:
    """Whether a click or a submission comes from a card's window that was open during an upgrade."""
    modal = modals.clicked_in(body)
    if not modal or modal.get("callback_id") not in controls.MODALS:
        return False
    return bool(json.loads(modal["private_metadata"]).get("release") != _RELEASE)
