"""An OpenAPI update is shown with the state that it finds, and undone from it, with no settings."""

import copy
import uuid

import pytest

from sayso_bot.cards.layout import before_after
from sayso_testing.model_server import Calls, Say, playing
from sayso_testing.team import CAT, RunHandle, script
from sayso_testing.waiting import until

SUSPEND = "crm_patch", {"id": 2, "is_active": False}
ALLOWED = '[[rules]]\ntools = ["*"]\naction = "allow"\n'


def patch(*operations):
    """Each is an op, a path, and perhaps a value."""
    body = [dict(zip(("op", "path", "value"), each, strict=False)) for each in operations]
    return "crm_json_patch", {"id": 2, "body": body}


def said(card):
    return [before_after.notes_on(card, item, in_long_list=False)["🔀 Change"] for item in card.items]


def undo(team, run):
    run.ended()
    return RunHandle(team, team.service.undos.start(run.id, CAT, uuid.uuid4().hex).run_id)


def next_card(run, card):
    return until(lambda: (new := run.waiting_card()) and new.ticket != card.ticket and new, "a new card")


@pytest.mark.parametrize(
    ("call", "line"),
    [
        (SUSPEND, "Dan Diaz (id 2): is_active true → false"),
        (("crm_patch", {"id": 3, "is_active": False}), "No change. Eve Evans (id 3): is_active stays false"),
        (("crm_patch", {"id": 2, "note": "a → b"}), 'Dan Diaz (id 2): note (not known) → "a → b"'),
        (("crm_merge", {"id": 2, "address": {"zip": "2"}}), 'Dan Diaz (id 2): address.zip "1" → "2"'),
        (("crm_patch", {"id": 2, "address": {"zip": "1"}}), "not sent, so may be reset: address.city"),
        (("crm_put", {"id": 2, "name": "Dan Diaz"}), "not sent, so may be reset: is_active, team, address"),
        (("crm_patch", {"id": 99, "team": "x"}), "could not be read: 127.0.0.1"),
        (
            patch(("test", "/team", "sales"), ("replace", "/is_active", False)),
            "(id 2): is_active true → false",
        ),
        (patch(("remove", "/address/zip")), 'Dan Diaz (id 2): address.zip "1" → null'),
        (patch(("add", "/pin", "123")), 'pin (not known) → "[secret]"'),
        (patch(("remove", "/nothing")), "could not be read: the patch does not fit"),
    ],
)
def test_the_card_says_what_changes(team, crm, call, line):
    team.start(crm.toml)
    (shown,) = said(team.ask(Calls(call)).card())
    assert line in shown
    assert "sales" not in shown


@pytest.mark.parametrize(
    ("id", "line", "undoing"),
    [
        (1, 'Ada Abbot (id 1): team "sales" → "x"', "Can be undone."),
        (99, "Its present state could not be read", "Can be undone, except for 1 of 2 (crm_merge)."),
    ],
)
def test_a_step_that_a_rule_allows_is_shown_before_and_after(team, slack, crm, id, line, undoing):
    team.start(crm.toml + ALLOWED.replace("*", "crm_merge"))
    slack.start_bot()
    team.model.brain = playing(Calls(SUSPEND, ("crm_merge", {"id": id, "team": "x"})), Say("Done."))
    slack.command(CAT, "C0SUPPORT", "/sayso", "Do it")
    assert line in slack.card().plain
    assert undoing in slack.card().plain


def test_an_allowed_steps_earlier_state_stays_in_a_private_thread(team, crm):
    team.start(crm.toml + ALLOWED.replace("*", "crm_merge"))
    card = team.ask(Calls(SUSPEND, ("crm_merge", {"id": 1, "team": "x"})), channel="D0CAT").card()
    assert [step.tool for step in card.others] == ["crm_merge"]
    assert "Ada" not in repr(card)


def test_a_secret_field_is_never_shown(team, crm):
    crm.users[2]["pin"] = "987"
    team.start(crm.toml)
    card = team.ask(Calls(("crm_patch", {"id": 2, "pin": "123"}))).card()
    assert said(card) == ['Dan Diaz (id 2): pin (not known) → "[secret]"']
    assert card.items[0].no_undo == "the earlier value of pin is not known"


def test_a_read_that_the_requester_may_not_make_is_not_made_for_the_card(team, crm):
    team.start(f'{crm.toml}\n[[rules]]\ntools = ["crm_get"]\nusers = ["{CAT}"]\naction = "deny"')
    assert "could not be read" in said(team.ask(Calls(SUSPEND)).card())[0]
    assert not crm.methods


def test_before_false_reads_nothing_and_promises_no_undo(team, crm):
    team.start(f"{crm.toml}\n[tools.crm_patch]\nbefore = false")
    card = (run := team.ask(Calls(SUSPEND))).card()
    team.approve(card)
    assert (run.outcomes(), crm.methods, card.items[0].can_be_undone) == (["ok"], ["PATCH"], False)


def test_a_state_that_cannot_be_read_does_not_stop_the_call(team, crm):
    crm.hidden = True
    team.start(crm.toml)
    card = (run := team.ask(Calls(SUSPEND))).card()
    assert card.items[0].no_undo == "its earlier state could not be read"
    team.approve(card)
    assert run.outcomes() == ["ok"]


