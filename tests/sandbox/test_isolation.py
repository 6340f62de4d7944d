"""A script reaches nothing. Every target here is a canary that the test or the self-test made."""

import json
import platform
import subprocess
import sys
from pathlib import Path

import pytest

from sayso_sandbox import Unconfined, confinement, selftest
from sayso_sandbox.server import serve
from sayso_testing.sidecar import children, running_sidecar

pytestmark = pytest.mark.slow


def run_python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)


@pytest.fixture(scope="module")
def refused(sandbox):
    with selftest.probe() as code:
        return json.loads(sandbox.run(code)[1].output)


@pytest.fixture(scope="module")
def unconfined_output():
    with selftest.probe() as code:
        return run_python(code).stdout


@pytest.mark.parametrize("attempt", selftest.ATTEMPTS)
def test_a_script_cannot_do_what_an_unconfined_python_can(attempt, refused, unconfined_output):
    assert attempt in refused
    assert attempt not in json.loads(unconfined_output)


def test_a_refused_script_leaves_no_mark(sandbox, tmp_path):
    code = f"import ctypes; ctypes.CDLL(None).mkdir({bytes(tmp_path / 'mark')!r}, 0o700)"
    _, end = sandbox.run(f"exec({code!r})")  # past the check of imports, and past Python's own os module
    assert (end.status, list(tmp_path.iterdir())) == ("ok", [])
    run_python(code)
    assert (tmp_path / "mark").exists()


def test_a_script_cannot_make_memory_executable(sandbox):
    code = "import mmap; mmap.mmap(-1, 4096, flags=mmap.MAP_PRIVATE, prot=mmap.PROT_READ | mmap.PROT_EXEC)"
    assert "PermissionError" in sandbox.run(code)[1].error
    assert run_python(code).returncode == 0


def test_the_sidecar_refuses_to_serve_when_an_escape_gets_through(monkeypatch, tmp_path):
    monkeypatch.setitem(selftest.ATTEMPTS, "do what nothing stops", "pass")
    with pytest.raises(Unconfined, match="could do what nothing stops"):
        serve(f"unix://{tmp_path}/s", None)
    assert list(tmp_path.iterdir()) == []


def test_serving_is_refused_with_a_reason_on_other_systems(monkeypatch):
    monkeypatch.setattr(platform, "system", lambda: "Darwin")
    with pytest.raises(Unconfined, match=r"only on Linux.*Darwin"):
        selftest.prove_isolation()
    with pytest.raises(Unconfined, match=r"only on Linux.*Darwin"):
        serve("unix:///unused", None)


def test_isolation_holds_without_root():
    # The interpreter may live where only root can read, so the one power kept is that of reading files.
    result = run_python("""
import ctypes, os, struct
if os.getuid() == 0:
    libc, read_anything = ctypes.CDLL(None), 2
    libc.prctl(8, 1, 0, 0, 0)  # PR_SET_KEEPCAPS
    os.setgroups([]); os.setgid(65534); os.setuid(65534)
    libc.capset(struct.pack("Ii", 0x20080522, 0), struct.pack("6I", *[1 << read_anything] * 3, 0, 0, 0))
    libc.prctl(47, 2, read_anything, 0, 0)  # PR_CAP_AMBIENT_RAISE
    os.environ["TMPDIR"] = "/tmp"
from sayso_sandbox.selftest import prove_isolation
print(os.getuid() != 0, prove_isolation())
""")
    assert result.stdout.startswith("True ['A script cannot read a file'"), result.stderr


def test_landlock_alone_stops_files_where_the_kernel_has_it(tmp_path):
    (tmp_path / "canary").touch()
    result = run_python(f"""
import ctypes
from sayso_sandbox.confinement import Walls
walls = Walls()
print(bool(walls.landlock_version))
if walls.landlock_version:
    ctypes.CDLL(None).prctl(38, 1, 0, 0, 0)  # PR_SET_NO_NEW_PRIVS
    walls.enter_landlock()
open({str(tmp_path / "canary")!r})
""")
    assert (result.stdout, "PermissionError" in result.stderr) in [("True\n", True), ("False\n", False)]


@pytest.mark.parametrize(("architecture", "audit_id"), [("x86_64", 0xC000003E), ("aarch64", 0xC00000B7)])
def test_the_filter_builds_for_each_architecture(architecture, audit_id):
    program = confinement.build_filter(architecture)
    assert int.from_bytes(program[12:16], "little") == audit_id  # the second instruction compares it


def test_a_script_has_no_secret_privilege_or_spare_descriptor():
    with (
        running_sidecar(token="canary-token") as sidecar,
        sidecar.start("import os; call('t', dict(os.environ))") as script,
    ):
        variables = set(json.loads(script.receive(60).arguments))
        assert variables <= {"PYTHONHASHSEED", "TZ", "LC_CTYPE", "LD_LIBRARY_PATH"}
        (zygote,) = children(sidecar.process.pid)
        assert b"canary-token" in Path(f"/proc/{sidecar.process.pid}/environ").read_bytes()
        assert b"canary-token" not in Path(f"/proc/{zygote}/environ").read_bytes()
        process = Path(f"/proc/{min(children(zygote))}")
        assert {entry.name for entry in (process / "fd").iterdir()} == set("0123")
        assert "CapEff:\t0000000000000000" in (process / "status").read_text()


def test_nothing_of_one_script_is_visible_to_the_next(sandbox):
    look = "import json; print(hasattr(json, 'mark'))"
    assert sandbox.run(f"import json; json.mark = 1; {look}")[1].output == "True\n"
    assert sandbox.run(look)[1].output == "False\n"
