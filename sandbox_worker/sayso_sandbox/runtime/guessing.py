"""How a rehearsal answers a test of a result that it does not have: as success would."""

import re
import sys
from collections.abc import Collection
from types import CodeType

_TROUBLE = re.compile(
    r"err(or|ors)?(_\w+)?|fail(ed|ure|ures)?|warnings?|denied|rejected|declined|bounced|cancell?ed|invalid"
    r"|not_found|time(d_)?out|skipped|duplicate|already_\w+|pending|queued|running|in_progress"
    r"|(has_)?(more|next)(_\w+)?|cursor",
    re.IGNORECASE,
)
"""Words for a failure, and for work that is unfinished. Guessing the latter would never end a loop."""
_SUCCESS = re.compile(
    r"ok|success(ful)?|succeeded|done|complete(d)?|finished|created|updated|sent|delivered|accepted|active",
    re.IGNORECASE,
)

_flipped: Collection[int] = ()
_places: dict[tuple[CodeType, int], int] = {}


def begin(flipped: Collection[int]) -> None:
    global _flipped
    _flipped = flipped


def count() -> int:
    """How many places in the script have had a guess that could as well have gone the other way."""
    return len(_places)


def guess(likelier: bool) -> bool:
    """Always the same at one place in the script. The worker may ask for the other answer there."""
    frame = sys._getframe(1)
    while frame.f_globals.get("__name__") != "__main__" and frame.f_back:
        frame = frame.f_back
    return likelier != (_places.setdefault((frame.f_code, frame.f_lasti), len(_places)) in _flipped)


def means_trouble(word: str) -> bool:
    return bool(_TROUBLE.fullmatch(word))


def equals(key: str, value: object, request: str) -> bool | None:
    """Whether a successful result would have this value under this key. None if there is no telling."""
    if means_trouble(key):
        return not value
    if value is True or not value:
        return value is True
    if isinstance(value, int) and re.search("status|code", key):
        return 200 <= value < 300
    if not isinstance(value, str | int | float):
        return None
    # "archived" answers archive_mailbox, and "team" answers set_plan with that plan.
    word = re.escape(re.sub(r"(?<=\w{4})e?d$", "", str(value)))
    if re.search(rf"(?<![a-z0-9]){word}", request, re.IGNORECASE) or _SUCCESS.fullmatch(str(value)):
        return True
    return False if means_trouble(str(value)) else None
