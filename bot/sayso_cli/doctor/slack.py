"""The checks of Slack. They only read, so nobody in the workspace sees anything."""

from collections.abc import Iterator, Sequence
from http.client import HTTPException
from typing import Any

from slack_sdk import WebClient
from slack_sdk.errors import SlackApiError
from slack_sdk.http_retry.builtin_handlers import RateLimitErrorRetryHandler

from sayso.base.canonical import encode
from sayso.base.wording import count
from sayso.config import ConfigError, Settings
from sayso.config.values import REQUESTER, USER_GROUP_ID, USER_ID
from sayso.policy.rules import Policy
from sayso.rich_text.blocks import Rendered
from sayso_bot.render.brief import first_few
from sayso_bot.slack.api import api_url, proxy_for, require_token
from sayso_bot.slack.manifest import EMAILS, EVENTS, OPTIONAL_EVENTS, OPTIONAL_SCOPES, SCOPES
from sayso_cli.doctor.results import Result, Status, failed, passed, warned
from sayso_cli.doctor.samples import SAMPLES, Drawn

TIMEOUT_SECONDS = 10
MOST_NAMED = 5
_INVALID = ("invalid_blocks", "invalid_message", "invalid_view", "invalid_arguments")


def check(settings: Settings) -> Iterator[Result]:
    client = WebClient(
        base_url=api_url(settings),
        timeout=TIMEOUT_SECONDS,
        retry_handlers=[RateLimitErrorRetryHandler(max_retry_count=2)],
    )
    client.proxy = proxy_for(client.base_url)
    try:
        yield from _transport(settings, client)
        client.token = require_token(settings, "SLACK_BOT_TOKEN")
        yield from _Workspace(client, settings).check()
        yield from _check_samples(client)
    except (OSError, HTTPException) as error:
        cause = getattr(error, "reason", error)
        yield failed(f"{client.base_url} cannot be reached: {cause}. Check the network and SLACK_API_URL.")


def _transport(settings: Settings, client: WebClient) -> Iterator[Result]:
    if settings.get("SLACK_APP_TOKEN"):
        try:
            # This returns an address. Not connecting to it takes no event away from a running bot.
            client.apps_connections_open(app_token=require_token(settings, "SLACK_APP_TOKEN"))
            yield passed("SLACK_APP_TOKEN can open a Socket Mode connection.")
        except SlackApiError as error:
            yield failed(
                f"SLACK_APP_TOKEN was refused ({_code(error)}). Under Basic Information, make an "
                "app-level token (xapp-…) with the scope connections:write."
            )
    elif settings.get("SLACK_SIGNING_SECRET"):
        yield passed("SLACK_SIGNING_SECRET is set. Only a request from Slack can show that it is right.")
    else:
        yield failed(
            "Slack has no way to reach the bot. "
            "Set SLACK_APP_TOKEN for Socket Mode, or SLACK_SIGNING_SECRET for HTTP."
        )


def _check_samples(client: WebClient) -> Iterator[Result]:
    """`blocks.validate` judges a message or a view as Slack would, and shows it to nobody."""
    all_valid = True
    for name, draw in SAMPLES.items():
        drawn = draw()
        try:
            for each in drawn if isinstance(drawn, Sequence) else [drawn]:
                client.api_call("blocks.validate", params=_to_validate(each))
        except SlackApiError as error:
            if _code(error) not in _INVALID:
                yield warned(f"Slack would not check the cards ({_code(error)}). Try `sayso doctor --cards`.")
                return
            all_valid = False
            yield failed(f"Slack would refuse {name}: {_problems(error)}. Report this as a fault in Sayso.")
    if all_valid:
        yield passed(f"Slack accepts every kind of message, window and Home view ({len(SAMPLES)}).")


def _to_validate(drawn: Drawn) -> dict[str, str]:
    if isinstance(drawn, Rendered):
        return {"message": encode({"text": drawn.text, "blocks": drawn.blocks})}
    return {"view": encode(drawn)}


def _problems(error: SlackApiError) -> str:
    problems = error.response.get("errors") or []
    said = (f"{each.get('message')} (at {each.get('pointer') or '/'})" for each in problems[:MOST_NAMED])
    return "; ".join(said) or _code(error)


