"""Each check of the state machine's subjects fails when the product is broken on purpose.

Every story is played twice by fixed steps: on the product as it is, and then with a fault put in.
"""

import uuid
from dataclasses import replace
from types import SimpleNamespace

import pytest

from sayso.approvals import voting
from sayso.approvals.lifecycle import Move
from sayso.gate import beginning, gate, retrying, sign_ins
from sayso.ledger.ledger import Ledger
from sayso.policy import assess, rules, tokens
from sayso.policy.in_force import PolicyInForce
from sayso.policy.people import People
from sayso.requests import Cleared
from sayso.runs import scheduling, starting, triggers
from sayso.runs.drivers import performing
from sayso.runs.drivers.agent import loop
from sayso.runs.drivers.outside import calls, retries
from sayso.service import accounts, playbooks
from sayso.store.rates import Rates
from sayso.undo import planning, timed
from sayso.undo import starting as undo_starting
from sayso.worker import schedules
from sayso_testing.simulation.driver import HOUR
from sayso_testing.simulation.policies import ONE, TWO, Policy
from sayso_testing.simulation.record import Job, Line
from sayso_testing.simulation.rules.errands import EVE
from sayso_testing.simulation.rules.hooks import EVERYDAY, Hooks
from sayso_testing.simulation.rules.jobs import Jobs
from sayso_testing.simulation.rules.personal_results import PersonalResults
from sayso_testing.simulation.rules.schedules import Schedules
from sayso_testing.simulation.rules.sign_ins import SignIns
from sayso_testing.simulation.rules.undos import Undos
from sayso_testing.simulation.rules.webhooks import KEY_KEPT, Webhooks
from sayso_testing.team import ANN, BOB

pytestmark = pytest.mark.slow
STORIES = []


def story(subject, finding, *patches):
    def register(steps):
        STORIES.append(pytest.param(subject, steps, finding, patches, id=f"{steps.__name__}: {finding}"))
        return steps

    return register


def do_nothing(*_):
    pass


def always(*_):
    return True


def anything(*_):
    return uuid.uuid4().hex


def run_it_again(assessor, toolbox, call):
    return Cleared(call, toolbox.spec(call.tool), assessor.ledger.value(call.executed_arguments))


NO_FREEZES = (beginning, "is_frozen", do_nothing)
SAME_ACCOUNT = (sign_ins, "may_be_another_account", do_nothing)


@story(Jobs, "before its rate had room", (Rates, "_take_shared", do_nothing))
def deploy_between_two_writes_with_a_rate(machine):
    machine.publish(Policy(ONE, rated="send"), True)
    machine.approve_everything_and_work(["ok", "ok"], False)
    machine.deploy(False, True)


@story(Jobs, "lost its approval", (beginning, "Move", SimpleNamespace(POSTPONE=Move.RETURN)))
def let_a_write_be_busy(machine):
    machine.approve_everything_and_work(["busy"], False)


@story(SignIns, "left its run waiting", (accounts, "wake_connected", do_nothing))
@story(SignIns, "as another account than its card", SAME_ACCOUNT)
def connect_another_account_after_a_lapse(machine):
    machine.connect("cat")
    machine.end_the_sign_in(False, True)
    machine.connect("root")


@story(SignIns, "as another account than its card", SAME_ACCOUNT)
def kill_the_bot_as_another_account_is_connected(machine):
    machine.connect("cat")
    machine.approve_in_full(0)
    machine.connect("root", bot_dies_at=3)  # Just after the new tokens are stored.


@story(SignIns, "a retry was made as another account", SAME_ACCOUNT)
def connect_another_account_after_a_crash(machine):
    machine.deploy(True, True)
    machine.connect("cat")
    machine.approve_and_connect_another("root", "killed")


@story(PersonalResults, "before its requester had agreed", (assess, "_needs_leave_to_show", do_nothing))
def agree_to_show_one_call_of_two(machine):
    machine.connect("cat")
    machine.agree(0, False, {2}, "ok")


@story(Undos, "a call ran twice", (retrying, "try_again", run_it_again))
def kill_a_grant_at_each_boundary(machine):
    for boundary in range(1, 11):
        machine.grant("for good", boundary)


@story(Undos, "access ended early", (planning, "cover", do_nothing))
@story(Undos, "access outlasted its grants", (beginning, "_schedule_undo", do_nothing))
@story(Undos, "due for ever", (timed, "tend_due", do_nothing))
def grant_again_for_longer(machine):
    machine.grant("short", "ok")
    machine.grant("long", "ok")
    machine.let_time_pass(101, "ok")


@story(Undos, "during a freeze", NO_FREEZES)
def let_an_end_come_in_a_freeze(machine):
    machine.grant("short", "ok")
    machine.let_an_end_through_a_freeze("ok")


@story(Undos, "although the access had gone", (planning.Judge, "_read", lambda *_: ["gus"]))
def remove_the_member_by_other_means(machine):
    machine.member = "gus"
    machine.grant("short", "ok")
    machine.remove_outside_sayso()


