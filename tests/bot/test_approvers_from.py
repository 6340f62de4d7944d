"""A rule can ask whoever Sayso looks up: a manager, an owner, or the person on call."""

import pytest

from sayso import tool
from sayso.config import ConfigError, parse_config
from sayso_playground.workspace import Person
from sayso_testing.model_server import Calls, Say, playing
from sayso_testing.team import ANN, APPROVALS, BOB, CAT, DAN
from sayso_testing.waiting import until

RULE = """
[facts.service]
tools = ["restart"]
read = "get_service"
arguments.name = "args.name"

[[rules]]
name = "owners"
tools = ["restart"]
action = "approve"
approvers_from = "facts.service.owner"
"""
OR_ELSE_BOB = f'{RULE}approvers = ["U0BOB"]\n'
RESTART = Calls(("restart", {"name": "web"}))


class Services:
    def __init__(self):
        self.records, self.restarted = {"web": {"owner": DAN}, "db": {"owner": ANN}}, []

        @tool(scope="read")
        def get_service(name: str) -> dict:
            """Look up a service."""
            return self.records[name]

        @tool(scope="write")
        def restart(name: str) -> str:
            """Restart a service."""
            self.restarted.append(name)
            return "ok"

        self.tools = [get_service, restart]


@pytest.fixture
def services():
    return Services()


def asked(card):
    return [tally.approvers for tally in card.items[0].tallies]


def asking(run, *people):
    return until(lambda: (card := run.waiting_card()) and asked(card) == [*people] and card, "those people")


def test_only_the_person_who_was_looked_up_can_approve(team, services):
    team.start(RULE, tools=services.tools)
    run = team.ask(RESTART)
    team.click(run.card(), ANN)
    assert (asked(run.card()), services.restarted) == ([[DAN]], [])
    team.approve(run.card(), DAN)
    assert run.outcomes() == ["ok"]


def test_the_requester_is_left_out_of_a_list(team, services):
    services.records["web"]["owner"] = [CAT, DAN, None]
    team.start(RULE, tools=services.tools)
    assert team.ask(RESTART).card().channels == [DAN]


@pytest.mark.parametrize(
    ("record", "why"),
    [
        ({}, "gives nobody"),
        ({"owner": []}, "gives nobody"),
        ({"owner": CAT}, "gives the requester"),
        ({"owner": "requester"}, "neither a Slack member id nor an email"),
        ({"owner": {"id": DAN}}, "neither a Slack member id nor an email"),
        ({"owner": "gone\0@example.com"}, "an email that Sayso does not know"),
        ({"owner": DAN}, "someone who is a guest"),
        ({"owner": [f"U0N{n}" for n in range(21)]}, "more than 20 people"),
    ],
)
def test_with_nobody_found_the_call_is_refused_with_the_reason(team, services, record, why):
    services.records["web"] = record
    team.start(RULE, tools=services.tools)
    team.set_person(DAN, "guest")
    run = team.ask(RESTART)
    assert run.outcomes() == ["no_approver"]
    assert why in str(run.calls()[0].envelope)


def test_with_nobody_found_the_rules_own_approvers_are_asked(team, services):
    services.records["web"] = {"owner": None}
    team.start(OR_ELSE_BOB, tools=services.tools)
    card = team.ask(RESTART).card()
    assert (asked(card), card.channels) == ([[BOB]], ["C0APPROVALS"])
    assert "gives nobody, so it goes to the rule's own approvers" in card.items[0].tallies[0].requirement.why


def test_a_new_owner_is_asked_although_the_old_one_approved(team, services):
    team.start(RULE, tools=services.tools)
    card = (run := team.ask(RESTART)).card()
    services.records["web"] = {"owner": ANN}
    team.approve(card, DAN)
    card = asking(run, [ANN])
    assert not services.restarted
    team.approve(card, ANN)
    assert run.outcomes() == ["ok"]


