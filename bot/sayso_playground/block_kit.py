"""Block Kit's shapes and size limits."""

import copy
import json
import secrets
from collections.abc import Iterator
from typing import Any

from slack_sdk.errors import SlackObjectFormationError
from slack_sdk.models.blocks import Block

from sayso_playground.errors import Json, SlackError
from sayso_playground.markup import length, nodes
from sayso_playground.shapes import Misshapen, Shape, array, boolean, by_type, integer, one_of, record, string

# Slack does not document this total; it has been met at a little over 11,000.
MESSAGE_CHARACTERS = 11_000
MARKDOWN_CHARACTERS = 12_000
VIEW_BYTES = 250_000


def _plain_text(most: int) -> dict[str, Shape]:
    return {"plain_text": record({"text": string(most)}, emoji=boolean)}


def _any_text(most: int) -> dict[str, Shape]:
    return _plain_text(most) | {"mrkdwn": record({"text": string(most)}, verbatim=boolean)}


def _plain(most: int) -> Shape:
    return by_type(_plain_text(most))


def _text(most: int) -> Shape:
    return by_type(_any_text(most))


_ID = string(255)
_STYLE = one_of("primary", "danger")
_CONFIRM = record(
    {"title": _plain(100), "text": _text(300), "confirm": _plain(30), "deny": _plain(30)}, style=_STYLE
)
_CHOICE = record({"text": _text(75), "value": string(150)}, description=_text(75))
_OPTION = record({"text": _plain(75), "value": string(150)}, description=_plain(75))
_CONTROL: dict[str, Shape] = {"action_id": _ID, "confirm": _CONFIRM, "focus_on_load": boolean}
_FIELD: dict[str, Shape] = {"action_id": _ID, "placeholder": _plain(150), "focus_on_load": boolean}

_IMAGE: dict[str, Shape] = {"image_url": string(3000), "alt_text": string(2000)}
_CHOOSERS = {
    "checkboxes": record({"options": array(_CHOICE, 10)}, initial_options=array(_CHOICE, 10), **_CONTROL),
    "radio_buttons": record({"options": array(_CHOICE, 10)}, initial_option=_CHOICE, **_CONTROL),
    "static_select": record({"options": array(_OPTION, 100)}, initial_option=_OPTION, **(_CONTROL | _FIELD)),
}
_ACTIONS = _CHOOSERS | {
    "button": record(
        {"text": _plain(75)},
        action_id=_ID,
        value=string(2000),
        url=string(3000),
        style=_STYLE,
        confirm=_CONFIRM,
        accessibility_label=string(75),
    )
}
_INPUTS = _CHOOSERS | {
    "plain_text_input": record(
        initial_value=string(3000, least=0),
        multiline=boolean,
        min_length=integer(0, 3000),
        max_length=integer(1, 3000),
        **_FIELD,
    ),
    "number_input": record(
        {"is_decimal_allowed": boolean},
        initial_value=string(),
        min_value=string(),
        max_value=string(),
        **_FIELD,
    ),
}

_MARKS = record(bold=boolean, italic=boolean, strike=boolean, code=boolean, underline=boolean)
_INLINE = by_type(
    {
        "text": record({"text": string()}, style=_MARKS),
        "link": record({"url": string()}, text=string(), unsafe=boolean, style=_MARKS),
        "user": record({"user_id": _ID}, style=_MARKS),
        "usergroup": record({"usergroup_id": _ID}, style=_MARKS),
        "channel": record({"channel_id": _ID}, style=_MARKS),
        "broadcast": record({"range": one_of("here", "channel", "everyone")}),
        "emoji": record({"name": string()}, unicode=string()),
        "date": record(
            {"timestamp": integer(0, 2**40), "format": string()},
            fallback=string(),
            url=string(),
            style=_MARKS,
        ),
    }
)
_RUN = {"elements": array(_INLINE, least=0)}
_RICH_TEXT_PART = by_type(
    {
        "rich_text_section": record(_RUN),
        "rich_text_preformatted": record(_RUN, border=integer(0, 1), language=string()),
        "rich_text_quote": record(_RUN, border=integer(0, 1)),
        "rich_text_list": record(
            {
                "style": one_of("bullet", "ordered"),
                "elements": array(by_type({"rich_text_section": record(_RUN)})),
            },
            indent=integer(0, 8),
            offset=integer(0, 2**31),
            border=integer(0, 1),
        ),
    }
)
_RICH_TEXT = record({"elements": array(_RICH_TEXT_PART)}, block_id=_ID)
_CELL = by_type({"raw_text": record({"text": string()}), "rich_text": _RICH_TEXT})
_COLUMN = record(align=one_of("left", "center", "right"), is_wrapped=boolean)

