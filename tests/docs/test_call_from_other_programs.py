"""The recipes of how-to/call-from-other-programs.md. Its Python client is run in api/test_mcp_clients.py."""

import json
import re
import subprocess

import httpx2
import pytest

from sayso import tool
from sayso_playground import Playground
from sayso_testing.api import api, create_token, newest_call  # noqa: F401
from sayso_testing.manual import Page, type_in
from sayso_testing.programs import require
from sayso_testing.team import RunHandle

PAGE = Page("how-to/call-from-other-programs.md")
SECTION = PAGE.block("[api]") + 'listen = "127.0.0.1:0"\nhold = "0s"\n'
EXAMPLE_ID = "run_1njwy1c7hdxtypw7"


@pytest.fixture
def job(team, api, folder, office):  # noqa: F811
    """The environment of a program that has a token."""

    @tool(scope="write")
    def deploy_service(name: str, version: str) -> None:
        """Deploy a service."""
        office.done.append((name, version))

    team.start(SECTION, tools=[*office.tools, deploy_service])
    return {"PATH": folder.environ["PATH"], "SAYSO_URL": api.start().url, "SAYSO_TOKEN": create_token(team)}


def test_a_token_is_made_listed_and_revoked(team, folder):
    team.configure(SECTION)
    with Playground() as slack:
        folder.environ |= team.environ | slack.environment()
        printed = type_in(folder, PAGE.block("token create"))
    assert re.search(r"sayso_\S+\n.*deploys.*deploy_\*", printed, re.DOTALL), printed
    assert "deploys" not in folder.run("token", "list").out


def test_the_ci_job_deploys_and_migrates_as_each_is_approved(team, job, office):
    (migrate := team.folder / "migrate.sh").write_text("#!/bin/sh\ntouch migrated\n")
    migrate.chmod(0o755)
    command = ["sh", "-ec", PAGE.block("sayso call")]
    with subprocess.Popen(command, env=job | {"CI_JOB_ID": "41"}, cwd=team.folder) as process:
        team.approve((deploy := newest_call(team)).card())
        card = newest_call(team, after=deploy).card()
        assert (office.done, (team.folder / "migrated").exists()) == ([("billing", "1.2")], False)
        team.approve(card)
    assert (process.returncode, (team.folder / "migrated").exists()) == (0, True)


def test_the_mcp_clients_file_reaches_the_tools(job):
    filled = PAGE.block("mcpServers").replace("http://127.0.0.1:8800", job["SAYSO_URL"])
    server = json.loads(filled.replace("sayso_…", job["SAYSO_TOKEN"]))["mcpServers"]["sayso"]
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
    headers = server["headers"] | {"Accept": "application/json"}
    listed = httpx2.post(server["url"], json=message, headers=headers, trust_env=False).json()["result"]
    named = re.findall(r"^\| `(\w+)\(", PAGE.section("An MCP client"), re.MULTILINE)
    assert {each["name"] for each in listed["tools"]} >= {"deploy_service", *named} > {"deploy_service"}


def test_curl_gets_the_answers_shown(team, job):
    def answer(line):
        return json.loads(subprocess.check_output(["sh", "-c", line.removeprefix("$ ")], env=job))

    require("curl")
    send, pending, wait, done = PAGE.block("$ curl").splitlines()
    id = (sent := answer(send))["id"]
    assert sent == json.loads(pending.replace(EXAMPLE_ID, id))
    team.approve(RunHandle(team, id).card())
    assert answer(wait.replace(EXAMPLE_ID, id)) == json.loads(done.replace(EXAMPLE_ID, id))
