"""`[slack_post]`: plain text or Markdown, to listed channels only."""

import html
from dataclasses import replace
from typing import Any

from sayso import ToolError, TryAgain, tool
from sayso.base.retry_after import means_later
from sayso.config import Settings
from sayso.config.tool_sections import SlackPost
from sayso.config.variables import expand_variables
from sayso.rich_text.markdown import render_markdown
from sayso.schemas.arguments import InvalidArguments
from sayso.tools.definition import Tool, host_of
from sayso.tools.http.exchange import Body, Reply, exchange
from sayso.tools.python.functions import as_tool
from sayso.tools.results import parsed_if_json

_LONGEST_TEXT = 4000
_AS_WRITTEN = {
    "mrkdwn": False,
    "parse": "none",
    "link_names": False,
    # Slack would fetch each link, with whatever a model put in it, without anybody's click.
    "unfurl_links": False,
    "unfurl_media": False,
}
_MAY_HAVE_POSTED = {"internal_error", "fatal_error", "request_timeout", "service_unavailable"}


def slack_post_tool(declared: SlackPost, settings: Settings) -> Tool:
    url = (settings.get("SLACK_API_URL") or "https://slack.com/api").rstrip("/") + "/chat.postMessage"
    settings.require(declared.token_env, "slack_post")
    bearer = expand_variables(f"Bearer ${{{declared.token_env}}}", settings, "slack_post.Authorization")
    headers = {"Authorization": bearer, "Content-Type": "application/json; charset=utf-8"}
    timeout = settings.config.limits.tool_timeout
    properties = {
        "channel": {"type": "string", "enum": list(declared.channels)},
        "text": {"type": "string", "minLength": 1, "maxLength": _LONGEST_TEXT},
    }
    released = {
        "type": "object",
        "properties": properties,
        "required": ["channel", "text"],
        "additionalProperties": False,
    }
    formats = {"type": "string", "enum": ["plain", "markdown"]}
    schema = released | {"properties": properties | {"format": formats}}

    @tool(scope="write", schema=schema)
    def post_to_slack(channel: str, text: str, format: str = "plain") -> dict[str, Any]:
        """Post a message to a Slack channel, with no mentions. It is plain text unless format is markdown."""
        message = Body.of_json({"channel": channel, **_content(text, format), **_AS_WRITTEN})
        return {"channel": channel, "ts": _posted(exchange("POST", url, headers, message, timeout))}

    made = as_tool(post_to_slack, f"slack:{host_of(url)}")
    # No default is filled in, so a call without a format is the same call as it always was.
    return replace(made, spec=replace(made.spec, released_schema=released), make_defaults=None, check=_check)


def _check(arguments: dict[str, Any]) -> None:
    """Refuses a message that could not be posted, before anyone is asked to approve it."""
    _content(arguments["text"], arguments.get("format", "plain"))


def _content(text: str, format: str) -> dict[str, Any]:
    if format == "plain":
        return {"text": html.escape(text, quote=False)}
    match render_markdown(text).messages:
        case [message]:
            return {"text": message.text, "blocks": message.blocks}
        case []:
            raise InvalidArguments("text: as Markdown, it shows nothing.")
    raise InvalidArguments("text: once formatted, it does not fit one message. Post it in parts.")


def _posted(reply: Reply) -> Any:
    """The new message's timestamp."""
    parsed = parsed_if_json(reply.text)
    answer = parsed if isinstance(parsed, dict) else {}
    if answer.get("ok"):
        return answer.get("ts")
    error = str(answer.get("error") or f"HTTP {reply.status}")
    if means_later(reply.status, "write") or error == "ratelimited":
        raise TryAgain(reply.retry_after, f"Slack refused the message: {error}.")
    refused = 400 <= reply.status < 500 or (reply.status == 200 and "error" in answer)
    if refused and error not in _MAY_HAVE_POSTED:
        advice = " Invite Sayso to the channel." if error in ("not_in_channel", "channel_not_found") else ""
        raise ToolError(f"Slack refused the message: {error}.{advice}")
    raise RuntimeError(f"Slack did not confirm the message: {error}.")
