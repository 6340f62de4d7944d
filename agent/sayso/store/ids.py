"""Ids that are short enough to type, and that sort roughly by age."""

import re
import secrets
import time

_ALPHABET = "0123456789abcdefghjkmnpqrstvwxyz"

RUN_ID = re.compile(rf"run_[{_ALPHABET}]{{16}}")


def new_id(kind: str) -> str:
    number = int(time.time()) << 45 | secrets.randbits(45)
    return f"{kind}_" + "".join(_ALPHABET[number >> shift & 31] for shift in range(75, -1, -5))
