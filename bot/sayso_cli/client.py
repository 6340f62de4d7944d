"""Sayso's client: `call`, `ask` and `hook`, in one file that needs only Python's standard library.

Set SAYSO_URL and SAYSO_TOKEN, and run it as `python3 FILE ask "Deploy 1.2"`. `sayso client` prints it.
"""

# An agent starts this file before each action, so what a hook does not need is imported where it is used.
from __future__ import annotations

import atexit
import gc
import json
import os
import re
import shlex
import signal
import socket
import sys
import time
from contextlib import closing, contextmanager, suppress
from urllib.parse import SplitResult, unquote, urlsplit

TYPE_CHECKING = False
if TYPE_CHECKING:
    import argparse
    import http.client
    from collections.abc import Iterator
    from pathlib import Path
    from typing import Any

    Json = dict[str, Any]

FIRST_POLL_SECONDS = 2.0
"""Short, so that the job's log soon says if the call is held up."""
POLL_SECONDS = 30.0
"""The longest that one request waits, which is within what proxies allow."""
ANSWER_SECONDS = 15.0
"""How much longer than that the answer may take to arrive."""
RETRY_SECONDS = 1.0
CANCEL_SECONDS = 10.0
CHECK_SECONDS = 60.0
UNKEYED_PATIENCE = 120.0
"""A call with no key is sent again only this long, which is well within the API's memory of repeats."""
HOOK_PATIENCE = 10.0
"""A hook tries this long to hand its call over, since someone sits waiting at the agent."""
HOOK_MARGIN = 120
"""How much longer than the hook's own timeout its agent waits, so that the hook can take its card down."""

_TRY_AGAIN = (429, 500, 502, 503, 504)
_MAY_BE_STORED = " If the call was stored, it may yet run."


class BadSetUp(Exception):
    pass


class GaveUp(Exception):
    """Says why there is no outcome."""


class NotSent(OSError):
    """The request was not sent whole, so it made no call."""


class Refusal(Exception):
    def __init__(self, envelope: Json) -> None:
        self.envelope = envelope


# One call through the API, seen to its end


class Response:
    def __init__(self, status: int, text: str, retry_after: str = "") -> None:
        self.status, self.text, self.retry_after = status, text, retry_after


class Api:
    def __init__(self, url: str, token: str) -> None:
        self.url = url.rstrip("/")
        self._headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        self._address = urlsplit(self.url)
        self._proxy = _proxy_for(self._address)
        self._tls = None
        if self._address.scheme == "https":
            import ssl

            # One context for all requests: loading the certificates takes as long as three starts of Python.
            self._tls = ssl.create_default_context()

    @classmethod
    def from_environment(cls) -> Api:
        url, token = (os.environ.get(name, "").strip() for name in ("SAYSO_URL", "SAYSO_TOKEN"))
        if not (token and token.isascii() and token.isprintable()):
            raise BadSetUp("Set SAYSO_TOKEN to what `sayso token create` printed.")
        with suppress(ValueError):
            address = urlsplit(url)
            if address.scheme in ("http", "https") and address.hostname and address.port != 0:
                return cls(url, token)
        raise BadSetUp("Set SAYSO_URL to the address of `sayso api`, such as http://127.0.0.1:8800.")

    def request(self, method: str, path: str, seconds: float, body: Json | None, key: str | None) -> Response:
        """Raises OSError. It follows no redirect, which would take the token along."""
        from http.client import HTTPException

        data = None if body is None else json.dumps(body).encode()
        # A header is written as Latin-1, so this sends the key as UTF-8.
        headers = self._headers | ({"Idempotency-Key": key.encode().decode("latin-1")} if key else {})
        target, sent = f"{self._address.path}/{path}", False
        if self._proxy and not self._tls:
            target, headers = f"{self.url}/{path}", headers | _login_to(self._proxy)
        try:
            with closing(self._connection(seconds)) as connection:
                connection.request(method, target, data, headers)
                sent = True
                response = connection.getresponse()
                text = response.read().decode(errors="replace")
        except (OSError, HTTPException) as error:
            raise (OSError if sent else NotSent)(str(error) or type(error).__name__) from None
        return Response(response.status, text, response.getheader("Retry-After", ""))

    def _connection(self, seconds: float) -> http.client.HTTPConnection:
        import http.client

        host = (self._proxy or self._address).netloc.rpartition("@")[2]
        if not self._tls:
            return http.client.HTTPConnection(host, timeout=seconds)
        connection = http.client.HTTPSConnection(host, timeout=seconds, context=self._tls)
        if self._proxy:
            connection.set_tunnel(self._address.netloc, headers=_login_to(self._proxy))
        return connection


