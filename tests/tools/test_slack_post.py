import pytest

from sayso import ToolError, TryAgain
from sayso.config import ConfigError
from sayso.schemas.arguments import InvalidArguments
from sayso_playground import Live, Playground
from sayso_testing.model_server import Calls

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


def test_markdown_is_formatted_with_no_live_mention_or_disguised_link(load, call):
    text = "**Done** <!channel> @here <@U0ANN>\n\n- [Safe](https://example.com/x)"
    with Playground() as slack:
        tools = load(TOML, **slack.environment()).tools()
        call(tools["post_to_slack"], channel="C0SUPPORT", text=text, format="markdown")
        message = slack.messages("C0SUPPORT")[-1]
    assert message.plain == "Done <!channel> @here <@U0ANN>\nSafe (https://example.com/x)"
    assert message.blocks[0]["elements"][0]["elements"][0]["style"] == {"bold": True}
    assert message.live == Live(links=frozenset({"https://example.com/x"}))


def test_markdown_too_long_for_one_message_is_refused_before_anyone_is_asked(team):
    team.environ["SLACK_BOT_TOKEN"] = "xoxb-example"
    team.environ["SLACK_API_URL"] = team.model.url
    team.start(TOML)
    arguments = {"channel": "C0SUPPORT", "text": "*a* b " * 600, "format": "markdown"}
    run = team.ask(Calls(("post_to_slack", arguments)))
    assert (run.outcomes(), run.cards()) == (["invalid_arguments"], [])
    assert "does not fit one message" in run.calls()[0].envelope["error"]["message"]


def test_an_unlisted_channel_is_refused(post, web_server):
    with pytest.raises(InvalidArguments, match="C0SUPPORT"):
        post(web_server(), channel="C0BOARD")


@pytest.mark.parametrize(
    ("reply", "raised"),
    [
        ((200, '{"ok": false, "error": "not_in_channel"}', {}), ToolError),
        ((429, "", {"Retry-After": 0}), TryAgain),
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
