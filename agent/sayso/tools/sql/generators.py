"""Recognising an expression whose value comes from the clock, chance or a sequence, and from nothing else."""

from sqlglot import exp, parse_one
from sqlglot.errors import SqlglotError

# These are sqlglot's names: that of the node's class, or the function's own where it has no class.
_GENERATORS = frozenset({
    "currenttimestamp", "currentdate", "currenttime", "localtimestamp", "localtime", "now",
    "clock_timestamp", "statement_timestamp", "transaction_timestamp",
    "rand", "randomblob", "gen_random_bytes", "gen_salt", "nextval",
    "currval", "lastval", "last_insert_rowid",
    "uuid", "uuidv4", "uuidv7", "uuid_generate_v1", "uuid_generate_v4",
})  # fmt: skip
_DATE_FUNCTIONS = frozenset({
    "date", "time", "datetime", "julianday", "unixepoch", "timetostr", "tsordstotimestamp",
})  # fmt: skip
"""SQLite's read the clock if they are given 'now', or nothing."""
_CONVERSIONS = _DATE_FUNCTIONS | {
    "paren", "alias", "cast", "add", "sub", "dpipe", "attimezone", "timezone", "timestamptrunc", "extract",
    "hex", "lowerhex", "lower", "upper", "md5", "encode", "crypt",
}  # fmt: skip
"""These shift a value or change its form. None chooses between values, as CASE or a comparison does."""
_CONSTANTS = (
    *(exp.Literal, exp.Null, exp.Boolean, exp.Interval, exp.Var, exp.Neg, exp.Paren, exp.Alias),
    *(exp.Cast, exp.DataType, exp.DataTypeParam, exp.ObjectIdentifier, exp.Identifier),
)


def is_generator(value: exp.Expr) -> bool:
    """True of `now()` and `now() + interval '1 day'`. False if a row or a condition has any part in it."""
    name = value.name.lower() if isinstance(value, exp.Anonymous) else value.key
    parts = [part for part in value.iter_expressions() if not isinstance(part, exp.Identifier)]
    if name in _GENERATORS:
        return all(map(is_constant, parts))
    if name not in _CONVERSIONS:
        return False
    varying = [part for part in parts if _is_now(part) or not is_constant(part)]
    if not varying:
        return name in _DATE_FUNCTIONS and not parts
    return all(_is_now(part) or is_generator(part) for part in varying)


def holds_generator(value: exp.Expr) -> bool:
    return any(map(is_generator, value.walk()))


def is_constant(value: exp.Expr) -> bool:
    return not is_default(value) and all(isinstance(node, _CONSTANTS) for node in value.walk())


def is_default(value: exp.Expr) -> bool:
    return isinstance(value, exp.Var | exp.Column) and value.sql().upper() == "DEFAULT"


def default_is_generator(default: str | None, dialect: str) -> bool:
    """The same of a column's default, as the database's catalogue spells it."""
    try:
        return bool(default) and is_generator(parse_one(str(default), dialect=dialect))
    except SqlglotError:
        return False


def _is_now(value: exp.Expr) -> bool:
    return isinstance(value, exp.Literal) and value.name.lower() == "now"
