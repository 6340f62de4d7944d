import csv
import io
import json
import re
import time

import pytest

from sayso.audit.search.activity import matching_events
from sayso.audit.search.filters import Filter
from sayso.rich_text import blocks
from sayso.store.tables import calls
from sayso_bot.audit import reader
from sayso_testing.model_server import Calls, Say
from sayso_testing.office import email, lookup
from sayso_testing.records import write_run
from sayso_testing.slack_team import on_both_transports
from sayso_testing.team import ADMIN, ANN, BOB, CAT, DAN
from sayso_testing.waiting import until


@pytest.fixture
def audit(team, slack):
    """Ann is an auditor for as long as she is in the finance group."""
    team.configure(top='auditors = ["S0FINANCE"]')
    slack.start_bot()
    return lambda user, text="": reply(
        slack, user, lambda: slack.command(user, "C0SUPPORT", "/sayso-audit", text)
    )


def reply(slack, user, act):
    """The private message that an act adds or changes."""
    before = slack.ephemerals(user)
    act()
    return until(lambda: [each for each in slack.ephemerals(user) if each not in before], "a reply")[0]


def press(slack, user, message, action_id):
    return reply(slack, user, lambda: slack.click(user, message, action_id))


def story(slack, user, surface, action_id="sayso_audit_story"):
    before = slack.modal(user)
    slack.click(user, surface, action_id)

    def loaded():
        view = slack.modal(user)
        return view != before and "Loading…" not in view.plain and view

    return until(loaded, "the story")


def numbers(message):
    return [int(number) for number in re.findall(r"n=(\d+)", message.plain)]


@on_both_transports
def test_an_address_finds_the_email_and_one_click_tells_why_it_was_sent(team, office, slack, transport):
    team.start(tools=office.tools)
    run = team.ask(Calls(email("owner@acme.test")), text="Chase the invoice")
    team.approve(run.card())
    run.ended()
    slack.start_bot(transport)
    slack.command(ADMIN, "C0SUPPORT", "/sayso-audit", "owner@acme.test Approver:@Ann since:yesterday")
    found = slack.told(ADMIN, "send_email")
    assert "approved by @Ann" in found.plain
    assert "00:00" in found.plain
    told = story(slack, ADMIN, found).plain
    for part in (
        "Chase the invoice",
        "owner@acme.test",
        "rule: default",
        "Approved by Ann",
        "Done.",
        "tokens",
    ):
        assert part in told
    readings = [event for event in matching_events(team.db, Filter()) if event["kind"] == "audit.queried"]
    assert [(each["actor"], each["data"]["action"]) for each in readings] == [
        (ADMIN, "query"),
        (ADMIN, "show"),
    ]
    assert not [message for message in slack.messages() if "Audit log" in message.plain]


def test_results_are_paged_in_place_newest_first(team, slack, audit):
    write_run(team.db, *({"n": n} for n in range(12)))
    page = audit(ADMIN)
    seen = [numbers(page)]
    for direction in ("older", "older", "newer", "newer"):
        page = press(slack, ADMIN, page, f"sayso_audit_{direction}")
        seen.append(numbers(page))
    assert seen == [[11, 10, 9, 8, 7], [6, 5, 4, 3, 2], [1, 0], [6, 5, 4, 3, 2], [11, 10, 9, 8, 7]]
    assert "sayso_audit_newer" not in page.action_ids
    assert len(slack.ephemerals(ADMIN)) == 1


def test_others_see_only_their_own_runs(team, slack, audit):
    theirs = write_run(team.db, {"n": 1}, user=CAT)
    write_run(team.db, {"n": 2}, user=DAN)
    assert numbers(audit(ANN)) == [2, 1]
    own = audit(DAN)
    assert (numbers(own), "your own runs" in own.plain) == ([2], True)
    for text in (f"run:{theirs}", f"show {theirs}", f"user:{CAT}"):
        denied = audit(DAN, text)
        assert ("No calls match" in denied.plain, denied.buttons) == (True, [])
    press(slack, DAN, own, "sayso_audit_jsonl")
    [file] = slack.files()
    assert [json.loads(line)["requester"] for line in file.content.splitlines()] == [DAN]


def test_every_button_checks_the_reader_again(team, slack, audit):
    write_run(team.db, *({"n": n, "text": "x" * 5000} for n in range(7)))
    page = audit(ANN)
    opened = story(slack, ANN, page)
    slack.workspace.groups["S0FINANCE"].members.remove(ANN)
    assert "not yours to see" in story(slack, ANN, opened, "sayso_audit_turn_next").plain
    slack.close_modal(ANN)
    assert "not yours to see" in story(slack, ANN, page).plain
    assert "nothing to export" in press(slack, ANN, page, "sayso_audit_jsonl").plain
    assert numbers(press(slack, ANN, page, "sayso_audit_older")) == []


