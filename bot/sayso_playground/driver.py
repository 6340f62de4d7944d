"""`Playground`: run the stand-in on a thread, act as people, read what they would see, and break things."""

import asyncio
import math
import random
import threading
from collections.abc import Callable, Coroutine, Iterable, Mapping, Sequence
from concurrent.futures import Future
from typing import Any, Literal, Self, TypeVar

from aiohttp import web

from sayso_playground.acting import Acting
from sayso_playground.delivery import Ack, Delivery
from sayso_playground.errors import Json
from sayso_playground.events import Events
from sayso_playground.faults import Call, Fault, Faults, Hook, When
from sayso_playground.page import Page, PageOptions, Panel
from sayso_playground.server import HOST, serve
from sayso_playground.state import DEFAULT_SCOPES, State, dm_id
from sayso_playground.surfaces import File, Message, View
from sayso_playground.web_api import WebApi
from sayso_playground.workspace import Workspace

T = TypeVar("T")


class Playground:
    """A local Slack. Every method is synchronous and may be called from any thread.

        with Playground() as slack:
            start_the_bot(env=slack.environment())
            until(lambda: slack.connected)
            slack.command("U0CAT", "C0SUPPORT", "/sayso", "email @Ann")
            [card] = until(lambda: [m for m in slack.messages() if "sayso_approve" in m.action_ids])
            assert slack.click("U0ANN", card, "sayso_approve").ok

    Acting returns when the bot acknowledges, which may be before it has done anything. It does not
    check that the person could have done this in real Slack, so that the bot's own checks can be
    tested. Naming something that does not exist raises `LookupError`.

    Args:
        workspace: Default: `Workspace.example()`. Change `slack.workspace` at any time.
        port: 0 picks a free one. Entering raises `OSError` if it is taken.
        scopes: Default: all but `chat:write.public`. Change the set `slack.scopes` at any time.
        channel_messages: Whether the app subscribes to `message.channels` and `message.groups`.
        rate_limits: Apply Slack's real limits, with 429 and Retry-After.
        ack_timeout: How long the bot has to acknowledge, and to use a trigger id.
        retry_delays: The seconds before each redelivery of an unacknowledged event.
        seed: Decides the order and the content of each mention's two events.
        notice: A banner on the page.
        suggestions: Tasks that the page offers; a click sends `/sayso <task>`.
        panels: Title -> function returning rows (dicts), shown live beside the channel, last row on top.
        user, channel: Who and where the page starts as.
    """

    def __init__(
        self,
        workspace: Workspace | None = None,
        port: int = 0,
        *,
        scopes: Iterable[str] = DEFAULT_SCOPES,
        channel_messages: bool = True,
        rate_limits: bool = False,
        ack_timeout: float = 3,
        retry_delays: Sequence[float] = (0, 1, 5),
        seed: int = 0,
        notice: str = "",
        suggestions: Sequence[str] = (),
        panels: Mapping[str, Panel] | None = None,
        user: str | None = None,
        channel: str | None = None,
    ) -> None:
        self.workspace = workspace or Workspace.example()
        self.scopes = set(scopes)
        self._port = port
        self._calls: list[Call] = []
        self._state = State(self.workspace, self.scopes)
        self._state.channel_messages = channel_messages
        self._faults = Faults(rate_limits=rate_limits)
        self._delivery = Delivery(self._state, ack_timeout, retry_delays)
        self._events = Events(self._state, self._delivery, seed)
        self._acting = Acting(self._state, self._delivery, self._events, self._calls)
        options = PageOptions(notice, suggestions, panels or {}, user, channel)
        self._page = Page(self._state, self._delivery, self._acting, options)
        self._stop = asyncio.Event()

    def __enter__(self) -> Self:
        started: Future[asyncio.AbstractEventLoop] = Future()
        self._thread = threading.Thread(
            target=lambda: asyncio.run(self._serve(started)), name="playground", daemon=True
        )
        self._thread.start()
        self._loop = started.result()
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()
        if self._faults.hook_errors and not kind:
            raise self._faults.hook_errors[0]

    # Connecting a bot

    @property
    def url(self) -> str:
        """The page, with a closing slash. Add `?user=U0ANN&channel=C0FINANCE` to start elsewhere."""
        return self._state.url

    @property
    def api_url(self) -> str:
        return f"{self.url}api/"

    def environment(self, transport: Literal["socket", "http"] = "socket") -> dict[str, str]:
        """The SLACK_* variables for a bot. For "http", also call `deliver_to`."""
        secret = {
            "socket": {"SLACK_APP_TOKEN": self._state.app_token},
            "http": {"SLACK_SIGNING_SECRET": self._state.signing_secret},
        }
        return {"SLACK_API_URL": self.api_url, "SLACK_BOT_TOKEN": self._state.bot_token, **secret[transport]}

    @property
    def config_token(self) -> str:
        """An app configuration token, for `apps.manifest.export`."""
        return self._state.config_token

    def deliver_to(self, *request_urls: str) -> None:
        """Send signed requests to these URLs in turn, whenever no Socket Mode connection is open."""
        self._delivery.request_urls = request_urls

    @property
    def connected(self) -> bool:
        """Whether a Socket Mode connection is open or a request URL is set."""
        return self._delivery.connected

    @property
    def connections(self) -> int:
        """How many Socket Mode connections are open. Payloads go to them in turn."""
        return len(self._delivery.sockets)

    # Acting as people

    def command(self, user: str, channel: str, command: str, text: str = "") -> Ack:
        """Type a slash command. `text` is as typed, and arrives escaped as in `say`.

        A message in the acknowledgement appears in `ephemerals(user)`.
        """
        return self._run(self._acting.command(user, channel, command, text))

    def say(
        self,
        user: str,
        channel: str,
        text: str,
        thread_ts: str | None = None,
        *,
        copies: int = 1,
        files: Mapping[str, bytes] | None = None,
        forward: Message | None = None,
        through_app: bool = False,
    ) -> Ack:
        """Post a message, which is then `ack.message`. For a DM, give `dm(user)` as the channel.

        `text` is as typed: "@Sayso", "@Ann", "@U0ANN", "<@U0ANN>", "#support", addresses, URLs and &<>
        arrive as Slack sends them. Where the bot is a member it gets a `message` event, and for a
        mention an `app_mention` too, which may come first and may lack all but the words. A link to one of
        `workspace.pages` gets its preview a second later. `copies=2` sends each event twice, with two ids.
        `files` are by name, `forward` is a message to send along, and `through_app` posts as an app does
        with the person's token.
        """
        return self._run(
            self._acting.say(user, channel, text, thread_ts, copies, files, forward, through_app)
        )

    def alert(
        self, channel: str, text: str = "", *, blocks: Sequence[Json] = (), attachments: Sequence[Json] = ()
    ) -> Ack:
        """Post as another app, named Alerts. All three parts are as an app would send them to Slack."""
        content = {"text": text, "blocks": list(blocks), "attachments": attachments}
        return self._run(self._acting.alert(channel, content))

    def email(self, channel: str, sender: str, subject: str, text: str) -> Ack:
        """Send an email to a channel's address. `sender` is as in "Pat Doe <pat@example.com>"."""
        return self._run(self._acting.email(channel, sender, subject, text))

    def preview(self, message: Message, url: str, *, title: str = "", text: str = "") -> Ack:
        """Give one of the message's links its preview now."""
        return self._run(self._events.previewed(message, url, {"title": title, "text": text}))

    def shortcut(self, user: str, message: Message, callback_id: str) -> Ack:
        """Choose one of the app's shortcuts from a message's menu."""
        return self._run(self._acting.shortcut(user, message, callback_id))

    def click(
        self,
        user: str,
        surface: Message | View,
        action_id: str,
        value: str | Sequence[str] | None = None,
        *,
        block_id: str | None = None,
    ) -> Ack:
        """Press a button, agreeing to its confirmation if it has one, or change a choice.

        `value` picks among buttons with one action id (default: the first). For a menu or radio buttons
        it is the option's value, and for checkboxes all the values left ticked. An old snapshot can be
        clicked, as on a screen that is out of date.
        """
        return self._run(self._acting.click(user, surface, action_id, value, block_id))

    def fill(self, user: str, values: Mapping[str, Any]) -> None:
        """Enter values in the person's top modal, as for `submit`, and send nothing."""
        self._call(lambda: self._acting.fill(user, self._acting.top_modal(user), values))

    def submit(self, user: str, values: Mapping[str, Any] | None = None) -> Ack:
        """Submit the person's top modal, and apply the bot's `response_action`.

        Keys are block ids, action ids or labels. Values are text, numbers, an option's value, a list of
        them for checkboxes, or None to clear; other inputs keep their values. Refusals, by Slack's client
        (a required field) or by the bot, are in `ack.body["errors"]` and `modal(user).errors`.
        """
        return self._run(self._acting.submit(user, values or {}))

    def close_modal(self, user: str) -> Ack:
        """Press the top modal's close button."""
        return self._run(self._acting.close_modal(user))

    def open_home(self, user: str) -> Ack:
        return self._run(self._acting.open_home(user))

    def edit(self, message: Message, text: str) -> Ack:
        """Edit a person's message. Adding a mention of the bot also sends `app_mention`."""
        return self._run(self._acting.edit(message, text))

    def delete(self, message: Message, *, silently: bool = False) -> Ack:
        """Delete a message, as its author or an admin would. `silently` loses the event."""
        return self._run(self._acting.delete(message, silently=silently))

    # Reading

    def dm(self, user: str) -> str:
        """The id of the bot's DM with this person: D0ANN for U0ANN."""
        return dm_id(user)

    def messages(self, channel: str | None = None, thread_ts: str | None = None) -> list[Message]:
        """Messages as they now stand, oldest first, with replies and without ephemerals.

        A user id as `channel` means that person's DM. `thread_ts` keeps one parent and its replies.
        """
        channel = dm_id(channel) if channel and channel in self.workspace.people else channel
        return [
            message
            for message in self._call(lambda: list(self._state.messages.values()))
            if not message.only_for
            and channel in (None, message.channel)
            and (not thread_ts or thread_ts in (message.ts, message.thread_ts))
        ]

    def latest(self, message: Message) -> Message | None:
        """This message as it now stands, or None if it was deleted."""
        return self._call(lambda: self._state.messages.get(message.ts))

    def ephemerals(self, user: str) -> list[Message]:
        """What only this person sees: from acknowledgements, response URLs and chat.postEphemeral."""
        return self._call(lambda: [m for m in self._state.messages.values() if m.only_for == user])

    def modal(self, user: str) -> View | None:
        """The top of the person's stack of modals."""
        return self._call(lambda: next(reversed(self._state.modals[user]), None))

    def home(self, user: str) -> View | None:
        return self._call(lambda: self._state.homes.get(user))

    def status(self, channel: str, thread_ts: str) -> str:
        """What the thread says that the app is doing, if anything."""
        return self._call(lambda: self._state.statuses.get((channel, thread_ts), ""))

    def files(self) -> list[File]:
        return self._call(lambda: list(self._state.files.values()))

    @property
    def calls(self) -> list[Call]:
        """Every request from the bot so far. `c.error and not c.injected` finds those Slack would refuse."""
        return list(self._calls)

    # Breaking things

    def fail(
        self,
        method: str,
        how: int | str,
        *,
        when: When = "before",
        times: int | None = None,
        probability: float | None = None,
        seed: int = 0,
        retry_after: int = 1,
    ) -> None:
        """Make the next `times` calls fail (default: one), or each call with a seeded `probability`.

        `method` is a glob: "chat.update", "chat.*", "*". `how` is 429, a 5xx status, "hang_up", or an
        error code such as "internal_error". With `when="after"`, the call takes effect first.
        """
        count = times if times is not None else 1 if probability is None else math.inf
        chance = 1 if probability is None else probability
        self._faults.planned.append(Fault(method, how, when, count, chance, retry_after, random.Random(seed)))

    def outage(self, on: bool = True) -> None:
        """While on, every request from the bot gets 503. People can still act."""
        self._faults.outage = on

    def empty_untouched_inputs(self, on: bool = True) -> None:
        """While on, a view that has been updated reports the inputs that nobody touched as empty.

        Slack has been reported to do so, though they still show their initial values.
        """
        self._state.empties_untouched_inputs = on

    def heal(self) -> None:
        """End the outage and every `fail`."""
        self._faults.outage = False
        self._faults.planned = []

    def on_call(
        self, method: str, callback: Callable[[Call], object], when: When = "before"
    ) -> Callable[[], None]:
        """Run `callback` before or after each matching call takes effect. Returns a function that stops this.

        The bot gets no answer until the callback returns. It runs on its own thread, so it may block, use
        this driver or kill the bot. If it returns "hang_up", the connection is cut and, when "before", the
        call never takes effect. What it raises is raised again when the playground closes.
        """
        hook = Hook(method, callback, when)
        self._faults.hooks.append(hook)

        def remove() -> None:
            self._faults.hooks = [other for other in self._faults.hooks if other is not hook]

        return remove

    def redeliver(self, event_id: str | None = None) -> Ack:
        """Send an event (default: the latest) again, marked as a retry."""
        return self._run(self._events.redeliver(event_id))

    def drop_connections(self, reason: str | None = None) -> None:
        """Close every Socket Mode connection.

        With a `reason` ("refresh_requested"), say so first, and give the bot time to hang up.
        """
        self._run(self._delivery.drop_connections(reason))

    async def _serve(self, started: Future[asyncio.AbstractEventLoop]) -> None:
        api = WebApi(self._state, self._faults, self._calls)
        link = web.get("/link/{ticket}", self._delivery.serve_socket)
        try:
            runner = await serve([*api.routes(), link, *self._page.routes()], self._port)
        except Exception as error:
            started.set_exception(error)
            return
        self._state.url = f"http://{HOST}:{runner.addresses[0][1]}/"
        started.set_result(asyncio.get_running_loop())
        await self._stop.wait()
        await self._delivery.drop_connections()
        await runner.cleanup()

    def _run(self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    def _call(self, work: Callable[[], T]) -> T:
        async def on_loop() -> T:
            return work()

        return self._run(on_loop()) if self._thread.is_alive() else work()
