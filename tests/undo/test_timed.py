"""A write that is made for a limited time ends once, and takes away only what it gave."""

import threading
import time
from types import SimpleNamespace
from unittest import mock

import pytest
import sqlalchemy as sa

from sayso import ToolError, TryAgain, tool
from sayso.audit.integrity.verify import verify
from sayso.gate.evidence.lookups import Lookups
from sayso.ledger import retention
from sayso.ledger.retention import erase_older_than
from sayso.store.states import Resolution
from sayso.store.tables import Alert, alerts, timed_undos
from sayso.undo import grants, timed
from sayso_testing.accounts_desk import UNDOS, set_status
from sayso_testing.model_server import Calls
from sayso_testing.team import ADMIN, CAT, DAN, RunHandle, on_both_databases, script
from sayso_testing.timed_undos import end_of, look, time_is_up
from sayso_testing.waiting import until

HOURS = 3600
BY_RULE = """
[[rules]]
tools = ["add_member", "set_status"]
action = "approve"
undo_after = "4h"

[[rules]]
tools = ["remove_member"]
action = "deny"
"""
ADD = Calls(("add_member", {"user": "eve"}))


def for_a_time(period, tool="add_member", arguments=None):
    return script(f"print(call({tool!r}, {arguments or {'user': 'eve'}!r}, undo_after={period!r}))")


def granted(team, turn=ADD, **task):
    run = team.ask(turn, **task)
    team.approve(run.card())
    run.ended()
    return run


def told(team):
    with team.db.read() as tx:
        return tx.select(Alert, sa.select(alerts))


@on_both_databases
def test_the_end_needs_no_second_card_and_happens_once(team, desk):
    team.start(UNDOS + BY_RULE, tools=desk.tools)
    run = granted(team)
    assert run.cards()[0].items[0].proposal.undo_after == 4 * HOURS
    assert end_of(team, run).due_at == pytest.approx(run.calls()[0].executed_at + 4 * HOURS, abs=1)
    team.start(UNDOS + BY_RULE)
    back = time_is_up(team, run)
    look(team, run)
    assert (back.outcomes(), back.cards()) == (["ok"], [])
    assert desk.done == [("eve", "added"), ("eve", "removed")]
    assert (team.service.undos.due(ADMIN), told(team), verify(team.db).intact) == ([], [], True)


@pytest.mark.parametrize(("asked", "seconds"), [("30m", 1800), ("9h", 4 * HOURS)])
def test_a_script_can_shorten_a_rules_time_and_not_lengthen_it(team, desk, asked, seconds):
    team.start(UNDOS + BY_RULE, tools=desk.tools)
    assert granted(team, for_a_time(asked)).calls()[-1].undo_after == seconds


@pytest.mark.parametrize(
    ("turn", "said"),
    [
        (for_a_time("soon"), "undo_after takes a number"),
        (for_a_time(4), "undo_after takes a number"),
        (for_a_time("0h"), "undo_after takes a number"),
        (for_a_time("1h", "send_note", {"text": "Hi"}), "send_note has no undo"),
        (for_a_time("1h"), "may deny"),
    ],
)
def test_a_write_that_could_not_end_is_refused(team, desk, turn, said):
    team.start(UNDOS + '[[rules]]\ntools = ["remove_member"]\naction = "deny"\n', tools=desk.tools)
    assert said in team.ask(turn).printed()
    assert desk.done == []


def test_a_script_gets_no_inverse_past_its_approvers(team, desk):
    team.start(UNDOS + '[[rules]]\ntools = ["add_member"]\naction = "allow"\n', tools=desk.tools)
    (item,) = team.ask(for_a_time("1s")).card().items
    assert "remove_member" in item.tallies[0].requirement.why


def test_another_end_than_was_shown_is_asked_about_again(team, desk):
    team.start(UNDOS + BY_RULE, tools=desk.tools)
    card = (run := team.ask(ADD)).card()
    team.start(UNDOS + BY_RULE.replace('undo_after = "4h"', ""))
    team.approve(card)
    (item,) = run.card().items
    assert (item.proposal.undo_after, desk.done) == (None, [])
    assert item.asked_again.startswith("When it is undone changed")


