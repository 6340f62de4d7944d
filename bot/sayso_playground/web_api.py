"""The HTTP side of the Web API: arguments, tokens, scopes and injected faults."""

import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from aiohttp import web

from sayso_playground.errors import Json, SlackError
from sayso_playground.faults import HANG_UP, Call, Fault, Faults
from sayso_playground.methods import METHODS, chat, files
from sayso_playground.state import State

_STRUCTURED = {"blocks", "view", "message", "metadata", "files"}
_FLAGS = {
    "delete_original",
    "include_all_metadata",
    "include_count",
    "include_users",
    "inclusive",
    "link_names",
    "mrkdwn",
    "replace_original",
    "reply_broadcast",
    "unfurl_links",
    "unfurl_media",
}


class WebApi:
    def __init__(self, state: State, faults: Faults, calls: list[Call]) -> None:
        self._state = state
        self._faults = faults
        self._calls = calls

    def routes(self) -> list[web.RouteDef]:
        return [
            web.route("*", "/api/{method}", self._method),
            web.post("/respond/{key}", self._response_url),
            web.post("/upload/{id}", self._upload),
            web.get("/download/{id}", self._download),
        ]

    async def _method(self, request: web.Request) -> web.Response:
        name = request.match_info["method"]
        args = await _arguments(request)
        given = (args or {}).pop("token", "")
        token = request.headers.get("Authorization", "").removeprefix("Bearer ") or given
        method = METHODS.get(name)

        def perform() -> Json:
            if not method:
                raise SlackError("unknown_method")
            self._check_token(name, token)
            if args is None:
                raise SlackError("invalid_json")
            if method.scope:
                self._state.need_scope(method.scope)
            return method.perform(self._state, args)

        response = await self._serve(
            request, Call(name, args or {}), perform, method.per_minute if method else None
        )
        response.headers["x-oauth-scopes"] = ",".join(sorted(self._state.scopes))
        return response

    async def _response_url(self, request: web.Request) -> web.Response:
        call = Call("response_url", await _arguments(request) or {})
        key = request.match_info["key"]
        return await self._serve(
            request, call, lambda: chat.respond(self._state, key, call.args), refusal=404
        )

    async def _upload(self, request: web.Request) -> web.Response:
        id, content = request.match_info["id"], await request.read()
        call = Call("upload", {"file_id": id, "length": len(content)})
        return await self._serve(request, call, lambda: files.receive(self._state, id, content), refusal=400)

    async def _download(self, request: web.Request) -> web.Response:
        """Like Slack, it answers a request that may not have the file with 200 and a page."""
        state = self._state
        file = state.files.get(request.match_info["id"])
        signed_in = request.headers.get("Authorization") == f"Bearer {state.bot_token}"
        if file and signed_in and "files:read" in state.scopes:
            return web.Response(body=file.content)
        return web.Response(text="<!DOCTYPE html><title>Sign in</title>", content_type="text/html")

    def _check_token(self, method: str, token: str) -> None:
        if not token:
            raise SlackError("not_authed")
        state = self._state
        if token not in (state.bot_token, state.app_token, state.config_token):
            raise SlackError("invalid_auth")
        special = {"apps.connections.open": state.app_token, "apps.manifest.export": state.config_token}
        if token != special.get(method, state.bot_token):
            raise SlackError("not_allowed_token_type")

    async def _serve(
        self,
        request: web.Request,
        call: Call,
        perform: Callable[[], Json],
        per_minute: int | None = None,
        *,
        refusal: int = 200,
    ) -> web.Response:
        self._calls.append(call)
        fault = await self._faults.run_hooks(call, "before") or self._faults.choose(call, per_minute)
        if fault and fault.when == "before":
            return _inject(fault, call, request)
        try:
            call.response = {"ok": True, **perform()}
            response = web.json_response(call.response)
        except SlackError as error:
            call.error, call.detail = error.code, error.detail
            response = web.json_response(error.body(), status=refusal)
        fault = await self._faults.run_hooks(call, "after") or fault
        return _inject(fault, call, request) if fault else response


def _inject(fault: Fault, call: Call, request: web.Request) -> web.Response:
    call.injected = True
    if fault.how == 429:
        call.error = "ratelimited"
        headers = {"Retry-After": str(fault.retry_after)}
        return web.json_response(SlackError(call.error).body(), status=429, headers=headers)
    if isinstance(fault.how, int):
        call.error = f"http_{fault.how}"
        return web.Response(status=fault.how, text="Something went wrong.")
    call.error = fault.how
    if fault.how == HANG_UP and request.transport:
        request.transport.close()
    return web.json_response(SlackError(fault.how).body())


async def _arguments(request: web.Request) -> Json | None:
    """The query and the body as one object, or None if the body is not the JSON that it claims to be."""
    given: Json = dict(request.query)
    if request.content_type != "application/json":
        given.update(await request.post())
    elif raw := await request.read():
        try:
            given.update(json.loads(raw))
        except (ValueError, TypeError):
            return None
    return {key: _decoded(key, value) for key, value in given.items() if value is not None}


def _decoded(key: str, value: Any) -> Any:
    if key in _FLAGS:
        return value in (True, "1", "true", "True")
    if key not in _STRUCTURED:
        return value if isinstance(value, str) else str(value)
    if isinstance(value, str):
        with suppress(ValueError):  # Left as text, it fails the method's own check.
            return json.loads(value)
    return value
