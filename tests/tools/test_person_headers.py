"""`person_headers` names the requester to a system, and no request goes without it."""

import httpx2
import pytest

from sayso import Context, ToolError
from sayso.worker.schedules import start_due
from sayso_testing.api import API, api  # noqa: F401
from sayso_testing.model_server import Calls
from sayso_testing.playbooks import playbook, scheduled_runs, yearly_schedule_just_missed
from sayso_testing.team import ANN, CAT, DAN, RunHandle
from sayso_testing.waiting import until

POST = Calls(("post", {}))


def settings(server, login="cat"):
    return f"""
        [http.post]
        description = "Post."
        method = "POST"
        url = "{server.url}/posts"
        scope = "write"
        person_headers = {{ Sudo = "person.logins.wiki" }}

        [logins.wiki]
        {CAT} = "{login}"
        {ANN} = "ann"
    """


def sent_as(server):
    return [request.headers["Sudo"] for request in server.requests]


def test_the_header_names_the_requester_and_not_the_approver(team, web_server):
    team.start(settings(server := web_server()))
    team.approve((run := team.ask(POST)).card(), ANN)
    assert (run.outcomes(), sent_as(server)) == (["ok"], ["cat"])


@pytest.mark.parametrize(
    ("user", "login"), [(DAN, "cat"), (CAT, "cat\\r\\nX: y"), (CAT, " cat"), (CAT, "cät")]
)
def test_with_no_login_that_a_header_can_carry_nobody_is_asked(team, web_server, user, login):
    team.start(settings(server := web_server(), login))
    run = team.ask(POST, user=user)
    assert (run.outcomes(), run.cards(), server.requests) == (["not_permitted"], [], [])


@pytest.mark.parametrize("restart", [True, False])
def test_people_are_asked_again_if_the_account_changes_before_the_click(team, web_server, restart):
    team.start(settings(server := web_server()))
    first = (run := team.ask(POST)).card()
    run.parked()
    if restart:
        team.start(settings(server, "boss"))
    else:
        team.configure(settings(server, "boss"))
        team.core.publish_policy("reload")
    team.approve(first)
    (item,) = (second := run.card()).items
    assert (item.facts.account.split()[0], server.requests) == ("boss", [])
    assert "The account that it acts as changed" in item.asked_again
    team.approve(second)
    assert (run.outcomes(), sent_as(server)) == (["ok"], ["boss"])


def test_a_request_that_was_given_no_account_is_not_sent(load, web_server):
    post = load(settings(server := web_server())).tools()["post"]
    with pytest.raises(ToolError, match="whose account"):
        post.invoke({}, Context("run", CAT, "key"))
    assert not server.requests


def playbook_that_reads(team, server):
    return settings(server).replace('"write"', '"read"') + playbook(team.folder, "call('post', {})")


def test_a_schedule_acts_as_its_user(team, web_server):
    section, backdate = yearly_schedule_just_missed(team, user=ANN)
    team.start(playbook_that_reads(team, server := web_server()) + section)
    team.set_person(ANN, "member")
    backdate()
    start_due(team.core)
    (run,) = until(lambda: scheduled_runs(team), "the scheduled run")
    assert (run.outcomes(), sent_as(server)) == (["ok"], ["ann"])


def test_a_token_acts_as_its_user(team, api, web_server):  # noqa: F811
    team.start(settings(server := web_server()) + API)
    caller = api.start().caller()
    run = caller.start("post", {})
    team.approve(run.card(), ANN)
    assert (caller.outcome(run)["ok"], sent_as(server)) == (True, ["cat"])


def test_a_trigger_acts_as_its_user(team, api, web_server):  # noqa: F811
    team.environ["HOOK"] = secret = "example-secret-of-the-trigger"
    trigger = (
        f'[triggers.mail]\nsecret_env = "HOOK"\nplaybook = "chase"\nuser = "{ANN}"\nchannel = "C0SUPPORT"\n'
    )
    team.start(playbook_that_reads(team, server := web_server()) + trigger + API)
    url, headers = f"{api.start().url}/v1/triggers/mail", {"Authorization": f"Bearer {secret}"}
    run = RunHandle(team, httpx2.post(url, json={"user": CAT}, headers=headers, timeout=60).json()["id"])
    assert (run.outcomes(), sent_as(server)) == (["ok"], ["ann"])
