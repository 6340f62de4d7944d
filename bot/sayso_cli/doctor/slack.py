"""The checks of Slack. They only read, so nobody in the workspace sees anything."""

from collections.abc import Iterator
from http.client import HTTPException
from typing import Any

from slack_sdk import WebClient
from slack_sdk.errors import SlackApiError
from slack_sdk.http_retry.builtin_handlers import RateLimitErrorRetryHandler

from sayso.base.wording import count
from sayso.config import Config, ConfigError, Settings
from sayso.config.values import REQUESTER, USER_GROUP_ID, USER_ID
from sayso.policy.rules import Policy
from sayso_bot.slack.api import api_url, proxy_for, require_token
from sayso_bot.slack.manifest import OPTIONAL_SCOPES, SCOPES
from sayso_cli.doctor.results import Result, failed, passed, warned

TIMEOUT_SECONDS = 10
MOST_NAMED = 5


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
        yield from _Workspace(client, settings.config).check()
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


class _Workspace:
    def __init__(self, client: WebClient, config: Config) -> None:
        self._client = client
        self._config = config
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
        yield from self._check_people()
        yield from self._check_groups()
        yield from self._check_approvals()

    def _check_scopes(self, headers: dict[str, str]) -> Result:
        self._scopes = {scope.strip() for scope in headers.get("x-oauth-scopes", "").split(",")}
        if missing := sorted(set(SCOPES) - self._scopes - OPTIONAL_SCOPES.keys()):
            return failed(
                f"The app lacks {', '.join(missing)}. Add them under OAuth & Permissions, and reinstall it."
            )
        if missing := sorted(OPTIONAL_SCOPES.keys() - self._scopes):
            lost = " or ".join(dict.fromkeys(OPTIONAL_SCOPES[scope] for scope in missing))
            return warned(
                f"The app lacks {', '.join(missing)}, so it cannot {lost}. "
                "Add what is missing in the app's settings, and reinstall it."
            )
        return passed("The app has every scope that it needs.")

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
        for id in sorted(self._config.named_ids(USER_GROUP_ID)):
            try:
                self._groups[id] = self._client.usergroups_users_list(usergroup=id)["users"]
                yield passed(f"The user group {id} has {count(len(self._groups[id]), 'member', zero='no')}.")
            except SlackApiError as error:
                advice = "Correct its id; user groups need a paid plan."
                yield failed(f"{id}, in {self._key_of(id)}, cannot be read ({_code(error)}). {advice}")

    def _check_approvals(self) -> Iterator[Result]:
        policy = Policy(self._config)
        readers: dict[str, set[str]] = {}
        requirements = [policy.default_requirement, *(rule.requirement for rule in policy.rules)]
        for needed in filter(None, requirements):
            for role in needed.all_roles:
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
            names = ", ".join(self._names.get(each, each) for each in outside[:MOST_NAMED])
            more = f" and {len(outside) - MOST_NAMED} more" if len(outside) > MOST_NAMED else ""
            # Full members can open a public channel without joining it.
            verdict = failed if channel.get("is_private") else warned
            return verdict(f"Approvers who are not in {name}: {names}{more}. Invite them.")
        return passed(f"The bot can post in {name}, and its approvers are there.")

    def _approvers(self, entries: tuple[str, ...]) -> set[str]:
        people = {member for id in self._config.ids_in(entries) for member in self._groups.get(id, [id])}
        return set(filter(USER_ID.fullmatch, people)) - self._absent

    def _key_of(self, id: str) -> str:
        return next(key for key, entries in self._config.people_lists() if id in entries)


def _code(error: SlackApiError) -> str:
    answer = getattr(error.response, "data", None)
    return str(answer.get("error")) if isinstance(answer, dict) else "the answer was not Slack's"