def _proxy_for(address: SplitResult) -> SplitResult | None:
    """The one that `https_proxy` or `http_proxy` names, unless `no_proxy` rules it out."""
    if f"{address.scheme}_proxy" not in map(str.lower, os.environ):
        return None
    from urllib.request import getproxies, proxy_bypass

    if not (proxy := getproxies().get(address.scheme)) or proxy_bypass(address.netloc):
        return None
    return urlsplit(proxy if "://" in proxy else f"//{proxy}")


def _login_to(proxy: SplitResult) -> dict[str, str]:
    from base64 import b64encode

    login = b64encode(unquote(f"{proxy.username}:{proxy.password or ''}").encode()).decode()
    return {"Proxy-Authorization": f"Basic {login}"} if proxy.username else {}


def see_through(
    api: Api, tool: str, arguments: object, key: str | None, timeout: float, patience: float | None = None
) -> Json:
    """The call's envelope. If there is none in time, the call is cancelled, so that it cannot run later.

    `patience` is how long to try to hand the call over, if not for the whole timeout.
    """
    started, id = time.monotonic(), None
    deadline = started + timeout
    body = {"tool": tool, "arguments": arguments}
    handed_over_by = min(deadline, started + (patience or (timeout if key else UNKEYED_PATIENCE)))
    try:
        # It does not wait: until its id is known, the call cannot be cancelled.
        answer = _send(api, "POST", "v1/calls?wait=0", handed_over_by, body, key)
        id = answer["id"]
        if answer.get("repeat"):
            _say(f"This repeats {id}, so no new call was made.")
        if answer["status"] == "pending":
            _say(f"Waiting for {id}.")
        told, poll = None, FIRST_POLL_SECONDS
        while answer["status"] == "pending":
            if (reason := answer.get("reason")) and reason != told:
                _say(reason)
            if (left := deadline - time.monotonic()) <= 0:
                raise GaveUp(f"It had no outcome after {timeout:g} s.")
            answer = _send(api, "GET", f"v1/calls/{id}?wait={min(left, poll):.3f}", deadline)
            told, poll = reason, POLL_SECONDS
    except Refusal as refusal:
        return _give_up(api, id, refusal.envelope["error"]["message"]) if id else refusal.envelope
    except (GaveUp, KeyboardInterrupt) as error:
        return _give_up(api, id, str(error) or "The command was interrupted.")
    return dict(answer["outcome"])


def _give_up(api: Api, id: str | None, why: str) -> Json:
    if id:
        with suppress(GaveUp, Refusal):
            answer = _send(api, "DELETE", f"v1/calls/{id}", time.monotonic() + CANCEL_SECONDS)
            if answer["status"] == "done":
                _say(why)
                return dict(answer["outcome"])
    doubt = f" {id} could not be cancelled, and may yet run." if id else _MAY_BE_STORED
    return {"ok": False, "error": {"code": "outcome_unknown", "message": why + doubt}}


def _send(
    api: Api, method: str, path: str, deadline: float, body: Json | None = None, key: str | None = None
) -> Json:
    """Tries until the deadline, which rides out a restart. Raises GaveUp or Refusal."""
    told = in_doubt = False
    while True:
        left = max(deadline - time.monotonic(), 0)
        try:
            response = api.request(method, path, min(left, POLL_SECONDS) + ANSWER_SECONDS, body, key)
        except OSError as error:
            trouble, pause = _unreachable(api, error), RETRY_SECONDS
            in_doubt |= not isinstance(error, NotSent)
        else:
            after = response.retry_after
            pause = max(RETRY_SECONDS, int(after) if after.isdecimal() else 0)
            # A 429 made no call, so it is safe to report. After a 5xx, the call may have been stored.
            if response.status not in _TRY_AGAIN or (response.status == 429 and pause > left):
                return _answer_in(response, in_doubt)
            in_doubt |= response.status != 429
            trouble = f"The API answered {response.status}: {response.text[:200].strip()}"
        if pause > left:
            raise GaveUp(trouble)
        if not told:
            _say(f"{trouble} Trying again.")
            told = True
        time.sleep(pause)


