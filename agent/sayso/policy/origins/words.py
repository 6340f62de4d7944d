"""Finding whole values in text. Every function here is linear in the length of its text."""

import ast
import re
from collections.abc import Iterator
from typing import Any

_QUOTED = re.compile(r"```.*?(?:```|\Z)|^[ \t]*>>>.*|^[ \t]*>[^\n]*", re.DOTALL | re.MULTILINE)
_MENTION = re.compile(r"(?<!\w)@([^@()\n]+) \(([UW][A-Z0-9]+)\)")
_PLAIN_NAME = re.compile(r"[^\W\d_]+(?:(?:\.? |['’-])[^\W\d_]+){0,2}\.?")
_LONGEST_PLAIN_NAME = 32
"""In bytes, since some scripts say much in a few letters."""
_TIME = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d[\d:.+Z-]*)?")
_BETWEEN = re.compile(r"[\s,;<>()\[\]{}|\"“”]+")
_AROUND = ".,;:!?'\"`*<>()[]{}‘’“”"
_POSSESSIVE = re.compile(r"['’]s$")
_WEB_ADDRESS = re.compile(r"(?:https?://|(?=www\.))([a-z0-9-]+\.[a-z0-9.:-]+)([/?#].*)?", re.I | re.ASCII)
_LINK = re.compile(
    r"""(?: https?:// | (?<![a-z0-9]) (?: [a-z][a-z0-9]{1,15}:// | mailto: | www\. )
          | (?<![\w@.-]) (?<!\w/) [\w-]++ (?: \.[\w-]++ (?=\.\w) )*+
            \. (?: [a-z]{2,24}(?=[/?]\w) | (?:com|net|org|io|co|info|biz|xyz)(?![\w@-]) )
        ) [^\s<>"|]*""",
    re.IGNORECASE | re.VERBOSE,
)
"""Mail and chat programs also make a link of a bare host, if it has a path or a well-known ending."""


def key_of(value: Any) -> str:
    """What two values must share to be the same target. Only a host's case and http(s) are folded."""
    text = str(int(value) if isinstance(value, float) and value.is_integer() else value)
    if address := _WEB_ADDRESS.fullmatch(text):
        return address[1].lower() + ("" if address[2] in (None, "/") else address[2])
    name, at, host = text.rpartition("@")
    return f"{name}@{host.lower()}" if at and name and host.isascii() and "/" not in text else text


def is_small_number(key: str) -> bool:
    """The 13 of "June 13" is no reason to touch file 13."""
    return len(key) < 4 and key.isdigit()


def own_words(text: str) -> str:
    """Without quotations and code blocks, which may hold what someone else wrote.

    Of "@Bob (U0BOB)" only the id is kept, since Bob chose the name.
    """
    return _MENTION.sub(r" @\2 ", _QUOTED.sub("\n", text))


def has_others_words(text: str) -> bool:
    """Whether it quotes something, or mentions someone whose name is more than three short words."""
    names = (name for name, _ in _MENTION.findall(text))
    are_plain = (len(name.encode()) <= _LONGEST_PLAIN_NAME and _PLAIN_NAME.fullmatch(name) for name in names)
    return bool(_QUOTED.search(text)) or not all(are_plain)


def is_time(text: str) -> bool:
    return bool(_TIME.fullmatch(text))


def is_wordless(value: Any) -> bool:
    """Whether it is nothing, a flag, a number or a time."""
    return is_time(value) if isinstance(value, str) and value else not value or isinstance(value, int | float)


def keys_in(text: str) -> set[str]:
    """The `key_of` each word in the text, without the punctuation around it."""
    words = {word.strip(_AROUND) for word in {*text.split(), *_BETWEEN.split(text)}}
    words |= {_POSSESSIVE.sub("", word).lstrip("#@") for word in words}
    return {key_of(word) for word in words if word}


def phrases_in(text: str) -> str:
    """A name of several words is in the text if it is in this, with a space on each side."""
    return " ".join(["", *(word.strip(_AROUND) for word in text.split()), ""])


def links_in(text: str) -> list[str]:
    return [*dict.fromkeys(link.rstrip(_AROUND) for link in _LINK.findall(text))]


def emails_in(text: str) -> list[str]:
    return sorted(key for key in keys_in(text) if "@" in key.strip("@") and "/" not in key.rpartition("@")[2])


def literals_in(script: str) -> Iterator[tuple[str, Any]]:
    """The texts and numbers that a script spells out, each with the argument that it is given for, or ""."""
    try:
        tree = ast.parse(script)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant):
            yield "", node.value
        elif isinstance(node, ast.keyword) and isinstance(node.value, ast.Constant):
            yield node.arg or "", node.value.value
        elif isinstance(node, ast.Dict):
            for name, value in zip(node.keys, node.values, strict=True):
                if isinstance(name, ast.Constant) and isinstance(value, ast.Constant):
                    yield str(name.value), value.value
