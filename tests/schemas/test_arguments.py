import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sayso.schemas import arguments as checking
from sayso.schemas import patterns
from sayso.schemas.arguments import MAX_BYTES, InvalidArguments, check_schema, parse, validate

DRAFT_4 = "http://json-schema.org/draft-04/schema#"
DRAFT_7 = "http://json-schema.org/draft-07/schema#"
DRAFT_2019 = "https://json-schema.org/draft/2019-09/schema"
DRAFT_2020 = "https://json-schema.org/draft/2020-12/schema"


def taking(properties, **more):
    return {"type": "object", "properties": properties, **more}


def nested(levels):
    return '{"a":' * levels + "1" + "}" * levels


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("", "not valid JSON"),
        ('{"a": 1', "not valid JSON"),
        ("null", "must be a JSON object"),
        ("[1]", "must be a JSON object"),
        ('{"a": NaN}', "finite"),
        ('{"a": -Infinity}', "finite"),
        ('{"a": 1e999}', "finite"),
        ('{"a": 9223372036854775808}', "64 bits"),
        ('{"a": ' + "9" * 100_000 + "}", "64 bits"),
        ('{"a": {"b": 1, "\\u0062": 2}}', "twice"),
        ('{"a": "\\ud800"}', "surrogate"),
        ('{"\ud800": 1}', "surrogate"),
        (nested(33), "32 levels"),
        ("[" * 200_000, "32 levels"),
        ('{"a": "' + "é" * (MAX_BYTES // 2) + '"}', "256 KB"),
        ("<not JSON: a set is not JSON>", "a set is not JSON$"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_text_that_readers_could_disagree_about_is_refused_briefly(text, reason):
    with pytest.raises(InvalidArguments, match=reason) as raised:
        parse(text)
    assert len(str(raised.value).encode()) < 200


def test_the_limits_themselves_are_allowed():
    for text in (nested(32), '{"a":"' + "[" * (MAX_BYTES - 8) + '"}', '{"a": "\\ud83c\\udf89"}'):
        assert parse(text) == json.loads(text)


SCALARS = st.none() | st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.text(max_size=5)
VALUES = st.recursive(SCALARS | st.floats(allow_nan=False, allow_infinity=False), st.lists, max_leaves=5)


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.dictionaries(st.text(max_size=5), VALUES, max_size=3))
def test_sound_arguments_come_through_unchanged(arguments):
    assert repr(parse(json.dumps(arguments))) == repr(arguments)


@pytest.mark.parametrize(
    ("arguments", "field"),
    [
        ({"n": "5"}, "n"),
        ({"n": True}, "n"),
        ({}, "n"),
        ({"n": 1, "extra": 1}, "extra"),
        ({"n": 1, "code": "abc\n"}, "code"),
        ({"n": 1, "code": "A" * 200_000}, "code"),
        ({"n": 1, "day": "2026-02-30"}, "day"),
    ],
)
def test_a_misfit_is_named_briefly_and_nothing_is_coerced(arguments, field):
    properties = {"n": {"type": "integer"}, "code": {"pattern": "^[a-z]+$"}, "day": {"format": "date"}}
    with pytest.raises(InvalidArguments) as raised:
        validate(taking(properties, required=["n"], additionalProperties=False), arguments)
    assert raised.value.field == field
    assert field in str(raised.value)
    assert len(str(raised.value)) < 150


def test_defaults_that_fit_are_filled_in_afresh():
    tool = taking({"tags": {"default": []}, "n": {"default": 1}, "bad": {"type": "string", "default": None}})
    given = {"n": 2}
    validate(tool, given)["tags"].append("changed")
    assert validate(tool, given) == {"n": 2, "tags": []}
    assert given == {"n": 2}


def test_a_default_that_would_break_the_whole_is_skipped():
    tool = taking({"a": {"default": 1}, "b": {}}, dependentRequired={"a": ["b"]})
    assert validate(tool, {}) == {}
    assert validate(tool, {"b": 2}) == {"a": 1, "b": 2}


@pytest.mark.parametrize(
    ("draft", "part", "good", "bad"),
    [
        (DRAFT_4, {"maximum": 5, "exclusiveMaximum": True}, 4, 5),
        (DRAFT_7, {"items": [{"const": 1}]}, [1, 2], [2]),
    ],
)
def test_the_declared_draft_is_honoured(draft, part, good, bad):
    tool = taking({"a": part}, **{"$schema": draft})
    assert check_schema(tool) is None
    assert validate(tool, {"a": good}) == {"a": good}
    with pytest.raises(InvalidArguments):
        validate(tool, {"a": bad})


def test_a_reference_fetches_nothing(tmp_path):
    (other := tmp_path / "schema.json").write_text("{}")
    tool = taking({"a": {"$ref": other.as_uri()}})
    assert "nothing is fetched" in check_schema(tool)
    with pytest.raises(InvalidArguments, match="which it lacks"):
        validate(tool, {"a": 1})


def test_a_schema_may_refer_to_itself_but_not_without_end():
    tree = taking({"child": {"$ref": "#"}})
    assert check_schema(tree) is None
    assert validate(tree, {"child": {"child": {}}})
    with pytest.raises(InvalidArguments, match="without end"):
        validate(taking({"a": {"$ref": "#/properties/a"}}), {"a": 1})


@pytest.mark.parametrize(
    ("schema", "reason"),
    [
        ({"type": "string"}, "top level"),
        (taking({}, oneOf=[{}]), "oneOf"),
        (taking({"first name": {}}), "first name"),
        (taking({"a": {"type": "text"}}), r"$.properties.a.type"),
        (taking({"a": {"pattern": "("}}), "regex"),
        (taking({"a": {"$ref": "#/$defs/gone"}}), "gone"),
        (taking({"a": {"maximum": float("nan")}}), "not valid"),
        (taking({}, **{"$schema": []}), "not valid"),
    ],
)
def test_a_schema_that_cannot_be_offered_says_why(schema, reason):
    assert reason in check_schema(schema)


@pytest.mark.parametrize(
    ("part", "good", "bad"),
    [
        ({"pattern": r"^\p{L}+$"}, "Zoë", "Z0"),
        ({"pattern": r"^(?<x>.)\k<x>$"}, "aa", "ab"),
        ({"pattern": r"^[\u{1F600}-\u{1F64F}$]\cJ[^]$"}, "$\n\n", "a\nb"),
        ({"pattern": r"^a$|^b\$[\$]$"}, "b$$", "a\n"),
        ({"pattern": r"^[^]]+$"}, "abc", "a]"),
        ({"pattern": r"^[]$]+$"}, "]$", "Z"),
        ({"pattern": r"^[^][]+$"}, "abc", "a["),
        ({"pattern": r"^[a][^]*b$"}, "a\nb", "a\n"),
        ({"pattern": r"^/users/{id}/\d{2,3}x{,1}$"}, "/users/{id}/12", "/users/7/12"),
        ({"pattern": r"(?m)^Title: .+$\nbody$"}, "Title: x\nbody", "Title: x\nbody\n"),
        ({"pattern": r"(?i)^(?P<x>a)(?P=x)\Z"}, "AA", "ab"),
        ({"patternProperties": {r"^\p{Lu}": {"type": "integer"}}}, {"É": 1, "é": ""}, {"É": ""}),
        ({"patternProperties": {r"^\p{Lu}": {}}, "additionalProperties": False}, {"É": 1}, {"é": 1}),
        ({"multipleOf": 0.01}, 19.99, 19.999),
        ({"multipleOf": 0.01}, 1e308, 1e-308),
        ({"multipleOf": 5}, 10.0, 2**63 - 1),
        ({"uniqueItems": True}, [1, True, "1", [1], [True], 0, False, None], [1, 1.0]),
        (
            {"uniqueItems": True},
            [{"n": n} for n in range(20_000)],
            [{"a": 1, "b": [2]}, {"b": [2.0], "a": 1}],
        ),
    ],
)
def test_keywords_mean_what_the_standard_says_at_every_depth(part, good, bad):
    tool = taking({"a": part, "child": {"$ref": "#"}}, **{"$schema": DRAFT_7})
    assert check_schema(tool) is None
    assert validate(tool, {"child": {"a": good}}) == {"child": {"a": good}}
    with pytest.raises(InvalidArguments, match=r"^child\.a"):
        validate(tool, {"child": {"a": bad}})


BACKTRACKS = "^([a-z0-9]+[._-]?)+@x$"
TWO_WAYS = {"anyOf": [{"items": {"$ref": "#/properties/a"}, "type": "array", "minItems": n} for n in (0, 1)]}


@pytest.mark.parametrize(
    ("part", "value"),
    [
        ({"pattern": BACKTRACKS}, "a" * 40),
        ({"pattern": "^(a|aa)+$"}, "a" * 80 + "!"),
        ({"patternProperties": {"^(a|aa)+$": {}}}, {"a" * 80 + "!": 1}),
        ({"additionalProperties": False, "patternProperties": {"^(a|aa)+$": {}}}, {"a" * 80 + "!": 1}),
        (TWO_WAYS, json.loads("[" * 30 + "1" + "]" * 30)),
    ],
)
def test_arguments_that_would_take_years_to_check_are_refused(part, value, monkeypatch):
    monkeypatch.setattr(checking, "MAX_SECONDS", 0.1)
    with pytest.raises(InvalidArguments, match=r"too long|does not match"):
        validate(taking({"a": part}), {"a": value})


@pytest.mark.parametrize("draft", [DRAFT_2019, DRAFT_2020])
@pytest.mark.parametrize("pattern", ["^(a+)+$", "^(a|aa)+$", BACKTRACKS])
def test_no_pattern_stalls_the_search_for_unevaluated_properties(draft, pattern, monkeypatch):
    monkeypatch.setattr(patterns, "MAX_SECONDS", 0.01)
    names = {"patternProperties": {pattern: {}}}
    for part in (names, {"allOf": [names]}, {"$ref": "#/$defs/names"}):
        closed = {"unevaluatedProperties": False, **part}
        tool = taking({"a": closed}, **{"$schema": draft, "$defs": {"names": names}})
        with pytest.raises(InvalidArguments, match=r"too long|Unevaluated"):
            validate(tool, {"a": {"a" * 80 + "!": 1}})


X, Y, Z = ({"properties": {name: {"const": 1}}, "required": [name]} for name in "xyz")


@pytest.mark.parametrize(
    ("draft", "part", "good", "bad"),
    [
        (DRAFT_2020, {"patternProperties": {r"^\p{Lu}": {}}}, {"É": 1}, {"é": 1}),
        (DRAFT_2020, {"allOf": [X, True]}, {"x": 1}, {"x": 1, "y": 1}),
        (DRAFT_2020, {"anyOf": [X, Y, Z]}, {"x": 1, "y": 1}, {"x": 1, "y": 2}),
        (DRAFT_2020, {"oneOf": [X, Y | {"additionalProperties": True}]}, {"y": 1, "z": 1}, {"x": 1, "z": 1}),
        (DRAFT_2020, {"anyOf": [X, Y | {"unevaluatedProperties": True}]}, {"y": 1, "z": 1}, {"x": 1, "z": 1}),
        (DRAFT_2020, {"if": X, "then": Y, "else": Z}, {"x": 1, "y": 1}, {"x": 1, "y": 1, "z": 1}),
        (DRAFT_2020, {"if": X, "then": Y, "else": Z}, {"z": 1}, {"y": 1, "z": 1}),
        (DRAFT_2020, {"properties": {"x": {}}, "dependentSchemas": {"x": Y}}, {"x": 1, "y": 1}, {"y": 1}),
        (DRAFT_2020, {"unevaluatedProperties": {"type": "integer"}}, {"x": 1}, {"x": ""}),
        (DRAFT_2020, {"$ref": "#"}, {"a": {}}, {"x": 1}),
        (DRAFT_2020, {"$dynamicRef": "#"}, {"a": {}}, {"x": 1}),
        (DRAFT_2019, {"$recursiveRef": "#"}, {"a": {}}, {"x": 1}),
    ],
)
def test_a_property_is_evaluated_only_by_a_part_that_applies(draft, part, good, bad):
    tool = taking({"a": {"unevaluatedProperties": False} | part}, **{"$schema": draft})
    assert validate(tool, {"a": good}) == {"a": good}
    with pytest.raises(InvalidArguments, match="Unevaluated"):
        validate(tool, {"a": bad})


def test_a_slow_pattern_is_named_in_its_refusal(monkeypatch):
    monkeypatch.setattr(patterns, "MAX_SECONDS", 0.01)
    with pytest.raises(InvalidArguments, match=r"too long to match against '\^\(a\|aa\)"):
        validate(taking({"a": {"pattern": "^(a|aa)+$"}}), {"a": "a" * 80 + "!"})


def test_slow_matches_together_are_held_to_the_bound_on_checking(monkeypatch):
    monkeypatch.setattr(patterns, "MAX_SECONDS", 60)
    monkeypatch.setattr(checking, "MAX_SECONDS", 0.05)
    tool = taking({"a": {"items": {"pattern": "^(?:(a|aa)+b|a+$)"}}})
    with pytest.raises(InvalidArguments, match="too long to check"):
        validate(tool, {"a": ["a" * 20] * 1000})
