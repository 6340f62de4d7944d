"""The Edit modal, built from the tool's schema. What nobody touches stays exactly as it was."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from sayso.base.canonical import fingerprint
from sayso.rich_text import blocks
from sayso.rich_text.blocks import Block
from sayso.rich_text.hidden_characters import visible
from sayso.schemas.arguments import InvalidArguments, validate
from sayso.service.card_views import CardView, Item
from sayso_bot import modals
from sayso_bot.cards import controls
from sayso_bot.cards.bookmark import Bookmark
from sayso_bot.cards.editing.fields import ABSENT, Field, field_for
from sayso_bot.cards.layout import notation
from sayso_bot.cards.layout.values import as_json
from sayso_bot.render import inputs

_MOST_INPUTS = 90
_ROOM = 70_000
"""A view may take 250 kB, and a character three bytes."""
_KEPT_NAMED = 10
_CARRIED = ".carried"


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
            if name in item.pinned:
                self._kept[name] = "Sayso sets it"
                continue
            if field.too_long:
                self._kept[name] = "too long to edit here"
                continue
            # Slack keeps what an input held for as long as its id stays, which would undo another's edit.
            block_id = f"{item.proposal.id}.{number}"
            block = field.input(block_id)
            if len(self._inputs) == _MOST_INPUTS or used + blocks.size(block) > _ROOM:
                self._kept[name] = "the form has no room for it"
                continue
            used += blocks.size(block)
            self._fields[block_id] = field
            self._inputs.append(block)

    def modal(self, bookmark: Bookmark, typed: Mapping[str, str] | None = None) -> Block:
        """`typed` is from `typed_in`, for a form that someone else's edit has overtaken."""
        proposal = self._item.proposal
        content = [blocks.rich(blocks.line("The arguments of ", blocks.text(proposal.tool, code=True)))]
        if typed is not None:
            content.append(self._overtaken(typed))
        for block in self._inputs:
            if typed and (label := block["label"]["text"]) in typed:
                carried = {"block_id": block["block_id"] + _CARRIED}
                content.append(inputs.prefilled(block, typed[label]) | carried)
            else:
                content.append(block)
        if any(field.can_be_emptied for field in self._fields.values()):
            content.append(inputs.emptying_box())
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
        bookmark = replace(bookmark, proposal=proposal.id, lineage=proposal.lineage, form=self.digest)
        return bookmark.modal("Edit", content, controls.EDIT_MODAL, "Save")

    def read(self, submitted: Block) -> tuple[dict[str, Any], dict[str | None, str]]:
        """The new arguments, and what is wrong with any of them, by name."""
        item, arguments = self._item, dict(self._item.arguments)
        problems: dict[str | None, str] = {}
        for block_id, entered in inputs.entered(submitted).items():
            field = self._fields[block_id.removesuffix(_CARRIED)]
            try:
                arguments[field.name] = field.read(entered)
            except InvalidArguments as error:
                problems[field.name] = str(error)
        arguments = {name: value for name, value in arguments.items() if value is not ABSENT}
        if item.tool and not item.templated:  # The core checks again. Here, each error finds its own input.
            try:
                validate(item.tool.schema, arguments)
            except InvalidArguments as error:
                problems = error.for_people | problems
        return arguments, problems

    def errors(self, submitted: Block, problems: Mapping[str | None, str]) -> dict[str, str]:
        """By block id. Slack shows an error only by an input, so any other goes by the first."""
        shown = {id.removesuffix(_CARRIED): id for id in inputs.fields_of(submitted)}
        ids: dict[str | None, str] = {
            each.name: shown[id] for id, each in self._fields.items() if id in shown
        }
        errors: dict[str, str] = {}
        for name, said in problems.items():
            bare = said.removeprefix(f"{name}: ")
            words = bare if name in ids or not name else f"{name}: {bare}"
            id = ids.get(name) or next(iter(shown.values()))
            errors[id] = visible(blocks.shorten(f"{errors.get(id, '')} {words}", 300))
        return errors

    def can_carry(self, submitted: Block) -> bool:
        """Whether this form has an input of the same kind for all that was typed in that one."""

        def kinds(fields: Iterable[Block]) -> dict[str, str]:
            return {each["label"]["text"]: each["element"]["type"] for each in fields}

        before, now = kinds(inputs.fields_of(submitted).values()), kinds(self._inputs)
        return all(now.get(label) == before[label] for label in typed_in(submitted))

    def _overtaken(self, typed: Mapping[str, str]) -> Block:
        who = blocks.shorten(self._item.editor or "Someone", 40)
        said = blocks.text(f"⚠️ Not saved yet: {who} edited this call while you were typing.", bold=True)
        lines = [
            blocks.line(said, " The form now has both your changes and theirs. Check it, and save again.")
        ]
        for block in self._inputs:
            label, field = block["label"]["text"], self._fields[block["block_id"]]
            if label in typed and field.name in self._item.changes and field.value is not ABSENT:
                theirs = blocks.shorten(as_json(field.value), 100)
                lines.append(
                    blocks.line(blocks.text(label, bold=True), f" is now {theirs}. Yours replaces that.")
                )
        return blocks.rich(*lines[:_KEPT_NAMED])


def typed_in(submitted: Block) -> dict[str, str]:
    """By label, what the person has changed in a form, including what an earlier form carried into it."""
    shown, entered = inputs.fields_of(submitted), inputs.entered(submitted)
    return {
        each["label"]["text"]: entered[id]
        for id, each in shown.items()
        if entered[id] != inputs.offered(each) or id.endswith(_CARRIED)
    }
