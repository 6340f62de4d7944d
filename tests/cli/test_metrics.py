"""The Prometheus metrics."""

import socket
import urllib.request

import pytest
import sqlalchemy as sa
from prometheus_client.parser import text_string_to_metric_families

from sayso.config import ConfigError
from sayso_cli.processes.metrics import Deployment, serving_metrics
from sayso_testing.model_server import INPUT_TOKENS, Calls
from sayso_testing.office import Office, email, lookup
from sayso_testing.programs import free_port
from sayso_testing.team import on_both_databases


def scrape(port):
    with urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics") as response:
        families = text_string_to_metric_families(response.read().decode())
    samples = (sample for family in families for sample in family.samples)
    return {" ".join([sample.name, *sample.labels.values()]): sample.value for sample in samples}


@on_both_databases
def test_metrics_follow_a_run_from_the_queue_to_its_end(team):
    team.environ["SAYSO_METRICS_PORT"] = port = str(free_port())
    team.configure()
    with serving_metrics(team.service):
        run = team.ask(Calls(lookup("a"), email("ann")))
        assert scrape(port)["sayso_queue_depth sayso-start"] == 1
        team.start(tools=Office().tools)
        card = run.card()
        assert scrape(port)["sayso_approvals_waiting"] == 1
        team.decline(card)
        run.ended()
        found = scrape(port)
    expected = {
        "sayso_approvals_waiting": 0,
        "sayso_calls_last_hour ok": 1,
        "sayso_calls_last_hour declined": 1,
        "sayso_decisions_last_hour": 1,
        "sayso_runs_ended_last_hour done": 1,
        "sayso_tokens_last_hour input": 2 * INPUT_TOKENS,
    }
    assert {name: found[name] for name in expected} == expected
    assert found["sayso_decision_seconds 0.5"] > 0


def test_a_service_that_is_away_costs_only_its_own_figures(team, redis_server):
    team.environ["SAYSO_METRICS_PORT"] = port = str(free_port())
    team.configure()
    redis_server.stop()
    with serving_metrics(team.service):
        found = scrape(port)
    assert (found["sayso_service_up redis"], found["sayso_service_up database"]) == (0, 1)
    assert found["sayso_runs queued"] == 0


def test_no_scrape_scans_a_table_that_grows(team):
    team.configure()
    plans = []

    @sa.event.listens_for(team.db.engine, "before_cursor_execute")
    def plan(connection, cursor, statement, parameters, *_):
        plans.extend(row[-1] for row in cursor.execute(f"EXPLAIN QUERY PLAN {statement}", parameters))

    assert list(Deployment(team.service).collect())
    assert {step.split()[1] for step in plans if step.startswith("SCAN")} == {"notices"}


def test_a_busy_port_is_a_message(team):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        team.environ["SAYSO_METRICS_PORT"] = str(taken.getsockname()[1])
        team.configure()
        with (
            pytest.raises(ConfigError, match="Change SAYSO_METRICS_PORT"),
            serving_metrics(team.service),
        ):
            pass
