"""What a person looks for is found, and nothing that is not theirs to see."""

import json
import time
from dataclasses import replace
from functools import partial

import pytest
import sqlalchemy as sa

from sayso.approvals import sweeps
from sayso.audit.records import CALL_FIELDS, gist_of_arguments
from sayso.audit.reports.story import Story
from sayso.audit.search import conditions, filters, query
from sayso.audit.search.activity import matching_events
from sayso.audit.search.filters import Filter
from sayso.audit.search.query import better_query
from sayso.ledger.ledger import open_ledger
from sayso.store.states import Resolution
from sayso.store.tables import Card, Proposal, Vote, calls, runs
from sayso_testing.model_server import Calls
from sayso_testing.office import email, lookup
from sayso_testing.records import new_database, write_run
from sayso_testing.team import ADMIN, ANN, BOB, CAT, on_both_databases, script

DAY = 86400
NOW = 1_800_000_000
RULE = '[[rules]]\nname = "{}"\ntools = ["send_email"]\naction = "{}"\n'


def parse(db, text, **options):
    return filters.parse(db, text, zone=None, now=NOW, **options)


def add(db, n, asked=0, *, voted=None, ran=None, run=None, **columns):
    """A call in a run of its own. Times are in days ago, and the vote is Ann's."""
    id = write_run(db, {"n": n}, at=NOW - asked * DAY)
    with db.write() as tx:
        if voted is not None:
            ours = {"id": id, "run_id": id}
            same = ["card_id", "lineage", "batch", "tool", "tool_digest", "arguments", "fingerprint"]
            texts = dict.fromkeys([*same, "asked_fingerprint"], id) | {"state": "used", "requirements": []}
            tx.insert(Card(**ours, created_at=0))
            tx.insert(Proposal(**ours, **texts, position=1, created_at=0, expires_at=0))
            vote = {"voter": ANN, "name": "Ann", "decision": "approve", "at": NOW - voted * DAY}
            tx.insert(Vote(**ours, **vote, proposal_id=id, lineage=id))
            columns["lineage"] = id
        columns["executed_at"] = None if ran is None else NOW - ran * DAY
        tx.execute(calls.update().where(calls.c.run_id == id).values(columns))
        if run:
            tx.execute(runs.update().where(runs.c.id == id).values(run))


def numbers(db, wanted):
    """The stream, pages in both directions and the plain conditions must all agree."""
    found = list(query.matching(db, wanted))
    for newest_first in (True, False):
        pages = [query.page(db, wanted, 2, newest_first=newest_first)]
        while after := pages[-1].more:
            pages.append(query.page(db, wanted, 2, after=after, newest_first=newest_first))
        assert [call for page in pages for _, call in page.found] == found[:: -1 if newest_first else 1]
    with db.read() as tx:
        ids = tx.execute(sa.select(calls.c.id).where(*conditions.conditions(tx, wanted))).scalars()
        assert set(ids) == {call["call_id"] for call in found}
    return [call["arguments"]["n"] for call in found]


@on_both_databases
@pytest.mark.parametrize("few_votes", [500, 1])
def test_every_way_of_searching_finds_the_same_calls(database_url, monkeypatch, few_votes):
    monkeypatch.setattr(conditions, "_FEW_VOTES", few_votes)
    with new_database(database_url) as db:
        add(db, 1, 9, voted=8, ran=8, rule="Big, risky", scope="write")
        add(db, 2, 7, voted=4, ran=4, rule="rules[2]", run={"caller": "CI"})
        add(db, 3, 6, ran=4, outcome="outcome_unknown", late_outcome="ok")  # A freeze held it.
        add(db, 4, 4.5, ran=4.5, scope="read", run={"origin_channel": "C0HR"})
        add(db, 5, 4, voted=1, outcome="declined")
        add(db, 6, 2, voted=4, ran=2)  # It was listed on a card before it was made.
        expected = {
            "since:5d until:3d": [4, 5],
            "since:5d until:3d time:any": [2, 3, 4, 5, 6],
            "since:5d until:3d time:decided": [2, 6],
            "since:5d until:3d time:ran": [2, 3, 4],
            "since:3d time:any approver:U0ANN": [5, 6],
            "outcome:ok": [1, 2, 3, 4, 6],
            "outcome:outcome_unknown": [3],
            'rule:"big, RISKY" rule:2': [1, 2],
            "scope:read": [4],
            "channel:C0HR": [4],
            "caller:ci": [2],
        }
        assert {text: numbers(db, parse(db, text)) for text in expected} == expected
        assert query.left_out(db, parse(db, "since:5d until:3d")) == 3
        of_ann = {"": [1, 2, 5, 6], "outcome:ok since:5d time:any": [2, 6], "channel:C0SUPPORT": []}
        assert {text: numbers(db, replace(parse(db, text), reader=ANN)) for text in of_ann} == of_ann