class _Workspace:
    def __init__(self, client: WebClient, settings: Settings) -> None:
        self._client = client
        self._config = settings.config
        self._config_token = settings.get("SLACK_CONFIG_TOKEN")
        self._scopes: set[str] = set()
        self._names: dict[str, str] = {}
        self._absent: set[str] = set()
        self._groups: dict[str, list[str]] = {}

    def check(self) -> Iterator[Result]:
        try:
            identity = self._client.auth_test()
        except SlackApiError as error:
            raise ConfigError(
                f"SLACK_BOT_TOKEN was refused ({_code(error)}). "
                "Copy the Bot User OAuth Token (xoxb-…) from OAuth & Permissions."
            ) from None
        if not identity.get("bot_id"):
            raise ConfigError("SLACK_BOT_TOKEN is a person's token. Use the Bot User OAuth Token (xoxb-…).")
        yield passed(f"SLACK_BOT_TOKEN is that of @{identity['user']} in {identity['team']}.")
        yield self._check_scopes({name.lower(): value for name, value in identity.headers.items()})
        yield self._check_events(identity["bot_id"])
        yield from self._check_people()
        yield from self._check_groups()
        yield from self._check_approvals()

    def _check_scopes(self, headers: dict[str, str]) -> Result:
        self._scopes = {scope.strip() for scope in headers.get("x-oauth-scopes", "").split(",")}
        if missing := sorted(set(SCOPES) - self._scopes - OPTIONAL_SCOPES.keys()):
            return failed(
                f"The app lacks {', '.join(missing)}. Add them under OAuth & Permissions, and reinstall it."
            )
        if EMAILS not in self._scopes and any(rule.approvers_from for rule in self._config.rules):
            return failed(
                f"The app lacks {EMAILS}, so approvers_from finds nobody by email. "
                "Add it under OAuth & Permissions, and reinstall the app."
            )
        if missing := sorted(OPTIONAL_SCOPES.keys() - self._scopes):
            lost = " or ".join(dict.fromkeys(OPTIONAL_SCOPES[scope] for scope in missing))
            return warned(
                f"The app lacks {', '.join(missing)}, so it cannot {lost}. "
                "Add what is missing in the app's settings, and reinstall it."
            )
        return passed("The app has every scope that it needs.")

    def _check_events(self, bot_id: str) -> Result:
        """Slack shows an app's events only to a configuration token."""
        if not self._config_token:
            return Result(
                Status.SKIP, "To check the app's events too, set SLACK_CONFIG_TOKEN for this command."
            )
        try:
            app_id = self._client.bots_info(bot=bot_id)["bot"]["app_id"]
            manifest = self._client.apps_manifest_export(app_id=app_id, token=self._config_token)["manifest"]
        except SlackApiError as error:
            return warned(
                f"The app's events cannot be read ({_code(error)}). SLACK_CONFIG_TOKEN lasts 12 hours: "
                "generate another at https://api.slack.com/apps."
            )
        events = manifest.get("settings", {}).get("event_subscriptions", {}).get("bot_events", [])
        if missing := [event for event in EVENTS if event not in events]:
            verdict = warned if set(missing) <= OPTIONAL_EVENTS else failed
            return verdict(f"The app is not sent {', '.join(missing)}. Add them under Event Subscriptions.")
        return passed("The app is sent every event that it needs.")

    def _check_people(self) -> Iterator[Result]:
        named = sorted(self._config.named_ids(USER_ID))
        for id in named:
            try:
                user = self._client.users_info(user=id)["user"]
            except SlackApiError as error:
                self._absent.add(id)
                advice = "Copy the member id from the person's profile."
                yield failed(f"{id}, in {self._key_of(id)}, was not found ({_code(error)}). {advice}")
                continue
            self._names[id] = f"{user.get('real_name') or user.get('name')} ({id})"
            if user.get("deleted"):
                self._absent.add(id)
                yield failed(f"{self._names[id]} is deactivated. Remove them from {self._key_of(id)}.")
            elif user.get("is_restricted") or user.get("is_ultra_restricted") or user.get("is_bot"):
                advice = f"Remove them from {self._key_of(id)} unless that is meant."
                yield warned(f"{self._names[id]} is a guest or a bot, and is trusted by name. {advice}")
        if named and not self._absent:
            yield passed(f"Everyone named in sayso.toml exists ({len(named)}).")
        if not self._config.admins:
            yield warned("Nobody can read the whole audit log in Slack. Put your member id in admins.")

    def _check_groups(self) -> Iterator[Result]:
        listed = None
        for id in sorted(self._config.named_ids(USER_GROUP_ID)):
            try:
                if listed is None:
                    groups = self._client.usergroups_list(include_users=True)["usergroups"]
                    listed = {group["id"]: group.get("users") for group in groups}
                self._groups[id] = listed.get(id) or self._client.usergroups_users_list(usergroup=id)["users"]
                yield passed(f"The user group {id} has {count(len(self._groups[id]), 'member', zero='no')}.")
            except SlackApiError as error:
                advice = "Correct its id; user groups need a paid plan."
                yield failed(f"{id}, in {self._key_of(id)}, cannot be read ({_code(error)}). {advice}")

    def _check_approvals(self) -> Iterator[Result]:
        policy = Policy(self._config)
        readers: dict[str, set[str]] = {}
        requirements = [policy.default_requirement, *(rule.requirement for rule in policy.rules)]
        for needed in filter(None, requirements):
            for role in needed.all_roles if needed.approvers else ():
                people = self._approvers(role.approvers)
                if len(people) + (REQUESTER in role.approvers) < role.quorum:
                    yield failed(
                        f"The rule “{needed.rule}” has a quorum of {role.quorum}, and "
                        f"{count(len(people), 'approver', zero='no')} in Slack. Name more approvers."
                    )
            if needed.channel:
                readers.setdefault(needed.channel, set()).update(
                    self._approvers((*needed.approvers, *needed.escalate_to))
                )
        posts = self._config.slack_post
        if posts and posts.token_env == "SLACK_BOT_TOKEN":
            readers = {channel: set[str]() for channel in posts.channels} | readers
        for channel, people in readers.items():
            try:
                yield self._check_channel(channel, people)
            except SlackApiError as error:
                advice = "Correct its id or, if it is private, invite the bot there."
                yield failed(f"The channel {channel} cannot be read ({_code(error)}). {advice}")

    def _check_channel(self, id: str, approvers: set[str]) -> Result:
        channel: dict[str, Any] = self._client.conversations_info(channel=id)["channel"]
        name = f"#{channel['name']} ({id})" if "name" in channel else id
        if channel.get("is_archived"):
            return failed(f"{name} is archived. Bring it back, or choose another channel.")
        if not (channel.get("is_member") or channel.get("is_im") or "chat:write.public" in self._scopes):
            return failed(f"The bot cannot post in {name}. Type /invite @Sayso there.")
        if not approvers:
            return passed(f"The bot can post in {name}.")
        if channel.get("is_ext_shared") or channel.get("is_pending_ext_shared"):
            return failed(f"Another organisation can read {name}. Choose another channel for cards.")
        pages = self._client.conversations_members(channel=id, limit=999)
        if outside := sorted(approvers - {member for page in pages for member in page["members"]}):
            names = first_few([self._names.get(each, each) for each in outside], MOST_NAMED)
            # Full members can open a public channel without joining it.
            verdict = failed if channel.get("is_private") else warned
            return verdict(f"Approvers who are not in {name}: {names}. Invite them.")
        return passed(f"The bot can post in {name}, and its approvers are there.")

    def _approvers(self, entries: tuple[str, ...]) -> set[str]:
        people = {member for id in self._config.ids_in(entries) for member in self._groups.get(id, [id])}
        return set(filter(USER_ID.fullmatch, people)) - self._absent

    def _key_of(self, id: str) -> str:
        return next(key for key, entries in self._config.people_lists() if id in entries)


def _code(error: SlackApiError) -> str:
    answer = getattr(error.response, "data", None)
    return str(answer.get("error")) if isinstance(answer, dict) else "the answer was not Slack's"
