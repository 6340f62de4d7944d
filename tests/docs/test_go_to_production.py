"""The page's recipes. Those that need a costly set-up are read from it by the tests that have one:

`sayso up` and honcho in cli/test_processes.py, the card in cli/test_doctor_cards.py, and back-ups in
on_call/test_restores.py. Docker and Heroku are not run, so their commands are compared with the files.
"""

import json
import re
import subprocess
from contextlib import closing
from functools import partial

import httpx2
import pytest
import yaml

from sayso.config import load_settings
from sayso.runs.scripts.client import Sidecar
from sayso.store.database import Database
from sayso_bot.slack.manifest import OPTIONAL_SCOPES, SCOPES
from sayso_cli.processes.metrics import Deployment
from sayso_testing.folder import slack  # noqa: F401
from sayso_testing.manual import DOCS, Page, type_in
from sayso_testing.model_server import Calls, playing
from sayso_testing.programs import free_port
from sayso_testing.team import script

PAGE = Page("how-to/go-to-production.md")


@pytest.mark.parametrize("page", ["how-to/go-to-production.md", "how-to/choose-a-model.md"])
def test_every_shell_block_parses(page):
    subprocess.run(["sh", "-n"], input="".join(Page(page).blocks("sh")), text=True, check=True)


def test_the_manifest_for_http_has_the_address(folder):
    type_in(folder, recipe := PAGE.block("--request-url"))
    manifest = json.loads((folder.path / "slack-manifest.json").read_text())
    assert manifest["settings"]["event_subscriptions"]["request_url"] == recipe.split()[-1]


def test_every_scope_is_explained_and_the_optional_ones_are_marked():
    def named(cells):
        return set(re.findall(r"`(.+?)`", " ".join(cells)))

    cells = re.findall(r"^\| (`.*?) \|", PAGE.section("Create the Slack app"), re.MULTILINE)
    assert named(cells) == set(SCOPES)
    assert named(each for each in cells if "optional" in each) == OPTIONAL_SCOPES.keys()


@pytest.mark.usefixtures("slack")
def test_a_new_installation_passes_the_checks_and_the_steps_of_an_upgrade(
    folder, redis_server, shared_sidecar
):
    folder.configure()
    folder.model.brain = playing(Calls(("ping", {})))
    folder.environ |= {"REDIS_URL": redis_server.url, "SAYSO_SANDBOX_URL": shared_sidecar.url}
    assert "No failures" in type_in(folder, PAGE.block("sayso migrate\nsayso doctor"))
    assert "The record is intact" in type_in(folder, PAGE.block("sayso audit verify"))


def test_a_worker_runs_scripts_in_a_sidecar_that_stands_apart(team, office, folder, monkeypatch):
    address = f"127.0.0.1:{free_port()}"
    recipe = PAGE.block("sayso sandbox").replace("127.0.0.1:8700", address)
    folder.start(*recipe.split(), program="env").says("Running scripts")
    health = httpx2.get(f"http://{address}/healthz", trust_env=False).json()
    assert health.keys() == json.loads(PAGE.block('"queued"')).keys()
    token = re.match(r"SAYSO_SANDBOX_TOKEN=(\S+)", recipe)[1]
    team.sandbox_url = f"http://{address}"
    monkeypatch.setattr("sayso_testing.team.Sidecar", partial(Sidecar, token=token))
    team.start(tools=office.tools)
    assert team.ask(script("print(6 * 7)")).printed() == "42\n"


def test_a_reload_puts_the_edited_rules_in_force(folder):
    folder.configure()
    folder.run("migrate")
    folder.run("reload")
    folder.configure('[[rules]]\ntools = ["refund"]\naction = "deny"')
    type_in(folder, PAGE.block("$ sayso reload"))
    assert "rules[1]" in folder.run("audit", "events", "configuration.changed").out


def test_dockers_commands_fit_the_compose_file():
    recipe, compose = PAGE.block("docker compose"), (DOCS.parent / "compose.yaml").read_text()
    assert set(re.findall(r"export (\w+)=", recipe)) == set(re.findall(r"\$\{(\w+):\?", compose))
    assert re.search(r"exec (\w+)", recipe)[1] in yaml.safe_load(compose)["services"]


def test_heroku_scales_processes_of_the_procfile():
    scaled = re.findall(r"(\w+)=", re.search("ps:scale.*", PAGE.block("heroku"))[0])
    assert set(scaled) < set(re.findall(r"^(\w+):", (DOCS.parent / "Procfile").read_text(), re.MULTILINE))


def test_supabases_variables_are_understood(folder):
    folder.configure()
    (folder.path / ".env").write_text(PAGE.block("POOLER-HOST"))
    with closing(Database.of(load_settings(folder.path / "sayso.toml", {}))) as db:  # It does not connect.
        assert (db.engine.url.port, db.engine.url.query["sslmode"]) == (6543, "require")


def test_every_metric_is_listed(team):
    team.configure()
    listed = set(re.findall(r"^\| `(sayso_\w+)`", PAGE.section("Metrics"), re.MULTILINE))
    assert {metric.name for metric in Deployment(team.service).collect()} == listed
    assert re.search(r"sayso_\w+", PAGE.block("max("))[0] in listed
