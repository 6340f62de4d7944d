"""How the audit log scales: a query's first page, and the memory of each long command, at two sizes."""

import argparse
import contextlib
import gc
import itertools
import multiprocessing
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from sayso.audit.display import utc
from sayso.audit.search import filters, query
from sayso.base.canonical import digest, encode
from sayso.ledger.chain import link
from sayso.ledger.sealing import seal_all
from sayso.policy.rules import Requirement
from sayso.store import tables
from sayso.store.database import Database
from sayso_migrations import migrate
from sayso_testing.services import PostgresServer

KEY = "the benchmark's key"
CALLS_PER_RUN = 20
RUNS_PER_COMMIT = 500
PEOPLE = [f"U0P{number:03}" for number in range(200)]
TOOLS = [f"tool_{number}" for number in range(30)]
FIRST_RUN_AT = 1_700_000_000.0
PAGE, REPEATS = 20, 30

# The record's refunds were all asked about. Here most would be allowed, so a replay has a budget to keep.
CONFIG = """
plugins = ["tools.py"]
[approvals]
approvers = ["requester"]
[[rules]]
tools = ["refund"]
action = "allow"
budget = { max = 5, per = "requester" }
"""
PLUGIN = "from sayso import tool\n" + "".join(
    f'@tool(scope="{scope}")\ndef {name}(customer: int, note: str) -> None:\n    "An example."\n'
    for name, scope in (dict.fromkeys(TOOLS, "read") | {"refund": "write"}).items()
)
ASKED = Requirement(
    rule="default", why="", approvers=("requester",), quorum=1, channel=None, expires=3600, editable=True
).model_dump(mode="json")
# A child's `ru_maxrss` starts at its parent's, so it reports its own high-water mark.
COMMAND = """
import sys
from sayso_cli.main import main
try:
    main()
finally:
    print(next(line for line in open("/proc/self/status") if line.startswith("VmHWM")), file=sys.stderr)
"""
JOBS = {
    "replay": ["replay", "--config", "sayso.toml"],
    "verify": ["audit", "verify"],
    "export": ["audit", "--format", "jsonl"],
    "tail": ["audit", "tail"],
    "summary": ["audit", "summary", "--by", "user"],
}
"""The slowest first, so that both cores are busy until the end."""

Rows = dict[str, list[dict[str, Any]]]


def run_id(number: int) -> str:
    return f"run_{number:016}"


def example_arguments(position: int) -> dict[str, Any]:
    return {"customer": position, "note": "An example of a call's arguments"}


