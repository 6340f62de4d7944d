"""The page, in Chromium against a real Bolt app, and the guards around it."""

from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from sayso_playground import Playground
from sayso_testing.browser import browser_page

pytestmark = pytest.mark.slow

HOSTILE = "<img src=x onerror=alert(1)> <!channel> *not bold*"


def plain(text):
    return {"type": "plain_text", "text": text}


def card():
    sure = {"title": plain("Sure?"), "text": plain("Really?"), "confirm": plain("Yes"), "deny": plain("No")}
    text = "*Refund* for <@U0ANN> on <!date^0^{date_short}|then> <javascript:alert(1)|click> &lt;b&gt; :tada:"
    exact = {"type": "rich_text_preformatted", "elements": [{"type": "text", "text": HOSTILE}]}
    edit = {"type": "button", "action_id": "edit", "text": plain("Edit"), "confirm": sure}
    return [
        {"type": "section", "text": {"type": "mrkdwn", "text": text}},
        {"type": "rich_text", "elements": [exact]},
        {"type": "actions", "elements": [edit]},
    ]


def form():
    amount = {"type": "number_input", "action_id": "amount", "is_decimal_allowed": False}
    options = [{"text": plain(value), "value": value} for value in ("first", "second")]
    boxes = {"type": "checkboxes", "action_id": "ticks", "options": options, "initial_options": options}
    blocks = [
        {"type": "input", "block_id": "a", "label": plain("Amount"), "element": amount},
        {"type": "input", "block_id": "b", "label": plain("Which"), "element": boxes},
    ]
    return {
        "type": "modal",
        "callback_id": "form",
        "title": plain("Edit"),
        "submit": plain("Save"),
        "blocks": blocks,
    }


def add_listeners(app, outbox):
    @app.command("/sayso")
    async def task(ack, command, client):
        await ack("On it.")
        parent = await client.chat_postMessage(channel=command["channel_id"], text=command["text"])
        thread = {"channel": parent["channel"], "thread_ts": parent["ts"]}
        await client.files_upload_v2(**thread, filename="report.csv", content="a,b\n")
        posted = await client.chat_postMessage(**thread, text="Card", blocks=card())
        link = await client.chat_getPermalink(channel=parent["channel"], message_ts=posted["ts"])
        await client.chat_postMessage(channel="C0FINANCE", text=f"<@U0BOB> <{link['permalink']}|the run>")

    @app.action("edit")
    async def edit(ack, body, client):
        await ack()
        await client.views_open(trigger_id=body["trigger_id"], view=form())

    @app.view("form")
    async def save(ack, body, view):
        values = view["state"]["values"]
        if values["a"]["amount"]["value"] == "999":
            return await ack(response_action="errors", errors={"a": "Too much."})
        ticked = [option["value"] for option in values["b"]["ticks"]["selected_options"]]
        outbox.append({"by": body["user"]["id"], "amount": values["a"]["amount"]["value"], "which": ticked})
        return await ack()


def test_two_people_work_through_a_task_and_untrusted_text_stays_text(start_bolt):
    outbox = []
    slack = Playground(
        channel_messages=False,
        ack_timeout=30,
        notice="Scripted",
        panels={"Outbox": lambda: outbox},
        user="U0CAT",
        channel="C0SUPPORT",
    )
    with slack, browser_page() as page:
        add_listeners(start_bolt(slack, "socket"), outbox)
        find = page.get_by_test_id
        page.goto(slack.url)
        expect(find("notice")).to_have_text("Scripted")

        find("composer").fill("/sayso refund @an")
        page.keyboard.press("Tab")
        page.keyboard.press("Enter")
        expect(find("messages")).to_contain_text("refund @Ann Archer")
        expect(find("messages")).to_contain_text("Only visible to you")
        expect(find("thread")).to_contain_text("Refund for @Ann Archer on Jan 1, 1970 click <b> 🎉")
        expect(find("thread").locator("pre")).to_have_text(HOSTILE)
        expect(find("thread").locator(".block :is(a, img, b)")).to_have_count(0)
        with page.expect_download() as download:
            find("file").click()
        assert download.value.path().read_text() == "a,b\n"

        find("person-U0BOB").click()
        expect(find("messages")).not_to_contain_text("Only visible to you")
        expect(find("thread")).to_contain_text("Dec 31, 1969")
        expect(find("channel-C0FINANCE").get_by_test_id("badge")).to_have_text("1")
        find("channel-C0FINANCE").click()
        page.get_by_role("link", name="the run").click()

        page.locator("[data-action-id=edit]").click()
        find("confirm-yes").click()
        page.get_by_label("second").uncheck()
        page.get_by_label("Amount").fill("999")
        find("modal-submit").click()
        expect(find("modal")).to_contain_text("Too much.")
        page.get_by_label("Amount").fill("5")
        find("modal-submit").click()
        expect(find("modal")).to_be_hidden()
        expect(find("panel-row")).to_contain_text("U0BOB")

    assert outbox == [{"by": "U0BOB", "amount": "5", "which": ["first"]}]
    assert [call for call in slack.calls if call.error] == []


