"""Run the benchmarks, and print what they find as Markdown."""

import argparse
import sys
import time
from contextlib import nullcontext
from pkgutil import resolve_name

from benchmarks.report import hardware, table

# Each is imported when its turn comes, so that one benchmark's libraries do not weigh on another.
BENCHMARKS = {
    "speed": ("Calls and resumes, beside the peers", "speed:rows"),
    "growth": ("Longer scripts", "growth:rows"),
    "lists": ("Longer lists on one card", "lists:rows"),
    "jobs": ("Jobs of real size", "jobs:rows"),
    "rates": ("A long list, on an API with a rate limit", "rates:rows"),
    "waiting": ("Many runs waiting for approval", "waiting:rows"),
    "burst": ("A burst from Slack", "burst:rows"),
    "rate_limits": ("A large workspace, under Slack's rate limits", "rate_limits:rows"),
    "neighbours": ("A task beside runs that cost too much", "neighbours:rows"),
    "gateway": ("An outside call, beside mcp-proxy", "gateway:rows"),
    "hook": ("A coding agent's allowed action", "gateway:hook_rows"),
    "demo": ("The demo's main task", "demo:rows"),
    "startup": ("Starting the command", "startup:rows"),
    "sandbox": ("The sandbox", "parts:sandbox_rows"),
    "audit": ("The audit", "parts:audit_rows"),
    "agentdojo": ("AgentDojo", "dojo.trial:rows"),
    "origins": ("AgentDojo, where a rule allows every write", "dojo.origins:rows"),
}
ON_POSTGRESQL = ("speed", "jobs", "gateway", "hook")
"""Those that `--postgresql` applies to. `audit` measures both databases anyway."""


def main() -> None:
    names = ", ".join(BENCHMARKS)
    parser = argparse.ArgumentParser("benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {names} (default: every one)")
    parser.add_argument("--quick", action="store_true", help="small sizes and few rounds, as a check")
    parser.add_argument(
        "--inputs", nargs="+", metavar="INPUT", help="only these inputs of neighbours, such as pattern"
    )
    parser.add_argument(
        "--postgresql", action="store_true", help=f"in place of SQLite, for {', '.join(ON_POSTGRESQL)}"
    )
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in BENCHMARKS]:
        parser.error(f"there is no benchmark named {unknown[0]}; choose from {names}")
    if options.postgresql and not set(options.names) <= set(ON_POSTGRESQL):
        parser.error(f"--postgresql goes with any of {', '.join(ON_POSTGRESQL)}")
    if options.inputs:
        parts = resolve_name("benchmarks.neighbours:PARTS")
        if options.names != ["neighbours"] or not set(options.inputs) <= set(parts):
            parser.error(f"--inputs goes after neighbours alone, with any of {', '.join(parts)}")

    print(hardware() + (" A quick run: do not quote its figures." if options.quick else ""), flush=True)
    database = resolve_name("benchmarks.rig:on_postgresql") if options.postgresql else nullcontext
    for name in options.names or (ON_POSTGRESQL if options.postgresql else BENCHMARKS):
        title, function = BENCHMARKS[name]
        began = time.monotonic()
        measure = resolve_name(f"benchmarks.{function}")
        with database():
            rows = [*(measure(options.quick, options.inputs) if options.inputs else measure(options.quick))]
        print(f"\n## {title}{', on PostgreSQL' * options.postgresql}\n\n{table(rows)}", flush=True)
        print(f"{name} took {time.monotonic() - began:.0f} s", file=sys.stderr)


if __name__ == "__main__":
    main()
