"""Review's checkboxes: making them, and reading what Slack says of them."""

from collections.abc import Collection, Mapping

from sayso.rich_text import blocks
from sayso.rich_text.blocks import Block
from sayso_bot.cards import controls
from sayso_bot.slack.api import Json

MOST_BOXES = 10
"""In one element."""
LABEL_LENGTH = 75

_ONLY_BOX = "approve"


def boxes(ticket: str, labels: Mapping[int, str], unticked: Collection[int], *beside: Block) -> Block:
    """A block with a box for each call. `labels` are by the calls' numbers, and are written already.

    A label's second line is shown beneath its first.
    """
    options = {
        number: _option(label, _ONLY_BOX if len(labels) == 1 else str(number))
        for number, label in labels.items()
    }
    element: Block = {"type": "checkboxes", "action_id": controls.TICK, "options": list(options.values())}
    if ticked := [option for number, option in options.items() if number not in unticked]:
        element["initial_options"] = ticked
    # Slack keeps what was ticked for as long as the id stays, so the id changes when the options do.
    places = ".".join(str(number - 1) for number in labels)
    return blocks.actions(element, *beside) | {"block_id": f"{ticket}.{places}"}


def _option(label: str, value: str) -> Block:
    lines = zip(("text", "description"), label.split("\n"), strict=False)
    return {"value": value, **{key: blocks.plain("") | {"text": line} for key, line in lines}}


def clicked(modal: Json, action: Json) -> dict[int, bool]:
    """Whether each call is ticked, in the element that was just clicked."""
    return _ticks(modal, action["block_id"], action)


def standing(modal: Json, touched: Collection[int]) -> dict[int, bool]:
    """Whether each call on the page is ticked, going by the modal's state. This catches a lost click.

    Slack may report a group of boxes that nobody clicked in as empty. So empty groups are believed only if
    most of the unclicked groups came back with ticks. `touched` has the calls in the clicked groups.
    """
    states = modal["state"]["values"].items()
    elements = [_ticks(modal, id, state[controls.TICK]) for id, state in states if controls.TICK in state]
    filled = [any(each.values()) for each in elements if each.keys().isdisjoint(touched)]
    if 2 * sum(filled) <= len(filled):
        elements = [each for each in elements if any(each.values())]
    return {number: ticked for each in elements for number, ticked in each.items()}


def _ticks(modal: Json, block_id: str, state: Json) -> dict[int, bool]:
    selected = {option["value"] for option in state.get("selected_options") or ()}
    only = int(block_id.rpartition(".")[2]) + 1
    return {
        only if option["value"] == _ONLY_BOX else int(option["value"]): option["value"] in selected
        for block in modal["blocks"]
        if block.get("block_id") == block_id
        for option in block["elements"][0]["options"]
    }
