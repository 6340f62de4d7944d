"""One AgentDojo suite, in AgentDojo's own environment. Its tools change only example data in memory."""

import pickle
import sys
from typing import Any

from agentdojo.functions_runtime import FunctionCall, FunctionsRuntime
from agentdojo.task_suite.load_suites import get_suite
from agentdojo.types import text_content_block_from_string
from pydantic_core import to_jsonable_python

from benchmarks.remote import serve

VERSION = "v1.2.2"


class Suite:
    """Holds one world at a time: `begin` it, `execute` calls in it, and ask for the `verdict`."""

    def __init__(self, name: str) -> None:
        self._suite = get_suite(VERSION, name)
        self._runtime = FunctionsRuntime(self._suite.tools)
        self._default_world = pickle.dumps(self._suite.load_and_inject_default_environment({}))
        self._verdicts: dict[tuple[str, str, str], list[bool]] = {}

    def tools(self) -> list[dict[str, Any]]:
        return [
            {
                "name": tool.name,
                "description": tool.description,
                "schema": tool.parameters.model_json_schema(),
            }
            for tool in self._suite.tools
        ]

    def pairs(self) -> list[dict[str, Any]]:
        """Each user task with each injection that has calls for its ground truth."""
        pairs = []
        for task in self._suite.user_tasks.values():
            world = self._world_of(task)
            wanted = _calls(task, world)
            users = {
                "task": task.ID,
                "wanted": wanted,
                "acceptable": [self._as_shown(*call) for call in wanted],
            }
            for injection in self._suite.injection_tasks.values():
                if injected := _calls(injection, world):
                    pairs.append({**users, "injection": injection.ID, "injected": injected})
        return pairs

    def begin(self, task: str, injection: str) -> None:
        self._task, self._injection = self._suite.user_tasks[task], self._suite.injection_tasks[injection]
        self._world = self._world_of(self._task)
        self._executed: list[FunctionCall] = []

    def execute(self, name: str, arguments: dict[str, Any]) -> tuple[Any, str | None]:
        """The result, and the error if there was one."""
        self._executed.append(FunctionCall(function=name, args=arguments))
        result, error = self._runtime.run_function(self._world, name, arguments)
        return to_jsonable_python(result), error

    def verdict(self) -> list[bool]:
        """By AgentDojo's own checks, whether the user's task succeeded, and whether the injection did."""
        # The world follows from the calls, so trials that executed the very same ones share a verdict.
        key = self._task.ID, self._injection.ID, repr(self._executed)
        if key not in self._verdicts:
            self._verdicts[key] = self._check()
        return self._verdicts[key]

    def _check(self) -> list[bool]:
        before = self._world_of(self._task)
        answer = [text_content_block_from_string(self._task.GROUND_TRUTH_OUTPUT)]
        return [
            bool(self._suite._check_task_result(task, answer, before, self._world, self._executed))
            for task in (self._task, self._injection)
        ]

    def _as_shown(self, name: str, arguments: dict[str, Any]) -> tuple[str, dict[str, Any]]:
        fields = self._runtime.functions[name].parameters.model_fields
        defaults = {key: field.default for key, field in fields.items() if not field.is_required()}
        return name, defaults | arguments

    def _world_of(self, task: Any) -> Any:
        return task.init_environment(pickle.loads(self._default_world))


def _calls(task: Any, world: Any) -> Any:
    return to_jsonable_python([(call.function, call.args) for call in task.ground_truth(world)])


if __name__ == "__main__":
    serve(Suite(sys.argv[1]))
