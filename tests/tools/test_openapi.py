import json
from urllib.parse import unquote

import pytest

from sayso import ToolError
from sayso.config import ConfigError
from sayso.schemas.arguments import InvalidArguments
from sayso_testing import billing_api
from sayso_testing.asgi import serving
from sayso_testing.model_server import Calls

pytestmark = pytest.mark.slow

BILLING = """[openapi.billing]
spec = "billing.json"
url = "URL"
operations = ["*"]
reads = ["get_*", "list_*"]
headers = { Authorization = "Bearer ${BILLING_TOKEN}" }
"""
BILLING_FILES = {"billing.json": json.dumps(billing_api.app.openapi())}
TEXT = {"type": "string"}


@pytest.fixture(scope="module")
def billing_url():
    with serving(lambda _: billing_api.app) as url:
        yield url


@pytest.fixture
def billing(load, billing_url):
    registry = load(BILLING.replace("URL", billing_url), files=BILLING_FILES, BILLING_TOKEN=billing_api.TOKEN)
    assert registry.problems == []
    return {name.removeprefix("billing_"): tool for name, tool in registry.tools().items()}


@pytest.fixture
def api(load, web_server):
    """Loads these paths as a 3.0 document. The registry's `requests` are what the configured url received."""

    def build(paths, operations='["*"]', reads=(), replies=(), **more):
        server = web_server(*replies)
        document = json.dumps({"openapi": "3.0.3", "paths": paths, **more})
        section = f'[openapi.x]\nspec = "x.json"\nurl = "{server.url}/v1/"\noperations = {operations}'
        registry = load(f"{section}\nreads = {json.dumps(reads)}", files={"x.json": document})
        registry.requests = server.requests
        return registry

    return build


def posting(schema, media_type="application/json", **media):
    content = {media_type: {"schema": schema, **media}}
    return {"post": {"operationId": "op", "requestBody": {"required": True, "content": content}}}


def test_six_lines_give_fifteen_tools_and_only_the_admin_says_which_are_reads(billing):
    assert len(BILLING.splitlines()) == 6
    assert len(billing) == 15
    reads = {name for name, tool in billing.items() if tool.spec.scope == "read"}
    assert reads == {name for name in billing if name.startswith(("get_", "list_"))}
    assert "purge_customers" not in reads  # A GET.


def test_descriptions_arguments_and_result_shapes_come_from_the_document(billing):
    spec = billing["get_order"].spec
    assert spec.description == "Get Order\n\nLook up one order."
    assert spec.schema["properties"] == {"id": {"type": "integer"}}
    assert spec.returns["properties"]["body"] == {
        "type": "object",
        "properties": {"id": {"type": "integer"}, "total": {"type": "integer"}, "status": TEXT},
        "required": ["id", "total"],
    }
    assert billing["create_refund"].spec.schema["properties"]["amount"]["description"] == "In cents."


def test_the_server_receives_paths_queries_headers_json_and_forms_as_meant(billing, call):
    def body(name, /, **arguments):
        return call(billing[name], **arguments)["body"]

    assert [order["id"] for order in body("list_orders", ids=[3, 4])] == [3, 4]
    assert body("get_customer", id="é ?#&", **{"x-region": "eu"}) == {"id": "é ?#&", "region": "eu"}
    assert body("create_refund", id=7, amount=5) == {"order": 7, "key": "key-1", "amount": 5, "notify": True}
    note = {"text": "a&b=c é", "tags": ["x", "y"]}
    assert body("add_note", id=7, **note) == {"order": 7, **note}
    customer = {"id": "new", "name": "Acme", "parent": {"id": "p", "name": "Group", "parent": None}}
    assert body("replace_customer", id="old", body=customer) == {"was": "old", "now": customer}
    assert body("change_customer", id="c", name="Acme") == {"name": "Acme"}  # And not active=True.
    with pytest.raises(ToolError, match=r"answered 404.*No such order"):
        body("get_order", id=101)


@pytest.mark.parametrize("id", ["purge", "Purge", "purge/", "acme/close", "../orders", ""])
def test_a_value_in_the_path_cannot_reach_another_operation(billing, call, id):
    with pytest.raises(ToolError, match=r"another operation|in the URL's path"):
        call(billing["get_customer"], id=id)


def test_a_write_waits_for_approval_and_the_token_is_scrubbed(team, billing_url):
    (team.folder / "billing.json").write_text(BILLING_FILES["billing.json"])
    team.environ["BILLING"] = billing_api.TOKEN
    team.start(BILLING.replace("URL", billing_url).replace("BILLING_TOKEN", "BILLING"))
    echo = ("billing_get_plan", {"id": billing_api.TOKEN})
    run = team.ask(Calls(echo, ("billing_create_refund", {"id": 7, "amount": 5})))
    card = run.card()
    assert card.items[0].arguments == {"id": 7, "amount": 5}
    team.approve(card)
    assert run.outcomes() == ["ok", "ok"]
    assert run.calls()[0].envelope["result"]["body"] == {"plan": "[secret BILLING]"}


