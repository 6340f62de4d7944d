"""The inputs of a form, within Slack's limits, and what was entered in them."""

from collections.abc import Collection, Mapping

from sayso.rich_text.blocks import Block, plain, units
from sayso.rich_text.hidden_characters import visible

MAX_LENGTH = 3000
"""The longest text that one input holds."""
ACTION_ID = "value"
"""Every input has this action id, since its block's id is enough to tell it from the others."""
_EMPTYING = "empty fields"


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


def text_in(submitted: Block, block_id: str) -> str:
    """What one input of a submitted modal holds."""
    return value_of(submitted["state"]["values"][block_id][ACTION_ID])


def prefilled(input_block: Block, value: str) -> Block:
    """The same input, starting with this text or this option's value."""
    element = {key: each for key, each in input_block["element"].items() if not key.startswith("initial_")}
    if value and "options" in element:
        element["initial_option"] = next(each for each in element["options"] if each["value"] == value)
    elif value:
        element["initial_value"] = value
    return input_block | {"element": element}


def emptying_box() -> Block:
    """A checkbox, ticked at first, which tells an input that was emptied from one that Slack lost.

    Slack may report untouched inputs as empty. It then reports this box as unticked, and nothing is cleared.
    """
    option = {"text": plain("Clear the fields that I have emptied"), "value": "yes"}
    box = {"type": "checkboxes", "options": [option], "initial_options": [option]}
    return block(_EMPTYING, "Empty fields", box, optional=True)


def fields_of(modal: Block) -> dict[str, Block]:
    """Its input blocks, by their ids."""
    found = (each for each in modal["blocks"] if each["type"] == "input")
    return {each["block_id"]: each for each in found if each["block_id"] != _EMPTYING}


def offered(input_block: Block) -> str:
    element = input_block["element"]
    return str(element.get("initial_value") or element.get("initial_option", {}).get("value", ""))


def entered(submitted: Block) -> dict[str, str]:
    """By block id, what each input of a submitted modal holds. One that Slack lost holds what was offered."""
    state = submitted["state"]["values"]
    may_empty = _EMPTYING in state and state[_EMPTYING][ACTION_ID].get("selected_options")
    return {
        id: text_in(submitted, id) or ("" if may_empty and each["optional"] else offered(each))
        for id, each in fields_of(submitted).items()
    }
