"""The page's commands work on a real record, and the reference names every field that they print."""

import json
import re
import signal
import time

import pytest

from sayso.audit.search import filters
from sayso.audit.search.activity import record_query
from sayso.ledger.sealing import seal_all
from sayso_testing.manual import Page, type_in
from sayso_testing.model_server import Calls
from sayso_testing.office import email
from sayso_testing.programs import require
from sayso_testing.records import write_run
from sayso_testing.team import ANN, RunHandle
from sayso_testing.waiting import until

PAGE, REFERENCE = Page("how-to/answer-an-auditor.md"), Page("reference/audit.md")


@pytest.fixture
def run(team, office, folder):
    """An email that Ann approved."""
    team.start(tools=office.tools)
    folder.environ |= team.environ
    run = team.ask(Calls(email("ada@example.com", body="You owe a late fee")))
    team.approve(run.card())
    run.ended()
    team.stop()
    seal_all(team.db)
    return run


def test_a_phrase_leads_to_the_call_its_story_and_its_rules_figures(run, folder):
    assert run.id in type_in(folder, PAGE.block("late fee"))
    assert run.id in folder.run("audit", *REFERENCE.block("late fee").split(" ", 3)[3].split()).out
    assert "configuration.changed" in type_in(folder, PAGE.block("audit events"))
    assert "You owe a late fee" in type_in(folder, re.sub(r"run_\w+", run.id, PAGE.block("audit show")))
    assert "Never declined" in type_in(folder, PAGE.block("audit summary"))


def test_a_kept_seal_still_verifies_after_a_key_is_added(run, folder):
    seal = re.search(r"Seal: (\S+)", type_in(folder, PAGE.block("$ sayso audit verify")))[1]
    folder.environ["SAYSO_AUDIT_KEY"] = "0123456789abcdef" * 4
    assert "now covers" in type_in(folder, PAGE.block("add-key"))
    assert "intact" in type_in(folder, PAGE.block("--seal").replace("$KEPT_SEAL", seal))


def test_retention_erases_only_what_is_over_a_year_old(team):
    team.configure()
    old, recent = (RunHandle(team, write_run(team.db, at=time.time() - days * 86400)) for days in (366, 364))
    team.start(PAGE.block("retain"))
    until(lambda: old.row.erased_at, "the erasure")
    assert recent.row.erased_at is None


@pytest.mark.slow
def test_the_feed_carries_on_where_it_stopped(run, team, folder):
    require("jq")
    file = folder.path / "events.jsonl"
    for marker in ("first", "second"):
        record_query(team.db, ANN, "cli", "query", marker)
        shell = folder.start("-c", PAGE.block("audit tail").replace("sayso", "exec sayso"), program="sh")
        until(lambda: file.exists() and f'"{marker}"' in file.read_text(), "the event", timeout=60)  # noqa: B023
        shell.send_signal(signal.SIGTERM)
        assert shell.ended() == 0
    kept = file.read_text().splitlines()
    assert kept == folder.run("audit", "tail").out.splitlines()[: len(kept)]


@pytest.mark.parametrize(
    ("heading", "words"),
    [
        ("Records", []),
        ("A run", ["show", "RUN"]),
        ("Other events", ["events"]),
        ("Summaries", ["summary"]),
        ("The feed", ["tail"]),
    ],
)
def test_the_reference_names_every_field(run, folder, heading, words):
    printed = folder.run("audit", *(each.replace("RUN", run.id) for each in words), "--format", "jsonl").out
    fields = json.loads(printed.splitlines()[0]).keys()
    assert fields - set(re.findall(r"`(\w+)`", REFERENCE.section(heading))) == set()


def test_the_reference_names_every_filter():
    assert set(re.findall(r"`(\w+):", REFERENCE.section("Filters"))) == set(filters.NAMES)
