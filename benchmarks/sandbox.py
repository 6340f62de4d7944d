"""What the sandbox costs: time to a script's first call, memory while it waits, and one call's round trip."""

import contextlib
import statistics
import subprocess
import sys
import time
from pathlib import Path

from sayso.runs.scripts.client import ScriptConnection, Sidecar
from sayso.runs.scripts.private_sidecar import private_sidecar
from sayso_sandbox.protocol import Call, Limits, Start

STARTS = 40
WAITING_SCRIPTS = 50
ROUND_TRIPS = 3000
PAUSE_SECONDS = 0.05  # between starts, as between a model's turns: the sidecar forks its next spare

LIMITS = Limits(calls=ROUND_TRIPS, cpu_seconds=60, wall_seconds=120, memory_bytes=2**28, output_bytes=2**16)
FIRST_CALL = "import json\ncall('lookup', {'id': 1})"
COLD_PYTHON = "import json\nprint(json.dumps({'id': 1}), flush=True)"


def start(sidecar: Sidecar, code: str) -> ScriptConnection:
    """A script that has reached its first call."""
    script = sidecar.start(Start(code, "seed", time.time(), LIMITS))
    event = script.receive(60)
    assert isinstance(event, Call), event
    return script


def first_call_ms(sidecar: Sidecar) -> float:
    began = time.perf_counter()
    with start(sidecar, FIRST_CALL):
        return (time.perf_counter() - began) * 1000


def cold_python_ms() -> float:
    began = time.perf_counter()
    with subprocess.Popen([sys.executable, "-I", "-c", COLD_PYTHON], stdout=subprocess.PIPE) as process:
        assert process.stdout
        process.stdout.readline()
        return (time.perf_counter() - began) * 1000


def round_trips_ms(sidecar: Sidecar) -> list[float]:
    times = []
    with start(sidecar, "while True: call('lookup', {'id': 1})") as script:
        for _ in range(ROUND_TRIPS):
            began = time.perf_counter()
            script.answer('{"ok": true, "result": {"id": 1, "status": "open"}}')
            event = script.receive(60)
            times.append((time.perf_counter() - began) * 1000)
            assert isinstance(event, Call), event
    return times


def tree_pss_mib(root: int) -> float:
    """The proportional set size of a process and all its descendants."""
    total, parents = 0.0, {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            parents[int(stat.parent.name)] = int(stat.read_text().rpartition(")")[2].split()[1])
    tree = [root]
    for pid in tree:
        tree += [child for child, parent in parents.items() if parent == pid]
        with contextlib.suppress(OSError, IndexError):  # it has just exited
            total += int(Path(f"/proc/{pid}/smaps_rollup").read_text().split("\nPss:")[1].split()[0]) / 1024
    return total


def measure() -> dict[str, float]:
    with private_sidecar() as private, contextlib.ExitStack() as waiting:
        sidecar = Sidecar(private.url)
        warm, cold = [], []
        for _ in range(STARTS):
            cold.append(cold_python_ms())
            time.sleep(PAUSE_SECONDS)
            warm.append(first_call_ms(sidecar))
            time.sleep(PAUSE_SECONDS)
        back_to_back = [first_call_ms(sidecar) for _ in range(STARTS)]
        trips = round_trips_ms(sidecar)
        time.sleep(PAUSE_SECONDS)
        idle = tree_pss_mib(private.supervisor.process.pid)
        for _ in range(WAITING_SCRIPTS):
            waiting.enter_context(start(sidecar, FIRST_CALL))
        loaded = tree_pss_mib(private.supervisor.process.pid)
    return {
        "first_call_ms": statistics.median(warm),
        "first_call_back_to_back_ms": statistics.median(back_to_back),
        "cold_python_ms": statistics.median(cold),
        "first_call_ratio": statistics.median(warm) / statistics.median(cold),
        "idle_sidecar_pss_mib": idle,
        "waiting_script_pss_mib": (loaded - idle) / WAITING_SCRIPTS,
        "round_trip_ms": statistics.median(trips),
        "round_trip_p99_ms": statistics.quantiles(trips, n=100)[98],
    }


if __name__ == "__main__":
    targets = {"first_call_ratio": 0.25, "waiting_script_pss_mib": 4, "round_trip_ms": 0.3}
    for name, value in measure().items():
        print(f"{name:28}{value:8.3f}" + (f"   target: at most {targets[name]}" if name in targets else ""))
