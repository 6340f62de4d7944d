"""Every limit holds from outside, and ends only the script that passed it."""

import pytest

from sayso_sandbox import pipe, protocol
from sayso_sandbox.protocol import Call
from sayso_testing.sidecar import LIMITS, running_sidecar
from sayso_testing.waiting import until

pytestmark = pytest.mark.slow

OK = '{"ok": true, "result": null}'
BLOCK = "import threading; threading.Event().wait()"


@pytest.mark.parametrize(
    ("code", "limit", "status", "words"),
    [
        ("while True:\n try: 9**9**9\n except BaseException: pass", {"cpu_seconds": 1}, "timeout", "CPU"),
        ("bytes(2**30)", {}, "failed", "limit is 256 MB"),
        ("x = []\nwhile True: x.append([len(x)])", {"memory_bytes": 2**24}, "failed", "limit is 16 MB"),
        ("while True:\n try: print('x')\n except OSError: pass", {"output_bytes": 99}, "failed", "99 bytes"),
        ("import sys; sys.stderr.write('x' * 999); call('t')", {"output_bytes": 99}, "failed", "99 bytes"),
        ("__import__('ctypes').string_at(0)", {}, "failed", "Segmentation fault"),
    ],
    ids=["cpu", "one allocation", "many allocations", "stdout", "stderr", "crash"],
)
def test_a_limit_ends_the_script_and_keeps_its_output(sandbox, code, limit, status, words):
    calls, end = sandbox.run(f"print('so far', end='')\n{code}", **limit)
    assert (calls, end.status) == ([], status)
    assert words in end.error
    assert end.output.startswith("so far")
    assert len(end.output) <= 99


def test_a_script_may_use_its_limits_to_the_full(sandbox):
    _, end = sandbox.run("x = bytearray(30 * 2**20); print('x' * 98)", memory_bytes=2**25, output_bytes=99)
    assert (end.status, len(end.output)) == ("ok", 99)


def test_the_wall_clock_stops_while_the_worker_is_awaited_and_then_ends_the_script(small):
    with small.start(f"call('t'); print('so far'); call('t'); {BLOCK}", wall_seconds=100) as script:
        for _ in range(2):
            assert isinstance(script.receive(60), Call)
            small.skip(200)
            script.answer(OK)
        until(lambda: small.health()["running"])
        small.skip(100)
        end = script.receive(60)
    assert (end.status, end.output) == ("timeout", "so far\n")
    assert "more than 100 s" in end.error


def test_calls_past_the_cap_get_one_answer_and_one_trip(sandbox):
    calls, end = sandbox.run(
        "print([call(str(n))['result'] for n in range(6)])",
        lambda call: {"ok": True, "result": int(call.name)},
        calls=2,
    )
    assert (len(calls), end.output) == (3, "[0, 1, 2, 2, 2, 2]\n")


@pytest.mark.parametrize(
    "code",
    [
        "while True: call('t')",
        f"import os\nwhile True: os.write(3, {pipe.encode_frame(protocol.Call('t', '', False))!r} * 999)",
        "while True: save_file('a', '')",
    ],
    ids=["calls", "calls whose answers are never read", "files"],
)
def test_an_endless_flood_ends_by_the_clock(sandbox, code):
    calls, end = sandbox.run(code, calls=0, wall_seconds=0.5)
    assert len(calls) <= 1
    assert end.status == "timeout"


@pytest.mark.parametrize(
    "garbage",
    [b"hello, world", b"\xff\xff\xff\xffC", b"\0\0\0\0C", b"\0\0\0\2C\0", b"\0\0\0\1E", b"\0\0\0\0012"],
)
def test_garbage_on_the_pipe_ends_that_script_alone(sandbox, garbage):
    with sandbox.start("call('t')") as bystander:
        bystander.receive(60)
        _, end = sandbox.run(f"import os; os.write(3, {garbage!r}); {BLOCK}")
        assert end.status == "failed"
        assert "misusing its pipe" in end.error
        bystander.answer(OK)
        assert bystander.receive(60).status == "ok"


@pytest.fixture(scope="module")
def _small_sidecar():
    with running_sidecar(slots=1, max_waiting=1, slot_wait=0.3, movable_clock=True) as sidecar:
        yield sidecar


@pytest.fixture
def small(_small_sidecar):
    yield _small_sidecar
    idle = {"ok": True, "running": 0, "waiting": 0, "queued": 0}
    until(lambda: _small_sidecar.health() == idle, "every slot and place to be given back")


def test_with_one_slot_a_waiting_script_delays_no_other(small):
    with small.start("call('t')") as waiting:
        waiting.receive(60)
        assert small.health() == {"ok": True, "running": 0, "waiting": 1, "queued": 0}
        assert small.run("print(1)")[1].output == "1\n"


def test_with_no_slot_free_a_new_script_gives_up_and_the_others_wait(small):
    with small.start("call('t')") as answered:
        answered.receive(60)
        with small.start(BLOCK, wall_seconds=3600) as hog:
            until(lambda: small.health()["running"] == 1)
            answered.answer(OK)
            with small.start("print(1)", resume=True) as resumed:
                assert small.run("print(1)")[1].status == "busy"
                until(lambda: small.health()["queued"] == 2)
                small.skip(2 * LIMITS.wall_seconds)
                hog.close()
                assert (answered.receive(60).status, resumed.receive(60).status) == ("ok", "ok")


def test_past_the_cap_on_waiting_scripts_new_calls_are_flagged_and_replayed_ones_are_not(small):
    with small.start("call('t')") as waiting:
        assert not waiting.receive(60).busy
        calls, _ = small.run("for _ in range(3): call('t')", replayed=2)
    assert [call.busy for call in calls] == [False, False, True]
