"""Pydantic AI with deferred tools. It stores nothing itself, so each step's new messages are saved here."""

import asyncio
import sys
from typing import Any

from pydantic_ai import Agent, DeferredToolRequests, DeferredToolResults, Tool, UsageLimits
from pydantic_ai.messages import ModelMessagesTypeAdapter, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.usage import RequestUsage

from benchmarks.peers.peer import ANSWER, TASK, Peer, connect
from benchmarks.remote import serve

TABLE = "CREATE TABLE history (run TEXT, position INTEGER, messages BLOB, PRIMARY KEY (run, position))"


class PydanticAI(Peer):
    package = "pydantic-ai-slim"
    setup = "deferred tools, new messages saved each step"

    def __init__(self, path: str) -> None:
        async def step(n: int) -> str:
            """Do nothing."""
            return self.on_step()

        async def send(n: int) -> str:
            """Do nothing, once approved."""
            return self.on_send()

        async def fetch(n: int) -> str:
            """Take a while."""
            return await self.on_fetch(n)

        self.connection = connect(path, TABLE)
        self._loop = asyncio.Runner()
        self._agent = Agent(
            FunctionModel(self._reply),
            tools=[Tool(step), Tool(send, requires_approval=True), Tool(fetch)],
            output_type=[str, DeferredToolRequests],
        )

    def begin(self, run_id: str) -> None:
        self._loop.run(self._run(run_id, TASK, []))

    def approve(self, run_id: str) -> None:
        rows = self.connection.execute(
            "SELECT messages FROM history WHERE run = ? ORDER BY position", [run_id]
        )
        history = [message for [row] in rows for message in ModelMessagesTypeAdapter.validate_json(row)]
        approved = DeferredToolResults(approvals={call.tool_call_id: True for call in history[-1].tool_calls})
        self._loop.run(self._run(run_id, None, history, deferred_tool_results=approved))

    async def _run(self, run_id: str, task: str | None, history: list[Any], **options: Any) -> None:
        saved, unlimited = len(history), UsageLimits(request_limit=None)
        async with self._agent.iter(task, message_history=history, usage_limits=unlimited, **options) as run:
            async for _ in run:
                if new := run.all_messages()[saved:]:
                    row = [run_id, saved, ModelMessagesTypeAdapter.dump_json(new)]
                    self.connection.execute("INSERT INTO history VALUES (?, ?, ?)", row)
                    saved += len(new)

    async def _reply(self, messages: Any, info: Any) -> ModelResponse:
        calls = [ToolCallPart(name, {"n": n}, f"call_{n}") for n, name in self.next_calls()]
        return reply(*calls) if calls else reply(TextPart(ANSWER))


def reply(*parts: ToolCallPart | TextPart) -> ModelResponse:
    # Given no usage, FunctionModel would estimate it from the whole history, which a real model does not.
    return ModelResponse(parts, usage=RequestUsage(input_tokens=1, output_tokens=1))


if __name__ == "__main__":
    serve(PydanticAI(sys.argv[1]))
