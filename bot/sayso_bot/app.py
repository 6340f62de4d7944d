"""Putting the bot together and running it: the Bolt app, its listeners, and the background loops."""

import asyncio
import logging
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from concurrent.futures import Future
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from functools import partial

import structlog
from slack_bolt.async_app import AsyncApp
from slack_bolt.authorization import AuthorizeResult

from sayso.service import Service
from sayso_bot.accounts import listeners as account_listeners
from sayso_bot.audit import listeners as audit_listeners
from sayso_bot.bot import Bot
from sayso_bot.cards import listeners as card_listeners
from sayso_bot.delivery.outbox import Outbox
from sayso_bot.home.tab import Home
from sayso_bot.intake import listeners as intake_listeners
from sayso_bot.on_call import alerts, outcomes
from sayso_bot.playbooks import schedules
from sayso_bot.playbooks import starting as playbook_starting
from sayso_bot.queues.retries import logging_failures
from sayso_bot.slack.api import connected
from sayso_bot.slack.transports import Transport, listening
from sayso_bot.thread_pool import ThreadPool
from sayso_bot.undo import listeners as undo_listeners

_PARTS = (
    intake_listeners,
    playbook_starting,
    schedules,
    card_listeners,
    outcomes,
    undo_listeners,
    audit_listeners,
    account_listeners,
)
"""The modules that have listeners to register."""

CORE_THREADS = 4
HOUSEKEEPING_INTERVAL = 60

log = structlog.get_logger()


@dataclass(frozen=True)
class Serving:
    port: int
    failed: Future[None]
    """Done if the bot has stopped by itself. It then no longer listens, and its log says why."""


@contextmanager
def serving(service: Service) -> Iterator[Serving]:
    """Run the bot on a thread of its own. Raises ConfigError if it cannot start."""
    transport = Transport.of(service.settings)
    started: Future[int] = Future()
    stop: Future[None] = Future()
    failed: Future[None] = Future()
    stop.set_running_or_notify_cancel()  # So that the end of the wait for it does not cancel it.

    async def serve() -> None:
        async with _running(service, transport) as (port, chores):
            started.set_result(port)
            stopping = asyncio.wrap_future(stop)
            await asyncio.wait([stopping, *chores], return_when=asyncio.FIRST_COMPLETED)
            stopping.cancel()
            for chore in chores:
                if chore.done():
                    chore.result()
                    raise RuntimeError(f"{chore!r} should never end")

    def run() -> None:
        try:
            asyncio.run(serve())
        except BaseException as error:
            if started.done():
                failed.set_result(None)
                log.exception("bot_failed")
            else:
                started.set_exception(error)

    thread = threading.Thread(target=run, name="sayso-bot", daemon=True)
    thread.start()
    try:
        yield Serving(started.result(), failed)
    finally:
        stop.set_result(None)
        if started.done():
            thread.join()


@asynccontextmanager
async def _running(
    service: Service, transport: Transport
) -> AsyncIterator[tuple[int, list[asyncio.Task[None]]]]:
    with ThreadPool(CORE_THREADS, "sayso-core") as threads:
        async with connected(service.settings) as slack:
            bot = Bot(service, slack, threads)
            app, home = _bolt_app(bot, transport), Home(bot)
            home.register(app)
            for part in _PARTS:
                part.register(app, bot)
            chores = [bot.inbox.serve(), Outbox(bot).serve(), home.keep_current(), alerts.serve(bot)]
            chores += map(_every_minute, _housekeeping(bot))
            tasks = [asyncio.create_task(chore) for chore in chores]
            try:
                async with listening(transport, app, slack, service.room.problem) as port:
                    log.info("bot_started", socket_mode=bool(transport.app_token), port=port)
                    yield port, tasks
            finally:
                for task in tasks:
                    task.cancel()
                await asyncio.wait(tasks)


def _bolt_app(bot: Bot, transport: Transport) -> AsyncApp:
    me = bot.slack.identity

    async def authorize() -> AuthorizeResult:
        """Left to itself, Bolt would call Slack before the first acknowledgement."""
        return AuthorizeResult(
            enterprise_id=me.enterprise_id,
            team_id=me.team_id,
            bot_user_id=me.user_id,
            bot_id=me.bot_id,
            bot_token=bot.slack.client.token,
        )

    # Below this level, Bolt's log repeats what people typed.
    logger = logging.getLogger("sayso_bot.bolt")
    logger.setLevel(logging.ERROR)
    return AsyncApp(
        name="sayso",
        client=bot.slack.client,
        authorize=authorize,
        signing_secret=transport.signing_secret,
        request_verification_enabled=bool(transport.signing_secret),
        # It would also hide the deletion of the bot's own messages. Intake ignores every bot itself.
        ignoring_self_events_enabled=False,
        logger=logger,
    )


def _housekeeping(bot: Bot) -> list[Callable[[], Awaitable[None]]]:
    return [
        bot.directory.refresh_token_holders,
        bot.directory.refresh_stale_groups,
        bot.directory.refresh_stale_people,
        bot.directory.refresh_everyone,
        partial(bot.run, bot.inbox.forget_old),
        partial(asyncio.to_thread, bot.service.accounts.disconnect_leavers),
    ]


async def _every_minute(chore: Callable[[], Awaitable[None]]) -> None:
    while True:
        with logging_failures("housekeeping"):
            await chore()
        await asyncio.sleep(HOUSEKEEPING_INTERVAL)