@pytest.mark.parametrize("text", ["rule:rare", "scope:write", "channel:C0HR", "caller:ci"])
def test_a_filter_with_no_index_stops_at_the_bound_and_can_be_carried_on(database_url, text):
    with new_database(database_url) as db:
        add(db, 1, 9, rule="rare", scope="write", run={"origin_channel": "C0HR", "caller": "ci"})
        write_run(db, *[{}] * 9, at=NOW)
        first = query.page(db, parse(db, text), 5, scan_limit=6)
        rest = query.page(db, parse(db, text), 5, scan_limit=6, after=first.more)
        assert (first.found, len(rest.found), rest.more) == ([], 1, None)
        # Where a search has got to would tell of someone else's call.
        assert query.page(db, replace(parse(db, text), reader=BOB), 5, scan_limit=6).more is None


@pytest.mark.parametrize(
    ("typed", "hint"),
    [
        ("xena yesterday", "xena since:yesterday time:any"),
        ("Cat xena", "user:Cat xena"),
        ("lookup 7d", "tool:lookup since:7d time:any"),
        ("yuri yesterday", None),
    ],
)
def test_a_hint_is_given_only_if_it_works(database_url, typed, hint):
    with new_database(database_url) as db:
        write_run(db, {"to": "xena@example.com"}, at=NOW - DAY)
        assert better_query(db, typed, partial(parse, db)) == hint
        assert not better_query(db, typed, lambda text: replace(parse(db, text), reader=BOB))


def test_the_terminal_says_what_its_default_left_out(team, cli):
    team.configure()
    write_run(team.db, {"to": "xena@example.com"}, at=time.time() - 3 * DAY)
    with team.db.write() as tx:
        tx.execute(calls.update().values(executed_at=time.time()))
    assert "Left out: 1 call decided or run in this range" in cli("since:yesterday").err
    assert "sayso audit xena since:yesterday time:any" in cli("xena", "yesterday").err
    assert "xena@example.com" in cli("xena", "since:yesterday", "time:any").out


def test_only_auditors_read_more_of_a_fact_than_their_card_showed(database_url):
    facts = {"values": {"order": "iban"}, "preview": {"rows": "iban"}, "shown": {"Total": "ninety"}}
    with new_database(database_url) as db:
        add(db, 1, voted=0)
        [run] = (call["run_id"] for call in query.matching(db, Filter()))
        with open_ledger(db, run) as ledger:
            ledger.tx.execute(calls.update().values(facts=ledger.put(facts)))
        for reader, seen in {None: (True, None), ANN: (False, True), CAT: (False, False)}.items():
            for read in (query.matching(db, Filter(reader=reader)), Story(db, run, None, reader).entries()):
                assert "lookup" in (text := repr(list(read)))
                assert ("iban" in text, reader and "ninety" in text) == seen


def test_a_row_leads_with_what_identifies_the_call():
    arguments = {"body": "Dear Xena, " * 50, "urgent": True, "subject": "Your bill", "to": "xena@example.com"}
    call = {"arguments": arguments, "executed_arguments": None, "erased": False}
    assert gist_of_arguments(call, 160).startswith('to="xena@example.com", urgent=true, subject="Your bill"')


def test_new_fields_follow_the_released_columns():
    assert CALL_FIELDS[23:] == (
        "erased",
        "caller",
        "facts",
        "resolution",
        "channel",
        "policy",
        "undoes",
        "undone_by",
        "account",
        "origins",
    )


@pytest.mark.parametrize(("action", "outcome"), [("approve", "ok"), ("deny", "not_permitted")])
def test_a_call_names_the_policy_that_last_judged_it(team, office, action, outcome):
    team.start(RULE.format("First", "approve"), tools=office.tools)
    run = team.ask(Calls(lookup("a"), email("ann")))
    run.card()
    team.start(RULE.format("Second", action))
    sweeps.recount_waiting(team.db, team.core.in_force)
    if action == "approve":
        team.approve(run.card())
    run.ended()
    changed = (each for each in matching_events(team.db, Filter()) if each["kind"] == "configuration.changed")
    first, second = (each["data"]["policy"] for each in changed)
    read, sent = query.matching(team.db, Filter())
    assert first != second
    assert (read["policy"], read["channel"]) == (first, "C0SUPPORT")
    assert (sent["policy"], sent["rule"], sent["outcome"]) == (second, "Second", outcome)


