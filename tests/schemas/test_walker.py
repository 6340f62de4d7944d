"""The walker finds what a schema says of a field, however the schema is put together."""

import pytest

from sayso.schemas.walker import Part

SECRET = {"type": "string", "writeOnly": True}
LOGIN = {"properties": {"password": {"$ref": "#/$defs/secret"}, "next": {"$ref": "#/$defs/login"}}}
REF = {"$ref": "#/$defs/login"}


def root(part):
    return Part.root({"properties": {"a": part}, "$defs": {"secret": SECRET, "login": LOGIN}})


@pytest.mark.parametrize(
    ("part", "path"),
    [
        (REF, ["password"]),
        (REF, ["next", "next", "password"]),
        ({"allOf": [{}, REF]}, ["password"]),
        ({"anyOf": [{"type": "null"}, REF]}, ["password"]),
        ({"if": {}, "else": REF}, ["password"]),
        ({"items": REF}, [3, "password"]),
        ({"prefixItems": [{}, REF]}, [1, "password"]),
        ({"additionalProperties": REF}, ["any", "password"]),
        ({"$id": "urn:inner", "items": {"$ref": "#/$defs/own"}, "$defs": {"own": SECRET}}, [0]),
    ],
)
def test_a_field_is_found_through_references_and_branches(part, path):
    assert SECRET in [each.schema for each in root(part).at(["a", *path])]


def test_a_field_that_nothing_describes_has_no_parts():
    assert root(REF).at(["a", "name"]) == []


def test_a_walk_visits_each_part_of_a_recursive_schema_once():
    assert [each.schema for each in root(REF).walk()].count(LOGIN) == 1


def test_a_walk_does_not_take_a_default_for_a_schema():
    assert {"n": 1} not in [each.schema for each in root({"default": {"n": 1}}).walk()]


def test_what_stands_beside_a_reference_wins():
    part = root({}).child({"$ref": "#/$defs/secret", "writeOnly": False})
    assert part.resolved().keywords == {"type": "string", "writeOnly": False}
