"""A tool receives no value that rules and approvers did not see."""

import copy
import dataclasses
import itertools
from datetime import UTC, date, datetime
from typing import Annotated, Any, Literal, NamedTuple

import pytest
from pydantic import AfterValidator, AliasPath, BaseModel, Field, Json, SecretStr, WithJsonSchema
from pydantic.json_schema import SkipJsonSchema
from pydantic_core import to_jsonable_python
from typing_extensions import TypedDict

from sayso import Context, tool
from sayso.schemas.arguments import MAX_DEPTH, InvalidArguments, check_schema, validate
from sayso.tools.registry import as_tool

CONTEXT = Context("run-1", "U0ANN", "key-1")
OPTIONS = {"type": "object", "properties": {"cascade": {"type": "boolean", "default": True}}}
FILLED = {"cascade": True}
REF = {"$ref": "#/$defs/options"}
SELF = {"$ref": "#/properties/a"}


def spec(part, **more):
    definitions = {"options": OPTIONS, "level": {"default": 3}}
    schema = {"type": "object", "properties": {"a": part}, "$defs": definitions, **more}
    assert check_schema(schema) is None
    return schema


def kind(name, **properties):
    return {"properties": {"kind": {"const": name}, **properties}, "required": ["kind"]}


@pytest.mark.parametrize(
    ("part", "given", "filled"),
    [
        (OPTIONS, {}, FILLED),
        (REF, {"cascade": False}, {"cascade": False}),
        ({"items": REF}, [{}, {}], [FILLED, FILLED]),
        ({"prefixItems": [REF, {"default": 2}, {}, {"default": 4}]}, [{}], [FILLED, 2]),
        ({"additionalProperties": REF}, {"x": {}}, {"x": FILLED}),
        ({"patternProperties": {"^x": REF}}, {"x": {}, "y": {}}, {"x": FILLED, "y": {}}),
        ({"anyOf": [{"type": "null"}, REF]}, {}, FILLED),
        ({"anyOf": [{"type": "null"}, REF]}, None, None),
        (
            {"oneOf": [kind("x", n={"default": 1}), kind("y", n={"default": 2})]},
            {"kind": "y"},
            {"kind": "y", "n": 2},
        ),
        ({"allOf": [REF, {"properties": {"n": {"default": 1}}}]}, {}, {**FILLED, "n": 1}),
        ({"allOf": [REF, {"additionalProperties": False}]}, {}, {}),
        (
            {**OPTIONS, "if": {"required": ["cascade"]}, "then": {"properties": {"n": {"default": 1}}}},
            {},
            {**FILLED, "n": 1},
        ),
        ({"properties": {"o": {**REF, "default": {}}}}, {}, {"o": FILLED}),
        ({"properties": {"level": {"$ref": "#/$defs/level"}}}, {}, {"level": 3}),
        ({"properties": {"n": {"type": "integer", "default": None}}}, {}, {}),
        ({**OPTIONS, "maxProperties": 0}, {}, {}),
        ({"properties": {"next": SELF, "n": {"default": 1}}}, {"next": {}}, {"next": {"n": 1}, "n": 1}),
        ({"properties": {"next": {**SELF, "default": {}}, "n": {"default": 1}}}, {}, {"n": 1}),
    ],
)
def test_schema_defaults_are_filled_in_at_every_depth(part, given, filled):
    arguments = {"a": copy.deepcopy(given)}
    assert validate(spec(part), arguments) == {"a": filled}
    assert validate(spec(part), {"a": filled}) == {"a": filled}
    assert arguments == {"a": given}


def test_an_older_drafts_tuple_is_filled_in():
    older = spec(
        {"items": [REF], "additionalItems": REF}, **{"$schema": "http://json-schema.org/draft-07/schema#"}
    )
    assert validate(older, {"a": [{}, {}]}) == {"a": [FILLED, FILLED]}


@pytest.mark.parametrize(
    ("part", "given", "reason"),
    [
        ({"items": REF, "uniqueItems": True}, [{}, FILLED], "non-unique"),
        ({"items": {"properties": {"text": {"default": "x" * 1000}}}}, [{}] * 300, "larger than"),
        (
            {"items": SELF, "properties": {"n": {"default": []}}},
            [*itertools.accumulate(range(MAX_DEPTH - 2), lambda inner, _: [inner], initial={})][-1],
            "levels deep",
        ),
    ],
)
def test_a_call_that_its_defaults_would_spoil_is_refused(part, given, reason):
    with pytest.raises(InvalidArguments, match=reason):
        validate(spec(part), {"a": given})


MADE = []


def serial():
    MADE.append(len(MADE) + 1)
    return MADE[-1]


Serial = Annotated[int, Field(default_factory=serial)]


class Ticket(BaseModel):
    n: Serial


class Renamed(BaseModel):
    n: int = Field(default_factory=serial, validation_alias="in", serialization_alias="in")


class Derived(BaseModel):
    day: date
    n: Serial
    label: str = Field(default_factory=lambda data: f"{data['day']:%A} {data['n']}")


class Tree(BaseModel):
    n: Serial
    children: list["Tree"] = Field(default_factory=list)