@pytest.mark.parametrize("change", [{"is_active": False}, {"name": "Someone Else"}])
def test_a_shown_state_that_has_changed_is_asked_about_again(team, crm, change):
    team.start(crm.toml)
    card = (run := team.ask(Calls(SUSPEND))).card()
    crm.users[2] |= change
    team.approve(card)
    assert [each.sides["to"] for each in next_card(run, card).items[0].differs] == [*change.values()]
    assert "PATCH" not in crm.methods


def test_a_change_to_a_field_that_was_not_shown_costs_no_click(team, crm):
    team.start(crm.toml)
    card = (run := team.ask(Calls(SUSPEND))).card()
    crm.users[2]["team"] = "support"
    team.approve(card)
    assert (run.outcomes(), len(run.cards())) == (["ok"], 1)


def test_an_edit_is_shown_with_the_state_of_what_it_now_names(team, crm):
    team.start(crm.toml)
    team.edit((run := team.ask(Calls(SUSPEND))).card().items[0], id=1)
    assert said(run.card()) == ["Ada Abbot (id 1): is_active true → false"]


def test_a_reference_in_a_field_costs_no_second_card(team, crm):
    team.start(crm.toml)
    first = 'team = call("crm_patch", {"id": 1, "is_active": False})["result"]["body"]["team"]\n'
    run = team.ask(script(first + 'call("crm_patch", {"id": 2, "name": team})'))
    assert '"Dan Diaz" → "‹' in said(run.card())[1]
    team.approve(run.card())
    assert (run.ended().job.ending, len(run.cards()), crm.users[2]["name"]) == ("done", 1, "sales")


@pytest.mark.parametrize(
    "calls",
    [
        [SUSPEND, ("crm_patch", {"id": 3, "is_active": False})],
        [SUSPEND, ("crm_patch", {"id": 2, "is_active": True, "team": "x"})],
        [("crm_put", {"id": 2, "name": "Dan"})],
        [("crm_patch", {"id": 2, "address": {"zip": "2"}})],
        [("crm_merge", {"id": 2, "address": {"zip": None, "street": "High"}, "team": None})],
        [
            patch(
                ("replace", "/team", "x"),
                ("remove", "/address/zip"),
                ("add", "/a~1b", {}),
                ("add", "/a~1b/c", 1),
            )
        ],
        [patch(("add", "/tags", ["a", "b"])), patch(("remove", "/tags/0"), ("add", "/tags/-", "c"))],
    ],
)
def test_an_undo_puts_the_things_back(team, crm, calls):
    before = copy.deepcopy(crm.users)
    team.start(crm.toml + ALLOWED)
    (run := team.ask(Calls(*calls))).ended()
    assert crm.users != before
    back = undo(team, run)
    until(lambda: back.row.ended_at or ((card := back.waiting_card()) and team.approve(card) and None), "it")
    assert crm.users == before


def test_an_update_that_waited_out_a_429_can_be_undone(team, crm):
    team.start(crm.toml)
    card = (run := team.ask(Calls(SUSPEND))).card()
    crm.busy += ["GET", "PATCH"]
    team.approve(card)
    assert said(undo(team, run).card()) == ["Dan Diaz (id 2): is_active false → true"]


def test_an_update_can_end_by_itself(team, crm):
    team.start(f'{crm.toml}\n[[rules]]\ntools = ["crm_patch"]\naction = "allow"\nundo_after = "1s"')
    assert team.ask(Calls(SUSPEND)).outcomes() == ["ok"]
    until(lambda: crm.methods.count("PATCH") == 2 and crm.users[2]["is_active"], "the undo")


@pytest.mark.parametrize("call", [("crm_patch", {"id": 2, "team": "x"}), patch(("replace", "/team", "x"))])
def test_an_undo_leaves_alone_a_field_that_has_changed_since(team, crm, call):
    team.start(crm.toml + ALLOWED)
    (run := team.ask(Calls(call))).ended()
    crm.users[2]["team"] = "y"
    assert [each.reason for each in undo(team, run).ended().job.left] == ["changed"]
    assert crm.users[2]["team"] == "y"


@pytest.mark.parametrize(
    ("path", "toml"), [("/login/password", ""), ("/ssn", '[tools.crm_json_patch]\nsecret = ["ssn"]')]
)
def test_a_secret_that_a_json_patch_sets_is_on_no_card(team, crm, path, toml):
    team.start(crm.toml + toml)
    card = team.ask(Calls(patch(("add", path, "example-value"), ("add", "/team", "in-the-open")))).card()
    assert "example-value" not in repr(card)
    assert "in-the-open" in repr(card)


def test_a_json_patch_finds_its_thing_in_an_answer_that_wraps_it(team, crm):
    team.start(crm.toml)
    update = team.worker.runtime.registry.tools()["crm_json_patch"].update
    _, arguments = patch(("add", "/team", "x"))
    earlier = update.earlier(arguments, {"body": {"data": crm.users[2]}}, lambda _: False)
    assert earlier.fields == [{"path": ["team"], "old": "sales", "new": "x"}]