def test_a_change_of_configuration_says_who_and_what_and_holds_no_secret(team, cli):
    server = '[mcp.notes]\nurl = "https://notes.test/{0}"\nheaders = {{ Authorization = "{0}" }}\n'
    team.configure(RULE.format("Mail", "approve") + server.format("hunter2"))
    team.core.publish_policy("bot")
    rules = RULE.format("New", "deny") + RULE.format("Mail", "approve")
    team.configure(rules + server.format("hunter3"), top=f'auditors = ["{BOB}"]')
    team.core.publish_policy("reload", "cli:dana")
    team.configure(rules.replace("approve", "allow") + server.format("hunter3"), top=f'auditors = ["{BOB}"]')
    team.core.publish_policy("reload", "cli:dana")
    exported = cli("events", "configuration.changed", format="jsonl").out
    first, second, *_ = map(json.loads, exported.splitlines())
    assert (first["data"]["changes"], second["actor"]) == (None, "cli:dana")
    assert second["data"]["changes"] == [
        {"setting": "auditors", "change": "added", "to": [BOB]},
        {"setting": "mcp.notes.headers.Authorization", "change": "changed"},
        {"setting": "mcp.notes.url", "change": "changed"},
        {
            "setting": "rules[1]",
            "change": "added",
            "to": {"name": "New", "tools": ["send_email"], "action": "deny"},
        },
    ]
    assert 'reload: rules[2].action changed "approve" → "allow"' in cli("events").out
    with team.db.read() as tx:
        assert "hunter" not in exported + str(tx.execute(sa.text("SELECT body FROM snapshots")).all())


def test_an_earlier_answer_stored_by_the_first_release_is_context_and_no_step(team):
    team.configure()
    earlier, run = write_run(team.db, at=1), write_run(team.db, at=2)
    with team.db.write() as tx:
        tx.execute(runs.update().values(thread_ts="1.0"))
    usage = {"input_tokens": 0, "output_tokens": 0, "cached_tokens": 0}
    with open_ledger(team.db, run) as ledger:
        ledger.append("run.briefed", {})
        for text in ("The earlier answer", "Its own words"):
            ledger.append("message.reply", {"turn": ledger.put({"text": text, "calls": [], "usage": usage})})
        ledger.append("run.stepped", {"steps": 1})
    *_, link, told, step = Story(team.db, run, None).entries()
    assert (link.other_run, told.title, step.title) == (
        earlier,
        "Context: how an earlier run ended",
        "Step 1",
    )
    assert (told.lines[0].text, step.lines[1].text) == ("The earlier answer", "Its own words")


def records(team, text, reader=None):
    wanted = filters.parse(team.db, text, zone=None, now=time.time())
    return list(query.matching(team.db, replace(wanted, reader=reader)))


@on_both_databases
def test_a_call_that_was_declined_and_never_reached_is_found(team, office):
    team.start(RULE.format("Mail", "approve"), tools=office.tools)
    code = "for to in ('ann', 'bob', 'xena'):\n    if not call('send_email', {'to': to})['ok']: break"
    team.approve((run := team.ask(script(code))).card(), unticked=[2, 3])
    run.ended()
    narrowings = ("", "decision:declined", "outcome:declined", "approver:U0ANN", "tool:send_* scope:write")
    for narrowing in (*narrowings, "rule:mail", "since:1d time:any", f"run:{run.id}", "user:U0CAT"):
        (found,) = records(team, f"xena tool:send_email {narrowing}")
        assert (found["call_id"], found["outcome"], found["arguments"]["to"]) == (None, "declined", "xena")
    assert [len(records(team, "xena tool:send_email", reader=reader)) for reader in (ANN, BOB)] == [1, 0]
    assert len(records(team, "tool:send_email")) == 3


@on_both_databases
@pytest.mark.parametrize(("found", "outcome"), [("happened", "ok"), ("did_not_happen", "tool_failed")])
def test_an_unknown_outcome_is_listed_as_a_person_found_it(team, office, cli, found, outcome):
    team.start(RULE.format("Mail", "allow"), tools=office.tools)
    (run := team.ask(Calls(email("flaky")))).ended()
    assert not team.service.on_call.resolve(run.calls()[0].id, ADMIN, Resolution(found))
    assert f"{outcome} (found by a person" in cli(f"outcome:{outcome}").out
    assert run.ended().job.ending == ("done" if outcome == "ok" else "not_done")
