from pathlib import Path

import pytest
from pydantic import TypeAdapter

from sayso.config import Settings, parse_config
from sayso.models.conversation import Prompt, ToolDefinition, ToolResult, ToolResults, Turn, UserText
from sayso.models.providers import connect
from sayso_testing.model_server import PROVIDERS, ModelServer, playing

STORED = TypeAdapter(Turn)
LOOKUP = ToolDefinition(
    name="lookup",
    description="Look up a ticket.",
    parameters={"type": "object", "properties": {"id": {"type": "integer"}}},
)


class Conversation:
    """Plays the agent loop's part: every reply is stored as JSON and loaded again."""

    def __init__(self, model):
        self.model = model
        self.prompt = Prompt(system="Be careful.", tools=(LOOKUP,))
        self.history = [UserText(text="Find ticket 7.")]

    def offer(self, *tools):
        self.prompt = Prompt(system=self.prompt.system, tools=tools)

    def ask(self):
        reply = self.model.reply(self.prompt, self.history)
        self.history.append(STORED.validate_json(reply.model_dump_json()))
        assert self.history[-1] == reply
        return reply

    def answer(self, content='{"ok": true}', is_error=False):
        results = (
            ToolResult(id=call.id, content=content, is_error=is_error) for call in self.history[-1].calls
        )
        self.history.append(ToolResults(results=tuple(results)))

    def say(self, text):
        self.history.append(UserText(text=text))


@pytest.fixture(scope="module")
def running_server():
    with ModelServer() as server:
        yield server


@pytest.fixture
def server(running_server):
    running_server.requests.clear()
    running_server.brain = ModelServer().brain
    return running_server


@pytest.fixture(scope="session")
def settings_from():
    def build(section, environ):
        return Settings(parse_config(f'{section}\n[approvals]\napprovers = ["requester"]'), Path(), environ)

    return build


@pytest.fixture(scope="module")
def models(running_server, settings_from):
    server = running_server
    return {
        provider: connect(settings_from(server.config(provider), server.environ)) for provider in PROVIDERS
    }


@pytest.fixture(params=PROVIDERS)
def provider(request):
    return request.param


@pytest.fixture
def talk(server, models, provider):
    """Begin a conversation in which the model plays these turns."""

    def begin(*turns):
        if turns:
            server.brain = playing(*turns)
        return Conversation(models[provider])

    return begin
