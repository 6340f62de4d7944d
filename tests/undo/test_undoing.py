"""An undo is a new run of ordinary calls, which leaves alone whatever it is not sure of."""

import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from sayso.audit.integrity.verify import verify
from sayso.audit.records import records_of, rows_by_id, run_record
from sayso.base.refusals import Refused
from sayso.config import parse_config
from sayso.policy.lint import lint
from sayso.policy.rules import Policy
from sayso.tools.registry import as_tool
from sayso_testing.accounts_desk import UNDOS, set_status
from sayso_testing.model_server import Calls
from sayso_testing.team import ADMIN, ANN, APPROVALS, BOB, CAT, DAN, RunHandle, on_both_databases

ALLOWED = '[[rules]]\ntools = ["*"]\naction = "allow"\n'
NOTE = "send_note", {"text": "Hello"}


def made(team, *calls, **task):
    run = team.ask(Calls(*calls), **task)
    team.approve(run.card())
    run.ended()
    return run


def try_undo(team, run, user=CAT):
    return team.service.undos.start(run.id, user, uuid.uuid4().hex)


def undo(team, run, user=CAT):
    return RunHandle(team, try_undo(team, run, user).run_id)


def left(run):
    return [(each.tool, each.reason) for each in run.ended().job.left]


@on_both_databases
def test_one_card_takes_a_run_back_in_reverse_order(team, desk):
    team.start(UNDOS, tools=desk.tools)
    run = made(team, set_status("eve"), set_status("fay"))
    asked = len(team.model.requests)
    team.approve((back := undo(team, run)).card())
    assert back.ended().job.ending == "done"
    assert desk.done[2:] == [("fay", "active"), ("eve", "active")]
    assert (len(back.cards()), len(team.model.requests)) == (1, asked)
    assert verify(team.db).intact


def test_the_audit_records_link_a_call_and_its_undo(team, desk):
    team.start(UNDOS, tools=desk.tools)
    run = made(team, set_status("eve"))
    team.approve((back := undo(team, run)).card())
    back.ended()
    ids = [each.calls()[0].id for each in (run, back)]
    with team.db.read() as tx:
        rows = rows_by_id(tx, ids)
    links = [(each["undoes"], each["undone_by"]) for each in records_of(team.db, rows)]
    assert links == [(None, ids[1]), (ids[0], None)]
    assert run_record(team.db, run.row)["undone_by"] == [back.id]
    assert run_record(team.db, back.row)["undoes"] == run.id


def test_what_the_write_did_not_change_stays(team, desk):
    desk.status["fay"] = "suspended"
    team.start(UNDOS, tools=desk.tools)
    back = undo(team, made(team, set_status("eve"), set_status("fay")))
    team.approve(back.card())
    assert (left(back), back.ended().job.ending) == ([("set_status", "not_needed")], "done")
    assert desk.status == {"eve": "active", "fay": "suspended", "gus": "active"}


def test_a_run_is_not_called_undone_while_a_change_stands(team, desk):
    team.start(UNDOS, tools=desk.tools)
    run = made(team, set_status("eve"), set_status("fay"), set_status("gus"), NOTE)
    desk.status["fay"] = "closed"
    del desk.status["gus"]
    card = (back := undo(team, run)).card()
    assert card.left_alone["send_note (cannot be undone)"] == 1
    team.approve(card)
    assert left(back) == [("send_note", "cannot"), ("set_status", "unchecked"), ("set_status", "changed")]
    assert (back.ended().job.ending, desk.status["fay"]) == ("partly_done", "closed")


@pytest.mark.parametrize("changed", ["eve", "fay"])
def test_a_change_between_the_card_and_the_click_is_left_alone(team, desk, changed):
    team.start(UNDOS, tools=desk.tools)
    back = undo(team, made(team, set_status("eve"), set_status("fay")))
    card = back.card()
    desk.status[changed] = "closed"
    team.approve(card)
    if changed == "fay":  # It comes first, so the rest is held.
        team.approve(back.card())
    assert sorted(back.outcomes()) == ["changed_since", "ok"]
    assert (desk.status[changed], back.ended().job.tally) == ("closed", "1 change made, 1 refused")


def test_two_writes_to_one_thing_are_both_undone(team, desk):
    team.start(UNDOS, tools=desk.tools)
    back = undo(team, made(team, set_status("eve"), set_status("eve", "closed")))
    team.approve(back.card())
    assert (back.outcomes(), desk.status["eve"]) == (["ok", "ok"], "active")


def test_an_unknown_outcome_is_left_alone(team, desk):
    team.start(UNDOS, tools=desk.tools)
    desk.trouble = ConnectionError()
    run = made(team, set_status("eve"))
    desk.trouble, desk.status["eve"] = None, "suspended"
    assert (left(undo(team, run)), desk.done) == ([("set_status", "unknown")], [])


