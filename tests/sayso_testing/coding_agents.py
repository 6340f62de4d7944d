"""The real Claude Code and Codex, with a temporary home and a stand-in model that asks for one command."""

import json
import os
import platform
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from sayso_cli import client
from sayso_testing.installing import BUILD, installed
from sayso_testing.manual import Page
from sayso_testing.programs import require, unavailable

CLAUDE_CODE, CODEX = "2.1.358", "0.177.4"
RECIPE = Page("how-to/gate-a-coding-agent.md").block("[api]").removeprefix("[api]\n")
"""The manual's rules, to follow an `[api]` section."""

# Whatever would reach beyond this machine is switched off.
_CLAUDE_SWITCHES = ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_AUTOUPDATER", "DISABLE_TELEMETRY")
_CODEX_SETTINGS = """
model = "stand-in"
model_provider = "stand-in"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
features = {{ plugins = false, apps = false, shell_snapshot = false }}
otel = {{ exporter = "none", metrics_exporter = "none" }}

[model_providers.stand-in]
name = "stand-in"
base_url = "{url}/v1"
env_key = "MADE_UP_KEY"
wire_api = "responses"
"""


def programs():
    """The folders that hold `claude` and `codex`."""
    require("npm")
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        unavailable("The coding agents are run only on Linux for x86-64")
    packages = [f"@anthropic-ai/claude-code@{CLAUDE_CODE}", f"@openai/codex@{CODEX}"]
    folder = installed(
        BUILD / "outside" / f"claude-code-{CLAUDE_CODE}-codex-{CODEX}",
        lambda folder: [["npm", "install", "--prefix", folder, "--ignore-scripts", "--no-audit", *packages]],
    )
    found = ("@anthropic-ai/claude-code-linux-x64/claude", "@openai/codex-linux-x64/vendor/*/*/codex")
    return [str(next((folder / "node_modules").glob(each)).parent) for each in found]


class StandInModel(ThreadingHTTPServer):
    """It asks for `command`, and ends its turn once it has a result. `results` has how each began."""

    def __init__(self, command):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.command, self.results = command, []
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        command = self.server.command
        if result := re.search(r'"type": ?"(tool_result|function_call_output)".{,2000}', body):
            self.server.results.append(result[0])
            command = None
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        self.wfile.write(client.model_reply(self.path, command))

    def log_message(self, *_):
        pass


class CodingAgent:
    """Its own permissions let the command through, so only the hook can stop it."""

    COMMAND = "echo ran >> made"

    def __init__(self, name, folder, model, url, token):
        self.name, self.model = name, model
        self.home, self.project, self.client = folder / "home", folder / "project", folder / "sayso.py"
        self.project.mkdir()
        (self.home / ".codex").mkdir(parents=True)
        (self.home / ".codex/config.toml").write_text(_CODEX_SETTINGS.format(url=model.url))
        self.client.write_bytes(Path(client.__file__).read_bytes())
        self.environ = {
            "PATH": os.pathsep.join([*programs(), os.defpath]),
            "HOME": str(self.home),
            "SAYSO_URL": url,
            "SAYSO_TOKEN": token,
            "ANTHROPIC_BASE_URL": model.url,
            "ANTHROPIC_API_KEY": "made-up",
            "MADE_UP_KEY": "made-up",
            **dict.fromkeys(_CLAUDE_SWITCHES, "1"),
        }

    def hook(self, *options):
        return self._run(sys.executable, self.client, "hook", self.name, *options)

    def trust(self, monkeypatch):
        """What `/hooks` does in Codex."""
        if self.name != "codex":
            return
        [group] = json.loads((self.home / ".codex/hooks.json").read_text())["hooks"]["PreToolUse"]
        with monkeypatch.context() as patch:
            patch.chdir(self.project)
            popen = subprocess.Popen
            patch.setattr(subprocess, "Popen", lambda *words, **how: popen(*words, env=self.environ, **how))
            listed = client.codex_listing(group["hooks"][0]["command"])
        with (self.home / ".codex/config.toml").open("a") as settings:
            settings.write(f'[hooks.state."{listed["key"]}"]\ntrusted_hash = "{listed["currentHash"]}"\n')

    def work(self, *, permitted=True):
        """Returns what the model was sent after it had asked for the command."""
        if self.name == "codex":
            done = self._run("codex", "exec", "--skip-git-repo-check", "-s", "danger-full-access", "Go.")
        else:
            permission = ["--allowedTools", "Bash"] if permitted else []
            done = self._run("claude", "-p", "Go.", "--permission-mode", "default", *permission)
        assert self.model.results, done
        return self.model.results.pop()

    @property
    def times_run(self):
        made = self.project / "made"
        return len(made.read_text().split()) if made.exists() else 0

    def _run(self, *command):
        options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "timeout": 90}
        return subprocess.run(command, cwd=self.project, env=self.environ, **options)
