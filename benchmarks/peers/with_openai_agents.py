"""The OpenAI Agents SDK. Its session stores each turn; the application stores a run that waits."""

import asyncio
import json
import sys
from collections.abc import Callable
from typing import Any, NoReturn

from agents import (
    Agent,
    Model,
    ModelResponse,
    RunConfig,
    Runner,
    RunState,
    SQLiteSession,
    Usage,
    function_tool,
)
from openai.types.responses import ResponseFunctionToolCall, ResponseOutputMessage, ResponseOutputText

from benchmarks.peers.peer import ANSWER, TASK, Peer
from benchmarks.remote import serve


class ScriptedModel(Model):
    def __init__(self, next_calls: Callable[[], list[tuple[int, str]]]) -> None:
        self._next_calls = next_calls

    async def get_response(self, *arguments: Any, **options: Any) -> ModelResponse:
        items: list[Any] = [
            ResponseFunctionToolCall(
                type="function_call", call_id=f"call_{n}", name=name, arguments=json.dumps({"n": n})
            )
            for n, name in self._next_calls()
        ]
        if not items:
            text = ResponseOutputText(type="output_text", text=ANSWER, annotations=[])
            items.append(
                ResponseOutputMessage(
                    type="message", id="answer", role="assistant", status="completed", content=[text]
                )
            )
        return ModelResponse(items, Usage(), None)

    def stream_response(self, *arguments: Any, **options: Any) -> NoReturn:
        raise NotImplementedError


class OpenAIAgents(Peer):
    package = "openai-agents"
    setup = "needs_approval, SQLiteSession"

    def __init__(self, path: str) -> None:
        @function_tool
        async def step(n: int) -> str:
            """Do nothing."""
            return self.on_step()

        @function_tool(needs_approval=True)
        async def send(n: int) -> str:
            """Do nothing, once approved."""
            return self.on_send()

        @function_tool
        async def fetch(n: int) -> str:
            """Take a while."""
            return await self.on_fetch(n)

        self._loop = asyncio.Runner()
        self._agent = Agent("bench", model=ScriptedModel(self.next_calls), tools=[step, send, fetch])
        self._session = SQLiteSession("none yet", path)
        # The session's own connection, so that the settings reported are those that it writes with.
        self.connection = self._session._get_connection()
        self.connection.execute("CREATE TABLE waiting (run TEXT PRIMARY KEY, state TEXT)")

    def begin(self, run_id: str) -> None:
        self._session.session_id = run_id
        if (result := self._loop.run(self._run(TASK))).interruptions:
            with self.connection:
                state = result.to_state().to_string()
                self.connection.execute("INSERT INTO waiting VALUES (?, ?)", [run_id, state])

    def approve(self, run_id: str) -> None:
        [stored] = self.connection.execute("SELECT state FROM waiting WHERE run = ?", [run_id]).fetchone()
        self._loop.run(self._resume(stored))

    async def _resume(self, stored: str) -> None:
        state = await RunState.from_string(self._agent, stored)
        state.approve(*state.get_interruptions())
        await self._run(state)

    async def _run(self, given: Any) -> Any:
        untraced = RunConfig(tracing_disabled=True)
        return await Runner.run(
            self._agent, given, session=self._session, max_turns=1000, run_config=untraced
        )


if __name__ == "__main__":
    serve(OpenAIAgents(sys.argv[1]))