def test_the_end_outlives_a_cancelled_run_its_requester_and_retention(team, desk):
    team.start(UNDOS + BY_RULE.replace('"approve"', '"allow"'), tools=desk.tools)
    (run := team.ask(ADD, Calls(("send_note", {"text": "Hi"})))).card()
    team.service.runs.cancel(run.id, CAT)
    team.set_person(CAT, "deactivated")
    assert erase_older_than(team.db, 0) == 0
    assert (time_is_up(team, run).outcomes(), desk.members) == (["ok"], set())
    assert erase_older_than(team.db, 0) == 2


def test_access_from_before_the_grant_stays(team, desk):
    desk.members.add("eve")
    team.start(UNDOS + BY_RULE, tools=desk.tools)
    assert time_is_up(team, granted(team)).outcomes() == []
    assert (desk.members, team.service.undos.due(ADMIN)) == ({"eve"}, [])


def test_access_lasts_until_the_last_grant_ends(team, desk):
    team.start(UNDOS + BY_RULE, tools=desk.tools)
    first = granted(team)
    second = granted(team, Calls(("add_member", {"user": "eve", "reason": "More time"})), user=DAN)
    granted(team, Calls(("add_member", {"user": "fay"})))
    time_is_up(team, first)
    assert (desk.members, end_of(team, first).due_at) == ({"eve", "fay"}, end_of(team, second).due_at)
    for run in (second, first):
        time_is_up(team, run)
    assert desk.members == {"fay"}


def granted_as_it_ends(team, earlier, meanwhile=lambda: None):
    """A grant that finds the access given, which the earlier grant's end takes away before it is made."""
    card, complete = (run := team.ask(ADD)).card(), Lookups.complete
    with pytest.MonkeyPatch.context() as patch:

        def end_the_earlier_one(lookups, case):
            patch.undo()
            looked_up = complete(lookups, case)
            time_is_up(team, earlier)
            meanwhile()
            return looked_up

        patch.setattr(Lookups, "complete", end_the_earlier_one)
        team.approve(card)
        run.ended()
    return run


def test_a_grant_made_just_as_another_ends_ends_too(team, desk):
    team.start(UNDOS + BY_RULE, tools=desk.tools)
    time_is_up(team, granted_as_it_ends(team, granted(team)))
    assert [what for _, what in desk.done] == ["added", "removed", "added", "removed"]


@on_both_databases
def test_retention_spares_the_grant_whose_undo_a_later_one_inherits(team, desk):
    team.start(UNDOS + BY_RULE, tools=desk.tools)
    second = granted_as_it_ends(team, first := granted(team))
    erase_older_than(team.db, 0)
    time_is_up(team, second)
    assert desk.members == set()
    erase_older_than(team.db, 0)
    assert first.row.erased_at


def test_admins_are_told_if_the_undo_to_inherit_has_been_erased(team, desk):
    team.start(UNDOS + BY_RULE, tools=desk.tools)
    second = granted_as_it_ends(team, granted(team), lambda: erase_older_than(team.db, 0))
    time_is_up(team, second)
    look(team, second)
    assert [each.timed_undo for each in told(team)] == [second.calls()[0].id]


def test_admins_are_told_if_the_grant_to_inherit_from_had_itself_inherited(team, desk):
    team.start(UNDOS + BY_RULE, tools=desk.tools)
    third = granted_as_it_ends(team, granted_as_it_ends(team, granted(team)))
    time_is_up(team, third)
    look(team, third)
    assert [each.timed_undo for each in told(team)] == [third.calls()[0].id]


@on_both_databases
def test_retention_spares_a_timed_grant_while_the_one_that_made_it_permanent_can_be_undone(team, desk):
    team.start(UNDOS, tools=desk.tools)
    first, for_good = granted(team, for_a_time("1h")), granted(team)
    time_is_up(team, first).ended()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(retention, "time", SimpleNamespace(time=lambda: for_good.row.ended_at))
        erase_older_than(team.db, 0)
    back = RunHandle(team, team.service.undos.start(for_good.id, CAT, "key").run_id)
    assert not first.row.erased_at
    team.approve(back.card())
    assert (back.outcomes(), desk.members) == (["ok"], set())


