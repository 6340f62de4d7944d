"""Each provider gets a form of a schema that it accepts, and that allows what the original does."""

import copy

import pytest
from jsonschema import Draft202012Validator

from sayso.models.conversation import Prompt, ToolDefinition
from sayso.models.schemas import offered_tools
from sayso.schemas.portable import current_draft, plain_arrays

NUMBER, TEXT = {"type": "number"}, {"type": "string"}
# Each with a value that fits and one that does not.
ODD = {
    "bare": ({"type": "array"}, [1, "a"], 1),
    "nested": ({"anyOf": [{"type": "array", "items": {"type": ["array", "null"]}}]}, [[1], None], [1]),
    "old": ({"type": "array", "items": [NUMBER, TEXT], "additionalItems": False}, [1, "a"], [1, "a", 2]),
    "rest": ({"type": "array", "items": [TEXT], "additionalItems": NUMBER}, ["a", 1, 2], ["a", None]),
    "empty": ({"type": "array", "items": [], "maxItems": 0}, [], [1]),
    "new": ({"type": "array", "prefixItems": [NUMBER, TEXT]}, [1, "a"], [None]),
    "zod": ({"type": "array", "items": [NUMBER, {"$ref": "#/properties/zod/items/0"}]}, [1, 2], [1, "a"]),
    "above": ({"type": "number", "minimum": 0, "exclusiveMinimum": True}, 1, 0),
    "items": ({"type": "object", "default": {"type": "array", "items": [1]}}, {}, []),
}


def tool_taking(**properties):
    schema = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "type": "object",
        "properties": properties,
    }
    return ToolDefinition(name="odd", description="Odd.", parameters=schema)


TOOL = tool_taking(**{name: schema for name, (schema, _, _) in ODD.items()})


def offered(tool, *forms):
    return offered_tools(Prompt(system="", tools=(tool,)), *forms)[0].parameters


def test_no_provider_refuses_a_run_for_an_odd_schema(talk):
    chat = talk()
    chat.offer(TOOL)
    assert chat.ask().text == "Done."


@pytest.mark.parametrize(
    "forms", [[current_draft], [current_draft, plain_arrays]], ids=["anthropic", "openai"]
)
def test_the_form_is_valid_and_describes_the_same_values(forms):
    before = copy.deepcopy(TOOL.parameters)
    Draft202012Validator.check_schema(schema := offered(TOOL, *forms))
    fits = Draft202012Validator(schema).is_valid
    verdicts = {name: (fits({name: good}), fits({name: bad})) for name, (_, good, bad) in ODD.items()}
    assert verdicts == dict.fromkeys(ODD, (True, False))
    assert (TOOL.parameters, schema["properties"]["items"]) == (before, ODD["items"][0])


def test_a_schema_that_anthropic_accepts_is_unchanged_so_that_waiting_runs_resume():
    tool = tool_taking(bare=ODD["bare"][0], new=ODD["new"][0])
    assert offered(tool, current_draft) == tool.parameters
