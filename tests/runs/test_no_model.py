"""An installation with no [model]."""

from sayso.runs.starting import NO_MODEL, Task
from sayso_testing.team import CAT


def test_a_task_is_refused_with_the_reason(team):
    team.start(provider=None)
    refused = team.service.runs.start(Task("key", CAT, "Do the task", "command", "C0SUPPORT"))
    assert refused.reason == NO_MODEL


def test_a_task_that_was_taken_before_the_model_was_removed_fails_with_the_reason(team):
    team.configure()
    run = team.ask()
    team.start(provider=None)
    assert (run.ended().run.state, run.ended().reason) == ("failed", NO_MODEL)
