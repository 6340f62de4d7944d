"""What a person has entered into a message or view, and the checks that Slack's client makes on it."""

import re
from collections.abc import Mapping
from typing import Any

from sayso_playground.errors import Json
from sayso_playground.markup import length
from sayso_playground.surfaces import Control, Surface

Entered = dict[tuple[str, str], Any]
"""Values by block id and action id."""


def match_inputs(surface: Surface, values: Mapping[str, Any]) -> Entered:
    """Each key is a block id, an action id or a label; or a block id over a mapping of action ids."""
    entered: Entered = {}
    inputs = surface.inputs
    for key, given in values.items():
        for action_id, value in given.items() if isinstance(given, Mapping) else [(None, given)]:
            found = [
                control
                for control in inputs
                if key in (control.block_id, control.action_id, control.text)
                and action_id in (None, control.action_id)
            ]
            if len(found) != 1:
                known = [(control.block_id, control.action_id, control.text) for control in inputs]
                raise LookupError(f"{key!r} matches {len(found)} inputs. There are: {known}")
            entered[found[0].block_id, found[0].action_id] = _checked(found[0], value)
    return entered


def state_values(surface: Surface, entered: Entered, *, only_touched: bool = False) -> Json:
    """The `state.values` of a payload."""
    values: Json = {}
    for control in surface.inputs:
        touched = (control.block_id, control.action_id) in entered
        value = current(control, entered) if touched or not only_touched else ""
        options = control.element.get("options", [])
        state: Json
        if control.type == "checkboxes":
            state = {"selected_options": [option for option in options if option["value"] in (value or ())]}
        elif options:
            state = {
                "selected_option": next((option for option in options if option["value"] == value), None)
            }
        else:
            state = {"value": value or None}
        values.setdefault(control.block_id, {})[control.action_id] = {"type": control.type, **state}
    return values


def client_errors(surface: Surface, entered: Entered) -> dict[str, str]:
    """Why Slack would not let this form be submitted, by block id."""
    return {
        control.block_id: problem
        for control in surface.inputs
        if control.block["type"] == "input" and (problem := _problem(control, current(control, entered)))
    }


def current(control: Control, entered: Entered) -> Any:
    return entered.get((control.block_id, control.action_id), control.value)


def _checked(control: Control, value: Any) -> Any:
    if value is None:
        return [] if control.type == "checkboxes" else None
    if not control.options:
        return str(value)
    chosen = [value] if isinstance(value, str) else list(value)
    if unknown := [choice for choice in chosen if choice not in control.options]:
        raise LookupError(f"{control.action_id} has no option {unknown[0]!r}. It has: {control.options}")
    return chosen if control.type == "checkboxes" else value


def _problem(control: Control, value: Any) -> str | None:
    element = control.element
    if not value:
        return None if control.block.get("optional") else "Please complete this required field."
    if control.type == "plain_text_input":
        least, most = element.get("min_length", 0), element.get("max_length", 3000)
        if not least <= length(value) <= most:
            return f"Enter between {least} and {most} characters."
    if control.type == "number_input":
        decimal = element["is_decimal_allowed"]
        if not re.fullmatch(r"-?(\d+\.?\d*|\.\d+)" if decimal else r"-?\d+", value):
            return "Enter a number." if decimal else "Enter a whole number."
        if float(value) < float(element.get("min_value", "-inf")):
            return f"Enter {element['min_value']} or more."
        if float(value) > float(element.get("max_value", "inf")):
            return f"Enter {element['max_value']} or less."
    return None
