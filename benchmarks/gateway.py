"""An allowed call through `sayso api`, beside the same call through `mcp-proxy`.

Both stand before the same MCP server on stdio, and are called by the same client over streamable HTTP.
`hook_rows` times an allowed action through `sayso hook`, beside a Python that does nothing.
"""

import itertools
import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, asynccontextmanager, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import httpx2
from anyio.from_thread import start_blocking_portal
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from benchmarks.environments import python_with
from benchmarks.report import Row, at_most, ms
from benchmarks.rig import REQUESTER, installed, until
from benchmarks.rounds import medians
from sayso.service import Service
from sayso_testing.programs import free_port

TARGET = 3
CALLS = 20
"""In a row, in each round."""

_SERVER = [sys.executable, str(Path(__file__).with_name("echo_server.py"))]
_SECTIONS = """
[mcp.bench]
command = {command}
reads = ["read"]

[[rules]]
tools = ["bench_write"]
action = "allow"

[limits]
token_rate = 1_000_000

[api]
listen = "127.0.0.1:{port}"
"""
_numbers = itertools.count()


def rows(quick: bool) -> list[Row]:
    proxy_port, api_port = free_port(), free_port()
    proxy = [python_with("mcp-proxy"), "-m", "mcp_proxy", "--host=127.0.0.1", f"--port={proxy_port}"]
    with installed(_SECTIONS.format(command=_SERVER, port=api_port)) as rig, ExitStack() as stack:
        environ = {"PATH": os.environ["PATH"], "SAYSO_CONFIG": str(rig.folder / "sayso.toml"), **rig.environ}
        environ["ANTHROPIC_API_KEY"] = "never used"
        for command in (
            [*proxy, "--log-level=WARNING", "--", *_SERVER],
            [sys.executable, "-m", "sayso_cli", "worker"],
            [sys.executable, "-m", "sayso_cli", "api"],
        ):
            stack.enter_context(_running(command, environ, rig.folder / "log"))
        gateway = Service(rig.core).gateway
        secret = gateway.create_token("bench", REQUESTER, actor="benchmark")
        [token] = gateway.tokens()
        until(
            lambda: any(tool.name == "bench_write" for tool in gateway.tools(token)), "the worker", every=0.1
        )
        through_proxy = stack.enter_context(_client(proxy_port, {}))
        through_sayso = stack.enter_context(_client(api_port, {"Authorization": f"Bearer {secret}"}))
        took = medians(
            {
                (name, tool): _timing(call, prefix + tool)
                for name, call, prefix in (("proxy", through_proxy, ""), ("sayso", through_sayso, "bench_"))
                for tool in ("read", "write")
            },
            3 if quick else 21,
        )
    return [
        row
        for tool in ("read", "write")
        for ours, theirs in [(took["sayso", tool], took["proxy", tool])]
        for row in (
            at_most(f"An allowed {tool} through Sayso", ms(ours), ours / theirs, "mcp-proxy", TARGET),
            Row("The same through mcp-proxy", ms(theirs)),
        )
    ]


def hook_rows(quick: bool) -> list[Row]:
    port = free_port()
    sections = f'[[rules]]\ntools = ["agent_action"]\naction = "allow"\n[api]\nlisten = "127.0.0.1:{port}"'
    event = {
        "hook_event_name": "PreToolUse",
        "tool_name": "Bash",
        "tool_input": {"command": "ls"},
        "cwd": "/",
    }
    with installed(sections) as rig, ExitStack() as stack:
        environ = {"PATH": os.environ["PATH"], "SAYSO_CONFIG": str(rig.folder / "sayso.toml"), **rig.environ}
        environ |= {"ANTHROPIC_API_KEY": "never used", "CLAUDE_CONFIG_DIR": str(rig.folder)}
        sayso = [sys.executable, "-m", "sayso_cli"]
        for name in ("worker", "api"):
            stack.enter_context(_running([*sayso, name], environ, rig.folder / "log"))
        secret = Service(rig.core).gateway.create_token("bench", REQUESTER, actor="benchmark")
        environ |= {"SAYSO_URL": f"http://127.0.0.1:{port}", "SAYSO_TOKEN": secret}
        run = partial(subprocess.run, env=environ, check=True, capture_output=True, text=True)
        run([*sayso, "hook", "claude-code", "--install"])
        [group] = json.loads((rig.folder / "settings.json").read_text())["hooks"]["PreToolUse"]

        def timed(command: list[str]) -> float:
            began = time.perf_counter()
            run(command, input=json.dumps(event))
            return (time.perf_counter() - began) * 1000

        until(lambda: _is_listening(port), "the API", every=0.1)
        timed(hook := ["sh", "-c", group["hooks"][0]["command"]])  # It waits for the worker to start.
        commands = {"hook": hook, "python": [sys.executable, "-c", "pass"]}
        took = medians({name: partial(timed, each) for name, each in commands.items()}, 3 if quick else 21)
    return [
        at_most("An allowed action", ms(took["hook"]), took["hook"] / took["python"], "a bare start", 5),
        Row("`python -c pass`", ms(took["python"])),
    ]


def _timing(call: Callable[..., Any], tool: str) -> Callable[[], float]:
    def trial() -> float:
        began = time.perf_counter()
        for _ in range(CALLS):
            text = f"call {next(_numbers)}"  # New each time, so that none is answered as a repeat.
            result = call(tool, {"text": text})
            assert text in result.content[0].text, result
        return (time.perf_counter() - began) * 1000 / CALLS

    return trial


@contextmanager
def _running(command: list[Any], environ: Mapping[str, str], log: Path) -> Iterator[None]:
    with (
        log.open("a") as output,
        subprocess.Popen(command, env=environ, stdout=output, stderr=output) as process,
    ):
        try:
            yield
        finally:
            process.terminate()


@contextmanager
def _client(port: int, headers: dict[str, str]) -> Iterator[Callable[..., Any]]:
    @asynccontextmanager
    async def connected() -> Any:
        async with (
            httpx2.AsyncClient(headers=headers, timeout=60, trust_env=False) as http,
            Client(streamable_http_client(f"http://127.0.0.1:{port}/mcp", http_client=http)) as client,
        ):
            await client.list_tools()
            yield client

    until(lambda: _is_listening(port), f"port {port} to open", every=0.1)
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(connected()) as client:
        yield lambda *call: portal.call(client.call_tool, *call)


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
