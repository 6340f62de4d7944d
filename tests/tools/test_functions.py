import asyncio
import enum
import itertools
import json
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Literal
from uuid import UUID

import pytest
from pydantic import BaseModel, BeforeValidator, Field, model_validator

from sayso import Context, ToolError, tool
from sayso.base import background
from sayso.schemas.arguments import InvalidArguments
from sayso.tools.registry import as_tool

pytestmark = pytest.mark.slow

CONTEXT = Context("run-1", "U0ANN", "key-1")


class Colour(enum.Enum):
    RED = "red"


class Line(BaseModel):
    title: str
    price: Decimal


@dataclass
class Receipt:
    day: date
    lines: list[Line]


class Unprintable:
    def __repr__(self):
        raise ValueError


def returning(value):
    @tool(scope="write")
    def produce():
        """Produce."""
        return value

    return as_tool(produce).invoke({}, CONTEXT)


def test_importing_the_plugin_api_loads_no_library():
    code = "import sayso, sys; print(sayso.__all__, {'pydantic', 'jsonschema', 'asyncio'} & set(sys.modules))"
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert printed == "['Context', 'Preview', 'PreviewChanged', 'ToolError', 'TryAgain', 'tool'] set()\n"


def test_the_schema_comes_from_the_annotations():
    @tool(scope="read", name="find", timeout=5, direct_only=True)
    def search(title: str, ctx: Context, kind: Literal["a", "b"] = "a", n: Annotated[int, Field(le=9)] = 3):
        """Search.

        Newest first.
        """
        return title

    spec = as_tool(search).spec
    assert (spec.name, spec.description) == ("find", "Search.\n\nNewest first.")
    assert (spec.scope, spec.timeout, spec.direct_only, spec.idempotent) == ("read", 5, True, False)
    assert spec.schema == {
        "type": "object",
        "properties": {
            "title": {"type": "string"},
            "kind": {"type": "string", "enum": ["a", "b"], "default": "a"},
            "n": {"type": "integer", "maximum": 9, "default": 3},
        },
        "required": ["title"],
        "additionalProperties": False,
    }
    assert search("still a function", CONTEXT) == "still a function"


def test_values_arrive_as_their_annotated_types(call):
    received = []

    @tool(scope="write")
    def bill(day: date, lines: list[Line], colour: Colour, n: int, ctx: Context, note: str | None = None):
        """Bill."""
        received.extend([day, lines, colour, repr(n), ctx, note])

    call(as_tool(bill), day="2026-01-02", lines=[{"title": "A", "price": 0.1}], colour="red", n=2.0)
    assert received == [
        date(2026, 1, 2),
        [Line(title="A", price=Decimal("0.1"))],
        Colour.RED,
        "2",
        CONTEXT,
        None,
    ]
    line = as_tool(bill).spec.schema["$defs"]["Line"]
    assert (line["additionalProperties"], "title" in line, "title" in line["properties"]) == (
        False,
        False,
        True,
    )


def test_a_value_that_cannot_be_converted_runs_nothing(call):
    @tool(scope="write")
    def schedule(at: datetime):
        """Schedule."""
        pytest.fail("It ran.")

    with pytest.raises(ToolError, match=r"^at: "):
        call(as_tool(schedule), at="next Tuesday")


@pytest.mark.parametrize(
    ("kind", "given", "received"),
    [
        (date, "2026-01-02", date(2026, 1, 2)),
        (datetime | None, "2026-01-02T03:04", datetime(2026, 1, 2, 3, 4)),
        (time, "03:04", time(3, 4)),
        (timedelta, "P1D", timedelta(days=1)),
        (Decimal, "19.99", Decimal("19.99")),
        (UUID, str(UUID(int=1)), UUID(int=1)),
        (Colour, "red", Colour.RED),
        (Path, "a/b", Path("a/b")),
        (bytes, "a", b"a"),
        (tuple[int, str], [1, "a"], (1, "a")),
        (set[int], [1], {1}),
        (frozenset[int], [1], frozenset({1})),
        (dict[int, str], {"1": "a"}, {1: "a"}),
        (Receipt, {"day": "2026-01-02", "lines": []}, Receipt(date(2026, 1, 2), [])),
    ],
)
def test_what_fits_the_schema_runs_whatever_validators_come_first(call, kind, given, received):
    class Booking(BaseModel):
        value: kind

        @model_validator(mode="before")
        @classmethod
        def tidy(cls, data):
            return data

    @tool(scope="write")
    def book(booking: Booking, bare: Annotated[kind, BeforeValidator(lambda value: value)]):
        """Book."""
        return [booking.value, bare] == [received] * 2

    assert call(as_tool(book), booking={"value": given}, bare=given) is True


def test_text_is_never_taken_for_a_number():
    @tool(scope="write", schema={"type": "object", "properties": {"amount": {}}})
    def pay(amount: int):
        """Pay."""

    with pytest.raises(InvalidArguments, match=r"^amount: "):
        as_tool(pay).check({"amount": "5"})


def test_a_tool_cannot_change_the_arguments_on_record():
    @tool(scope="write", schema={"type": "object", "properties": {"items": {}}})
    def drain(**arguments):
        """Drain."""
        return arguments["items"].pop()

    approved = {"items": [1]}
    assert as_tool(drain).invoke(approved, CONTEXT) == 1
    assert approved == {"items": [1]}


