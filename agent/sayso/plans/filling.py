"""Where a reference may stand, and what may fill it without anyone having seen the value.

Any other call is asked about with its real value.
"""

import re
from collections.abc import Callable, Collection
from typing import Any

from sayso.base.canonical import leaves
from sayso.plans import references
from sayso.plans.references import Reference
from sayso.tools import roles
from sayso.tools.definition import ToolSpec

# No `..`, `//` or `/./`, and no such character at either end, where it could pair up with its neighbour.
_PLAIN_ID = re.compile(r"(?!.*(?:\.\.|//|/\./))[A-Za-z0-9_#](?:[A-Za-z0-9_.:/#-]*[A-Za-z0-9_-])?")
# No login before the host, and nothing that ends a link or a quotation in Markdown, HTML or Slack.
_HTTPS_ADDRESS = re.compile(r"https://[A-Za-z0-9.-]+(?::[0-9]+)?(?:[/?#][A-Za-z0-9_.~:/?#@!$&*+,;=%-]*)?")
_CLIMBS = re.compile(r"(?:^|[/\\])\.\.?(?:$|[/\\])|^[/\\]")
_IN_A_HOST = re.compile(rf"://[^\s/?#]*{references.OPEN}")


def has_misplaced_reference(tool: ToolSpec, arguments: dict[str, Any]) -> bool:
    """Whether a reference stands in code, or would choose a recipient or the host of a link."""
    return any(
        roles.is_code(tool, path, text) or roles.is_recipient(tool, path) or _IN_A_HOST.search(text)
        for path, text in leaves(arguments)
        if any(references.within(text))
    )


def fills_unseen(
    tool: ToolSpec,
    arguments: dict[str, Any],
    value_of: Callable[[Reference], Any],
    on_card: Callable[[], Collection[Any]],
) -> bool:
    """Whether an approval of these arguments also covers them once their references are filled.

    `value_of` gives None for a result that is still to come. `on_card` gives the values that the card showed.
    """
    if has_misplaced_reference(tool, arguments):
        return False
    return all(
        value is None or _is_harmless(value, text) or (not _CLIMBS.search(value) and value in on_card())
        for _, text in leaves(arguments)
        for value in map(value_of, references.within(text))
    )


def _is_harmless(value: str | int, text: str) -> bool:
    if isinstance(value, int) or _PLAIN_ID.fullmatch(value):
        return True
    # With no words around it, an address may be one that the tool fetches or posts to.
    return bool(_HTTPS_ADDRESS.fullmatch(value)) and len(text.split()) > 1
