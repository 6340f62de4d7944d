import csv
import io
import json
import os
import re
import subprocess
import sys
from contextlib import redirect_stdout
from pathlib import Path

import pytest
import sqlalchemy as sa

from sayso import tool
from sayso.audit.records import CALL_FIELDS
from sayso.config import ConfigError
from sayso.store.tables import calls
from sayso_testing.model_server import Calls
from sayso_testing.office import email
from sayso_testing.records import write_run
from sayso_testing.team import BOB, DAN, script

LOOP = """for to in ["ann@acme.test", "bob@acme.test", "cat@acme.test"]:
    name = call("lookup", {"key": to})["result"]
    if not call("send_email", {"to": to, "body": "Your contract ended"})["ok"]:
        break
print("stopped at", to)"""


def in_order(text, *pieces):
    position = 0
    for piece in pieces:
        assert piece in text[position:], f"{piece!r} is missing or out of order in:\n{text}"
        position = text.index(piece, position) + len(piece)


def test_a_word_from_the_email_leads_to_the_whole_story(team, office, cli):
    team.start(tools=office.tools)
    run = team.ask(script(LOOP), text="Tell the owners")
    team.click(run.card(), DAN)
    team.edit(run.card().items[0], user=BOB, body="Your contract has lapsed")
    team.approve(run.card(), unticked=[2])
    run.ended()

    found = cli("has lapsed", "tool:send_email")
    in_order(found.out, "Time (CE", run.id, "Cat", "send_email", "ok", "Bob edited, Ann approved", "1 call.")
    assert "with “has lapsed” · all dates" in found.err
    story = cli("show", run.id.upper()).out
    in_order(
        story,
        *("Request from Cat (U0CAT)", "Task: Tell the owners", "Step 1", "tokens in", "run_script  ok"),
        *(f"│ {line}\n" for line in LOOP.splitlines()),
        *("Printed: stopped at bob@acme.test", "lookup  ok", "send_email  ok", "rule: default", "took"),
        *(
            "Your contract ended",
            "Edited by Bob (U0BOB)",
            "Your contract has lapsed",
            "Approved by Ann (U0ANN)",
        ),
        *('Result: {"id": "m1"}', "send_email (listed, never made)", "cat@acme.test", "Click refused: Dan"),
        *("send_email  declined", "Declined by Ann", "Finished", "2 steps · 5 calls", "Answer: Done."),
    )
    whole = json.loads(cli("show", run.id, format="jsonl").out)
    assert (whole["origin"], whole["task"], whole["status"]) == ("command", "Tell the owners", "done")
    assert (whole["answer"], whole["input_tokens"], len(whole["calls"])) == ("Done.", run.row.input_tokens, 6)
    assert whole["ending"] == "partly_done"


def test_refusals_and_queries_are_listed_as_events(team, office, cli):
    team.start(tools=office.tools)
    team.core.publish_policy("bot")
    run = team.ask(Calls(email("a")))
    team.click(run.card(), DAN)
    team.service.runs.cancel(run.id, DAN)
    in_order(cli("show", run.id).out, "send_email  pending", "Cancellation refused: Dan", "Still ")
    cli("tool:x", format="csv")
    events = [json.loads(line) for line in cli("events", format="jsonl").out.splitlines()]
    assert [(event["kind"], event["data"].get("action")) for event in events] == [
        ("configuration.changed", None),
        ("click.refused", None),
        ("cancel.refused", None),
        *(("audit.queried", action) for action in ("show", "export", "events")),
    ]
    assert events[4]["actor"].startswith("cli:")
    assert events[4]["data"]["query"] == "tool:x"
    in_order(cli("events", "user:dan", "click").out, "click.refused", "Dan", run.id, "approvers", "1 event.")


def test_stored_text_cannot_steer_the_terminal(team, cli):
    team.configure()
    text = "\x1b]0;title\x07[bold red]x[/]\x9b2J\u202e\rFinished"
    run = write_run(team.db, {text: text}, text, task=f"{text}\n12:00:00  Approved")
    for output in (cli(), cli("show", run), cli(format="jsonl"), cli(format="csv")):
        assert "[bold red]x[/]" in output.out
        assert output.out.replace("\r\n", "").replace("\n", "").isprintable()
    assert "│ 12:00:00  Approved" in cli("show", run).out


