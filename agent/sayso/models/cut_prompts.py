"""Noticing that a server has read only part of a prompt. Ollama cuts a long one, and reports no error."""

import re
from collections.abc import Sequence

from sayso.models.conversation import ModelError, Prompt, Reply, ToolResults, Turn, UserText

_WORD = re.compile(r"[^\W\d]+|\d{1,3}")
"""Each takes at least one token, in any vocabulary."""
_FEWEST_COUNTED = 250
"""A server that reports less than the system prompt alone is not counting all of its input."""
_MARGIN = 0.9


def check(prompt: Prompt, history: Sequence[Turn], reply: Reply) -> None:
    """Raises ModelError if the server counted fewer tokens than the prompt can have had."""
    read = reply.usage.input_tokens
    if read < _FEWEST_COUNTED:
        return
    least = _words(prompt.system, *(tool.description for tool in prompt.tools))
    # Chat templates drop the thinking before a person's latest message, so earlier counts are too high.
    spoke_at = max((at for at, turn in enumerate(history) if isinstance(turn, UserText)), default=0)
    for at, turn in enumerate(history):
        if isinstance(turn, ToolResults):
            least += _words(*(result.content for result in turn.results))
        elif isinstance(turn, UserText):
            least += _words(turn.text)
        elif at > spoke_at and turn.model == reply.model:
            least = max(least, turn.usage.input_tokens)
    if read < _MARGIN * least:
        raise ModelError(
            f"The server cut the prompt without saying so: it read {read:,} tokens of at least {least:,}. "
            "An admin should give the model a larger context (for Ollama, set OLLAMA_CONTEXT_LENGTH)."
        )


def _words(*texts: str) -> int:
    return sum(len(_WORD.findall(text)) for text in texts)
