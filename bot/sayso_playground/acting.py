"""What people do, turned into the payloads that Slack would send."""

import html
import secrets
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from email.utils import parseaddr
from typing import Any

from sayso_playground.delivery import Ack, Delivery
from sayso_playground.errors import Json, SlackError
from sayso_playground.events import NOT_SENT, Events
from sayso_playground.faults import Call
from sayso_playground.forms import client_errors, match_inputs, state_values
from sayso_playground.markup import from_typed
from sayso_playground.methods.chat import reply
from sayso_playground.state import ResponseUrl, State, Trigger, dm_id, new_id
from sayso_playground.surfaces import Control, File, Message, View
from sayso_playground.workspace import APP_ID, BOT_USER, TEAM_ID, Channel, Person

RESPONSE_URL_SECONDS = 30 * 60
ALERTS = Person("U0ALERTS", "Alerts", is_bot=True)
EMAIL = Person("U0EMAIL", "Email", is_bot=True)


class Acting:
    def __init__(self, state: State, delivery: Delivery, events: Events, calls: list[Call]) -> None:
        self._state = state
        self._delivery = delivery
        self._calls = calls
        self._events = events

    async def command(self, user: str, channel: str, command: str, text: str) -> Ack:
        person, place = self._person(user), self._channel(user, channel)
        text = from_typed(text, self._state.workspace, labels=True)
        payload = {
            "command": command,
            "text": text,
            "user_id": user,
            "user_name": person.handle,
            "channel_id": place.id,
            "channel_name": "directmessage" if place.is_im else place.name,
            "team_id": TEAM_ID,
            "api_app_id": APP_ID,
            "is_enterprise_install": "false",
            "response_url": self._response_url(user, place.id),
            "trigger_id": self._trigger(user),
        }
        ack = await self._delivery.send("slash_commands", payload)
        if ack.ok and ack.body.get("response_type") == "in_channel":
            self._state.post(place.id, {"text": f"{command} {text}"}, user=user)
        if ack.ok and (ack.body.get("text") or ack.body.get("blocks")):
            self._apply(ack, lambda: reply(self._state, user, place.id, ack.body))
        return ack

    async def say(
        self,
        user: str,
        channel: str,
        text: str,
        thread_ts: str | None,
        copies: int = 1,
        files: Mapping[str, bytes] | None = None,
        forward: Message | None = None,
        through_app: bool = False,
    ) -> Ack:
        person, place = self._person(user), self._channel(user, channel)
        text = from_typed(text, self._state.workspace, labels=False)
        attached = tuple(
            File(new_id("F"), name, name, data, place.id, thread_ts) for name, data in (files or {}).items()
        )
        self._state.files.update({file.id: file for file in attached})
        message = self._state.post(
            place.id,
            {"text": text, "thread_ts": thread_ts},
            user=user,
            files=attached,
            attachments=[self._forwarded(forward)] if forward else [],
            through_app=through_app,
        )
        return await self._events.posted(person, place, message, copies)

    async def alert(self, channel: str, content: Json) -> Ack:
        app = self._state.workspace.people.setdefault(ALERTS.id, replace(ALERTS))
        place = self._channel(app.id, channel)
        message = self._state.post(place.id, content, user=app.id, attachments=content["attachments"])
        return await self._events.posted(app, place, message)

    async def email(self, channel: str, sender: str, subject: str, text: str) -> Ack:
        app = self._state.workspace.people.setdefault(EMAIL.id, replace(EMAIL))
        place, (name, address) = self._channel(app.id, channel), parseaddr(sender)
        page = f"<!DOCTYPE html>\n<html>\n<head></head>\n<body>{html.escape(text)}</body>\n</html>"
        fields = {"from": [{"name": name, "address": address}], "subject": subject, "plain_text": text}
        file = File(new_id("F"), subject, subject, page.encode(), place.id, email=fields)
        self._state.files[file.id] = file
        return await self._events.posted(
            app, place, self._state.post(place.id, {}, user=app.id, files=(file,))
        )

    def _forwarded(self, message: Message) -> Json:
        name_of, original = self._state.workspace.name_of, message.payload()
        blocks = [{"channel": message.channel, "ts": message.ts, "message": {"blocks": message.blocks}}]
        return {
            "is_share": True,
            "author_id": message.user,
            "author_name": name_of(message.user),
            "channel_id": message.channel,
            "channel_name": name_of(message.channel),
            **{key: original[key] for key in ("ts", "text", "files", "attachments") if key in original},
            **({"message_blocks": blocks} if message.blocks else {}),
        }

    async def edit(self, message: Message, text: str) -> Ack:
        edited = self._state.edit(message, {"text": from_typed(text, self._state.workspace, labels=False)})
        return await self._events.edited(self._channel(message.user, message.channel), message, edited)

    async def delete(self, message: Message, *, silently: bool = False) -> Ack:
        self._state.delete(message)
        if silently or message.only_for:
            return NOT_SENT
        return await self._events.deleted(self._channel(message.user, message.channel), message)

    async def shortcut(self, user: str, message: Message, callback_id: str) -> Ack:
        if message.only_for:
            raise LookupError("A message that only one person sees has no shortcuts.")
        context = self._message_context(user, message)
        payload = self._interaction("message_action", user) | {
            "callback_id": callback_id,
            "message_ts": message.ts,
            **{key: context[key] for key in ("channel", "message", "response_url")},
        }
        return await self._delivery.send("interactive", payload)

    async def open_home(self, user: str) -> Ack:
        event: Json = {"type": "app_home_opened", "user": self._person(user).id, "channel": dm_id(user)}
        if home := self._state.homes.get(user):
            event["view"] = self._state.view_payload(home)
        return await self._events.send(event | {"tab": "home", "event_ts": self._state.new_ts()})

    def fill(self, user: str, surface: Message | View, values: Mapping[str, Any]) -> None:
        self._state.entered[user, surface.id].update(match_inputs(surface, values))

    async def click(
        self, user: str, surface: Message | View, action_id: str, value: Any, block_id: str | None = None
    ) -> Ack:
        control = _find_control(surface, action_id, value, block_id)
        action = {"action_id": action_id, "block_id": control.block_id, "action_ts": self._state.new_ts()}
        if control.type != "button":
            self.fill(user, surface, {control.block_id: {action_id: value}})
        if control.block["type"] == "input" and not control.block.get("dispatch_action"):
            return NOT_SENT
        values = state_values(surface, self._state.entered[user, surface.id])
        chosen = control.element if control.type == "button" else values[control.block_id][action_id]
        payload = self._interaction("block_actions", user) | {"actions": [chosen | action]}
        if isinstance(surface, View):
            payload["container"] = {"type": "view", "view_id": surface.id}
            payload["view"] = self._state.view_payload(surface)
        else:
            payload |= self._message_context(user, surface) | {"state": {"values": values}}
        return await self._delivery.send("interactive", payload)

    async def submit(self, user: str, values: Mapping[str, Any]) -> Ack:
        view = self.top_modal(user)
        if not view.submit:
            raise LookupError(f"The modal {view.title!r} has no submit button.")
        self.fill(user, view, values)
        errors = client_errors(view, self._state.entered[user, view.id])
        self._state.show(replace(view, errors=errors))
        if errors:
            return replace(NOT_SENT, body={"errors": errors})
        payload = self._interaction("view_submission", user) | {"view": self._state.view_payload(view)}
        ack = await self._delivery.send("interactive", payload | {"response_urls": []})
        if ack.ok:
            self._apply(ack, lambda: self._answer_submission(view.id, ack.body))
        return ack

    async def close_modal(self, user: str, *, everything: bool = False) -> Ack:
        view = self.top_modal(user)
        cleared = everything or view.definition.get("clear_on_close", False)
        payload = {"view": self._state.view_payload(view), "is_cleared": cleared}
        del self._state.modals[user][0 if cleared else -1 :]
        self._state.changed()
        if not view.definition.get("notify_on_close"):
            return NOT_SENT
        return await self._delivery.send("interactive", self._interaction("view_closed", user) | payload)

    def top_modal(self, user: str) -> View:
        if not self._state.modals[user]:
            raise LookupError(f"{user} has no modal open.")
        return self._state.modals[user][-1]

    def _answer_submission(self, view_id: str, body: Json) -> None:
        state = self._state
        view = state.find_view(view_id)
        if not view:
            return
        match body.get("response_action"):
            case "errors":
                errors = body.get("errors") or {}
                inputs = {block["block_id"] for block in view.blocks if block["type"] == "input"}
                if not errors or not inputs.issuperset(errors):
                    raise SlackError("invalid_arguments", "errors must be keyed by the ids of input blocks")
                state.show(replace(view, errors=errors))
            case "update":
                state.show(state.build_view(view.user, body.get("view"), "modal", view))
            case "push":
                state.push_modal(view.user, body.get("view"))
            case "clear":
                state.modals[view.user].clear()
            case _:
                state.modals[view.user].remove(view)
        state.changed()

    def _apply(self, ack: Ack, effect: Callable[[], None]) -> None:
        """Slack cannot tell the bot that its acknowledgement was bad, so that goes in the log of calls."""
        call = Call("ack", ack.body)
        self._calls.append(call)
        try:
            effect()
            call.response = {"ok": True}
        except SlackError as error:
            call.error, call.detail = error.code, error.detail

    def _interaction(self, kind: str, user: str) -> Json:
        person = self._person(user)
        return {
            "type": kind,
            "api_app_id": APP_ID,
            "team": {"id": TEAM_ID, "domain": "example"},
            "user": {"id": user, "username": person.handle, "name": person.handle, "team_id": person.team_id},
            "enterprise": None,
            "is_enterprise_install": False,
            "trigger_id": self._trigger(user),
        }

    def _message_context(self, user: str, message: Message) -> Json:
        container = {
            "type": "message",
            "message_ts": message.ts,
            "channel_id": message.channel,
            "is_ephemeral": bool(message.only_for),
        }
        return {
            "container": container | ({"thread_ts": message.thread_ts} if message.thread_ts else {}),
            "channel": {"id": message.channel, "name": self._state.workspace.name_of(message.channel)},
            "response_url": self._response_url(user, message.channel, message),
            **({} if message.only_for else {"message": message.payload()}),
        }

    def _trigger(self, user: str) -> str:
        id = f"{self._state.new_ts()}.{secrets.token_hex(8)}"
        self._state.triggers[id] = Trigger(user, time.monotonic() + self._delivery.ack_timeout)
        return id

    def _response_url(self, user: str, channel: str, source: Message | None = None) -> str:
        key = secrets.token_hex(16)
        self._state.response_urls[key] = ResponseUrl(
            user, channel, source, time.monotonic() + RESPONSE_URL_SECONDS
        )
        return f"{self._state.url}respond/{key}"

    def _person(self, user: str) -> Person:
        if user not in self._state.workspace.people:
            raise LookupError(f"The workspace has nobody with the id {user}.")
        return self._state.workspace.people[user]

    def _channel(self, user: str, id: str) -> Channel:
        channel = self._state.find_channel(dm_id(user) if id in (user, BOT_USER) else id)
        if not channel:
            raise LookupError(f"The workspace has no channel with the id {id}.")
        return channel


def _find_control(surface: Message | View, action_id: str, value: Any, block_id: str | None) -> Control:
    found = [c for c in surface.controls if c.action_id == action_id and block_id in (None, c.block_id)]
    if value:
        wanted = {value} if isinstance(value, str) else set(value)
        found = [c for c in found if wanted <= ({c.value} if c.type == "button" else set(c.options))]
    if not found:
        there = [(control.action_id, control.value) for control in surface.controls]
        raise LookupError(f"Nothing to click for {action_id!r} with value {value!r}. There is: {there}")
    return found[0]
