"""Whatever an HTTP or OpenAPI tool sends, a server that knows its types finds exactly its arguments.

The decoding here shares no code with Sayso's own reading back.
"""

import json
import re
from contextlib import suppress
from urllib.parse import parse_qs, unquote, urlsplit

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sayso import ToolError

AWKWARD = ["", " ", "..", "a\n", "a&b=c", "%2C", "{id}", *(f"a{each}b" for each in ",| -/+#?é]")]
TEXT = st.sampled_from(["a", "b", "7"]) | st.sampled_from(AWKWARD) | st.text(max_size=3)
ITEM = st.one_of(TEXT, TEXT.map(str.upper), st.none())
LIST = st.lists(ITEM, max_size=3)
OBJECT = st.dictionaries(TEXT | st.sampled_from(["text", "mode", "ids"]), ITEM, max_size=2)
TREE = st.dictionaries(TEXT, ITEM | OBJECT, max_size=2)

STYLES = {
    "text": ({}, ITEM),
    "ids": ({}, LIST),
    "commas": ({"explode": False}, LIST),
    "pipes": ({"style": "pipeDelimited"}, LIST),
    "spaces": ({"style": "spaceDelimited"}, LIST),
    "flat": ({"explode": False}, OBJECT),
    "spread": ({"explode": True}, OBJECT),
    "deep": ({"style": "deepObject"}, TREE),
}
VALUES = {name: values for name, (_, values) in STYLES.items()} | {"one": ITEM, "two": ITEM, "why": ITEM}
PATH = "/r/{one}-{two}"


def calls(names):
    """Only a few arguments are awkward at once, or nearly every call would be refused."""
    some = st.lists(st.sampled_from(names), min_size=1, max_size=2, unique=True)
    chosen = some.flatmap(lambda chosen: st.fixed_dictionaries({name: VALUES[name] for name in chosen}))
    return chosen.map(lambda chosen: {"one": "1", "two": "2", "why": "test"} | chosen)


def decode_pairs(text):
    found = {}
    for name, values in parse_qs(text, keep_blank_values=True).items():
        if name == "ids":
            found[name] = values
            continue
        [value] = values
        if name in ("text", "mode"):
            found[name] = value
        elif separator := {"commas": ",", "pipes": "|", "spaces": " "}.get(name):
            found[name] = value.split(separator)
        elif name == "flat":
            found[name] = dict(zip(value.split(",")[::2], value.split(",")[1::2], strict=True))
        elif name.startswith("deep["):
            *parents, last = re.split(r"\]?\[", name.removesuffix("]"))
            place = found
            for key in parents:
                place = place.setdefault(key, {})
            place[last] = value
        else:
            found.setdefault("spread", {})[name] = value
    return found


def decode(request):
    url = urlsplit(request.path)
    one, two = map(unquote, url.path.removeprefix("/r/").split("-"))
    found = {"one": one, "two": two, "why": request.headers["why"]} | decode_pairs(url.query)
    assert found.pop("mode") == "test"
    if request.headers["Content-Type"] == "application/json":
        return found | json.loads(request.body)
    return found | decode_pairs(request.body.decode())


def http_tool(load, url, method):
    toml = f"""
        [http.op]
        description = "Any request."
        method = "{method}"
        scope = "write"
        url = "{url}{PATH}?mode=test"
        headers.why = "{{why}}"
        schema.additionalProperties = true
        schema.required = ["one", "two", "why"]
        schema.properties = {{ one = {{}}, two = {{}}, why = {{}} }}
    """
    return load(toml).tools()["op"]


def openapi_tool(load, url, media_type):
    places = {"one": "path", "two": "path", "why": "header"}
    operation = {"operationId": "op", "parameters": [{"name": k, "in": v} for k, v in places.items()]}
    styles = {name: style for name, (style, _) in STYLES.items()}
    if media_type:
        schema = {"properties": {name: {} for name in [*styles, "mode"]}}
        operation["requestBody"] = {"content": {media_type: {"schema": schema, "encoding": styles}}}
    else:
        operation["parameters"] += [{"name": name, "in": "query", **style} for name, style in styles.items()]
    document = {"openapi": "3.1.0", "paths": {f"{PATH}?mode=test": {"post": operation}}}
    section = f'[openapi.x]\nspec = "x.json"\nurl = "{url}"\noperations = ["*"]'
    return load(section, files={"x.json": json.dumps(document)}).tools()["x_op"]


@pytest.mark.parametrize(
    ("build", "kind", "names"),
    [
        (http_tool, "DELETE", ["one", "two", "why", "text", "ids"]),
        (http_tool, "POST", list(VALUES)),
        (openapi_tool, None, list(VALUES)),
        (openapi_tool, "application/json", list(VALUES)),
        (openapi_tool, "application/x-www-form-urlencoded", list(VALUES)),
    ],
    ids=["http query", "http json", "openapi query", "openapi json", "openapi form"],
)
def test_every_request_decodes_to_exactly_its_arguments(load, web_server, call, build, kind, names):
    server = web_server()
    tool, arrived = build(load, server.url, kind), set()

    @settings(derandomize=True, max_examples=300, deadline=None, database=None)
    @given(calls(names))
    def check(arguments):
        server.requests.clear()
        with suppress(ToolError):
            call(tool, **arguments)
        for request in server.requests:
            tool.check(arguments)
            assert decode(request) == arguments
            arrived.update(arguments)
        if not server.requests:
            with pytest.raises(ToolError, match="would not reach"):
                tool.check(arguments)

    check()
    assert arrived == set(names), "refusing everything is not faithful"