def test_only_chosen_operations_load_and_a_glob_that_matches_none_is_reported(api):
    paths = {"/a": {"get": {"operationId": "getA"}, "delete": {"operationId": "dropA"}}, "/b/c": {"get": {}}}
    registry = api(paths, '["get*", "lsit*"]')
    assert list(registry.tools()) == ["x_getA", "x_get_b_c"]
    assert registry.problems == ["openapi.x.operations: 'lsit*' matches no operationId in x.json."]


@pytest.mark.parametrize("method", ["post", "put", "patch", "delete"])
def test_only_its_exact_name_makes_a_read_of_an_unsafe_method(api, method):
    paths = {"/a": {"get": {"operationId": "getA"}, method: {"operationId": "getOrCreateA"}}}

    def scopes(*reads):
        return [tool.spec.scope for tool in api(paths, reads=reads).tools().values()]

    assert scopes("get*") == ["read", "write"]
    assert scopes("get*", "getOrCreateA") == ["read", "read"]


def test_a_303_is_a_success_only_where_the_operation_declares_it(api, call):
    paths = {
        "/backup": {"post": {"operationId": "backup", "responses": {"200": {}, "3XX": {}, "default": {}}}},
        "/export": {"post": {"operationId": "export", "responses": {"303": {}}}},
    }
    tools = api(paths, replies=[(303, "", {"Location": "/there"})] * 2).tools()
    with pytest.raises(RuntimeError, match="answered 303"):
        call(tools["x_backup"])
    assert call(tools["x_export"])["location"] == "/there"


def test_the_document_cannot_send_a_request_elsewhere_or_fetch(api, web_server, call):
    elsewhere = web_server()
    servers = [{"url": elsewhere.url}]
    host = {"in": "header", "name": "Host", "schema": TEXT}
    good = {"servers": servers, "get": {"operationId": "good", "servers": servers, "parameters": [host]}}
    paths = {"/good": good, "/remote": posting({"$ref": f"{elsewhere.url}/pet.json"})}
    registry = api(paths | {"/whole": {"$ref": f"{elsewhere.url}/item.json"}}, servers=servers)
    call(tool := registry.tools()["x_good"])
    assert tool.spec.schema["properties"] == {}
    assert [each.path for each in registry.requests] == ["/v1/good"]
    assert "nothing is fetched" in registry.problems[0]
    assert elsewhere.requests == []


@pytest.mark.parametrize(
    ("path", "item", "why"),
    [
        ("/a", posting({"$ref": "other.yaml#/Pet"}), "outside the document"),
        ("/a", posting({"properties": {"a": {"$ref": "#/gone"}}}), "'#/gone' is not in the document"),
        ("/a", posting({"$ref": "#/components/Loop"}), "leads only to itself"),
        ("/a", posting({"type": "file"}), "not valid JSON Schema"),
        ("/a", posting({"items": {"$ref": "#/components/Bad"}}), "not valid JSON Schema"),
        ("/a", posting({}, "multipart/form-data"), "its body is multipart/form-data"),
        ("/a", posting({"properties": 3}), "malformed"),
        ("/a/{id}", posting({}), "disagree about {id}"),
        ("/../admin", posting({}), "outside the url"),
        (".example.com/a", posting({}), "outside the url"),
        ("/a", {"get": {"parameters": [{"in": "cookie", "name": "s", "required": True}]}}, "in a cookie"),
        ("/a", posting({}) | {"get": {"operationId": "op"}}, "same operationId"),
    ],
)
def test_an_operation_that_cannot_be_used_is_reported_and_costs_only_itself(api, path, item, why):
    components = {"Loop": {"$ref": "#/components/Loop"}, "Bad": {"minimum": "one"}}
    registry = api({path: item, "/good": {"get": {"operationId": "good"}}}, components=components)
    assert list(registry.tools()) == ["x_good"]
    assert why in registry.problems[0]


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"type": "string", "nullable": True}, None, 1),
        ({"type": "string", "enum": ["a"], "nullable": True}, None, "b"),
        ({"allOf": [{"$ref": "#/components/Pet"}], "nullable": True}, None, {}),
        ({"type": "integer", "minimum": 0, "exclusiveMinimum": True}, 1, 0),
        ({"type": "integer", "maximum": 9, "exclusiveMaximum": False}, 9, 10),
        (
            {"$ref": "#/components/Pet"},
            {"name": "Rex", "mother": {"name": "Bo"}},
            {"name": "R", "mother": {}},
        ),
        ({"oneOf": [{"type": "object"}, {"$ref": "#/components/Pet"}]}, {"name": "Rex"}, 1),
    ],
)
def test_schemas_of_3_0_mean_what_they_did(api, call, schema, good, bad):
    properties = {"id": TEXT | {"readOnly": True}, "name": TEXT, "mother": {"$ref": "#/components/Pet"}}
    pet = {"type": "object", "properties": properties, "required": ["id", "name"]}
    registry = api({"/a": posting({"properties": {"value": schema}})}, components={"Pet": pet})
    call(registry.tools()["x_op"], value=good)
    assert json.loads(registry.requests[0].body) == {"value": good}
    with pytest.raises(InvalidArguments):
        call(registry.tools()["x_op"], value=bad)