def test_an_export_holds_every_call_oldest_first_and_a_closed_pipe_is_quiet(team, cli):
    team.configure()
    write_run(team.db, *({"n": n} for n in range(520)))
    rows = list(csv.DictReader(io.StringIO(cli(format="csv").out)))
    assert tuple(rows[0]) == CALL_FIELDS
    assert [json.loads(row["arguments"])["n"] for row in rows] == list(range(520))

    command = [sys.executable, "-m", "sayso_cli", "audit", "--format", "jsonl"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, env=os.environ, text=True, **pipes) as process:
        assert json.loads(process.stdout.readline())["arguments"] == {"n": 0}
        process.stdout.close()
        assert process.stderr.read() == "Calls: all dates\n"
    assert process.returncode == 0


def test_verify_prints_a_seal_to_keep_and_fails_on_a_changed_row(team, cli):
    team.configure()
    run = write_run(team.db, {})
    team.core.publish_policy("bot")
    first = cli("verify")
    seal = re.search(r"Seal: (\S+)", first.out)[1]
    assert (first.status, cli("verify", seal=seal).status) == (0, 0)
    in_order(first.out, "intact", "without a key", "not yet under it: 1 run")
    with team.db.write() as tx:
        tx.execute(sa.update(calls).values(tool="other"))
    failed = cli("verify")
    assert failed.status == 1
    in_order(failed.out, "has been altered", run, "has tool = 'other'")
    assert "Seal:" not in failed.out


def test_the_story_of_an_altered_run_is_still_told(team, cli):
    team.configure()
    run = write_run(team.db, {"n": 1}, {"n": 2})
    with team.db.write() as tx:
        tx.execute(sa.text("UPDATE payloads SET body = 'redacted'"))
        tx.execute(sa.text("UPDATE events SET data = '{}' WHERE seq = 2"))
    in_order(cli("show", run).out, "Task: redacted", "Event 2 (call.requested) cannot be read", "lookup  ok")
    assert json.loads(cli("show", run, format="jsonl").out)["task"] == "redacted"


@pytest.mark.skipif(sys.platform != "linux", reason="It needs /dev/full.")
def test_an_export_to_a_full_disk_says_that_it_is_incomplete(team, cli):
    team.configure()
    refused = pytest.raises(ConfigError, match="incomplete: No space left")
    with Path("/dev/full").open("w") as full, redirect_stdout(full), refused:
        cli(format="csv")


def test_a_query_without_the_key_is_refused_before_it_can_break_the_chain(team, cli, monkeypatch):
    team.environ["SAYSO_AUDIT_KEY"] = "the key"
    team.configure()
    write_run(team.db, {})
    with pytest.raises(ConfigError, match="SAYSO_AUDIT_KEY is not set"):
        cli()
    assert cli("verify").status == 1
    monkeypatch.setenv("SAYSO_AUDIT_KEY", "the key")
    assert (cli().status, cli("verify").status) == (0, 0)


def test_bad_usage_names_the_cause(team, cli):
    team.configure()
    mistakes = {
        "takes one run's id": lambda: cli("show"),
        "There is no run": lambda: cli("show", "run_0123456789abcdef"),
        "does not fit in CSV": lambda: cli("show", "run_0123456789abcdef", format="csv"),
        "is ambiguous": lambda: cli("since:01/02/2026"),
        "filtered only by": lambda: cli("events", "tool:x"),
        "--seal goes only with": lambda: cli(seal="1:ab"),
        "--seal takes a seal": lambda: cli("verify", seal="1:ab"),
        "takes nothing but --seal": lambda: cli("verify", "since:7d"),
    }
    for cause, mistake in mistakes.items():
        with pytest.raises(ConfigError, match=cause):
            mistake()


def test_the_story_shows_the_arguments_as_executed_only_where_they_differ(team, cli):
    @tool(scope="read")
    def search(word: str, limit: int = 25) -> None:
        """Search."""

    team.start(tools=[search])
    run = team.ask(Calls(("search", {"word": "a"})), Calls(("search", {"limit": 3, "word": "b"})))
    run.ended()
    [executed] = [line for line in cli("show", run.id).out.splitlines() if "as executed" in line]
    assert '"limit": 25' in executed
