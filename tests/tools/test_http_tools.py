import json
from urllib.parse import parse_qs, unquote, urlsplit

import pytest

from sayso import ToolError, TryAgain
from sayso.config import ConfigError
from sayso.schemas.arguments import InvalidArguments
from sayso.tools.http.exchange import MAX_RESPONSE_BYTES


@pytest.fixture
def declare(load):
    def build(base, method="GET", path="/orders/{id}", more="", token="shop-token-{id}"):
        toml = f"""
            [http.order]
            description = "One order."
            method = "{method}"
            scope = "{"read" if method == "GET" else "write"}"
            url = "{base}{path}"
            headers = {{ Authorization = "Bearer ${{SHOP}}", X-Reason = "{{reason}}" }}
            schema.required = ["id"]
            schema.properties = {{ id = {{}}, reason = {{ default = "none" }}, tags = {{}}, status = {{}} }}
            {more}
        """
        return load(toml, SHOP=token).tools()["order"]

    return build


def test_a_read_sends_the_other_arguments_in_the_query(declare, web_server, call):
    server = web_server((200, '{"total": 5}', {}))
    result = call(declare(server.url), id=7, tags=["a&b", True], status=None)
    assert result == {"status": 200, "body": {"total": 5}}
    [request] = server.requests
    assert request.path == "/orders/7?tags=a%26b&tags=true"
    assert request.headers["Authorization"] == "Bearer shop-token-{id}"


def test_a_write_sends_them_as_json_with_its_idempotency_key(declare, web_server, call):
    server = web_server((204, "", {}))
    assert call(declare(server.url, "POST"), id=7, tags=["é"]) == {"status": 204, "body": None}
    [request] = server.requests
    assert (request.method, request.path, json.loads(request.body)) == ("POST", "/orders/7", {"tags": ["é"]})
    assert request.headers["Idempotency-Key"] == "key-1"


@pytest.mark.parametrize("value", ["a/b", "a?admin=1#x", "%2e%2e", "a..b", "é \r\n", "{reason}", "${SHOP}"])
def test_an_argument_stays_data_in_the_path_and_the_query(declare, web_server, call, value):
    server = web_server()
    call(declare(server.url, path="/orders/{id}/items?q={id}"), id=value)
    sent = urlsplit(server.requests[0].path)
    assert [unquote(part) for part in sent.path.split("/")] == ["", "orders", value, "items"]
    assert parse_qs(sent.query) == {"q": [value]}


def test_an_argument_in_a_header_names_no_variable(declare, web_server, call):
    server = web_server()
    call(declare(server.url), id=1, reason="${SHOP}")
    assert server.requests[0].headers["X-Reason"] == "${SHOP}"


@pytest.mark.parametrize(
    "arguments",
    [
        *({"id": value} for value in ("..", ".", "", "/", "../admin", "a\\..\\b", None, ["a"])),
        {"id": 1, "reason": "x\r\nX-Admin: 1"},
        {"id": 1, "status": "closed"},
        {"id": 1, "tags": []},
        {"id": "x" * 100_000},
    ],
    ids=lambda arguments: str(arguments)[:40],
)
def test_an_argument_that_would_reshape_the_request_is_refused(declare, web_server, call, arguments):
    server = web_server()
    with pytest.raises(ToolError):
        call(declare(server.url, "DELETE", "/orders/{id}?status=open"), **arguments)
    assert server.requests == []


def test_an_undeclared_argument_is_refused(declare, web_server, call):
    with pytest.raises(InvalidArguments, match="is_admin"):
        call(declare(web_server().url, "POST"), id=1, is_admin=True)


def test_a_read_follows_redirects_only_on_its_own_host(declare, web_server, call):
    elsewhere = web_server()
    server = web_server((302, "", {"Location": "/moved"}), (307, "", {"Location": elsewhere.url}))
    with pytest.raises(ToolError, match="not followed"):
        call(declare(server.url), id=1)
    assert [request.path for request in server.requests] == ["/orders/1", "/moved"]
    assert elsewhere.requests == []


def test_a_redirect_loop_ends(declare, web_server, call):
    server = web_server(*[(302, "", {"Location": "/again"})] * 20)
    with pytest.raises(ToolError, match="302"):
        call(declare(server.url), id=1)


@pytest.mark.parametrize(
    ("reply", "raised"),
    [
        ((422, "no such order", {}), ToolError),
        ((429, "", {}), TryAgain),
        ((503, "", {"Retry-After": 1}), RuntimeError),
        ((409, "still in progress", {}), RuntimeError),
        ((500, "oops", {}), RuntimeError),
        ((307, "", {"Location": "/again"}), RuntimeError),
        ((303, "", {"Location": "/login"}), RuntimeError),
        ("hang up", ConnectionError),
    ],
)
def test_a_write_is_sent_once_and_fails_for_certain_only_if_refused(declare, web_server, call, reply, raised):
    server = web_server(reply)
    with pytest.raises(raised):
        call(declare(server.url, "POST", more="idempotent = true"), id=1)
    assert len(server.requests) == 1


