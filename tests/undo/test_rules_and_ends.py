"""What the rules say of the undo of a timed write, whether it comes early or on time."""

import pytest

from sayso import ToolError, tool
from sayso.config import parse_config
from sayso.tools.registry import as_tool
from sayso.what_if.replay import Replay
from sayso_testing.accounts_desk import UNDOS, set_status
from sayso_testing.model_server import Calls
from sayso_testing.team import ADMIN, ANN, CAT, DAN, RunHandle, script
from sayso_testing.timed_undos import look, time_is_up

FOR_AN_HOUR = script("print(call('add_member', {'user': 'eve'}, undo_after='1h'))")


def rule(tools, action, more=""):
    return f'[[rules]]\ntools = ["{tools}"]\naction = "{action}"\n{more}\n'


def undo(team, run):
    run.ended()
    return RunHandle(team, team.service.undos.start(run.id, CAT, "key").run_id)


@pytest.mark.parametrize("action", ["allow", "approve"])
def test_a_grant_that_is_ended_early_does_not_come_back(team, desk, action):
    team.start(UNDOS + rule("set_status", action, 'undo_after = "4h"'), tools=desk.tools)
    run = team.ask(Calls(set_status("eve", "owner"), set_status("fay", "owner")))
    if action == "approve":
        team.approve(run.card())
    back = undo(team, run)
    if action == "approve":
        assert [item.proposal.undo_after for item in back.card().items] == [None, None]
        team.approve(back.card())
    assert (back.outcomes(), desk.status["eve"]) == (["ok", "ok"], "active")
    assert team.service.undos.due(ADMIN) == []


def test_access_that_an_undo_gives_back_has_the_rules_end(team, desk):
    team.start(UNDOS + rule("set_status", "allow", "when = \"args.status == 'suspended'\""), tools=desk.tools)
    (run := team.ask(Calls(set_status("eve")))).ended()
    team.start(UNDOS + rule("set_status", "allow", 'undo_after = "4h"'))
    assert (back := undo(team, run)).outcomes() == ["ok"]
    assert [each.run_id for each in team.service.undos.due(ADMIN)] == [back.id]


def test_a_script_sets_no_end_that_could_take_away_earlier_access(team, desk):
    team.start(UNDOS.replace("undo.needed", "# ") + rule("*", "allow"), tools=desk.tools)
    assert "no undo.needed" in team.ask(FOR_AN_HOUR).printed()
    assert desk.done == []


def test_a_script_gets_no_inverse_past_approvers_who_are_looked_up(team, desk):
    owners = rule("remove_member", "approve", f'approvers_from = "\'{DAN}\'"\napprovers = ["{ANN}"]')
    team.start(UNDOS + owners, tools=desk.tools)
    assert "looks up the approvers of remove_member" in team.ask(FOR_AN_HOUR).printed()


def test_one_looked_up_approver_decides_a_write_and_its_end(team, desk):
    team.start(UNDOS + rule("*_member", "approve", f"approvers_from = \"'{DAN}'\""), tools=desk.tools)
    team.approve((run := team.ask(FOR_AN_HOUR)).card(), DAN)
    run.ended()
    assert (desk.members, len(team.service.undos.due(ADMIN))) == ({"eve"}, 1)


def test_the_undo_of_an_edited_write_takes_back_what_ran(team, desk):
    desk.status["fay"] = "invited"
    team.start(UNDOS, tools=desk.tools)
    run = team.ask(Calls(set_status("eve")))
    refused = team.service.cards.edit(
        run.card().items[0].proposal.id, CAT, '{"user": "fay", "status": "closed"}'
    )
    assert not refused
    team.approve(run.card())
    team.approve((back := undo(team, run)).card())
    assert (back.outcomes(), desk.done) == (["ok"], [("fay", "closed"), ("fay", "invited")])


def test_the_undo_of_a_revised_list_takes_back_only_the_revision(team, desk):
    team.start(UNDOS, tools=desk.tools)
    lists = (["eve", "fay"], ["fay", "gus"])
    loop = "for user in {}:\n    call('set_status', dict(user=user, status='closed'))"
    run = team.ask(*(script(loop.format(users)) for users in lists))
    team.approve(run.card(), approve=False, reason="Gus in place of Eve", changes=True)
    team.approve(run.card())
    team.approve((back := undo(team, run)).card())
    assert (back.outcomes(), back.ended().job.ending) == (["ok", "ok"], "done")
    assert desk.done == [("fay", "closed"), ("gus", "closed"), ("gus", "active"), ("fay", "active")]


def test_the_end_of_an_edited_grant_takes_back_what_ran(team, desk):
    desk.members.add("eve")
    team.start(UNDOS, tools=desk.tools)
    proposal = (run := team.ask(FOR_AN_HOUR)).card().items[0].proposal
    assert not team.service.cards.edit(proposal.id, CAT, '{"user": "fay"}')
    team.approve(run.card())
    run.ended()
    assert (time_is_up(team, run).outcomes(), desk.members) == (["ok"], {"eve"})


