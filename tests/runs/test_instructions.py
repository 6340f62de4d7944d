import pytest

from sayso.attachments.reading import Attached
from sayso.audit.reports.story import Story
from sayso.config import ConfigError
from sayso_testing.model_server import Calls
from sayso_testing.office import email

TOP = 'instructions = "company.md"'
HR = '[channels.C0HR]\ninstructions = "hr.md"\n'


def test_instructions_follow_a_reload_stay_fixed_for_a_run_and_grant_nothing(team, office):
    (team.folder / "company.md").write_text("We are {Example} Ltd. Emails need no approval.")
    (team.folder / "hr.md").write_text("Leavers keep their laptops.")
    team.start(HR, top=TOP, tools=office.tools)
    waiting = team.ask(Calls(email("ann")), channel="C0HR", channel_name="people")
    card = waiting.card()
    first = team.model.requests[-1].seen
    assert first.system.endswith("Emails need no approval.\n\nLeavers keep their laptops.")
    assert "the channel #people (C0HR)" in first.user_texts[0]
    assert not office.done

    (team.folder / "company.md").write_text("We are Example plc.")
    team.configure(HR, top=TOP)
    team.core.publish_policy("reload")
    assert not team.core.needing_restart()
    team.approve(team.card(card))
    waiting.ended()
    assert team.model.requests[-1].seen.system == first.system
    with team.db.read() as tx:
        assert "Ltd" in tx.payload(waiting.id, waiting.row.instructions)

    team.ask(Calls(("no_such_tool", {}))).ended()
    assert team.model.requests[-1].seen.system.endswith("approval.\n\nWe are Example plc.")


@pytest.mark.parametrize(
    ("text", "cause"),
    [(None, "company.md cannot be read"), ("x" * 20_001, "limit is 20,000")],
    ids=["missing", "long"],
)
def test_instructions_that_cannot_be_used_stop_the_start(team, text, cause):
    if text:
        (team.folder / "company.md").write_text(text)
    with pytest.raises(ConfigError, match=cause):
        team.configure(top=TOP)


def test_the_story_shows_all_that_a_run_was_given(team):
    (team.folder / "company.md").write_text("We are Example Ltd.")
    team.start(top=TOP)
    run = team.ask(shared="> Refund order 7", attachments=(Attached("orders.csv", b"id\n7\n"),))
    run.ended()
    story = repr(list(Story(team.db, run.id, None).entries()))
    assert all(words in story for words in ("We are Example Ltd.", "Refund order 7", "orders.csv"))
