"""A playbook's run: the same sandbox and the same gate, with no model."""

import json

import pytest

from sayso import tool
from sayso.audit.integrity.verify import verify
from sayso.runs.scripts import running
from sayso_testing.playbooks import do, playbook, scheduled_runs, try_do, yearly_schedule_just_missed
from sayso_testing.sidecar import running_sidecar
from sayso_testing.team import ANN, on_both_databases, script
from sayso_testing.waiting import until

EMAIL_TWO = """
for to in ("ann", "bob"):
    print(to, call("send_email", {"to": to})["ok"])
save_file("sent.txt", "two")
"""
PARKING = '[limits]\nwarm_wait = "0s"\n'


def test_its_writes_share_a_card_and_what_it_prints_is_the_answer(team, office):
    team.start(playbook(team.folder, EMAIL_TWO), tools=office.tools, provider=None)
    run = do(team)
    card = run.card()
    assert (len(card.items), office.done) == (2, [])
    team.approve(card)
    ended = run.ended()
    assert (ended.answer, len(ended.writes)) == ("ann True\nbob True", 2)
    assert team.service.runs.saved_files(run.id) == {"sent.txt": b"two"}


def test_a_script_that_breaks_fails_the_run_with_its_line(team, office):
    team.start(playbook(team.folder, "print('so far')\n1 / 0"), tools=office.tools)
    ended = do(team).ended()
    assert ended.run.state == "failed"
    assert all(words in ended.reason for words in ("line 2", "ZeroDivisionError", "so far"))


def test_one_that_is_too_big_changes_nothing_and_names_the_limit(team, office):
    team.start(playbook(team.folder, EMAIL_TWO, "limits.run_approvals = 1"), tools=office.tools)
    run = do(team)
    assert "raise run_approvals in its limits" in run.ended().reason
    assert (run.cards(), office.done) == ([], [])


def test_with_no_sandbox_it_fails_and_says_so(team, monkeypatch):
    monkeypatch.setattr(running, "SIDECAR_PATIENCE_BEFORE_ANY_CALL", 0)
    team.sandbox_url = None
    team.start(playbook(team.folder, "print(1)"))
    assert do(team).ended().reason.startswith("The sandbox is not available. An admin")


def held_up(run):
    until(lambda: (row := run.row).stalled_since or row.ended_at, "the run to be held up")
    assert not run.row.ended_at
    return run


def test_it_waits_for_a_sandbox_that_is_late_or_full(team, office):
    team.sandbox_url = url = f"unix://{team.folder}/late.sock"
    team.start(playbook(team.folder, "print(call('lookup', {'key': 'a'})['ok'])"), tools=office.tools)
    early = held_up(do(team))
    with running_sidecar(url=url, max_waiting=1):
        assert early.ended().answer == "True"
        card = team.ask(script('call("send_email", {"to": "a"})')).card()
        crowded_out = held_up(do(team))
        team.approve(card)
        assert (crowded_out.ended().answer, crowded_out.outcomes()) == ("True", ["ok"])


def test_it_waits_for_a_tool_server_that_is_late(team):
    @tool(scope="read")
    def crm_echo() -> str:
        """Answer."""
        return "hello"

    section = playbook(team.folder, "print(call('crm_echo', {})['result'])")
    team.start(f'{section}[mcp.crm]\ncommand = ["false"]\n')
    run = held_up(do(team))
    team.start(section, tools=[crm_echo])
    assert run.ended().answer == "hello"


def test_only_its_users_can_start_it(team):
    team.configure(playbook(team.folder, "print(1)", 'users = ["S0FINANCE", "U0GONE"]'))
    assert try_do(team).reason == "You cannot run the playbook chase: you are not among its users."
    assert "deactivated" in try_do(team, user="U0GONE").reason
    assert do(team, user=ANN).row.requester == ANN


def test_a_rule_about_scripts_holds_for_it_and_a_card_cannot_change_its_code(team, office):
    asking = '[[rules]]\ntools = ["run_script"]\naction = "approve"\n'
    team.start(playbook(team.folder, "print(1)") + asking, tools=office.tools)
    run = do(team)
    team.edit(run.card().items[0], code="call('lookup', {'key': 'a'})")
    team.approve(run.card())
    assert ("only as it is written" in run.ended().reason, office.reads) == (True, [])


def test_a_worker_starts_a_scheduled_task_for_the_model(team, model):
    section, backdate = yearly_schedule_just_missed(team, starts='task = "Sum up the week"')
    team.configure(section)
    backdate()
    team.start(section)
    (run,) = until(lambda: scheduled_runs(team), "the slot to start")
    assert (run.ended().task, run.ended().answer) == ("Sum up the week", "Done.")


def test_being_a_playbook_allows_nothing_unless_a_rule_names_it(team, office):
    allowed = '[[rules]]\ntools = ["send_email"]\nwhen = \'caller == "chase"\'\naction = "allow"\n'
    sections = playbook(team.folder, EMAIL_TWO) + playbook(team.folder, EMAIL_TWO, name="other")
    team.start(sections + allowed, tools=office.tools)
    assert do(team, "other").card()
    assert team.ask(script(EMAIL_TWO), text="do chase").card()
    assert do(team).outcomes() == ["ok", "ok"]


@pytest.mark.parametrize("text", ['"); call("lookup", {"key": "a"}) #', "{0} %s \\n \0 ''' é"])
def test_an_input_is_data_whatever_it_holds(team, office, text):
    schema = 'schema.properties = { text.type = "string", days = { type = "integer", default = 30 } }'
    team.start(playbook(team.folder, "import json; print(json.dumps(inputs))", schema), tools=office.tools)
    assert (json.loads(do(team, text=text).ended().answer), office.reads) == ({"text": text, "days": 30}, [])


@on_both_databases
def test_a_deploy_in_mid_wait_changes_neither_its_source_nor_its_inputs_nor_its_limits(team, office):
    source = "for n in range(3): call('send_email', {'to': f'{inputs[\"to\"]}{n}'})"
    roomy = "limits = { script_calls = 3, run_calls = 4, run_approvals = 3 }"
    more = f'schema.properties.to.default = "ann"\n{roomy}'
    tight = f"{PARKING}script_calls = 1\nrun_calls = 2\nrun_approvals = 1\n"
    team.start(playbook(team.folder, source, more) + tight, tools=office.tools)
    run = do(team)
    card = run.card()
    run.parked()
    team.start(playbook(team.folder, "print('new')", 'schema.properties.to.default = "bob"') + tight)
    team.approve(card)
    assert (run.outcomes(), office.emailed) == (["ok"] * 3, ["ann0", "ann1", "ann2"])
    assert do(team).ended().answer == "new"
    assert not verify(team.db, None, lambda *_: None).faults
