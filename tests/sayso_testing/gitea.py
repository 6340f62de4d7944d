"""A real Gitea on loopback. It is installed on first use into build/, and kept there."""

import os
import re
import shlex
import shutil
import subprocess
import uuid
from dataclasses import dataclass
from functools import cached_property

import httpx2
import pytest

from sayso.config import ConfigError
from sayso.tools.openapi.document import Document
from sayso_testing.installing import BUILD, installed
from sayso_testing.programs import find, free_port, require, unavailable
from sayso_testing.services import Service
from sayso_testing.tls import OUTSIDE_ENVIRON

VERSION = "1.25.5"
PASSWORD = "example-password"

# Whatever would reach beyond this machine is switched off.
_SETTINGS = """
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = {url}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
[security]
INSTALL_LOCK = true
[oauth2]
JWT_SIGNING_ALGORITHM = HS256
[cron.update_checker]
ENABLED = false
[actions]
ENABLED = false
[indexer]
ISSUE_INDEXER_TYPE = db
"""


@dataclass(frozen=True)
class User:
    login: str
    token: str


class Gitea(Service):
    """Tests share one, so each makes users and repositories of its own. `admin` may send `Sudo`."""

    def __init__(self):
        program = _program()
        require("git")
        super().__init__()
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        self.api_url = f"{self.url}/api/v1"
        # A copy, since the user that it runs as may have no way into the checkout.
        self._command = [shutil.copy(program, self.folder), "-w", self.folder, "-c", self.folder / "app.ini"]
        (self.folder / "app.ini").write_text(_SETTINGS.format(port=port, url=self.url))
        self._options = self._unprivileged()
        if user := self._options.get("user"):
            shutil.chown(self.folder / "app.ini", user)
        self._options["env"] = {"PATH": os.environ["PATH"], "HOME": str(self.folder)}
        self._run("migrate")
        account = f"--username boss --email boss@example.com --password {PASSWORD}"
        self._run(f"admin user create --admin --must-change-password=false {account}")

    def start(self):
        self._spawn([*self._command, "web"], **self._options)

    @cached_property
    def admin(self):
        return self._with_token("boss")

    def new_user(self, name="user"):
        """Its login is this name with a random ending, and its password is PASSWORD."""
        login = f"{name}-{uuid.uuid4().hex[:6]}"
        account = {"username": login, "email": f"{login}@example.com", "password": PASSWORD}
        self.api("POST", "/admin/users", json=account | {"must_change_password": False})
        return self._with_token(login)

    def new_repository(self, owner, name="example"):
        """Its path in the API."""
        self.api("POST", "/user/repos", owner, json={"name": name, "private": True})
        return f"/repos/{owner.login}/{name}"

    def api(self, method, path, user=None, **options):
        """The JSON that it answers to this user, or else to the admin."""
        headers = {"Authorization": f"token {(user or self.admin).token}"}
        response = httpx2.request(method, self.api_url + path, headers=headers, timeout=60, **options)
        assert response.is_success, response.text
        return response.json() if response.content else None

    @cached_property
    def document(self):
        """The path of its own API document, converted by the very command that Sayso's error gives."""
        require("npm")
        swagger = self.folder / "gitea.json"
        swagger.write_bytes(httpx2.get(f"{self.url}/swagger.v1.json", timeout=60).content)
        with pytest.raises(ConfigError) as refusal:
            Document(swagger, "openapi.gitea.spec")
        command, name = re.search(
            r"`(.+)`, and set spec to the new file, (\S+)\.$", str(refusal.value)
        ).groups()
        done = subprocess.run(shlex.split(command), capture_output=True, text=True, env=OUTSIDE_ENVIRON)
        if done.returncode:
            unavailable(f"`{command}` failed:\n{done.stderr[-2000:]}")
        return self.folder / name

    def _with_token(self, login):
        url, wanted = f"{self.api_url}/users/{login}/tokens", {"name": "tests", "scopes": ["all"]}
        response = httpx2.post(url, auth=(login, PASSWORD), json=wanted, timeout=60)
        return User(login, response.raise_for_status().json()["sha1"])

    def _run(self, words):
        command = [*self._command, *words.split()]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, **self._options)
        assert done.returncode == 0, done.stdout + done.stderr

    def _answers(self):
        try:
            return httpx2.get(f"{self.api_url}/version").is_success
        except httpx2.TransportError:
            return False


def _program():
    def install(folder):
        micromamba = find("micromamba") or unavailable("Gitea cannot be installed: micromamba is missing")
        source = ["--override-channels", "--channel", "conda-forge"]
        return [[micromamba, "create", "--yes", "--prefix", folder / "conda", *source, f"gitea={VERSION}"]]

    return installed(BUILD / "outside" / f"gitea-{VERSION}", install) / "conda" / "bin" / "gitea"
