from sayso.policy import catalogue
from sayso.tools.definition import ToolSpec
from sayso_bot.home import tab
from sayso_testing.model_server import Calls
from sayso_testing.office import email
from sayso_testing.team import ANN, CAT, DAN
from sayso_testing.waiting import until

RULES = """
[[rules]]
tools = ["refund"]
users = ["U0DAN"]
action = "deny"

[[rules]]
tools = ["refund"]
when = "args.amount > 500"
action = "approve"
approvers = ["S0FINANCE"]
quorum = 2

[[rules]]
tools = ["refund"]
action = "allow"
"""


def test_tools_says_what_i_can_use_and_whose_approval_it_needs(team, slack, office):
    team.start(RULES, tools=office.tools)
    slack.start_bot()
    for user in (CAT, ANN, DAN, "U0GUEST"):
        slack.command(user, "C0SUPPORT", "/sayso", "tools")
    assert slack.told(CAT).plain.splitlines() == [
        "Your tools",
        "No approval needed",
        "lookup  Look up one value.",
        "Needs approval from one of @Ann Archer, @Bob Baker",
        "send_email  Send one email.",
        "When args.amount > 500: Needs approval from 2 of @finance",
        "Otherwise: No approval needed",
        "refund  Refund an order.",
    ]
    assert "Needs approval from @Bob Baker\n" in slack.told(ANN).plain  # Nobody approves their own run.
    assert "500: Needs approval, and too few people can give it" in slack.told(ANN).plain
    assert "refund" not in slack.told(DAN).plain
    assert "lookup" not in slack.told("U0GUEST", "you are a guest").plain


def test_hundreds_of_tools_are_all_listed(team, slack):
    team.configure()
    names = [f"a_rather_long_name_of_a_tool_{n:03}" for n in range(400)]
    with team.db.write() as tx:
        catalogue.publish(tx, [ToolSpec(name, "Reads.", "read", {}, "here") for name in names])
    slack.start_bot()
    slack.command(CAT, "C0SUPPORT", "/sayso", "tools")
    slack.settle()
    listed = "\n".join(message.plain for message in slack.ephemerals(CAT))
    assert all(name in listed for name in names)


def test_pending_status_and_home_show_each_person_their_own(team, slack, office, monkeypatch):
    monkeypatch.setattr(tab, "INTERVAL", 0.1)
    team.start(tools=office.tools)
    slack.start_bot()
    run = team.ask(Calls(email("ann")), text="Email Ann")
    card = slack.card()
    slack.settle()
    for user, word in ((ANN, "pending"), (DAN, "pending"), (CAT, "status")):
        slack.command(user, "C0GENERAL", "/sayso", word)
        slack.open_home(user)
    assert slack.told(ANN).action_ids == until(lambda: slack.home(ANN)).action_ids == ["sayso_review"]
    assert card.ts.replace(".", "") in str(slack.home(ANN).blocks)
    assert "Nothing is waiting" in slack.told(DAN).plain
    assert "Email Ann" not in until(lambda: slack.home(DAN)).plain
    assert run.id in slack.told(CAT, "Waiting for approval").plain

    slack.click(CAT, until(lambda: slack.home(CAT)), "sayso_cancel")
    until(lambda: "Cancelled" in slack.home(CAT).plain and not slack.home(ANN).buttons)


def test_a_long_list_of_runs_fits_and_says_that_there_are_more(team, slack):
    team.configure("[limits]\nuser_runs = 100")
    for _ in range(25):
        team.ask(text="\u200b😀" * 500)
    slack.start_bot()
    slack.command(CAT, "C0GENERAL", "/sayso", "status")
    slack.open_home(CAT)
    slack.told(CAT, "of 25. Sayso's Home tab has them all")
    assert "Showing 1–8 of 25" in until(lambda: slack.home(CAT)).plain
