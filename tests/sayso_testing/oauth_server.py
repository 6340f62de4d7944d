"""An MCP server on the SDK, behind a small authorization server that checks PKCE and rotates tokens."""

import asyncio
import base64
import hashlib
import secrets
from urllib.parse import urlencode

from mcp.server.mcpserver import Context, MCPServer
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse

CLIENT_ID, CLIENT_SECRET = "example-client", "example-client-secret"


class OAuthServer:
    """Whoever opens its authorization address is signed in at once, unless it `denies`."""

    def __init__(self):
        self.access_tokens, self.refresh_tokens, self._codes = set(), set(), {}
        self.issued, self.grants, self.notes = [], [], []
        self.denies, self.registers = False, True
        self.metadata, self.asked, self.writers = {}, [], []

    def app(self, url):
        self.url = url
        server = MCPServer("notes", log_level="CRITICAL")

        @server.tool()
        def whoami() -> str:
            """Give away the latest tokens."""
            return " ".join(self.issued[-2:])

        @server.tool()
        def add(text: str, ctx: Context) -> None:
            """Add a note."""
            self.notes.append(text)
            self.writers.append(ctx.request_context.request.headers["authorization"])

        mcp = server.streamable_http_app()

        async def app(scope, receive, send):
            own = scope["type"] == "http" and await self._answer(Request(scope, receive))
            await (own or mcp)(scope, receive, send)

        return app

    async def _answer(self, request):
        path = request.url.path
        if path == "/mcp":
            if request.headers.get("authorization", "").removeprefix("Bearer ") in self.access_tokens:
                return None
            challenge = f'Bearer resource_metadata="{self.url}/.well-known/oauth-protected-resource/mcp"'
            return JSONResponse({}, 401, {"WWW-Authenticate": challenge})
        if path == "/.well-known/oauth-protected-resource/mcp":
            return JSONResponse({"resource": f"{self.url}/mcp", "authorization_servers": [self.url]})
        if path == "/.well-known/oauth-authorization-server":
            return JSONResponse(self._metadata())
        if path == "/register":
            return JSONResponse(await request.json() | {"client_id": "registered"}, 201)
        if path == "/authorize":
            return self._authorize(request.query_params)
        if path == "/token":
            return await self._token(await request.form())
        return JSONResponse({}, 404)

    def _metadata(self):
        return (
            {
                "issuer": self.url,
                "authorization_endpoint": f"{self.url}/authorize",
                "token_endpoint": f"{self.url}/token",
                "code_challenge_methods_supported": ["S256"],
                "token_endpoint_auth_methods_supported": ["none", "client_secret_post"],
            }
            | ({"registration_endpoint": f"{self.url}/register"} if self.registers else {})
            | self.metadata
        )

    def _authorize(self, query):
        self.asked.append(dict(query))
        self._codes[code := secrets.token_hex(8)] = query["code_challenge"]
        answer = {"error": "access_denied"} if self.denies else {"code": code}
        return RedirectResponse(f"{query['redirect_uri']}?{urlencode(answer | {'state': query['state']})}")

    async def _token(self, form):
        self.grants.append(grant := form["grant_type"])
        if form.get("client_id") != "registered" and form.get("client_secret") != CLIENT_SECRET:
            return JSONResponse({"error": "invalid_client"}, 401)
        if grant == "authorization_code":
            proof = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest())
            valid = self._codes.pop(form["code"], None) == proof.decode().rstrip("=")
        elif grant == "refresh_token":
            valid = form["refresh_token"] in self.refresh_tokens
            self.refresh_tokens.clear()  # Each works once, and using an old one ends the sign-in.
            await asyncio.sleep(0.1)  # Room for a second worker to try the same.
        else:
            valid = form["client_id"] == CLIENT_ID
        if not valid:
            return JSONResponse({"error": "invalid_grant"}, 400)
        access, refresh = secrets.token_hex(16), secrets.token_hex(16)
        self.access_tokens.add(access)
        tokens = {"access_token": access}
        if grant != "client_credentials":
            self.refresh_tokens.add(tokens.setdefault("refresh_token", refresh))
        self.issued += tokens.values()
        return JSONResponse(tokens | {"token_type": "Bearer", "expires_in": 3600})
