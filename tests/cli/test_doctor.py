"""`sayso doctor`, against the stand-ins for Slack and the model."""

from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest

from sayso.rich_text.blocks import Rendered, section
from sayso.runs.starting import MAX_CONTEXT
from sayso_cli.doctor import samples
from sayso_cli.doctor import slack as slack_checks
from sayso_cli.doctor.results import failed, warned
from sayso_playground import Channel, Playground
from sayso_testing.model_server import Calls, ContextFull, CutOff, Say, Status, Verbatim, playing
from sayso_testing.programs import free_port
from sayso_testing.services import TlsRedisServer
from sayso_testing.smtp import smtp_server

READS = {
    *("auth.test", "apps.connections.open", "users.info", "usergroups.list", "blocks.validate"),
    *("conversations.info", "conversations.members"),
}


@pytest.fixture
def clinic(folder, slack, redis_server, shared_sidecar):
    folder.model.brain = playing(Calls(("ping", {})))
    folder.environ |= {"REDIS_URL": redis_server.url, "SAYSO_SANDBOX_URL": shared_sidecar.url}
    folder.configure()
    folder.run("migrate")
    return folder


def failures(folder):
    result = folder.run("doctor")
    found = [line for line in result.out.splitlines() if line.startswith("  FAIL")]
    assert result.status == (1 if found else 0)
    assert "could not finish" not in result.out
    return found


def assert_each_once(causes, found):
    assert [sum(cause in line for line in found) for cause in causes] == [1] * len(found), found


def test_a_sound_set_up_passes_and_nobody_in_slack_sees_anything(clinic, slack):
    del clinic.environ["REDIS_URL"], clinic.environ["SAYSO_SANDBOX_URL"]
    clinic.configure('[approvals]\napprovers = ["S0FINANCE"]\nchannel = "C0APPROVALS"')
    result = clinic.run("doctor")
    assert (result.status, result.out.splitlines()[-1]) == (0, "No failures, no warnings.")
    assert "ways out on this host, and each was refused" in result.out
    assert {call.method for call in slack.calls} == READS


def test_it_carries_on_after_each_failure_and_gives_each_fix(clinic):
    clinic.configure('[mcp.files]\ncommand = ["./absent"]')
    clinic.model.brain = playing(Status(401))
    clinic.environ |= {
        "SLACK_APP_TOKEN": "xapp-mistaken-token",
        "SLACK_BOT_TOKEN": "xoxb-mistaken-token",
        "DATABASE_URL": f"sqlite:///{clinic.path}/new.db",
        "REDIS_URL": f"unix://{clinic.path}/r",
        "SAYSO_SANDBOX_URL": f"http://127.0.0.1:{free_port()}",
    }
    fixes = [
        *("connections:write", "Bot User OAuth Token", "Run `sayso migrate`", "correct REDIS_URL"),
        *("check the key", "correct [mcp.files]", "Start it with `sayso sandbox`"),
    ]
    found = failures(clinic)
    assert_each_once(fixes, found)
    assert "mistaken" not in "".join(found)


def test_the_first_releases_scopes_are_enough_and_the_newer_ones_are_named(team, slack):
    slack.scopes -= {"files:read", "mpim:history", "mpim:read"}
    team.environ |= slack.environment()
    team.configure()
    [result] = [each for each in slack_checks.check(team.core.settings) if "lacks" in str(each)]
    assert result == warned(result.text)
    assert all(words in result.text for words in ("files:read", "mpim:history", "mpim:read", "message.mpim"))


def test_a_rule_that_looks_up_approvers_needs_the_scope_for_emails(team, slack):
    slack.scopes -= {"users:read.email"}
    team.environ |= slack.environment()
    team.configure('[[rules]]\ntools = ["*"]\naction = "approve"\napprovers_from = "facts.me.manager"')
    [result] = [each for each in slack_checks.check(team.core.settings) if "lacks" in str(each)]
    assert result == failed(result.text)
    assert "lacks users:read.email" in result.text


