"""What reaches the log."""

import json
import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow

SECRET = 'a "quoted" secret value'
PROGRAM = f"""
import logging, threading, warnings, structlog
from sayso.base import logs
from sayso.base.scrubbing import Scrubber

secret = "".join({list(SECRET)!r})
logs.configure(Scrubber([("MY_KEY", secret)]), level="debug", process="worker")

def fail():
    local = "only in a " + "local variable"
    raise ValueError(secret)

with structlog.contextvars.bound_contextvars(run_id="run_1"):
    structlog.get_logger().info("ours", nested={{"list": [secret]}}, object=ValueError(secret))
    logging.getLogger("plugin").info("theirs\\n%s", secret)
logging.getLogger("slack_sdk.web").debug("a request with its body")
logging.getLogger("plugin").info("%d", secret)
warnings.warn(secret)
thread = threading.Thread(target=fail)
thread.start()
thread.join()
fail()
"""


@pytest.fixture(scope="module")
def log():
    return subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True).stderr


def test_every_line_is_json_with_its_run(log):
    lines = [json.loads(line) for line in log.splitlines()]
    assert [line.get("run_id") for line in lines] == ["run_1", "run_1", None, None, None, None]
    assert {line["process"] for line in lines} == {"worker"}
    assert (lines[1]["logger"], lines[1]["event"]) == ("plugin", "theirs\n[secret MY_KEY]")


def test_no_secret_is_logged_by_any_route(log):
    assert "secret value" not in log
    assert log.count("[secret MY_KEY]") == 6


def test_a_traceback_shows_no_local_variable(log):
    assert "in fail" in log
    assert "only in a local variable" not in log


def test_libraries_do_not_log_their_requests(log):
    assert "a request with its body" not in log
