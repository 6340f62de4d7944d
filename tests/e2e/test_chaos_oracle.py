"""The oracle of `make chaos` reads Slack's messages. Here it is tried on a few jobs, with nothing killed."""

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
JOBS = jobs.KINDS.index("outside")
"""One of each kind that is asked for in Slack."""


@pytest.fixture
def broken_promises(team, slack, monkeypatch):
    def play(chance):
        record = witness.Witness(team)
        monkeypatch.setenv("WITNESS_FILE", str(record.file))
        team.model.brain = jobs.brain
        chores = playbook(team.folder, jobs.PLAYBOOK, jobs.PLAYBOOK_INPUTS, name="chores")
        team.start(LENIENT + chores, top=witness.TOP)
        slack.start_bot()
        people = People(slack, SimpleNamespace(failures=0), JOBS, chance, math.inf)

        def all_ended():
            people.act(0)
            return sum(bool(run.row.ended_at) for run in slack.runs()) == JOBS and slack.idle()

        try:
            until(all_ended, "every job to end")
        finally:
            people.finish()
        return Oracle(team, slack, record, people).broken(JOBS, [])

    return play


@pytest.mark.parametrize("chance", [APPROVES, DECLINES], ids=["approved", "declined"])
def test_it_finds_nothing_wrong_with_jobs_that_were_reported_truly(broken_promises, chance):
    assert broken_promises(chance) == []


def test_it_catches_a_heading_that_says_done_of_a_declined_job(broken_promises, monkeypatch):
    monkeypatch.setattr(run_messages, "_heading", lambda job: "✅ *Done*")
    assert sum(" is Done, " in each for each in broken_promises(DECLINES)) == JOBS
