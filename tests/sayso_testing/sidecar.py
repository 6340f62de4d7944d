"""A real sidecar in its own process, and ways to drive and observe it."""

import contextlib
import http.client
import json
import os
import socket
import subprocess
import sys
import tempfile
import textwrap
from dataclasses import dataclass, replace
from pathlib import Path

from sayso.runs.scripts.client import Sidecar
from sayso_sandbox import bare_environment
from sayso_sandbox.protocol import End, Limits, Start, encode_placeholder, parse_address

LIMITS = Limits(calls=50, cpu_seconds=20, wall_seconds=60, memory_bytes=256 * 2**20, output_bytes=2**20)
STARTED_AT = 1_773_241_200.0  # 2026-03-11 15:00 UTC

SILENCE_SECONDS = 3600
"""How long a sidecar with a movable clock waits for a ping."""
_WITH_MOVABLE_CLOCK = f"""
import os, runpy, sys, time
from sayso_sandbox import protocol

real, skipped = time.monotonic, sys.argv.pop(1)
time.monotonic = lambda: real() + os.path.getsize(skipped)
protocol.SILENCE_SECONDS = {SILENCE_SECONDS}
runpy.run_module("sayso_sandbox", run_name="__main__")
"""


@dataclass
class RunningSidecar:
    url: str
    process: subprocess.Popen
    token: str | None = None
    skipped: Path | None = None
    """A file whose length is the seconds by which a movable clock is ahead."""

    def skip(self, seconds):
        """Move its clock on, so that a test of a timeout needs no short one. Returns its health."""
        os.truncate(self.skipped, self.skipped.stat().st_size + seconds)
        return self.health()  # This also wakes it, to find what is now due.

    def start(self, code, *, seed="seed", replayed=0, resume=False, rehearsal=False, flipped=(), **limits):
        limits = replace(LIMITS, **limits)
        start = Start(textwrap.dedent(code), seed, STARTED_AT, limits, replayed, resume, rehearsal, flipped)
        return Sidecar(self.url, self.token).start(start)

    def run(self, code, answer=lambda request: {"ok": True, "result": None}, known=None, **options):
        """Play a script through, and return its requests and its End. An answer of None is a placeholder."""
        requests = []
        with self.start(code, **options) as script:
            while not isinstance(event := script.receive(90), End):
                assert event, "the script neither called nor ended"
                requests.append(event)
                if (envelope := answer(event)) is None:
                    script.send(encode_placeholder(call=len(requests), **known or {}))
                else:
                    script.answer(json.dumps(envelope))
        return requests, event

    def health(self):
        address = parse_address(self.url)
        with contextlib.closing(http.client.HTTPConnection("sidecar")) as connection:
            connection.sock = socket.socket(socket.AF_UNIX if isinstance(address, str) else socket.AF_INET)
            connection.sock.connect(address)
            connection.request("GET", "/healthz")
            return json.load(connection.getresponse())


@contextlib.contextmanager
def running_sidecar(
    slots=None, max_waiting=None, *, slot_wait=None, url=None, token=None, movable_clock=False
):
    with tempfile.TemporaryDirectory(prefix="sayso-") as folder:
        url = url or f"unix://{folder}/sandbox.sock"
        (skipped := Path(folder, "skipped")).touch()
        program = ["-c", _WITH_MOVABLE_CLOCK, skipped] if movable_clock else ["-m", "sayso_sandbox"]
        command = [sys.executable, *program, "--listen", url, "--exit-with-stdin"]
        for flag, value in {"--slots": slots, "--max-waiting": max_waiting, "--slot-wait": slot_wait}.items():
            if value is not None:
                command += [flag, str(value)]
        environment = bare_environment() | ({"SAYSO_SANDBOX_TOKEN": token} if token else {})
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(command, env=environment, text=True, **pipes) as process:
            try:
                assert url in process.stdout.readline(), "the sidecar did not start"
                yield RunningSidecar(url, process, token, skipped if movable_clock else None)
            finally:
                process.terminate()


def children(pid):
    """The live processes whose parent is this one."""
    pids = [int(entry.name) for entry in Path("/proc").iterdir() if entry.name.isdigit()]
    return [child for child in pids if _parent_if_alive(child) == pid]


def descendants(pid):
    return [found for child in children(pid) for found in (child, *descendants(child))]


def alive(pid):
    return _parent_if_alive(pid) is not None


def _parent_if_alive(pid):
    try:
        state, parent = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[:2]
    except OSError:
        return None
    return None if state in "ZX" else int(parent)
