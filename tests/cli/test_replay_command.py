"""`sayso replay` as a command. The tutorial's test reads its report of real calls."""

import pytest

from sayso.audit import secrets
from sayso.store.tables import calls
from sayso_testing.records import write_run


def test_an_empty_record_differs_in_nothing_and_the_reading_is_recorded(folder):
    folder.configure()
    folder.run("migrate")
    result = folder.run("replay", "tool:refund", "--config", "sayso.toml")
    assert (result.status, result.out) == (0, "0 of 0 calls would be decided differently.\n")
    assert '"action": "replay"' in folder.run("audit", "events", "--format", "jsonl").out


def test_the_report_says_what_it_left_out_and_what_it_assumed(folder, team):
    team.configure()
    write_run(team.db, {"key": "judged"}, {"key": "reached no rule"})
    with team.db.write() as tx:
        tx.execute(calls.update().where(calls.c.position == 1).values(rule="default", scope="read"))
    team.set_person("U0CAT", "deactivated")
    folder.environ["DATABASE_URL"] = team.environ["DATABASE_URL"]
    folder.configure('[[rules]]\ntools = ["lookup"]\naction = "deny"')
    difference, totals, left_out, assumed = folder.run("replay", "--config", "sayso.toml").out.split("\n\n")
    assert "Note:      the requester is deactivated now" in difference
    assert totals.endswith("1 call of lookup: allow (rule: default) -> deny (rule: rules[1])")
    assert left_out.startswith("Left out:\n  1 call: refused before the rules")
    assert assumed.startswith("Assumed:\n  People and Slack user groups are as they are today.")
    assert "1 call: the requester is deactivated now" in assumed


@pytest.mark.parametrize(
    ("words", "added", "message"),
    [
        (["--config", "nothing.toml"], "", "There is no file nothing.toml"),
        (["--config", "new.toml"], "[[rule]]", "new.toml: rule is not a setting"),
        (["--config", "new.toml"], '[[rules]]\ntools = ["refnud"]\naction = "deny"', "new.toml: rules[1]"),
        (["tol:refund", "--config", "new.toml"], "", "Did you mean tool:refund?"),
    ],
)
def test_a_mistake_is_named_rather_than_reported_as_no_difference(folder, words, added, message):
    folder.configure()
    folder.run("migrate")
    (folder.path / "new.toml").write_text((folder.path / "sayso.toml").read_text() + added)
    result = folder.run("replay", *words)
    assert (result.status, result.out, message in result.err) == (2, "", True), result


def test_the_report_masks_a_secret_argument(folder, team):
    team.configure()
    write_run(team.db, {"key": "hunter2x"})
    with team.db.write() as tx:
        tx.execute(calls.update().values(rule="default", scope="read"))
        secrets.note(tx, tx.execute(calls.select()).one().run_id, [("key", "hunter2x")])
    folder.environ["DATABASE_URL"] = team.environ["DATABASE_URL"]
    folder.configure('[[rules]]\ntools = ["lookup"]\naction = "deny"')
    report = folder.run("replay", "--config", "sayso.toml").out
    assert ("hunter2x" in report, "[secret key]" in report) == (False, True)
