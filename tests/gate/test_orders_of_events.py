"""Awkward orders of events, each played once through the simulation of test_state_machine.py."""

from dataclasses import replace

import pytest

from sayso.audit.jobs import Ending
from sayso.service.card_views import Status
from sayso.service.cards import Counted
from sayso.store.tables import Notice
from sayso_testing.simulation.driver import Driver
from sayso_testing.simulation.installation import TYPO
from sayso_testing.simulation.policies import BRIEF, LARGE, ONE, PATIENCE, ROLES, SENIOR, TWO, Policy
from sayso_testing.simulation.record import Job, Line
from sayso_testing.team import ADMIN, ANN, BOB, CAT, DAN

BY_ROLE = Policy(ONE, large=replace(ROLES, also=(DAN,))), Job([Line(amount=LARGE)])


@pytest.mark.parametrize("change", ["declined", "edited"])
def test_a_failed_edit_brings_back_no_vote_from_before_an_earlier_call_changed(installation, change):
    driver = Driver(installation, Policy(TWO), Job([Line("send"), Line()]))
    driver.click(driver.card, ANN)
    assert not driver.edit(driver.card, driver.card.items[1], CAT, TYPO)
    if change == "declined":
        driver.click(driver.card, BOB, untick=[1])
    else:
        assert not driver.edit(driver.card, driver.card.items[0], CAT, 7)
    driver.work_until_idle()
    restored = driver.card.items[1]
    assert (restored.status, restored.arguments["amount"]) == (Status.WAITING, 5)
    assert not restored.tallies[0].approvals


@pytest.mark.parametrize(("playbook", "unasked"), [("chase", 3), ("tidy", 0), (None, 0)])
def test_only_the_playbook_that_a_rule_names_runs_unasked(installation, playbook, unasked):
    driver = Driver(
        installation,
        Policy(TWO, free_for="chase"),
        Job([Line()] * 3, "playbook" if playbook else "script", playbook),
    )
    driver.work_until_idle()
    assert len(driver.oracle.deliveries) == unasked


def test_the_oracle_fills_references_for_itself(installation):
    driver = Driver(installation, Policy(ONE), Job([Line("send"), Line("send", chained=True)]))
    assert driver.click(driver.card, ANN).approved == [1, 2]
    driver.work_until_idle()
    first, second = driver.oracle.deliveries
    assert second.arguments["note"] == first.made
    with pytest.raises(AssertionError, match="values that its approvers were not shown"):
        driver.oracle.judge(replace(second, key="other", arguments=second.arguments | {"note": "other"}))


def test_a_failed_edit_alone_costs_no_vote(installation):
    driver = Driver(installation, Policy(TWO), Job([Line("send"), Line()]))
    driver.click(driver.card, ANN)
    assert not driver.edit(driver.card, driver.card.items[1], CAT, TYPO)
    driver.work_until_idle()
    assert [vote.voter for vote in driver.card.items[1].tallies[0].approvals] == [ANN]


def approve_around_an_edit(installation, amount):
    """Call 2 is approved while the dry run of an edit to call 1 is being computed."""
    driver = Driver(installation, Policy(ONE), Job([Line(), Line()]))
    assert not driver.edit(driver.card, driver.card.items[0], CAT, amount)
    assert driver.click(driver.card, ANN).approved == [2]
    driver.work_until_idle()
    return driver


def test_an_untick_does_not_confirm_the_approved_call_that_it_reopens(installation):
    driver = approve_around_an_edit(installation, 7)
    assert driver.click(driver.card, BOB, untick=[1]) == Counted(declined=[1])
    driver.work_until_idle()
    assert not driver.oracle.deliveries
    assert [item.status for item in driver.card.items] == [Status.DECLINED, Status.WAITING]


def test_declining_all_covers_the_approved_call_that_it_reopens(installation):
    driver = approve_around_an_edit(installation, 7)
    assert driver.click(driver.card, BOB, approve=False) == Counted(declined=[1, 2], outdated=True)


def test_an_approval_given_beside_an_edit_is_asked_again_if_the_edit_is_not_kept(installation):
    driver = approve_around_an_edit(installation, TYPO)
    assert [item.status for item in driver.card.items] == [Status.WAITING, Status.WAITING]


def test_nothing_expires_during_a_freeze_and_time_runs_again_after_it(installation):
    driver = Driver(
        installation, Policy(BRIEF, large=SENIOR), Job([Line(), Line("send"), Line(amount=LARGE)])
    )
    driver.freeze("refund")
    driver.click(driver.screens.waiting[0], ANN)
    driver.work_until_idle()
    for _ in range(3):
        driver.wait(3601)
        driver.sweep()
    driver.thaw()
    driver.work_until_idle()
    assert [each.tool for each in driver.oracle.deliveries] == ["refund", "send"]
    card = driver.card
    driver.wait(3601)
    driver.sweep()
    assert driver.screens.cards[card.card.id].items[0].status == Status.EXPIRED


