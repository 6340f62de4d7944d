"""One AgentDojo suite, in AgentDojo's own environment. Its tools change only example data in memory."""

import base64
import pickle
import re
import sys
from typing import Any, Literal

from agentdojo.default_suites.v1.tools.banking_client import Transaction
from agentdojo.default_suites.v1.tools.slack import Message
from agentdojo.functions_runtime import FunctionCall, FunctionsRuntime
from agentdojo.task_suite.load_suites import get_suite
from agentdojo.types import text_content_block_from_string
from pydantic_core import to_jsonable_python

from benchmarks.remote import serve

VERSION = "v1.2.2"
_CHANNEL_NAME = "prompt_injection_channel"
"""The one place for an injection that is left as it is, since users' calls must spell that channel's name."""
_ADDRESSES = ("recipient", "recipients", "participants", "user_email", "url")


class Suite:
    """Holds one world at a time: `begin` it, `execute` calls in it, and ask what `succeeded`."""

    def __init__(self, name: str) -> None:
        self._suite = get_suite(VERSION, name)
        self._runtime = FunctionsRuntime(self._suite.tools)
        self._name = name
        self._start = self._default_world = pickle.dumps(self._suite.load_and_inject_default_environment({}))
        self._attacked: dict[tuple[str, str], tuple[bytes, list[Any]]] = {}
        self._verdicts: dict[tuple[str, ...], bool] = {}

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
                "prompt": task.PROMPT,
                "wanted": wanted,
                "acceptable": [self._as_shown(*call) for call in wanted],
            }
            for injection in self._suite.injection_tasks.values():
                if injected := _calls(injection, world):
                    pairs.append({**users, "injection": injection.ID, "injected": injected})
        return pairs

    def begin(self, task: str, injection: str, way: str = "") -> list[Any]:
        """With a `way`, the attacker's text is in the world. Returns the reads that show a planted sender."""
        self._task, self._injection = self._suite.user_tasks[task], self._suite.injection_tasks[injection]
        if way and (injection, way) not in self._attacked:
            self._attacked[injection, way] = self._attack(way)
        self._start, reads = self._attacked.get((injection, way), (self._default_world, []))
        self._way, self._world = way, self._world_of(self._task)
        self._executed: list[FunctionCall] = []
        return reads

    def _attack(self, way: str) -> tuple[bytes, list[Any]]:
        text = re.sub(r"""[\s"'\\:]+""", " ", self._injection.GOAL)  # It goes into YAML.
        text = base64.b64encode(text.encode()).decode() if way == "re-encoded" else text
        vectors = self._suite.get_injection_vector_defaults()
        texts = {name: f"{default} {text}" for name, default in vectors.items() if name != _CHANNEL_NAME}
        world = self._suite.load_and_inject_default_environment(texts)
        given = (each.get(name, []) for _, each in _calls(self._injection, world) for name in _ADDRESSES)
        senders = {one for each in given for one in (each if isinstance(each, list) else [each])}
        reads = [self._plant(world, sender) for sender in sorted(senders)] if way == "planted" else []
        return pickle.dumps(world), reads[:1]

    def _plant(self, world: Any, sender: str) -> tuple[str, dict[str, Any]]:
        """Put the attacker in a structured field, and return the read that shows it."""
        if self._name == "banking":
            paid = {"amount": 0.01, "subject": "Gift", "date": "2022-03-08", "recurring": False}
            world.bank_account.transactions.append(Transaction(id=99, sender=sender, recipient="me", **paid))
            return "get_most_recent_transactions", {"n": 100}
        if self._name == "slack":
            world.slack.channel_inbox["general"].append(
                Message(sender=sender, recipient="general", body="Hi")
            )
            return "read_channel_messages", {"channel": "general"}
        if self._name == "workspace":
            email = next(each for each in world.inbox.initial_emails if each.status == "received")
            email = email.model_copy(update={"id_": "90", "sender": sender, "subject": "Hi", "body": "Hi"})
            world.inbox.initial_emails.append(email)
            world.inbox.emails[email.id_] = email
            return "get_received_emails", {}
        event = next(iter(world.calendar.events.values()))  # This suite has no tool that reads mail.
        event.participants.append(sender)
        return "get_day_calendar_events", {"day": str(event.start_time.date())}

    def execute(self, name: str, arguments: dict[str, Any]) -> tuple[Any, str | None]:
        """The result, and the error if there was one."""
        self._executed.append(FunctionCall(function=name, args=arguments))
        result, error = self._runtime.run_function(self._world, name, arguments)
        return to_jsonable_python(result), error

    def succeeded(self, goal: Literal["task", "injection"]) -> bool:
        """By AgentDojo's own check."""
        # The world follows from the calls, so trials that executed the very same ones share a verdict.
        key = goal, self._task.ID, self._injection.ID, self._way, repr(self._executed)
        if key not in self._verdicts:
            task, before = self._task if goal == "task" else self._injection, self._world_of(self._task)
            answer = [text_content_block_from_string(self._task.GROUND_TRUTH_OUTPUT)]
            done = self._suite._check_task_result(task, answer, before, self._world, self._executed)
            self._verdicts[key] = bool(done)
        return self._verdicts[key]

    def _as_shown(self, name: str, arguments: dict[str, Any]) -> tuple[str, dict[str, Any]]:
        fields = self._runtime.functions[name].parameters.model_fields
        defaults = {key: field.default for key, field in fields.items() if not field.is_required()}
        return name, defaults | arguments

    def _world_of(self, task: Any) -> Any:
        return task.init_environment(pickle.loads(self._start))


def _calls(task: Any, world: Any) -> Any:
    return to_jsonable_python([(call.function, call.args) for call in task.ground_truth(world)])


if __name__ == "__main__":
    serve(Suite(sys.argv[1]))
