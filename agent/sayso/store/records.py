"""What all the SQLModel tables share. Rows are read and written by Core statements, with no Session."""

from collections.abc import Iterable
from typing import Any, ClassVar, Self, TypeVar

import sqlalchemy as sa
from sqlalchemy import orm
from sqlmodel import SQLModel


# A registry of Sayso's own, because a plugin in the same process may declare SQLModel tables too.
class Record(SQLModel, registry=orm.registry()):
    model_config = {"arbitrary_types_allowed": True, "defer_build": True}

    __table__: ClassVar[sa.Table]

    @classmethod
    def loaded(cls, columns: Iterable[tuple[str, Any]]) -> Self:
        """Make a row as the ORM does when it loads one. The constructor takes 20 times as long."""
        row: Self = orm.class_mapper(cls).class_manager.new_instance()
        vars(row).update(columns)
        return row

    def columns(self) -> dict[str, Any]:
        """The row's values by name. `vars(row)` has SQLAlchemy's own state as well."""
        values = vars(self)
        return {name: values[name] for name in type(self).model_fields}


Row = TypeVar("Row", bound=Record)


class StoredText(sa.TypeDecorator[str]):
    """A text column whose values are read as a subclass of `str`, such as a `StrEnum`."""

    impl = sa.String
    cache_ok = True

    def __init__(self, kind: type[str]) -> None:
        super().__init__()
        self.kind = kind

    def process_result_value(self, value: Any, dialect: sa.Dialect) -> Any:
        try:
            return self.kind(value) if isinstance(value, str) else value
        except ValueError:
            return value  # A row that was tampered with must still be shown.