# A card loses its buttons and the answer follows, just as the browser reports an earlier scroll.
SHRINK_AND_GROW = """async () => {
  const { go, world } = await import("/static/store.js");
  const report = () => document.querySelector("#thread .scroller").dispatchEvent(new Event("scroll"));
  report();
  world.messages.push({ ...world.messages[1], ts: "1.1" });
  world.messages[1].text = "Short";
  go({});
  report();
}"""


def test_a_reply_that_is_taller_than_the_window_is_shown_from_its_start(slack, client):
    thread = client.chat_postMessage(channel="C0SUPPORT", text="Task\n" * 40)["ts"]
    with browser_page(500, 600) as page:
        page.goto(f"{slack.url}?user=U0CAT&channel=C0SUPPORT&thread={thread}")
        expect(page.get_by_test_id("thread")).to_contain_text("Task")
        client.chat_postMessage(channel="C0SUPPORT", thread_ts=thread, text="*Heading*" + "\nLine" * 40)
        expect(page.get_by_text("Heading", exact=True)).to_be_in_viewport()


def test_the_newest_reply_is_in_sight_even_in_a_narrow_window(slack, client):
    thread = client.chat_postMessage(channel="C0SUPPORT", text="Task")["ts"]
    for _ in range(2):
        client.chat_postMessage(channel="C0SUPPORT", thread_ts=thread, text="Line\n" * 40)
    with browser_page(500, 600) as page:
        page.goto(f"{slack.url}?user=U0CAT&channel=C0SUPPORT&thread={thread}")
        expect(page.get_by_test_id("thread")).to_contain_text("2 replies")
        page.evaluate(SHRINK_AND_GROW)
        expect(page.get_by_test_id("message").last).to_be_in_viewport(ratio=0.3)
        client.chat_postEphemeral(channel="C0SUPPORT", thread_ts=thread, user="U0CAT", text="In the thread")
        expect(page.get_by_text("In the thread")).to_be_in_viewport()
        expect(page.get_by_test_id("thread")).to_contain_text("2 replies")

        client.chat_postEphemeral(channel="C0SUPPORT", user="U0CAT", text="In the hidden channel")
        expect(page.get_by_test_id("toast")).to_have_text("In the hidden channel")


def request(slack, method, path, body=None, **headers):
    connection = HTTPConnection(urlsplit(slack.url).netloc)
    connection.request(method, path, body, {"Content-Type": "application/json", **headers})
    response = connection.getresponse()
    connection.close()
    return response


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://example.com"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Host": "example.com"},
        {"Host": "localhost.example.com", "Origin": "http://localhost.example.com"},
    ],
)
def test_another_site_can_neither_read_nor_act(slack, headers):
    say = '{"kind": "say", "user": "U0ANN", "channel": "C0GENERAL", "text": "hello"}'

    assert request(slack, "GET", "/page/state", **headers).status == 403
    assert request(slack, "POST", "/page/act", say, **headers).status == 403
    assert slack.messages() == []
    assert request(slack, "POST", "/page/act", say, Origin=slack.url.rstrip("/")).status == 200


def test_the_page_may_load_only_its_own_files(slack):
    assert "default-src 'none'" in request(slack, "GET", "/").headers["Content-Security-Policy"]
    assert request(slack, "GET", "/static/..%2Fpage.py").status == 404


def test_a_taken_port_is_an_error(slack):
    with pytest.raises(OSError, match="in use"), Playground(port=urlsplit(slack.url).port):
        pass


def test_at_a_phones_width_an_alert_is_forwarded_and_every_button_fits(tmp_path):
    buttons = [
        {"type": "button", "action_id": each, "text": plain(f"{each} all 12")}
        for each in ("Approve", "Review", "Decline")
    ]
    with Playground(notice="A stand-in for Slack.", user="U0CAT") as slack, browser_page(360, 740) as page:
        slack.alert("C0SUPPORT", blocks=[{"type": "actions", "elements": buttons}])
        page.goto(f"{slack.url}?channel=C0GENERAL")
        page.get_by_test_id("alert").click()
        page.get_by_text("exports are failing").hover()
        page.get_by_test_id("forward").click()
        page.get_by_test_id("menu").click()
        page.get_by_test_id("channel-C0SUPPORT").click()
        (tmp_path / "a.csv").write_text("id\n007\n")
        page.locator("#channel input[type=file]").set_input_files(tmp_path / "a.csv")
        expect(page.get_by_test_id("channel").get_by_test_id("chip")).to_have_count(2)
        page.get_by_test_id("composer").fill("sort this out")
        page.get_by_test_id("composer-send").click()
        expect(page.get_by_test_id("attachment").last).to_contain_text("5007")
        sent = slack.messages("C0SUPPORT")[-1]
        assert (sent.attachments[0]["author_name"], sent.files[0].content) == ("Alerts", b"id\n007\n")
        for button in page.locator(
            "#channel .button, #channel header button, #channel .composer button"
        ).all():
            box = button.bounding_box()
            assert 0 <= box["x"] <= 360 - box["width"]
