"""The one supervisor, over small shell scripts."""

import subprocess

import pytest

from sayso.base.supervision import NotStarted, Supervisor
from sayso_testing.waiting import until


def supervising(script, folder, **options):
    def launch(line):
        return subprocess.Popen(["/bin/sh", "-c", script], cwd=folder, stdin=line, stdout=line)

    return Supervisor("child", launch, "ready", **options)


def test_a_child_that_is_never_ready_is_given_up(tmp_path):
    with (
        supervising("read _", tmp_path, start_seconds=0.05) as supervisor,
        pytest.raises(NotStarted, match="not ready within"),
    ):
        supervisor.started.result()


def test_a_first_start_is_tried_again_unless_its_status_is_fatal(tmp_path):
    script = "[ -e tried ] && { echo Bad set-up; exit 2; }; touch tried; exit 1"
    with (
        supervising(script, tmp_path, fatal_status=2) as supervisor,
        pytest.raises(NotStarted, match="Bad set-up"),
    ):
        supervisor.started.result()


def test_a_child_is_restarted_though_a_process_it_left_holds_its_socket(tmp_path):
    with supervising("exec 3<&0; read _ <&3 & echo ready; read _", tmp_path) as supervisor:
        supervisor.started.result()
        (first := supervisor.process).kill()
        until(lambda: supervisor.process is not first, "a restart")


def test_a_child_that_will_not_stop_is_killed(tmp_path):
    with supervising("trap '' TERM; echo ready; read _", tmp_path, stop_seconds=0.05) as supervisor:
        supervisor.started.result()
    assert supervisor.process.returncode == -9
