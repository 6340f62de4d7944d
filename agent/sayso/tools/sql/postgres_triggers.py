"""A PostgreSQL table's triggers, and recognising the common one that only notes the time in its row."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from sayso.tools.sql.changes import Operation
from sayso.tools.sql.postgres_versions import Connection

_EVENTS: dict[Operation, int] = {"insert": 4, "delete": 8, "update": 16}
"""The bits of `pg_trigger.tgtype`. The two lowest mean FOR EACH ROW and BEFORE."""
_TRIGGERS = r"""
    SELECT CASE WHEN lanname = 'plpgsql' AND tgtype & 3 = 3 THEN prosrc ELSE '' END AS body,
      tgattr::text <> '' AS names_columns,
      coalesce(substring(pg_get_triggerdef(t.oid) FROM ' WHEN (\(.*\)) EXECUTE '), '') AS condition
    FROM pg_trigger t JOIN pg_proc p ON p.oid = tgfoid JOIN pg_language l ON l.oid = prolang
    WHERE tgrelid = %s::regclass AND NOT tgisinternal AND tgenabled <> 'D' AND tgtype & %s <> 0"""
_ANY_CHANGE = ("", "((old.* IS DISTINCT FROM new.*))", "((new.* IS DISTINCT FROM old.*))")
_CLOCK = r"(?:(?:now|(?:clock|statement|transaction)_timestamp)\(\)|current_timestamp|localtimestamp)"
_IN_UTC = rf"(?:{_CLOCK} at time zone 'utc'|timezone\('utc'(?:::text)?, ?{_CLOCK}\))"
_STAMP = rf'new\."?(\w+)"? ?:?= ?(?:{_CLOCK}|{_IN_UTC}|\({_IN_UTC}\)) ?; ?'
_ONLY_STAMPS = re.compile(rf"begin (?:{_STAMP})+return new ?; ?end ?;?")


@dataclass(frozen=True)
class Trigger:
    stamps: set[str]
    """The columns in which it notes the time, in lower case. Empty if it could do anything else."""
    code: str
    """Its condition and its body, in which a name could still mean a function of the database's own."""
    is_conditional: bool
    """Whether a row could change without firing it."""


def triggers_on(connection: Connection, table: str, operations: Iterable[Operation]) -> list[Trigger]:
    """Those that any of these operations could fire."""
    found = connection.execute(_TRIGGERS, [table, sum(_EVENTS[each] for each in operations)])
    return [
        Trigger(
            stamps=_stamps(each["body"]),
            code=f"{each['condition']} {each['body']}",
            is_conditional=each["names_columns"] or each["condition"] not in _ANY_CHANGE,
        )
        for each in found
    ]


def always_stamped(connection: Connection, table: str, operation: Operation) -> set[str]:
    """The columns in which a trigger's time replaces whatever a statement gives."""
    triggers = triggers_on(connection, table, [operation])
    return {column for each in triggers if not each.is_conditional for column in each.stamps}


def _stamps(body: str) -> set[str]:
    text = " ".join(body.lower().split())
    return set(re.findall(_STAMP, text)) if _ONLY_STAMPS.fullmatch(text) else set()
