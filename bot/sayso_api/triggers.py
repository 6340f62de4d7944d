"""The route for webhooks. It takes a trigger's secret in place of a token."""

import math
import time

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from sayso.base.refusals import Cause, Refused
from sayso.service.playbooks import Playbooks, Webhook
from sayso_api.calls import in_thread
from sayso_api.errors import ApiError
from sayso_api.guard import TRIGGERS, Rates, bearer_secret, read_body


def route(playbooks: Playbooks) -> Route:
    rates = Rates()

    async def receive(request: Request) -> Response:
        webhook = await _webhook(request)
        verified = await in_thread(playbooks.verify_webhook, webhook)
        if isinstance(verified, Refused):
            status = 401 if verified.code == Cause.NOT_ALLOWED else None
            raise ApiError(verified.code, verified.reason, status=status)
        if wait := rates.take(webhook.trigger, verified.rate, time.monotonic()):
            message = f"A trigger takes {verified.rate} requests a minute. Slow down."
            raise ApiError(Cause.LIMIT, message, retry_after=math.ceil(wait))
        started = await in_thread(playbooks.fire_trigger, verified)
        if isinstance(started, Refused):
            raise ApiError(started.code, started.reason, retry_after=60)
        if not started:
            return JSONResponse({"status": "ignored"})
        if not started.new:
            return JSONResponse({"status": "repeat", "id": started.run_id})
        return JSONResponse({"status": "started", "id": started.run_id}, 202)

    return Route(TRIGGERS + "{name}", receive, methods=["POST"])


async def _webhook(request: Request) -> Webhook:
    headers = request.headers
    return Webhook(
        trigger=request.path_params["name"],
        body=await read_body(request),
        bearer=bearer_secret(request) or "",
        signature=headers.get("x-hub-signature-256", ""),
        delivery_id=headers.get("idempotency-key") or headers.get("x-github-delivery"),
    )