def _unreachable(api: Api, error: Exception) -> str:
    return f"{api.url} cannot be reached: {str(error).rstrip('.')}."


def _answer_in(response: Response, in_doubt: bool) -> Json:
    """`in_doubt` says that an earlier try may have been stored, which a refusal of this one does not undo."""
    with suppress(ValueError):
        match response.status, json.loads(response.text):
            case 200, {"id": str(), "status": "done", "outcome": {"ok": bool()}} as answer:
                return dict(answer)
            case 202, {"id": str(), "status": "pending"} as answer:
                return dict(answer)
            case _, {"ok": False, "error": {"message": str(message)}} as envelope:
                raise GaveUp(message) if in_doubt else Refusal(dict(envelope))
    raise GaveUp(f"The answer, with status {response.status}, is not Sayso's. Check SAYSO_URL.")


def _say(text: str) -> None:
    print(text, file=sys.stderr)


def _new_key() -> str:
    """For a caller that acts on each approval, and so must never be handed an earlier one."""
    return os.urandom(16).hex()


# `call` and `ask`


def call(words: list[str]) -> int:
    """Call a tool through the API, and wait for the outcome.

    It prints the outcome as JSON, and exits 0 only if every write ran as it was asked.
    """
    parser = parser_for("call")
    given = parser.parse_intermixed_args(words)
    try:
        arguments = json.loads(sys.stdin.read() if given.json == "-" else given.json)
    except (ValueError, RecursionError) as error:
        parser.error(f"argument JSON: it is not valid JSON: {error}.")
    return _call_and_print(given.tool, arguments, given.key, given.timeout)


def ask(words: list[str]) -> int:
    """Ask for approval through the API, and exit 0 only if it is given."""
    given = parser_for("ask").parse_args(words)
    return _call_and_print("request_approval", {"text": given.text}, given.key or _new_key(), given.timeout)


def _call_and_print(tool: str, arguments: object, key: str | None, timeout: float) -> int:
    key = key and key.strip()
    if key and not key.isprintable():
        raise BadSetUp("--key must be one line of printable text.")
    envelope = see_through(Api.from_environment(), tool, arguments, key, timeout)
    print(json.dumps(envelope))
    return exit_status(envelope)


def exit_status(envelope: Json) -> int:
    """0 only if every write ran as it was asked. Where the envelope is `ok` all the same, stderr says why."""
    if envelope.get("ok") is not True:
        return 1
    if "edited" in envelope:
        _say("It ran with other arguments, because a person edited it.")
        return 1
    if (writes := envelope.get("writes")) and writes["ending"] != "done":
        counts = ", ".join(f"{number} {outcome}" for outcome, number in writes["counts"].items())
        _say(f"Not every write ran as it was asked: {counts}.")
        return 1
    return 0


# `hook`

BLOCK = 2
"""The only exit status that stops an action. An agent also wants a reason on stderr."""
_UNREADABLE = "The hook's input is not a PreToolUse event."
_PROBE, _FIRED = "echo Sayso is checking its hook", "The agent has run Sayso's hook."
"""The command that `--check` has the agent try, and the hook's refusal of it."""
_STOPPED = "Sayso stopped this action."
_WRAPPER = f" || {{ echo '{_STOPPED}' >&2; exit {BLOCK}; }}"
"""Ends the installed command, so that a hook which is missing or is killed blocks too."""
_LAUNCHER = (
    "import sys; from importlib.machinery import SourceFileLoader; "
    'exec(SourceFileLoader("__main__", sys.argv.pop(1)).get_code("__main__")); '
    f"sys.exit({BLOCK})"
)
"""Runs a file as `python FILE` does, but keeps it compiled, which saves as long as Python takes to start.

This file exits by itself. One that a failed `sayso client > FILE` has left empty or short must not allow."""
_SETTINGS = {
    "claude-code": ("CLAUDE_CONFIG_DIR", ".claude", "settings.json"),
    "codex": ("CODEX_HOME", ".codex", "hooks.json"),
}
"""For each agent: the variable that names its folder, the usual folder, and the file that has its hooks."""

