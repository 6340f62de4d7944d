"""Parsing statements, to describe their change on a card. The database enforces what they may do."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import takewhile

from sqlglot import Dialect, Token, TokenType, exp, tokenize
from sqlglot.errors import ParseError, SqlglotError, TokenError

from sayso import ToolError
from sayso.base import cpu
from sayso.tools.sql.changes import OPERATIONS, Operation
from sayso.tools.sql.generators import holds_generator, is_constant, is_default, is_generator

ONE_CHANGE = "Give one INSERT, UPDATE or DELETE, on one table, in each statement."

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


def statements_in(sql: str, dialect: str) -> list["Statement"]:
    texts, statements = texts_in(sql, dialect), []
    with cpu.limit(_PARSE_SECONDS):
        for number, text in enumerate(texts, 1):
            with naming_statement(number, len(texts)):
                statements.append(Statement(text, dialect))
    return statements


def texts_in(sql: str, dialect: str) -> list[str]:
    """Each statement's text. The database is sent each by itself, and refuses any that it reads as more."""
    sql = bare(sql, dialect)
    texts, start, is_empty = [], 0, True
    with suppress(TokenError):  # The parser says what is wrong with it.
        for token in tokenize(sql, dialect) if ";" in sql else ():
            if token.token_type is TokenType.SEMICOLON:
                texts += [] if is_empty else [sql[start : token.start]]
                start = token.end + 1
            is_empty = token.token_type is TokenType.SEMICOLON
    return [*texts, sql[start:]]


@contextmanager
def naming_statement(number: int, total: int) -> Iterator[None]:
    """Makes a refusal say which of several statements it is about."""
    try:
        yield
    except ToolError as error:
        if total > 1:
            error.args = (f"Statement {number} of {total} failed, so none took effect. {error}",)
        raise


class Statement:
    def __init__(self, text: str, dialect: str) -> None:
        self.text, self._dialect = text, dialect
        try:
            tokens, self._overriding = _without_overriding(tokenize(text, dialect))
            trees = _parse(tokens, text, dialect)
        except cpu.Overrun:
            raise ToolError("The statement takes too long to read. Nest it less deeply.") from None
        except (SqlglotError, RecursionError) as error:
            near = error.errors[0]["highlight"] if isinstance(error, ParseError) and error.errors else ""
            place = f" near {near!r}" if near else ""
            raise ToolError(f"The statement cannot be read{place}. {ONE_CHANGE}") from None
        if trees and isinstance(trees[0], exp.Transaction | exp.Commit):
            raise ToolError(f"{ONE_CHANGE} Leave out BEGIN and COMMIT: all are one transaction already.")
        if len(trees) != 1 or not isinstance(tree := trees[0], exp.Insert | exp.Update | exp.Delete):
            raise ToolError(ONE_CHANGE)
        if tree.args.get("returning"):
            raise ToolError("Leave out RETURNING: the result has every row, before and after.")
        self._tree = tree
        self.verb: Operation = (
            "insert"
            if isinstance(tree, exp.Insert)
            else "update"
            if isinstance(tree, exp.Update)
            else "delete"
        )

    @property
    def table(self) -> str:
        """The table or view that it changes, quoted where it was, without an alias."""
        if not (table := self._tree.this and self._tree.this.find(exp.Table)):
            raise ToolError(ONE_CHANGE)
        return ".".join(part.sql() for part in table.parts)

    @property
    def table_name(self) -> str:
        """Without its schema, in lower case."""
        return exp.to_table(self.table, dialect=self._dialect).name.lower()

    @property
    def tables_read(self) -> set[str]:
        """Named as `table_name` is. A plain insert does not read its own table."""
        is_plain_insert = self.verb == "insert" and not self.updated_columns
        own = self._tree.this.find(exp.Table) if is_plain_insert else None
        return {table.name.lower() for table in self._tree.find_all(exp.Table) if table is not own}

    @property
    def operations(self) -> set[Operation]:
        """What it may do to a row of its table. An upsert inserts or updates."""
        return {self.verb, "update"} if self.updated_columns else {self.verb}

    @property
    def updated_columns(self) -> set[str]:
        """Those after SET, in lower case."""
        return {column for column, _ in self._after_set()}

    def assigned(
        self, columns: Sequence[str], identities: Iterable[str] = ()
    ) -> dict[Operation, dict[str, bool]]:
        """The columns that it sets, in lower case, and whether a generator gives each value."""
        ignored = {name.lower() for name in identities} if self._overriding == "USER" else set()
        inserted, updated = [each for each in self._inserted(columns) if each[0] not in ignored], []
        for column, value in self._after_set():
            # In an upsert, `excluded.x` is what would have been inserted in x.
            if self._tree.args.get("conflict") and value.text("table").lower() == "excluded":
                updated += [(column, each) for name, each in inserted if name == value.name.lower()]
            else:
                updated.append((column, value))
        return {"insert": _generated_by_column(inserted), "update": _generated_by_column(updated)}

    def unrepeatable(self, columns: Sequence[str]) -> list[str]:
        """The columns whose value takes something from the clock or chance, and is compared all the same."""
        values = [*self._inserted(columns), *self._after_set()]
        return [name for name, value in values if holds_generator(value) and not is_generator(value)]

    def left_to_default(self, columns: Sequence[str]) -> list[str]:
        """Those of the table's columns that take their default in some row."""
        inserted = list(self._inserted(columns))
        if any(value.is_star for _, value in inserted) and not self._listed():
            raise ToolError("It does not name the columns that it fills.")
        if self._overriding == "USER":
            raise ToolError("It would use up an id, which no rollback gives back.")
        left = {name for name, value in (*inserted, *self._after_set()) if is_default(value)}
        if self.verb == "insert":
            left |= {each.lower() for each in columns} - {name for name, _ in inserted}
        return [each for each in columns if each.lower() in left]

    def with_stand_ins(self, columns: Sequence[str], numbered: list[str], offset: int) -> "Statement":
        """The same insert, with numbers below -offset where the `numbered` columns would take new ids."""
        tree = self._tree.copy()
        source, defaults = tree.expression, [value for _, value in self._after_set() if is_default(value)]
        is_simple = isinstance(source, exp.Values | exp.Select) and not source.args.get("distinct")
        if defaults or not is_simple:
            raise ToolError("It would use up an id, which no rollback gives back.")
        spelt = {each.lower(): each for each in columns}
        names = list(dict.fromkeys(spelt.get(name, name) for name, _ in self._inserted(columns)))
        added = [name for name in numbered if name not in names]
        if isinstance(source, exp.Values):
            for number, row in enumerate(source.expressions, offset + 1):
                given = zip(
                    [*names, *added], [*_items(row), *(exp.var("DEFAULT") for _ in added)], strict=False
                )
                values = [exp.convert(-number) if n in numbered and is_default(v) else v for n, v in given]
                row.set("expressions", values)
        else:
            source.select(*[f"-{offset} - row_number() OVER ()"] * len(added), copy=False)
        with_, conflict = (
            each and each.sql(self._dialect) for each in map(tree.args.get, ("with_", "conflict"))
        )
        alias = f" AS {tree.this.alias}" if tree.this.alias else ""
        listed = ", ".join(exp.to_identifier(name, quoted=True).sql() for name in (*names, *added))
        into = f"INSERT INTO {self.table}{alias} ({listed}) OVERRIDING SYSTEM VALUE"
        return Statement(
            " ".join(filter(None, [with_, into, source.sql(self._dialect), conflict])), self._dialect
        )

    def _after_set(self) -> Iterator[_Assignment]:
        holder = self._tree.args.get("conflict") or self._tree
        for each in holder.expressions:
            targets, values = _items(each.this), _items(each.expression)
            for number, target in enumerate(targets):
                whole = target.find(exp.Column) or target  # Of tags[1], it is tags.
                column = whole.parts[0] if isinstance(whole, exp.Column) else whole
                yield column.name.lower(), values[number] if len(values) == len(targets) else each.expression

    def _listed(self) -> list[str]:
        """An insert's columns. In `INTO t AS a (x, y)`, the parser gives the list to the alias."""
        alias = self._tree.this.args.get("alias")
        return [each.name.lower() for each in self._tree.this.expressions or (alias and alias.columns) or []]

    def _inserted(self, columns: Sequence[str]) -> Iterator[_Assignment]:
        tree = self._tree
        if not isinstance(tree, exp.Insert) or not (source := tree.expression):
            return
        names = self._listed() or [each.lower() for each in columns]
        for values in _rows_of(source):
            # From a * on, positions are unknown, so each remaining column is taken to be read from a table.
            known = list(takewhile(lambda each: not each.is_star, values))
            yield from zip(names, known, strict=False)
            if len(known) < len(values):
                yield from ((name, exp.Star()) for name in names[len(known) :])


