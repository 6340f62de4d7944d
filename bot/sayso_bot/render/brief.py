"""Short forms of tools, arguments and lists, for where a call is only referred to. Never for approving."""

from collections.abc import Iterable, Mapping, Sequence

from sayso.base.canonical import encode
from sayso.rich_text.blocks import shorten

Arguments = Mapping[str, object]


def tool_in_words(tool: str) -> str:
    """For example "Send email"."""
    words = tool.replace("_", " ")
    return words[:1].upper() + words[1:]


def first_few(names: Sequence[str], most: int) -> str:
    """For example "Ann, Bob and 3 more"."""
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if names[most:] else "")


def what_differs(arguments: Arguments, others: Iterable[Arguments]) -> Arguments:
    """The arguments, less those that all the other calls share, unless that leaves none."""
    among = list(others)
    differing = {
        name: value
        for name, value in arguments.items()
        if any(name not in other or other[name] != value for other in among)
    }
    return differing or arguments


def summary(arguments: Arguments) -> str:
    """Enough to tell one call from another. The audit log has the rest."""
    values = {name: value if isinstance(value, str) else encode(value) for name, value in arguments.items()}
    briefest_first = sorted(values.items(), key=lambda pair: len(pair[1]) > 40)
    return _start_of(", ".join(f"{name}: {_start_of(value, 40)}" for name, value in briefest_first), 160)


def _start_of(value: str, most: int) -> str:
    """Cut between words, unless that would lose most of what there is room for."""
    flat = " ".join(value.split())
    if len(flat) > most and (gap := flat.rfind(" ", most // 2, most)) > 0:
        flat = f"{flat[:gap]}…"
    return shorten(flat, most)
