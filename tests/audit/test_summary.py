import csv
import io
import json
import time

import pytest
import sqlalchemy as sa
from playwright.sync_api import expect

from sayso.audit.reports.summary import summarise, waited
from sayso.audit.search import filters
from sayso.config import ConfigError
from sayso.rich_text import blocks
from sayso.store.states import Resolution
from sayso.store.tables import calls, proposals, runs, votes
from sayso_bot.audit import reader, summary_view
from sayso_testing.browser import browser_page
from sayso_testing.model_server import Calls, Say
from sayso_testing.office import email, lookup, refund
from sayso_testing.records import write_run
from sayso_testing.screen import Screen
from sayso_testing.team import ADMIN, ANN, BOB, CAT, DAN, on_both_databases, script

pytestmark = pytest.mark.slow

RULES = """
[[rules]]
name = "emails"
tools = ["send_email"]
action = "approve"

[[rules]]
name = "refunds"
tools = ["refund"]
action = "approve"
"""


def summary(team, text="", by="rule"):
    found = summarise(team.db, filters.parse(team.db, text, zone=None, now=time.time()), by)
    return {group[by]: group for group in found.groups} | {"total": found.total}


def has(group, **figures):
    assert {name: group[name] for name in figures} == figures


def a_quarter(team, office):
    """A list of three emails and an edited one, all approved; a declined refund; and a plain answer."""
    team.start(RULES, tools=office.tools)
    listed = team.ask(Calls(lookup("a"), email("a"), email("b"), email("bounce")), text="Chase invoices")
    team.approve(listed.card())
    listed.ended()
    edited = team.ask(Calls(email("c")))
    team.edit(edited.card().items[0], user=BOB, body="Dear C")
    team.approve(edited.card())
    edited.ended()
    declined = team.ask(Calls(refund(7, 95), ("made_up", {})), user=DAN)
    team.decline(declined.card())
    declined.ended()
    team.ask(Say("No tool needed."), user=DAN).ended()
    with team.db.write() as tx:
        tx.execute(sa.update(runs).values(input_tokens=1000, output_tokens=100))
        tx.execute(sa.update(proposals).values(created_at=1000))
        for run, at in ((listed, 1060), (edited, 8200), (declined, 1030)):
            tx.execute(sa.update(votes).where(votes.c.run_id == run.id).values(at=at))


@on_both_databases
def test_a_quarter_adds_up_and_a_click_on_a_list_is_one_click(team, office):
    a_quarter(team, office)
    rules = summary(team)
    assert list(rules)[:2] == ["emails", "refunds"]
    has(rules["emails"], calls=4, ok=3, failed=1, asked=4, approved=4, edited=1, declined=0, clicks=3)
    has(rules["emails"], never_declined=True, median_wait_seconds=60, longest_wait_seconds=7200)
    has(rules["emails"], runs=2, input_tokens=2000, output_tokens=200)
    has(rules["refunds"], not_run=1, declined=1, clicks=1, never_declined=False, median_wait_seconds=30)
    has(rules["default"], calls=1, asked=0, never_declined=False, median_wait_seconds=None)
    has(rules["total"], calls=7, clicks=4, runs=4, input_tokens=4000)
    assert set(summary(team, by="tool")) == {"lookup", "send_email", "refund", None, "total"}
    has(summary(team, by="user")[DAN], name="Dan", calls=2, runs=2, input_tokens=2000)
    has(summary(team, by="channel")["C0SUPPORT"], calls=7, runs=4)
    for text, figures in {
        "user:dan since:1h": (2, 2),
        "channel:C0SUPPORT": (7, 4),
        "tool:refund": (1, 1),
        "rule:emails outcome:ok": (3, 2),
        "invoices": (4, 1),
        "until:2001-01-01": (0, 0),
    }.items():
        total = summary(team, text)["total"]
        assert (total["calls"], total["runs"]) == figures, text


def test_a_declined_call_that_was_never_made_still_counts_against_its_rule(team, office):
    team.start(RULES, tools=office.tools)
    first = 'if call("send_email", {"to": "a"})["ok"]:\n    call("refund", {"order": 7, "amount": 5})'
    run = team.ask(script(first))
    team.decline(run.card())
    run.ended()
    rules = summary(team)
    has(rules["refunds"], calls=1, not_run=1, asked=1, declined=1, clicks=1)
    has(rules["total"], declined=2, clicks=1)
    assert "refunds" not in summary(team, "tool:send_email")
    assert "refunds" not in summary(team, "outcome:ok")
    for text in ("rule:refunds", "tool:refund since:1h user:cat"):
        has(summary(team, text)["refunds"], calls=1, declined=1, runs=1)
    for text in ("rule:other", "user:dan", "until:2001-01-01"):
        has(summary(team, text)["total"], asked=0, runs=0)


@pytest.mark.parametrize("news", [{"late_outcome": "ok"}, {"resolution": Resolution.HAPPENED}])
def test_a_call_that_is_known_by_now_to_have_worked_is_no_failure(team, news):
    team.configure()
    write_run(team.db, {})
    with team.db.write() as tx:
        tx.execute(sa.update(calls).values(outcome="outcome_unknown", executed_at=1, **news))
    has(summary(team)["total"], calls=1, ok=1, failed=0)


