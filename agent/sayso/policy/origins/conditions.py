"""Whether a rule's condition limits what a target can be. Only the forms that `sayso check` names do."""

import re
from functools import lru_cache

from sayso.policy.expressions import TEXT

_KEY_OR_TEXT = re.compile(rf"""(?<=[\w\]])\[\s*["'](\w+)["']\s*\]|{TEXT}""")
_ARGUMENT = re.compile(r"args((?:\.\w+)+?)(?:\.lowerAscii\(\))?")
_FACT = re.compile(r"(?<![\w.])facts\.(\w+)")
_SHAPE_ONLY = re.compile(r"\b(?:has|size)\([\w.]*\)|[\w.]+\.size\(\)")
_LOOP = re.compile(r"(.+?)\.(all|exists|exists_one|existsOne)\((\w+),(.*)\)")
_LOGIC = re.compile(r"[!?]|\|\||&&|\bfalse\b|\.(?:all|exists\w*|map|filter)\(")

_DOMAIN = r"[\w-]+(?:\.[\w-]+)+"
_DOMAIN_IN_PATTERN = r"[\w-]+(?:(?:\[\.\]|\\+\.)[\w-]+)+"
"""Its dots are escaped, or "mail.example.com" would match anyone's "mail-example.com"."""
_PINNING_TEXTS = {
    "endsWith": re.compile(rf".*@{_DOMAIN}"),
    "startsWith": re.compile(rf"\w+://{_DOMAIN}(?::\d+)?/.*"),
    "matches": re.compile(
        rf"(?:\(\?i\))?\^(?:.*@{_DOMAIN_IN_PATTERN}\$|\w+\??://{_DOMAIN_IN_PATTERN}/(?![?*{{]).*)"
    ),
}
"""By method, the texts with which it keeps a value to one domain."""
_METHOD = re.compile(r'(.+)\.(\w+)\("\2"\)')
_NULL = re.compile(r"(?<![\w.])null\b")


@lru_cache(maxsize=1024)
def constrains(condition: str, field: tuple[str, ...], facts: frozenset[str]) -> bool:
    """Whether it is true only if the field passes such a test. `facts` are those looked up with the field."""

    def is_field(code: str) -> bool:
        names = tuple(found[1].split(".")[1:]) if (found := _ARGUMENT.fullmatch(code)) else None
        return names is not None and field[: len(names)] == names

    def pins(test: str) -> bool:
        if facts.intersection(_FACT.findall(_SHAPE_ONLY.sub("0", test))):
            return not _NULL.search(test)  # An optional fact is null for any value that is made up.
        if method := _METHOD.fullmatch(test):
            return is_field(method[1])
        for operator in ("==", " in ", "<"):
            if len(sides := _split(test, operator)) == 2:
                value, other = sides[::-1] if operator == "==" and is_field(sides[1]) else sides
                return is_field(value) and not re.search(r"\bargs\b", other)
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
        if sides[1:] or not (loop := _LOOP.fullmatch(code)) or _LOGIC.search(loop[1]):
            return not _LOGIC.search(code) and pins(code)
        items, kind, name, body = loop.groups()
        if not re.fullmatch(r"_*", _outline(f"({body})")[1:-1]):
            return False  # The loop ends before the code does.
        if kind == "all" and not (items.startswith("args.") and field[:1] == (items.split(".")[1],)):
            return False  # It is true of an empty list, so it tests only the list's own members.
        if kind != "all" and re.search(r"\bargs\b", items):
            return False  # One good member says nothing of the rest.
        members = _split(items[1:-1], ",") if re.fullmatch(r"\[_*\]", _outline(items)) else [items]
        return all(holds(re.sub(rf"(?<![\w.]){name}\b", each, body)) for each in members)

    return holds(_plain(condition))


def _plain(source: str) -> str:
    """With stand-ins for strings, no comments, `a.b` for `a["b"]`, and spaces only around `in`."""
    code = _KEY_OR_TEXT.sub(_stand_in, source)
    return re.sub(r"\bin\b|\s+", lambda found: " in " if found[0] == "in" else "", code)


def _stand_in(found: re.Match[str]) -> str:
    """A string becomes the name of the method with which it would pin a domain, or else is emptied."""
    if found[1]:
        return f".{found[1]}"
    if found[0].startswith("//"):
        return " "
    text = found[0].lstrip("rR").strip("\"'")
    methods = (name for name, form in _PINNING_TEXTS.items() if form.fullmatch(text))
    return '""' if _split(text, "|")[1:] else f'"{next(methods, "")}"'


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
