"""Whether a call costs more, in time or bytes, when its script is ten times as long."""

from functools import partial

from benchmarks.report import Row, at_most, ms, number
from benchmarks.rounds import medians
from benchmarks.workload import Stopwatch, by_script, stopwatch

SHORT, LONG = 50, 500
FLAT = 1.2


def rows(quick: bool) -> list[Row]:
    with stopwatch(script_calls=LONG, run_calls=LONG + 1) as watch:
        trials = {calls: partial(watch.per_call_ms, by_script(calls), calls) for calls in (SHORT, LONG)}
        took = medians(trials, 1 if quick else 9)
        short, long = (_bytes_per_call(watch, calls, LONG // calls) for calls in (SHORT, LONG))
    of = f"a script of {SHORT}"
    return [
        Row(f"Time per call in a script of {SHORT}", ms(took[SHORT])),
        at_most(f"Time per call in a script of {LONG}", ms(took[LONG]), took[LONG] / took[SHORT], of, FLAT),
        Row(f"Stored per call in a script of {SHORT}", f"{number(short)} bytes"),
        at_most(f"Stored per call in a script of {LONG}", f"{number(long)} bytes", long / short, of, FLAT),
    ]


def _bytes_per_call(watch: Stopwatch, calls: int, runs: int) -> float:
    """The growth of the whole database, with its indexes."""
    before = _database_bytes(watch)
    for _ in range(runs):
        watch.per_call_ms(by_script(calls), calls)
    return (_database_bytes(watch) - before) / (calls * runs)


def _database_bytes(watch: Stopwatch) -> int:
    in_use = (
        "SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, "
    )
    with watch.rig.db.read() as tx:
        return int(tx.connection.exec_driver_sql(in_use + "pragma_page_size").scalar_one())
