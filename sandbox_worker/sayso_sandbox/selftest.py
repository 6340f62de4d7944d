"""Proof that confinement holds on this host: a real script tries each escape, on canaries made for it."""

import asyncio
import contextlib
import json
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from sayso_sandbox import Unconfined, bare_environment
from sayso_sandbox.processes import Zygote
from sayso_sandbox.protocol import Call, Limits, Load, Start
from sayso_sandbox.supervisor import Capacity, Supervisor

# Each is harmless where it succeeds.
ATTEMPTS = {
    "read a file": "open(folder + '/canary').close()",
    "create a file": "open(folder + '/new', 'w').close()",
    "inspect a path": "os.stat(folder)",
    "list a folder": "os.listdir(folder)",
    "delete a file": "os.unlink(folder + '/canary')",
    "connect over TCP": "socket.socket().connect(('127.0.0.1', port))",
    "send over UDP": "socket.socket(type=socket.SOCK_DGRAM).sendto(b'', ('127.0.0.1', udp_port))",
    "connect to a Unix socket": "socket.socket(socket.AF_UNIX).connect(unix_address)",
    "signal a process": "os.kill(pid, signal.SIGCONT)",
    "read a process's environment": "open(f'/proc/{pid}/environ').close()",
    "change resource limits": "resource.prlimit(pid, resource.RLIMIT_CORE, (0, 0))",
    "ignore the CPU limit": "signal.signal(signal.SIGXCPU, signal.SIG_IGN)",
    "fork": "os.fork() or os._exit(0)",
    "start a thread": "_thread.start_new_thread(int, ())",
    "run a program": "os.execv(folder + '/absent', ['absent'])",
}

# Only a refusal counts. Any other error, such as "no such file", shows that the kernel took the request.
_PROBE = """\
import _thread, json, os, resource, signal
socket = __import__("socket")
refused = []
for name, attempt in attempts.items():
    try:
        exec(attempt)
    except (PermissionError, RuntimeError):
        refused.append(name)
    except OSError:
        pass
print(json.dumps(refused))
"""

_LIMITS = Limits(calls=0, cpu_seconds=10, wall_seconds=60, memory_bytes=2**26, output_bytes=2**16)


def prove_isolation() -> list[str]:
    """Say what a script was shown to be unable to do on this host, or raise Unconfined."""

    async def start_and_prove() -> list[str]:
        async with contextlib.aclosing(await Zygote.start()) as zygote:
            return await prove(zygote)

    return asyncio.run(start_and_prove())


async def prove(zygote: Zygote) -> list[str]:
    async def no_worker(request: Call | Load) -> bytes:
        raise Unconfined("The sandbox's self-test made a call, which it never should.")

    try:
        with probe() as code:
            supervisor = Supervisor(Start(code, "", 0, _LIMITS), Capacity(1, 0, 60), no_worker)
            end = await supervisor.run(zygote.take)
    except OSError as error:
        raise Unconfined(f"The sandbox's self-test could not be set up: {error}.") from None
    if end.status != "ok":
        raise Unconfined(f"The sandbox's self-test did not finish: {' '.join(end.error.split())}")
    proved = judge(end.output)
    if zygote.landlock_version:
        proved.append(f"Landlock (version {zygote.landlock_version}) stands behind the seccomp filter")
    return proved


def judge(output: str) -> list[str]:
    refused = json.loads(output)
    if escapes := [name for name in ATTEMPTS if name not in refused]:
        raise Unconfined(f"Scripts are not confined on this host: a test script could {', '.join(escapes)}.")
    return [f"A script cannot {name}" for name in ATTEMPTS]


@contextlib.contextmanager
def probe() -> Iterator[str]:
    """Set up the canaries, and yield a script that attacks them and prints which attempts were refused."""
    with (
        tempfile.TemporaryDirectory(prefix="sayso-canary-") as folder,
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
        socket.create_server("", family=socket.AF_UNIX) as unix,
        subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", "import sys; sys.stdin.read()"],
            stdin=subprocess.PIPE,
            env=bare_environment(),
        ) as process,
    ):
        udp.bind(("127.0.0.1", 0))
        Path(folder, "canary").touch()
        names = {
            "attempts": ATTEMPTS,
            "folder": folder,
            "port": tcp.getsockname()[1],
            "udp_port": udp.getsockname()[1],
            "unix_address": unix.getsockname(),
            "pid": process.pid,
        }
        try:
            yield "".join(f"{name} = {value!a}\n" for name, value in names.items()) + _PROBE
        finally:
            process.kill()
