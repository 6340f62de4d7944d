"""What a provider's failure means for the run, in words that are fit for a Slack thread."""

import json
import math
import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime

from sayso.models.conversation import ModelError
from sayso.models.wire import readable

_TOO_LONG = re.compile(
    r"prompt is too long|context[ _](length|window|size|limit)|input token count.{0,40}exceeds", re.IGNORECASE
)
_OUT_OF_CREDIT = re.compile(r"insufficient_quota|spend_limit_reached")
_LONGEST_DETAIL = 300


def is_context_full(status: int, body: str) -> bool:
    return status == 413 or (status in (400, 422) and bool(_TOO_LONG.search(body)))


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
    elif status == 404 or status < 400:
        message = (
            f"The model was not found (HTTP {status}){_detail(body, key)}. "
            "An admin should check model.name and model.base_url."
        )
    else:
        what = "failed" if status >= 500 else "refused the request"
        message = f"The model provider {what} (HTTP {status}){_detail(body, key)}."
    return ModelError(message, passing=passing, retry_after=_retry_after(headers) if passing else None)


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


def _retry_after(headers: Mapping[str, str]) -> float | None:
    value = headers.get("retry-after", "")
    try:
        seconds = float(value)
    except ValueError:
        try:
            seconds = parsedate_to_datetime(value).timestamp() - time.time()
        except (ValueError, OverflowError):
            return None
    return max(seconds, 0) if math.isfinite(seconds) else None
