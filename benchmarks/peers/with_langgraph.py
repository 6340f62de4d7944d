"""LangGraph, with LangChain's agent and its middleware for approvals."""

import sqlite3
import sys
import time
from collections.abc import Callable
from typing import Any, Self

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command

from benchmarks.peers.peer import ANSWER, TASK, Peer
from benchmarks.remote import serve


class ScriptedModel(BaseChatModel):
    next_calls: Callable[[], list[tuple[int, str]]]

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools: Any, **options: Any) -> Self:
        return self

    def _generate(self, messages: Any, stop: Any = None, **options: Any) -> ChatResult:
        calls = [{"id": f"call_{n}", "name": name, "args": {"n": n}} for n, name in self.next_calls()]
        message = AIMessage("", tool_calls=calls) if calls else AIMessage(ANSWER)
        return ChatResult(generations=[ChatGeneration(message=message)])


class LangGraph(Peer):
    package = "langgraph"
    setup = 'HumanInTheLoopMiddleware, SqliteSaver, durability "sync"'

    def __init__(self, path: str) -> None:
        def step(n: int) -> str:
            """Do nothing."""
            return self.on_step()

        def send(n: int) -> str:
            """Do nothing, once approved."""
            return self.on_send()

        def fetch(n: int) -> str:
            """Take a while."""
            time.sleep(self.read_seconds)
            self.fetched.append(n)
            return "ok"

        self.connection = sqlite3.connect(path, check_same_thread=False)
        saver = SqliteSaver(self.connection)
        saver.setup()
        self._agent = create_agent(
            ScriptedModel(next_calls=self.next_calls),
            [step, send, fetch],
            middleware=[HumanInTheLoopMiddleware({"send": True})],
            checkpointer=saver,
        )

    def begin(self, run_id: str) -> None:
        self._invoke(run_id, {"messages": [("user", TASK)]})

    def approve(self, run_id: str) -> None:
        self._invoke(run_id, Command(resume={"decisions": [{"type": "approve"}]}))

    def _invoke(self, run_id: str, given: Any) -> None:
        # By default a checkpoint is written while the next step already runs, and a crash can lose it.
        config = {"configurable": {"thread_id": run_id}, "max_concurrency": self.at_once}
        self._agent.invoke(given, config, durability="sync")


if __name__ == "__main__":
    serve(LangGraph(sys.argv[1]))
