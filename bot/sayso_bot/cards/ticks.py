"""Review's checkboxes: making them, and reading what Slack says of them."""

from collections.abc import Collection, Mapping

from sayso_bot.cards import controls
from sayso_bot.render import blocks
from sayso_bot.render.blocks import Block
from sayso_bot.slack.api import Json

MOST_BOXES = 10
"""In one element."""
LABEL_LENGTH = 75

_ONLY_BOX = "approve"


def boxes(ticket: str, labels: Mapping[int, str], unticked: Collection[int], *beside: Block) -> Block:
    """A block with a box for each call. `labels` are by the calls' numbers, and are written already."""
    options = {
        number: {
            "text": blocks.plain("") | {"text": label},
            "value": _ONLY_BOX if len(labels) == 1 else str(number),
        }
        for number, label in labels.items()
    }
    element: Block = {"type": "checkboxes", "action_id": controls.TICK, "options": list(options.values())}
    if ticked := [option for number, option in options.items() if number not in unticked]:
        element["initial_options"] = ticked
    # Slack keeps what was ticked for as long as the id stays, so the id changes when the options do.
    places = ".".join(str(number - 1) for number in labels)
    return blocks.actions(element, *beside) | {"block_id": f"{ticket}.{places}"}


def clicked(modal: Json, action: Json) -> dict[int, bool]:
    """Whether each call is ticked, in the element that was just clicked."""
    return _ticks(modal, action["block_id"], action)


def standing(modal: Json, *, stores_ticks: bool) -> dict[int, bool]:
    """Whether each call on the page is ticked, as far as the modal's state can be believed.

    Slack may report the elements that nobody touched as empty. Where each tick was stored as it was made,
    the state is only a second witness, and its empty elements count only if most are not empty.
    """
    states = {
        id: each[controls.TICK] for id, each in modal["state"]["values"].items() if controls.TICK in each
    }
    filled = {id: state for id, state in states.items() if state.get("selected_options")}
    believed = filled if stores_ticks and 2 * len(filled) <= len(states) else states
    return {n: ticked for id, state in believed.items() for n, ticked in _ticks(modal, id, state).items()}


def _ticks(modal: Json, block_id: str, state: Json) -> dict[int, bool]:
    selected = {option["value"] for option in state.get("selected_options") or ()}
    only = int(block_id.rpartition(".")[2]) + 1
    return {
        only if option["value"] == _ONLY_BOX else int(option["value"]): option["value"] in selected
        for block in modal["blocks"]
        if block.get("block_id") == block_id
        for option in block["elements"][0]["options"]
    }
