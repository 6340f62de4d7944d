"""The base class of the tables: a SQLModel row that no Session watches."""

from enum import StrEnum
from functools import cache
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

from sqlalchemy import Dialect, String, Table, TypeDecorator
from sqlalchemy.orm import registry
from sqlmodel import SQLModel


# A registry of Sayso's own, because a plugin in the same process may declare SQLModel tables too.
class Record(SQLModel, registry=registry()):
    model_config = {"arbitrary_types_allowed": True, "defer_build": True}

    __table__: ClassVar[Table]

    def __init__(self, **columns: Any) -> None:
        """SQLModel's own constructor ignores a misspelt name, and takes five times as long."""
        layout = _layout(type(self))
        if unknown := columns.keys() - layout.names:
            raise TypeError(f"{type(self).__name__} has no column {min(unknown)}")
        made = {name: make() for name, make in layout.factories.items() if name not in columns}
        vars(self).update(layout.defaults | made | columns)

    @classmethod
    def loaded(cls, columns: dict[str, Any]) -> Self:
        """A row as it was read, with all its columns. It needs no defaults, and none of the ORM's state."""
        row: Self = cls.__new__(cls)
        vars(row).update(columns)
        return row

    def __setattr__(self, name: str, value: Any) -> None:
        """No Session watches a row, so the ORM need not hear of a change."""
        vars(self)[name] = value

    def columns(self) -> dict[str, Any]:
        """The row's values by name. `vars(row)` has SQLAlchemy's own state as well."""
        values = vars(self)
        return {name: values[name] for name in _layout(type(self)).names}


class _Layout(NamedTuple):
    names: tuple[str, ...]
    defaults: dict[str, Any]
    factories: dict[str, Any]


@cache
def _layout(model: type[Record]) -> _Layout:
    """Asking pydantic for this each time would be half the cost of a row."""
    fields = model.model_fields
    factories = {name: each.default_factory for name, each in fields.items() if each.default_factory}
    optional = (name for name, each in fields.items() if not each.is_required() and name not in factories)
    return _Layout(tuple(fields), {name: fields[name].default for name in optional}, factories)


Row = TypeVar("Row", bound=Record)


class StoredText(TypeDecorator[str]):
    """A text column whose values are read as a subclass of `str`, such as a `StrEnum`."""

    impl = String
    cache_ok = True

    def __init__(self, kind: type[str]) -> None:
        super().__init__()
        self.kind = kind
        self._members = {member: member for member in kind} if issubclass(kind, StrEnum) else {}

    def process_result_value(self, value: Any, dialect: Dialect) -> Any:
        try:
            return self._members.get(value) or (self.kind(value) if isinstance(value, str) else value)
        except ValueError:
            return value  # A row that was tampered with must still be shown.
