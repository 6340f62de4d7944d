"""A script does the same thing every time, and a rehearsal never guesses."""

import pytest

from sayso_sandbox.protocol import PLACEHOLDER_MARKER
from support.sidecar import running_sidecar

DRIFTING = """
    import asyncio, datetime, email.utils, os, random, secrets, time, uuid
    class Thing:
        def __init__(self, n):
            self.n = n
    class Spelled(object):
        __init__ = Thing.__init__
    async def step(n):
        await asyncio.sleep(random.choice([0, 60]))
        return n
    for _ in range(2):
        random.seed()
        done, _ = await asyncio.wait([asyncio.create_task(step(n)) for n in range(20)])
        result = call("t", [
            random.random(), random.Random().random(), random.SystemRandom().random(), secrets.token_hex(),
            os.urandom(4).hex(), str(uuid.uuid4()), str(uuid.uuid1()), email.utils.make_msgid(),
            time.time(), time.monotonic(), time.perf_counter_ns(), time.process_time(), time.ctime(),
            str(datetime.datetime.now()), str(datetime.datetime.utcnow()),
            list({f"name{n}" for n in range(20)}), [thing.n for thing in {Thing(n) for n in range(20)}],
            [thing.n for thing in {Spelled(n) for n in range(20)}], [task.result() for task in done],
            [await next_one for next_one in asyncio.as_completed([step(n) for n in range(20)])],
        ])["result"]
        print(result)
"""


def placeholder(request):
    return None


def test_the_same_seed_makes_the_same_calls_on_any_sidecar(sandbox):
    calls, end = sandbox.run(DRIFTING)
    assert (len(calls), end.error) == (2, "")
    assert sandbox.run(DRIFTING)[0] == calls
    with running_sidecar() as restarted:
        assert restarted.run(DRIFTING)[0] == calls


def test_another_seed_gives_other_randomness(sandbox):
    code = "import random, uuid; print(random.random(), uuid.uuid4(), uuid.uuid4())"
    assert len({word for seed in "ab" for word in sandbox.run(code, seed=seed)[1].output.split()}) == 6


def test_the_clock_begins_at_the_stored_time_and_moves_by_sleeping(sandbox):
    _, end = sandbox.run("""
        import time, zoneinfo
        from datetime import date, datetime
        print(repr(datetime.now().replace(microsecond=0)), time.strftime("%F %T %Z"))
        time.sleep(86400)
        print(date.today(), f"{datetime.now(zoneinfo.ZoneInfo('Asia/Tokyo')):%F %H}", time.gmtime().tm_mday)
    """)
    assert end.output.splitlines() == [
        "datetime.datetime(2026, 3, 11, 15, 0) 2026-03-11 15:00:00 UTC",
        "2026-03-12 2026-03-13 00 12",
    ]


def test_a_wait_with_a_timeout_moves_the_clock_and_returns_at_once(sandbox):
    _, end = sandbox.run("""
        import queue, threading, time
        try:
            queue.Queue().get(timeout=3600)
        except queue.Empty:
            print(threading.Event().wait(3600), threading.Semaphore(0).acquire(timeout=3600))
        print(time.strftime("%R"))
    """)
    assert (end.error, end.output) == ("", "False False\n18:00\n")


def test_a_rehearsal_makes_the_calls_of_the_real_script(sandbox):
    assert sandbox.run(DRIFTING, placeholder, rehearsal=True)[0] == sandbox.run(DRIFTING)[0]


def test_a_placeholder_may_be_stored_indexed_shown_and_totalled(sandbox):
    calls, end = sandbox.run(
        """
        import copy, dataclasses, json, logging, pprint
        sent = call("send")
        if sent["ok"]:
            ids = [sent["result"]["id"], sent["result"].get("a", {}).get("b")[0]]
        print(ids, ids[0], f"{ids[0]:.2f} {ids[1]!r}", "%s" % ids[0], ", ".join(ids), copy.deepcopy(ids))
        print(json.dumps(sent), json.dumps(sent, indent=2, sort_keys=True), pprint.pformat(sent))
        logging.error("Sent %s", ids[0])
        print("Sent " + ids[0], "%.2f" % ids[0], str(ids[0]).ljust(9), round(sum(ids) / 2, 2))
        print(dataclasses.asdict(dataclasses.make_dataclass("Row", ["id"])(ids[0])))
        call("next", {"to": "ann"})
        """,
        placeholder,
        rehearsal=True,
    )
    assert (end.status, [call.tainted for call in calls]) == ("ok", [False, False])


@pytest.mark.parametrize(
    "use",
    [
        "p == 'sent'",
        "'sent' != p",
        "p['n'] > 1",
        "not p",
        "list(p)",
        "len(p)",
        "'a' in p",
        "p in {'a'}",
        "p + 1 > 2",
        "not 7 % p",
        "int(p)",
        "str(p).lower() == 'sent'",
        "'error' in f'{p}'",
        "p.items()",
        "{**p}",
        "isinstance(p, dict)",
        "isinstance(p, __import__('collections').abc.Mapping)",
        "load(p)",
    ],
)
def test_depending_on_a_placeholder_stops_the_rehearsal_for_good(sandbox, use):
    code = f"p = call('send')['result']\ntry: {use}\nexcept BaseException: pass\nfinally: call('after')"
    calls, end = sandbox.run(code, placeholder, rehearsal=True)
    assert (len(calls), end.status) == (1, "stopped")


@pytest.mark.parametrize(
    "source",
    [
        "p",
        "'t', p",
        "'t', {'a': [{'id': p['id']}]}",
        "'t', {'text': f'Sent {p:.3}'.upper()}",
        "'t', {'text': 'x' * 2**21 + str(p)}",
        "'t', {'url': urllib.parse.quote(f'/orders/{p}')}",
        "'t', {'id': json.dumps(p)}",
        "'t', {'id': str(p)[:8]}",
        "'t', {'amount': round(100 - 2 * p)}",
    ],
)
def test_a_call_that_contains_a_placeholder_is_tainted(sandbox, source):
    code = f"import json, urllib.parse\np = call('send')['result']\ncall({source})"
    calls, _ = sandbox.run(code, placeholder, rehearsal=True)
    assert [call.tainted for call in calls] == [False, True]


def test_the_marker_means_nothing_outside_a_rehearsal(sandbox):
    requests, end = sandbox.run(f"call('t', {{'a': '{PLACEHOLDER_MARKER}'}}); load('{PLACEHOLDER_MARKER}')")
    assert (requests[0].tainted, end.status) == (False, "ok")
