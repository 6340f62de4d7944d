"""`sayso api`, `token`, `call` and `ask`, as an admin and a CI job use them."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import httpx2
import pytest
import sqlalchemy as sa

from sayso.config import ConfigError, load_settings
from sayso.store.tables import runs
from sayso_api.app import api_section
from sayso_cli import client
from sayso_testing.api import API, api, create_token  # noqa: F401
from sayso_testing.office import Office
from sayso_testing.programs import free_port
from sayso_testing.team import ADMIN, CAT, RunHandle
from sayso_testing.waiting import until

pytestmark = pytest.mark.slow


def run_number(team, number):
    def ids():
        with team.db.read() as tx:
            return tx.execute(sa.select(runs.c.id).order_by(runs.c.created_at)).scalars().all()[number - 1 :]

    return RunHandle(team, until(ids, "the call to be stored")[0])


@pytest.fixture
def job(folder, team, api, tmp_path):  # noqa: F811
    """A folder with no configuration, whose environment has only an address and a token."""
    folder.office = Office()
    team.start(API.replace(":0", f":{free_port()}"), tools=folder.office.tools)
    (elsewhere := tmp_path / "job").mkdir()
    folder.path = elsewhere
    folder.environ = {
        "PATH": folder.environ["PATH"],
        "SAYSO_URL": api.start().url,
        "SAYSO_TOKEN": create_token(team),
    }
    return folder


def test_call_rides_out_a_restart_of_the_api_and_prints_the_outcome(team, api, job):  # noqa: F811
    command = job.start("call", "send_email", '{"to": "xena"}')
    card = run_number(team, 1).card()
    command.says("Waiting for")
    api.close()
    command.says("Trying again")
    team.approve(card)
    api.start()
    assert command.ended() == 0
    assert json.loads(command.lines[-1]) == {"ok": True, "result": {"id": "m1"}}
    assert job.run("call", "send_email", '{"to": "xena"}').status == 0
    assert job.office.emailed == ["xena"]


def test_call_deploys_again_after_a_rollback(team, job):
    team.start(API + '[[rules]]\ntools = ["send_email"]\naction = "allow"\nany_target = true\n')
    versions = ["1.2", "1.1", "1.2"]
    assert [job.run("call", "send_email", json.dumps({"to": each})).status for each in versions] == [0, 0, 0]
    assert job.office.emailed == versions


def test_ask_succeeds_only_on_an_approval_of_its_own(team, job):
    with ThreadPoolExecutor() as people:
        people.submit(lambda: team.approve(run_number(team, 1).card()))
        people.submit(lambda: team.decline(run_number(team, 2).card()))
        approved, declined = job.run("ask", "Deploy 1.2"), job.run("ask", "Deploy 1.2")
    assert (approved.status, declined.status) == (0, 1)
    assert '"code": "declined"' in declined.out


def test_a_job_that_times_out_or_is_stopped_leaves_nothing_to_approve(team, job):
    assert job.run("call", "send_email", '{"to": "a"}', "--timeout", "0").status == 1
    stopped = job.start("ask", "Deploy 1.2")
    stopped.says("Waiting for")
    stopped.send_signal(signal.SIGTERM)
    assert stopped.ended() == 1
    assert [run_number(team, number).row.state for number in (1, 2)] == ["cancelled"] * 2


def test_every_error_fails_the_job(api, job):  # noqa: F811
    for words, changes, status, said in [
        (["lookups"], {}, 1, "unknown_tool"),
        (["lookup", "{"], {}, 2, "not valid JSON"),
        (["lookup", "--key", " "], {}, 2, "empty"),
        (["lookup", "--key", "a\nb", "--timeout", "0"], {}, 2, "--key"),
        (["lookup"], {"SAYSO_TOKEN": "wrong"}, 1, "not_permitted"),
        (["lookup"], {"SAYSO_TOKEN": ""}, 2, "SAYSO_TOKEN"),
        (["lookup"], {"SAYSO_URL": "sayso"}, 2, "SAYSO_URL"),
        (["lookup"], {"SAYSO_URL": f"{api.url}/mcp"}, 1, "no such route"),
    ]:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(job, "environ", job.environ | changes)
            result = job.run("call", *words)
        assert (result.status, said in result.out + result.err) == (status, True), result
    api.close()
    result = job.run("ask", "Deploy", "--timeout", "0")
    assert (result.status, "cannot be reached" in result.out) == (1, True)


def through_a_stand_in(answer, timeout=60):
    def request(method, *_):
        response = answer(method)
        return client.Response(response.status_code, response.text)

    return client.see_through(SimpleNamespace(url="", request=request), "refund", {}, "key", timeout)


@pytest.mark.parametrize("body", ["<h1>Sign in</h1>", '{"ok": true}', '{"id": "x", "status": "done"}', "[]"])
def test_a_200_from_something_else_is_no_approval(body):
    assert through_a_stand_in(lambda _: httpx2.Response(200, text=body))["ok"] is False


def test_an_error_of_the_apis_own_does_not_cancel_a_waiting_call(monkeypatch):
    monkeypatch.setattr(client, "RETRY_SECONDS", 0)
    methods = []
    answers = [
        httpx2.Response(202, json={"id": "x", "status": "pending"}),
        httpx2.Response(500, text="Internal Server Error"),  # uvicorn's, when a stop cuts a request off.
        httpx2.Response(200, json={"id": "x", "status": "done", "outcome": {"ok": True}}),
    ]
    assert through_a_stand_in(lambda method: methods.append(method) or answers.pop(0))["ok"]
    assert methods == ["POST", "GET", "GET"]


@pytest.mark.parametrize("status", [500, 502, 503])
def test_a_job_is_told_that_a_call_may_run_if_the_api_failed_while_taking_it(status):
    failure = {"ok": False, "error": {"code": "unavailable", "message": "Away."}}
    envelope = through_a_stand_in(lambda _: httpx2.Response(status, json=failure), timeout=0)
    assert envelope["error"]["code"] == "outcome_unknown"


@pytest.mark.parametrize(
    ("first", "code"), [(ConnectionResetError, "outcome_unknown"), (client.NotSent, "not_permitted")]
)
def test_a_refused_retry_does_not_hide_that_the_first_try_may_have_been_stored(monkeypatch, first, code):
    monkeypatch.setattr(client, "RETRY_SECONDS", 0)
    failures = [first("Lost.")]

    def answer(_):
        if failures:
            raise failures.pop()
        return httpx2.Response(403, json={"ok": False, "error": {"code": "not_permitted", "message": "No."}})

    assert through_a_stand_in(answer)["error"]["code"] == code


def test_the_api_is_off_unless_configured(folder):
    folder.configure()
    with pytest.raises(ConfigError, match="The API is off"):
        api_section(load_settings(folder.path / "sayso.toml", {}))


def test_an_admin_makes_a_token_that_works_until_it_is_revoked(folder, slack, team, api):  # noqa: F811
    team.configure(API)
    folder.environ |= team.environ
    made = folder.run("token", "create", "ci", "--user", CAT, "--tools", "look*", "--expires", "90d")
    assert (made.status, len(made.out.split())) == (0, 1)
    listed = folder.run("token", "list").out
    assert all(word in listed for word in ("ci", CAT, "look*"))
    for mistake in (["ci"], ["new", "--expires", "6m"], ["new", "--tools", ""]):
        refused = folder.run("token", "create", *mistake, "--user", CAT)
        assert (bool(refused.status), refused.out) == (True, "")
    team.start(API, tools=Office().tools)
    folder.environ |= {"SAYSO_URL": api.start().url, "SAYSO_TOKEN": made.out}
    assert '{"ok": true, "result": "a"}' in folder.run("call", "lookup", '{"key": "a"}').out
    assert [folder.run("token", "revoke", "ci").status for _ in range(2)] == [0, 1]
    assert "revoked" in folder.run("call", "lookup", '{"key": "a"}').out
    assert "token.revoked" in folder.run("audit", "events").out


def test_a_script_whose_write_was_declined_fails_the_job(team, job):
    code = "call('send_email', {'to': 'xena'})\nprint('Sent')"
    command = job.start("call", "run_script", json.dumps({"code": code}))
    team.decline(run_number(team, 1).card())
    assert command.ended() == 1
    command.says("Not every write ran as it was asked: 1 declined.")


def test_a_call_that_was_edited_fails_the_job(team, job):
    team.start(f'{API}[[rules]]\ntools = ["refund"]\naction = "approve"\neditable = true\n')
    command = job.start("call", "refund", '{"order": 1, "amount": 900}')
    team.edit((run := run_number(team, 1)).card().items[0], CAT, amount=90)
    team.approve(run.card())
    assert (command.ended(), job.office.done) == (1, [("refund", 1, 90)])


@pytest.mark.parametrize("words", [("ask", "-h"), ("ask", "--help"), ("call", "-h")])
def test_text_that_looks_like_a_request_for_help_is_no_approval(folder, words):
    result = folder.run(*words)
    assert (result.status, "usage" in result.out) == (2, True)


def test_a_job_that_a_freeze_holds_says_why(team, job):
    team.start(f'{API}[[rules]]\ntools = ["refund"]\naction = "allow"\n')
    team.service.on_call.freeze("*", ADMIN)
    command = job.start("call", "refund", '{"order": 1, "amount": 5}')
    command.says("An admin has frozen refund")
    team.service.on_call.thaw(ADMIN)
    assert command.ended() == 0