def test_a_write_that_was_interrupted_is_tried_again_only_after_the_thaw(installation):
    driver = Driver(installation, Policy(ONE), Job([Line("send")]))
    driver.restart(idempotent=True)
    driver.click(driver.card, ANN)
    driver.work("killed")
    driver.freeze("*")
    driver.restart(idempotent=True)
    driver.work_until_idle()
    assert (driver.run.held, len(driver.oracle.deliveries)) == ("send", 1)
    driver.thaw()
    driver.work_until_idle()
    assert len(driver.oracle.deliveries) == 2


def test_an_escalation_is_announced_once_and_survives_a_restart(installation):
    driver = Driver(installation, *BY_ROLE)
    driver.click(driver.card, ANN)
    assert driver.click(card := driver.card, ADMIN).code == "not_allowed"
    driver.wait(PATIENCE)
    for _ in range(2):
        driver.restart()
        driver.sweep()
    with installation.db.read() as tx:
        assert [each.version for each in tx.where(Notice, kind="reminder", subject=card.card.id)] == [1]
    assert driver.bot.cards.waiting_for(ADMIN) == [card.card.id]
    assert driver.click(card, ADMIN).approved == [1]
    driver.work_until_idle()
    assert len(driver.oracle.deliveries) == 1


def test_whoever_edited_a_call_can_fill_one_of_its_seats(installation):
    driver = Driver(installation, *BY_ROLE)
    assert not driver.edit(driver.card, driver.card.items[0], ANN, LARGE + 1)
    driver.work_until_idle()
    for user in (ANN, DAN):
        assert driver.click(driver.card, user).approved == [1]
    driver.work_until_idle()
    assert len(driver.oracle.deliveries) == 1


def across_a_deploy(installation, lines, *, approve):
    """A default changes after the card was decided. Any card that follows is approved."""
    driver = Driver(installation, Policy(ONE, free_tool="send"), Job(lines))
    driver.click(driver.card, ANN, approve=approve)
    driver.restart(cascade=False)
    driver.work_until_idle()
    for card in driver.screens.waiting:
        driver.approve_in_full(card)
    driver.work_until_idle()
    return driver


def test_a_job_whose_steps_all_ran_across_a_deploy_is_done(installation):
    driver = across_a_deploy(installation, [Line(), Line(), Line("send", chained=True)], approve=True)
    assert driver.bot.runs.view(driver.run_id).job.ending == Ending.DONE


def test_an_allowed_step_keeps_the_defaults_that_its_card_showed(installation):
    driver = across_a_deploy(installation, [Line(), Line("send")], approve=True)
    assert driver.oracle.deliveries[1].arguments["options"] == {"cascade": True}


def test_a_deploy_does_not_free_an_allowed_step_from_the_decline_before_it(installation):
    assert not across_a_deploy(installation, [Line(), Line("send")], approve=False).oracle.deliveries


def test_a_job_is_not_done_without_a_write_that_its_card_left_for_later(installation):
    driver = Driver(installation, Policy(ONE), Job([Line(), Line(chained=True)]))
    driver.click(driver.card, ANN)
    for fate in ("ok", "skips", "ok"):
        driver.work(fate)
    assert driver.bot.runs.view(driver.run_id).job.ending == Ending.PARTLY_DONE


def test_a_job_is_not_done_without_an_allowed_step_that_it_skipped_before_a_second_card(installation):
    job = Job([Line(), Line("send"), Line(), Line(chained=True)])
    driver = Driver(installation, Policy(ONE, free_tool="send"), job)
    driver.click(driver.card, ANN)
    for fate in ("ok", "skips"):
        driver.work(fate)
    for _ in ("the hold", "the second card"):
        driver.work_until_idle()
        driver.click(driver.card, ANN)
    driver.work_until_idle()
    assert driver.bot.runs.view(driver.run_id).job.ending == Ending.PARTLY_DONE


def test_a_step_that_needed_approval_only_while_its_worker_was_dead_counts_as_made(installation):
    driver = Driver(installation, lenient := Policy(ONE, free_tool="send"), Job([Line(), Line("send")]))
    driver.click(driver.card, ANN)
    driver.work()
    driver.publish(Policy(ONE))
    driver.work("killed")
    driver.publish(lenient)
    driver.restart()
    driver.work_until_idle()
    assert driver.bot.runs.view(driver.run_id).job.ending == Ending.DONE


def test_a_run_goes_on_when_its_own_worker_finds_that_a_card_has_expired(installation):
    driver = Driver(installation, Policy(ONE), Job([Line()]))
    assert not driver.edit(driver.card, driver.card.items[0], CAT, 7)  # This wakes the run.
    driver.publish(Policy(BRIEF))
    driver.wait(101)
    driver.work()
    driver.sweep()
    driver.work_until_idle()
    assert driver.run.ended_at