@pytest.mark.parametrize(
    ("parameter", "argument", "value", "sent"),
    [
        ({"name": "ids[]"}, "ids", [1, 2], "ids[]=1&ids[]=2"),
        ({"name": "Date<"}, "Date_lt", True, "Date<=true"),
        ({"explode": False}, "q", ["a", "b"], "q=a,b"),
        ({"style": "pipeDelimited"}, "q", ["a", "b"], "q=a|b"),
        ({"style": "deepObject"}, "q", {"a": {"b": [5]}}, "q[a][b][0]=5"),
        ({"content": {"application/json": {}}}, "q", {"a": 1}, 'q={"a": 1}'),
    ],
)
def test_a_parameter_is_written_in_its_style(api, call, parameter, argument, value, sent):
    registry = api({"/a": {"parameters": [{"in": "query", "name": "q"} | parameter], "get": {}}})
    call(registry.tools()["x_get_a"], **{argument: value})
    assert unquote(registry.requests[0].path) == f"/v1/a?{sent}"


@pytest.mark.parametrize("key", ["amount", "mode"])
def test_the_keys_of_an_object_cannot_pass_for_another_parameter(api, call, key):
    parameters = [{"in": "query", "name": name} for name in ("amount", "filter")]
    registry = api({"/a?mode=test": {"post": {"operationId": "op", "parameters": parameters}}})
    with pytest.raises(ToolError, match=r"filter would not reach .* name of another parameter"):
        call(registry.tools()["x_op"], amount=5, filter={key: 5000})
    call(registry.tools()["x_op"], amount=5, filter={"colour": "red"})
    assert [each.path for each in registry.requests] == ["/v1/a?mode=test&amount=5&colour=red"]


@pytest.mark.parametrize(
    ("parameter", "value", "cause"),
    [
        ({}, [], "ids would not reach .* empty list"),
        ({"explode": False}, ["1,2"], "ids would not reach .* separator"),
        ({"in": "path"}, "/all", "another operation, wipe"),
    ],
)
def test_a_request_that_would_reach_more_than_its_arguments_say_is_not_sent(
    api, call, parameter, value, cause
):
    path = "/a/{ids}" if "in" in parameter else "/a"
    removing = {"operationId": "op", "parameters": [{"in": "query", "name": "ids"} | parameter]}
    registry = api({path: {"delete": removing}, "/a/all": {"delete": {"operationId": "wipe"}}})
    with pytest.raises(ToolError, match=cause):
        call(registry.tools()["x_op"], ids=value)
    assert not registry.requests


def test_the_keys_of_an_object_cannot_pass_for_another_field_of_a_form(api, call):
    schema, form = {"properties": {"amount": {}, "extra": {}}}, "application/x-www-form-urlencoded"
    registry = api({"/a": posting(schema, form, encoding={"extra": {"explode": True}})})
    with pytest.raises(ToolError, match="extra would not reach"):
        call(registry.tools()["x_op"], extra={"amount": 5000})


def test_a_default_is_described_and_not_sent(api, call):
    defaults = {"visibility": "all", "affiliation": "owner", "type": "all"}
    parameters = [{"in": "query", "name": k, "schema": TEXT | {"default": v}} for k, v in defaults.items()]
    registry = api({"/user/repos": {"get": {"operationId": "op", "parameters": parameters}}})
    call(tool := registry.tools()["x_op"])
    assert registry.requests[0].path == "/v1/user/repos"
    assert tool.spec.schema["properties"]["type"]["description"] == 'The server\'s default is "all".'


def test_a_read_only_field_is_not_required_through_all_of(api, call):
    components = {
        "Id": TEXT | {"readOnly": True},
        "Stored": {"properties": {"id": {"allOf": [{"$ref": "#/components/Id"}]}}},
        "Named": {"properties": {"name": TEXT}, "required": ["id", "name"]},
    }
    parts = [{"$ref": "#/components/Stored"}, {"$ref": "#/components/Named"}]
    registry = api({"/a": posting({"allOf": parts, "required": ["id"]})}, components=components)
    call(registry.tools()["x_op"], body={"name": "Rex"})
    assert json.loads(registry.requests[0].body) == {"name": "Rex"}
    with pytest.raises(InvalidArguments, match="name"):
        call(registry.tools()["x_op"], body={})


