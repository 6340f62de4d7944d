"""`sayso doctor --cards`: a person reviews, unticks, edits and approves a sample list in the real Slack.

The real bot and worker run here for that long, on a database of their own, with one tool that does nothing.
"""

import asyncio
import math
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, Literal

import aiohttp
import typer

from sayso import tool
from sayso.base.canonical import encode
from sayso.base.refusals import Refused
from sayso.config import ConfigError, Settings, parse_config
from sayso.config.values import USER_ID
from sayso.models.conversation import Prompt, Reply, Stop, ToolRequest, Turn, UserText
from sayso.service import Service
from sayso.service.card_views import CardView, Status
from sayso.service.metrics import read_figures
from sayso.service.runs import Task
from sayso.store.tables import Card
from sayso.tools.registry import Registry, as_tool
from sayso.worker.process import Worker
from sayso_bot.app import serving
from sayso_bot.slack.api import SlackRefused, connected, proxy_for
from sayso_cli.doctor.results import Result, failed, passed
from sayso_cli.doctor.samples import ARGUMENTS
from sayso_cli.processes.private_redis import choose_redis
from sayso_cli.slack_lookups import look_up
from sayso_migrations import migrate

STEPS = "In the thread, press “Untick or edit”. Untick call 2. Edit call 3: set copies to 7. Then approve."
DELIVERY_SECONDS = 60

_CALLS: list[dict[str, Any]] = [ARGUMENTS | {"to": name} for name in ("first", "second", "third")]
_EDITED = _CALLS[2] | {"copies": 7}
_CONFIG = """
users = ["{user}"]
model = {{ provider = "anthropic", name = "never-called" }}
approvals = {{ approvers = ["requester"], expires = "10m" }}
"""
_SHARED_VARIABLES = ("SLACK_", "PORT", "SAYSO_HOST")
_IF_FOLLOWED = "If the steps were followed, Slack differs from what Sayso expects: do not rely on it yet."


@tool(scope="write")
def sample_note(
    to: str, text: str, copies: int, urgent: bool, speed: Literal["slow", "fast"], tags: list[str]
) -> str:
    """A sample from sayso doctor. It does nothing."""
    return "Nothing was done."


class _SampleModel:
    def reply(self, prompt: Prompt, history: Sequence[Turn], cancelling: object = None) -> Reply:
        if not isinstance(history[-1], UserText):
            return Reply(stop=Stop.FINISHED, text="That was only a sample. The result is in the terminal.")
        calls = (ToolRequest(id=each["to"], name="sample_note", arguments=encode(each)) for each in _CALLS)
        return Reply(stop=Stop.CALLS, calls=tuple(calls))


def check(settings: Settings, user: str) -> Iterator[Result]:
    if not USER_ID.fullmatch(user):
        raise ConfigError(
            f"{user!r} is not a member id, such as U0123ABCD. Copy it from the person's profile."
        )
    channel = asyncio.run(_prepare(settings, user))
    with ExitStack() as stack:
        service = _start_sayso(settings, user, stack)
        look_up(service, user)
        started = service.runs.start(
            Task("sample", user, f"A test of Sayso's cards. {STEPS}", "cli", channel)
        )
        if isinstance(started, Refused):
            raise ConfigError(f"No sample was sent to {user}. {started.reason}")
        run_id = started.run_id
        try:
            typer.echo(f"  {user} has ten minutes, in a direct message from Sayso:\n  {STEPS}")
            _wait(lambda: service.runs.view(run_id).run.ended_at)
        finally:
            service.runs.cancel(run_id, user)  # After Ctrl-C, no live button is left behind.
            delivered = _wait(lambda: not read_figures(service.core.db).notices_waiting, DELIVERY_SECONDS)
        with service.core.db.read() as tx:
            cards = tx.where(Card, run_id=run_id)
        ran = {write.arguments["to"]: write.arguments for write in service.runs.view(run_id).writes}
        yield from _judge(service.cards.view(cards[0].id) if cards else None, ran)
    if not delivered:
        yield failed("Slack did not take the last messages and edits. SAYSO_LOG_LEVEL=info shows why.")


async def _prepare(settings: Settings, user: str) -> str:
    """Returns the person's DM. Slack gives each click to any one connected bot, so there may be no other."""
    async with connected(settings) as slack:
        if token := settings.get("SLACK_APP_TOKEN"):
            url = await slack.socket_url(token)
            async with (
                aiohttp.ClientSession() as session,
                session.ws_connect(url, proxy=proxy_for(url)) as socket,
            ):
                if (await socket.receive_json(timeout=30)).get("num_connections", 1) > 1:
                    raise ConfigError(
                        "A bot is connected to this Slack app. Stop it while the cards are checked."
                    )
        try:
            return await slack.open_dm(user)
        except SlackRefused as refusal:
            raise ConfigError(
                f"Sayso cannot write to {user} ({refusal.code}). Check the member id."
            ) from None


def _start_sayso(settings: Settings, user: str, stack: ExitStack) -> Service:
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="sayso-doctor-")))
    environ = {name: value for name, value in settings.environ.items() if name.startswith(_SHARED_VARIABLES)}
    own = Settings(parse_config(_CONFIG.format(user=user)), folder, environ)
    service = stack.enter_context(closing(Service.open(own, choose_redis({}, stack)[0])))
    migrate(service.core.db)
    stack.enter_context(Worker(service.core, Registry.of([as_tool(sample_note)]), _SampleModel(), None))
    stack.enter_context(serving(service))
    return service


def _wait(condition: Callable[[], object], seconds: float = math.inf) -> bool:
    deadline = time.monotonic() + seconds
    while not (met := condition()) and time.monotonic() < deadline:
        time.sleep(0.1)
    return bool(met)


def _judge(card: CardView | None, ran: dict[str, dict[str, Any]]) -> Iterator[Result]:
    if not card or card.items[0].status == Status.UNDELIVERABLE:
        yield failed("Slack did not take the card. SAYSO_LOG_LEVEL=info shows why.")
        return
    if not any(item.votes for item in card.items):
        yield failed("No decision arrived. If a button was pressed, check the app's Interactivity settings.")
        return
    yield passed("Slack took the card, and the decision came back.")
    outcomes = [
        (ran.get("first"), _CALLS[0], "Call 1 was left alone", "ran as it was shown"),
        (ran.get("second"), None, "Call 2 was to be unticked", "did not run"),
        (ran.get("third"), _EDITED, "Call 3 was to be edited", "ran with 7 copies and nothing else changed"),
    ]
    for got, expected, step, right in outcomes:
        if got == expected:
            yield passed(f"{step}, and {right}.")
        else:
            yield failed(f"{step}, but {_what_happened(got, expected)}. {_IF_FOLLOWED}")


def _what_happened(got: dict[str, Any] | None, expected: dict[str, Any] | None) -> str:
    if got is None or expected is None:
        return "it ran" if got else "it did not run"
    return f"it ran with {encode({name: value for name, value in got.items() if value != expected[name]})}"
