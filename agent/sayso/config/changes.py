"""What differs between two configurations, in a form that is safe to put on the record."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import zip_longest
from typing import Any

from sayso.base.canonical import encode, fingerprint
from sayso.config.schema import Config

_SHOWN = re.compile(
    r"(admins|auditors|users|time_zone|plugins|groups|logins|approvals|rules|tools|limits|worker|audit|api)"
    r"(\..*)?"
    r"|model\.(provider|name|hosted_scripts)|slack_post\.channels"
    r"|(mcp|http|openapi|sql)\.[^.]+\.(reads|operations|scope|method|idempotent|dry_run|max_rows|timeout)"
    r"|(playbooks|schedules|triggers|facts)\.[^.]+\."
    r"(users|user|channel|cron|time_zone|playbook|tools|read|limits\..*)"
)
"""Who may do what. Any other value, such as an address, a header or a command, may hold a secret."""
_HIDDEN = "hidden: "


def outline(config: Config) -> dict[str, Any]:
    """Each setting in the file by its dotted name, with a fingerprint for a value that is not shown."""
    settings = _flat(config.model_dump(mode="json", exclude_unset=True, by_alias=True))
    return {
        name: value if _SHOWN.fullmatch(name) else _HIDDEN + fingerprint([name, value])
        for name, value in settings.items()
    }


def changes(before: dict[str, Any], after: dict[str, Any]) -> list[dict[str, Any]]:
    """Between two outlines. Each has `setting` and `change`, and `from` and `to` where they are shown."""
    found = list(_differences(before | {"rules": None}, after | {"rules": None}))
    old, new = before.get("rules", []), after.get("rules", [])
    # Matched up first, or a rule added at the top would count as a change to every rule below it.
    matcher = SequenceMatcher(None, [*map(encode, old)], [*map(encode, new)], autojunk=False)
    for _, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        for was, now in zip_longest(range(old_start, old_end), range(new_start, new_end)):
            name = f"rules[{(was if now is None else now) + 1}]"
            sides = {} if was is None else {name: old[was]}, {} if now is None else {name: new[now]}
            found += _differences(*(map(_flat, sides) if all(sides) else sides))
    return found


def _differences(before: dict[str, Any], after: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for name in sorted(before | after):
        if (was := before.get(name)) != (now := after.get(name)):
            change = "added" if was is None else "removed" if now is None else "changed"
            values = {"from": was, "to": now}.items()
            shown = {side: each for side, each in values if each is not None and not _is_hidden(each)}
            yield {"setting": name, "change": change} | shown


def _is_hidden(value: Any) -> bool:
    return isinstance(value, str) and value.startswith(_HIDDEN)


def _flat(section: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in section.items():
        found |= (
            _flat(value, f"{prefix}{key}.") if value and isinstance(value, dict) else {prefix + key: value}
        )
    return found
