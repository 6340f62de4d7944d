"""An unchanged Bolt app, over both transports."""

import asyncio
import socket
import threading

import pytest
from slack_bolt import BoltResponse
from slack_sdk.errors import SlackApiError

from sayso_playground import Playground
from sayso_testing.waiting import until


def plain(text):
    return {"type": "plain_text", "text": text}


def button(action_id, value="v"):
    element = {"type": "button", "action_id": action_id, "value": value, "text": plain(action_id)}
    return {"type": "actions", "elements": [element]}


def form(title="Form"):
    options = [{"text": plain(value), "value": value} for value in "ab"]
    boxes = {"type": "checkboxes", "action_id": "ticks", "options": options, "initial_options": options}
    reason = {"type": "plain_text_input", "action_id": "reason"}
    blocks = [
        {"type": "input", "block_id": "why", "label": plain("Why"), "element": reason},
        {"type": "actions", "block_id": "which", "elements": [boxes]},
    ]
    return {
        "type": "modal",
        "callback_id": "form",
        "title": plain(title),
        "submit": plain("Go"),
        "blocks": blocks,
    }


@pytest.fixture
def app(slack, transport, start_bolt):
    return start_bolt(slack, transport)


def test_a_command_arrives_escaped_and_its_answer_is_private(slack, app):
    @app.command("/echo")
    async def echo(ack, command):
        await ack(command["text"])

    typed = "@Ann Archer & @bob <b> #support a@example.com https://example.com/?a=1&b=2."
    ack = slack.command("U0CAT", "C0PRIVATE", "/echo", typed)

    assert ack.body["text"] == (
        "<@U0ANN|ann> &amp; <@U0BOB|bob> &lt;b&gt; <#C0SUPPORT|support> "
        "<mailto:a@example.com|a@example.com> <https://example.com/?a=1&amp;b=2>."
    )
    assert [m.plain for m in slack.ephemerals("U0CAT")] == [typed.replace("@bob", "@Bob Baker")]
    assert slack.messages() == slack.ephemerals("U0ANN") == []


def test_only_mentions_that_the_bot_can_see_and_dms_become_events(slack, app):
    @app.event("app_mention")
    @app.event("message")
    async def answer(event, say):
        await say(event["type"], thread_ts=event["ts"])

    assert slack.say("U0ANN", "C0GENERAL", "hello").failure == "not_sent"
    assert slack.say("U0ANN", "C0PRIVATE", "@Sayso hello").failure == "not_sent"
    mention = slack.say("U0ANN", "C0GENERAL", "@Sayso hello").message
    slack.say("U0ANN", slack.dm("U0ANN"), "hello")

    until(lambda: len(slack.messages()) == 6)
    assert [m.text for m in slack.messages(thread_ts=mention.ts)] == ["<@U0SAYSO> hello", "app_mention"]
    assert [m.text for m in slack.messages("U0ANN")] == ["hello", "message"]


def test_a_mentions_two_events_vary_in_order_and_content_as_the_seed_says(start_bolt):
    def seen_with(seed):
        seen = []
        with Playground(ack_timeout=30, seed=seed) as slack:

            @start_bolt(slack, "http").middleware
            async def note(event):
                seen.append((event["type"], "files" in event))
                return BoltResponse(status=200)

            for _ in range(4):
                slack.say("U0ANN", "C0GENERAL", "@Sayso hello", files={"a.txt": b"a"})
        return list(zip(seen[::2], seen[1::2], strict=True))

    first = seen_with(1)
    assert len(set(first)) == 4
    assert first == seen_with(1) != seen_with(2)


def test_an_event_can_come_again_under_the_same_id_or_another(slack, app):
    seen = []

    @app.event("app_mention")
    async def note(body, request):
        seen.append(
            (body["event_id"], body["event"]["ts"], request.headers.get("x-slack-retry-num", ["0"])[0])
        )

    ack = slack.say("U0ANN", "C0GENERAL", "@Sayso hello", copies=2)
    slack.redeliver(ack.event_id)

    until(lambda: len(seen) == 3)
    assert len({id for id, _, _ in seen}) == 2
    assert {ts for _, ts, _ in seen} == {ack.message.ts}
    assert (ack.event_id, ack.message.ts, "1") in seen


@pytest.mark.parametrize(
    ("transport", "ack_timeout", "failure"),
    # Over a socket, an event has been sent before its time can run out. Over HTTP it may not have been.
    [("socket", 0.05, "http_timeout"), ("http", 60, "http_error")],
)
def test_an_unacknowledged_event_is_sent_three_more_times(transport, ack_timeout, failure, start_bolt):
    attempts = set()
    with Playground(ack_timeout=ack_timeout, retry_delays=(0, 0, 0), channel_messages=False) as slack:

        @start_bolt(slack, transport).middleware
        async def fail(request):
            attempts.add(request.headers.get("x-slack-retry-num", ["0"])[0])
            return BoltResponse(status=500)

        assert slack.say("U0ANN", "C0GENERAL", "@Sayso hello").failure == failure
        until(lambda: attempts >= {"1", "2", "3"})


