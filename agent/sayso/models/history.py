"""Preparing a stored history for the provider that is configured now."""

from collections.abc import Iterator, Sequence

from sayso.models.calls import portable_id
from sayso.models.conversation import Reply, ToolResults, Turn, UserText

NOTHING = "(empty)"
"""Stands in for a message with no content, which providers refuse."""
DIVIDER = "\n\n---\n\n"


def addressed_to(provider: str, history: Sequence[Turn], *, vision: bool) -> Iterator[Turn]:
    """The same turns. A reply whose `raw` is None here has to be rebuilt from its text and calls."""
    foreign = False
    for turn in history:
        match turn:
            case UserText() if turn.pictures and not vision:  # It was turned off while the run waited.
                yield UserText(text=f"(You cannot see the pictures that were here.)\n{turn.text}")
            case UserText() if not turn.text.strip():
                yield turn.model_copy(update={"text": NOTHING})
            case Reply():
                foreign = turn.provider != provider or turn.raw is None
                yield _neutral(turn) if foreign else turn
            case ToolResults() if foreign:
                results = (
                    result.model_copy(update={"id": portable_id(result.id)}) for result in turn.results
                )
                yield ToolResults(results=tuple(results))
            case _:
                yield turn


def alternating(history: Sequence[Turn]) -> list[Turn]:
    """Merge neighbouring user turns. Gemma's and Mistral's templates refuse two in a row."""
    turns: list[Turn] = []
    for turn in history:
        if isinstance(turn, UserText) and turns and isinstance(last := turns[-1], UserText):
            turns[-1] = UserText(text=last.text + DIVIDER + turn.text, pictures=last.pictures + turn.pictures)
        else:
            turns.append(turn)
    return turns


def _neutral(reply: Reply) -> Reply:
    calls = tuple(call.model_copy(update={"id": portable_id(call.id)}) for call in reply.calls)
    text = reply.text if reply.text.strip() else ""
    return Reply(stop=reply.stop, text=text if text or calls else NOTHING, calls=calls)