class ExampleRun:
    """Adds the rows, events and payloads of one finished run, as the ledger would have written them."""

    def __init__(self, rows: Rows, number: int) -> None:
        self.rows, self.id, self.at = rows, run_id(number), FIRST_RUN_AT + number * 60
        self.length, self.head = 0, ""
        self.random = random.Random(number)
        self.requester = self.random.choice(PEOPLE)
        place = {"origin": "command", "origin_channel": "C0", "channel": "C0", "created_at": self.at}
        totals = {"steps": 2, "input_tokens": 900, "output_tokens": 90, "cached_tokens": 0}
        run = self.insert(
            "runs",
            {
                "id": self.id,
                "key": self.id,
                "requester": self.requester,
                "kind": "agent",
                "state": "running",
                **place,
                **totals,
            }
            | {"task": self.put(f"Example task {number}"), "active_tools": [], "doubted_tools": []},
        )
        self.results = {
            "ok": self.put({"ok": True, "result": {"status": "active", "plan": "team"}}),
            "declined": self.put({"ok": False, "error": {"code": "declined", "message": "Declined."}}),
        }
        for position in range(1, CALLS_PER_RUN):
            self.call(position, "ok")
        self.decided_call()
        self.update("runs", run, "run.done", {"state": "done", "ended_at": self.at})
        run |= {"chain_length": self.length, "chain_head": self.head, "unsealed_since": self.at}
        run |= {
            "calls": CALLS_PER_RUN,
            "approvals": 1,
            "crashes": 0,
            "active_tools": "[]",
            "doubted_tools": "[]",
        }

    def call(self, position: int, outcome: str, **more: str) -> None:
        self.at += 1
        arguments = self.put(example_arguments(position))
        call = self.insert(
            "calls",
            {"id": f"{self.id}.{position}", "run_id": self.id, "requester": self.requester, "step": 1}
            | {"batch": self.id, "position": position, "rehearsal": False, "tool": self.random.choice(TOOLS)}
            | {"arguments": arguments, "executed_arguments": arguments, "valid": True, "state": "executing"}
            | {"scope": "read", "rule": "default"}
            | {"outcome": "pending", "attempts": 1, "requested_at": self.at, "executed_at": self.at, **more},
        )
        ending = {
            "state": "finished",
            "outcome": outcome,
            "result": self.results[outcome],
            "duration_ms": 2.5,
        }
        self.update("calls", call, "call.finished", ending)

    def decided_call(self) -> None:
        ours = {"id": self.id, "run_id": self.id}
        declined, voter = self.random.random() < 0.2, self.random.choice(PEOPLE[:5])
        self.insert("cards", ours | {"revision": 1, "created_at": self.at})
        self.insert(
            "proposals",
            ours
            | dict.fromkeys(["card_id", "lineage", "batch", "tool_digest", "fingerprint"], self.id)
            | {"asked_fingerprint": self.id, "tool": "refund", "requirements": [ASKED], "state": "used"}
            | {"arguments": digest(encode(example_arguments(CALLS_PER_RUN)))}
            | {"position": 1, "version": 1, "preview_changed": False}
            | {"created_at": self.at - self.random.randrange(3600), "expires_at": self.at + 3600},
        )["requirements"] = encode([ASKED])
        vote = {
            "voter": voter,
            "name": voter,
            "decision": "decline" if declined else "approve",
            "at": self.at,
        }
        self.insert("votes", ours | {"proposal_id": self.id, "lineage": self.id} | vote)
        self.call(
            CALLS_PER_RUN, "declined" if declined else "ok", lineage=self.id, tool="refund", scope="write"
        )

    def put(self, value: object) -> str:
        name = digest(body := encode(value))
        self.rows["payloads"].append({"chain": self.id, "digest": name, "body": body})
        return name

    def insert(self, table: str, row: dict[str, Any]) -> dict[str, Any]:
        self.rows[table].append(row)
        self.update(table, row, f"{table.removesuffix('s')}.requested", row)
        return row

    def update(self, table: str, row: dict[str, Any], kind: str, changes: dict[str, Any]) -> None:
        row |= changes
        self.length += 1
        event = {"chain": self.id, "seq": self.length, "at": self.at, "kind": kind, "actor": None}
        event |= {"subject": f"{table}:{row['id']}", "data": encode(changes)}
        event["hash"] = self.head = link(KEY, self.head, event)
        self.rows["events"].append(event)


def build(runs: dict[str, int]) -> None:
    """Fill new databases with so many runs each. A run is generated once, for all that hold it."""
    for url in runs:
        with contextlib.closing(Database(url)) as db:
            migrate(db)
            with db.write() as tx:
                tx.insert(
                    *(tables.Person(id=id, name=id, standing="member", refreshed_at=0) for id in PEOPLE)
                )
    edges = sorted({*range(0, max(runs.values()), RUNS_PER_COMMIT), *runs.values()})
    batches = [range(*pair) for pair in itertools.pairwise(edges)]
    urls = [[url for url, size in runs.items() if batch.stop <= size] for batch in batches]
    with ProcessPoolExecutor(2, multiprocessing.get_context("fork"), gc.disable) as builders:
        list(builders.map(add_runs, batches, urls))
        list(builders.map(finish, runs))


def add_runs(numbers: range, urls: list[str]) -> None:
    rows: Rows = defaultdict(list)
    for number in numbers:
        ExampleRun(rows, number)
    for url in urls:
        with contextlib.closing(Database(url)) as db, db.write() as tx:
            for table in (each for each in tables.metadata.sorted_tables if each.name in rows):
                load(tx.connection, table.name, table.c.keys(), rows[table.name])


def finish(url: str) -> None:
    with contextlib.closing(Database(url, audit_key=KEY)) as db:
        seal_all(db)
        if db.engine.dialect.name == "postgresql":
            with db.write() as tx:
                tx.connection.exec_driver_sql("ANALYZE")  # As autovacuum would have done by now.


def load(connection: Any, table: str, names: list[str], rows: list[dict[str, Any]]) -> None:
    """By the database's own way of loading in bulk."""
    values, target = (tuple(map(row.get, names)) for row in rows), f"{table} ({', '.join(names)})"
    cursor = connection.connection.cursor()
    if connection.dialect.name == "sqlite":
        cursor.execute("PRAGMA cache_size = -200000")  # A batch's pages are then written once.
        cursor.executemany(f"INSERT INTO {target} VALUES ({', '.join('?' * len(names))})", values)
        return
    connection.exec_driver_sql("SET LOCAL synchronous_commit = off")  # Begins the transaction, too.
    with cursor.copy(f"COPY {target} FROM STDIN") as copy:
        for row in values:
            copy.write_row(row)


