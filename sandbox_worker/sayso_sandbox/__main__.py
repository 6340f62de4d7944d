"""`python -m sayso_sandbox`: the sidecar, with nothing else of Sayso loaded."""

import argparse
import os
import sys

from sayso_sandbox import Unconfined
from sayso_sandbox.server import serve


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m sayso_sandbox",
        description="Run Sayso's scripts in confinement.",
        epilog="Over TCP, workers must present the token in SAYSO_SANDBOX_TOKEN.",
    )
    parser.add_argument("--listen", required=True, metavar="URL", help="unix:///path or http://host:port")
    parser.add_argument("--slots", type=int, metavar="N", help="scripts that may execute at once")
    parser.add_argument("--max-waiting", type=int, metavar="N", help="scripts that may wait for an answer")
    parser.add_argument("--slot-wait", type=float, metavar="SECONDS", help="a new script's wait for a slot")
    parser.add_argument("--allow-unencrypted", action="store_true", help="take plain TCP from other hosts")
    parser.add_argument("--exit-with-stdin", action="store_true", help="exit when this pipe closes")
    options = vars(parser.parse_args())
    try:
        serve(options.pop("listen"), os.environ.get("SAYSO_SANDBOX_TOKEN"), **options)
    except (Unconfined, ValueError) as error:
        print(error, file=sys.stderr)
        return 1 if isinstance(error, Unconfined) else 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