def test_the_terminal_keeps_text_as_text_in_every_format(team, cli):
    team.configure()
    name = "=cmd|\x1b[2J[bold]x\nTotal"
    write_run(team.db, {}, {"word": "summary"})
    with team.db.write() as tx:
        tx.execute(sa.update(calls).values(rule=name))
    table = cli("summary").out
    assert "=cmd|\\x1b[2J[bold]x Total" in table
    assert table.replace("\n", "").isprintable()
    has(json.loads(cli("summary", format="jsonl").out), rule=name, calls=2)
    [row] = csv.DictReader(io.StringIO(cli("summary", format="csv").out))
    assert row["rule"].startswith("'=cmd|\\x1b")
    assert f"Cat ({CAT})" in cli("Summary", by="users").out
    assert "No calls match" in cli("summary", "tool:none").out
    with team.db.write() as tx:
        tx.execute(sa.update(calls).values(rule="rules[2]"))
    assert ("Name your rules" in table, "Name your rules" in cli("summary").out) == (False, True)
    assert "1 call." in cli('"summary"').out
    assert '"action": "summary"' in cli("events", format="jsonl").out
    with pytest.raises(ConfigError, match="Choose from rule, tool, user, channel"):
        cli("summary", by="month")
    with pytest.raises(ConfigError, match="--by goes only with"):
        cli(by="tool")


def test_the_largest_summary_fits_in_a_message_and_mentions_nobody(team):
    team.configure()
    write_run(team.db, *({} for _ in range(40)))
    with team.db.write() as tx:
        tx.execute(sa.update(calls).values(rule="<!here> " + calls.c.id + "\u202e\U000e0041" * 500))
    found = summarise(team.db, filters.Filter(), "rule")
    for group in found.groups:
        group.update(dict.fromkeys(list(group)[1:], 10**9))
    shown = summary_view.render(found, "\u202e" * 500, 1).blocks
    assert blocks.fits(shown)
    assert "more not shown" in str(shown[-1])
    assert {block["type"] for block in shown if "<!here>" in str(block)} == {"rich_text"}


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("Summary", ("", None)),
        ("summary since:90d by tool", ("since:90d", "tool")),
        ("summary —by user tool:x", ("tool:x", "user")),
        ("summary --by=rule", ("", "rule")),
        ('summary "paid by card" by:channel', ('"paid by card"', "channel")),
        ('"summary"', None),
        ("summaryx", None),
    ],
)
def test_slack_takes_each_way_of_asking(text, meant):
    assert summary_view.asked_for(text) == meant


def test_waits_are_said_in_a_fitting_unit():
    said = [waited(seconds) for seconds in (None, 0, 90, 150, 3600, 9000, 864_000)]
    assert said == ["-", "0 s", "90 s", "2.5 min", "60 min", "2.5 h", "10 d"]


def test_an_admin_reads_the_summary_in_a_browser_and_others_are_refused(
    team, office, slack, cli, monkeypatch
):
    a_quarter(team, office)
    assert "  emails: 3 clicks for 4 approved calls, 1 edited\n" in (table := cli("summary").out)
    assert "refunds:" not in table
    slack.start_bot()
    with browser_page(height=1000) as page:
        screen = Screen(page, slack)
        screen.become(ADMIN)
        slack.command(ADMIN, "C0APPROVALS", "/sayso-audit", "summary since:90d")
        message = page.get_by_test_id("message").filter(has_text="Audit summary")
        screen.shows(message, "emails: 3 clicks", "summary-by-rule")
        expect(message).to_contain_text("3 clicks for 4 asked (4 approved, 1 edited) · median wait 60 s")
        screen.press(message, "By channel")
        screen.shows(message, "#support · 7 calls", "summary-by-channel")

    slack.command(ANN, "C0SUPPORT", "/sayso-audit", "summary")
    slack.told(ANN, "Only admins and auditors")
    for limit, value, said in (("SECONDS", -1, "takes too long"), ("CALLS", 6, "more than 6 calls")):
        monkeypatch.setattr(reader, f"MAX_SUMMARY_{limit}", value)
        slack.command(ADMIN, "C0SUPPORT", "/sayso-audit", "summary")
        slack.told(ADMIN, said)


def test_the_median_of_two_waits_lies_between_them(team, office):
    team.start(RULES, tools=office.tools)
    for order, wait in ((1, 4), (2, 77)):
        team.approve((run := team.ask(Calls(refund(order, 5)))).card())
        run.ended()
        with team.db.write() as tx:
            tx.execute(sa.update(proposals).values(created_at=1000))
            tx.execute(sa.update(votes).where(votes.c.run_id == run.id).values(at=1000 + wait))
    has(summary(team)["total"], median_wait_seconds=40)


def test_a_summary_counts_the_listed_calls_that_a_search_finds(team, office):
    team.start(RULES, tools=office.tools)
    code = "for to in ('ann', 'bob', 'xena'):\n    if not call('send_email', {'to': to})['ok']: break"
    team.approve((run := team.ask(script(code))).card(), unticked=[2, 3])
    run.ended()
    has(summary(team, "decision:declined")["emails"], calls=2, not_run=2, declined=2)
    has(summary(team, "xena")["emails"], calls=1, declined=1)