def test_an_edited_grant_keeps_the_approvers_of_its_end(team, desk):
    team.start(UNDOS + rule("remove_member", "approve", f'approvers = ["{DAN}"]'), tools=desk.tools)
    first = (run := team.ask(FOR_AN_HOUR)).card().items[0].proposal
    assert not team.service.cards.edit(first.id, CAT, '{"user": "fay"}')
    edited = run.card().items[0].proposal
    assert (edited.version, edited.requirements, edited.asked_again) == (2, first.requirements, None)


def test_a_replay_knows_that_a_grant_was_asked_about_for_its_end(team, desk):
    team.start(UNDOS + rule("add_member", "allow"), tools=desk.tools)
    team.approve((run := team.ask(FOR_AN_HOUR)).card())
    run.ended()
    config = parse_config((team.folder / "sayso.toml").read_text(), directory=team.folder)
    assert list(Replay(team.db, config, [as_tool(each).spec for each in desk.tools]).differences()) == []


def test_the_undo_of_a_partly_done_job_takes_back_only_what_ran(team, desk):
    @tool(scope="write")
    def set_status(user: str, status: str) -> None:
        """Fails for Fay."""
        if user == "fay":
            raise ToolError("That account is locked.")
        desk.status[user] = status

    team.start(UNDOS, tools=[desk.tools[0], set_status, *desk.tools[2:]])
    run = team.ask(Calls(*(("set_status", {"user": user, "status": "closed"}) for user in desk.status)))
    team.approve(run.card())
    team.decline(run.card())  # The rest of the list is held after the failure.
    assert run.ended().job.ending == "partly_done"
    card = (back := undo(team, run)).card()
    assert [item.arguments for item in card.items] == [{"user": "eve", "status": "active"}]
    team.approve(card)
    assert (back.ended().job.ending, set(desk.status.values())) == ("done", {"active"})


def test_a_second_undo_takes_back_only_what_the_first_left(team, desk):
    team.start(UNDOS + rule("*", "allow"), tools=desk.tools)
    (run := team.ask(Calls(set_status("eve"), set_status("fay")))).ended()
    desk.status["eve"] = "closed"
    assert undo(team, run).ended().job.ending == "partly_done"
    desk.status["eve"] = "suspended"
    assert RunHandle(team, team.service.undos.start(run.id, CAT, "again").run_id).outcomes() == ["ok"]
    assert desk.done[2:] == [("fay", "active"), ("eve", "active")]


def test_an_end_that_a_freeze_held_happens_at_the_thaw(team, desk):
    team.start(UNDOS + rule("*", "allow"), tools=desk.tools)
    (run := team.ask(FOR_AN_HOUR)).ended()
    team.service.on_call.freeze("*", ADMIN)
    held = time_is_up(team, run)
    look(team, run)
    team.set_person(CAT, "deactivated")
    assert desk.members == {"eve"}
    team.service.on_call.thaw(ADMIN)
    assert (held.outcomes(), desk.members, team.service.undos.due(ADMIN)) == (["ok"], set(), [])


def test_an_end_uses_the_new_name_of_its_inverse(team, desk):
    @tool(scope="write")
    def drop_member(user: str) -> None:
        """Was remove_member."""
        desk.members.remove(user)

    team.start(UNDOS + rule("*", "allow"), tools=desk.tools)
    (run := team.ask(FOR_AN_HOUR)).ended()
    team.start(UNDOS.replace("remove_member", "drop_member"), tools=[*desk.tools[:4], drop_member])
    assert (time_is_up(team, run).outcomes(), desk.members) == (["ok"], set())


def test_an_end_outlives_its_tool_while_the_old_name_keeps_its_undo(team, desk):
    team.start(UNDOS + rule("*", "allow"), tools=desk.tools)
    (run := team.ask(FOR_AN_HOUR)).ended()
    team.start(UNDOS, tools=[*desk.tools[:3], *desk.tools[4:]])
    assert (time_is_up(team, run).outcomes(), desk.members) == (["ok"], set())


def test_a_secret_argument_is_masked_on_an_undos_card(team, desk):
    desk.status["eve"] = "the old words"
    secret = UNDOS.replace("[tools.set_status]", '[tools.set_status]\nsecret = ["status"]')
    team.start(secret, tools=desk.tools)
    team.approve((run := team.ask(Calls(set_status("eve", "the new words")))).card())
    card = (back := undo(team, run)).card()
    assert card.items[0].arguments == {"user": "eve", "status": "[secret status]"}
    team.approve(card)
    assert (back.outcomes(), desk.status["eve"]) == (["ok"], "the old words")


@pytest.mark.parametrize(
    ("optional", "hidden", "outcome"),
    [("true", False, "ok"), ("false", False, "not_permitted"), ("true", True, "not_permitted")],
)
def test_only_a_404_makes_an_optional_fact_null(team, crm, optional, hidden, outcome):
    crm.hidden = hidden
    fact = '[facts.twin]\ntools = ["crm_patch"]\nread = "crm_get"\n'
    fact += f'arguments.id = "{2 if hidden else 99}"\noptional = {optional}\n'
    team.start(
        crm.toml + fact + rule("crm_patch", "allow", 'when = "facts.twin == null"') + rule("*", "deny")
    )
    assert team.ask(Calls(("crm_patch", {"id": 2, "team": "support"}))).outcomes() == [outcome]
