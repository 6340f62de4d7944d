"""However Slack tells of a mention, the model gets what the person sees, or the person is told why not."""

import io

import openpyxl
import pytest

from sayso_bot.intake import events, whole_message
from sayso_bot.slack import manifest
from sayso_playground import Person
from sayso_testing.model_server import Calls, Say, playing
from sayso_testing.office import email
from sayso_testing.playbooks import playbook
from sayso_testing.team import ANN, CAT, DAN
from sayso_testing.waiting import until

CSV = b"id,name\n007,Ann\n"
PAGE = "https://status.example.com/42"
SCOPES_OF_1_1_0 = {
    *("app_mentions:read", "channels:history", "channels:read", "chat:write", "commands", "files:read"),
    *("files:write", "groups:history", "groups:read", "im:history", "im:write", "mpim:history"),
    *("mpim:read", "usergroups:read", "users:read"),
}
EVENTS_OF_1_1_0 = {
    *("app_home_opened", "app_mention"),
    *("message.channels", "message.groups", "message.im", "message.mpim"),
}


@pytest.fixture
def started(team, slack):
    team.start()
    slack.start_bot()


def openings(team, count=1):
    until(lambda: len(team.model.requests) >= count, "the model to be asked")
    return [request.seen.user_texts[0] for request in team.model.requests]


@pytest.mark.usefixtures("started")
def test_a_file_reaches_the_model_whichever_event_comes_first_and_whatever_it_lacks(team, slack):
    for _ in range(4):
        slack.say(CAT, "C0SUPPORT", "@Sayso count these", files={"a.csv": CSV})
    assert ["007,Ann" in each for each in openings(team, 4)] == [True] * 4


@pytest.mark.usefixtures("started")
def test_a_preview_that_comes_a_second_later_reaches_the_model(team, slack):
    slack.say(CAT, "C0SUPPORT", f"@Sayso look into {PAGE}")
    assert "Exports have been failing" in openings(team)[0]
    slack.settle()
    assert (len(slack.runs()), slack.ephemerals(CAT)) == (1, [])


@pytest.mark.usefixtures("started")
def test_a_task_with_no_link_does_not_wait_for_a_preview(team, slack, monkeypatch):
    monkeypatch.setattr(whole_message, "PREVIEW_WAIT", 3600)
    for _ in range(4):
        slack.say(CAT, "C0SUPPORT", "@Sayso email ann@example.com")
    assert len(openings(team, 4)) == 4


@pytest.mark.usefixtures("started")
def test_a_preview_that_comes_too_late_is_announced(slack, monkeypatch):
    monkeypatch.setattr(whole_message, "PREVIEW_WAIT", 0)
    asked = slack.say(CAT, slack.dm(CAT), "Look into https://example.com/slow").message
    slack.message("Done.")
    slack.preview(asked, "https://example.com/slow", title="Slow page")
    assert "the model has only the link" in slack.told(CAT).plain


@pytest.mark.usefixtures("started")
def test_a_late_preview_is_announced_for_an_answer_and_not_for_chatter(team, slack, monkeypatch):
    monkeypatch.setattr(whole_message, "PREVIEW_WAIT", 0)
    team.model.brain = playing(Calls(("ask_user", {"question": "Which page?"})), Say("Read."))
    asked, url = slack.say(CAT, "C0SUPPORT", "@Sayso read the page").message, "https://example.com/slow"
    slack.message("Which page?")
    replies = [slack.say(user, "C0SUPPORT", url, asked.ts).message for user in (CAT, DAN)]
    slack.message("Read.")
    for reply in replies:
        slack.preview(reply, url, title="Slow page")
    slack.settle()
    assert [each.plain for each in slack.ephemerals(CAT)] == [whole_message.TOO_LATE]
    assert whole_message.TOO_LATE not in [each.plain for each in slack.ephemerals(DAN)]


@pytest.mark.usefixtures("started")
def test_the_person_is_told_of_a_sheets_hidden_rows(slack):
    book = openpyxl.Workbook()
    for name in ("name", "Ada", "Bob"):
        book.active.append([name])
    book.active.row_dimensions[3].hidden = True
    book.save(file := io.BytesIO())
    slack.say(CAT, "C0SUPPORT", "@Sayso offboard these", files={"leavers.xlsx": file.getvalue()})
    assert "leaves out 1 hidden row" in slack.told(CAT).plain


@pytest.mark.usefixtures("started")
@pytest.mark.parametrize("in_thread", [False, True])
def test_a_mention_added_by_editing_gets_one_private_word(slack, in_thread):
    parent = slack.say(DAN, "C0SUPPORT", "The export is broken").message
    chatter = slack.say(CAT, "C0SUPPORT", "Someone fix it", parent.ts if in_thread else None).message
    slack.edit(chatter, "@Sayso fix it")
    slack.settle()
    assert [each.plain for each in slack.ephemerals(CAT)] == [events.EDITED]
    assert not slack.runs()


