"""A sidecar of the worker's own, for when no SAYSO_SANDBOX_URL is set."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sayso.base.supervision import NotStarted, PrivateServer, private_server
from sayso.runs.scripts.client import SidecarError
from sayso_sandbox import bare_environment


@contextmanager
def private_sidecar() -> Iterator[PrivateServer]:
    """Raises SidecarError if it cannot start."""

    def command(address: Path) -> list[str]:
        options = ["--listen", f"unix://{address}", "--exit-with-stdin"]
        return [sys.executable, "-P", "-m", "sayso_sandbox", *options]

    try:
        with private_server("sandbox", command, bare_environment(), "running scripts at") as server:
            yield server
    except NotStarted as error:
        raise SidecarError(f"The sandbox could not start: {error}") from None
