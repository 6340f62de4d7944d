"""Injected faults, hooks and rate limits."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from slack_sdk import WebClient
from slack_sdk.errors import SlackApiError

from sayso_playground import Playground
from sayso_testing.waiting import until


def post(client):
    """The HTTP status, or None if the server hung up."""
    try:
        return client.chat_postMessage(channel="C0GENERAL", text="x").status_code
    except SlackApiError as error:
        return error.response.status_code
    except ConnectionError:
        return None


@pytest.mark.parametrize("when", ["before", "after"])
@pytest.mark.parametrize(("how", "status"), [(429, 429), (500, 500), ("fatal_error", 200), ("hang_up", None)])
def test_a_fault_strikes_as_often_as_asked_before_or_after_the_effect(slack, client, how, status, when):
    slack.fail("chat.*", how, when=when, times=2)

    assert client.auth_test()["ok"]
    assert [post(client) for _ in range(3)] == [status, status, 200]
    assert len(slack.messages()) == {"before": 1, "after": 3}[when]
    assert [call.injected for call in slack.calls] == [False, True, True, False]


def test_random_faults_repeat_with_their_seed(slack, client):
    def statuses():
        slack.heal()
        slack.fail("*", 500, probability=0.5, seed=7)
        return [post(client) for _ in range(12)]

    first = statuses()
    assert set(first) == {200, 500}
    assert statuses() == first


def test_an_outage_lasts_until_it_is_ended(slack, client):
    slack.outage()
    assert [post(client), post(client)] == [503, 503]
    slack.outage(False)
    assert post(client) == 200


def test_a_hook_holds_one_call_while_others_go_on(slack, client):
    release = threading.Event()
    slack.on_call("chat.postMessage", lambda call: release.wait(), when="after")

    with ThreadPoolExecutor() as pool:
        held = pool.submit(post, client)
        until(slack.messages)
        assert client.auth_test()["ok"]
        assert not held.done()
        release.set()
        assert held.result() == 200


def test_a_hook_can_cut_a_call_off_until_it_is_removed(slack, client):
    remove = slack.on_call("*", lambda call: "hang_up")
    assert (post(client), slack.messages()) == (None, [])
    remove()
    assert post(client) == 200


def test_an_error_in_a_hook_is_not_lost():
    slack = Playground()
    slack.on_call("*", lambda call: 1 / 0)
    with pytest.raises(ZeroDivisionError), slack:
        post(WebClient(slack.environment()["SLACK_BOT_TOKEN"], base_url=slack.api_url))


def test_real_rate_limits_say_how_long_to_wait():
    with Playground(rate_limits=True) as slack:
        client = WebClient(slack.environment()["SLACK_BOT_TOKEN"], base_url=slack.api_url)
        for _ in range(20):
            client.usergroups_users_list(usergroup="S0FINANCE")

        with pytest.raises(SlackApiError, match="ratelimited") as caught:
            client.usergroups_users_list(usergroup="S0FINANCE")
        assert 1 <= int(caught.value.response.headers["Retry-After"]) <= 60


def test_the_playground_closes_while_a_hook_still_holds_a_call():
    release = threading.Event()
    with ThreadPoolExecutor() as pool:
        with Playground() as slack:
            slack.on_call("*", lambda call: release.wait())
            token = slack.environment()["SLACK_BOT_TOKEN"]
            held = pool.submit(post, WebClient(token, base_url=slack.api_url, retry_handlers=[]))
            until(lambda: slack.calls)
        release.set()
        assert (held.result(), slack.messages()) == (None, [])
