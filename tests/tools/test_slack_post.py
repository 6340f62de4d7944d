import json

import pytest

from sayso import ToolError
from sayso.config import ConfigError
from sayso.tools.arguments import InvalidArguments

TOML = '[slack_post]\nchannels = ["C0NEWS"]\n'


@pytest.fixture
def post(load, call):
    def send(server, channel="C0NEWS", text="Hello"):
        registry = load(TOML, SLACK_BOT_TOKEN="xoxb-example", SLACK_API_URL=f"{server.url}/api/")
        return call(registry.tools()["post_to_slack"], channel=channel, text=text)

    return send


def test_text_is_posted_with_no_mention_link_or_unfurl(post, web_server):
    slack = web_server((200, '{"ok": true, "ts": "1.2"}', {}))
    assert post(slack, text="<!channel> & <https://example.com|Safe>") == {"channel": "C0NEWS", "ts": "1.2"}
    [request] = slack.requests
    assert (request.path, request.headers["Authorization"]) == (
        "/api/chat.postMessage",
        "Bearer xoxb-example",
    )
    message = json.loads(request.body)
    assert message["text"] == "&lt;!channel&gt; &amp; &lt;https://example.com|Safe&gt;"
    assert {message[flag] for flag in ("mrkdwn", "link_names", "unfurl_links", "unfurl_media")} == {False}


def test_an_unlisted_channel_is_refused(post, web_server):
    with pytest.raises(InvalidArguments, match="C0NEWS"):
        post(web_server(), channel="C0BOARD")


@pytest.mark.parametrize(
    ("reply", "raised"),
    [
        ((200, '{"ok": false, "error": "not_in_channel"}', {}), ToolError),
        ((429, "", {"Retry-After": 0}), ToolError),
        ((200, '{"ok": false, "error": "internal_error"}', {}), RuntimeError),
        ((200, "<html>", {}), RuntimeError),
        ((502, "", {}), RuntimeError),
        ("hang up", ConnectionError),
    ],
)
def test_a_post_is_sent_once_and_fails_for_certain_only_if_refused(post, web_server, reply, raised):
    slack = web_server(reply)
    with pytest.raises(raised):
        post(slack)
    assert len(slack.requests) == 1


def test_a_missing_token_stops_the_start(load):
    with pytest.raises(ConfigError, match="SLACK_BOT_TOKEN is not set"):
        load(TOML)
