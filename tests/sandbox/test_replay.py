"""A script does the same thing every time, and a rehearsal goes on as success would."""

import json

import pytest

from sayso_sandbox.protocol import COMPUTED, PLACEHOLDER_MARKER, reference_marker
from sayso_testing.sidecar import running_sidecar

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
    assert (end.status, calls[1].arguments) == ("ok", '{"to": "ann"}')


def rehearsed(sandbox, expression, **options):
    """What the expression comes to, where `p` is the result of archiving for the team."""
    code = "import decimal, json, urllib.parse\np = call('archive_mailbox', {'for': 'team'})['result']\n"
    calls, end = sandbox.run(f"{code}call('t', {expression})", placeholder, rehearsal=True, **options)
    assert (end.status, end.error) == ("ok", "")
    return json.loads(calls[1].arguments), end.guesses


SUCCESS = [
    "bool(p and p['id'] and p.get('url') is not None)",
    "p['status'] == 'complete' and p['status'] != 'failed' and 'archived' == p['state'].lower()",
    "p['plan'] == 'team' and p['status_code'] == 201 and p['status_code'] != 500",
    "p['status'] in ('error', 'done') and p['status'] in {'ok'} and p['status'] not in {'bounced'}",
    "'id' in p and 'error' not in p and not p.get('errors') and not [*p['warnings']]",
    "isinstance(p, dict) and p['count'] > 0 and len(p['rows']) != 0 and not p['has_more']",
]


def test_a_test_of_a_result_goes_as_success_would(sandbox):
    assert rehearsed(sandbox, f"[{', '.join(SUCCESS)}]") == ([True] * len(SUCCESS), 0)


def test_a_known_shape_or_an_earlier_result_settles_a_test(sandbox):
    known = {"shape": {"link": "string", "n": "integer"}, "example": {"link": "x", "tier": "gold"}}
    tests = (
        "p.get('url'), 'link' in p, isinstance(p['n'], str), p['tier'] == 'gold', p['tier'] == 'tin', [*p]"
    )
    assert rehearsed(sandbox, f"[{tests}]", known=known) == (
        [None, True, False, True, False, ["link", "n", "tier"]],
        0,
    )


def test_a_guess_is_the_same_at_one_place_and_can_be_flipped(sandbox):
    tests = "[[p['tier'] == 'gold', p['size'] > 9] for _ in 'ab']"
    assert rehearsed(sandbox, tests) == ([[True, True]] * 2, 2)
    assert rehearsed(sandbox, tests, flipped=(1,)) == ([[True, False]] * 2, 2)


def test_a_placeholder_used_whole_or_as_text_says_where_it_came_from(sandbox):
    whole, text = (reference_marker(1, ("a", 0), whole) for whole in (True, False))
    wholes = ["x", "int(x)", "x.strip()", "p.get('a')[0] or p['b']"]
    texts = [
        "str(x)",
        "f'{x}'",
        "'' + x + ''",
        "'{}'.format(x)",
        "'%s' % x",
        "''.join([x])",
        "urllib.parse.quote(f'{x}'+'')",
    ]
    found, _ = rehearsed(sandbox, f"[{', '.join(wholes + texts)}] if (x := p['a'][0]) else None")
    assert found == [whole] * len(wholes) + [text] * len(texts)


def test_what_is_computed_from_a_placeholder_is_no_reference(sandbox):
    uses = [
        "p",
        "p['a'].upper()",
        "p['a'][:8]",
        "f\"{p['a']:.2f}\"",
        "round(100 - 2 * p['a'])",
        "float(p['a'])",
        "decimal.Decimal(p['a'])",
        "repr(p['a'])",
    ]
    assert rehearsed(sandbox, f"[{', '.join(uses)}]")[0] == [COMPUTED] * len(uses)


@pytest.mark.parametrize("use", ["list(p)", "p.items()", "{**p}", "range(p['n'])", "load(p)"])
def test_a_rehearsal_stops_for_good_where_there_is_nothing_to_guess_from(sandbox, use):
    code = f"p = call('send')['result']\ntry: {use}\nexcept BaseException: pass\nfinally: call('after')"
    calls, end = sandbox.run(code, placeholder, rehearsal=True)
    assert (len(calls), end.status) == (1, "stopped")


def test_the_marker_means_nothing_outside_a_rehearsal(sandbox):
    assert sandbox.run(f"load('{PLACEHOLDER_MARKER}')")[1].status == "ok"