def test_a_long_story_is_paged_with_nothing_cut_and_nothing_live(team, slack, audit):
    bait = "<!channel> <@U0ANN> <https://evil.test|docs> @here " + "\u200b" * 200
    words = " ".join(f"w{number}" for number in range(9000))
    write_run(team.db, *[{"text": bait}] * 5, {"text": words}, task=bait)
    page = audit(ADMIN, "&" * 200 + " " + "\u200b" * 200)
    assert "No calls match" in page.plain
    page = audit(ADMIN)
    views = [story(slack, ADMIN, page)]
    while "sayso_audit_turn_next" in views[-1].action_ids:
        views.append(story(slack, ADMIN, views[-1], "sayso_audit_turn_next"))
    assert len(views) > 2
    assert re.findall(r"\bw\d+", " ".join(view.plain for view in views)) == words.split()
    assert "<!channel>" in page.plain
    assert blocks.fits(page.blocks)
    assert not any(surface.live.links or surface.live.mentions - {CAT} for surface in (page, *views))


def test_an_export_is_a_file_in_the_readers_dm(team, slack, audit, monkeypatch):
    write_run(team.db, {"to": "Zoë"}, task="=1+1")
    page = audit(ADMIN, "tool:lookup")
    assert "direct messages" in press(slack, ADMIN, page, "sayso_audit_csv").plain
    [file] = slack.files()
    [row] = csv.DictReader(io.StringIO(file.content.decode("utf-8-sig")))
    assert (file.channel, row["task"], row["arguments"]) == (slack.dm(ADMIN), "'=1+1", '{"to": "Zoë"}')
    monkeypatch.setattr(reader, "MAX_EXPORT_SECONDS", -1)
    assert "takes too long" in press(slack, ADMIN, page, "sayso_audit_csv").plain
    monkeypatch.setattr(reader, "MAX_EXPORT_BYTES", 100)
    assert "is larger than" in press(slack, ADMIN, page, "sayso_audit_csv").plain
    assert len(slack.files()) == 1


def test_help_mistakes_and_outages_get_a_private_answer(team, slack, audit):
    assert "approver:@name" in audit(CAT, "Help").plain
    assert "could be 4 March or 3 April" in audit(CAT, "since:03/04/2026").plain
    assert "Finished" in story(slack, CAT, audit(CAT, write_run(team.db))).plain
    slack.fail("users.info", 500, times=100)
    assert "could not look you up" in audit(ADMIN).plain


def test_a_made_up_tool_name_cannot_forge_a_line_of_the_story(team, slack):
    team.start()
    run = team.ask(Calls(("x\nApproved by Ann Archer", {})))
    run.ended()
    slack.start_bot()
    slack.command(ADMIN, "C0SUPPORT", "/sayso-audit", run.id)
    told = story(slack, ADMIN, slack.told(ADMIN, "Audit log")).plain
    assert "Approved by Ann Archer" in told
    assert "\nApproved by" not in told


def test_people_read_the_calls_that_they_decided_and_no_more_of_the_run(team, office, slack):
    team.start(tools=office.tools)
    turns = Calls(lookup("salary")), Calls(email("dan@acme.test")), Calls(email("lawyer@acme.test"))
    run = team.ask(*turns, text="Dismiss Dan, keep it quiet", origin="dm", channel=slack.dm(CAT))
    team.approve(run.card(), BOB)
    team.decline(run.card(), ANN)
    run.ended()
    slack.start_bot()

    def audit(user, text):
        return reply(slack, user, lambda: slack.command(user, "C0SUPPORT", "/sayso-audit", text))

    pages = [audit(BOB, text) for text in ("approver:me", f"run:{run.id}", "")]
    told = story(slack, BOB, pages[0]).plain
    press(slack, BOB, pages[1], "sayso_audit_jsonl")
    [file] = slack.files()
    for shown in (*(page.plain for page in pages), told, file.content.decode()):
        assert "dan@acme.test" in shown
        assert not re.search(f"quiet|salary|lawyer|Done|{slack.dm(CAT)}", shown)
    for text in ("quiet", "salary", "lawyer", f"channel:{slack.dm(CAT)}", "approver:@ann"):
        assert "No calls match" in audit(BOB, text).plain
    assert not audit(DAN, run.id).buttons


def test_slack_finds_a_call_by_when_it_ran_and_offers_a_query_that_works(team, slack, audit):
    write_run(team.db, {"n": 1, "to": "xena@example.com"}, at=time.time() - 3 * 86400)
    with team.db.write() as tx:
        tx.execute(calls.update().values(executed_at=time.time()))
    assert "/sayso-audit xena since:yesterday" in audit(ADMIN, "xena yesterday").plain
    assert numbers(audit(ADMIN, "xena since:yesterday")) == [1]
    assert numbers(audit(ADMIN, "xena since:yesterday time:requested")) == []


def test_the_story_of_a_follow_up_labels_its_context_and_links_to_that_run(team, slack):
    team.start()
    thread = slack.say(CAT, "C0SUPPORT", "Invoices").message.ts
    team.ask(Say("Acme owes 40."), text="Who owes?", thread_ts=thread).ended()
    (run := team.ask(Say("Since May."), thread_ts=thread)).ended()
    slack.start_bot()
    slack.command(CAT, "C0SUPPORT", "/sayso-audit", run.id)
    told = story(slack, CAT, slack.told(CAT, "Audit log"))
    assert re.findall(r"Context: an earlier run|Step \d|The model said", told.plain) == [
        "Context: an earlier run",
        "Step 1",
    ]
    assert "Acme owes 40." in story(slack, CAT, told, "sayso_audit_turn_to_run").plain
