"""The HTTP server: loopback only, and closed to other sites' pages."""

import re
from collections.abc import Iterable

from aiohttp import web
from aiohttp.typedefs import Handler

HOST = "127.0.0.1"
MAX_REQUEST_BYTES = 256 * 2**20

_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?")
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}


@web.middleware
async def _same_origin_only(request: web.Request, handler: Handler) -> web.StreamResponse:
    # The page can act as anyone. Checking Host defeats DNS rebinding; checking Origin, forged requests.
    host = request.headers.get("Host", "")
    if not _LOOPBACK.fullmatch(host) or request.headers.get("Origin", f"http://{host}") != f"http://{host}":
        raise web.HTTPForbidden(text=f"The playground answers only its own page, at {HOST} or localhost.")
    return await handler(request)


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)


async def serve(routes: Iterable[web.AbstractRouteDef], port: int) -> web.AppRunner:
    app = web.Application(middlewares=[_same_origin_only], client_max_size=MAX_REQUEST_BYTES)
    app.add_routes(routes)
    app.on_response_prepare.append(_add_headers)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.05)
    await runner.setup()
    try:
        await web.TCPSite(runner, HOST, port).start()
    except OSError:
        await runner.cleanup()
        raise
    return runner
