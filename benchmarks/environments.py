"""Where benchmarks keep things: an environment for each outside package, and scratch folders."""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.remote import ROOT

HOME = ROOT / "build" / "bench"


def python_with(name: str) -> Path:
    """The Python of an environment that holds exactly `requirements/<name>.txt`, made on first use."""
    wanted, folder = ROOT / "benchmarks" / "requirements" / f"{name}.txt", HOME / name
    python, installed = folder / "bin" / "python", folder / "installed.txt"
    if not (python.exists() and installed.exists() and installed.read_text() == wanted.read_text()):
        print(f"Installing {name} in {folder.relative_to(ROOT)}", file=sys.stderr)
        if uv := shutil.which("uv", path=Path(sys.executable).parent) or shutil.which("uv"):
            create = [uv, "venv", "--quiet", "--clear", "--python", sys.executable]
            install = [uv, "pip", "install", "--python", str(python)]
        else:
            create = [sys.executable, "-m", "venv", "--clear"]
            install = [str(python), "-m", "pip", "install"]
        subprocess.run([*create, folder], check=True)
        subprocess.run([*install, "--quiet", "--requirement", wanted], check=True)
        shutil.copy(wanted, installed)
    return python


@contextmanager
def scratch() -> Iterator[Path]:
    """On the checkout's disk, since /tmp is often memory, where a durable commit costs nothing."""
    HOME.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="scratch-", dir=HOME) as folder:
        yield Path(folder)
