"""The manual's recipe, and an undo of many calls, on a real Gitea."""

from sayso_testing.manual import Page
from sayso_testing.model_server import Calls
from sayso_testing.team import CAT, DAN, RunHandle, script
from sayso_testing.timed_undos import time_is_up

RECIPE = Page("how-to/access-requests.md").block("[openapi.gitea]")
SUSPENSIONS = """
[openapi.gitea]
spec = "gitea.json"
url = "https://git.example.com/api/v1"
headers.Authorization = "token ${GITEA_TOKEN}"
operations = ["adminEditUser", "userGet"]
reads = ["userGet"]

[facts.user]
tools = ["gitea_adminEditUser"]
read = "gitea_userGet"
arguments.username = "args.username"

[tools.gitea_adminEditUser.undo]
tool = "gitea_adminEditUser"
needed = "facts.user.body.prohibit_login != args.prohibit_login"
unchanged = "current.user.body.prohibit_login == args.prohibit_login"
arguments.username = "args.username"
arguments.login_name = "args.login_name"
arguments.source_id = "args.source_id"
arguments.prohibit_login = "facts.user.body.prohibit_login"
"""


def start(team, gitea, toml):
    team.environ["GITEA_TOKEN"] = gitea.admin.token
    toml = toml.replace("gitea.json", str(gitea.document))
    team.start(toml.replace("https://git.example.com/api/v1", gitea.api_url))


def test_the_recipe_gives_membership_for_a_time_on_the_word_of_a_manager(team, gitea):
    assert len(RECIPE.splitlines()) <= 20
    newcomer, veteran = gitea.new_user().login, gitea.new_user().login
    gitea.api("POST", "/orgs", json={"username": "acme"})
    gitea.api("POST", f"/orgs/acme/actions/variables/MANAGER_{CAT}", json={"value": DAN})
    production = {"name": "production", "permission": "write", "units": ["repo.code"]}
    id = gitea.api("POST", "/orgs/acme/teams", json=production)["id"]
    crowd = {f"a{number}" for number in range(50)}  # They fill the first page of its members.
    for login in crowd:
        account = {"username": login, "email": f"{login}@example.com", "password": "an example password"}
        gitea.api("POST", "/admin/users", json=account)
    for login in (*crowd, veteran):
        gitea.api("PUT", f"/teams/{id}/members/{login}")
    start(team, gitea, RECIPE)

    def members():
        pages = (gitea.api("GET", f"/teams/{id}/members?limit=50&page={page}") for page in (1, 2))
        return {each["login"] for page in pages for each in page} - crowd

    for login in (newcomer, veteran.upper()):
        run = team.ask(Calls(("gitea_orgAddTeamMember", {"id": id, "username": login})))
        (item,) = (card := run.card()).items
        assert (item.tallies[0].approvers, item.proposal.undo_after) == ([DAN], 4 * 3600)
        team.approve(card, DAN)
        assert run.outcomes() == ["ok"]
        assert login.lower() in members()
        assert time_is_up(team, run).ended().job.ending == "done"
        assert members() == {veteran}

    grants = []
    for _ in range(2):
        grants.append(team.ask(Calls(("gitea_orgAddTeamMember", {"id": id, "username": newcomer}))))
        team.approve(grants[-1].card(), DAN)
        grants[-1].ended()
    for run, after in zip((*grants, grants[0]), ({newcomer}, {newcomer}, set()), strict=True):
        time_is_up(team, run).ended()
        assert members() - {veteran} == after


def test_twelve_suspensions_are_undone_but_for_two_from_before(team, gitea):
    logins = [gitea.new_user().login for _ in range(12)]
    changes = [{"login_name": each, "source_id": 0, "prohibit_login": True} for each in logins]
    for change in changes[:2]:
        gitea.api("PATCH", f"/admin/users/{change['login_name']}", json=change)
    start(team, gitea, SUSPENSIONS)

    def suspended():
        return [each for each in logins if gitea.api("GET", f"/users/{each}")["prohibit_login"]]

    code = f"for each in {changes!r}: call('gitea_adminEditUser', each | {{'username': each['login_name']}})"
    team.approve((run := team.ask(script(code))).card())
    assert (run.ended().job.ending, suspended()) == ("done", logins)
    back = RunHandle(team, team.service.undos.start(run.id, CAT, "key").run_id)
    team.approve(back.card())
    assert (back.ended().job.tally, len(back.cards())) == ("10 changes made, 2 left alone", 1)
    assert suspended() == logins[:2]
