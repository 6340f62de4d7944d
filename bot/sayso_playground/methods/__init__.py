"""The Web API methods that the stand-in answers."""

from collections.abc import Callable
from typing import NamedTuple

from sayso_playground.errors import Json
from sayso_playground.methods import assistant, chat, conversations, directory, files, views
from sayso_playground.state import State


class Method(NamedTuple):
    perform: Callable[[State, Json], Json]
    scope: str | None
    """None where no scope is needed, or where it depends on the conversation."""
    per_minute: int


METHODS = {
    "apps.connections.open": Method(directory.open_connection, None, 50),
    "apps.manifest.export": Method(directory.export_manifest, None, 50),
    "assistant.threads.setStatus": Method(assistant.set_status, "chat:write", 600),
    "auth.test": Method(directory.auth_test, None, 600),
    "blocks.validate": Method(views.validate, None, 50),
    "bots.info": Method(directory.bot_info, "users:read", 50),
    "chat.delete": Method(chat.delete, "chat:write", 50),
    "chat.getPermalink": Method(chat.permalink, None, 600),
    "chat.postEphemeral": Method(chat.post_ephemeral, "chat:write", 100),
    "chat.postMessage": Method(chat.post_message, "chat:write", 300),
    "chat.update": Method(chat.update, "chat:write", 50),
    "conversations.history": Method(conversations.history, None, 50),
    "conversations.info": Method(conversations.info, None, 50),
    "conversations.members": Method(conversations.members, None, 100),
    "conversations.open": Method(conversations.open_dm, "im:write", 50),
    "conversations.replies": Method(conversations.replies, None, 50),
    "files.completeUploadExternal": Method(files.complete_upload, "files:write", 100),
    "files.getUploadURLExternal": Method(files.begin_upload, "files:write", 100),
    "files.info": Method(files.info, "files:read", 100),
    "usergroups.list": Method(directory.list_groups, "usergroups:read", 20),
    "usergroups.users.list": Method(directory.group_members, "usergroups:read", 20),
    "users.info": Method(directory.user_info, "users:read", 100),
    "users.list": Method(directory.list_users, "users:read", 20),
    "views.open": Method(views.open_modal, None, 100),
    "views.publish": Method(views.publish, None, 100),
    "views.push": Method(views.push, None, 100),
    "views.update": Method(views.update, None, 100),
}
