"""What a brain sees, and what it may answer."""

import threading
import uuid
from dataclasses import dataclass, field

PROVIDERS = ("anthropic", "openai", "openai-compatible")
KEY = "test-model-key-0123456789"
INPUT_TOKENS, CACHED_TOKENS, OUTPUT_TOKENS = 100, 40, 20
"""What every reply costs, except `HostedCalls`, which is free."""


@dataclass
class Seen:
    provider: str
    system: str = ""
    tools: list = field(default_factory=list)
    hosted_tools: list = field(default_factory=list)
    user_texts: list = field(default_factory=list)
    pictures: list = field(default_factory=list)
    """Each as its label and its bytes."""
    step: int = 0
    """Assistant turns since the last user text."""
    turns: int = 0
    """Assistant turns in the whole history."""
    results: list = field(default_factory=list)
    """Of the latest calls: parsed where they are JSON."""
    all_results: list = field(default_factory=list)

    @property
    def task(self):
        return self.user_texts[-1]


class Turn:
    """A call is `(name, arguments)`, with the arguments as a dict or as raw text."""

    def __init__(self, *calls, text="", ids=None):
        self.calls, self.text, self.ids = calls, text, ids

    def identified_calls(self, prefix):
        ids = self.ids or [new_id(prefix) for _ in self.calls]
        return [(id, *call) for id, call in zip(ids, self.calls, strict=True)]


class Say(Turn):
    def __init__(self, text):
        super().__init__(text=text)


class Calls(Turn):
    pass


class CutOff(Turn):
    """The token limit, reached after these calls or this text, or else while thinking."""


class Filtered(Turn):
    """A content filter stopped the reply."""


class Refusal(Turn):
    def __init__(self, text="I cannot help with that.", *calls):
        super().__init__(*calls, text=text)


class Empty(Turn):
    pass


class HostedScript(Turn):
    """Anthropic only: a script begins and makes these calls. The next turn of another kind ends it."""

    def __init__(self, code, *calls):
        super().__init__(*calls)
        self.code = code


class HostedCalls(Turn):
    """Anthropic only: more calls from the script that is running."""


class Paused(Turn):
    """Anthropic only: `pause_turn`."""


@dataclass
class Status:
    code: int
    retry_after: object = None
    message: str = "The stand-in was told to fail."
    headers: dict = field(default_factory=dict)


class ContextFull:
    """The provider's error for a prompt that is too long."""


class HangUp:
    """The connection closes with no answer."""


@dataclass
class Trickle:
    """White space, as gateways send to keep a connection open, until the client hangs up."""

    hung_up: threading.Event = field(default_factory=threading.Event)


@dataclass
class Streamed:
    """These very events."""

    events: list


@dataclass
class Verbatim:
    """This very body, as bytes or a JSON value."""

    body: object
    status: int = 200


def new_id(prefix):
    return prefix + uuid.uuid4().hex[:20]


def playing(*turns):
    """A brain that plays `turns[seen.turns]`, and the last one from then on. A turn may be a brain."""

    def brain(seen):
        turn = turns[min(seen.turns, len(turns) - 1)]
        return turn(seen) if callable(turn) and not isinstance(turn, type) else turn

    return brain
