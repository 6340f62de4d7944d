"""Whether a rule's condition limits what a target can be. Where that is not plain, it does not."""

import re
from functools import lru_cache

from sayso.policy.expressions import TEXT

_KEY_OR_TEXT = re.compile(rf"""(?<=[\w\]])\[\s*["'](\w+)["']\s*\]|{TEXT}""")
_READ = re.compile(r"(?<![\w.])(args|facts)((?:\.\w+\b(?!\())+)(\[)?")
_SHAPE_ONLY = re.compile(r"\b(?:has|size)\([\w.]*\)|[\w.]+\.size\(\)")
_LOOP = re.compile(r"(.+?)\.(all|exists|exists_one|existsOne)\((\w+),(.*)\)")
_LOGIC = re.compile(r"[!?]|\|\||&&|\bfalse\b|\.(?:all|exists\w*|map|filter)\(")


@lru_cache(maxsize=1024)
def constrains(condition: str, field: tuple[str, ...], facts: frozenset[str]) -> bool:
    """Whether it is true only if the field passes a test, or one of the `facts` looked up with it does."""

    def reads(code: str) -> bool:
        for variable, dotted, indexed in _READ.findall(_SHAPE_ONLY.sub("0", code)):
            names = tuple(dotted.split(".")[1:])
            if names[0] in facts if variable == "facts" else not indexed and field[: len(names)] == names:
                return True
        return False

    def holds(code: str) -> bool:
        if _split(code, "?")[1:]:
            return False
        if (parts := _split(code, "||"))[1:]:
            return all(map(holds, parts))
        if (parts := _split(code, "&&"))[1:]:
            return any(map(holds, parts))
        if re.fullmatch(r"\(_*\)", _outline(code)):
            return holds(code[1:-1])
        sides = _split(code, "==")
        if sides[1:] == ["true"]:
            return holds(sides[0])
        if not sides[1:] and (loop := _LOOP.fullmatch(code)) and not _LOGIC.search(loop[1]):
            items, kind, name, body = loop.groups()
            if not re.fullmatch(r"_*", _outline(f"({body})")[1:-1]):
                return False  # The loop ends before the code does.
            if kind != "all":  # One good member says nothing of the rest.
                return not reads(items) and holds(body)
            # It is true of an empty list, so it tests only the list's own members.
            is_argument = re.fullmatch(r"args(\.\w+)+", items) and field[:1] == (items.split(".")[1],)
            return bool(is_argument) and holds(re.sub(rf"(?<![\w.]){name}\b", items, body))
        if _LOGIC.search(code):
            return False
        if (members := _split(code, " in "))[1:]:  # That a list has one value says nothing of its others.
            return reads(members[0]) or ("facts." in members[1] and reads(members[1]))
        return reads(code) and not (sides[1:] and all(side.startswith("args.") for side in sides))

    return holds(_plain(condition))


def _plain(source: str) -> str:
    """With empty strings, no comments, `a.b` for `a["b"]`, and spaces only around `in`."""
    code = _KEY_OR_TEXT.sub(_stand_in, source)
    return re.sub(r"\bin\b|\s+", lambda found: " in " if found[0] == "in" else "", code)


def _stand_in(found: re.Match[str]) -> str:
    if found[1]:
        return f".{found[1]}"
    return " " if found[0].startswith("//") else '""'


def _outline(code: str) -> str:
    """With "_" for each character that is inside brackets."""
    depth, outline = 0, []
    for character in code:
        depth -= character in ")]}"
        outline.append("_" if depth > 0 else character)
        depth += character in "([{"
    return "".join(outline)


def _split(code: str, operator: str) -> list[str]:
    """At each use of the operator outside brackets."""
    parts, start = [], 0
    for part in _outline(code).split(operator):
        parts.append(code[start : start + len(part)])
        start += len(part) + len(operator)
    return parts
