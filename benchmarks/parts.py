"""The rows of the benchmarks that can also be run alone: the sandbox's and the audit's."""

from benchmarks import audit, sandbox
from benchmarks.report import Row, at_most, ms, number

ROUND_TRIP_MS, WAITING_MIB = 0.3, 4
FIRST_PAGE_GROWTH, MEMORY_GROWTH = 2, 1.2


def sandbox_rows(quick: bool) -> list[Row]:
    found = sandbox.measure()
    trip, waiting = found["round_trip_ms"], found["waiting_script_pss_mib"]
    first = ms(found["first_call_ms"])
    return [
        at_most(
            "From a script's start to its first call", first, found["first_call_ratio"], "a new Python", 0.25
        ),
        Row("The same, with starts back to back", ms(found["first_call_back_to_back_ms"])),
        Row("A new Python, to its first output", ms(found["cold_python_ms"])),
        Row(
            "A call's round trip, without the gate",
            f"{ms(trip)}; 99th percentile {ms(found['round_trip_p99_ms'])}",
            target=f"at most {ROUND_TRIP_MS} ms",
            met=trip <= ROUND_TRIP_MS,
        ),
        Row(
            "Memory of a waiting script",
            f"{number(waiting)} MiB",
            target=f"at most {WAITING_MIB} MiB",
            met=waiting <= WAITING_MIB,
        ),
        Row("Memory of an idle sidecar", f"{number(found['idle_sidecar_pss_mib'])} MiB"),
    ]


def audit_rows(quick: bool) -> list[Row]:
    rows = []
    for database, found in (audit.measure(20_000, 40_000, ["sqlite"]) if quick else audit.measure()).items():
        small, large = found["small"], found["large"]
        where, of = f"{large['calls']:,} calls, {database}", f"with {small['calls']:,}"
        for name, took in large["first_page_ms"].items():
            rows.append(
                at_most(
                    f"First page by {name}: {where}", ms(took), found["ratio"][name], of, FIRST_PAGE_GROWTH
                )
            )
        for job in audit.JOBS:
            peak, seconds = large[job]["peak_mb"], large[job]["seconds"]
            figure, growth = f"{number(peak)} MiB, for {number(seconds)} s", peak / small[job]["peak_mb"]
            rows.append(at_most(f"Peak memory of {job}: {where}", figure, growth, of, MEMORY_GROWTH))
    return rows
