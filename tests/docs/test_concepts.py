"""The example on the page of concepts goes as the page tells it."""

from sayso import ToolError, tool
from sayso_testing.manual import Page
from sayso_testing.slack_team import slack  # noqa: F401
from sayso_testing.team import ANN, script

PAGE = Page("concepts.md")


def ask(team, slack, closed, cannot_back_up=""):  # noqa: F811
    @tool(scope="read")
    def lapsed_accounts() -> list[str]:
        """List the accounts that have lapsed."""
        return ["Acme", "Globex"]

    @tool(scope="write")
    def back_up(account: str) -> dict:
        """Back up an account."""
        if account == cannot_back_up:
            raise ToolError("The disk is full.")
        return {"id": f"backup-{len(account)}"}

    @tool(scope="write")
    def close_account(account: str, note: str) -> None:
        """Close an account."""
        closed[account] = note

    team.start(tools=[lapsed_accounts, back_up, close_account])
    slack.start_bot()
    return team.ask(script(PAGE.block("lapsed_accounts")))


def test_one_click_on_the_card_that_is_shown_does_the_whole_job(team, slack):  # noqa: F811
    run = ask(team, slack, closed := {})
    card = slack.card()
    assert PAGE.block("1.  back_up").strip() in card.plain
    slack.click(ANN, card, "sayso_approve")
    assert run.ended().job.ending == "done"
    assert closed == {"Acme": "Saved as backup-4", "Globex": "Saved as backup-6"}


def test_a_failed_backup_holds_the_rest_of_the_job(team, slack):  # noqa: F811
    ask(team, slack, closed := {}, cannot_back_up="Acme")
    slack.click(ANN, slack.card(), "sayso_approve")
    slack.message("Carry on")
    assert closed == {}