def test_an_edit_adds_the_owner_of_what_it_now_names(team, services):
    team.start(RULE, tools=services.tools)
    team.edit((run := team.ask(RESTART)).card().items[0], name="db")
    team.approve(asking(run, [DAN], [ANN]), DAN)
    assert not services.restarted
    team.approve(run.card(), ANN)
    assert (run.outcomes(), services.restarted) == (["ok"], ["db"])


ON_CALL = """
[facts.rota]
tools = ["restart"]
read = "get_service"
arguments.name = "'rota'"

[[rules]]
tools = ["restart"]
action = "approve"
approvers_from = "facts.rota.shifts.filter(each, each.now).map(each, each.user)"
"""


def on_call(*users):
    return {"shifts": [{"user": user, "now": user in users} for user in (ANN, BOB, CAT, DAN)]}


def test_anyone_who_is_on_call_can_approve_but_the_requester(team, services):
    services.records["rota"] = on_call(BOB, CAT, DAN)
    team.start(ON_CALL, tools=services.tools)
    card = (run := team.ask(RESTART)).card()
    assert (asked(card), card.channels) == ([[BOB, DAN]], [BOB, DAN])
    team.approve(card, DAN)
    assert run.outcomes() == ["ok"]


def test_the_next_shift_is_asked_after_a_handover(team, services):
    services.records["rota"] = on_call(DAN)
    team.start(ON_CALL, tools=services.tools)
    card = (run := team.ask(RESTART)).card()
    services.records["rota"] = on_call(ANN)
    team.approve(card, DAN)
    card = asking(run, [ANN])
    assert not services.restarted
    team.approve(card, ANN)
    assert run.outcomes() == ["ok"]


def test_each_owner_is_asked_only_about_what_they_own(team, services):
    team.start(RULE, tools=services.tools)
    run = team.ask(Calls(("restart", {"name": "web"}), ("restart", {"name": "db"})))
    run.card()
    cards = {card.channels[0]: card for card in run.cards()}
    shown = {owner: [item.arguments["name"] for item in card.items] for owner, card in cards.items()}
    assert shown == {DAN: ["web"], ANN: ["db"]}
    for owner in (DAN, ANN):
        team.approve(team.card(cards[owner]), owner)
    assert (run.outcomes(), services.restarted) == (["ok", "ok"], ["web", "db"])


def test_a_card_by_dm_cannot_escalate():
    with pytest.raises(ConfigError, match="give this rule a channel"):
        parse_config(f'{APPROVALS}{RULE}escalate = {{ after = "1h", to = ["U0BOB"] }}')


def ask_in_slack(team, slack, services, rules, *, privately=False):
    team.start(rules, tools=services.tools)
    slack.start_bot()
    team.model.brain = playing(RESTART, Say("Done."))
    slack.command(CAT, slack.dm(CAT) if privately else "C0SUPPORT", "/sayso", "Restart it, I broke it")


def test_an_email_reaches_someone_whom_the_bot_had_never_seen(team, slack, services):
    slack.workspace.add(Person("U0ZOE", "Zoe Zhang"))
    services.records["web"]["owner"] = "Zoe@Example.com"
    ask_in_slack(team, slack, services, RULE)
    slack.message("by DM from")
    slack.click("U0ZOE", slack.card(slack.dm("U0ZOE")), "sayso_approve")
    assert slack.runs()[0].outcomes() == ["ok"]


def test_a_task_from_a_dm_is_not_quoted_in_the_approvers_dm(team, slack, services):
    ask_in_slack(team, slack, services, RULE, privately=True)
    assert "I broke it" not in slack.card(slack.dm(DAN)).plain


@pytest.mark.parametrize("owner", ["U0OUTSIDER", "U0NOBODY"])
def test_an_id_that_proves_to_be_no_member_is_sent_nothing(team, slack, services, owner):
    slack.workspace.add(Person("U0OUTSIDER", "Olu Outside", team_id="T0OTHER"))
    slack.expect_refusal("user_not_found")
    services.records["web"]["owner"] = owner
    ask_in_slack(team, slack, services, OR_ELSE_BOB)
    assert "goes to the rule's own approvers" in slack.card("C0APPROVALS").plain
    assert not [call for call in slack.calls if call.args.get("users") == owner]
