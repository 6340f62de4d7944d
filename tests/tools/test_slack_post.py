import pytest

from sayso import ToolError
from sayso.config import ConfigError
from sayso.tools.arguments import InvalidArguments
from sayso_playground import Live, Playground

TOML = '[slack_post]\nchannels = ["C0SUPPORT"]\n'


@pytest.fixture
def post(load, call):
    def send(server, channel="C0SUPPORT"):
        registry = load(TOML, SLACK_BOT_TOKEN="xoxb-example", SLACK_API_URL=f"{server.url}/api/")
        return call(registry.tools()["post_to_slack"], channel=channel, text="Hello")

    return send


def test_text_is_posted_as_written_with_no_mention_link_or_unfurl(load, call):
    text = "<!channel> @here <@U0ANN> &lt; *bold* <https://example.com|Safe> https://example.com"
    with Playground() as slack:
        tools = load(TOML, **slack.environment()).tools()
        result = call(tools["post_to_slack"], channel="C0SUPPORT", text=text)
        message = slack.messages("C0SUPPORT")[-1]
    assert result == {"channel": "C0SUPPORT", "ts": message.ts}
    assert (message.plain, message.live) == (text, Live())


def test_an_unlisted_channel_is_refused(post, web_server):
    with pytest.raises(InvalidArguments, match="C0SUPPORT"):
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
