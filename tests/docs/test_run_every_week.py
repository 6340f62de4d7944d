"""The recipes of how-to/run-every-week.md."""

import json
import os
import subprocess
import time

import pytest

from sayso import tool
from sayso.attachments.reading import Attached
from sayso.service.runs import Task
from sayso.store.tables import Timing
from sayso_playground import Playground
from sayso_testing.api import API, api  # noqa: F401
from sayso_testing.manual import Page, type_in
from sayso_testing.playbooks import do, playbook, scheduled_runs
from sayso_testing.programs import require
from sayso_testing.team import ANN, RunHandle, script
from sayso_testing.waiting import until

PAGE = Page("how-to/run-every-week.md")
CHASE, RULE = PAGE.block("[playbooks.chase]"), PAGE.block("[[rules]]")


@tool(scope="read")
def list_orders(days_late: int) -> list:
    """List orders."""
    return [{"id": days_late, "owner": "ann"}]


@tool(scope="write")
def notify(to: str, text: str) -> None:
    """Notify someone."""


@pytest.fixture
def start(team):
    (team.folder / "playbooks").mkdir()
    (team.folder / "playbooks/chase.py").write_text(PAGE.block('call("list_orders"'))
    return lambda toml: team.start(CHASE + toml, tools=[list_orders, notify])


def test_the_playbooks_writes_need_approval(team, start):
    start("")
    assert [item.arguments["text"] for item in do(team).card().items] == ["Order 30 is late"]


def test_the_rule_lets_the_playbooks_writes_run(team, start):
    start(RULE)
    assert do(team, days="7").ended().answer == "- Order 7: sent"


def test_the_schedule_starts_the_playbook_as_its_person(team, start):
    start(RULE + PAGE.block("[schedules.monday]"))
    with team.db.write() as tx:  # As if it had been there last Monday, when no worker ran.
        tx.upsert(Timing(id="monday", cron="0 9 * * 1", time_zone="Europe/Berlin", since=time.time() - 7e5))
    run = until(lambda: scheduled_runs(team), "the schedule to start")[0]
    assert (run.ended().answer, run.row.requester) == ("- Order 14: sent", ANN)


def test_a_shell_starts_the_playbook_once_for_its_key(team, folder, start):
    start(RULE)
    team.stop()  # The command takes over this process's logging and environment.
    with Playground() as slack:
        folder.environ |= team.environ | slack.environment()
        first, again = (type_in(folder, PAGE.block("sayso do")).splitlines()[-1] for _ in range(2))
    start(RULE)
    assert (RunHandle(team, first).ended().answer, again) == ("- Order 14: sent", first)


def test_a_run_is_saved_as_a_playbook(team, folder):
    team.start()
    (run := team.ask(script("print('Nothing is late.')"))).ended()
    team.stop()
    folder.environ |= team.environ
    printed = type_in(folder, PAGE.block("sayso save").replace("run_0123456789abcdef", run.id))
    assert "[playbooks.chase]" in printed
    assert "Nothing is late." in (team.folder / "playbooks/chase.py").read_text()


def test_a_playbook_reads_its_attachment(team):
    team.start(playbook(team.folder, PAGE.block("attachments")))
    task = Task("key", ANN, "", "mention", "C0OPS", attachments=(Attached("late.csv", b"id\n1\n2\n"),))
    started = team.service.playbooks.start(task, "chase", {})
    assert RunHandle(team, started.run_id).ended().answer == "2 orders"


def test_the_webhook_starts_the_playbook_once(team, api):  # noqa: F811
    (team.folder / "playbooks").mkdir()
    (team.folder / "playbooks/clean_disk.py").write_text('print("Cleaned", inputs["host"])')
    team.environ["DISK_SECRET"] = secret = "example-secret-of-the-trigger"
    team.start(PAGE.block("[triggers.disk]").replace("[api]\n", API))
    require("curl")
    command = PAGE.block("curl").replace("http://127.0.0.1:8800", api.start().url)
    environ = {"PATH": os.environ["PATH"], "DISK_SECRET": secret}
    first, again = (json.loads(subprocess.check_output(["sh", "-c", command], env=environ)) for _ in range(2))
    assert (first["status"], again) == ("started", {"id": first["id"], "status": "repeat"})
    assert RunHandle(team, first["id"]).ended().answer == "Cleaned db1"