# Only what means the same to every shell: plain characters, and quotes in which nothing is expanded.
_LITERAL = re.compile(r"""(?:[A-Za-z0-9_@%+:,./ \t-]|(?<=[^ \t'"])=|'[^']*'|"[^"$`\\!]*")*""")
_LONGEST_SPLIT = 10_000


def hook(words: list[str]) -> int:
    """Put a coding agent's actions through Sayso's rules.

    The agent runs this before each action. Any failure stops the action.
    """
    given = parser_for("hook").parse_args(words)
    if given.install:
        return install(given.agent, given.timeout)
    if given.check:
        return check(given.agent)
    return judge(given.agent, given.timeout)


def judge(agent: str, timeout: float) -> int:
    try:
        return _judge(agent, timeout)
    except (Exception, KeyboardInterrupt) as error:
        _say(str(error) if isinstance(error, BadSetUp) else f"Sayso's hook failed: {error!r}")
        return BLOCK


def _judge(agent: str, timeout: float) -> int:
    action = action_in(agent, sys.stdin.buffer.read())
    if action.get("command") == _PROBE:
        raise BadSetUp(_FIRED)
    # Not the agent's id for the action: if that came twice, one approval would run the command twice.
    envelope = see_through(Api.from_environment(), "agent_action", action, _new_key(), timeout, HOOK_PATIENCE)
    match envelope:
        case {"ok": True, "result": {"decision": "allowed" | "approved" as decision}}:
            # Silence leaves the agent's own prompts in place. Codex takes a bare "allow" for a failure.
            if decision == "approved" and agent == "claude-code":
                allow = {"permissionDecision": "allow", "permissionDecisionReason": "Approved in Slack."}
                print(json.dumps({"hookSpecificOutput": {"hookEventName": "PreToolUse", **allow}}))
            return 0
        case {"error": {"code": "outcome_unknown", "message": message}}:
            _say(f"Sayso gave no answer, so this action does not run. {message.removesuffix(_MAY_BE_STORED)}")
        case {"error": {"code": code, "message": message}}:
            _say(f"Sayso did not allow this action ({code}): {message}")
        case _:
            _say("Sayso's answer is not one that this hook knows, so this action does not run.")
    return BLOCK


def action_in(agent: str, event: bytes) -> Json:
    """The arguments of `agent_action`."""
    with suppress(ValueError, RecursionError):
        match json.loads(event):
            case {
                "hook_event_name": "PreToolUse",
                "tool_name": str(tool),
                "tool_input": dict(given),
                "cwd": str(cwd),
            }:
                action = {
                    "agent": agent,
                    "tool": tool,
                    "input": given,
                    "cwd": cwd,
                    "host": socket.gethostname(),
                }
                if tool != "Bash":
                    return action
                if isinstance(command := given.get("command"), str):
                    return action | {"command": command, "words": words_of(command)}
    raise BadSetUp(_UNREADABLE)


def words_of(command: str) -> list[str]:
    """Empty unless it is one simple command, with no expansion, redirection or assignment."""
    command = command.strip(" \t\n")
    if len(command) > _LONGEST_SPLIT or not _LITERAL.fullmatch(command):
        return []
    words = shlex.split(command)
    return [] if words and "=" in words[0] else words


def install(agent: str, timeout: float) -> int:
    from pathlib import Path

    path = _settings_path(agent)
    settings = _read_settings(path)
    # With -I and -S, nothing in the project's folder or in PYTHONPATH can stand in for a module.
    python = [sys.executable, "-I", "-S", "-c", _LAUNCHER]
    command = [*python, str(Path(__file__).absolute()), "judge", agent, f"{timeout:g}"]
    entry = {
        "type": "command",
        "command": shlex.join(command) + _WRAPPER,
        "timeout": int(timeout) + HOOK_MARGIN,
        "onFailure": "block",
    }
    if installed := _entry_in(settings):
        installed.update(entry)
    else:
        settings.setdefault("hooks", {}).setdefault("PreToolUse", []).append({"hooks": [entry]})
    try:
        _replace(path.resolve(), json.dumps(settings, indent=2, ensure_ascii=False) + "\n")
    except (OSError, UnicodeError) as error:
        raise BadSetUp(f"Nothing was changed. {path} cannot be written: {error}") from None
    print(f"The hook is in {path}. Start the agent with SAYSO_URL and SAYSO_TOKEN set.")
    if agent == "codex":
        print("Codex skips the hook until you trust it: type /hooks there.")
    print(f"Then run `sayso hook {agent} --check`.")
    return 0


