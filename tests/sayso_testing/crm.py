"""An example API whose users can be read, patched and replaced."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import jsonpatch
import pytest

_TEXT = {"type": "string"}
_FIELDS = {"name": _TEXT, "is_active": {"type": "boolean"}, "team": _TEXT, "pin": _TEXT, "note": _TEXT}
_FIELDS |= {"address": {"type": "object"}}
_NAMES = ["Ada Abbot", "Dan Diaz", "Eve Evans", *(f"Pat Number{n}" for n in range(4, 13))]


def _operation(name, media_type="application/json"):
    return {
        "operationId": name,
        "requestBody": {"content": {media_type: {"schema": {"properties": _FIELDS}}}},
    }


_ID = {"parameters": [{"in": "path", "name": "id", "schema": {"type": "integer"}}]}
_JSON_PATCH = {
    "operationId": "json_patch",
    "requestBody": {"content": {"application/json-patch+json": {"schema": {"type": "array"}}}},
}
_PATHS = {
    "/users/{id}": _ID
    | {"get": {"operationId": "get"}, "patch": _operation("patch"), "put": _operation("put")},
    "/v2/users/{id}": _ID
    | {"get": {"operationId": "get2"}, "patch": _operation("merge", "application/merge-patch+json")},
    "/v3/users/{id}": _ID | {"get": {"operationId": "get3"}, "patch": _JSON_PATCH},
}


def _merged(old, new):
    if not isinstance(old, dict) or not isinstance(new, dict):
        return new
    return {
        key: value
        for key in old | new
        if (value := _merged(old.get(key), new.get(key, old.get(key)))) is not None
    }


class _Handler(BaseHTTPRequestHandler):
    def respond(self):
        sent = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        users, id = self.server.users, int(self.path.rpartition("/")[2])
        self.server.methods.append(self.command)
        self.server.sudo.append(self.headers["Sudo"])
        status = 404 if id not in users else 403 if self.command == "GET" and self.server.hidden else 200
        if self.command in self.server.busy:
            self.server.busy.remove(self.command)
            status = 429
        if status == 200 and self.command == "PUT":
            users[id] = sent
        elif status == 200 and isinstance(sent, list):
            users[id] = jsonpatch.apply_patch(users[id], sent)
        elif status == 200:
            users[id] = _merged(users[id], sent) if "/v2/" in self.path else users[id] | sent
        content = json.dumps(users[id] if status == 200 else {"error": "no"}).encode()
        self.send_response(status)
        self.send_header("Content-Length", len(content))
        self.send_header("Retry-After", 0)
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_PUT = do_PATCH = respond

    def log_message(self, *_):
        pass


@pytest.fixture
def crm(team):
    """Users 3 and 7 are suspended. While `hidden` is set, nobody can be read. `busy` methods get a 429."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
    server.methods, server.sudo, server.hidden, server.busy = [], [], False, []
    server.users = {
        id: {
            "name": name,
            "is_active": id not in (3, 7),
            "team": "sales",
            "address": {"city": "Oslo", "zip": "1"},
        }
        for id, name in enumerate(_NAMES, 1)
    }
    (team.folder / "crm.json").write_text(json.dumps({"openapi": "3.0.3", "paths": _PATHS}))
    server.toml = f"""
        [openapi.crm]
        spec = "crm.json"
        url = "http://127.0.0.1:{server.server_port}"
        operations = ["*"]
        reads = ["get*"]
    """
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()
