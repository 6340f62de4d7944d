"""`person_headers` names the requester to a system, and no request goes without it."""

import pytest

from sayso import Context, ToolError
from sayso_testing.model_server import Calls
from sayso_testing.team import ANN, CAT, DAN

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
