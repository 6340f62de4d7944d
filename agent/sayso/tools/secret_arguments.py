"""Which of a call's arguments are secret: by an admin's word, by the tool's schema, or by an obvious name."""

import re
from collections.abc import Collection
from functools import lru_cache
from itertools import islice
from typing import Any

from sayso.base.canonical import Path, encode, leaves
from sayso.base.masking import Mask
from sayso.plans import references
from sayso.schemas.walker import Part

_OBVIOUS = re.compile(
    r"(password|passwd|pwd|passphrase|passcode|secret|(api|private|secret|access)key"
    r"|(access|api|auth|bearer|refresh|session)token)(s|confirmation|\d)?$|^(pin|otp|cvv|cvc)$"
)
"""It is matched against a name's letters and digits, so `new_password` and `newPassword` are alike."""
_TYPED = re.compile(
    r"\b(password|passphrase|passcode)(?: (?:for|of)(?: \S{1,80}){1,3}?)?(?: to | is | ?[:=] ?)"
    r"""(?:["“`]([^"“”`\n]{4,200})["”`]|(\S{4,200}))""",
    re.IGNORECASE,
)
_WORD_OR_ADDRESS = re.compile(r"[^\W\d]+(?:['’-][^\W\d]+)*|[@#<].*|\S+@\S+\.[a-z]{2,}|\w+://.*")
_NAME = r"[\w-]{0,60}(?:password|passwd|passphrase|token|(?:api|secret|access)[_-]?key|\w[_-]secret)"
"""Not `--secret`, which often names the secret to act on."""
_VALUE = r"""(['"]?)([\w+/=.@%:,!#^-]{4,500})\2(?!\S)"""
"""No character of it can run anything."""
_ASSIGNED = re.compile(rf"(?<!\S)({_NAME})={_VALUE}", re.IGNORECASE | re.ASCII)
_AFTER_OPTION = re.compile(rf"(?<!\S)(--(?!no-){_NAME}) +(?!-){_VALUE}", re.IGNORECASE | re.ASCII)
_MOST_IN_A_COMMAND = 10
_COULD_RUN_A_VALUE = re.compile(r"[$`|<(\\]")


def secrets_in(arguments: Any, schema: dict[str, Any], named: Collection[str] = ()) -> set[tuple[str, str]]:
    """Each secret value, with the name of its argument. `named` is the tool's `secret` setting."""
    written = encode(schema)
    root = Part.root(schema) if '"writeOnly"' in written or '"password"' in written else None
    found = set()
    for path, value in leaves(arguments):
        names = [key for key in path if isinstance(key, str)]
        if not names or type(value) not in (str, int, float) or value == "":
            continue
        readings = [names, _as_patched(arguments, path)] if "value" in names else [names]
        by_name = (_is_obvious(each[-1]) or _is_named(each, named) for each in readings if each)
        is_secret = any(by_name) or (root and _is_marked(root, path))
        if is_secret and not any(references.within(value)):
            found.add((names[-1], str(value)))
    return found


def secrets_typed_in(task: str) -> set[tuple[str, str]]:
    """As in "set Dana's password to Tr0ub4dor". Sayso quotes a task before any call is made."""
    found = set()
    for name, quoted, bare in _TYPED.findall(task):
        if quoted or not _WORD_OR_ADDRESS.fullmatch(bare.rstrip(".,;:!?)")):
            found.add((name.lower(), quoted or bare.rstrip(".,;")))
    return found


def _as_patched(arguments: Any, path: Path) -> list[str]:
    """The names along the path, where a JSON Patch's `value` takes those of the field that it sets."""
    names, here = [], arguments
    for key in path:
        if key == "value" and "op" in here and isinstance(here.get("path"), str):
            names += [part for part in re.split("[/.]", here["path"]) if part.strip("-0123456789")]
        elif isinstance(key, str):
            names.append(key)
        here = here[key]
    return names


def secrets_in_command(action: dict[str, Any]) -> set[tuple[str, str]]:
    """Of a coding agent's action, as in `TOKEN=x deploy`, `--password=x` or `--password x`."""
    return _in_command(action, _ASSIGNED) | _in_command(action, _AFTER_OPTION)


def may_hide_what_runs(action: dict[str, Any], masked: dict[str, Any]) -> bool:
    """Whether its command has lost more than assigned values. In `psql --password x`, x is a database."""
    return bool(masked.get("command") != Mask(_in_command(action, _ASSIGNED)).over(action.get("command")))


def _in_command(action: dict[str, Any], pattern: re.Pattern[str]) -> set[tuple[str, str]]:
    """A value stays in view if the command could do more than pass it on, or its mask would hide more."""
    command = action.get("command")
    if not isinstance(command, str) or _COULD_RUN_A_VALUE.search(command):
        return set()
    rest = [value for _, value in leaves(action | {"words": []}) if value != command]
    found = set()
    for match in islice(pattern.finditer(command), _MOST_IN_A_COMMAND):
        name, _, value = match.groups()
        mask = Mask([secret := (name.lstrip("-"), value)])
        others = [command.replace(match[0], "", 1), *rest]
        if name not in others[0] and mask.over(others) == others and ".." not in value:
            found.add(secret)
    return found


@lru_cache(maxsize=1024)
def _is_obvious(name: str) -> bool:
    return bool(_OBVIOUS.search(re.sub(r"[^a-z0-9]", "", name.lower())))


def _is_named(names: list[str], named: Collection[str]) -> bool:
    """By a name at any depth, or by a dotted path from the top."""
    return any(each in names or f"{'.'.join(names)}.".startswith(f"{each}.") for each in named)


def _is_marked(root: Part, path: Path) -> bool:
    return any(
        part.keywords.get("writeOnly") is True or part.keywords.get("format") == "password"
        for depth in range(1, len(path) + 1)
        for part in root.at(path[:depth])
    )