def _settings_path(agent: str) -> Path:
    from pathlib import Path

    variable, folder, name = _SETTINGS[agent]
    return Path(os.environ.get(variable) or Path.home() / folder) / name


def _read_settings(path: Path) -> Json:
    try:
        settings: Json = json.loads(path.read_bytes().strip() or b"{}")
        groups = settings.get("hooks", {}).get("PreToolUse", [])
        if not isinstance(groups, list):
            raise TypeError
        _entry_in(settings)
    except FileNotFoundError:
        return {}
    except (OSError, ValueError) as error:
        raise BadSetUp(f"Nothing was changed. {path} cannot be read: {error}") from None
    except (AttributeError, TypeError):
        raise BadSetUp(f"Nothing was changed. The hooks in {path} are not laid out as usual.") from None
    return settings


def _entry_in(settings: Json) -> Json | None:
    """Sayso's entry, unless a matcher narrows it to some tools."""
    groups = settings.get("hooks", {}).get("PreToolUse", [])
    entries = (entry for group in groups if not group.get("matcher") for entry in group.get("hooks", []))
    return next((entry for entry in entries if entry.get("command", "").endswith(_WRAPPER)), None)


def _replace(path: Path, text: str) -> None:
    """In one step, so that a full disk loses nothing. Settings may hold secrets, so the mode is kept."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"{path.name}.{_new_key()}")
    try:
        draft.touch(0o600)
        draft.write_text(text, "utf-8")
        if path.exists():
            draft.chmod(path.stat().st_mode)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def check(agent: str) -> int:
    try:
        for finding in _findings(agent):
            print(finding)
    except GaveUp as problem:
        _say(str(problem))
        return 1
    return 0


def _findings(agent: str) -> Iterator[str]:
    """Raises GaveUp at the first thing that is wrong. It makes no call, so nobody is asked."""
    import subprocess

    settings = _read_settings(path := _settings_path(agent))
    entry, again = _entry_in(settings), f"Run `sayso hook {agent} --install`."
    if not entry or entry.get("onFailure") != "block" or entry.get("async"):
        raise GaveUp(f"{path} has no hook of Sayso's that blocks every action. {again}")
    tried = subprocess.run(entry["command"], shell=True, input="", capture_output=True, text=True)
    if tried.returncode != BLOCK or _UNREADABLE not in tried.stderr:
        raise GaveUp(f"The hook in {path} does not start. {again}\n{tried.stderr.strip()}")
    yield f"The hook in {path} starts, and blocks when it fails."
    if agent == "codex":
        if codex_listing(entry["command"]).get("trustStatus") not in ("trusted", "managed"):
            raise GaveUp("Codex skips the hook, because it is not trusted or is off. Type /hooks there.")
        yield "Codex trusts the hook."
    if _FIRED not in try_agent(agent):
        raise GaveUp(f"In this folder, {agent} skips the hook. Look for a setting such as disableAllHooks.")
    yield f"In this folder, {agent} runs the hook and obeys it."
    api = Api.from_environment()
    try:
        response = api.request("GET", "v1/tools", ANSWER_SECONDS, None, None)
    except OSError as error:
        raise GaveUp(_unreachable(api, error)) from None
    if response.status != 200:
        raise GaveUp(f"The API answered {response.status}: {response.text[:200].strip()}")
    if not re.search(r'"name": ?"agent_action"', response.text):
        raise GaveUp("This token may not call agent_action, so every action would be stopped.")
    yield f"{api.url} accepts the token."


def try_agent(agent: str) -> str:
    """Run the agent against a stand-in model that asks for one `echo`. Returns what the model was sent."""
    import subprocess
    import threading
    from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

    results = []

    class Model(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers["Content-Length"])).decode()
            if has_result := re.search(r'"type": ?"(tool_result|function_call_output)"', body):
                results.append(body)
            self.send_response_only(200)
            self.send_header("Content-Type", "text/event-stream")
            self.end_headers()
            self.wfile.write(model_reply(self.path, None if has_result else _PROBE))

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Model) as model:
        threading.Thread(target=model.serve_forever, daemon=True).start()
        command = _command_for(agent, f"http://127.0.0.1:{model.server_port}")
        environ = os.environ | dict.fromkeys(("no_proxy", "NO_PROXY"), "127.0.0.1")
        try:
            ran = subprocess.run(command, env=environ, input=b"", capture_output=True, timeout=CHECK_SECONDS)
        except (OSError, subprocess.TimeoutExpired) as error:
            raise GaveUp(f"{agent} cannot be tried: {error}") from None
        finally:
            model.shutdown()
    if not results:
        raise GaveUp(f"{agent} tried no command: {(ran.stdout + ran.stderr).decode(errors='replace')[-500:]}")
    return results[0]


def _command_for(agent: str, url: str) -> list[str]:
    """One turn with the model at `url`, whichever the person's settings name. No session is kept."""
    if agent == "codex":
        provider = f'model_providers.check={{name="check", base_url="{url}/v1", wire_api="responses"}}'
        model = ["-c", provider, "-c", "model_provider=check", "-m", "check"]
        return ["codex", "exec", "--ephemeral", "--skip-git-repo-check", *model, "Go."]
    clouds = {f"CLAUDE_CODE_USE_{cloud}": "" for cloud in ("BEDROCK", "VERTEX", "FOUNDRY")}
    settings = json.dumps({"env": {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_AUTH_TOKEN": "check", **clouds}})
    return ["claude", "-p", "Go.", "--no-session-persistence", "--strict-mcp-config", "--settings", settings]


def model_reply(path: str, command: str | None) -> bytes:
    """A model's stream, in the protocol that the path names. It asks for the command, or ends its turn."""
    events = _openai_events(command) if "responses" in path else _anthropic_events(command)
    lines = (f"event: {kind}\ndata: {json.dumps({'type': kind, **event})}\n\n" for kind, event in events)
    return "".join(lines).encode()


def _anthropic_events(command: str | None) -> Iterator[tuple[str, Json]]:
    usage = {"input_tokens": 1, "output_tokens": 1}
    block: Json = {"type": "text", "text": ""}
    delta = {"type": "text_delta", "text": "Finished."}
    if command:
        block = {"type": "tool_use", "id": "toolu_1", "name": "Bash", "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps({"command": command})}
    message = {"id": f"msg_{block['type']}", "type": "message", "role": "assistant", "model": "stand-in"}
    yield "message_start", {"message": message | {"content": [], "usage": usage}}
    yield "content_block_start", {"index": 0, "content_block": block}
    yield "content_block_delta", {"index": 0, "delta": delta}
    yield "content_block_stop", {"index": 0}
    yield "message_delta", {"delta": {"stop_reason": "tool_use" if command else "end_turn"}, "usage": usage}
    yield "message_stop", {}


def _openai_events(command: str | None) -> Iterator[tuple[str, Json]]:
    item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Finished."}]}
    if command:
        arguments = json.dumps({"cmd": command, "login": False})
        item = {"type": "function_call", "call_id": "call_1", "name": "exec_command", "arguments": arguments}
    yield "response.created", {"response": {"id": "resp_1"}}
    yield "response.output_item.done", {"item": item}
    yield "response.completed", {"response": {"id": "resp_1"}}


def codex_listing(command: str) -> Json:
    """What Codex itself says of the hook with this command. Empty if it is not listed, or is off."""
    import subprocess
    import threading

    requests = [
        {"id": 1, "method": "initialize", "params": {"clientInfo": {"name": "sayso", "version": "1"}}},
        {"method": "initialized"},
        {"id": 2, "method": "hooks/list", "params": {}},
    ]
    try:
        pipe = subprocess.PIPE
        codex = subprocess.Popen(
            ["codex", "app-server"], stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, text=True
        )
    except OSError as error:
        raise GaveUp(f"Codex cannot be asked whether it trusts the hook: {error}") from None
    watchdog = threading.Timer(POLL_SECONDS, codex.terminate)
    watchdog.start()
    with codex, suppress(OSError, ValueError, LookupError, StopIteration):
        assert codex.stdin
        assert codex.stdout
        try:
            print(*map(json.dumps, requests), sep="\n", file=codex.stdin, flush=True)
            answer = next(each for each in map(json.loads, codex.stdout) if each.get("id") == 2)
        finally:
            watchdog.cancel()
            codex.terminate()
        listed = (each for folder in answer["result"]["data"] for each in folder["hooks"])
        return next((each for each in listed if each.get("command") == command and each["enabled"]), {})
    raise GaveUp("Codex did not say whether it trusts the hook. Type /hooks there to see.")


# The command line


def client(words: list[str]) -> int:
    """Print one file that has call, ask and hook, and needs only Python."""
    from pathlib import Path

    parser_for("client").parse_args(words)
    print(Path(__file__).read_text("utf-8"), end="")
    return 0


COMMANDS = {command.__name__: command for command in (call, ask, hook, client)}


def parser_for(name: str) -> argparse.ArgumentParser:
    import argparse

    if name == "client":
        return argparse.ArgumentParser("sayso client", description=client.__doc__)

    class Help(argparse.Action):
        """Exit 0 means "go ahead" here, and text from a variable may happen to be `-h`."""

        def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
            parser.print_help()
            parser.exit(2)

    parser = argparse.ArgumentParser(
        f"sayso {name}",
        description=COMMANDS[name].__doc__,
        epilog="It needs only SAYSO_URL and SAYSO_TOKEN.",
        add_help=False,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("-h", "--help", action=Help, nargs=0, help="Show this, and exit 2.")
    if name == "call":
        add("tool", metavar="TOOL", help="The tool's name.")
        add("json", metavar="JSON", nargs="?", default="{}", help="Its arguments; - reads stdin.")
    elif name == "ask":
        add("text", metavar="TEXT", type=_not_blank, help="What you are about to do.")
    else:
        add("agent", metavar="AGENT", choices=_SETTINGS, help=f"Either {' or '.join(_SETTINGS)}.")
        mode = parser.add_mutually_exclusive_group()
        mode.add_argument("--install", action="store_true", help="Add the hook to the agent's settings.")
        mode.add_argument("--check", action="store_true", help="Try the hook in the agent, and the token.")
    if name != "hook":
        add("--key", metavar="KEY", type=_not_blank, help="The same key starts nothing twice.")
    add("--timeout", type=_seconds, default=3600, metavar="SECONDS", help="Cancel and fail after this long.")
    return parser


def _seconds(text: str) -> float:
    import argparse

    with suppress(ValueError):
        if 0 <= (seconds := float(text)) < float("inf"):
            return seconds
    raise argparse.ArgumentTypeError("give a number of seconds, such as 600.")


def _not_blank(text: str) -> str:
    import argparse

    if not text.strip():
        raise argparse.ArgumentTypeError("it is empty. Give it some text.")
    return text


@contextmanager
def _interrupted_by_sigterm() -> Iterator[None]:
    """That is how a CI system stops a job, and an agent its hook."""
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


def main(words: list[str]) -> int:
    try:
        with _interrupted_by_sigterm():
            match words:
                case ["judge", agent, timeout]:  # What `hook --install` writes. It needs no parser.
                    return judge(agent, float(timeout))
                case [name, *rest] if name in COMMANDS:
                    return COMMANDS[name](rest)
        raise BadSetUp("Give one of these commands: call, ask or hook.")
    except BadSetUp as error:
        _say(str(error))
        return 2


if __name__ == "__main__":
    # In a life this short, the search for garbage takes a sixth of the time, most of it on the way out.
    gc.disable()
    atexit.register(gc.freeze)
    if os.environ.get("SAYSO_URL", "").startswith("http:"):
        sys.modules["ssl"] = None  # type: ignore[assignment]  # Or http.client would load it in vain.
    sys.exit(main(sys.argv[1:]))
