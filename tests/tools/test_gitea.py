"""OpenAPI tools against a real Gitea, from its own API document."""

from sayso.tools.openapi.document import Document
from sayso_testing.team import script

CLOSE_ALL = """
issues, page = [], 1
while page:
    found = call("gitea_issueListIssues", REPOSITORY | {"state": "open", "page": page})["result"]
    issues += found["body"]
    page = page + 1 if "next" in found else None
for issue in issues:
    call("gitea_issueEditIssue", REPOSITORY | {"index": issue["number"], "state": "closed"})
"""


def test_the_command_in_the_error_converts_a_swagger_2_document(gitea):
    assert "issueEditIssue" in {each.id for each in Document(gitea.document, "spec").operations()}


def test_sixty_issues_are_closed_with_one_card(team, gitea):
    owner = gitea.new_user()
    repository = gitea.new_repository(owner, "tracker")
    for number in range(60):
        gitea.api("POST", f"{repository}/issues", owner, json={"title": f"Task {number}", "body": "Keep"})
    team.environ["GITEA_TOKEN"] = owner.token
    team.start(f"""
        [openapi.gitea]
        spec = "{gitea.document}"
        url = "{gitea.api_url}"
        operations = ["issueListIssues", "issueEditIssue"]
        reads = ["issueListIssues"]
        headers = {{ Authorization = "token ${{GITEA_TOKEN}}" }}
    """)
    code = CLOSE_ALL.replace("REPOSITORY", repr({"owner": owner.login, "repo": "tracker"}))
    run = team.ask(script(code))

    card = run.card()
    assert len(card.items) == 60
    assert gitea.api("GET", repository, owner)["open_issues_count"] == 60
    team.approve(card)

    assert (run.ended().job.ending, len(run.cards())) == ("done", 1)
    pages = (gitea.api("GET", f"{repository}/issues?state=all&page={page}", owner) for page in (1, 2))
    assert [(each["state"], each["body"]) for page in pages for each in page] == [("closed", "Keep")] * 60
