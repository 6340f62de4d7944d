"""A worker in a process of its own, so that its memory and its interpreter are its own."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks import remote
from benchmarks.rig import Rig, ScriptedModel
from benchmarks.workload import Tools, by_script, directly

FREE, ASKS, SCRIPT_ASKS = "Take a step", "Send it", "Send it from a script"
PLANS = {FREE: directly(1), ASKS: directly(0, send=True), SCRIPT_ASKS: by_script(1, send=True)}


class Gauges:
    def __init__(self, tools: Tools) -> None:
        self._tools = tools

    def sends(self) -> int:
        return len(self._tools.sent_at)

    def resident_mib(self) -> float:
        [kib] = re.findall(r"VmRSS:\s*(\d+)", Path("/proc/self/status").read_text())
        return int(kib) / 1024


@contextmanager
def started(rig: Rig) -> Iterator[remote.Remote]:
    """The worker's `Gauges`, once it is taking jobs."""
    with remote.started(sys.executable, __name__, rig.folder, rig.database_url, rig.redis_url) as worker:
        worker.call("sends")
        yield worker


def _work(folder: str, database_url: str, redis_url: str) -> None:
    tools = Tools()
    with Rig(Path(folder), database_url, redis_url).working([tools.step, tools.send], ScriptedModel(PLANS)):
        remote.serve(Gauges(tools))


if __name__ == "__main__":
    _work(*sys.argv[1:])