def slack_results(team, slack, **environ):
    team.environ |= slack.environment() | environ
    team.configure()
    return list(slack_checks.check(team.core.settings))


def test_slack_accepts_every_sample_with_nothing_shown(team, slack):
    assert f"Home view ({len(samples.SAMPLES)})" in slack_results(team, slack)[-1].text
    validated = [call.args for call in slack.calls if call.method == "blocks.validate"]
    assert {args["view"]["type"] for args in validated if "view" in args} == {"modal", "home"}
    assert (len(validated) >= len(samples.SAMPLES), slack.messages()) == (True, [])


def test_a_sample_that_slack_would_refuse_is_named(team, slack, monkeypatch):
    broken = section("x") | {"fields": "none"}
    monkeypatch.setitem(samples.SAMPLES, "a broken card", lambda: Rendered("Broken", [broken]))
    result = slack_results(team, slack)[-1]
    assert result == failed(result.text)
    assert "a broken card" in result.text
    assert "/blocks/0/fields" in result.text


def test_a_missing_event_is_named(team):
    with Playground(channel_messages=False) as slack:
        results = slack_results(team, slack, SLACK_CONFIG_TOKEN=slack.config_token)
    advice = "The app is not sent message.channels, message.groups. Add them under Event Subscriptions."
    assert failed(advice) in results


def test_it_finds_what_is_wrong_in_the_workspace(clinic, slack):
    slack.scopes.discard("files:write")
    slack.workspace.add(
        Channel("C0UNINVITED", "uninvited", {"U0ANN", "U0BOB"}),
        Channel("C0CLOSED", "closed", {"U0SAYSO", "U0ANN"}, is_private=True),
        Channel("C0OLD", "old", {"U0SAYSO"}, is_archived=True),
    )
    places = ["C0PRIVATE", "C0SHARED", "C0UNINVITED", "C0CLOSED", "C0OLD"]
    asking = '[[rules]]\ntools = ["refund"]\naction = "approve"\n'
    rules = [f'{asking}when = "args.order == {n}"\nchannel = "{id}"\n' for n, id in enumerate(places)]
    rules.append(f'{asking}approvers = ["S0FINANCE"]\nquorum = 3\n')
    clinic.configure("".join(rules), top='auditors = ["U0NOBODY", "U0GONE", "S0NOTHING"]')
    causes = [
        *("lacks files:write", "U0NOBODY, in auditors, was not found", "(U0GONE) is deactivated"),
        *(
            "S0NOTHING, in auditors, cannot be read",
            "quorum of 3, and 2 approvers",
            "C0PRIVATE cannot be read",
        ),
        *("Another organisation can read #partners", "cannot post in #uninvited", "(C0OLD) is archived"),
        "not in #closed (C0CLOSED): Bob Baker (U0BOB)",
    ]
    assert_each_once(causes, failures(clinic))


def test_the_model_is_sent_every_tool_that_anyone_may_use_and_none_of_them_runs(clinic):
    only_finance = '[[rules]]\ntools = ["refund"]\nusers = ["S0FINANCE"]\naction = "approve"\n'
    clinic.configure(only_finance + '[[rules]]\ntools = ["refund", "lookup"]\naction = "deny"')
    clinic.model.brain = playing(Calls(("ping", {}), ("send_email", {"to": "ann"})), Say("OK"))
    assert (failures(clinic), clinic.outbox) == ([], [])
    first, second = (request.seen for request in clinic.model.requests)
    assert first.tools == ["ask_user", "ping", "refund", "run_script", "schedule_task", "send_email"]
    assert first.system.startswith("You are Sayso")
    assert (len(first.user_texts), len(second.results)) == (2, 2)


def test_the_model_is_sent_a_runs_own_instructions_and_opening_in_the_longest_thread(clinic):
    (clinic.path / "house.md").write_text("Sign every email as Acme.")
    clinic.configure(top='instructions = "house.md"')
    assert failures(clinic) == []
    seen = clinic.model.requests[0].seen
    setting, task = seen.user_texts
    assert seen.system.endswith("Sign every email as Acme.")
    assert setting.startswith("The requester is An admin (Slack id U0ADMIN). For them it is ")
    assert "The thread that they asked in" in setting
    assert (len(setting) > MAX_CONTEXT, task[:9]) == (True, "Call ping")


