"""What the demo's main task asks of the model and of the approver, as one script and as direct calls."""

import json
from functools import partial

from benchmarks.report import Row
from benchmarks.rig import log_warnings_only
from sayso_cli.demo.scripted.brain import reply
from sayso_cli.demo.scripted.plans import MAIN_TASK, Json
from sayso_cli.demo.scripted.server import Brain
from sayso_cli.demo.setup import running_demo
from sayso_cli.demo.visitor import Visit


def rows(quick: bool) -> list[Row]:
    log_warnings_only()
    direct = partial(reply, scripts=False)
    brains = {
        "As one script": reply,
        "As direct calls, as many in each round as can be": direct,
        "As single calls, one in each round": _one_at_a_time(direct),
    }
    return [Row(way, _play(brain)) for way, brain in brains.items()]


def _play(brain: Brain) -> str:
    sent: list[int] = []

    def metered(request: Json) -> Json:
        sent.append(len(json.dumps(request, separators=(",", ":"), ensure_ascii=False).encode()))
        return brain(request)

    with running_demo({}, brain=metered) as demo:
        visit, cards = Visit(demo, MAIN_TASK), 0
        while card := visit.next_card():
            visit.decide(card)
            cards += 1
        emails, owed = len(demo.desk.outbox()), len(demo.desk.owed_an_email())
        failure = visit.view.reason or ""
    cost = f"Model rounds: {len(sent)}; bytes sent: {sum(sent):,}; cards: {cards}"
    return f"{cost}; emails sent: {emails} of {owed}. {failure}".strip()


def _one_at_a_time(brain: Brain) -> Brain:
    """Of the calls that the brain would make together, make the first that has no result yet."""

    def hesitant(request: Json) -> Json:
        message = brain(request)
        answered = {each.get("tool_call_id") for each in request["messages"]}
        if "tool_calls" in message:
            message["tool_calls"] = [call for call in message["tool_calls"] if call["id"] not in answered][:1]
        return message

    return hesitant
