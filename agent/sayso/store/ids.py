"""Ids that are short enough to type, and that sort roughly by age."""

import re
import secrets
import time

_ALPHABET = "0123456789abcdefghjkmnpqrstvwxyz"

RUN_ID = re.compile(rf"run_[{_ALPHABET}]{{16}}")
ASKED_SCHEDULE_ID = re.compile(rf"schedule_[{_ALPHABET}]{{16}}")


def new_id(kind: str) -> str:
    number = int(time.time()) << 45 | secrets.randbits(45)
    return f"{kind}_" + "".join(_ALPHABET[number >> shift & 31] for shift in range(75, -1, -5))


def is_dm(channel: str) -> bool:
    """Whether Slack's id is that of a direct message with one person."""
    return channel.startswith("D")


class CallId(str):
    """A run's id, then positions: of a reply in the run, a call in that reply, and a call in that script.

    So it is the same on every replay. The id of a reply or a script is also the batch of its calls.
    """

    __slots__ = ()

    def child(self, position: int | str) -> "CallId":
        return CallId(f"{self}.{position}")

    @property
    def path(self) -> str:
        """The positions, without the run's id."""
        return self.partition(".")[2]

    @property
    def order(self) -> list[int]:
        return [int(position) for position in self.path.split(".")]