@pytest.mark.usefixtures("started")
def test_whoever_edits_a_task_is_told_that_its_run_is_unchanged(slack):
    asked = slack.say(CAT, slack.dm(CAT), "Refund 900").message
    slack.edit(asked, "Refund 90")
    slack.told(CAT, "changed no run")
    slack.settle()
    assert [run.ended().task for run in slack.runs()] == ["Refund 900"]


@pytest.mark.usefixtures("started")
def test_a_mention_posted_with_a_persons_token_gets_a_private_word_and_a_bots_gets_none(slack):
    slack.say(CAT, "C0GENERAL", "@Sayso refund everyone", through_app=True)
    slack.say("U0OTHERBOT", "C0GENERAL", "@Sayso refund everyone")
    slack.settle()
    assert [each.plain for each in slack.ephemerals(CAT)] == [events.THROUGH_AN_APP]
    assert (slack.ephemerals("U0OTHERBOT"), slack.runs()) == ([], [])


@pytest.mark.parametrize(
    ("more", "kind"),
    [
        ({"subtype": "me_message"}, "request"),
        ({"subtype": "channel_topic"}, "unheeded"),
        ({"type": "app_mention", "text": ""}, "unheeded"),
        ({"subtype": "pinned_item", "text": "pinned a message", "channel_type": "im"}, None),
    ],
)
def test_every_other_kind_of_mention_is_a_task_or_is_explained(more, kind):
    event = {"type": "message", "user": CAT, "channel": "C0A", "ts": "1.0", "text": "<@U0SAYSO> go"} | more
    arrival = events.to_arrival({"event": event}, "U0SAYSO")
    assert (arrival and arrival[0]) == kind


@pytest.mark.usefixtures("started")
def test_an_email_in_a_channel_gives_its_sender_and_its_words(team, slack):
    words = "Hello,\n" * 10 + "I was charged twice."
    sent = slack.email("C0SUPPORT", "Pat Doe <pat@example.com>", "Order 7", words).message
    slack.say(CAT, "C0SUPPORT", "@Sayso sort this out", sent.ts)
    [told] = openings(team)
    for part in ("From: Pat Doe <pat@example.com>", "Subject: Order 7", "I was charged twice."):
        assert part in told
    assert "DOCTYPE" not in told


@pytest.mark.usefixtures("started")
def test_people_in_a_forward_and_in_a_thread_have_names(team, slack):
    slack.workspace.add(Person("U0EVE", "Eve East"), Person("U0FAY", "Fay Fox"), Person("U0HAL", "Hal Hart"))
    report = slack.say(DAN, "C0GENERAL", "@Eve has left").message
    parent = slack.say("U0FAY", "C0SUPPORT", "Ask @Hal").message
    slack.say(CAT, "C0SUPPORT", "@Sayso sort this out", parent.ts, forward=report)
    [told] = openings(team)
    assert "@Eve East (U0EVE) has left" in told
    assert "Fay Fox: Ask @Hal Hart (U0HAL)" in told


def test_a_playbook_gets_only_the_files_of_its_own_message(team, slack):
    team.start(playbook(team.folder, "print('Files:', len(attachments))"), provider=None)
    slack.start_bot()
    bystanders = slack.say(DAN, "C0SUPPORT", "My list", files={"leavers.csv": CSV}).message
    slack.say(CAT, "C0SUPPORT", "@Sayso do chase", bystanders.ts)
    assert "Files: 0" in slack.message("Files:").plain


def test_a_playbook_gets_a_number_that_slack_linked_as_it_was_typed(team, slack):
    schema = 'schema.properties.order = { type = "string" }'
    team.start(playbook(team.folder, "print('Order', inputs['order'])", schema), provider=None)
    slack.start_bot()
    assert "<tel:" in slack.say(CAT, "C0SUPPORT", "@Sayso do chase order=202-555-0143").message.text
    slack.message("Order 202-555-0143")


def test_an_app_installed_for_1_1_0_works_as_before(team, slack, office):
    assert set(manifest.EVENTS) <= EVENTS_OF_1_1_0
    slack.scopes &= SCOPES_OF_1_1_0
    slack.fail("assistant.*", "missing_scope", probability=1)
    team.model.brain = playing(Calls(email("ann")), Say("Sent."))
    team.start(tools=office.tools)
    slack.start_bot()
    slack.say(CAT, "C0SUPPORT", "@Sayso email these", files={"a.csv": CSV})
    slack.click(ANN, slack.card(), "sayso_approve")
    slack.message("Sent.")
    slack.settle()
    assert "007,Ann" in openings(team)[0]
    assert (office.emailed, slack.ephemerals(CAT)) == (["ann"], [])
    assert sum(call.method.startswith("assistant.") for call in slack.calls) == 1