@dataclasses.dataclass
class Row:
    n: int = dataclasses.field(default_factory=serial)


class Entry(TypedDict):
    n: Serial


class Pair(NamedTuple):
    ticket: Ticket
    size: int = 2


class Cat(BaseModel):
    kind: Literal["cat"]
    n: Serial


class Dog(BaseModel):
    kind: Literal["dog"]


class Timed(BaseModel):
    at: datetime


class Named(BaseModel):
    at: str
    cascade: bool = True


class Plain(BaseModel):
    cascade: bool = True
    note: str | None = None
    day: date = date(2026, 1, 2)


def taking(annotation, *default, **options):
    def act(a):
        """Act."""
        return to_jsonable_python(a)

    act.__annotations__, act.__defaults__ = {"a": annotation}, default
    return as_tool(tool(scope="write", **options)(act))


def shown(plugin, arguments):
    arguments = validate(plugin.spec.schema, arguments)
    return plugin.make_defaults(arguments) if plugin.make_defaults else arguments


@pytest.mark.parametrize(
    ("declared", "given", "expected"),
    [
        ((Serial,), ..., 1),
        ((int, Field(default_factory=serial)), ..., 1),
        ((int, Field(default_factory=serial)), 7, 7),
        ((Ticket,), {}, {"n": 1}),
        ((Ticket, Field(default_factory=Ticket)), ..., {"n": 1}),
        ((Ticket | None,), {}, {"n": 1}),
        ((Ticket | None,), None, None),
        ((Renamed,), {}, {"in": 1}),
        ((Row,), {}, {"n": 1}),
        ((Entry,), {}, {"n": 1}),
        ((Pair,), [{}], [{"n": 1}, 2]),
        ((list[Ticket],), [{}, {"n": 9}, {}], [{"n": 1}, {"n": 9}, {"n": 2}]),
        ((tuple[Row, ...],), [{}, {}], [{"n": 1}, {"n": 2}]),
        ((dict[str, Ticket],), {"x": {}}, {"x": {"n": 1}}),
        ((Derived,), {"day": "2026-01-02"}, {"day": "2026-01-02", "n": 1, "label": "Friday 1"}),
        ((Tree,), {"children": [{}]}, {"n": 1, "children": [{"n": 2, "children": []}]}),
        ((Annotated[Dog | Cat, Field(discriminator="kind")],), {"kind": "cat"}, {"kind": "cat", "n": 1}),
        ((Timed | Named,), {"at": "noon"}, {"at": "noon", "cascade": True}),
        (
            (datetime, Field(default_factory=lambda: datetime(2026, 1, 2, tzinfo=UTC))),
            ...,
            "2026-01-02T00:00:00Z",
        ),
    ],
)
def test_a_made_default_is_made_once_and_is_what_runs(declared, given, expected):
    MADE.clear()
    plugin = taking(*declared)
    arguments = shown(plugin, {} if given is ... else {"a": given})
    assert arguments == {"a": expected}
    made = list(MADE)
    assert shown(plugin, arguments) == arguments
    assert plugin.invoke(arguments, CONTEXT) == expected
    assert made == MADE


def test_a_factory_in_a_plain_union_is_shown():
    plugin = taking(str | Ticket)
    arguments = shown(plugin, {"a": {}})
    assert plugin.invoke(arguments, CONTEXT) == arguments["a"] == {"n": MADE[-1]}
    assert shown(plugin, {"a": "text"}) == {"a": "text"}


def test_a_made_value_is_written_under_the_names_that_the_tool_reads():
    class Mail(BaseModel):
        to: str = Field("ann", alias="recipient")

    assert shown(taking(Mail, Field(default_factory=Mail)), {}) == {"a": {"recipient": "ann"}}
    assert shown(taking(Mail, Mail(recipient="bob")), {}) == {"a": {"recipient": "bob"}}


@pytest.mark.parametrize(
    "annotation",
    [
        Annotated[Plain, WithJsonSchema({"type": "object"})],
        Annotated[Ticket, WithJsonSchema({"type": "object"})],
    ],
)
def test_a_default_that_a_customised_schema_hides_is_shown(annotation):
    plugin = taking(annotation)
    arguments = shown(plugin, {"a": {}})
    received = plugin.invoke(arguments, CONTEXT)
    assert arguments["a"] == {name: value for name, value in received.items() if value is not None}


def test_a_given_value_is_shown_as_it_was_sent():
    class Meeting(BaseModel):
        at: datetime
        guests: set[int] = Field(default_factory=lambda: {16, 8, 0})

    given = {"at": "2026-01-02T03:04+00:00"}
    assert shown(taking(Meeting), {"a": given}) == {"a": {**given, "guests": [0, 16, 8]}}


def test_json_text_that_lacks_no_default_is_taken():
    assert shown(taking(Json[Ticket]), {"a": '{"n": 7}'}) == {"a": '{"n": 7}'}


def test_a_default_that_a_written_schema_omits_is_shown():
    plugin = taking(bool, True, schema={"type": "object", "properties": {"a": {"type": "boolean"}}})
    assert shown(plugin, {}) == {"a": True}


