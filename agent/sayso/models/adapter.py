"""The steps that all adapters share: write a request, send it once, read the reply or explain the failure."""

import asyncio
import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from typing import ClassVar

import httpx2

from sayso.base import background
from sayso.config.schema import ModelConfig
from sayso.config.units import describe_duration
from sayso.models import cut_prompts, failures, streams
from sayso.models.conversation import Cancelling, ModelError, Prompt, Reply, Stop, Turn
from sayso.models.history import addressed_to
from sayso.models.wire import Json, encode, readable, storable

_CONNECT_SECONDS = 10
_LONG_REPLY_TOKENS = 21_333
"""Past this, Anthropic's SDK expects a reply to take ten minutes, which an idle connection may not last."""
_STATUSES = {
    "rate_limit_exceeded": 429,
    "rate_limit_error": 429,
    "server_error": 500,
    "api_error": 500,
    "timeout_error": 504,
    "overloaded_error": 529,
}
_THINKING = re.compile(
    r"""\s* <(think|thinking|thought)> .*? (</\1>|\Z) \s*  # Left unclosed if the reply was cut off.
    | \s* \[THINK\] .*? (\[/THINK\]|\Z) \s*
    | (?!.*<think>) .*? ^</think> \s*  # The template has written the opening tag.
    """,
    re.DOTALL | re.MULTILINE | re.VERBOSE,
)


class Adapter(ABC):
    """Holds nothing about a conversation, so threads can share one.

    Bodies pass through an SDK's `post` as bytes. Its typed methods walk the whole history on every
    call, and rebuild the blocks that have to go back untouched.
    """

    sdk_error: ClassVar[type[Exception]]

    def __init__(self, config: ModelConfig, key: str, headers: dict[str, str]) -> None:
        self._config = config
        self._key = key
        self._headers = headers
        self._is_long = config.max_tokens > _LONG_REPLY_TOKENS
        self._timeout = httpx2.Timeout(None, connect=_CONNECT_SECONDS)

    @abstractmethod
    def _write(self, prompt: Prompt, history: Sequence[Turn]) -> Json: ...

    @abstractmethod
    async def _post(self, body: bytes) -> httpx2.Response: ...

    @abstractmethod
    def _assemble(self, events: Iterable[Json]) -> Json | None: ...

    @abstractmethod
    def _read(self, response: Json, history: Sequence[Turn]) -> Reply: ...

    def reply(self, prompt: Prompt, history: Sequence[Turn], cancelling: Cancelling = nullcontext) -> Reply:
        provider = self._config.provider
        turns = list(addressed_to(provider, history, vision=self._config.sees_pictures))
        request = encode(self._write(prompt, turns))
        # HTTP's own timeouts start again with every byte, so they cannot bound a reply that trickles.
        posting = background.submit(asyncio.wait_for(self._post(request), self._config.timeout))
        try:
            with cancelling(posting.cancel):
                answer = posting.result()
        except TimeoutError:
            waited = describe_duration(self._config.timeout)
            raise ModelError(f"The model did not answer within {waited}.", passing=True) from None
        except self.sdk_error as error:
            if response := getattr(error, "response", None):
                return self._failed(response.status_code, response.headers, response.text)
            raise ModelError("The model provider could not be reached.", passing=True) from None
        try:
            document = self._document(answer)
            if error_object := document.get("error"):
                return self._failed(_status_of(error_object), httpx2.Headers(), json.dumps(error_object))
            reply = self._read(document, history)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise ModelError(
                f"The model provider's answer is not in the {provider} format. "
                "An admin should check model.provider and model.base_url."
            ) from None
        reply = reply.model_copy(
            update={
                "provider": provider,
                "model": self._config.name,
                "stop": self._believed_stop(reply),
                "text": readable(_without_thinking(reply.text)),
                "hosted_scripts": storable(reply.hosted_scripts),
                "raw": storable(reply.raw),
            }
        )
        if provider == "openai-compatible":
            cut_prompts.check(prompt, turns, reply)
        return reply

    def _document(self, answer: httpx2.Response) -> Json:
        """A gateway may answer in one piece although it was asked to stream."""
        if not answer.headers.get("content-type", "").startswith("text/event-stream"):
            whole: Json = json.loads(answer.content.decode(errors="replace"))
            return whole
        if assembled := self._assemble(streams.events_in(answer)):
            return assembled
        raise failures.broken_off('"the stream ended early"', self._key)

    def _believed_stop(self, reply: Reply) -> Stop:
        """A server may report a reply as complete although it stopped at the limit, as llama.cpp's can."""
        at_limit = reply.usage.output_tokens == self._config.max_tokens
        return Stop.CUT_OFF if at_limit and reply.stop in (Stop.CALLS, Stop.FINISHED) else reply.stop

    def _failed(self, status: int, headers: httpx2.Headers, body: str) -> Reply:
        if failures.is_context_full(status, body):
            return Reply(stop=Stop.CONTEXT_FULL, provider=self._config.provider)
        raise failures.explain(status, headers, body, self._key) from None

    def _broken_off(self, error: object) -> Reply:
        """For a reply that came with HTTP 200, and failed on the way or ended for no known reason."""
        if failures.is_context_full(400, body := json.dumps(error)):
            return Reply(stop=Stop.CONTEXT_FULL)
        raise failures.broken_off(body, self._key)


def output_tokens(usage: Json, input_field: str, output_field: str) -> int:
    """Gemini and xAI count thinking only in the total."""
    beyond_input: int = (usage.get("total_tokens") or 0) - (usage.get(input_field) or 0)
    return max(usage.get(output_field) or 0, beyond_input)


def _without_thinking(text: str) -> str:
    """A server with no reasoning parser leaves the model's thinking at the start of its text."""
    may_have_some = text.lstrip().startswith(("<", "[")) or "</think>" in text  # The pattern is far slower.
    thinking = may_have_some and _THINKING.match(text)
    return text[thinking.end() :] if thinking else text


def _status_of(error: object) -> int:
    """The status that fits an error sent with HTTP 200, as gateways and failed Responses send them."""
    code = error.get("code") or error.get("type") if isinstance(error, dict) else None
    if isinstance(code, int) and 400 <= code < 600:
        return code
    return _STATUSES.get(str(code), 400)
