"""Declaring a table as a dataclass, so that its rows are typed and cost no more than a dict to load."""

import dataclasses
import types
import typing
from collections.abc import Callable
from enum import StrEnum
from functools import cache
from typing import Any, ClassVar, TypeVar, dataclass_transform

import sqlalchemy as sa

from sayso.store.ids import CallId

metadata = sa.MetaData()

_TYPES: dict[type, type[sa.types.TypeEngine[Any]]] = {
    bool: sa.Boolean,
    int: sa.Integer,
    float: sa.Float,
    list: sa.JSON,
}


class Record:
    table: ClassVar[sa.Table]


Row = TypeVar("Row", bound=Record)


def column(*, references: str = "", default: Any = dataclasses.MISSING, **options: Any) -> Any:
    """A field that needs more than its annotation says. The rest is as for `sqlalchemy.Column`."""
    return dataclasses.field(default=default, metadata={"references": references, "options": options})


@dataclass_transform(kw_only_default=True, field_specifiers=(column, dataclasses.field))
def table(name: str, *indexes: sa.Index, **options: Any) -> Callable[[type[Row]], type[Row]]:
    def declare(model: type[Row]) -> type[Row]:
        record: Any = dataclasses.dataclass(kw_only=True)(model)
        model.table = sa.Table(name, metadata, *map(_column, dataclasses.fields(record)), *indexes, **options)
        return model

    return declare


def load(model: type[Row], columns: dict[str, Any]) -> Row:
    for name, convert in _conversions(model.table):
        if (value := columns[name]) is not None:
            columns[name] = convert(value)
    row = object.__new__(model)
    row.__dict__ = columns
    return row


def _column(field: dataclasses.Field[Any]) -> sa.Column[Any]:
    kind, nullable = _kind(field.type)
    options = {"type_": _TYPES.get(kind, sa.String), "nullable": nullable} | field.metadata.get("options", {})
    keys = [sa.ForeignKey(target)] if (target := field.metadata.get("references")) else []
    return sa.Column(field.name, *keys, info={"kind": kind}, **options)


def _kind(annotation: Any) -> tuple[Any, bool]:
    """The class of a field's values, and whether it may be null."""
    optional = typing.get_origin(annotation) in (types.UnionType, typing.Union)
    inner = typing.get_args(annotation)[0] if optional else annotation
    return typing.get_origin(inner) or inner, optional


@cache
def _conversions(of: sa.Table) -> list[tuple[str, Callable[[Any], Any]]]:
    classes = {each.name: each.info["kind"] for each in of.c if isinstance(each.info["kind"], type)}
    return [(name, CallId) for name, kind in classes.items() if kind is CallId] + [
        (name, _member_of(kind)) for name, kind in classes.items() if issubclass(kind, StrEnum)
    ]


def _member_of(kind: type[StrEnum]) -> Callable[[str], str]:
    """An unknown value stays as it is, so that a row which was tampered with can still be shown."""
    members = {member.value: member for member in kind}
    return lambda value: members.get(value, value)
