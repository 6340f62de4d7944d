"""The check of the model: a short run's two requests, with the real tools. None of those tools is run."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from sayso.base.canonical import encode
from sayso.base.wording import count
from sayso.config import Settings
from sayso.models.conversation import (
    Model,
    ModelError,
    Prompt,
    Reply,
    Stop,
    ToolDefinition,
    ToolResult,
    ToolResults,
)
from sayso.models.providers import connect
from sayso.service.doctor import opening_in_long_thread, widest_prompt
from sayso.tools.definition import ToolSpec
from sayso_cli.doctor.results import Result, failed, passed, warned

MODEL_SECONDS = 120.0

_PING = ToolDefinition(
    name="ping", description="Shows that tool calls work.", parameters={"type": "object", "properties": {}}
)
_TASK = "Call ping once, and no other tool. Then say OK."
_RESULT_TOKENS = 4000
_RESULT = encode({"ok": True, "result": "the red dog ran " * (_RESULT_TOKENS // 4)})
"""About as large as a result that a model is shown can be. Each word is a token in every vocabulary."""
_SMALLEST_PROMPT_TOKENS = 250
"""A server that reports less than the system prompt alone is not counting all of its input."""
_MORE_CONTEXT = (
    "Give the model a larger context (for Ollama, set OLLAMA_CONTEXT_LENGTH), or lower limits.listed_tools."
)


def check(settings: Settings, load_tools: Callable[[], list[ToolSpec]]) -> Iterator[Result]:
    if not (chosen := settings.config.model):
        yield passed("sayso.toml has no [model], so tasks in words are refused.")
        return
    impatient = chosen.model_copy(update={"timeout": min(chosen.timeout, MODEL_SECONDS)})
    model = connect(replace(settings, config=settings.config.model_copy(update={"model": impatient})))
    assert model
    # In a worker's order. Loading plugins exports .env, whose ANTHROPIC_BASE_URL the SDK would then follow.
    real = widest_prompt(settings, load_tools())
    prompt = Prompt(
        system=real.system, tools=(*(each for each in real.tools if each.name != _PING.name), _PING)
    )
    try:
        yield from _round_trip(model, chosen.name, prompt)
    except ModelError as error:
        yield failed(f"{error} Check [model] in sayso.toml, and that this host can reach the provider.")


def _round_trip(model: Model, name: str, prompt: Prompt) -> Iterator[Result]:
    opening = opening_in_long_thread(_TASK)
    first = model.reply(prompt, opening)
    if first.stop == Stop.CONTEXT_FULL:
        yield failed(
            f"A long thread, the instructions and the tools do not fit the context of {name}. {_MORE_CONTEXT}"
        )
        return
    yield passed(f"{name} takes a run's opening, with {count(len(prompt.tools) - 1, 'tool', zero='no')}.")
    if first.stop == Stop.CUT_OFF:
        yield failed("Its reply was cut off. Raise model.max_tokens, or give the model a larger context.")
    elif first.stop != Stop.CALLS:
        yield warned("It called no tool when asked. Check that tool calling is on.")
    else:
        yield _judge(first, model.reply(prompt, [*opening, first, _results(first)]))


def _results(reply: Reply) -> ToolResults:
    first, *others = reply.calls
    unasked = (ToolResult(id=call.id, content="Not run: this is a test.", is_error=True) for call in others)
    return ToolResults(results=(ToolResult(id=first.id, content=_RESULT), *unasked))


def _judge(first: Reply, second: Reply) -> Result:
    if second.stop == Stop.CONTEXT_FULL:
        return failed(f"One large tool result fills its context. {_MORE_CONTEXT}")
    before, after = first.usage.input_tokens, second.usage.input_tokens
    if before >= _SMALLEST_PROMPT_TOKENS and after - before < 0.9 * _RESULT_TOKENS:
        return failed(
            f"The server cuts long prompts without saying so: it read {after:,} tokens of about "
            f"{before + _RESULT_TOKENS:,}. {_MORE_CONTEXT}"
        )
    return passed("It calls a tool, and takes a large result.")
