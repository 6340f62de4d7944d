import pytest

from sayso_testing.model_server import Say, playing
from sayso_testing.team import ANN, CAT, DAN, script
from sayso_testing.waiting import until

EMAIL_OWNER = script('print(call("send_email", {"to": call("lookup", {"key": "owner"})["result"]}))')


@pytest.mark.smoke
@pytest.mark.parametrize(
    ("transport", "button", "emailed", "record"),
    [
        ("socket", "sayso_approve", ["owner"], "1 change made"),
        ("http", "sayso_decline", [], "nothing was changed"),
    ],
)
def test_a_command_becomes_a_thread_a_card_and_an_answer(
    team, slack, office, transport, button, emailed, record
):
    team.model.brain = playing(EMAIL_OWNER, Say("**Finished.**"))
    team.start(tools=office.tools)
    slack.start_bot(transport)

    assert slack.command(CAT, "C0SUPPORT", "/sayso", "Email the owner").ok
    card = slack.card("C0APPROVALS")
    first = slack.message("Email the owner", "C0SUPPORT")
    assert first.action_ids == ["sayso_cancel"]

    assert slack.click(DAN, card, button).ok
    slack.told(DAN, "not one of its approvers")
    assert slack.latest(card).blocks == card.blocks
    assert not office.emailed

    assert slack.click(ANN, card, button).ok
    slack.message(record)
    slack.settle()
    assert office.emailed == emailed
    assert "Finished." in slack.messages("C0SUPPORT", first.ts)[1].plain
    until(lambda: ("*Done*" if emailed else "*Not done*") in slack.latest(first).plain)
    assert not slack.latest(first).buttons
    assert button not in slack.latest(card).action_ids
    assert slack.runs()[0].row.thread_ts == first.ts
    for call in slack.calls:
        if call.method in ("chat.postMessage", "chat.postEphemeral", "response_url"):
            assert (call.args["unfurl_links"], call.args["unfurl_media"]) == (False, False)
