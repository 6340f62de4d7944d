"""The form for a playbook's inputs. It yields text, which the core reads as it does `key=value`."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

from sayso.base.canonical import encode
from sayso.config.schema import Playbook
from sayso.rich_text import blocks
from sayso.rich_text.blocks import Block, Rendered
from sayso.rich_text.hidden_characters import visible
from sayso.runs.drivers.playbooks.inputs import as_words, checked
from sayso.schemas.arguments import InvalidArguments
from sayso.store.ids import is_dm
from sayso_bot import modals
from sayso_bot.render import inputs
from sayso_bot.slack.api import Json

OPEN = "sayso_playbook_form"
SUBMIT = "sayso_playbook_run"
TITLE = "Run a playbook"


@dataclass(frozen=True)
class Order:
    """A playbook and the inputs typed so far. Permission is checked only when it is submitted."""

    playbook: str
    channel: str | None = None
    """None for the person's DM."""
    thread_ts: str | None = None
    words: dict[str, str] = field(default_factory=dict)

    @classmethod
    def read(cls, text: str) -> Self:
        return cls(**json.loads(text))

    def __str__(self) -> str:
        return encode(asdict(self))

    @property
    def fits_a_button(self) -> bool:
        return blocks.units(str(self)) <= 2000  # Slack's limit on a button's value.


def with_button(words: str, label: str, order: Order) -> Rendered:
    """A message with a button that opens the form filled in, if a button can carry that much."""
    said, button = blocks.said(words), blocks.button(label, OPEN, str(order))
    return Rendered(said.text, [*said.blocks, blocks.actions(button)]) if order.fits_a_button else said


def missing(playbook: Playbook, words: Mapping[str, str]) -> list[str]:
    """The required inputs that are left out. Empty if a name is mistyped, so that is reported first."""
    schema = playbook.inputs_schema
    if words.keys() - schema["properties"].keys():
        return []
    return [name for name in schema.get("required", []) if name not in words]


def modal(order: Order, playbook: Playbook) -> Block:
    schema, place = playbook.inputs_schema, f"<#{order.channel}>"
    if not order.channel or is_dm(order.channel):
        place = "your direct messages"
    content = [
        blocks.rich(blocks.line(blocks.text(order.playbook, code=True), "  ", playbook.description)),
        *(
            _input(name, part if isinstance(part, dict) else {}, order, name in schema.get("required", []))
            for name, part in schema["properties"].items()
        ),
    ]
    if any(each["optional"] and inputs.offered(each) for each in content[1:]):
        content.append(inputs.emptying_box())
    content.append(blocks.context(f"It runs as you, asks for approvals as usual, and answers in {place}."))
    return modals.modal(
        TITLE, content, callback_id=SUBMIT, metadata=str(replace(order, words={})), submit="Run"
    )


def entered(view: Json, playbook: Playbook | None) -> dict[str, str]:
    """An empty input is left out, unless it was cleared of a default, which would then come back."""
    declared = playbook.inputs_schema["properties"] if playbook else {}
    defaulted = {name for name, part in declared.items() if isinstance(part, dict) and "default" in part}
    return {name: value for name, value in inputs.entered(view).items() if value or name in defaulted}


def errors(order: Order, playbook: Playbook, view: Json) -> dict[str, str]:
    """By block id. Slack shows an error only by an input, so one about them all goes by the first."""
    try:
        checked(playbook, order.words)
    except InvalidArguments as error:
        names = [*inputs.fields_of(view)]
        own = {name: visible(said) for name, said in error.for_people.items() if name and name in names}
        return own or dict.fromkeys(names[:1], visible(error.in_plain_words))
    return {}


def _input(name: str, schema: dict[str, Any], order: Order, required: bool) -> Block:
    initial = order.words.get(name, as_words(schema["default"]) if "default" in schema else "")
    advice = "Separate them with commas." if schema.get("type") == "array" else ""
    hint = f"{schema.get('description', '')} {advice}".strip()
    label = schema.get("title") or name
    return inputs.block(name, label, _element(schema, initial), optional=not required, hint=hint)


def _element(schema: dict[str, Any], initial: str) -> Block:
    choices = [*map(as_words, schema.get("enum", [True, False] if schema.get("type") == "boolean" else []))]
    # What was typed for a choice, such as "yes", is kept as text rather than lost.
    if inputs.fit_a_menu(choices) and initial in ("", *choices):
        return inputs.menu({each: each for each in choices}, initial)
    filled = {"initial_value": initial} if 0 < blocks.units(initial) <= inputs.MAX_LENGTH else {}
    return {"type": "plain_text_input", "multiline": "\n" in initial} | filled