@pytest.mark.parametrize(
    ("kinds", "sent_as", "body"),
    [
        (["json", "merge", "strategic-merge"], "strategic-merge", {"spec": {"replicas": 2, "paused": None}}),
        (["json", "merge"], "merge", {"spec": {"replicas": 2}}),
        (["json"], "json", [{"op": "remove", "path": "/spec/paused"}]),
    ],
)
def test_a_kubernetes_patch_is_sent_as_a_kind_that_fits_it(api, call, kinds, sent_as, body):
    content = {f"application/{kind}-patch+json": {"schema": {"$ref": "#/components/Patch"}} for kind in kinds}
    patch = {"operationId": "op", "requestBody": {"content": content}}
    registry = api({"/a": {"patch": patch}}, components={"Patch": {"type": "object"}})
    call(tool := registry.tools()["x_op"], body=body)
    [request] = registry.requests
    assert request.headers["Content-Type"] == f"application/{sent_as}-patch+json"
    assert request.headers["Content-Type"] in tool.spec.description
    assert json.loads(request.body) == body


def test_a_body_of_any_type_is_sent_as_json(api, call):
    spec = {"allOf": [{"properties": {"image": TEXT | {"default": ""}}, "required": ["name"]}], "default": {}}
    registry = api({"/a": posting({"type": "object", "properties": {"spec": spec, "status": spec}}, "*/*")})
    (tool := registry.tools()["x_op"]).check({"spec": {"name": "web"}})
    call(tool, spec={"name": "web"})
    [request] = registry.requests
    assert request.headers["Content-Type"] == "application/json"
    assert json.loads(request.body) == {"spec": {"name": "web"}}


def test_a_field_takes_null_where_the_document_says_so_in_words(api, call):
    item = posting({"type": "object", "properties": {"accountId": TEXT, "key": TEXT}})
    item["post"]["description"] = "If `accountId` is `null`, the issue has no assignee."
    registry = api({"/a": item})
    call(registry.tools()["x_op"], accountId=None)
    assert json.loads(registry.requests[0].body) == {"accountId": None}
    with pytest.raises(InvalidArguments):
        call(registry.tools()["x_op"], key=None)


def test_a_list_in_a_form_is_emptied_with_empty_text_and_never_dropped(api, call):
    schema = {"properties": {"tax_rates": {"anyOf": [{"type": "array"}, {"enum": [""]}]}, "memo": TEXT}}
    encoding = {"tax_rates": {"style": "deepObject", "explode": True}}
    registry = api({"/a": posting(schema, "application/x-www-form-urlencoded", encoding=encoding)})
    with pytest.raises(ToolError, match=r'tax_rates would not reach .* given as ""'):
        call(registry.tools()["x_op"], tax_rates=[], memo="No tax")
    call(registry.tools()["x_op"], tax_rates="")
    assert [each.body for each in registry.requests] == [b"tax_rates="]


def test_yaml_is_read_as_version_1_2(load):
    document = """
        openapi: 3.1.0
        paths:
          /a:
            get:
              parameters:
                - {in: query, name: on, schema: {enum: [NO, 2026-01-01, 12:30, 010, 1.5, 7, true, null]}}
              responses:
                200: {content: {application/json: {schema: {type: array}}}}
        """
    section = '[openapi.x]\nspec = "x.yaml"\nurl = "http://127.0.0.1"\noperations = ["*"]'
    spec = load(section, files={"x.yaml": document}).tools()["x_get_a"].spec
    assert spec.schema["properties"]["on"]["enum"] == ["NO", "2026-01-01", "12:30", "010", 1.5, 7, True, None]
    assert spec.returns["properties"]["body"] == {"type": "array"}


@pytest.mark.parametrize(
    ("file", "text", "why"),
    [
        ("other.yaml", "", "cannot be read"),
        ("x.yaml", "a: [", "not valid JSON or YAML"),
        ("x.yaml", "a: !!python/name:os.getcwd", "not valid JSON or YAML"),
        ("x.yaml", "swagger: '2.0'", r"`npx --yes swagger2openapi\S+ .* \S+/x.yaml`"),
        ("x.yaml", "openapi: 4.0.0", "not OpenAPI 3.0 or 3.1"),
    ],
)
def test_a_document_that_cannot_be_read_says_why(load, file, text, why):
    with pytest.raises(ConfigError, match=f"openapi.x.spec: .*{why}"):
        load('[openapi.x]\nspec = "x.yaml"\nurl = "http://127.0.0.1"\noperations = ["*"]', files={file: text})