def _parse(tokens: list[Token], text: str, name: str) -> list[exp.Expr | None]:
    dialect = Dialect.get_or_raise(name)

    class Parser(dialect.parser_class):  # type: ignore[name-defined,misc]
        def _retreat(self, index: int) -> None:
            """Backtracking would take hours over date(date(...)) at a depth of 30."""
            cpu.check()
            super()._retreat(index)

    return list(Parser(dialect=dialect).parse(tokens, text))


def _without_overriding(tokens: list[Token]) -> tuple[list[Token], str | None]:
    """The tokens without the OVERRIDING clause, which sqlglot does not know, and whose value it overrides.

    SYSTEM lets an insert set an identity column. USER makes the database ignore the value that is given.
    """
    words = [token.text.upper() if token.token_type is TokenType.VAR else "" for token in tokens]
    for start in range(len(tokens)):
        match words[start : start + 3]:
            case ["OVERRIDING", "SYSTEM" | "USER" as whose, "VALUE"]:
                return tokens[:start] + tokens[start + 3 :], whose
    return tokens, None


def gravest_verb(statements: Iterable[Statement]) -> Operation:
    return max((statement.verb for statement in statements), key=OPERATIONS.index)


def _items(node: exp.Expr) -> list[exp.Expr]:
    return node.expressions if isinstance(node, exp.Tuple) else [node]


def _rows_of(source: exp.Expr) -> list[list[exp.Expr]]:
    """The expressions of each row of a VALUES, or of each branch of a query."""
    if isinstance(source, exp.Subquery):
        return _rows_of(source.this)
    if isinstance(source, exp.SetOperation):
        return _rows_of(source.left) + _rows_of(source.right)
    if isinstance(source, exp.Values):
        return [_items(row) for row in source.expressions]
    return [source.selects if isinstance(source, exp.Select) else [exp.Star()]]


def _generated_by_column(assignments: Iterable[_Assignment]) -> dict[str, bool]:
    """A column that is set to DEFAULT is left out, like one that is not set."""
    values = defaultdict(list)
    for column, value in assignments:
        values[column].append(value)
    generated = {}
    for column, given in values.items():
        varying = [value for value in given if is_generator(value) or not is_constant(value)]
        explicit = [value for value in varying if not is_default(value)]
        if explicit or not varying:
            generated[column] = bool(explicit) and all(map(is_generator, explicit))
    return generated
