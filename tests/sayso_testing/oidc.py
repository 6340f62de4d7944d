"""A real authorization server on loopback: npm's oidc-provider, installed on first use into build/."""

import httpx2

from sayso_testing.installing import BUILD, installed
from sayso_testing.programs import find, free_port, require
from sayso_testing.services import Service

VERSION = "9.16.1"

# Using a refresh token twice ends the whole sign-in. /me says whose a token is.
# The accounts "cat", "cat-2" and "cat-unverified" all have the email cat@example.com.
_PROGRAM = """
const { default: Provider } = await import(process.argv[2]);
const port = Number(process.argv[3]);
const provider = new Provider(`http://127.0.0.1:${port}`, {
  features: { registration: { enabled: true }, revocation: { enabled: true } },
  rotateRefreshToken: true,
  claims: { openid: ["sub"], email: ["email", "email_verified"] },
  findAccount: (_, sub) => ({
    accountId: sub,
    claims: () => ({
      sub, email: `${sub.split("-")[0]}@example.com`, email_verified: !sub.endsWith("unverified"),
    }),
  }),
});
const seen = { refreshes: 0, tokens: [] };
const accessTokens = [];
provider.on("access_token.saved", (token) => accessTokens.push(token));
provider.on("grant.success", (ctx) => {
  seen.refreshes += ctx.oidc.params.grant_type === "refresh_token";
  seen.tokens.push(ctx.body.access_token, ctx.body.refresh_token);
});
provider.use(async (ctx, next) => {
  if (ctx.path === "/test/expire") await Promise.all(accessTokens.splice(0).map((each) => each.destroy()));
  if (ctx.path.startsWith("/test/")) ctx.body = seen;
  else await next();
});
provider.listen(port, "127.0.0.1");
"""


class OidcProvider(Service):
    def __init__(self):
        require("npm")

        def install(folder):
            return [["npm", "install", "--prefix", folder, "--ignore-scripts", f"oidc-provider@{VERSION}"]]

        folder = installed(BUILD / "outside" / f"oidc-provider-{VERSION}", install)
        super().__init__()
        self._library = folder / "node_modules/oidc-provider/lib/index.js"
        self._port = free_port()
        self.url = f"http://127.0.0.1:{self._port}"

    def start(self):
        (self.folder / "server.mjs").write_text(_PROGRAM)
        self._spawn([find("node"), "server.mjs", self._library, str(self._port)])

    def consent(self, link, login):
        """Sign in as a browser would, and return the address at which it ends."""
        with httpx2.Client(base_url=self.url) as browser:
            forms = [{"prompt": "login", "login": login, "password": "any"}, {"prompt": "consent"}]
            while link.startswith(("/", self.url)):
                answer = (
                    browser.post(link, data=forms.pop(0)) if "/interaction/" in link else browser.get(link)
                )
                link = answer.headers["location"]
        return link

    @property
    def seen(self):
        """How many refreshes have succeeded, and every token issued."""
        return httpx2.get(f"{self.url}/test/seen").json()

    def expire_access_tokens(self):
        httpx2.get(f"{self.url}/test/expire")

    def accepts(self, access_token):
        return httpx2.get(f"{self.url}/me", headers={"Authorization": f"Bearer {access_token}"}).is_success

    def _answers(self):
        try:
            return bool(self.seen)
        except httpx2.TransportError:
            return False
