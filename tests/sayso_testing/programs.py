"""Finding the outside programs that tests need."""

import os
import shutil
import socket
from pathlib import Path

import pytest

DEBIAN_PACKAGES = {"initdb": "postgresql", "node": "nodejs"}


def find(program):
    # Debian keeps PostgreSQL's server programs off PATH.
    versions = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    return shutil.which(program, path=os.pathsep.join([*map(str, versions), os.environ["PATH"]]))


def unavailable(advice):
    """Skip the test, except in CI, where nothing may be skipped."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(advice)


def require(program):
    package = DEBIAN_PACKAGES.get(program, program)
    return find(program) or unavailable(
        f"{program} is missing: install it (on Debian, apt-get install {package})"
    )


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]