_MODAL_BLOCKS = {
    "header": record({"text": _plain(150)}, block_id=_ID),
    "divider": record(block_id=_ID),
    "section": record(
        text=_text(3000),
        fields=array(_text(2000), 10),
        accessory=by_type(_ACTIONS | {"image": record(_IMAGE)}),
        expand=boolean,
        block_id=_ID,
    ),
    "context": record(
        {"elements": array(by_type(_any_text(3000) | {"image": record(_IMAGE)}), 10)}, block_id=_ID
    ),
    "actions": record({"elements": array(by_type(_ACTIONS), 25)}, block_id=_ID),
    "image": record(_IMAGE, title=_plain(2000), block_id=_ID),
    "rich_text": _RICH_TEXT,
    "input": record(
        {"label": _plain(2000), "element": by_type(_INPUTS)},
        hint=_plain(2000),
        optional=boolean,
        dispatch_action=boolean,
        block_id=_ID,
    ),
}
_HOME_BLOCKS = _MODAL_BLOCKS | {
    "table": record({"rows": array(array(_CELL, 20), 100)}, column_settings=array(_COLUMN, 20), block_id=_ID)
}
_MESSAGE = array(by_type(_HOME_BLOCKS | {"markdown": record({"text": string()}, block_id=_ID)}), 50, least=0)
_ANY_VIEW = {
    "private_metadata": string(3000, least=0),
    "callback_id": string(255, least=0),
    "external_id": _ID,
}
_VIEWS = {
    "home": record({"blocks": array(by_type(_HOME_BLOCKS), 100, least=0)}, **_ANY_VIEW),
    "modal": record(
        {"title": _plain(24), "blocks": array(by_type(_MODAL_BLOCKS), 100, least=0)},
        submit=_plain(24),
        close=_plain(24),
        clear_on_close=boolean,
        notify_on_close=boolean,
        **_ANY_VIEW,
    ),
}


def accept_blocks(blocks: Any) -> list[Json]:
    """A message's blocks as Slack would keep them, with every id filled in."""
    try:
        _MESSAGE(blocks, "/blocks")
        _check_across(blocks, "/blocks")
        _check_with_sdk(blocks, "/blocks")
    except Misshapen as problem:
        raise SlackError("invalid_blocks", str(problem)) from None
    markdown = sum(length(block["text"]) for block in blocks if block["type"] == "markdown")
    size = length(_serialised([block for block in blocks if block["type"] != "markdown"]))
    if markdown > MARKDOWN_CHARACTERS:
        raise SlackError("msg_blocks_too_long", f"{markdown} characters of Markdown")
    if size > MESSAGE_CHARACTERS:
        raise SlackError("msg_blocks_too_long", f"{size} characters of serialised blocks")
    return _with_ids(blocks)


def accept_view(view: Any, kind: str) -> Json:
    """A "modal" or "home" view as Slack would keep it."""
    try:
        by_type({kind: _VIEWS[kind]})(view, "/view")
        _check_across(view["blocks"], "/view/blocks")
        _check_with_sdk(view["blocks"], "/view/blocks")
        if kind == "modal" and "submit" not in view and any(b["type"] == "input" for b in view["blocks"]):
            raise Misshapen("must define submit to use an input block", "/view")
    except Misshapen as problem:
        raise SlackError("invalid_arguments", str(problem)) from None
    if len(_serialised(view).encode(errors="surrogatepass")) > VIEW_BYTES:
        raise SlackError("view_too_large")
    return {**view, "blocks": _with_ids(view["blocks"])}


def interactive(block: Json) -> Iterator[Json]:
    return (node for node in nodes(block) if node.get("type") in _ACTIONS or node.get("type") in _INPUTS)


def _check_across(blocks: list[Json], path: str) -> None:
    """The rules that relate one field to another."""
    _distinct(blocks, "block_id", path)
    if sum(block["type"] == "table" for block in blocks) > 1:
        raise Misshapen("only_one_table_allowed", path)
    for index, block in enumerate(blocks):
        here = f"{path}/{index}"
        if block["type"] == "section" and not ("text" in block or "fields" in block):
            raise Misshapen("must provide text or fields", here)
        _distinct(list(interactive(block)), "action_id", here)
        for element in interactive(block):
            options = element.get("options", [])
            _distinct(options, "value", here)
            chosen = [element["initial_option"]] if "initial_option" in element else []
            if any(option not in options for option in element.get("initial_options", chosen)):
                raise Misshapen("an initial option must equal one of the options", here)
            if length(element.get("initial_value", "")) > element.get("max_length", 3000):
                raise Misshapen("initial_value is longer than max_length", here)


def _check_with_sdk(blocks: list[Json], path: str) -> None:
    """A second opinion, from Slack's own model classes."""
    for index, block in enumerate(copy.deepcopy(blocks)):
        try:
            if not (parsed := Block.parse(block)):
                raise Misshapen("slack_sdk knows no such block", f"{path}/{index}")
            parsed.to_dict()
        except (SlackObjectFormationError, TypeError) as error:
            raise Misshapen(f"slack_sdk: {error}", f"{path}/{index}") from None


def _distinct(items: list[Json], key: str, path: str) -> None:
    values = [item[key] for item in items if key in item]
    for value in values:
        if values.count(value) > 1:
            raise Misshapen(f'{key} "{value}" already exists', path)


def _with_ids(blocks: list[Json]) -> list[Json]:
    blocks = copy.deepcopy(blocks)
    for block in blocks:
        block.setdefault("block_id", secrets.token_hex(4))
        for element in interactive(block):
            element.setdefault("action_id", secrets.token_hex(4))
    return blocks


def _serialised(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
