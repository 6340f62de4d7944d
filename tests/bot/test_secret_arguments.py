"""A secret argument reaches its tool, and is masked wherever people or exports could read it."""

import json
import shlex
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
from sayso.service.cards import Click
from sayso.tools.secret_arguments import secrets_in, secrets_typed_in
from sayso_bot.cards.layout import agent_actions
from sayso_bot.cards.review.pages import Layouts
from sayso_testing.model_server import Calls, Say, playing
from sayso_testing.office import email, refund
from sayso_testing.playbooks import do, playbook
from sayso_testing.team import ADMIN, ANN, CAT, script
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


def test_a_secret_of_three_digits_is_masked_in_a_script():
    source = Mask([("cvv", "123")]).over('call("charge", {"cvv": "123", "order": 123})\ndict(cvv=123)')
    assert source == 'call("charge", {"cvv": "[secret cvv]", "order": 123})\ndict(cvv=[secret cvv])'


@pytest.mark.parametrize("amount", [4821.5, 4821])
def test_a_secret_amount_is_in_no_title_total_or_row(team, slack, office, amount):
    title = "title = \"'Give back ' + string(args.amount)\""
    team.start(f'[tools.refund]\nsecret = ["amount"]\n{title}', tools=office.tools)
    slack.start_bot()
    team.ask(Calls(refund(1, amount), refund(2, amount)))
    card = slack.card().plain
    assert "Give back [secret amount]" in card
    assert [text for text in ("4821", "4,821", "in all") if text in card] == []


@pytest.mark.parametrize(
    ("task", "found"),
    [
        ("Set Dana's password to Tr0ub4dor&3, and tell her", {"Tr0ub4dor&3"}),
        ("reset the password for Dana Diaz to hunter2!", {"hunter2!"}),
        ("New passphrase: “correct horse”.", {"correct horse"}),
        ("Send the password to dana@example.com.", set()),
        ("Her password is expired!", set()),
        ("Send the password to @Dana", set()),
    ],
)
def test_a_password_is_known_by_the_words_of_a_task(task, found):
    assert {value for _, value in secrets_typed_in(task)} == found


def sent_to_slack(slack):
    return json.dumps([call.args for call in slack.calls], default=repr)


def test_a_password_typed_in_a_command_is_never_posted_even_if_no_call_carries_it(team, slack):
    team.model.brain = playing(Say("I cannot set hunter2x."))
    team.start()
    slack.start_bot()
    slack.command(CAT, "C0SUPPORT", "/sayso", "Set Dana's password to hunter2x")
    slack.message("I cannot set [secret password]")
    slack.settle()
    assert "hunter2x" not in sent_to_slack(slack)


def test_a_posted_task_is_masked_once_a_call_shows_that_it_has_a_secret(team, slack, reset):
    def brain(seen):
        slack.message("Give Dana swordfish")
        return playing(Calls(("reset", {"user": "dana", "value": "swordfish"})))(seen)

    team.model.brain = brain
    team.start(tools=[reset])
    slack.start_bot()
    slack.command(CAT, "C0SUPPORT", "/sayso", "Give Dana swordfish")
    slack.card()
    slack.settle()
    assert "swordfish" not in json.dumps([[each.text, each.blocks] for each in slack.messages()])


def test_a_secret_is_in_no_csv_and_no_auditors_search(team, slack, office, reset):
    team.start(tools=[*office.tools, reset])
    slack.start_bot()
    run = team.ask(Calls(RESET, email("ann", body=f"Use {PASSWORD}"), *(email(f"p{n}") for n in range(30))))
    card = slack.card()
    slack.click(ANN, card, "sayso_csv")
    (file,) = until(slack.files, "the CSV")
    assert (b"c0rrect" in file.content, b"Use [secret value]" in file.content) == (False, True)
    layouts, view = Layouts(), run.card()
    assert layouts.of(team.service.cards.unmasked(view)).search("c0rrect")[0] == [1, 2]
    assert layouts.of(view).search("c0rrect")[0] == []
    assert list(query.matching(team.db, Filter(words=("c0rrect",)))) == []