@story(
    Undos,
    "undone twice",
    (undo_starting, "undoing", do_nothing),
    (planning, "undoing", do_nothing),
    (gate, "undoing", do_nothing),
)
def undo_a_grant_again_after_another(machine):
    for which in (0, 1):
        machine.grant("for good", "ok")
        machine.press_undo(which, True, "ok")


@story(Schedules, "missed its time", (schedules, "_start_asked", do_nothing))
@story(Schedules, "one time started two runs", (schedules, "_key", anything))
@story(Schedules, "a scheduled run made a schedule", (loop, "may_schedule", always))
@story(
    Schedules,
    "without the votes",
    (rules, "_CONFIRM_SCHEDULES", rules._CONFIRM_SCHEDULES.model_copy(update={"approvers": [ANN]})),
)
def kill_the_sweeper_as_a_schedule_starts(machine):
    machine.ask_for_a_schedule(False, True, "ok")
    machine.let_time_pass(HOUR + 1, "ok", 2)
    machine.let_time_pass(20, "ok")
    machine.approve_errands("ok")
    machine.approve_errands("ok")


@story(Schedules, "stopped another's schedule", (playbooks, "_may_stop", always))
@story(Schedules, "when it was not due", (scheduling, "stop", do_nothing))
def stop_a_schedule(machine):
    machine.ask_for_a_schedule(False, True, "ok")
    for user in (ANN, EVE):
        machine.stop_a_schedule(0, user)


@story(Schedules, "stands that nobody wants", (scheduling, "stop", do_nothing))
def leave_a_schedule_behind(machine):
    machine.ask_for_a_schedule(False, True, "ok")
    machine.let_eve_leave(True)


@story(Webhooks, "a wrong secret was taken", (triggers, "_shows", always))
def send_a_wrong_secret(machine):
    machine.send_a_wrong_secret("db1", 1)


@story(Webhooks, "a webhook was lost", (triggers, "_start", lambda *_: starting.Started("run_0", new=True)))
@story(Webhooks, "started a second run", (starting, "_key_of", anything))
@story(Webhooks, "an errand waits for nobody", (Ledger, "wake", do_nothing))
def redeliver_long_after_the_run(machine):
    machine.send_a_webhook("db1", True, None, "ok")
    machine.approve_errands("ok")
    machine.errands_can_move()
    machine.redeliver(0, KEY_KEPT + 1, None, "ok")


@story(Webhooks, "started a second run", (starting, "_recent_runs", lambda *_: []))
def send_again_after_the_api_has_died(machine):
    machine.send_a_webhook("db1", False, 2, "ok")
    machine.redeliver(0, 1, None, "ok")


@story(Webhooks, "someone who had left", (People, "why_not_start", do_nothing))
def approve_for_someone_who_has_left(machine):
    machine.send_a_webhook("db1", True, None, "ok")
    machine.let_eve_leave(True)


@story(Hooks, "without the votes", (PolicyInForce, "read", lambda self, tx: self.last_seen))
def tighten_the_rules_under_an_action(machine):
    machine.act("make", "ok")
    machine.approve_errands_only()
    machine.publish(Policy(replace(TWO, quorum=3)), False)
    machine.work_on_errands("ok")


@story(Hooks, "a declined call ran", (voting._Ballot, "_decline", do_nothing))
def decline_an_action(machine):
    machine.act("make", "ok")
    machine.press_a_button_of_an_errand(0, BOB, False, "ok")


@story(Hooks, "after its agent had given up", (calls, "cancel", do_nothing))
def give_up_an_action(machine):
    machine.act("make", "ok")
    machine.give_up(0)


@story(Hooks, "was allowed, and not approved", (performing, "Decision", SimpleNamespace(APPROVE=None)))
@story(Hooks, "an earlier one's answer", (retries.Sent, "key_for", lambda _, token: token))
@story(Hooks, "a retry began a second run", (retries.Sent, "key_for", anything))
def act_twice(machine):
    machine.act("make", "ok")
    machine.send_an_action_again(0)
    machine.act_again_after_an_approval(0)


@story(Hooks, "for no cause", (tokens, "why_stopped", anything))
def take_an_everyday_action(machine):
    machine.act(EVERYDAY, "ok")


@pytest.mark.parametrize(("subject", "steps", "finding", "patches"), STORIES)
def test_the_machine_catches_a_fault(request, monkeypatch, subject, steps, finding, patches):
    site = request.getfixturevalue("full_installation" if issubclass(subject, Jobs) else "installation")

    def play():
        (machine := subject(site)).begin(Policy(ONE), Job([Line(), Line("send"), Line("send")]))
        steps(machine)
        machine.teardown()

    play()
    for patch in patches:
        monkeypatch.setattr(*patch)
    with pytest.raises(AssertionError, match=finding):
        play()
