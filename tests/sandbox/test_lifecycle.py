"""Who may connect, and what is left when something dies: nothing."""

import asyncio
import contextlib
import gc
import os
import signal
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from sayso.runs.scripts.client import Sidecar, SidecarError
from sayso.runs.scripts.private_sidecar import private_sidecar
from sayso_sandbox import protocol
from sayso_sandbox.processes import Zygote
from sayso_sandbox.server import serve
from sayso_testing.programs import free_port
from sayso_testing.sidecar import SILENCE_SECONDS, alive, children, descendants, running_sidecar
from sayso_testing.waiting import until

pytestmark = pytest.mark.slow

OK = '{"ok": true, "result": null}'
SPIN = "call('t')\nwhile True: pass"


def all_die(pids):
    assert pids
    return until(lambda: not any(map(alive, pids)), f"processes {pids} to die")


def test_dropped_connections_leave_only_the_zygote_and_one_spare(sandbox):
    descriptors = Path(f"/proc/{sandbox.process.pid}/fd")
    scripts = [sandbox.start(SPIN) for _ in range(8)]
    for script in scripts:
        script.receive(60)
    open_at_peak = len(list(descriptors.iterdir()))
    assert len(descendants(sandbox.process.pid)) > 8
    scripts[0].answer(OK)
    for script in scripts:
        script.close()
        script.close()
    for _ in range(20):
        sandbox.start(SPIN).close()  # dropped while its process is being forked
    until(lambda: len(descendants(sandbox.process.pid)) == 2, "the scripts to die")
    until(lambda: len(list(descriptors.iterdir())) <= open_at_peak - 8 * 3 + 2, "their descriptors to close")


def test_a_process_given_up_during_its_fork_is_reaped_whenever_garbage_is_collected(monkeypatch, caplog):
    receive, greeted = asyncio.StreamReaderProtocol.data_received, []

    def collect_then_receive(stream, data):
        gc.collect()
        receive(stream, data)
        greeted.append(data)

    async def give_up_during_the_fork():
        async with contextlib.aclosing(await Zygote.start()) as zygote:
            taking = asyncio.create_task(zygote.take())
            await asyncio.sleep(0)
            taking.cancel()
            del taking
            await asyncio.to_thread(
                until,
                lambda: len(greeted) == 2 and len(children(zygote.process.pid)) == 1,
                "only the spare to be left",
            )

    monkeypatch.setattr(asyncio.StreamReaderProtocol, "data_received", collect_then_receive)
    asyncio.run(give_up_during_the_fork())
    assert "Task was destroyed" not in caplog.text  # That would leave a zombie, which `children` omits.


@pytest.mark.parametrize(("number", "status"), [(signal.SIGKILL, -signal.SIGKILL), (signal.SIGTERM, 0)])
def test_no_process_outlives_the_sidecar(number, status):
    with running_sidecar() as sidecar, sidecar.start(SPIN) as spinning, sidecar.start(SPIN) as waiting:
        assert spinning.receive(60)
        assert waiting.receive(60)
        spinning.answer(OK)
        processes = descendants(sidecar.process.pid)
        sidecar.process.send_signal(number)
        assert sidecar.process.wait(60) == status
        all_die(processes)
        with pytest.raises(SidecarError, match="Lost the connection"):
            waiting.receive(60)


def test_a_dead_zygote_takes_its_scripts_along_and_is_replaced():
    with running_sidecar() as sidecar, sidecar.start(SPIN) as script:
        script.receive(60)
        script.answer(OK)
        (zygote,) = children(sidecar.process.pid)
        processes = children(zygote)
        os.kill(zygote, signal.SIGKILL)
        all_die(processes)
        with pytest.raises(SidecarError):
            script.receive(60)
        assert sidecar.run("print(1)")[1].output == "1\n"


def test_over_tcp_only_the_token_admits():
    url = f"http://127.0.0.1:{free_port()}"
    with running_sidecar(url=url, token="right") as sidecar:
        Sidecar(url, "right").check()
        assert sidecar.run("print(call('t')['ok'])")[1].output == "True\n"
        assert sidecar.health()["ok"]
        for token in (None, "", "wrong", "righ"):
            with pytest.raises(SidecarError, match=r"refused the token.*SAYSO_SANDBOX_TOKEN"):
                Sidecar(url, token).check()


@pytest.mark.parametrize(
    ("url", "options", "words"),
    [
        ("http://127.0.0.1:1", {}, "SAYSO_SANDBOX_TOKEN"),
        ("unix://relative", {}, "unix:///absolute/path"),
        ("http://127.0.0.1:port", {}, "http://host:port"),
        ("unix:///unused", {"slots": 0}, "--slots"),
    ],
)
def test_a_bad_setting_is_named(url, options, words):
    with pytest.raises(ValueError, match=words):
        serve(url, None, **options)


@pytest.mark.parametrize(
    ("host", "options", "starts"),
    [
        ("0.0.0.0", {}, False),
        ("[::]", {}, False),
        ("sidecar.example.com", {}, False),
        ("localhost", {}, True),
        ("[::1]", {}, True),
        ("0.0.0.0", {"allow_unencrypted": True}, True),
    ],
)
def test_other_hosts_get_plain_tcp_only_if_that_is_allowed(monkeypatch, host, options, starts):
    def stop_before_listening():
        raise ValueError("it would start")

    monkeypatch.setattr("sayso_sandbox.server.check_host", stop_before_listening)
    with pytest.raises(ValueError, match="it would start" if starts else "--allow-unencrypted"):
        serve(f"http://{host}:8700", "token", **options)


