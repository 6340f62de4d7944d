"""`[slack_post]`: plain text, to listed channels only."""

import html
from typing import Any

from sayso import ToolError, tool
from sayso.config import Settings
from sayso.config.schema import SlackPost
from sayso.tools.builtins.exchange import Body, Reply, exchange
from sayso.tools.credentials import expand_headers
from sayso.tools.definition import Tool
from sayso.tools.functions import as_tool
from sayso.tools.results import parsed_if_json
from sayso.tools.targets import host_of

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
    headers = expand_headers({"Authorization": f"Bearer ${{{declared.token_env}}}"}, settings, "slack_post")
    headers["Content-Type"] = "application/json; charset=utf-8"
    timeout = settings.config.limits.tool_timeout
    schema = {
        "type": "object",
        "properties": {
            "channel": {"type": "string", "enum": list(declared.channels)},
            "text": {"type": "string", "minLength": 1, "maxLength": _LONGEST_TEXT},
        },
        "required": ["channel", "text"],
        "additionalProperties": False,
    }

    @tool(scope="write", schema=schema)
    def post_to_slack(channel: str, text: str) -> dict[str, Any]:
        """Post a message to a Slack channel. It appears as plain text: no formatting and no mentions."""
        message = Body.of_json({"channel": channel, "text": html.escape(text, quote=False), **_AS_WRITTEN})
        return {"channel": channel, "ts": _posted(exchange("POST", url, headers, message, timeout))}

    return as_tool(post_to_slack, f"slack:{host_of(url)}")


def _posted(reply: Reply) -> Any:
    """The new message's timestamp."""
    parsed = parsed_if_json(reply.text)
    answer = parsed if isinstance(parsed, dict) else {}
    if answer.get("ok"):
        return answer.get("ts")
    error = str(answer.get("error") or f"HTTP {reply.status}")
    refused = 400 <= reply.status < 500 or (reply.status == 200 and "error" in answer)
    if refused and error not in _MAY_HAVE_POSTED:
        advice = " Invite Sayso to the channel." if error in ("not_in_channel", "channel_not_found") else ""
        raise ToolError(f"Slack refused the message: {error}.{advice}")
    raise RuntimeError(f"Slack did not confirm the message: {error}.")
