"""Forms of a schema that models' providers accept. Arguments are always checked against the original."""

import re
from typing import Any

from sayso.schemas.walker import rewritten

Schema = dict[str, Any]

_IN_ORDER = "A tuple: its items follow the entries of anyOf, in order."
_ESCAPE_OR_GROUP = re.compile(r"\\.|\(\?.", re.DOTALL)
_UNPORTABLE = re.compile(r"\\[pPk1-9]|\(\?[^:]")
"""A Unicode property, a backreference, or a special group such as a lookaround."""


def for_any_provider(schema: Schema) -> Schema:
    """The schema with every rewrite in this file applied, for a caller whose model is not known."""
    repaired = schema
    for form in (current_draft, plain_arrays, plain_patterns):
        repaired = rewritten(repaired, form)
    if repaired != schema:
        repaired.pop("$schema", None)
    return repaired


def plain_patterns(part: Schema) -> Schema:
    """Leaves out a pattern that a provider may be unable to compile, since it then refuses every request."""
    if isinstance(part.get("pattern"), str) and not _is_plain(part["pattern"]):
        del part["pattern"]
    if isinstance(names := part.get("patternProperties"), dict) and not all(map(_is_plain, names)):
        # Without the patterns, the other two would apply to the properties that the patterns allow.
        for keyword in ("patternProperties", "additionalProperties", "unevaluatedProperties"):
            part.pop(keyword, None)
    return part


def _is_plain(pattern: str) -> bool:
    return not any(map(_UNPORTABLE.match, _ESCAPE_OR_GROUP.findall(pattern)))


def current_draft(part: Schema) -> Schema:
    """Rewrites older drafts' tuples and bounds as 2020-12 has them, since providers refuse the old forms."""
    if isinstance(part.get("items"), list):
        if positions := part.pop("items"):
            part["prefixItems"] = positions
        if "additionalItems" in part:
            part["items"] = part.pop("additionalItems")
    for exclusive, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(part.get(exclusive), bool) and part.pop(exclusive) and bound in part:
            part[exclusive] = part.pop(bound)
    return _redirected(part, r"/items/(?=\d+(/|$))", "/prefixItems/")


def plain_arrays(part: Schema) -> Schema:
    """Gives every array one schema in `items`, as OpenAI and Gemini insist. Apply `current_draft` first."""
    if positions := part.pop("prefixItems", None):
        rest = part.get("items")
        if rest is False:
            part.setdefault("maxItems", len(positions))
        part["items"] = {"anyOf": [*positions, rest] if isinstance(rest, dict) else positions}
        part["description"] = f"{part.get('description', '')} {_IN_ORDER}".strip()
    kinds = part.get("type")
    if "array" in (kinds if isinstance(kinds, list) else [kinds]) and not isinstance(part.get("items"), dict):
        part["items"] = {}
    return _redirected(part, r"/prefixItems/(?=\d+(/|$))", "/items/anyOf/")


def _redirected(part: Schema, old: str, new: str) -> Schema:
    """Zod refers to a tuple's member by its path, so a reference must follow a member that has moved."""
    return part | {"$ref": re.sub(old, new, part["$ref"])} if isinstance(part.get("$ref"), str) else part