@on_both_databases
def test_clicks_at_once_undo_a_call_once(team, desk):
    team.start(UNDOS.replace("undo.unchanged", "# ") + ALLOWED, tools=desk.tools)
    (run := team.ask(Calls(set_status("eve")))).ended()
    with ThreadPoolExecutor(4) as pool:
        results = [*pool.map(lambda user: try_undo(team, run, user), [CAT, CAT, ADMIN, ADMIN])]
    (started,) = (each for each in results if not isinstance(each, Refused))
    RunHandle(team, started.run_id).ended()
    assert try_undo(team, run).reason == "That run has already been undone."
    assert desk.done == [("eve", "suspended"), ("eve", "active")]


def test_a_declined_undo_can_be_asked_for_again(team, desk):
    team.start(UNDOS, tools=desk.tools)
    run = made(team, set_status("eve"))
    team.decline((first := undo(team, run)).card())
    assert first.ended().job.ending == "not_done"
    team.approve((second := undo(team, run)).card())
    assert second.outcomes() == ["ok"]


def test_an_inverse_is_judged_by_its_own_rules(team, desk):
    team.start(UNDOS + '[[rules]]\ntools = ["remove_member"]\naction = "deny"\n', tools=desk.tools)
    back = undo(team, made(team, ("add_member", {"user": "eve"})))
    assert (back.outcomes(), desk.members) == (["not_permitted"], {"eve"})


def test_an_undo_cannot_be_edited(team, desk):
    team.start(UNDOS, tools=desk.tools)
    (item,) = undo(team, made(team, set_status("eve"))).card().items
    assert isinstance(team.try_edit(item, user=ANN, status="admin"), Refused)


def test_an_undo_gives_no_budget_back(team, desk):
    rules = '[[rules]]\ntools = ["add_member"]\naction = "allow"\nbudget.max = 1\n'
    rules += '[[rules]]\ntools = ["add_member"]\naction = "deny"\n' + ALLOWED
    team.start(UNDOS + rules, tools=desk.tools)
    (run := team.ask(Calls(("add_member", {"user": "eve"})))).ended()
    assert undo(team, run).outcomes() == ["ok"]
    assert team.ask(Calls(("add_member", {"user": "eve"}))).outcomes() == ["not_permitted"]


def test_only_the_requester_the_approvers_and_admins_may_undo(team, desk):
    team.start(UNDOS, tools=desk.tools)
    run = made(team, set_status("eve"))
    for user in (BOB, DAN):
        assert try_undo(team, run, user).code == "not_allowed"
    for user in (ANN, ADMIN):
        team.decline((back := undo(team, run, user)).card(), BOB)
        back.ended()


def test_an_approver_undoes_only_what_they_may_see(team, desk):
    team.start(UNDOS + '[[rules]]\ntools = ["add_member"]\naction = "allow"\n', tools=desk.tools)
    run = made(team, ("add_member", {"user": "fay"}), set_status("eve"), channel="D0CAT")
    team.approve((back := undo(team, run, ANN)).card(), BOB)
    (untold,) = back.ended().job.left
    assert (untold.reason, untold.arguments, desk.members) == ("not_theirs", {}, {"fay"})
    assert back.row.channel != "D0CAT"


def test_an_undo_with_no_card_keeps_a_cards_text_out_of_the_thread(team, desk):
    team.start(UNDOS + '[[rules]]\ntools = ["remove_member"]\naction = "allow"\n', tools=desk.tools)
    run = made(team, ("add_member", {"user": "eve"}), NOTE)
    job = undo(team, run).ended().job
    assert [each.arguments for each in (*job.writes, *job.left)] == [{}, {}]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("", "", None),
        ('tool = "remove_member"', 'tool = "remove_membr"', "Did you mean remove_member?"),
        ('tool = "remove_member"', 'tool = "get_account"', "is a read"),
        (', status = "facts.account.status" }', " }", "set_status needs status"),
        ("current.account", "current.acount", "there is no [facts.acount]"),
        ("in facts.group", "in current.group", "only undo.unchanged can read current"),
        ("!= args.status", "!= args.state", "state is not an argument of set_status"),
        ('undo.needed = "!', '# "', "Add undo.needed"),
        ('tools = ["add_member"]\naction', 'tools = ["send_note"]\naction', "no undo for send_note"),
    ],
)
def test_check_finds_a_mistaken_undo(desk, old, new, message):
    toml = f'{APPROVALS}{UNDOS}[[rules]]\ntools = ["add_member"]\naction = "approve"\nundo_after = "4h"\n'
    policy = Policy(parse_config(f'admins = ["{ADMIN}"]\n{toml.replace(old, new)}'))
    findings = lint(policy, [as_tool(each).spec for each in desk.tools], [])
    errors = [each.message for each in findings if each.is_error]
    assert [message in each for each in errors] == ([True] if message else [])
