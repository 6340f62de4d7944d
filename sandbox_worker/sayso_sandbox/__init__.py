"""The sidecar that runs scripts in confinement, and its wire protocol."""


class Unconfined(Exception):
    """Scripts cannot be confined on this host, so none will run. The message says why."""