def test_grants_that_always_overlap_are_still_erased(team, desk):
    team.start(UNDOS + BY_RULE, tools=desk.tools)
    runs = [granted(team)]
    for user in ("fay", "gus"):
        runs.append(granted(team, Calls(("add_member", {"user": user}))))
        time_is_up(team, runs[-2]).ended()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(retention, "_FACTS_LAST", 0)
        erase_older_than(team.db, 0)
    assert [bool(run.row.erased_at) for run in runs] == [True, False, False]


def test_a_later_grant_for_good_stays(team, desk):
    team.start(UNDOS, tools=desk.tools)
    first = granted(team, for_a_time("1h"))
    granted(team)
    assert [each.reason for each in time_is_up(team, first).ended().job.left] == ["covered"]
    assert (desk.members, team.service.undos.due(ADMIN)) == ({"eve"}, [])


@on_both_databases
def test_retention_spares_a_later_grant_until_the_end_has_seen_it(team, desk):
    team.start(UNDOS, tools=desk.tools)
    granted(team, Calls(("add_member", {"user": "fay"})))
    first = granted(team, for_a_time("1h"))
    granted(team)
    granted(team, Calls(set_status("eve")))
    erased = erase_older_than(team.db, 0)
    time_is_up(team, first).ended()
    assert (desk.members, erased, erase_older_than(team.db, 0)) == ({"eve", "fay"}, 2, 3)


@on_both_databases
@pytest.mark.parametrize("is_over", [True, False])
def test_undoing_the_grant_that_made_access_permanent_takes_it_away(team, desk, is_over):
    team.start(UNDOS, tools=desk.tools)
    first, for_good = granted(team, for_a_time("1h")), granted(team)
    if is_over:
        time_is_up(team, first).ended()
    back = RunHandle(team, team.service.undos.start(for_good.id, CAT, "key").run_id)
    team.approve(back.card())
    assert (back.outcomes(), desk.members) == (["ok"], set())


def test_undoing_a_grant_leaves_access_from_before_a_timed_one(team, desk):
    desk.members.add("eve")
    team.start(UNDOS, tools=desk.tools)
    first, for_good = granted(team, for_a_time("1h")), granted(team)
    time_is_up(team, first).ended()
    back = RunHandle(team, team.service.undos.start(for_good.id, CAT, "key").run_id)
    assert [each.reason for each in back.ended().job.left] == ["not_needed"]


def test_a_grant_that_succeeds_after_it_was_written_off_still_ends(team, desk):
    released = threading.Event()

    @tool(scope="write", timeout=0.05)
    def add_member(user: str) -> None:
        """Finishes after its timeout."""
        released.wait(60)
        desk.members.add(user)

    team.start(UNDOS + BY_RULE, tools=[*desk.tools[:3], add_member, *desk.tools[4:]])
    run = granted(team)
    team.service.on_call.resolve(run.calls()[0].id, ADMIN, Resolution.DID_NOT_HAPPEN)
    look(team, run)
    assert team.service.undos.due(ADMIN) == []
    released.set()
    until(lambda: run.calls()[0].late_outcome == "ok")
    assert end_of(team, run).look_at == end_of(team, run).due_at
    assert (time_is_up(team, run).outcomes(), desk.members) == (["ok"], set())


def test_grants_on_top_of_each_other_all_end(team, desk):
    team.start(UNDOS + BY_RULE, tools=desk.tools)
    first, second = (granted(team, Calls(set_status("eve", role))) for role in ("editor", "owner"))
    for run in (first, second, first):
        time_is_up(team, run)
    assert desk.status["eve"] == "active"


def test_the_ends_of_a_list_do_not_each_work_out_all_the_others(team, desk, monkeypatch):
    team.start(UNDOS + BY_RULE, tools=desk.tools)
    granted(team, script("for n in range(30): call('add_member', dict(user=f'user{n}'))"))
    monkeypatch.setattr(grants, "reversal_of", spy := mock.Mock(wraps=grants.reversal_of))
    with team.db.write() as tx:
        tx.execute(sa.update(timed_undos).values(due_at=time.time(), look_at=time.time()))
    until(lambda: not desk.members, "every grant to end")
    assert len(desk.done) == 60
    assert spy.call_count < 30 * 29 / 2


