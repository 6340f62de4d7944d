"""The oracle of `make chaos` reads Slack's messages. Here it is tried on a few jobs, with nothing killed."""

import json
import math
from types import SimpleNamespace

import pytest
from benchmarks.chaos import jobs
from benchmarks.chaos.admin import LENIENT
from benchmarks.chaos.oracle import Oracle
from benchmarks.chaos.people import People

from sayso_bot.delivery import run_messages
from sayso_testing import witness
from sayso_testing.playbooks import playbook
from sayso_testing.waiting import until

APPROVES, DECLINES = SimpleNamespace(random=lambda: 0), SimpleNamespace(random=lambda: 1)
PLAIN = [*map(jobs.Job, range(jobs.KINDS.index("outside")))]
"""One of each kind that is asked for in Slack."""
REVISED = BY_BUTTON, BY_REPLY = jobs.Job(5), jobs.Job(16)
UNDONE = jobs.Job(1)


@pytest.fixture
def record(team, monkeypatch):
    made = witness.Witness(team)
    monkeypatch.setenv("WITNESS_FILE", str(made.file))
    return made


@pytest.fixture
def play(team, slack, record):
    def play(asked, chance=APPROVES):
        """Returns a function that makes an oracle."""
        team.model.brain = jobs.brain
        chores = playbook(team.folder, jobs.PLAYBOOK, jobs.PLAYBOOK_INPUTS, name="chores")
        team.start(LENIENT + jobs.EMAILS_UNDO + chores, top=witness.TOP)
        slack.start_bot()
        people = People(slack, SimpleNamespace(failures=0), asked, chance, math.inf)

        def all_ended():
            at_rest = slack.idle() and all(run.row.ended_at for run in slack.runs()) and slack.idle()
            return not people.act(0) and at_rest

        try:
            until(all_ended, "every job to end")
        finally:
            people.finish()
        return lambda: Oracle(team, slack, record, people)

    return play


@pytest.mark.parametrize("chance", [APPROVES, DECLINES], ids=["approved", "declined"])
def test_it_finds_nothing_wrong_with_jobs_that_were_reported_truly(play, chance):
    asked = [*PLAIN, *REVISED]
    oracle = play(asked, chance)()
    assert oracle.broken(asked, []) == []
    figures = oracle.figures([])
    assert [figures[f"revisions by {way}"] for way in (jobs.BY_BUTTON, jobs.BY_REPLY)] == [1, 1]
    assert figures["writes undone by the button"] == (2 if chance is APPROVES else 0)


def test_it_catches_a_heading_that_says_done_of_a_declined_job(play, monkeypatch):
    monkeypatch.setattr(run_messages, "_heading", lambda job: "✅ *Done*")
    assert sum(" is Done, " in each for each in play(PLAIN, DECLINES)().broken(PLAIN, [])) == len(PLAIN)


def test_it_catches_each_wrong_that_is_put_in_the_tools_record(play, record):
    asked = [UNDONE, BY_BUTTON]
    oracle, true = play(asked), record.entries()

    def found(entries, busy=()):
        for file, lines in ((record.file, entries), (record.busy_file, busy)):
            file.write_text("".join(json.dumps(line) + "\n" for line in lines))
        return "\n".join(oracle().broken(asked, []))

    def entry(tool, subject):
        return next(each for each in true if (each["tool"], each["subject"]) == (tool, subject))

    undo, note = entry("take_back", "job 1 part 2"), entry("note", "job 1 part 3")
    charge = entry("charge", "job 5 part 5")
    busy = charge | {"at": charge["at"] - 1}
    assert not found(true, [busy | {"retry_after": 1 / 2}])
    assert "which was sent back" in found([*true, charge | {"subject": "job 5 draft 5"}])
    assert "was undone 2 times" in found([*true, undo])
    assert "though Undo was pressed" in found([each for each in true if each is not undo])
    assert "nobody had approved that" in found([each | {"at": 0} if each is undo else each for each in true])
    assert "job 1 slept for" in found([each | {"at": 0} if each is note else each for each in true])
    assert "sooner than its tool had asked" in found(true, [busy | {"retry_after": 2}])
    assert "ran 2 times after its tool was busy" in found([*true, charge], [busy | {"retry_after": 1 / 2}])