def test_a_preview_gets_the_typed_arguments_that_it_names():
    @tool(scope="write", preview=lambda day, ctx: f"{day:%A} for {ctx.requester}")
    def book(day: date, room: str):
        """Book."""

    assert as_tool(book).preview({"day": "2026-01-02", "room": "A"}, CONTEXT) == "Friday for U0ANN"


def test_a_method_can_be_a_tool(call):
    class Shop:
        @tool(scope="read")
        def stock(self, item: str):
            """Stock."""
            return item

    assert call(as_tool(Shop().stock), item="tea") == "tea"


def test_async_tools_share_a_loop_that_an_exit_does_not_stop(call):
    @tool(scope="read")
    async def where(leave: bool):
        """Where."""
        return sys.exit(3) if leave else id(asyncio.get_running_loop())

    with pytest.raises(RuntimeError, match=r"exit\(3\)"):
        call(as_tool(where), leave=True)
    assert call(as_tool(where), leave=False) == id(background.loop("plugins"))


def test_an_exit_in_a_task_of_its_own_fails_only_that_call(call):
    released = threading.Event()

    async def leave():
        sys.exit(3)

    @tool(scope="write")
    async def work(leaves: bool):
        """Work."""
        return await (asyncio.wait_for(leave(), 60) if leaves else asyncio.to_thread(released.wait, 60))

    with ThreadPoolExecutor() as pool:
        neighbour = pool.submit(call, as_tool(work), leaves=False)
        with pytest.raises(RuntimeError, match=r"exit\(3\)"):
            call(as_tool(work), leaves=True)
        released.set()
        assert neighbour.result(60) is True


def test_an_async_generator_has_run_before_its_call_succeeds(call):
    @tool(scope="write")
    async def notify(names: list[str]):
        """Notify."""
        for name in names:
            yield name

    @tool(scope="write")
    async def notify_lazily(names: list[str]):
        """Notify."""
        return (name for name in names)

    for each in (notify, notify_lazily):
        assert call(as_tool(each), names=["Ann", "Bob"]) == ["Ann", "Bob"]


def test_results_become_plain_data():
    database = sqlite3.connect(":memory:")
    database.row_factory = sqlite3.Row
    receipt = Receipt(date(2026, 1, 2), [Line(title="A", price=Decimal("1.10"))])
    row = database.execute("select 1 as id").fetchone()
    database.close()
    assert returning((receipt, {10, 9}, {1: Colour.RED}, b"text", row)) == [
        {"day": "2026-01-02", "lines": [{"title": "A", "price": "1.10"}]},
        [9, 10],
        {"1": "red"},
        "text",
        {"id": 1},
    ]
    assert returning(number for number in range(2)) == [0, 1]


def test_no_result_can_turn_a_finished_write_into_an_error():
    loop, deep = [], []
    loop += [loop, loop]
    for _ in range(5000):
        deep = [deep]
    odd = [float("nan"), b"\xff", Unprintable(), "\ud800", itertools.count(), 10**5000, loop, deep, object()]
    result = returning({"id": 7, "odd": odd})
    assert result["id"] == 7
    assert result["odd"][:5] == ["nan", "b'\\xff'", "<Unprintable>", "\\ud800", "count(0)"]
    assert json.loads(json.dumps(result, allow_nan=False, ensure_ascii=False).encode()) == result


@pytest.mark.parametrize(
    ("source", "advice"),
    [
        ("@tool\ndef f(): 'Doc.'", 'scope="read"'),
        ("@tool()\ndef f(): 'Doc.'", 'scope="read"'),
        ("@tool(scope='admin')\ndef f(): 'Doc.'", 'scope="read"'),
        ("@tool(scope='read', timeout='5s')\ndef f(): 'Doc.'", "number of seconds"),
        ("@tool(scope='read', idempotent='no')\ndef f(): 'Doc.'", "True or False"),
        ("@tool(scope='read')\ndef f(): pass", "needs a docstring"),
        ("@tool(scope='read', name='a b')\ndef f(): 'Doc.'", "cannot name a tool"),
        ("@tool(scope='read')\ndef f(x): 'Doc.'", "annotate x"),
        ("@tool(scope='read')\ndef f(*x: int): 'Doc.'", "cannot be positional"),
        ("@tool(scope='read')\ndef f(x: 'Gone'): 'Doc.'", "Gone"),
        ("@tool(scope='read')\ndef f(x: Unprintable): 'Doc.'", "types that JSON can carry"),
        ("@tool(scope='read')\ndef f(context: Context): 'Doc.'", "rename context to ctx"),
        ("@tool(scope='read')\ndef f(who: Context | None = None): 'Doc.'", "rename who to ctx"),
        ("@tool(scope='read')\ndef f(x: 'the order id'): 'Doc.'", "JSON can carry.*the order id"),
        ("@tool(scope='read')\ndef f(x: Annotated[str, Field(pattern='(?!a)')]): 'Doc.'", "look-around"),
        ("@tool(scope='read', schema={'type': 'array'})\ndef f(): 'Doc.'", "top level"),
        ("@tool(scope='read', schema={'type': 'object', 'properties': {'x': {}}})\ndef f(): 'Doc.'", "has x"),
        ("@tool(scope='read', preview=lambda y: y)\ndef f(x: int): 'Doc.'", "preview of f needs y"),
        ("def f(): 'Doc.'", "not a tool"),
    ],
)
def test_a_faulty_declaration_names_the_fix(source, advice):
    with pytest.raises(TypeError, match=advice):
        exec(f"{source}\nas_tool(f)", dict(globals()))