@on_both_databases
def test_ends_that_wait_for_later_ones_to_the_same_thing_take_turns(team, desk):
    team.start(UNDOS + BY_RULE, tools=desk.tools)
    runs = [granted(team, Calls(set_status("eve", f"role {n}"))) for n in range(4)]
    with team.db.write() as tx:
        tx.execute(sa.update(timed_undos).values(due_at=time.time()))
    began = time.time()
    time_is_up(team, runs[0])
    assert end_of(team, runs[0]).due_at >= began + 3 * grants._MOMENT


def test_a_grant_that_was_undone_by_hand_is_not_undone_again(team, desk):
    team.start(UNDOS.replace("undo.unchanged", "# "), tools=desk.tools)
    run = granted(team, for_a_time("1h"))
    by_hand = RunHandle(team, team.service.undos.start(run.id, CAT, "key").run_id)
    card = by_hand.card()
    time_is_up(team, run)
    team.approve(card)
    assert (by_hand.outcomes(), desk.done[1:]) == (["duplicate_call"], [("eve", "removed")])


def test_an_end_that_fails_is_told_and_tried_again(team, desk, monkeypatch):
    team.start(UNDOS + BY_RULE, tools=desk.tools)
    run = granted(team)
    desk.trouble = ToolError("Down for repairs.")
    assert time_is_up(team, run).outcomes() == ["tool_failed"]
    look(team, run)
    look(team, run, due_at=time.time() - 1.5 * HOURS)
    assert ["go on trying" in each.text for each in told(team)] == [True, True]
    desk.trouble = None
    monkeypatch.setattr(timed, "FIRST_RETRY", 0)
    assert (look(team, run).outcomes(), desk.members) == (["ok"], set())


def test_an_end_with_an_unknown_outcome_waits_for_a_person(team, desk, monkeypatch):
    monkeypatch.setattr(timed, "FIRST_RETRY", 0)
    team.start(UNDOS + BY_RULE, tools=desk.tools)
    run = granted(team)
    desk.trouble = ConnectionError()
    first = time_is_up(team, run)
    desk.trouble = None
    assert look(team, run).id == first.id
    assert "Nobody knows whether its undo ran" in told(team)[0].text
    team.service.on_call.resolve(first.calls()[0].id, ADMIN, Resolution.DID_NOT_HAPPEN)
    assert (look(team, run).outcomes(), desk.members) == (["ok"], set())


def test_only_an_admin_lets_one_end_through_a_freeze(team, desk):
    team.start(UNDOS + BY_RULE, tools=desk.tools)
    runs = [granted(team, Calls(("add_member", {"user": user}))) for user in ("eve", "fay")]
    team.service.on_call.freeze("*", ADMIN)
    held = [time_is_up(team, run) for run in runs]
    look(team, runs[0])
    (alert,) = (each for each in told(team) if each.timed_undo == runs[0].calls()[0].id)
    assert team.service.undos.let_through(alert.timed_undo, CAT).code == "not_allowed"
    assert team.service.runs.cancel(held[0].id, CAT).code == "not_allowed"
    assert team.service.undos.let_through(alert.timed_undo, ADMIN) is None
    assert (held[0].outcomes(), desk.members) == (["ok"], {"fay"})
    assert team.service.undos.give_up(runs[1].calls()[0].id, ADMIN) is None
    assert (held[1].outcomes(), team.service.undos.due(ADMIN)) == (["cancelled"], [])
    assert verify(team.db).intact


def test_admins_hear_every_hour_of_an_end_that_a_freeze_holds(team, desk):
    team.start(UNDOS + BY_RULE, tools=desk.tools)
    run = granted(team)
    team.service.on_call.freeze("*", ADMIN)
    time_is_up(team, run)
    for hours in (0, 0.5, 1.2, 1.7, 2.5):
        look(team, run, due_at=time.time() - hours * HOURS)
    assert sum(bool(each.held) for each in told(team)) == 3


