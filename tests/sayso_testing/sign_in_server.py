"""A service at which each person signs in. It has one write, and notes whose account made each."""

import contextlib
import secrets

import httpx2
from starlette.requests import Request
from starlette.responses import JSONResponse

from sayso_testing.asgi import serving
from sayso_testing.oauth_server import OAuthServer

ENVIRON = {"SAYSO_OAUTH_KEY": "an example key, of over 32 characters"}


class SignInServer(OAuthServer):
    """Its tokens last until they are taken out of `accounts`, and cannot be refreshed."""

    def __init__(self):
        super().__init__()
        self.accounts = {}
        """By token."""
        self.saved = []
        self._login = None

    @classmethod
    @contextlib.contextmanager
    def running(cls):
        with serving((server := cls()).app), httpx2.Client(trust_env=False) as server._browser:
            yield server

    @property
    def service(self):
        return f"http.{self.url.removeprefix('http://')}"

    @property
    def toml(self):
        return f"""
            [http.save]
            description = "Save something, as the person who asks."
            method = "POST"
            url = "{self.url}/save"
            scope = "write"
            oauth = {{ per_person = true, issuer = "{self.url}" }}
            """

    def consent(self, link, login):
        """Returns the address at which the browser ends."""
        self._login = login
        return self._browser.get(link).headers["location"]

    def app(self, url):
        self.url = url

        async def app(scope, receive, send):
            if scope["type"] == "http":
                await (await self._answer(Request(scope, receive)))(scope, receive, send)

        return app

    async def _answer(self, request):
        if request.url.path != "/save":
            return await super()._answer(request)
        if account := self.accounts.get(request.headers.get("authorization", "").removeprefix("Bearer ")):
            self.saved.append(account)
        return JSONResponse({}, 200 if account else 401)

    async def _token(self, form):
        if not self._codes.pop(form.get("code"), None):
            return JSONResponse({"error": "invalid_grant"}, 400)
        self.accounts[token := secrets.token_hex(16)] = self._login
        return JSONResponse({"access_token": token, "token_type": "Bearer"})
