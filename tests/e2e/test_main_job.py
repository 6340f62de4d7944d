"""The main job, with the bot, the worker and the sidecar each started by its own `sayso` command."""

import contextlib
import json
import subprocess
import sys

from sayso_testing import witness
from sayso_testing.model_server import Say, playing
from sayso_testing.processes import Process
from sayso_testing.team import ADMIN, ANN, BOB, CAT, DAN, script
from sayso_testing.waiting import until
from sayso_testing.witness import Witness

SAYSO = [sys.executable, "-m", "sayso_cli"]
TASK = "For each ticket opened last week, email its owner if the customer's contract has ended"
SCRIPT = """
owner = call("lookup", {"subject": "owner@example.com"})["result"]
sent = call("send_email", {"subject": owner})
print("Sent it." if sent["ok"] else f"Not sent: {sent['error']['code']}.")
"""


@contextlib.contextmanager
def sandbox_command(url):
    with subprocess.Popen([*SAYSO, "sandbox"], env={"SAYSO_SANDBOX_URL": url}) as process:
        try:
            yield
        finally:
            process.terminate()
    assert process.returncode == 0


def test_a_task_is_approved_and_declined_from_slack_and_the_audit_log_says_by_whom(team, slack, redis_server):
    socket = redis_server.folder / "sandbox.sock"
    team.sandbox_url = f"unix://{socket}"
    record = Witness(team)
    team.configure(top=witness.TOP)
    team.model.brain = playing(script(SCRIPT), lambda seen: Say(seen.results[0]["result"]))
    environ = slack.bot_environment() | {"SAYSO_CONFIG": str(team.folder / "sayso.toml")}
    with (
        sandbox_command(team.sandbox_url),
        Process("worker", team.folder, environ) as worker,
        Process("bot", team.folder, environ) as bot,
    ):
        until(lambda: slack.connected and socket.exists())
        assert slack.command(CAT, "C0SUPPORT", "/sayso", TASK).ok
        card = slack.card("C0APPROVALS")
        assert all(words in card.plain for words in ("send_email", "Cat", TASK, "owner@example.com"))
        slack.click(DAN, card, "sayso_approve")
        slack.told(DAN, "not one of its approvers")
        assert record.seen("send_email") == []
        slack.click(ANN, card, "sayso_approve")
        assert slack.message("Sent it.", "C0SUPPORT").thread_ts == slack.runs()[0].row.thread_ts
        until(lambda: not slack.latest(card).action_ids, "the card to lose its buttons")

        slack.command(CAT, "C0SUPPORT", "/sayso", TASK)
        slack.click(BOB, slack.card("C0APPROVALS"), "sayso_decline")
        slack.message("Not sent: declined.", "C0SUPPORT")

        slack.command(ADMIN, "C0GENERAL", "/sayso-audit", "tool:send_email")
        assert all(name in slack.told(ADMIN, "send_email").plain for name in ("Ann", "Bob"))
        assert (bot.stop(), worker.stop()) == (0, 0)

    assert (record.seen("lookup"), record.seen("send_email")) == (
        ["owner@example.com"] * 2,
        ["owner@example.com"],
    )
    audit = [*SAYSO, "audit", "tool:send_email", "--format", "jsonl"]
    lines = subprocess.run(audit, env=environ, check=True, capture_output=True, text=True).stdout.splitlines()
    decided = [(call["outcome"], call["decisions"][0]["user"]) for call in map(json.loads, lines)]
    assert decided == [("ok", ANN), ("declined", BOB)]
