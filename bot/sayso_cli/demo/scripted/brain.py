"""The scripted model itself: a pure function from a Chat Completions request to the next message."""

import json
import re
from datetime import date

from sayso_cli.demo.scripted.plans import PLANS, Call, Json, Situation, Stuck

ONLY_SCRIPTED = (
    "I am a scripted stand-in for a model, and I know only the suggested tasks, so I did nothing. "
    "To ask for anything else, set `ANTHROPIC_API_KEY` or `OPENAI_API_KEY` and run `sayso demo` again."
)


def reply(request: Json, *, scripts: bool = True) -> Json:
    """A loop is one script if `scripts` is set and `run_script` is offered. Otherwise it is direct calls."""
    messages = request["messages"]
    *_, opening = (message["content"] for message in messages if message["role"] == "user")
    setting, _, task = opening.rpartition("\n\n---\n\n")
    plan = next((plan for known, plan in PLANS.items() if _words(known) == _words(task)), None)
    if not plan:
        return _saying(ONLY_SCRIPTED)
    offered = {tool["function"]["name"] for tool in request.get("tools", [])}
    today = date.fromisoformat(re.findall(r"\d{4}-\d\d-\d\d", setting)[0])
    steps = plan(Situation(today, scripts and "run_script" in offered))
    results = [json.loads(message["content"]) for message in messages if message["role"] == "tool"]
    # Nothing is remembered between requests: the plan starts again, and is fed the results so far.
    used = 0
    try:
        calls = next(steps)
        while used + len(calls) <= len(results):
            start, used = used, used + len(calls)
            calls = steps.send(results[start:used])
    except StopIteration as end:
        return _saying(end.value)
    except Stuck as stuck:
        return _saying(str(stuck))
    return _calling(calls, used)


def _words(task: str) -> list[str]:
    return re.findall(r"\w+", task.lower())


def _saying(text: str) -> Json:
    return {"role": "assistant", "content": text}


def _calling(calls: list[Call], earlier: int) -> Json:
    tool_calls = [
        {
            "id": f"call_{number}",
            "type": "function",
            "function": {"name": name, "arguments": json.dumps(values)},
        }
        for number, (name, values) in enumerate(calls, earlier + 1)
    ]
    return {"role": "assistant", "content": None, "tool_calls": tool_calls}