def test_a_revision_and_an_approvers_answer_have_neither_the_old_secret_nor_the_new(team, slack, reset):
    revised = ("reset", {"user": "dan", "value": "batt3ry staple"})
    team.start(tools=[reset])
    slack.start_bot()
    run = team.ask(script(f"call(*{RESET})"), script(f"call(*{revised})"))
    slack.card()
    team.service.cards.decide(Click(run.card().ticket, ANN, False, "Dan, with batt3ry staple", changes=True))
    card = slack.message("Revised.")
    slack.settle()
    asked, team.model.brain = len(team.model.requests), playing(Say("Here is my answer."))
    slack.say(ANN, card.channel, "@Sayso what does the script do?", card.ts)
    slack.message("Here is my answer.")
    posted = json.dumps([[each.text, each.blocks] for each in slack.messages()])
    prompt = json.dumps([request.body for request in team.model.requests[asked:]])
    assert "call(*('reset'" in prompt
    assert [each for each in ("c0rrect", "batt3ry") if each in posted + prompt] == []


def test_an_agents_card_does_not_spell_out_a_secret_in_the_commands_words():
    secret = "correct horse battery"
    command = f"login {secret}"
    action = {"agent": "codex", "tool": "Bash", "cwd": "/app", "host": "laptop", "command": command}
    action |= {"input": {"command": command, "password": secret}, "words": command.split()}
    shown = agent_actions.readable(Mask([("password", secret)]).over(action))
    assert shown["command"] == "login [secret password]"
    assert "horse" not in str(shown)


@pytest.mark.parametrize(
    ("secret", "spelt", "left"),
    [
        ("correct horse", r"correct\ horse", "{}"),
        ("pa$$word&1", r'"pa\$\$word&1"', '"{}"'),
        ("it's hunter2", shlex.quote("it's hunter2"), "'{}'"),
        ("it's hunter2", r"'it'\''s hunter2'", "'{}'"),
        ("hunter22", "hunt\\\ner22", "{}"),
        ("a$b1", r"a\$b1", "{}"),
        ("password", "'password'", "'{}'"),
    ],
)
def test_a_secret_is_masked_however_a_shell_command_quotes_it(secret, spelt, left):
    masked = Mask([("password", secret)]).over(f"login {spelt} --as 'Cat'")
    assert masked == f"login {left.format('[secret password]')} --as 'Cat'"


def test_a_secret_with_spaces_is_masked_where_a_list_has_its_words_in_a_row():
    mask, label = Mask([("password", "correct horse battery")]), "[secret password]"
    words = ["horse", 1, "--key=correct", "horse", "battery", "-v"]
    assert mask.over(words) == ["horse", 1, f"--key={label}", label, label, "-v"]


def test_an_input_that_a_playbooks_schema_calls_secret_is_never_posted(team, slack, reset):
    schema = 'schema.properties.value = { type = "string", format = "password" }'
    team.start(playbook(team.folder, "print(inputs['value'])", schema), tools=[reset])
    slack.start_bot()
    do(team, value="c0rrect horse").ended()
    slack.message('do chase value="[secret value]"')
    slack.settle()
    assert not [each for each in slack.messages() if "c0rrect" in each.plain]


def scheduling(task):
    return Calls(("schedule_task", {"task": task, "cron": "0 9 * * 1"}))


def test_a_task_that_would_show_a_secret_is_not_scheduled(team, reset):
    team.start(tools=[reset])
    run = team.ask(Calls(RESET), scheduling(f"Check that Dana can sign in with {PASSWORD}"))
    team.approve(run.card())
    assert run.outcomes() == ["ok", "tool_failed"]
    assert team.service.playbooks.schedules(ADMIN) == []


def test_a_scheduled_task_may_hold_what_it_calls_a_password(team, reset):
    team.start(tools=[reset])
    task = "Set the demo password to Tr0ub4dor-3"
    run = team.ask(scheduling(task), text=f"{task} every Monday")
    team.approve(run.card(), CAT)
    run.ended()
    (schedule,) = team.service.playbooks.schedules(ADMIN)
    assert schedule.task == "Set the demo password to [secret password]"