def test_an_end_that_meets_a_rate_limit_waits_and_happens_once(team, desk):
    busy = [TryAgain(0), TryAgain(0)]

    @tool(scope="write")
    def remove_member(user: str) -> None:
        """Is busy at first, as a system that answers 429 is."""
        if busy:
            raise busy.pop()
        desk.members.remove(user)

    team.start(UNDOS + BY_RULE, tools=[*desk.tools[:4], remove_member])
    back = time_is_up(team, run := granted(team))
    assert (back.outcomes(), back.cards(), busy, desk.members) == (["ok"], [], [], set())
    assert (end_of(team, run).runs, team.service.undos.due(ADMIN), told(team)) == (1, [], [])


@pytest.mark.parametrize(("ignores_case", "left"), [(True, {"eve"}), (False, {"Eve"})])
def test_a_login_in_other_case_covers_a_grant_only_where_the_system_ignores_case(
    team, desk, ignores_case, left
):
    spelt = str.lower if ignores_case else str

    @tool(scope="read")
    def get_members(user: str) -> bool:
        """Whether someone is in the group."""
        return spelt(user) in desk.members

    @tool(scope="write")
    def add_member(user: str) -> None:
        """Add someone to the group."""
        desk.members.add(spelt(user))

    undos = UNDOS.replace("args.user in ", "").replace('_members"', '_members"\narguments.user = "args.user"')
    team.start(undos, tools=[*desk.tools[:2], get_members, add_member, *desk.tools[4:]])
    first = granted(team, for_a_time("1h"))
    granted(team, Calls(("add_member", {"user": "Eve"})))
    time_is_up(team, first).ended()
    assert desk.members == left


@pytest.mark.parametrize("is_renamed", [True, False])
def test_a_grant_by_another_tool_covers_one_only_if_that_is_the_tools_new_name(team, desk, is_renamed):
    @tool(scope="write")
    def new_member(user: str) -> None:
        """Has the inverse that add_member has."""
        desk.members.add(user)

    undos = UNDOS.replace('["add_member"]', '["new_member", "add_member"]')
    undos += UNDOS[UNDOS.index("[tools.add_member]") :].replace("add_member", "new_member")
    team.start(undos, tools=[*desk.tools, new_member])
    first = granted(team, for_a_time("1h"))
    if is_renamed:
        team.start(undos, tools=[*desk.tools[:3], new_member, *desk.tools[4:]])
    second = granted(team, for_a_time("4h", "new_member"))
    time_is_up(team, first).ended()
    assert desk.members == ({"eve"} if is_renamed else set())
    time_is_up(team, second).ended()
    if is_renamed:
        time_is_up(team, first).ended()
    assert (desk.members, team.service.undos.due(ADMIN)) == (set(), [])


def test_an_end_that_a_freeze_held_happens_while_its_own_run_sleeps(team, desk):
    team.start(UNDOS + BY_RULE, tools=desk.tools)
    run = team.ask(script("import time\ncall('add_member', {'user': 'eve'})\ntime.sleep(9 * 3600)"))
    team.approve(run.card())
    until(lambda: desk.members and (row := run.row).waiting_for and not row.lease, "the run to sleep")
    team.service.on_call.freeze("*", ADMIN)
    held = time_is_up(team, run)
    assert desk.members == {"eve"}
    team.service.on_call.thaw(ADMIN)
    assert (held.outcomes(), desk.members, run.row.ended_at) == (["ok"], set(), None)


@on_both_databases
def test_only_a_write_that_may_still_stand_is_listed_as_due(team, desk):
    team.start(UNDOS + '[[rules]]\ntools = ["*"]\naction = "allow"\n', tools=desk.tools)

    def grant(user, trouble=None):
        desk.trouble = trouble
        run = team.ask(for_a_time("30d", arguments={"user": user}))
        until(lambda: run.row.ended_at or run.events("call.postponed"))
        return run

    grant("failed", ToolError("Down for repairs."))
    team.service.runs.cancel(grant("cancelled", TryAgain(600)).id, CAT)
    in_doubt, standing, undone = grant("in doubt", ConnectionError()), grant("standing"), grant("undone")
    RunHandle(team, team.service.undos.start(undone.id, CAT, "key").run_id).ended()
    assert [each.run_id for each in team.service.undos.due(CAT)] == [in_doubt.id, standing.id]
