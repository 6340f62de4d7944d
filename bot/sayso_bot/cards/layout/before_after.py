"""Showing what an update would change, as in "Dan Diaz (id 2): is_active true → false"."""

from typing import Any

from sayso.base.earlier import Earlier, SentField, stays
from sayso.rich_text import blocks
from sayso.service.card_views import CardView, Item, OtherStep
from sayso_bot.cards.layout import notation, values
from sayso_bot.render.brief import first_few

ROWS = "🔀 Before and after"
_CHANGE, _NAME = "🔀 Change", "🏷️ Name"
_LONGEST_VALUE = 200
_MOST_UNSENT = 8
_ONE_LINE = 100


def notes_on(view: CardView, item: Item | OtherStep, *, in_long_list: bool) -> dict[str, str]:
    """In a long list the name and the change are columns of their own, so that rows fit a phone."""
    if not (earlier := item.facts.earlier if isinstance(item, Item) else item.earlier):
        return {}
    if earlier.unread:
        return {_CHANGE: notation.written(f"⚠️ Its present state could not be read: {earlier.unread}")}
    if earlier.rows:
        return {ROWS: notation.written(earlier.rows)}
    said = _fields(view, item, earlier)
    if in_long_list:
        change = "no change" if earlier.changes_nothing else _joined("", said)
        return ({_NAME: notation.written(earlier.name)} if earlier.name else {}) | {_CHANGE: change}
    return {_CHANGE: _joined(f"{'No change. ' * earlier.changes_nothing}{_thing(earlier)}:", said)}


def _fields(view: CardView, item: Item | OtherStep, earlier: Earlier) -> list[str]:
    labels = notation.labels_in(view, item.arguments) if item.templated else {}
    said = [_field(each, labels) for each in earlier.fields]
    if unsent := [_name(each) for each in earlier.unsent]:
        said.append(f"not sent, so may be reset: {first_few(unsent, _MOST_UNSENT)}")
    return said or ["no field is sent"]


def _joined(lead: str, said: list[str]) -> str:
    line = f"{lead} {'; '.join(said)}".strip()
    return line if len(line) <= _ONE_LINE else "\n".join([lead, *said]).strip()


def name_of(earlier: Earlier | None) -> str:
    """In quotes unless it is plain words, so that no name can pass for more of the line."""
    name = notation.written(earlier.name) if earlier else ""
    is_plain = all(each.isalnum() or each in " -_'/@" for each in name) and values.is_plain(name)
    return name if is_plain or not name else values.as_json(name)


def _thing(earlier: Earlier) -> str:
    ids = ", ".join(f"{_name(name)} {_id(value)}" for name, value in earlier.ids.items())
    name = name_of(earlier)
    return f"{name} ({ids})" if name and ids else name or ids or "It"


def _field(sent: SentField, labels: notation.Labels) -> str:
    name, new = _name(".".join(sent["path"])), _value(sent["new"], labels)
    if stays(sent):
        return f"{name} stays {new}"
    return f"{name} {_value(sent['old'], {}) if 'old' in sent else '(not known)'} → {new}"


def _id(value: Any) -> str:
    return _name(value) if isinstance(value, str) else _value(value, {})


def _name(name: str) -> str:
    return name if values.NAME.fullmatch(name) else _value(name, {})


def _value(value: Any, labels: notation.Labels) -> str:
    """Text is quoted, so that an arrow in it cannot pass for the card's own. A long one is cut."""
    return blocks.shorten(values.as_json(notation.written(value, labels)), _LONGEST_VALUE)
