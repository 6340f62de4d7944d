"""Opening a file in a limited process of its own, since a small file can cost a great deal."""

import json
import resource
import subprocess
import sys
from collections.abc import Callable
from typing import Any

from sayso.attachments.tables import Unreadable
from sayso_sandbox import bare_environment

CPU_SECONDS = 20
MEMORY_BYTES = 1024**3

_OUT_OF_MEMORY = 3


def run(module: str, content: bytes, *, too_costly: str) -> Any:
    """What `module`, whose main program calls `serve`, finds in the file. Raises Unreadable."""
    command = [sys.executable, "-P", "-m", module, str(CPU_SECONDS), str(MEMORY_BYTES)]
    ended = subprocess.run(command, input=content, capture_output=True, env=bare_environment(), check=False)
    if ended.returncode:
        raise Unreadable(too_costly)
    answer = json.loads(ended.stdout)
    if isinstance(answer, str):
        raise Unreadable(answer)
    return answer


def serve(open_file: Callable[[bytes], object], *, damaged: str) -> None:
    """The limited process's side of `run`. It prints what was found as JSON, or why nothing was."""
    cpu_seconds, memory_bytes = map(int, sys.argv[1:])
    resource.setrlimit(resource.RLIMIT_CPU, (cpu_seconds, cpu_seconds))
    if sys.platform == "linux":
        resource.setrlimit(resource.RLIMIT_AS, (memory_bytes, memory_bytes))
    try:
        answer = open_file(sys.stdin.buffer.read())
    except Unreadable as cause:
        answer = str(cause)
    except MemoryError:
        sys.exit(_OUT_OF_MEMORY)
    except Exception:  # The readers raise errors of every kind for a damaged file.
        answer = damaged
    json.dump(answer, sys.stdout)
