"""Commands and clicks all at once, from the playground to `sayso bot`, with a worker busy beside it."""

import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from typing import Literal

from benchmarks import worker_process
from benchmarks.report import Row, ms
from benchmarks.rig import APPROVALS, APPROVER, CHANNEL, Rig, installed, until
from benchmarks.worker_process import ASKS, FREE
from benchmarks.workload import RULES
from sayso.store.states import RunState
from sayso.store.tables import Run
from sayso_bot.cards.controls import APPROVE
from sayso_playground import Ack, Channel, Message, Person, Playground, Workspace
from sayso_playground.workspace import BOT_USER
from sayso_testing.programs import free_port

Transport = Literal["socket", "http"]

TRANSPORTS: dict[Transport, str] = {"socket": "Socket Mode", "http": "HTTP"}
SLACK_WAITS_SECONDS = 3
COMMANDS_EACH = 10


def rows(quick: bool) -> list[Row]:
    return [row for transport in TRANSPORTS for row in _burst(transport, 20 if quick else 200)]


def _burst(transport: Transport, size: int) -> list[Row]:
    people = [f"U{number:06}" for number in range(size // COMMANDS_EACH)]
    with (
        installed(RULES) as rig,
        worker_process.started(rig) as worker,
        # A late acknowledgement is timed, not cut off.
        Playground(_workspace(people), ack_timeout=60) as slack,
        bot_process(rig, slack, transport),
    ):

        def commands(text: str) -> list[Callable[[], Ack]]:
            return [partial(slack.command, each, CHANNEL, "/sayso", text) for each in people * COMMANDS_EACH]

        _all_at_once(commands(ASKS))
        until(lambda: len(_cards(slack)) == size, "the cards", every=0.5)
        clicks = [partial(slack.click, APPROVER, card, APPROVE) for card in _cards(slack)]
        began = time.monotonic()
        acks = _all_at_once([*commands(FREE), *clicks])
        with suppress(TimeoutError):
            until(lambda: _done(rig) == 2 * size, "every run to end", every=0.5)
        took, done, sends = time.monotonic() - began, _done(rig), worker.call("sends")
    name, seconds = TRANSPORTS[transport], [ack.seconds for ack in acks]
    in_time = sum(ack.ok and ack.seconds < SLACK_WAITS_SECONDS for ack in acks)
    return [
        Row(
            f"{size} commands and {size} clicks over {name}: acknowledged in time",
            f"{in_time}; median {ms(statistics.median(seconds) * 1000)}, slowest {ms(max(seconds) * 1000)}",
            f"{max(seconds) / SLACK_WAITS_SECONDS:.2f} × Slack's {SLACK_WAITS_SECONDS} s",
            "all",
            in_time == len(acks),
        ),
        Row(
            f"Over {name}: carried out",
            f"{done} runs done, {sends} approved writes, in {took:.0f} s",
            target="none lost",
            met=(done, sends) == (2 * size, size),
        ),
    ]


def _workspace(people: list[str]) -> Workspace:
    everyone = {*people, APPROVER}
    return Workspace("Example").add(
        *(Person(id, id) for id in everyone),
        Channel(CHANNEL, "support", {*everyone, BOT_USER}),
        Channel(APPROVALS, "approvals", {*everyone, BOT_USER}),
    )


@contextmanager
def bot_process(rig: Rig, slack: Playground, transport: Transport) -> Iterator[None]:
    port = free_port()
    listening = {"SAYSO_HOST": "127.0.0.1", "PORT": str(port), "SAYSO_LOG_LEVEL": "warning"}
    environ = rig.environ | slack.environment(transport) | listening
    with subprocess.Popen([sys.executable, "-m", "sayso_cli", "bot"], cwd=rig.folder, env=environ) as bot:

        def answers() -> bool:
            assert bot.poll() is None, "The bot stopped. Its error is above."
            return slack.command(APPROVER, CHANNEL, "/sayso", "help").ok

        try:
            if transport == "http":
                slack.deliver_to(f"http://127.0.0.1:{port}/slack/events")
            until(answers, "the bot to answer", every=0.2)
            yield
        finally:
            bot.terminate()


def _cards(slack: Playground) -> list[Message]:
    return [message for message in slack.messages(APPROVALS) if APPROVE in message.action_ids]


def _all_at_once(actions: list[Callable[[], Ack]]) -> list[Ack]:
    together = threading.Barrier(len(actions))

    def act(action: Callable[[], Ack]) -> Ack:
        together.wait()
        return action()

    with ThreadPoolExecutor(len(actions)) as people:
        return list(people.map(act, actions))


def _done(rig: Rig) -> int:
    with rig.db.read() as tx:
        return len(tx.where(Run, state=RunState.DONE))
