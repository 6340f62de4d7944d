"""`sayso doctor --cards`, with a person who acts in the stand-in for Slack."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from redis import Redis
from slack_sdk import WebClient
from websockets.sync.client import connect

from sayso_playground.markup import nodes
from sayso_testing.manual import Page
from sayso_testing.team import ANN
from sayso_testing.waiting import until


def card(slack):
    return until(lambda: [each for each in slack.messages() if "sayso_approve" in each.action_ids])[0]


def follow_the_steps(slack):
    slack.click(ANN, card(slack), "sayso_review")
    review = until(lambda: (modal := slack.modal(ANN)) and modal.inputs and modal, "Review")
    slack.click(ANN, review, "sayso_tick", [], block_id=review.inputs[1].block_id)
    third = [each for each in nodes(review.blocks) if each.get("action_id") == "sayso_edit"][2]
    slack.click(ANN, slack.modal(ANN), "sayso_edit", third["value"])
    until(lambda: "copies" in [each.text for each in slack.modal(ANN).inputs], "Edit")
    slack.submit(ANN, {"copies": 7})
    until(lambda: "Edited by" in slack.modal(ANN).plain, "the edit in Review")
    slack.click(ANN, slack.modal(ANN), "sayso_approve")


def approve_all(slack):
    slack.click(ANN, card(slack), "sayso_approve")


@pytest.fixture
def check_cards(folder, slack, redis_server):
    folder.configure()
    folder.environ["REDIS_URL"] = redis_server.url

    def check(act):
        def person():
            try:
                act(slack)
            except BaseException:
                approve_all(slack)  # Or the command would wait for ten minutes.
                raise

        with ThreadPoolExecutor() as pool:
            acting = pool.submit(person)
            result = folder.run(*Page("how-to/go-to-production.md").block("--cards").split()[1:])
            acting.result()
        with Redis.from_url(redis_server.url) as the_teams_own:
            assert the_teams_own.keys() == []
        return result

    return check


def test_it_passes_when_slack_gives_back_what_the_person_did(check_cards, folder, slack):
    result = check_cards(follow_the_steps)
    assert (result.status, result.out.count("\n  ok ")) == (0, 4), result.out
    assert {message.channel for message in slack.messages()} == {slack.dm(ANN)}
    assert (folder.model.requests, (folder.path / ".sayso").exists()) == ([], False)


def test_it_fails_when_an_untick_and_an_edit_do_not_come_back(check_cards):
    result = check_cards(approve_all)
    assert result.status == 1
    assert "FAIL  Call 2 was to be unticked, but it ran." in result.out
    assert 'FAIL  Call 3 was to be edited, but it ran with {"copies":1}.' in result.out


def test_it_sends_nothing_beside_a_running_bot_or_to_nobody(folder, slack):
    folder.configure()
    link = WebClient(base_url=slack.api_url).apps_connections_open(
        app_token=folder.environ["SLACK_APP_TOKEN"]
    )
    with connect(link["url"], proxy=None) as other_bot:
        other_bot.recv()
        assert "Stop it while the cards are checked" in folder.run("doctor", "--cards", ANN).out
    until(lambda: not slack.connections)
    assert "cannot write to U0NOBODY" in folder.run("doctor", "--cards", "U0NOBODY").out
    assert "is not a member id" in folder.run("doctor", "--cards", "@ann").out
    assert slack.messages() == []
