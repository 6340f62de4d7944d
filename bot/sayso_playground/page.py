"""The web page's files, and the two requests that it makes: read everything, and act as someone."""

import asyncio
import base64
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

from aiohttp import web

from sayso_playground.acting import Acting
from sayso_playground.delivery import Ack, Delivery
from sayso_playground.errors import Json, SlackError
from sayso_playground.state import State, dm_id
from sayso_playground.workspace import BOT_USER, TEAM_ID

STATIC = Path(__file__).with_name("static")
REFRESH_SECONDS = 1  # Panels and the workspace change without telling us.
EXAMPLE_ALERT: Json = {
    "text": "Example alert",
    "blocks": [
        {"type": "header", "text": {"type": "plain_text", "text": "Example alert: exports are failing"}},
        {"type": "section", "text": {"type": "mrkdwn", "text": "*14 of 20* exports failed in ten minutes."}},
    ],
    "attachments": [
        {
            "color": "danger",
            "title": "Export queue",
            "fields": [{"title": "Customer", "value": "Acme"}, {"title": "Ticket", "value": "5007"}],
        }
    ],
}

Panel = Callable[[], Sequence[Mapping[str, Any]]]


@dataclass(frozen=True)
class PageOptions:
    notice: str
    suggestions: Sequence[str]
    panels: Mapping[str, Panel]
    user: str | None
    channel: str | None


class Page:
    def __init__(self, state: State, delivery: Delivery, acting: Acting, options: PageOptions) -> None:
        self._state = state
        self._delivery = delivery
        self._acting = acting
        self._options = options
        self._started = state.new_ts()  # Tells an open page that the playground has been restarted.

    def routes(self) -> list[web.AbstractRouteDef]:
        return [
            web.get("/", self._index),
            web.get("/archives/{channel}/{message}", self._index),
            web.get("/static/{name:[a-z-]+[.](js|css|svg)}", self._static),
            web.get("/files/{id}", self._download),
            web.get("/page/state", self._read),
            web.post("/page/act", self._act),
        ]

    async def _index(self, request: web.Request) -> web.FileResponse:
        return web.FileResponse(STATIC / "index.html")

    async def _static(self, request: web.Request) -> web.FileResponse:
        path = STATIC / request.match_info["name"]
        # Some systems map .js to a type that browsers will not run as a module.
        headers = {"Content-Type": "text/javascript"} if path.suffix == ".js" else None
        return web.FileResponse(path, headers=headers)

    async def _download(self, request: web.Request) -> web.Response:
        file = self._state.files.get(request.match_info["id"])
        if not file:
            raise web.HTTPNotFound(text="There is no such file.")
        disposition = f"attachment; filename*=UTF-8''{quote(file.name, safe='')}"
        return web.Response(body=file.content, headers={"Content-Disposition": disposition})

    async def _read(self, request: web.Request) -> web.Response:
        """Answer when something changes after the version that the page has, or in a second anyway."""
        state, known = self._state, request.query.get("version")
        if known == str(state.version):
            with suppress(TimeoutError):
                await asyncio.wait_for(state.next_change.wait(), REFRESH_SECONDS)
        panels = await asyncio.to_thread(self._panels)
        people = [p for p in list(state.workspace.people.values()) if not p.is_bot and not p.deleted]
        ids = [person.id for person in people]
        user = next(
            (id for id in (request.query.get("user"), self._options.user, *ids) if id in ids), BOT_USER
        )
        answer = self._directory(user)
        answer.update(panels=panels, version=state.version)
        if known != str(state.version):
            answer |= self._surfaces(user, {channel["id"] for channel in answer["channels"]})
        return web.json_response(answer)

    def _directory(self, user: str) -> Json:
        workspace = self._state.workspace
        channels = [*workspace.channels.values(), self._state.find_channel(dm_id(user))]
        return {
            "workspace": workspace.name,
            "connected": self._delivery.connected,
            "notice": self._options.notice,
            "suggestions": list(self._options.suggestions),
            "started": self._started,
            "start": self._options.channel,
            "user": user,
            "bot": BOT_USER,
            "people": [
                asdict(person) | {"is_external": person.team_id != TEAM_ID}
                for person in list(workspace.people.values())
            ],
            "names": {id: workspace.name_of(id) for id in (*workspace.groups, *workspace.channels)},
            "channels": [
                asdict(c) | {"members": sorted(c.members)} for c in channels if c and user in c.members
            ],
        }

    def _surfaces(self, user: str, channels: set[str]) -> Json:
        state = self._state
        home = state.homes.get(user)
        names = {
            user,
            *(group.id for group in list(state.workspace.groups.values()) if user in group.members),
        }
        return {
            "messages": [
                message.payload(metadata=False)
                | {
                    "channel": message.channel,
                    "ephemeral": bool(message.only_for),
                    "broadcast": message.broadcast,
                    "mentions_me": bool(names & message.live.mentions),
                }
                for message in state.messages.values()
                if message.channel in channels and message.only_for in (None, user)
            ],
            "statuses": {
                ts: status for (channel, ts), status in state.statuses.items() if channel in channels
            },
            "modals": [
                view.definition | {"id": view.id, "errors": view.errors} for view in state.modals[user]
            ],
            "home": home and home.definition | {"id": home.id},
        }

    def _panels(self) -> list[Json]:
        panels: list[Json] = []
        for title, read in self._options.panels.items():
            try:
                rows = [[[str(key), str(value)] for key, value in row.items()] for row in read()]
                panels.append({"title": title, "rows": rows})
            except Exception as error:  # A broken panel must not take the page with it.
                panels.append({"title": title, "rows": [], "error": str(error)})
        return panels

    async def _act(self, request: web.Request) -> web.Response:
        if request.content_type != "application/json":
            raise web.HTTPUnsupportedMediaType(text="Send JSON.")
        try:
            ack = await self._perform(await request.json())
        except (LookupError, ValueError, TypeError, SlackError) as error:
            raise web.HTTPBadRequest(text=str(error)) from None
        return web.json_response({"failure": ack.failure})

    async def _perform(self, act: Json) -> Ack:
        acting, user = self._acting, act["user"]
        match act["kind"]:
            case "command":
                return await acting.command(user, act["channel"], act["command"], act["text"])
            case "say":
                files = {name: base64.b64decode(data) for name, data in act.get("files", ())}
                forward = self._state.messages[act["forward"]] if act.get("forward") else None
                return await acting.say(
                    user, act["channel"], act["text"], act.get("thread_ts"), files=files, forward=forward
                )
            case "alert":
                return await acting.alert(act["channel"], EXAMPLE_ALERT)
            case "shortcut":
                return await acting.shortcut(user, self._state.messages[act["ts"]], act["callback_id"])
            case "click":
                surface = self._state.messages.get(act["surface"]) or self._state.find_view(act["surface"])
                if not surface:
                    raise LookupError("That is no longer there.")
                acting.fill(user, surface, act["values"])
                return await acting.click(user, surface, act["action_id"], act.get("value"), act["block_id"])
            case "submit":
                return await acting.submit(user, act["values"])
            case "close":
                return await acting.close_modal(user, everything=act["everything"])
            case "home":
                return await acting.open_home(user)
            case "delete":
                return await acting.delete(self._state.messages[act["ts"]])
        raise ValueError(f"Unknown kind of action: {act['kind']}")
