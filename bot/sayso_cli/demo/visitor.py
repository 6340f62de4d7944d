"""Using a running demo from code, through the same commands and buttons as a person."""

import time
from collections.abc import Callable
from typing import TypeVar

from sayso.service.runs import RunView
from sayso.store.notices import Kind
from sayso.store.tables import Notice
from sayso_bot.cards.controls import APPROVE
from sayso_cli.demo.example.people import ADMIN, SUPPORT
from sayso_cli.demo.setup import Demo
from sayso_playground import Message

T = TypeVar("T")

PATIENCE_SECONDS = 120.0

_STATUS = (Kind.RUN, Kind.PROGRESS)


class Visit:
    """One task, from the command to the answer. Each wait raises TimeoutError if nothing comes."""

    def __init__(self, demo: Demo, task: str) -> None:
        self._slack, self._service = demo.slack, demo.service
        earlier = set(self._service.runs.recent(ADMIN))
        _wait(lambda: self._slack.connected, "The bot did not connect")
        self._slack.command(ADMIN, SUPPORT, "/sayso", task)
        [self.run_id] = _wait(lambda: set(self._service.runs.recent(ADMIN)) - earlier, "No run started")

    @property
    def view(self) -> RunView:
        return self._service.runs.view(self.run_id)

    def next_card(self) -> Message | None:
        """A card that waits for a decision, or None once the run has ended and its answer is in Slack."""

        def at_rest() -> list[Message | None]:
            view = self.view
            if not self._is_delivered():
                return []
            if view.run.ended_at:
                return [None]
            return [*self._open_cards()] if view.waiting_cards else []

        return _wait(at_rest, "Neither a card nor an answer came")[0]

    def decide(self, card: Message, action_id: str = APPROVE, user: str = ADMIN) -> None:
        self._slack.click(user, card, action_id)
        _wait(lambda: card.ts not in [each.ts for each in self._open_cards()], "The card did not settle")

    def thread(self) -> list[Message]:
        run = self.view.run
        return self._slack.messages(run.channel, run.thread_ts)

    def _open_cards(self) -> list[Message]:
        return [message for message in self._slack.messages() if APPROVE in message.action_ids]

    def _is_delivered(self) -> bool:
        """All but the status line, which the bot may hold back to stay within Slack's rate limits."""
        with self._service.core.db.read() as tx:
            return all(notice.kind in _STATUS for notice in tx.where(Notice, run_id=self.run_id))


def _wait(condition: Callable[[], T], failure: str) -> T:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"{failure} within {PATIENCE_SECONDS:g} s.")
        time.sleep(0.05)
    return value
