"""`sayso replay` as a command. The tutorial's test reads its report of real calls."""

import pytest


def test_an_empty_record_differs_in_nothing_and_the_reading_is_recorded(folder):
    folder.configure()
    folder.run("migrate")
    result = folder.run("replay", "tool:refund", "--config", "sayso.toml")
    assert (result.status, result.out) == (0, "0 of 0 calls would be decided differently.\n")
    assert '"action": "replay"' in folder.run("audit", "events", "--format", "jsonl").out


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
