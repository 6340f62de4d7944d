"""The Edit modal, built from the tool's schema. What nobody touches stays exactly as it was."""

from dataclasses import replace
from typing import Any

from sayso.base.canonical import fingerprint
from sayso.rich_text import blocks
from sayso.rich_text.blocks import Block
from sayso.rich_text.hidden_characters import visible
from sayso.schemas.arguments import InvalidArguments
from sayso.service.card_views import CardView, Item
from sayso_bot import modals
from sayso_bot.cards import controls
from sayso_bot.cards.bookmark import Bookmark
from sayso_bot.cards.editing.fields import ABSENT, Field, field_for
from sayso_bot.cards.layout import notation
from sayso_bot.render import inputs

_MOST_INPUTS = 90
_ROOM = 70_000
"""A view may take 250 kB, and a character three bytes."""
_KEPT_NAMED = 10
_EMPTYING = "emptying"


class EditForm:
    def __init__(self, view: CardView, item: Item) -> None:
        self._item = item
        schema = item.tool.schema if item.tool else {}
        labels = notation.labels_in(view, item.arguments) if item.templated else {}
        # A reference's label must mean on saving what it meant when it was shown.
        self.digest = fingerprint([schema, *labels.values()] if labels else schema)[:16]
        self._fields: dict[str, Field] = {}
        self._inputs: list[Block] = []
        self._kept: dict[str, str] = {}
        used = 0
        for number, name in enumerate(dict.fromkeys([*schema.get("properties", {}), *item.arguments])):
            field = field_for(name, item.arguments.get(name, ABSENT), schema, labels)
            if field.too_long:
                self._kept[name] = "too long to edit here"
                continue
            block_id = f"field.{number}"
            block = field.input(block_id)
            if len(self._inputs) == _MOST_INPUTS or used + blocks.size(block) > _ROOM:
                self._kept[name] = "the form has no room for it"
                continue
            used += blocks.size(block)
            self._fields[block_id] = field
            self._inputs.append(block)

    def modal(self, bookmark: Bookmark) -> Block:
        proposal = self._item.proposal
        content = [blocks.rich(blocks.line("The arguments of ", blocks.text(proposal.tool, code=True)))]
        content += self._inputs
        if any(field.can_be_emptied for field in self._fields.values()):
            content.append(_emptying_box())
        if self._kept:
            lines = [
                blocks.line(blocks.text(blocks.shorten(name, 64), bold=True), f" stays as it is: {why}.")
                for name, why in list(self._kept.items())[:_KEPT_NAMED]
            ]
            if (more := len(self._kept) - _KEPT_NAMED) > 0:
                lines.append(blocks.line(f"So {'does' if more == 1 else 'do'} {more} more."))
            content.append(blocks.rich(*lines))
        if not self._inputs:
            return modals.modal(
                "Edit", [*content, blocks.context("Nothing in this call can be edited here.")]
            )
        content.append(blocks.context("Saving does not approve the call. It still needs approval."))
        bookmark = replace(bookmark, proposal=proposal.id, form=self.digest)
        return bookmark.modal("Edit", content, controls.EDIT_MODAL, "Save")

    def read(self, state: dict[str, Any]) -> tuple[dict[str, Any], dict[str, str]]:
        """From a submission's `state.values`: the new arguments, and any errors by block id."""
        arguments = dict(self._item.arguments)
        errors: dict[str, str] = {}
        may_empty = _EMPTYING not in state or bool(state[_EMPTYING][inputs.ACTION_ID].get("selected_options"))
        for block_id, field in self._fields.items():
            try:
                arguments[field.name] = field.read(state[block_id][inputs.ACTION_ID], may_empty=may_empty)
            except InvalidArguments as error:
                errors |= self.error(str(error), field.name)
        return {name: value for name, value in arguments.items() if value is not ABSENT}, errors

    def error(self, message: str, name: str | None = None) -> dict[str, str]:
        """Slack shows an error only by an input, so one about the whole call goes by the first."""
        own = next((block_id for block_id, field in self._fields.items() if field.name == name), None)
        message = message.removeprefix(f"{name}: ") if own else message
        return {own or next(iter(self._fields)): visible(blocks.shorten(message, 300))}


def _emptying_box() -> Block:
    """A checkbox, ticked at first, which tells an input that was emptied from one that Slack lost.

    Slack may report untouched inputs as empty. It then reports this box as unticked, and nothing is cleared.
    """
    option = {"text": blocks.plain("Clear the arguments whose fields I have emptied"), "value": "yes"}
    box = {"type": "checkboxes", "options": [option], "initial_options": [option]}
    return inputs.block(_EMPTYING, "Empty fields", box, optional=True)
