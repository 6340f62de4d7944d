"""The HTTP routes. `openapi.json`, beside this file, describes them."""

from importlib.resources import files
from typing import Any

from pydantic import BaseModel, ConfigDict, Field
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from sayso.base.canonical import encode
from sayso.config.schema import Api
from sayso_api.calls import Answer, Calls
from sayso_api.guard import token_of


class _NewCall(BaseModel):
    model_config = ConfigDict(extra="forbid")

    tool: str
    arguments: Any = {}
    """Of any shape, since it is for the gate to refuse them."""


class _Watch(BaseModel):
    wait: float | None = Field(None, ge=0, le=Api.LONGEST_HOLD)


def routes(calls: Calls) -> list[Route]:
    description = files("sayso_api").joinpath("openapi.json").read_bytes()

    async def respond(request: Request, answer: Answer) -> Response:
        await request.body()  # A hang-up shows only after the body, even an empty one.
        answer = await calls.hand_over(request, answer)
        return Response(encode(answer.body), 200 if answer.outcome else 202, media_type="application/json")

    async def health(_: Request) -> Response:
        problem = await calls.why_unhealthy()
        return PlainTextResponse(f"{problem or 'ok'}\n", 503 if problem else 200)

    async def describe(_: Request) -> Response:
        return Response(description, media_type="application/json")

    async def list_tools(request: Request) -> Response:
        tools = [
            {"name": tool.name, "description": tool.description, "scope": tool.scope, "schema": tool.schema}
            for tool in await calls.tools(token_of(request))
        ]
        return JSONResponse({"tools": tools})

    async def make_call(request: Request) -> Response:
        call = _NewCall.model_validate_json(await request.body())
        key = request.headers.get("idempotency-key")
        seconds = _Watch.model_validate(request.query_params).wait
        return await respond(
            request, await calls.make(token_of(request), call.tool, call.arguments, key, seconds)
        )

    async def get_call(request: Request) -> Response:
        seconds = _Watch.model_validate(request.query_params).wait or 0
        return await respond(
            request, await calls.watch(token_of(request), request.path_params["id"], seconds)
        )

    async def cancel_call(request: Request) -> Response:
        return await respond(request, await calls.cancel(token_of(request), request.path_params["id"]))

    return [
        Route("/healthz", health),
        Route("/openapi.json", describe),
        Route("/v1/tools", list_tools),
        Route("/v1/calls", make_call, methods=["POST"]),
        Route("/v1/calls/{id}", get_call),
        Route("/v1/calls/{id}", cancel_call, methods=["DELETE"]),
    ]
