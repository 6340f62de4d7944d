import csv
import io
import json
import time

import pytest

from sayso.audit.reading import INLINE
from sayso.audit.reports import export
from sayso.audit.search import conditions, filters, query
from sayso.audit.search.filters import Filter
from sayso_testing.model_server import Calls
from sayso_testing.office import email, lookup, refund
from sayso_testing.records import new_database, write_run
from sayso_testing.team import ANN, BOB, CAT, DAN, on_both_databases, script


def find(db, text):
    return list(query.matching(db, filters.parse(db, text, zone=None, now=time.time())))


@on_both_databases
def test_each_filter_finds_its_calls_with_everything_on_record(team, office, monkeypatch):
    team.start(tools=office.tools)
    first = team.ask(Calls(lookup("a"), email("ann@acme.test")), text="Chase the invoice")
    team.edit(first.card().items[0], user=BOB, body="Pay the late fee")
    team.approve(first.card())
    first.ended()
    second = team.ask(
        script('call("refund", {"order": 1, "amount": 5})\ncall("lookup", {"key": "b"})'), user=DAN
    )
    team.decline(second.card(), user=BOB, reason="Not ours")
    second.ended()
    third = team.ask(Calls(refund("x", 1)))
    third.ended()

    expected = {
        "": ["lookup", "send_email", "run_script", "refund", "lookup", "refund"],
        f"run:{first.id}": ["lookup", "send_email"],
        "user:dan": ["run_script", "refund", "lookup"],
        "user:dan tool:lookup rehearsal:yes": ["lookup", "lookup"],
        "approver:ann": ["send_email"],
        "approver:bob": ["send_email", "refund"],
        "decision:declined": ["refund"],
        "approver:ann decision:declined": [],
        "tool:SEND_*": ["send_email"],
        "tool:nothing": [],
        "outcome:declined,invalid_arguments": ["refund", "refund"],
        "since:1h tool:send_email": ["send_email"],
        "until:1h": [],
        "“LATE FEE” acme.test": ["send_email"],
        "invoice": ["lookup", "send_email"],
        '"not ours"': ["refund"],
        "result": [],
    }
    for few_votes in (500, 1):
        monkeypatch.setattr(conditions, "_FEW_VOTES", few_votes)
        assert {text: [call["tool"] for call in find(team.db, text)] for text in expected} == expected

    [sent] = find(team.db, "tool:send_email")
    assert sent["arguments"] == {"to": "ann@acme.test"}
    assert sent["executed_arguments"] == {"to": "ann@acme.test", "body": "Pay the late fee"}
    assert [(each["user"], each["name"], each["decision"]) for each in sent["decisions"]] == [
        (BOB, "Bob", "edit"),
        (ANN, "Ann", "approve"),
    ]
    assert (sent["run_id"], sent["requester"], sent["step"], sent["script_id"]) == (first.id, CAT, 1, None)
    assert (sent["valid"], sent["rehearsal"], sent["rule"], sent["outcome"]) == (True, False, "default", "ok")
    assert sent["result"]["result"] == {"id": "m1"}
    assert sent["duration_ms"] >= 0
    assert sent["requested_at"] <= sent["decisions"][1]["at"] <= sent["executed_at"]
    [declined] = find(team.db, "outcome:declined")
    assert declined["script_id"]
    assert declined["decisions"][0]["reason"] == "Not ours"
    assert (declined["executed_arguments"], declined["executed_at"]) == (None, None)


@on_both_databases
def test_words_match_in_any_case_and_script_and_mean_only_themselves(database_url):
    texts = ["Grüße aus MÜNCHEN", "ΟΔΟΣ Привет", "100% a_b", "100x aXb", 'C:\\new "x"\nnext', "cafe\u0301"]
    texts.append("x" * INLINE + " needle")
    with new_database(database_url) as db:
        write_run(db, *({"text": text} for text in texts))
        searches = {"münchen GRÜSSE": 0, "οδος ПРИВЕТ": 1, "100%": 2, "a_b": 2, r'"c:\new"': 4, "CAFÉ": 5}
        for words, index in (searches | {"needle": 6, """'"x" next'""": 4}).items():
            assert [call["arguments"]["text"] for call in find(db, words)] == [texts[index]], words


@on_both_databases
def test_pages_neither_skip_nor_repeat_calls_that_share_a_time(database_url):
    with new_database(database_url) as db:
        write_run(db, *({"n": n} for n in range(7)))
        write_run(db, *({"n": n} for n in range(7, 12)))
        seen, after = [], None
        while not seen or after:
            page = query.page(db, Filter(), 4, after=after)
            seen.append([call["arguments"]["n"] for _, call in page.found])
            after = page.more
        assert seen == [[11, 10, 9, 8], [7, 6, 5, 4], [3, 2, 1, 0]]
        back = query.page(db, Filter(), 4, after=page.found[0][0], newest_first=False)
        assert [call["arguments"]["n"] for _, call in back.found] == [4, 5, 6, 7]


@on_both_databases
@pytest.mark.parametrize("newest_first", [True, False])
def test_calls_that_began_together_are_listed_in_the_order_of_their_list(database_url, newest_first):
    with new_database(database_url) as db:
        write_run(db, *({"n": n} for n in range(12)))
        pages = [query.page(db, Filter(), 3, newest_first=newest_first)]
        while after := pages[-1].more:
            pages.append(query.page(db, Filter(), 3, after=after, newest_first=newest_first))
        listed = [call["arguments"]["n"] for page in pages for _, call in page.found]
        assert listed == sorted(range(12), reverse=newest_first)


def test_a_long_search_stops_and_can_be_carried_on(database_url):
    with new_database(database_url) as db:
        write_run(db, {"word": "rare"}, *[{}] * 9)
        first = query.page(db, Filter(words=["rare"]), 5, scan_limit=6)
        rest = query.page(db, Filter(words=["rare"]), 5, scan_limit=6, after=first.more)
        assert (first.found, len(rest.found), rest.more) == ([], 1, None)


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1+1", "@SUM(A1)", "\t=1", " \n=1", "\r=1", "＝1", 'a";=1'])
def test_a_cell_never_becomes_a_formula(text):
    written = "".join(export.lines([{"task": text, "arguments": {"a": text}}], "csv", ["task", "arguments"]))
    [_, (task, arguments)] = csv.reader(io.StringIO(written))
    assert task[0] in "'\\a"
    assert json.loads(arguments) == {"a": text}


def test_a_json_line_is_one_printable_line_with_the_same_value():
    record = {"text": "a\u2028b\x1b[2J\x9b\u202e\ud800"}
    [line] = export.lines([record], "jsonl", ())
    assert line[:-1].isprintable()
    assert json.loads(line) == record