def test_a_write_that_is_declared_to_point_to_its_result_has_run(declare, web_server, call):
    server = web_server((303, "", {"Location": "/orders/8"}))
    assert call(declare(server.url, "POST", more="see_other = true"), id=1)["location"] == "/orders/8"


@pytest.mark.parametrize(
    ("header", "seconds"),
    [("7", 7), ("Wed, 21 Oct 2015 07:28:30 GMT", 30), ("Wed, 21 Oct 2015 07:00:00 GMT", 0), ("soon", None)],
)
def test_a_busy_server_says_when_to_try_again(declare, web_server, call, monkeypatch, header, seconds):
    monkeypatch.setattr("time.time", lambda: 1445412480)
    with pytest.raises(TryAgain) as raised:
        call(declare(web_server((503, "", {"Retry-After": header})).url), id=1)
    assert raised.value.seconds == seconds


def test_a_silent_server_is_a_timeout(declare, web_server, call):
    with pytest.raises(TimeoutError):
        call(declare(web_server("hang").url, "POST", more='timeout = "500ms"'), id=1)


def test_a_write_that_could_not_connect_certainly_failed(declare, call, refusing_port):
    with pytest.raises(ToolError, match="not sent"):
        call(declare(f"http://127.0.0.1:{refusing_port}", "POST"), id=1)


@pytest.mark.parametrize("reply", [(503, "later", {}), "hang up"])
def test_any_failure_of_a_read_is_a_tool_error(declare, web_server, call, reply):
    with pytest.raises(ToolError):
        call(declare(web_server(reply).url), id=1)


@pytest.mark.parametrize(
    "reply",
    [(200, "x" * (MAX_RESPONSE_BYTES + 1), {}), (200, "cut", {"Content-Length": 99}), (200, b"\x89PNG", {})],
    ids=["too large", "cut off", "not text"],
)
def test_an_unreadable_body_fails_a_read_but_a_write_has_still_run(declare, web_server, call, reply):
    server = web_server(reply, reply)
    with pytest.raises(ToolError, match="The response"):
        call(declare(server.url), id=1)
    assert call(declare(server.url, "POST"), id=1)["note"].startswith("The response")


@pytest.mark.parametrize(
    ("link", "following"),
    [
        ('</o?page=1>; rel="prev", </o?page=3>; rel="next"', "/o?page=3"),
        ('</o?ids=1,2;3>; title="a, b"; rel="next last"', "/o?ids=1,2;3"),
        ("</o?page=2>;rel=next", "/o?page=2"),
        ('</o?page=1>; rel="first"', None),
    ],
)
def test_a_result_names_the_next_page(declare, web_server, call, link, following):
    assert call(declare(web_server((200, "[]", {"Link": link})).url), id=1).get("next") == following


def test_a_result_keeps_the_headers_that_say_there_is_more(declare, web_server, call):
    headers = {"X-Total-Count": "60", "X-Next-Page": "2", "Set-Cookie": "a=b", "X-Total-Time": "5"}
    result = call(declare(web_server((200, "[]", headers)).url), id=1)
    assert result["headers"] == {"x-total-count": "60", "x-next-page": "2"}


@pytest.mark.parametrize(
    ("content", "charset", "body"),
    [
        ("café".encode("latin-1"), "; charset=iso-8859-1", "café"),
        (b'{"a": 1, "a": 2}', "", '{"a": 1, "a": 2}'),
        (b"[1.10, 12345678901234567.89, 1e999]", "", [1.1, "12345678901234567.89", "1e999"]),
        (b"[123456789012345678901234567890]", "", [123456789012345678901234567890]),
    ],
)
def test_no_part_of_a_body_is_lost(declare, web_server, call, content, charset, body):
    server = web_server((200, content, {"Content-Type": f"application/json{charset}"}))
    assert call(declare(server.url), id=1)["body"] == body


def test_an_error_that_is_cut_short_shows_no_part_of_a_secret(declare, web_server, call):
    server = web_server((401, "x" * 990 + "shop-token-12345678", {}))
    with pytest.raises(ToolError) as raised:
        call(declare(server.url, token="shop-token-12345678"), id=1)
    assert "shop-" not in str(raised.value)


@pytest.mark.parametrize(
    ("changes", "advice"),
    [
        ({"base": "https://{id}.example.com"}, "the host is fixed"),
        ({"path": "{id}"}, "the host is fixed"),
        ({"base": "https://ann:hunter2@example.com"}, "credentials go in headers"),
        ({"path": "/?key=${SHOP}"}, "credentials go in headers"),
        ({"base": "example.com"}, "whole address"),
        ({"path": "/{status}"}, r"\{status\} needs a value in every call"),
        ({"path": "/{typo}"}, r"\{typo\} needs a value"),
        ({"more": "schema.anyOf = [{}]"}, "anyOf"),
        ({"token": ""}, r"SHOP is not set, and http\.order\.headers\.Authorization needs it"),
        ({"token": "two\nlines"}, "one line of ASCII"),
    ],
)
def test_a_declaration_that_cannot_work_stops_the_start(declare, changes, advice):
    with pytest.raises(ConfigError, match=advice):
        declare(**{"base": "https://example.com", **changes})
