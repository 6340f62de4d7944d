"""Installing what a test needs on first use, into build/, where it is kept."""

import fcntl
import shutil
import subprocess
from pathlib import Path

from sayso_testing.programs import unavailable
from sayso_testing.tls import OUTSIDE_ENVIRON

BUILD = Path(__file__).parents[2] / "build"


def installed(folder, commands):
    """The folder, once `commands(folder)` have filled it."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with folder.with_name(f"{folder.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Other test processes may want it at the same moment.
        if not (folder / "complete").exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            for command in commands(folder):
                done = subprocess.run(command, capture_output=True, text=True, env=OUTSIDE_ENVIRON)
                if done.returncode:
                    unavailable(f"{folder.name} could not be installed:\n{done.stderr[-2000:]}")
            (folder / "complete").touch()
    return folder