def reading(tokens):
    message = {"tool_calls": [{"function": {"name": "ping"}}]}
    return Verbatim({"choices": [{"message": message}], "usage": {"prompt_tokens": tokens}})


def test_a_model_that_would_fail_a_real_run_fails_the_check(clinic):
    for turns, causes in [
        ([ContextFull()], ["tools do not fit the context"]),
        ([CutOff()], ["Raise model.max_tokens"]),
        ([reading(6000), ContextFull()], ["OLLAMA_CONTEXT_LENGTH"]),
        ([reading(6000), Status(400, message="Bad role")], ["Bad role"]),
        ([reading(6000), reading(9216)], ["it read 9,216 tokens of about 10,000"]),
        ([reading(4096)], ["it read 4,096 tokens of at least"]),
        ([reading(6000), reading(10_030)], []),
    ]:
        clinic.model.brain = playing(*turns)
        assert_each_once(causes, failures(clinic))


def test_it_logs_in_to_the_mail_server_and_sends_nothing(clinic):
    with smtp_server(login=("sayso", "right-password")) as mailbox:
        clinic.configure(mailbox.toml() + 'username_env = "MAIL_USER"\npassword_env = "MAIL_PASSWORD"')
        (clinic.path / "tools.py").write_text("")  # It has a send_email of its own.
        clinic.environ |= {"MAIL_USER": "sayso", "MAIL_PASSWORD": "wrong-password"}
        assert_each_once(["535"], failures(clinic))
        clinic.environ["MAIL_PASSWORD"] = "right-password"
        assert "accepts the login" in clinic.run("doctor").out
    assert mailbox.messages == []


class WantsOAuth(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(401)
        self.send_header(
            "WWW-Authenticate", 'Bearer resource_metadata="/.well-known/oauth-protected-resource"'
        )
        self.end_headers()


def test_it_says_when_an_mcp_server_wants_oauth(clinic):
    with HTTPServer(("127.0.0.1", 0), WantsOAuth) as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        clinic.configure(f'[mcp.notes]\nurl = "http://127.0.0.1:{server.server_port}/mcp"')
        found = failures(clinic)
        server.shutdown()
    assert_each_once(["`sayso login notes`"], found)


def test_it_gives_the_setting_that_herokus_redis_needs(clinic):
    with TlsRedisServer() as server:
        clinic.environ["REDIS_URL"] = server.tls_url
        assert_each_once(["SAYSO_REDIS_VERIFY_TLS=false"], failures(clinic))
        clinic.environ["SAYSO_REDIS_VERIFY_TLS"] = "false"
        assert failures(clinic) == []


def test_an_unreachable_slack_is_one_failure(clinic):
    clinic.environ["SLACK_API_URL"] = f"http://127.0.0.1:{free_port()}/api/"
    assert_each_once(["Check the network and SLACK_API_URL"], failures(clinic))


def test_it_tries_the_model_where_a_worker_would_whatever_loading_plugins_exports(clinic):
    url, path = clinic.model.url, clinic.path / "sayso.toml"
    clinic.environ["OPENAI_BASE_URL"] = f"{url}/v1"
    clinic.configure(plugin=f'import os\nos.environ["OPENAI_BASE_URL"] = "{url}/elsewhere"')
    text = path.read_text().replace(f'base_url = "{url}/v1"', "")
    path.write_text(text.replace("openai-compatible", "openai"))
    assert failures(clinic) == []
    assert {request.path for request in clinic.model.requests} == {"/v1/responses"}


def test_doctor_and_check_pass_with_no_model(clinic):
    path = clinic.path / "sayso.toml"
    path.write_text(path.read_text().replace(clinic.model.config("openai-compatible"), ""))
    doctor = clinic.run("doctor")
    assert (doctor.status, clinic.run("check", "--strict").status) == (0, 0)
    assert "has no [model]" in doctor.out
