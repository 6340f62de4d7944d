"""Parsing a statement, to describe its change on a card. The database enforces what it may do."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import takewhile

from sqlglot import Dialect, Token, TokenType, exp, tokenize
from sqlglot.errors import ParseError, SqlglotError, TokenError

from sayso import ToolError
from sayso.base import cpu

ONE_CHANGE = "Give one INSERT, UPDATE or DELETE, on one table."

_GENERATORS = frozenset({"nextval", "rand", "random", "randomblob", "gen_random_bytes", "gen_salt"})
"""Besides these, any function without arguments generates its value, as now() and gen_random_uuid() do."""

_PARSE_SECONDS = 2

_Assignment = tuple[str, exp.Expr]


def bare(sql: str, dialect: str) -> str:
    """Without its final semicolon and any comment after that, so that it can stand inside another."""
    if "\0" in sql:
        raise ToolError("A statement cannot hold a NUL character.")
    sql = sql.rstrip("; \t\r\n")
    with suppress(TokenError):  # The parser or the database says what is wrong with it.
        tokens = tokenize(sql, dialect) if ";" in sql else []
        while tokens and tokens[-1].token_type is TokenType.SEMICOLON:
            sql = sql[: tokens.pop().start]
    return sql


def double_quoted(sql: str, dialect: str) -> list[Token]:
    """The names that stand in double quotes, in order."""
    with suppress(TokenError):  # The database says what is wrong with it.
        # SQLite lets a comment run to the end unclosed, and the tokenizer does not.
        tokens = tokenize(f"{sql}\n*/", dialect) if '"' in sql else []
        return [t for t in tokens if t.token_type is TokenType.IDENTIFIER and t.text and sql[t.start] == '"']
    return []


class Statement:
    def __init__(self, sql: str, dialect: str) -> None:
        self.text = bare(sql, dialect)
        try:
            trees = _parse(self.text, dialect)
        except cpu.Overrun:
            raise ToolError("The statement takes too long to read. Nest it less deeply.") from None
        except (SqlglotError, RecursionError) as error:
            near = error.errors[0]["highlight"] if isinstance(error, ParseError) and error.errors else ""
            place = f" near {near!r}" if near else ""
            raise ToolError(f"The statement cannot be read{place}. {ONE_CHANGE}") from None
        if len(trees) != 1 or not isinstance(tree := trees[0], exp.Insert | exp.Update | exp.Delete):
            raise ToolError(ONE_CHANGE)
        if tree.args.get("returning"):
            raise ToolError("Leave out RETURNING: the result has every row, before and after.")
        self._tree = tree

    @property
    def table(self) -> str:
        """The table or view that it changes, quoted where it was, without an alias."""
        if not (table := self._tree.this and self._tree.this.find(exp.Table)):
            raise ToolError(ONE_CHANGE)
        return ".".join(part.sql() for part in table.parts)

    @property
    def updated_columns(self) -> set[str]:
        """Those after SET, in lower case."""
        return {column for column, _ in self._after_set()}

    def generated_columns(self, columns: Sequence[str]) -> frozenset[str]:
        """Those whose new value is left to the clock, chance, a sequence, a default or a trigger."""
        assignments = [*self._after_set(), *self._inserted(columns)]
        chosen = {column for column, _ in assignments}
        chosen -= {column for column, value in assignments if _is_generated(value)}
        return frozenset(column for column in columns if column.lower() not in chosen)

    def _after_set(self) -> Iterator[_Assignment]:
        holder = self._tree.args.get("conflict") or self._tree
        for each in holder.expressions:
            targets, values = _items(each.this), _items(each.expression)
            for number, target in enumerate(targets):
                whole = target.find(exp.Column) or target  # Of tags[1], it is tags.
                column = whole.parts[0] if isinstance(whole, exp.Column) else whole
                yield column.name.lower(), values[number] if len(values) == len(targets) else each.expression

    def _inserted(self, columns: Sequence[str]) -> Iterator[_Assignment]:
        tree = self._tree
        if not isinstance(tree, exp.Insert) or not (source := tree.expression):
            return
        # In `INTO t AS a (x, y)`, the parser gives the list to the alias.
        alias = tree.this.args.get("alias")
        listed = tree.this.expressions or (alias and alias.columns) or []
        names = [each.name.lower() for each in listed] or [each.lower() for each in columns]
        if isinstance(source, exp.Values):
            for row in source.expressions:
                yield from zip(names, _items(row), strict=False)
            return
        # From a * on, positions are unknown, so those columns count as chosen.
        known = list(takewhile(lambda each: not each.is_star, getattr(source, "selects", [])))
        yield from zip(names, known, strict=False)
        if len(known) < len(getattr(source, "selects", [])) or not known:
            yield from ((name, exp.Star()) for name in names[len(known) :])


def _parse(text: str, name: str) -> list[exp.Expr | None]:
    dialect = Dialect.get_or_raise(name)

    class Parser(dialect.parser_class):  # type: ignore[name-defined,misc]
        def _retreat(self, index: int) -> None:
            """Backtracking would take hours over date(date(...)) at a depth of 30."""
            cpu.check()
            super()._retreat(index)

    with cpu.limit(_PARSE_SECONDS):
        return list(Parser(dialect=dialect).parse(dialect.tokenize(text), text))


def _items(node: exp.Expr) -> list[exp.Expr]:
    return node.expressions if isinstance(node, exp.Tuple) else [node]


def _is_generated(value: exp.Expr) -> bool:
    if isinstance(value, exp.Var | exp.Column) and value.name.upper() == "DEFAULT":
        return True
    # A subquery reads rows, and what it finds there must be what was shown.
    for node in value.walk(prune=lambda each: isinstance(each, exp.Query)):
        if isinstance(node, exp.Literal) and node is not value and node.name.lower() == "now":
            return True
        if isinstance(node, exp.Func):
            name = node.name if isinstance(node, exp.Anonymous) else node.sql_name()
            if name.lower() in _GENERATORS or not any(node.iter_expressions()):
                return True
    return False
