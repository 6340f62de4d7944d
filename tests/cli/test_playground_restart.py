from slack_sdk import WebClient

from sayso.store.database import Database
from sayso_cli.processes.playground import running_playground
from sayso_testing.databases import create_tables
from sayso_testing.playbooks import schedule


def test_a_restarted_playground_says_what_it_discarded(team):
    team.configure()
    waiting = team.ask().row
    with running_playground(team.core.settings, 0) as (variables, welcome):
        assert "cards that still wait" in welcome
        assert "discarded" not in welcome
        create_tables(db := Database(variables["DATABASE_URL"]))
        with db.write() as tx:
            tx.insert(waiting)
        db.close()
    with running_playground(team.core.settings, 0) as (_, welcome):
        assert "discarded 1 unfinished run" in welcome


def test_the_playground_has_the_channels_that_rules_and_schedules_name(team):
    rule = '[[rules]]\ntools = ["*"]\nchannels = ["C0OPS"]\naction = "allow"\n'
    team.configure(rule + schedule("0 9 * * 1", 'task = "Count the tickets"'))
    with running_playground(team.core.settings, 0) as (variables, _):
        slack = WebClient(variables["SLACK_BOT_TOKEN"], variables["SLACK_API_URL"])
        for channel in ("C0OPS", "C0SUPPORT"):
            assert slack.conversations_info(channel=channel)["channel"]["is_member"]
