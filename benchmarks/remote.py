"""Calling an object that lives in another Python process, one JSON line each way."""

import json
import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parent.parent

# A child inherits no variable, so it has no key and no collector's address. These say the same aloud.
_NO_TELEMETRY = {
    "LANGSMITH_TRACING": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "OTEL_SDK_DISABLED": "true",
    "PYDANTIC_AI_NO_BANNER": "1",
}


class Remote:
    def __init__(self, module: str, process: "subprocess.Popen[str]") -> None:
        self._module = module
        self._process = process
        self._turn = threading.Lock()

    def call(self, method: str, *arguments: Any) -> Any:
        assert self._process.stdin
        assert self._process.stdout
        with self._turn:
            print(json.dumps([method, arguments]), file=self._process.stdin, flush=True)
            if not (answer := self._process.stdout.readline()):
                raise RuntimeError(f"{self._module} stopped during {method}. Its error is above.")
        return json.loads(answer)


@contextmanager
def started(python: Path | str, module: str, *arguments: object) -> Iterator[Remote]:
    """Run a module that calls `serve`. It ends when its input is closed."""
    with subprocess.Popen(
        [python, "-m", module, *map(str, arguments)],
        cwd=ROOT,
        env={"PATH": os.defpath, **_NO_TELEMETRY},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        yield Remote(module, process)


def serve(subject: object) -> None:
    answers, sys.stdout = sys.stdout, sys.stderr
    for line in sys.stdin:
        method, arguments = json.loads(line)
        print(json.dumps(getattr(subject, method)(*arguments)), file=answers, flush=True)