def test_a_request_url_that_never_answers_times_out():
    with Playground(ack_timeout=0.05) as slack, socket.create_server(("127.0.0.1", 0)) as silent:
        slack.deliver_to(f"http://127.0.0.1:{silent.getsockname()[1]}/")
        assert slack.command("U0ANN", "C0GENERAL", "/form").failure == "http_timeout"


def test_a_response_url_replaces_the_original_unless_told_not_to_and_works_five_times(slack, client, app):
    statuses = []

    @app.action("go")
    async def go(ack, respond):
        await ack()
        statuses.append((await respond("replaced")).status_code)
        for _ in range(5):
            statuses.append((await respond("private", replace_original=False)).status_code)

    client.chat_postMessage(channel="C0GENERAL", text="card", blocks=[button("go")])
    assert slack.click("U0BOB", slack.messages()[0], "go").ok

    until(lambda: len(statuses) == 6)
    assert statuses == [200] * 5 + [404]
    assert [(m.plain, m.buttons) for m in slack.messages()] == [("replaced", [])]
    assert len(slack.ephemerals("U0BOB")) == 4


def test_a_modal_goes_through_every_response_action(slack, app):
    ticked = []

    @app.event("app_home_opened")
    async def home(event, client):
        await client.views_publish(user_id=event["user"], view={"type": "home", "blocks": [button("open")]})

    @app.action("open")
    async def open_form(ack, body, client):
        await client.views_open(trigger_id=body["trigger_id"], view=form())
        await ack()

    @app.action("ticks")
    async def tick(ack, body):
        ticked.extend(
            o["value"] for o in body["view"]["state"]["values"]["which"]["ticks"]["selected_options"]
        )
        await ack()

    @app.view("form")
    async def submitted(ack, view):
        action = view["state"]["values"]["why"]["reason"]["value"]
        extra = {"errors": {"errors": {"why": "No."}}, "clear": {}}.get(action, {"view": form(action)})
        await ack(response_action=action, **extra)

    slack.open_home("U0ANN")
    slack.click("U0ANN", until(lambda: slack.home("U0ANN")), "open")
    slack.click("U0ANN", until(lambda: slack.modal("U0ANN")), "ticks", ["b"])
    assert ticked == ["b"]

    assert slack.submit("U0ANN").failure == "not_sent"
    slack.submit("U0ANN", {"Why": "errors"})
    assert slack.modal("U0ANN").errors == {"why": "No."}
    slack.submit("U0ANN", {"reason": "update"})
    slack.submit("U0ANN", {"why": "push"})
    assert slack.modal("U0ANN").title == "push"
    slack.close_modal("U0ANN")
    assert slack.modal("U0ANN").title == "update"
    slack.submit("U0ANN", {"why": "clear"})
    assert slack.modal("U0ANN") is None


def test_a_trigger_works_once_and_a_stale_hash_is_refused(slack, client, app):
    triggers = []

    @app.command("/form")
    async def keep(ack, command):
        triggers.append(command["trigger_id"])
        await ack()

    slack.command("U0ANN", "C0GENERAL", "/form")
    view = client.views_open(trigger_id=triggers[0], view=form())["view"]
    client.views_update(view_id=view["id"], hash=view["hash"], view=form("New"))

    with pytest.raises(SlackApiError, match="exchanged_trigger_id"):
        client.views_push(trigger_id=triggers[0], view=form())
    with pytest.raises(SlackApiError, match="hash_conflict"):
        client.views_update(view_id=view["id"], hash=view["hash"], view=form())


def test_a_trigger_expires(start_bolt):
    timed_out = threading.Event()
    with Playground(ack_timeout=0.3) as slack:

        @start_bolt(slack, "socket").command("/form")
        async def late(command, client):
            await asyncio.to_thread(timed_out.wait)
            await client.views_open(trigger_id=command["trigger_id"], view=form())

        slack.command("U0ANN", "C0GENERAL", "/form")
        timed_out.set()
        until(lambda: "expired_trigger_id" in [call.error for call in slack.calls])


def test_each_payload_goes_to_one_connection_and_bots_come_back_after_a_drop(slack, start_bolt):
    def answering(name):
        async def answer(ack):
            await ack(name)

        return answer

    for name in "ab":
        start_bolt(slack, "socket").command("/who")(answering(name))

    assert sorted(slack.command("U0ANN", "C0GENERAL", "/who").body["text"] for _ in range(4)) == list("aabb")
    slack.drop_connections("refresh_requested")
    until(lambda: slack.connections == 2)
    assert sorted(slack.command("U0ANN", "C0GENERAL", "/who").body["text"] for _ in range(2)) == list("ab")
    assert sum(call.method == "apps.connections.open" for call in slack.calls) == 4
