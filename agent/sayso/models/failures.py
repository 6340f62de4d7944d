"""What a provider's failure means for the run, in words that are fit for a Slack thread."""

import json
import re
from collections.abc import Mapping

from sayso.base.retry_after import seconds_in
from sayso.models.conversation import ModelError
from sayso.models.wire import readable

_TOO_LONG = re.compile(
    r"prompt is too long|context[ _](length|window|size|limit)|input token count.{0,40}exceeds", re.IGNORECASE
)
_ROOM_FOR_REPLY = re.compile(r"max_(\w+_)?tokens|in the (completion|output)|output tokens", re.IGNORECASE)
_RATE_LIMIT = re.compile(r"rate[ _]limit|per (minute|day)", re.IGNORECASE)
_OUT_OF_CREDIT = re.compile(r"insufficient_quota|spend_limit_reached")
_LONGEST_DETAIL = 300

MISSING_CALLS = "it ended for tool calls, and held none"


def is_context_full(status: int, body: str) -> bool:
    """Whether the conversation itself is too long. Rate limits and `max_tokens` draw much the same words."""
    too_long = status in (400, 413, 422) and bool(_TOO_LONG.search(body))
    return too_long and not (_ROOM_FOR_REPLY.search(body) or _RATE_LIMIT.search(body))


def broken_off(body: str, key: str) -> ModelError:
    return ModelError(f"The model provider broke off its reply{_detail(body, key)}.", passing=True)


def explain(status: int, headers: Mapping[str, str], body: str, key: str) -> ModelError:
    # What a provider says about a key or a quota names the account, or part of the key, so it is left out.
    if status in (401, 403):
        return ModelError(
            f"The model provider refused the API key (HTTP {status}). "
            "An admin should check the key and its access to the model."
        )
    if status == 402 or _OUT_OF_CREDIT.search(body):
        return ModelError(f"The model provider's account is out of credit (HTTP {status}). Tell an admin.")
    passing = status in (408, 409, 429) or status >= 500
    passing = {"true": True, "false": False}.get(headers.get("x-should-retry", ""), passing)
    if status == 429:
        message = "The model provider's rate limit was reached (HTTP 429)."
    elif status == 413 and _RATE_LIMIT.search(body):  # Waiting cannot help: one request is over the limit.
        figures = "".join(f": {each}" for each in re.findall(r"Limit \d+, Requested \d+", body)[:1])
        message = (
            f"The request is larger than the model provider's rate limit allows (HTTP 413){figures}. "
            "An admin should lower model.max_tokens, or have the limit raised."
        )
    elif status == 404 or status < 400:
        message = (
            f"The model was not found (HTTP {status}){_detail(body, key)}. "
            "An admin should check model.name and model.base_url."
        )
    else:
        what = "failed" if status >= 500 else f"refused the request{' as too large' * (status == 413)}"
        message = f"The model provider {what} (HTTP {status}){_detail(body, key)}."
        if status < 500 and _ROOM_FOR_REPLY.search(body):
            message += " An admin should check model.max_tokens."
    retry_after = seconds_in(headers.get("retry-after")) if passing else None
    return ModelError(message, passing=passing, retry_after=retry_after)


def _detail(body: str, key: str) -> str:
    try:
        found = json.loads(body)
    except (ValueError, RecursionError):
        return ""
    if isinstance(found, list) and found:  # as Gemini wraps it
        found = found[0]
    for field in ("error", "message"):
        if isinstance(found, dict):
            found = found.get(field, found)
    if not isinstance(found, str) or not found.strip():
        return ""
    text = found.replace(key, "[key]") if key else found
    return ": " + " ".join(readable(text).split())[:_LONGEST_DETAIL].rstrip(".")
