"""`sayso reload`, beside a running worker."""

import pytest

from sayso.audit.search.activity import matching_events
from sayso.audit.search.filters import Filter
from sayso.config import ConfigError
from sayso.store.tables import UserGroup
from sayso_cli.commands import serving
from sayso_testing.api import create_token
from sayso_testing.model_server import Calls
from sayso_testing.office import Office, email
from sayso_testing.team import ANN, BOB, DAN

ALLOW = '[[rules]]\ntools = ["send_email"]\naction = "allow"\n'
DENY = '[[rules]]\ntools = ["send_email"]\naction = "deny"\n'


@pytest.fixture
def reload(folder, team):
    """Writes sayso.toml with these sections, and reloads it. The worker has no reason to read that file."""
    folder.environ["DATABASE_URL"] = team.environ["DATABASE_URL"]

    def reload(toml, **options):
        folder.configure(toml, **options)
        return folder.run("reload")

    return reload


def test_a_running_worker_follows_the_reloaded_policy_and_the_reload_is_on_record(team, reload):
    team.start(ALLOW, tools=(office := Office()).tools)
    done = reload(DENY)
    assert done.status == 0
    assert "The policy is in force" in done.out
    assert (team.ask(Calls(email("ada"))).outcomes(), office.done) == (["not_permitted"], [])
    events = matching_events(team.db, Filter())
    [change] = [event for event in events if event["data"].get("process") == "reload"]
    assert change["actor"].startswith("cli:")


def test_rules_can_be_tightened_and_a_token_revoked_while_redis_is_down(team, folder, reload):
    team.start(ALLOW, tools=Office().tools)
    create_token(team)
    folder.environ["REDIS_URL"] = f"unix://{folder.path}/absent.sock"
    assert (reload(DENY).status, folder.run("token", "revoke", "ci").status) == (0, 0)
    assert team.ask(Calls(email("ada"))).outcomes() == ["not_permitted"]


def ignored(team):
    events = matching_events(team.db, Filter())
    return [event["data"]["reason"] for event in events if event["kind"] == "configuration.ignored"]


def test_a_worker_that_was_starting_does_not_undo_a_reload(team, reload):
    team.configure(ALLOW)
    assert reload(DENY).status == 0
    team.core.offer_policy(list)
    with team.db.read() as tx:
        assert team.core.in_force.read(tx).rules[0].settings.action == "deny"


def test_a_worker_puts_a_new_file_in_force(team):
    team.start(DENY, tools=Office().tools, reload=False)
    team.start(ALLOW, reload=False)
    team.start(ALLOW, reload=False)
    assert (team.ask(Calls(email("ada"))).outcomes(), ignored(team)) == (["ok"], [])


def test_only_a_reload_goes_back_to_an_old_file(team, reload):
    team.start(ALLOW, tools=Office().tools, reload=False)
    team.start(DENY, reload=False)
    team.start(ALLOW, reload=False)
    assert team.ask(Calls(email("ada"))).outcomes() == ["not_permitted"]
    assert ignored(team) == ["A later policy has replaced it."]
    assert reload(ALLOW).status == 0
    assert team.ask(Calls(email("ada"))).outcomes() == ["ok"]


def test_a_restart_does_not_put_in_force_a_file_that_fails_the_check(team):
    team.start(DENY, tools=Office().tools)
    team.start(DENY.replace("send_email", "send_mail") + ALLOW, reload=False)
    assert team.ask(Calls(email("ada"))).outcomes() == ["not_permitted"]
    assert '"send_mail" matches no tool' in ignored(team)[0]


@pytest.mark.slow
def test_a_restart_does_not_put_in_force_a_file_that_cannot_be_checked(team):
    down = '[mcp.files]\ncommand = ["false"]\n'
    team.start(down + DENY.replace("send_email", "files_delete"), reload=False)
    team.start(down + DENY.replace("send_email", "files_delte"), reload=False)
    assert ignored(team) == ["It could not be checked, because mcp.files is not answering."]
    with team.db.read() as tx:
        assert list(team.core.in_force.read(tx).rules[0].settings.tools) == ["files_delete"]


def test_a_first_file_that_fails_the_check_starts_no_worker(team):
    with pytest.raises(ConfigError, match='"send_mail" matches no tool'):
        team.start(DENY.replace("send_email", "send_mail"), tools=Office().tools, reload=False)


def test_up_goes_back_to_an_old_file(team, folder, reload, monkeypatch):
    team.start(tools=Office().tools)
    assert (reload(ALLOW).status, reload(DENY).status) == (0, 0)
    folder.configure(ALLOW)
    folder.environ["REDIS_URL"] = team.environ["REDIS_URL"]
    monkeypatch.setattr(serving, "supervise", lambda *_: 0)
    assert folder.run("up").status == 0
    assert team.ask(Calls(email("ada"))).outcomes() == ["ok"]


@pytest.mark.parametrize(
    ("mistake", "status", "named"),
    [
        (DENY + 'when = "args.too == 1"', 1, "error: rules[1].when"),
        (DENY + 'when = "args.to =="', 2, "rules[1].when"),
        (DENY + "acton = 1", 2, "acton"),
    ],
)
def test_a_file_with_an_error_changes_nothing(team, reload, mistake, status, named):
    team.start(ALLOW, tools=Office().tools)
    done = reload(mistake)
    assert done.status == status
    assert named in done.out + done.err
    assert "is in force" not in done.out
    assert team.ask(Calls(email("ada"))).outcomes() == ["ok"]


def test_a_waiting_card_goes_to_the_new_approvers_at_once(team, reload):
    team.start(tools=Office().tools)
    run = team.ask(Calls(email("ada")))
    card = run.card()
    assert reload('[approvals]\napprovers = ["U0DAN"]\nchannel = "C0APPROVALS"\n').status == 0
    assert team.card(card).items[0].tallies[0].approvers == [DAN]


def test_it_names_what_needs_a_restart_and_no_more(team, reload):
    team.start(tools=Office().tools)
    done = reload("[worker]\nthreads = 3\n[limits]\nuser_runs = 3")
    assert "Restart them for the changes to: plugins, worker." in done.out


def test_a_newly_named_user_group_is_read_first_or_else_warned_of(team, folder, reload, slack):
    team.start(tools=Office().tools)
    team.set_group("S0FINANCE", [])
    assert "could not be read" not in reload("", top='auditors = ["S0FINANCE"]').out
    with team.db.read() as tx:
        assert sorted(tx.get(UserGroup, "S0FINANCE").members) == [ANN, BOB]
    del folder.environ["SLACK_BOT_TOKEN"]
    assert "The members of S0OTHER could not be read" in reload("", top='auditors = ["S0OTHER"]').out
