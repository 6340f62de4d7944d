"""Undoing with a real Gitea and a real database."""

import sqlite3
import uuid
from contextlib import closing

from sayso_bot.cards.layout.undo import in_brief
from sayso_testing.model_server import Calls
from sayso_testing.sql_shop import SECTION, TABLES
from sayso_testing.team import CAT, RunHandle, script

# Gitea edits an account at one path and shows it at another.
SUSPENDING = """
[facts.account]
tools = ["gitea_adminEditUser"]
read = "gitea_userGet"
arguments.username = "args.username"
show = { Suspended = "facts.account.body.prohibit_login" }

[tools.gitea_adminEditUser.undo]
tool = "gitea_adminEditUser"
needed = "facts.account.body.prohibit_login != args.prohibit_login"
unchanged = "current.account.body.prohibit_login == args.prohibit_login"
arguments.username = "args.username"
arguments.login_name = "args.login_name"
arguments.source_id = "args.source_id"
arguments.prohibit_login = "facts.account.body.prohibit_login"
"""


def start_with(team, gitea, user, more=""):
    team.environ["GITEA_TOKEN"] = user.token
    team.start(f"""
        [openapi.gitea]
        spec = "{gitea.document}"
        url = "{gitea.api_url}"
        operations = ["adminEditUser", "userGet", "issueGetIssue", "issueEditIssue"]
        reads = ["userGet", "issueGetIssue"]
        headers = {{ Authorization = "token ${{GITEA_TOKEN}}" }}
        {more}
    """)


def approved(team, run):
    team.approve(run.card())
    assert (run.ended().job.ending, len(run.cards())) == ("done", 1)
    return run


def undone(team, run):
    return approved(team, RunHandle(team, team.service.undos.start(run.id, CAT, uuid.uuid4().hex).run_id))


def test_of_twelve_restored_accounts_two_that_were_suspended_stay_so(team, gitea):
    logins = [gitea.new_user().login for _ in range(12)]
    suspend = [{"login_name": each, "source_id": 0, "prohibit_login": True} for each in logins]
    for body in suspend[:2]:
        gitea.api("PATCH", f"/admin/users/{body['login_name']}", json=body)

    def suspended():
        return [each for each in logins if gitea.api("GET", f"/users/{each}")["prohibit_login"]]

    start_with(team, gitea, gitea.admin, SUSPENDING)
    code = f'for each in {suspend!r}: call("gitea_adminEditUser", each | {{"username": each["login_name"]}})'
    run = approved(team, team.ask(script(code)))
    assert suspended() == logins
    assert [each.reason for each in undone(team, run).ended().job.left] == ["not_needed"] * 2
    assert suspended() == logins[:2]


def test_an_issue_is_reopened_with_no_settings(team, gitea):
    repository = gitea.new_repository(owner := gitea.new_user(), "tracker")
    gitea.api("POST", f"{repository}/issues", owner, json={"title": "Fix the roof"})
    start_with(team, gitea, owner)
    where = {"owner": owner.login, "repo": "tracker", "index": 1}
    run = team.ask(Calls(("gitea_issueEditIssue", where | {"state": "closed", "title": "Done"})))
    assert run.card().items[0].facts.earlier.name == "Fix the roof"
    undone(team, approved(team, run))
    issue = gitea.api("GET", f"{repository}/issues/1", owner)
    assert (issue["state"], issue["title"]) == ("open", "Fix the roof")


def test_several_sql_statements_are_undone_with_one_card(team):
    team.environ |= dict.fromkeys(["SHOP", "SHOP_WRITE"], "sqlite:///shop.db")
    with closing(sqlite3.connect(team.folder / "shop.db")) as shop:
        shop.executescript(TABLES.format(serial="integer", random="1"))
        before = [*shop.iterdump()]
        team.start(SECTION)
        sql = "DELETE FROM lines; DELETE FROM orders WHERE id = 1; UPDATE orders SET total = 0"
        run = approved(team, team.ask(Calls(("shop_change", {"sql": sql}))))
        assert [*shop.iterdump()] != before
        undone(team, run)
        assert [*shop.iterdump()] == before


def test_sql_with_no_dry_run_is_not_promised_an_undo(team):
    team.environ |= dict.fromkeys(["SHOP", "SHOP_WRITE"], "sqlite:///shop.db")
    team.start(SECTION.replace("true", "false"))
    card = team.ask(Calls(("shop_change", {"sql": "DELETE FROM orders"}))).card()
    assert "known only once it has run" in in_brief(card)[0]
