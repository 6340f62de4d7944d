"""An edit gives nobody a call that they could not have had by asking."""

import pytest

from sayso_testing.model_server import Calls
from sayso_testing.office import refund
from sayso_testing.playbooks import do, playbook
from sayso_testing.team import ANN, BOB, CAT

ONLY_BY_PLAYBOOK = """
[[rules]]
tools = ["refund"]
when = 'caller == "chase"'
action = "approve"
approvers = ["requester"]

[[rules]]
tools = ["refund"]
"""


@pytest.fixture
def edited_and_approved(team, office):
    """Ann has edited Cat's refund, and approved it."""
    team.start(tools=office.tools)
    run = team.ask(Calls(refund(1, 5)))
    team.edit(run.card().items[0], ANN, order=2)
    team.approve(run.card(), ANN)
    return run


@pytest.mark.parametrize("second", [BOB, CAT])
def test_an_edit_runs_once_a_second_person_has_approved_it(team, office, edited_and_approved, second):
    card = edited_and_approved.card()
    assert (team.service.cards.waiting_for(second), office.done) == ([card.card.id], [])
    team.approve(card, second)
    assert (edited_and_approved.outcomes(), office.done) == (["ok"], [("refund", 2, 5)])


def test_the_requester_can_decline_someone_elses_edit(team, edited_and_approved):
    team.decline(edited_and_approved.card(), CAT)
    assert edited_and_approved.outcomes() == ["declined"]


def test_editing_gives_the_requester_no_vote(team, office):
    team.start(tools=office.tools)
    run = team.ask(Calls(refund(1, 5)))
    team.edit(run.card().items[0], CAT, order=2)
    assert team.click(run.card(), CAT).code == "not_allowed"


def start_chase(team, office, otherwise):
    chase = playbook(team.folder, "call('refund', {'order': 1, 'amount': 5})")
    team.start(f'{chase}{ONLY_BY_PLAYBOOK}action = "{otherwise}"\n', tools=office.tools)
    return do(team)


def test_an_edit_of_a_playbooks_call_is_denied_if_its_requester_would_be(team, office):
    run = start_chase(team, office, "deny")
    assert "denies" in team.try_edit(run.card().items[0], CAT, amount=5000).reason


def test_an_edit_of_a_playbooks_call_needs_the_approvers_that_its_requester_would(team, office):
    run = start_chase(team, office, "approve")
    team.edit(run.card().items[0], CAT, amount=5000)
    team.approve(run.card(), CAT)
    team.approve(run.card(), ANN)
    assert run.outcomes() == ["ok"]


def test_the_gate_judges_an_edited_call_without_its_playbook(team, office):
    run = start_chase(team, office, "allow")
    team.edit(run.card().items[0], CAT, amount=5000)
    card = run.card()
    team.stop()
    team.approve(card, CAT)
    team.start(f'{playbook(team.folder, "")}{ONLY_BY_PLAYBOOK}action = "deny"\n')
    assert (run.outcomes(), office.done) == (["not_permitted"], [])
