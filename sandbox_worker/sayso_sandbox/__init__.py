"""The sidecar that runs scripts in confinement, and its wire protocol."""

import os


class Unconfined(Exception):
    """Scripts cannot be confined on this host, so none will run. The message says why."""


def bare_environment() -> dict[str, str]:
    """For a child Python that must see no secret. Some builds find libpython only by LD_LIBRARY_PATH."""
    return {"LD_LIBRARY_PATH": path} if (path := os.environ.get("LD_LIBRARY_PATH")) else {}
