"""`sayso check`, `reload`, `do` and `save`, for playbooks and schedules."""

import re

from sayso.runs.drivers.playbooks.saving import draft_from
from sayso_testing.model_server import Calls
from sayso_testing.office import Office, email
from sayso_testing.playbooks import do, playbook, schedule
from sayso_testing.team import CAT, RunHandle, script

MISTAKES = {
    "syntax": ("print(1)\nif True print(2)", "Line 2: invalid syntax"),
    "scope": ("return 1", "Line 1: 'return' outside function"),
    "package": ("import json, requests", "Line 1: requests cannot be imported"),
    "network": ("from urllib.request import urlopen", "urllib.request cannot be imported"),
    "typo": (
        "\ncall('send_mail', {})",
        "Line 2: there is no tool named 'send_mail'. Did you mean send_email?",
    ),
    "direct": ("call('ask_user', {})", "ask_user cannot be called from a script"),
    "empty": ("", "cannot be empty"),
}


def join(folder, team):
    folder.environ |= team.environ


def test_check_names_each_mistake_and_runs_nothing(folder):
    sound = f"import os, zoneinfo\nopen({str(folder.path / 'ran')!r}, 'w')\nawait call('lookup', {{}})"
    sections = [playbook(folder.path, source, name=name) for name, (source, _) in MISTAKES.items()]
    wrong_inputs = schedule("0 9 * * 1", 'playbook = "chase"\ninputs.days = 3', zone="Asia/Tokyo")
    folder.configure("".join(sections) + playbook(folder.path, sound) + wrong_inputs)
    result = folder.run("check")
    errors = dict(re.findall(r"error: \w+\.(\w+)\.\w+: (.*)", result.out))
    assert (result.status, [*errors]) == (1, [*MISTAKES, "regular"])
    assert [name for name, (_, says) in MISTAKES.items() if says not in errors[name]] == []
    assert "no input named 'days'" in errors["regular"]
    assert re.search(
        r"regular +do chase days=3 +At 09:00 every Monday \(Asia/Tokyo\) +Mon \S+ 09:00 JST", result.out
    )
    assert not (folder.path / "ran").exists()


def test_a_schema_that_is_not_valid_stops_check(folder):
    folder.configure(playbook(folder.path, "pass", 'schema.properties.days.type = "int"'))
    assert "playbooks.chase.schema: it is not valid JSON Schema" in folder.run("check").err


def test_reload_changes_playbooks_and_schedules_for_a_running_worker(folder, team):
    team.start(playbook(team.folder, "print('old')"))
    join(folder, team)
    folder.configure(playbook(folder.path, "print('new')") + schedule("0 0 29 2 *"))
    assert do(team).ended().answer == "old"
    assert folder.run("reload").status == 0
    (folder.path / "chase.py").write_text("print('not reloaded'")
    assert folder.run("reload").status == 1
    assert do(team).ended().answer == "new"
    assert [view.name for view in team.service.playbooks.schedules(CAT)] == ["regular"]
    assert CAT in team.service.people.to_keep_current()


def test_do_starts_a_playbook_once_for_each_key(folder, team, slack):
    schema = 'schema.properties = { days.type = "integer", note.type = "string" }'
    team.configure(section := playbook(team.folder, "print(inputs)", schema))
    join(folder, team)
    where = ("--user", CAT, "--channel", "C0SUPPORT", "--key", "monday")
    first, again = (folder.run("do", "chase", "days=3", "note=a=b c", *where) for _ in range(2))
    assert first.out == again.out
    team.start(section)
    assert RunHandle(team, first.out.strip()).ended().answer == "{'days': 3, 'note': 'a=b c'}"
    assert "no playbook named 'case'" in folder.run("do", "case", *where).err
    assert folder.run("do", "chase", "days", *where).status == 2


def test_save_makes_a_playbook_that_does_the_same_and_says_what_to_look_over(folder, team, capsys):
    office, allowed = Office(), '[[rules]]\ntools = ["send_email"]\naction = "allow"\n'
    team.start(allowed, tools=office.tools)
    join(folder, team)
    source = "since = '2026-03-02'\ncall('send_email', {'to': 'ann', 'body': since})\nprint('Sent')"
    turns = script("print(1)"), script(source), script("print(3)"), Calls(email("bob"))
    run = team.ask(*turns, text='Email "Ann"\nnow')
    run.ended()
    without = team.ask(Calls(email("dan")))
    without.ended()
    team.stop()
    capsys.readouterr()  # The worker's log.
    saved = folder.run("save", run.id, "--as", "weekly")
    for note in ("Line 1 has a fixed date", "3 scripts, and this is number 2", "1 write outside this script"):
        assert note in saved.err
    assert "already" in folder.run("save", run.id, "--as", "weekly").err
    assert folder.run("save", run.id, "--as", "../weekly").status == 2
    assert "ran no script" in folder.run("save", without.id, "--as", "other").err
    team.start(allowed + saved.out, provider=None)
    assert (do(team, "weekly").ended().answer, office.done[-1]) == ("Sent", office.done[0])


def test_save_says_what_only_that_run_had(team):
    source = "call('send_email', {'to': 'ann'})\nrows('late.csv')\nload('r1')\nattachment('a.txt')"
    team.start(playbook(team.folder, source), tools=Office().tools)
    run = do(team)
    team.edit(run.card().items[0], to="bob")
    team.approve(run.card())
    run.ended()
    draft = draft_from(team.db, run.id)
    assert draft.source == source
    assert [note.partition(".")[0].partition(",")[0] for note in draft.notes] == [
        "The script did not succeed in that run (script_failed)",
        "Someone edited a call on its card",
        "It ran as the playbook chase",
        "Line 3 loads a result of that run",
        "Line 4 reads an attached file",
        "Line 2 reads an attached file",
    ]
