"""A local stand-in for Slack, with a web page. Start at `Playground`."""

from sayso_playground.delivery import Ack
from sayso_playground.driver import Playground
from sayso_playground.faults import Call
from sayso_playground.liveness import Live
from sayso_playground.surfaces import Control, File, Message, View
from sayso_playground.workspace import Channel, Person, UserGroup, Workspace

__all__ = [
    "Ack",
    "Call",
    "Channel",
    "Control",
    "File",
    "Live",
    "Message",
    "Person",
    "Playground",
    "UserGroup",
    "View",
    "Workspace",
]
