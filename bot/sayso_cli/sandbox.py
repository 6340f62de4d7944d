"""`sayso sandbox`: the sidecar, in a process that has loaded nothing of the core."""

import os
import sys

from sayso_sandbox import Unconfined
from sayso_sandbox.server import serve


def run(listen: str, slots: int | None, max_waiting: int | None, slot_wait: float | None) -> int:
    token = os.environ.get("SAYSO_SANDBOX_TOKEN", "").strip() or None
    try:
        serve(listen, token, slots, max_waiting, slot_wait=slot_wait)
    except (Unconfined, ValueError) as error:
        print(error, file=sys.stderr)
        return 1 if isinstance(error, Unconfined) else 2
    return 0
