"""The inputs of a form, within Slack's limits, and what was entered in them."""

from collections.abc import Collection, Mapping

from sayso.rich_text.blocks import Block, plain, units
from sayso.rich_text.hidden_characters import visible

MAX_LENGTH = 3000
"""Of the text in one input."""
ACTION_ID = "value"
"""Of every input, since its block's id is enough to tell it from the others."""


def block(block_id: str, label: str, element: Block, *, optional: bool, hint: str = "") -> Block:
    return {
        "type": "input",
        "block_id": block_id,
        "label": plain(label, 150),
        "optional": optional,
        "element": element | {"action_id": ACTION_ID},
    } | ({"hint": plain(hint, 500)} if hint else {})


def fit_a_menu(labels: Collection[str]) -> bool:
    return 0 < len(labels) <= 100 and all(0 < units(visible(label)) <= 75 for label in labels)


def menu(labels: Mapping[str, str], chosen: str = "") -> Block:
    """`labels` are by the options' values, and `chosen` is one of those values."""
    options = {value: {"text": plain(label), "value": value} for value, label in labels.items()}
    element = {"type": "static_select", "options": list(options.values())}
    return element | ({"initial_option": options[chosen]} if chosen else {})


def value_of(state: Block) -> str:
    """The text of an input, or the value of a menu's option or of a button. Empty if there is none."""
    return (state.get("selected_option") or state).get("value") or ""