def test_a_field_that_no_caller_can_give_is_left_to_the_tool():
    class Job(BaseModel):
        n: SkipJsonSchema[int] = Field(default_factory=serial)

    assert shown(taking(Job), {"a": {}}) == {"a": {}}
    assert shown(taking(bool, True, schema={"type": "object", "additionalProperties": False}), {}) == {}


@pytest.mark.parametrize(
    "declared",
    [
        (int,),
        (int, 3),
        (float, 3),
        (int, None),
        (Plain,),
        (Plain, Plain()),
        (list[Plain] | None, None),
        (int | str, 3),
    ],
)
def test_a_tool_whose_schema_states_every_default_makes_none(declared):
    assert taking(*declared).make_defaults is None


@pytest.mark.parametrize(
    ("declared", "received"),
    [
        ((Annotated[int, Field(ge=1)], 0), 0),
        ((Annotated[str, Field(min_length=1)], ""), ""),
        ((Literal["a", "b"], ""), ""),
        ((SecretStr, SecretStr("example")), "**********"),
        ((SecretStr, Field(default_factory=lambda: SecretStr("example"))), "**********"),
        ((list[str], Field(default_factory=list, min_length=1)), []),
    ],
)
def test_a_default_that_only_says_not_given_reaches_the_function(declared, received):
    plugin = taking(*declared)
    assert shown(plugin, {}) == {}
    assert plugin.invoke({}, CONTEXT) == received


def test_a_default_record_is_shown_without_its_markers_for_not_given():
    class Search(BaseModel):
        limit: int = Field(0, gt=0)
        owner: str | None = None
        deep: bool = True

    for default in (Search(), Field(default_factory=Search)):
        assert shown(taking(Search, default), {}) == {"a": {"deep": True}}


def test_a_field_that_an_update_leaves_out_is_not_cleared():
    class Changes(BaseModel):
        title: str | None = None
        owner: str | None = None

    plugin = taking(Changes)
    for given in ({"title": "New"}, {"owner": None}):
        received = plugin.check(validate(plugin.spec.schema, {"a": given}))["a"]
        assert received.model_dump(exclude_unset=True) == given


class Excluded(BaseModel):
    cc: list[str] = Field(default_factory=lambda: ["all@example.com"], exclude=True)


class ReadUnderAnotherName(BaseModel):
    to: str = Field(default_factory=lambda: "ann", validation_alias="recipient")


class Gapped(NamedTuple):
    first: int
    second: Annotated[int, Field(gt=0)] = 0
    third: int = 3


@pytest.mark.parametrize(
    ("declared", "given", "reason"),
    [
        ((int, Field(default_factory=lambda: 1 // 0)), {}, "ZeroDivisionError"),
        ((int, Field(default_factory=lambda: "one")), {}, "not of type 'integer'"),
        ((Any, Field(default_factory=object)), {}, "cannot be written as JSON"),
        ((float, Field(default_factory=lambda: float("inf"))), {}, "defaults filled in"),
        ((str, Field(default_factory=lambda: "x" * 300_000)), {}, "larger than"),
        ((list[SecretStr], [SecretStr("example")]), {}, "is a secret"),
        ((Annotated[int, Field(gt=0)], Field(default_factory=lambda: -1)), {}, "minimum"),
        ((Annotated[list[int], Field(max_length=1)], [1, 2]), {}, "too long"),
        ((Excluded,), {"a": {}}, r"a\.cc: give a value"),
        ((ReadUnderAnotherName,), {"a": {}}, r"a\.recipient: give a value"),
        (
            (Annotated[int, AfterValidator(lambda n: n + 1)], Field(default_factory=lambda: 1)),
            {},
            "read back",
        ),
        ((str, "*" * 10), {}, "give a value"),
        ((Gapped,), {"a": [1]}, "others follow it"),
        ((Json[Ticket],), {"a": "{}"}, "JSON text"),
    ],
)
def test_a_default_that_cannot_be_shown_refuses_the_call(declared, given, reason):
    with pytest.raises(InvalidArguments, match=reason):
        shown(taking(*declared), given)


def test_a_factory_leaves_the_schema_as_approvals_know_it():
    assert taking(Serial).spec.schema == {
        "type": "object",
        "properties": {"a": {"type": "integer"}},
        "additionalProperties": False,
    }


class Pathed(BaseModel):
    n: int = Field(default_factory=lambda: 3, validation_alias=AliasPath("p", "q"))


@dataclasses.dataclass
class Computed:
    n: int = dataclasses.field(default=3, init=False)


@pytest.mark.parametrize(("annotation", "left"), [(Pathed, {}), (Computed, {"n": 3})])
def test_no_value_is_shown_that_the_tool_would_ignore(annotation, left):
    plugin = taking(annotation, Field(default_factory=annotation))
    assert shown(plugin, {}) == shown(plugin, {"a": {}}) == {"a": left}
    with pytest.raises(InvalidArguments, match=r"a\.n: leave it out"):
        shown(taking(annotation), {"a": {"n": 9}})
