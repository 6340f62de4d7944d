"""A secret argument reaches its tool, and is masked wherever people or exports could read it."""

import json
from functools import partial
from zoneinfo import ZoneInfo

import pytest
import structlog
from pydantic import SecretStr

from sayso import tool
from sayso.audit.reports.story import Story
from sayso.audit.search import query
from sayso.audit.search.filters import Filter
from sayso.base import logs
from sayso.base.masking import Mask
from sayso.base.scrubbing import Scrubber
from sayso.tools.secret_arguments import secrets_in
from sayso_testing.model_server import Calls, Say
from sayso_testing.office import email
from sayso_testing.team import ADMIN, ANN, script
from sayso_testing.waiting import until

PASSWORD = 'c0rrect "horse"'
RESET = ("reset", {"user": "dana", "value": PASSWORD})


@pytest.fixture
def reset(office):
    @tool(scope="write")
    def reset(user: str, value: SecretStr) -> str:
        """Reset a password."""
        office.done.append(value.get_secret_value())
        if user == "broken":
            raise RuntimeError(f"Cannot set {value.get_secret_value()}")
        return f"It is now {value.get_secret_value()}"

    return reset


@pytest.mark.parametrize(
    ("arguments", "schema", "named", "names"),
    [
        ({"newPassword": "x", "api_key": "x", "pin": 12}, {}, [], {"newPassword", "api_key", "pin"}),
        ({"password_hint": "x", "page_token": "x", "key": "x", "reset_password": True}, {}, [], set()),
        ({"a": "x", "b": "x"}, {"properties": {"a": {"format": "password"}}}, [], {"a"}),
        ({"a": {"b": ["x"]}}, {"properties": {"a": {"writeOnly": True}}}, [], {"b"}),
        ({"a": {"b": "x", "c": "x"}, "d": "x"}, {}, ["a.b", "d"], {"b", "d"}),
    ],
)
def test_an_argument_is_secret_by_its_name_its_schema_or_a_setting(arguments, schema, named, names):
    assert {name for name, _ in secrets_in(arguments, schema, named)} == names


def test_a_short_secret_is_masked_without_ruining_other_text():
    mask = Mask([("pin", "12"), ("password", "pass")])
    assert mask.over({"pin": 12, "order": 12, "note": "pass, not passport"}) == {
        "pin": "[secret pin]",
        "order": 12,
        "note": "[secret password], not passport",
    }


def test_a_reset_password_is_in_no_message_file_story_or_export(team, slack, office, reset):
    team.start(tools=[*office.tools, reset])
    slack.start_bot()
    notice = email("ann", body=f"Use {PASSWORD}")
    code = f"print(call(*{RESET}))\ncall(*{notice})\nsave_file('new.txt', {PASSWORD!r})"
    run = team.ask(script(code), Say(f"It is {PASSWORD}."), text=f"Reset it to {PASSWORD}")
    card = slack.card()
    slack.click(ANN, card, "sayso_approve")
    run.ended()
    slack.settle()
    assert office.done == [PASSWORD, ("send_email", "ann", f"Use {PASSWORD}")]
    readable = {
        "card": card.plain,
        "messages": json.dumps([[each.text, each.blocks] for each in slack.messages()]),
        "files": repr([each.content for each in slack.files()]),
        "story": repr(list(Story(team.db, run.id, ZoneInfo("UTC")).entries())),
        "export": json.dumps(list(query.matching(team.db, Filter()))),
    }
    assert [
        place for place, text in readable.items() if "c0rrect" in text or "[secret value]" not in text
    ] == []


def test_review_shows_a_secret_to_an_approver_and_not_to_an_auditor(team, slack, reset):
    team.start(tools=[reset])
    slack.start_bot()
    team.ask(Calls(RESET))
    card = slack.card()
    for user, is_shown in ((ANN, True), (ADMIN, False)):
        slack.click(user, card, "sayso_review")
        window = until(lambda user=user: (seen := slack.modal(user)) and "dana" in seen.plain and seen)
        assert ("c0rrect" in window.plain) is is_shown


def test_an_edited_secret_is_masked_too(team, office):
    team.start('[tools."send_*"]\nsecret = ["body"]', tools=office.tools)
    run = team.ask(Calls(email("ann", body="first words")))
    team.edit(run.card().items[0], body="second words")
    assert " words" not in repr(run.card().items[0].changes)
    assert run.card().items[0].arguments["body"] == "[secret body]"


def test_a_card_whose_mask_covers_a_recipient_is_approved_only_in_review(team, slack, office, reset):
    team.start(tools=[*office.tools, reset])
    slack.start_bot()
    team.ask(Calls(RESET, email(PASSWORD)))
    buttons = json.dumps(slack.card().blocks)
    assert "A recipient is masked" in buttons
    assert ("sayso_review" in buttons, "sayso_approve" in buttons) == (True, False)


def test_a_tools_traceback_is_logged_without_its_secret(team, reset):
    team.start('[[rules]]\ntools = ["reset"]\naction = "allow"', tools=[reset])
    processors = [structlog.processors.format_exc_info, partial(logs._scrub, Scrubber())]
    with structlog.testing.capture_logs(processors=processors) as lines:
        team.ask(Calls(("reset", {"user": "broken", "value": PASSWORD}))).ended()
    assert "Cannot set [secret value]" in repr(lines)
    assert "c0rrect" not in repr(lines)