def test_a_second_sidecar_does_not_take_over_a_live_socket(sandbox):
    command = [sys.executable, "-m", "sayso_sandbox", "--listen", sandbox.url]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert "already listening" in result.stderr
    Sidecar(sandbox.url).check()


def test_an_absent_sidecar_is_named_with_the_fix(tmp_path):
    with pytest.raises(SidecarError, match=r"Cannot reach.*sayso sandbox"):
        Sidecar(f"unix://{tmp_path}/absent").check()


@contextlib.contextmanager
def web_server(status, **headers):
    """Answers every request alike. Yields its address, and the list of the requests that it got."""
    seen = []

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self):
            seen.append(self.path)
            self.send_response(status)
            for header in {"Content-Length": "0", "Connection": "close", **headers}.items():
                self.send_header(*header)
            self.end_headers()

        do_CONNECT = do_GET

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"127.0.0.1:{server.server_port}", seen
        finally:
            server.shutdown()


@pytest.mark.parametrize(("status", "words"), [(404, "as a sidecar does"), (503, "cannot run scripts")])
def test_a_server_that_will_not_take_a_script_is_named(status, words):
    with web_server(status) as (address, _), pytest.raises(SidecarError, match=words):
        Sidecar(f"http://{address}", "token").check()


def test_a_script_goes_to_no_proxy_or_redirect_but_only_to_the_configured_address(monkeypatch):
    with web_server(404) as (other, seen), web_server(302, Location=f"ws://{other}/") as (address, asked):
        monkeypatch.setenv("no_proxy", "")
        monkeypatch.setenv("ws_proxy", f"http://{other}")
        with pytest.raises(SidecarError, match="did not answer as a sidecar"):
            Sidecar(f"http://{address}", "token").check()
    assert (len(asked), seen) == (1, [])


def test_the_sidecar_keeps_an_idle_script_only_while_its_worker_pings(monkeypatch):
    monkeypatch.setattr(protocol, "HEARTBEAT_SECONDS", 0.02)
    with (
        running_sidecar(movable_clock=True) as sidecar,
        sidecar.start(SPIN) as beating,
        sidecar.start(SPIN) as silent,
    ):

        def waiting_after_a_heartbeat():
            waiting = sidecar.skip(SILENCE_SECONDS * 2 // 3)["waiting"]
            for _ in range(2):  # The first may have been sent before the clock moved.
                last = beating._websocket.latency
                until(lambda last=last: beating._websocket.latency != last, "a ping to be answered")
            return waiting

        assert beating.receive(60)
        assert silent.receive(60)
        with silent._websocket.protocol_mutex:  # which holds back its pings
            until(lambda: waiting_after_a_heartbeat() == 1, "the silent worker to be dropped")
        assert waiting_after_a_heartbeat() == 1


@contextlib.contextmanager
def script_in_a_frozen_sidecar():
    with running_sidecar() as sidecar, sidecar.start(SPIN) as script:
        assert script.receive(60)
        sidecar.process.send_signal(signal.SIGSTOP)
        try:
            yield script
        finally:
            sidecar.process.send_signal(signal.SIGCONT)


def test_a_worker_gives_up_on_a_sidecar_that_answers_no_ping(monkeypatch):
    monkeypatch.setattr(protocol, "HEARTBEAT_SECONDS", 0.02)
    monkeypatch.setattr(protocol, "SILENCE_SECONDS", 0.2)
    with pytest.raises(SidecarError, match="stopped answering"), script_in_a_frozen_sidecar() as script:
        script.receive(60)


def test_a_worker_gives_up_on_a_sidecar_that_reads_no_answer(monkeypatch):
    monkeypatch.setattr(protocol, "SILENCE_SECONDS", 0.2)
    with script_in_a_frozen_sidecar() as script, pytest.raises(SidecarError, match="Lost the connection"):
        script.answer(f'{{"ok": true, "result": "{"x" * 4_000_000}"}}')


def test_a_private_sidecar_is_private_comes_back_and_cleans_up(monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", libraries := os.environ.get("LD_LIBRARY_PATH") or "/opt/python/lib")
    needed = f"LD_LIBRARY_PATH={libraries}\0".encode()
    with private_sidecar() as private:
        folder, first = Path(protocol.parse_address(private.url)).parent, private.supervisor.process
        assert folder.stat().st_mode & 0o777 == 0o700
        assert Path(f"/proc/{first.pid}/environ").read_bytes() == needed
        (zygote,) = children(first.pid)
        assert needed in Path(f"/proc/{zygote}/environ").read_bytes()
        first.kill()
        until(lambda: private.supervisor.process is not first, "a restart")
        Sidecar(private.url).check()
        processes = [private.supervisor.process.pid, *descendants(private.supervisor.process.pid)]
    assert not any(map(alive, processes))
    assert not folder.exists()


def test_a_private_sidecar_dies_with_a_killed_parent():
    code = (
        "from sayso.runs.scripts.private_sidecar import *\nwith private_sidecar() as p: input(p.url + '\\n')"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], text=True, **pipes) as parent:
        folder = Path(protocol.parse_address(parent.stdout.readline())).parent
        processes = descendants(parent.pid)
        parent.kill()
        all_die(processes)
    folder.rmdir()


def test_a_private_sidecar_that_cannot_confine_gives_its_own_reason(monkeypatch, tmp_path):
    # A 32-bit personality makes the real sidecar see a machine that it does not support.
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\nexec /usr/bin/setarch linux32 "{sys.executable}" "$@"\n')
    python.chmod(0o700)
    monkeypatch.setattr(sys, "executable", str(python))
    with pytest.raises(SidecarError, match="could not start: Scripts can be confined only on Linux"):
        private_sidecar().__enter__()
