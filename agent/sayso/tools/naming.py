"""Names for tools that a server or a document has named in its own way."""

import re
from collections.abc import Iterable

from sayso.tools.python.declaration import TOOL_NAME
from sayso.tools.targets import short_hash

_STEM = 55
"""What is left of 64 characters after `_` and eight of a hash."""


def tool_name(server: str, tool: str, servers: Iterable[str] = ()) -> str:
    """`<server>_<tool>`, with a hash if it had to be altered or could be another server's.

    It never depends on which other tools exist, so a rule cannot come to mean a different tool.
    """
    name = f"{server}_{tool}"
    shadowed = any(len(other) > len(server) and name.startswith(f"{other}_") for other in servers)
    if TOOL_NAME.fullmatch(name) and not shadowed:
        return name
    return f"{re.sub(r'[^A-Za-z0-9_-]', '_', name)[:_STEM]}_{short_hash(server, tool)[:8]}"


def could_name_a_tool_of(server: str, name: str) -> bool:
    return name.startswith(f"{server}_"[:_STEM])
