"""The Slack app's manifest."""

from typing import Any

EMAILS = "users:read.email"
SCOPES = (
    "app_mentions:read",
    "channels:history",
    "channels:read",
    "chat:write",
    "commands",
    "files:read",
    "files:write",
    "groups:history",
    "groups:read",
    "im:history",
    "im:write",
    "mpim:history",
    "mpim:read",
    "usergroups:read",
    "users:read",
    EMAILS,
)
_GROUP_DMS = "work in group DMs (which also takes the event message.mpim)"
OPTIONAL_SCOPES = {
    "files:read": "read attached files",
    "mpim:history": _GROUP_DMS,
    "mpim:read": _GROUP_DMS,
    EMAILS: "know people by their email",
}
"""Those of `SCOPES` that Sayso can do without, and what each lets it do."""
EVENTS = (
    "app_home_opened",
    "app_mention",
    "message.channels",
    "message.groups",
    "message.im",
    "message.mpim",
)
OPTIONAL_EVENTS = {"message.mpim"}
HAND_OVER = "sayso_hand_over"
_COMMANDS = (
    ("/sayso", "Give Sayso a task", "a task, or help, status, tools, pending"),
    ("/sayso-audit", "See what Sayso did, and who approved it", "user:@name tool:refund since:7d"),
)


def manifest(request_url: str | None = None) -> dict[str, Any]:
    """For Socket Mode, or with `request_url` (which ends in /slack/events) for HTTP."""
    command_url = {"url": request_url} if request_url else {}
    url = {"request_url": request_url} if request_url else {}
    return {
        "display_information": {
            "name": "Sayso",
            "description": "An AI agent that changes nothing without a named person's say-so.",
        },
        "features": {
            "app_home": {
                "home_tab_enabled": True,
                "messages_tab_enabled": True,
                "messages_tab_read_only_enabled": False,
            },
            "bot_user": {"display_name": "Sayso"},
            "shortcuts": [
                {
                    "type": "message",
                    "callback_id": HAND_OVER,
                    "name": "Hand over to Sayso",
                    "description": "Give Sayso this message, with a task",
                }
            ],
            "slash_commands": [
                {"command": name, "description": what, "usage_hint": hint, "should_escape": True}
                | command_url
                for name, what, hint in _COMMANDS
            ],
        },
        "oauth_config": {"scopes": {"bot": list(SCOPES)}},
        "settings": {
            "event_subscriptions": {"bot_events": list(EVENTS), **url},
            "interactivity": {"is_enabled": True, **url},
            "socket_mode_enabled": not request_url,
            "org_deploy_enabled": False,
            "token_rotation_enabled": False,
        },
    }
