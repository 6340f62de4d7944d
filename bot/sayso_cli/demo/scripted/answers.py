"""Putting tools' results into words."""

from collections import defaultdict
from typing import Any

from sayso.service import count

Json = dict[str, Any]


def failure(outcome: Json) -> str:
    return f"{outcome['error']['message']} (`{outcome['error']['code']}`)"


def note_on_edit(outcome: Json) -> str:
    return f", as edited by {outcome['edited']['by']}" if "edited" in outcome else ""


def email_report(outcomes: dict[str, Json]) -> str:
    """`outcomes` holds the result for each email, under a name for that email."""
    groups: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for name, outcome in outcomes.items():
        if outcome["ok"]:
            groups[f"Sent to {outcome['result']['to']}{note_on_edit(outcome)}", ""].append(name)
        else:
            groups[f"`{outcome['error']['code']}`", outcome["error"]["message"]].append(name)
    sent = sum(outcome["ok"] for outcome in outcomes.values())
    lines = [f"- {what}: {', '.join(names)}. {why}".strip() for (what, why), names in groups.items()]
    return "\n".join([f"I sent **{count(sent, 'email')}**.", "", *lines]).strip()
