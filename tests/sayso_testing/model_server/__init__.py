"""A loopback stand-in for model providers. It speaks all three protocols, and refuses what they refuse.

    with ModelServer(playing(Calls(("lookup", {"id": 7})), Say("Done."))) as server:
        toml, environ = server.config("anthropic"), server.environ

A brain is a function from `Seen` to one of the turns below. Signatures and ids carry all that the checks
need, so a conversation can move between processes and between servers.
"""

from sayso_testing.model_server.server import ModelServer
from sayso_testing.model_server.turns import (
    INPUT_TOKENS,
    KEY,
    PROVIDERS,
    Calls,
    ContextFull,
    CutOff,
    Empty,
    Filtered,
    HangUp,
    HostedCalls,
    HostedScript,
    Paused,
    Refusal,
    Say,
    Status,
    Streamed,
    Trickle,
    Turn,
    Verbatim,
    playing,
)

__all__ = [
    "INPUT_TOKENS",
    "KEY",
    "PROVIDERS",
    "Calls",
    "ContextFull",
    "CutOff",
    "Empty",
    "Filtered",
    "HangUp",
    "HostedCalls",
    "HostedScript",
    "ModelServer",
    "Paused",
    "Refusal",
    "Say",
    "Status",
    "Streamed",
    "Trickle",
    "Turn",
    "Verbatim",
    "playing",
]
