from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sayso.audit.search import filters, query
from sayso.audit.search.filters import BadFilter, Filter
from sayso_testing.records import new_database
from sayso_testing.team import ANN, CAT

ZONE = ZoneInfo("America/New_York")
RUN = "run_0123456789abcdef"


def at(text):
    return datetime.fromisoformat(text).replace(tzinfo=ZONE).timestamp()


NOW = at("2026-03-09T22:30")  # Already the 10th in UTC, and the day after the clocks changed.


@pytest.fixture(scope="module")
def db(tmp_path_factory):
    with new_database(f"sqlite:///{tmp_path_factory.mktemp('filters')}/sayso.db") as db:
        yield db


def parse(db, text):
    return filters.parse(db, filters.from_slack(text), zone=ZONE, now=NOW, reader=CAT)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("", {}),
        ("user:<@U0ANN|ann a>", {"users": {ANN: "Ann Archer"}}),
        ("USER: <@U0ANN>", {"users": {ANN: "Ann Archer"}}),
        ("<@U0ANN>", {"users": {ANN: "Ann Archer"}}),
        ("user:u0ann,me", {"users": {ANN: "Ann Archer", CAT: "Cat Chen"}}),
        ("approver:@ann.archer", {"approvers": {ANN: "Ann Archer"}}),
        ("approver:“ann archer”", {"approvers": {ANN: "Ann Archer"}}),
        ("user:@ZOË", {"users": {"U0ZOE": "Zoë Öztürk"}}),
        ("Tool:Send_Email\u00a0tool:files_*", {"tools": ["send_email", "files_*"]}),
        ("outcome:OK,Outcome-Unknown", {"outcomes": ["ok", "outcome_unknown"]}),
        ("decision:Approved decision:edit", {"decisions": ["approve", "edit"]}),
        (f"run:{RUN.upper()} `{RUN}`", {"runs": [RUN, RUN]}),
        ("outcome:ok, declined fee", {"outcomes": ["ok", "declined"], "words": ["fee"]}),
        ("approver:<@U0ANN>, <@U0CAT>", {"approvers": {ANN: "Ann Archer", CAT: "Cat Chen"}}),
        ("tool:a, tool:b, “late fee” c, d", {"tools": ["a", "b"], "words": ["late fee", "c,", "d"]}),
        ("rule:2,default rule:“Big, risky”", {"rules": ["rules[2]", "default", "Big, risky"]}),
        ("scope:Write caller:`ci` time:Ran", {"scopes": ["write"], "callers": ["ci"], "time": "ran"}),
        (
            "channel:<#C0HR|hr>, <#C0OPS|> channel:c0it <#C0HR|hr>",
            {"channels": ["C0HR", "C0OPS", "C0IT"], "words": ["hr"]},
        ),
        ("rehearsal:YES", {"rehearsal": True}),
        ("<mailto:a@b.test|A@b.test> <http://b.test|b.test>", {"words": ["a@b.test", "b.test"]}),
        (
            "<https://b.test/?a=1&amp;b=2> &amp;lt; 12:30",
            {"words": ["https://b.test/?a=1&b=2", "&lt;", "12:30"]},
        ),
        ("“Late  Fee” ‘it’s due’ O’Brien", {"words": ["late fee", "it's due", "o'brien"]}),
        ('"re: tool:x"', {"words": ["re: tool:x"]}),
        ("since:7D", {"since": NOW - 7 * 86400}),
        ("since:30m ago agony", {"since": NOW - 1800, "words": ["agony"]}),
        ("until:2026-01-31 09:30:00 fee", {"until": at("2026-01-31T09:30"), "words": ["fee"]}),
        ("since:2hours", {"since": NOW - 7200}),
        ("since:Yesterday until:yesterday", {"since": at("2026-03-08"), "until": at("2026-03-09")}),
        ("since:today", {"since": at("2026-03-09")}),
        ("since:2026-01-31 until:2026/2/1", {"since": at("2026-01-31"), "until": at("2026-02-02")}),
        ("since:25/01/2026", {"since": at("2026-01-25")}),
        ("until:2026-01-31T09:30", {"until": at("2026-01-31T09:30")}),
        ("until:2026-01-31t14:30z", {"until": at("2026-01-31T09:30")}),
    ],
)
def test_filters_are_read_as_people_type_them(db, typed, meant):
    assert parse(db, typed) == Filter(**meant)


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("since:03/04/2026", "could be 4 March or 3 April. Write 2026-03-04 or 2026-04-03"),
        ("since:3/4/26", "ambiguous without a four-digit year"),
        ("since:2025-11-02T01:30", "the clocks changed"),
        ("since:2026-02-30", "since:2026-02-30 is not a date"),
        ("since:yesterday 9:30", "since:yesterday 9:30 is not a date"),
        ("since:3months", "not a date"),
        ("until:9999-12-31", "not a date"),
        ("since:today until:2026-01-01", "must be earlier"),
        ("since:1d since:2d", "given twice"),
        ("tools:refund", "tools: is not a filter. Did you mean tool:"),
        ("colour:red", "The filters are run:, user:"),
        ("to:xena@example.com", "leave out the name: xena@example.com"),
        ("before:2026-01-31", "Did you mean until:2026-01-31"),
        ("time:run", "is not a choice for time:"),
        ("time:ran time:any", "given twice"),
        ("scope:writes", "Did you mean write"),
        ("channel:general", "is not a channel's id"),
        ("outcome:unknown", "Did you mean unknown_tool or outcome_unknown"),
        ("decision:maybe", "Choose from approve, decline, request_changes, edit"),
        ("user:@nobody", "no record of anyone called @nobody"),
        ("user:ann", r"could be Ann Archer \(U0ANN\) or Ann Lee \(U0ANNE\)"),
        ("run:42", "is not a run's id"),
        ("tool:", "tool: needs a value"),
        ("tool: since:7d", "tool: needs a value"),
        ("“late fee", "never closed"),
        ("a\0b", "control character"),
        ("x" * 501, "the limit is 500"),
    ],
)
def test_a_bad_filter_gets_a_message_that_names_the_cause(db, typed, cause):
    with pytest.raises(BadFilter, match=cause):
        parse(db, typed)


def test_the_description_states_the_range_in_the_readers_zone(db):
    assert parse(db, "user:me fee since:yesterday until:yesterday").describe(ZONE) == (
        "asked by Cat Chen · with “fee” · from 2026-03-08 00:00 EST up to 2026-03-09 00:00 EDT"
    )
    assert parse(db, "").describe(ZONE) == "all dates"


def test_a_phrase_keeps_its_meaning_after_a_shell_has_taken_its_quotes(db):
    words = ["Re: late fee", "user:Ann Archer", "tool:a outcome:ok"]
    assert parse(db, filters.from_shell(words)) == parse(db, '"re: late fee" user:U0ANN tool:a outcome:ok')
    assert parse(db, filters.from_shell(["tool:a late fee"])) == parse(db, "tool:a late fee")
    phrases = ["response time: slow", "channel: general"]
    assert parse(db, filters.from_shell([*(f'"{each}"' for each in phrases), "rule:big refunds"])) == Filter(
        words=phrases, rules=["big refunds"]
    )


PIECES = [*(f" {name}:" for name in filters.NAMES), *"\"'“”<>|@,*[ ", "7d", "2026-01-01", "T10:00", "ok"]


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=4), max_size=6).map("".join))
def test_any_text_is_a_query_or_a_clear_refusal(db, text):
    try:
        wanted = parse(db, text)
    except BadFilter:
        return
    assert wanted.describe(ZONE)
    assert query.page(db, wanted, 5).found == []
