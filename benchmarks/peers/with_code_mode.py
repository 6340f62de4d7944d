"""The code mode of pydantic-ai-harness, for context: as set up here, it keeps no record of its calls."""

import asyncio
from importlib.metadata import version
from typing import Any

from pydantic_ai import Agent
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai_harness import CodeMode

from benchmarks.peers.peer import ANSWER, TASK, Peer
from benchmarks.peers.with_pydantic_ai import reply
from benchmarks.remote import serve


class Harness(Peer):
    package = "pydantic-ai-harness"

    def __init__(self) -> None:
        async def step(n: int) -> str:
            """Do nothing."""
            return self.on_step()

        self._loop = asyncio.Runner()
        self._agent = Agent(FunctionModel(self._reply), tools=[step], capabilities=[CodeMode()])

    def describe(self) -> str:
        return f"{self.package} {version(self.package)} (code mode; keeps no durable record)"

    def begin(self, run_id: str) -> None:
        self._loop.run(self._agent.run(TASK))

    async def _reply(self, messages: Any, info: Any) -> ModelResponse:
        if steps := len(list(iter(self.next_calls, []))):
            return reply(ToolCallPart("run_code", {"code": f"for n in range({steps}):\n    await step(n=n)"}))
        return reply(TextPart(ANSWER))


if __name__ == "__main__":
    serve(Harness())
