"""`sayso undo`, beside a running worker and bot. Its refusals are in test_commands.py."""

import pytest

from sayso_testing.accounts_desk import UNDOS, Desk, set_status
from sayso_testing.model_server import Calls
from sayso_testing.slack_team import SlackTeam
from sayso_testing.team import ANN, CAT, RunHandle

pytestmark = pytest.mark.slow


def test_undo_prints_a_new_run_whose_card_takes_the_job_back(team, folder):
    desk = Desk()
    team.start(UNDOS, tools=desk.tools)
    with SlackTeam(team) as slack:
        slack.start_bot()
        run = team.ask(Calls(set_status("eve")))
        slack.click(ANN, slack.card(), "sayso_approve")
        run.ended()
        folder.path = team.folder
        folder.environ |= slack.bot_environment()
        command = folder.start("undo", run.id, "--user", CAT)
        assert command.ended() == 0, command.output
        back, card = RunHandle(team, command.output.strip()), slack.card()
        assert (back.row.undoes, back.row.origin) == (run.id, "cli")
        assert "Undo an earlier job: set status" in card.plain
        slack.click(ANN, card, "sayso_approve")
        slack.message("Undid 1 of 1 change.", "C0SUPPORT")
    assert desk.status["eve"] == "active"
