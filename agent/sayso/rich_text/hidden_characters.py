"""Showing the characters that cannot be seen."""

import re
import unicodedata

from sayso.plans.references import BLANK

_PICTURE = "[\u00a9\u00ae\u203c\u2049\u2122-\u27bf\u2934-\u2b55\u3030\u303d\u3297\u3299\U0001f000-\U0001faff]"
_JOINING_SCRIPT = "[\u0620-\u06d3\u0900-\u0dff]"
_REGIONAL_FLAGS = "|".join(
    "\U0001f3f4" + "".join(chr(0xE0000 + ord(letter)) for letter in region) + "\U000e007f"
    for region in ("gbeng", "gbsct", "gbwls")
)
_SUSPECT = re.compile(
    f"(?P<spelling>{_REGIONAL_FLAGS}|[0-9#*]\ufe0f\u20e3"
    f"|{_PICTURE}\ufe0f?(?:\u200d{_PICTURE}\ufe0f?)*"
    f"|{_JOINING_SCRIPT}[\u200c\u200d](?={_JOINING_SCRIPT}))"
    r"|(?P<imitation>⟨(?=U\+))|[^\n -~]"
)


def visible(value: str) -> str:
    """Writes invisible, control and direction characters, and odd spaces, as in "⟨U+200B⟩".

    Line feeds stay, and so do the joiners that emoji, Arabic and Indic scripts are spelt with. Text that
    imitates the notation is escaped too, so two texts never come out the same.
    """
    return _SUSPECT.sub(_reveal, value)


def _reveal(match: re.Match[str]) -> str:
    found = match[0]
    if match["spelling"]:
        return found
    hidden = match["imitation"] or unicodedata.category(found)[0] in "CZ" or BLANK.match(found)
    return f"⟨U+{ord(found):04X}⟩" if hidden else found