def queries(runs: int) -> dict[str, str]:
    middle = FIRST_RUN_AT + runs * 30
    return {
        "run": f"run:{run_id(runs // 2)}",
        "person": f"user:{PEOPLE[7]}",
        "approver": f"approver:{PEOPLE[1]}",
        "tool": f"tool:{TOOLS[3]}",
        "outcome": "outcome:declined",
        "time": f"since:{utc(middle - 86400)} until:{utc(middle)}",
    }


def first_pages(urls: dict[str, str], runs: dict[str, int]) -> dict[str, dict[str, float]]:
    """By size, the median milliseconds from a query's text to its first page of records."""
    times: dict[str, dict[str, list[float]]] = {size: defaultdict(list) for size in urls}
    with contextlib.ExitStack() as stack:
        dbs = {size: stack.enter_context(contextlib.closing(Database(url))) for size, url in urls.items()}
        # The sizes take turns, so that a change in the machine's load falls on both.
        for size, db in list(dbs.items()) * REPEATS:
            for name, text in queries(runs[size]).items():
                began = time.perf_counter()
                page = query.page(db, filters.parse(db, text, zone=None, now=time.time()), PAGE)
                times[size][name].append((time.perf_counter() - began) * 1000)
                assert page.found, text
    return {size: {name: statistics.median(each) for name, each in times[size].items()} for size in urls}


def command(folder: Path, url: str, job: str) -> dict[str, float]:
    """Run the real command in a process of its own. It must succeed."""
    environ = {"SAYSO_CONFIG": str(folder / "sayso.toml"), "DATABASE_URL": url, "SAYSO_AUDIT_KEY": KEY}
    began = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-c", COMMAND, *JOBS[job]],
        cwd=folder,
        env=os.environ | environ,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    )
    assert done.returncode == 0, f"{job} failed: {done.stderr}"
    return {"peak_mb": int(done.stderr.split()[-2]) / 1024, "seconds": time.perf_counter() - began}


def measure(
    small: int = 100_000,
    large: int = 1_000_000,
    databases: Sequence[str] = ("sqlite", "postgresql"),
    jobs: Sequence[str] = tuple(JOBS),
) -> dict[str, Any]:
    """By database: "small" and "large" figures, and each first page's "ratio" of large to small."""
    runs = {"large": large // CALLS_PER_RUN, "small": small // CALLS_PER_RUN}
    cases = [(name, size) for size in runs for name in databases]
    results: dict[str, Any] = {
        name: {"small": {"calls": small}, "large": {"calls": large}} for name in databases
    }
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (folder / "sayso.toml").write_text(CONFIG)
        (folder / "tools.py").write_text(PLUGIN)
        urls = {"sqlite": {size: f"sqlite:///{folder}/{size}.db" for size in runs}}
        if "postgresql" in databases:
            server = stack.enter_context(PostgresServer())
            urls["postgresql"] = {
                size: server.create_database().replace(":", "+psycopg:", 1) for size in runs
            }
        build({urls[name][size]: runs[size] for name, size in cases})
        for name in databases:
            for size, times in first_pages(urls[name], runs).items():
                results[name][size]["first_page_ms"] = times
        with ThreadPoolExecutor(2) as pair:
            started = {
                (name, size, job): pair.submit(command, folder, urls[name][size], job)
                for size, job, name in itertools.product(runs, jobs, databases)
            }
        for (name, size, job), done in started.items():
            results[name][size][job] = done.result()
    for figures in results.values():
        before, after = (figures[size]["first_page_ms"] for size in ("small", "large"))
        figures["ratio"] = {name: after[name] / before[name] for name in before}
    return results


def report(results: dict[str, Any]) -> None:
    for database, figures in results.items():
        small, large = figures["small"], figures["large"]
        print(f"\n{database:<28}{small['calls']:>11,}{large['calls']:>11,}   ratio")
        lines = {
            f"first page by {name}, ms": (before, large["first_page_ms"][name])
            for name, before in small["first_page_ms"].items()
        }
        for job in (job for job in JOBS if job in small):
            lines[f"{job}, peak MB"] = small[job]["peak_mb"], large[job]["peak_mb"]
            lines[f"{job}, seconds"] = small[job]["seconds"], large[job]["seconds"]
        for label, (before, after) in lines.items():
            print(f"{label:<28}{before:>11.1f}{after:>11.1f}{after / before:>8.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", type=int, default=100_000, help="calls at the first measurement")
    parser.add_argument("--large", type=int, default=1_000_000, help="calls at the second")
    parser.add_argument("--database", choices=["sqlite", "postgresql"], help="default: both")
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS), help="default: all")
    options = parser.parse_args()
    chosen = [options.database] if options.database else ["sqlite", "postgresql"]
    report(measure(options.small, options.large, chosen, options.jobs))
