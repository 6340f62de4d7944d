"""The command and its buttons. Reading changes nothing, so a request that is lost is simply made again."""

import re
from collections.abc import Awaitable, Callable
from typing import TypeVar

import structlog
from slack_bolt.async_app import AsyncAck, AsyncApp

from sayso.audit.filters import BadFilter, from_slack
from sayso.store.database import DatabaseUnavailable
from sayso_bot import blocks
from sayso_bot.audit import results, story_view
from sayso_bot.audit.reader import Reader, Refused
from sayso_bot.audit.results import Place
from sayso_bot.blocks import Rendered
from sayso_bot.context import Bot
from sayso_bot.offloading import Threads
from sayso_bot.slack import NO_UNFURL, Json, SlackRefused, SlackUnavailable

T = TypeVar("T")

THREADS = 2

log = structlog.get_logger()


def register(app: AsyncApp, bot: Bot) -> None:
    desk = _Desk(bot)
    app.command("/sayso-audit")(desk.listener(desk.search))
    for action_id in (results.OLDER, results.NEWER):
        app.action(action_id)(desk.listener(desk.turn_results))
    for action_id in results.EXPORTS:
        app.action(action_id)(desk.listener(desk.export))
    app.action(results.STORY)(desk.listener(desk.open_story))
    app.action(re.compile(f"^{story_view.TURN}_"))(desk.listener(desk.turn_story))


class _Desk:
    def __init__(self, bot: Bot) -> None:
        self._bot = bot
        # A long search must not take the threads that approvals need.
        self._threads = Threads(THREADS, "sayso-audit")

    def listener(self, handle: Callable[[str, Json], Awaitable[None]]) -> Callable[..., Awaitable[None]]:
        async def listen(ack: AsyncAck, body: Json) -> None:
            await ack()
            user = body.get("user_id") or body["user"]["id"]
            try:
                await handle(user, body)
            except Refused as why:
                await self._tell(user, body, str(why))
            except (SlackRefused, SlackUnavailable) as error:
                log.warning("audit_reply_failed", user=user, error=error.code)
                await self._tell(user, body, f"Slack did not take the reply ({error.code}). Try again.")

        return listen

    async def search(self, user: str, command: Json) -> None:
        text = from_slack(command.get("text", "")).strip()
        if text.lower() == "help":
            await self._tell(user, command, results.HELP)
            return
        text = re.sub(r"^show\s+(?=`?run_\w+`?$)", "", text, flags=re.IGNORECASE)
        await self._tell(user, command, await self._read(user, lambda reader: reader.search(text)))

    async def turn_results(self, user: str, click: Json) -> None:
        place = Place.of(click["actions"][0]["value"])
        page = await self._read(user, lambda reader: reader.turn_to(place))
        private = {"response_type": "ephemeral", "replace_original": True}
        message = {"text": page.text, "blocks": page.blocks} | private | NO_UNFURL
        await self._bot.slack.respond(click["response_url"], message)

    async def export(self, user: str, click: Json) -> None:
        number, format = int(click["actions"][0]["value"]), results.EXPORTS[click["actions"][0]["action_id"]]
        name, content = await self._read(user, lambda reader: reader.export(number, format))
        await self._bot.upload(user, None, name, content)
        await self._tell(user, click, f"The export is in your direct messages with Sayso, as {name}.")

    async def open_story(self, user: str, click: Json) -> None:
        # The trigger lasts three seconds, so the modal opens before anything is looked up.
        waiting = story_view.notice("Reading the record…")
        opened = await self._bot.slack.call("views.open", trigger_id=click["trigger_id"], view=waiting)
        await self._show(user, opened["view"]["id"], click["actions"][0]["value"], 1, opening=True)

    async def turn_story(self, user: str, click: Json) -> None:
        run_id, page = click["actions"][0]["value"].split()
        await self._show(user, click["view"]["id"], run_id, int(page), opening=False)

    async def _show(self, user: str, view_id: str, run_id: str, page: int, *, opening: bool) -> None:
        try:
            view = await self._read(user, lambda reader: reader.story(run_id, page, opening=opening))
        except Refused as why:
            view = story_view.notice(str(why))
        try:
            await self._bot.slack.call("views.update", view_id=view_id, view=view)
        except SlackRefused as refusal:
            if refusal.code != "not_found":  # The reader has closed it.
                raise

    async def _read(self, user: str, work: Callable[[Reader], T]) -> T:
        """Who the reader is, and so what they may see, is looked up every time."""
        try:
            if not await self._bot.directory.refresh(user):
                raise Refused("Sayso could not look you up in Slack just now. Try again in a moment.")
            return await self._threads.run(lambda: work(Reader(self._bot.core, user)))
        except BadFilter as why:
            raise Refused(str(why)) from None
        except DatabaseUnavailable:
            raise Refused("The database is not answering. Try again in a moment.") from None

    async def _tell(self, user: str, body: Json, what: str | Rendered) -> None:
        if isinstance(what, str):
            what = Rendered(blocks.fallback(what), [blocks.rich(blocks.line(what))])
        await self._bot.tell(user, what, response_url=body.get("response_url"))
