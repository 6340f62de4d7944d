"""Whether an approved call costs the worker more when its list is ten times as long."""

from functools import partial

from benchmarks.report import Row, at_most, ms
from benchmarks.rounds import medians
from benchmarks.workload import stopwatch

FLAT = 1.2
SCRIPTS = {
    "list": "for n in range({}): call('send', dict(n=n))",
    "chain": "last = ''\nfor n in range({}): last = call('send', dict(n=n, after=last))['result']",
}


def rows(quick: bool) -> list[Row]:
    short, long = (10, 100) if quick else (100, 1000)
    found = []
    with stopwatch(script_calls=long, run_calls=long + 1, run_approvals=long, script_time="10m") as watch:
        for name, code in SCRIPTS.items():
            trials = {
                calls: partial(watch.listed_cpu_ms, code.format(calls), calls) for calls in (short, long)
            }
            took = medians(trials, 1 if quick else 3)
            label, of = f"CPU per call in a {name} of", f"one of {short}"
            found += [
                Row(f"{label} {short}", ms(took[short])),
                at_most(f"{label} {long:,}", ms(took[long]), took[long] / took[short], of, FLAT),
            ]
    return found
