"""Reading `do NAME key=value ...` as people type it in Slack."""

import re

from sayso_bot.slack.markup import as_typed, was_linked_by_slack

_COMMAND = re.compile(r"(`?)do\s+`?([\w-]+)`?[.:,]?(?!\S(?<!`))(.*)\1", re.IGNORECASE | re.DOTALL)
_MENTION = r"<(?:[@#]|!subteam\^)(\w+)(?:\|[^<>]*)?>"
_LABELLED_LINK = re.compile(r"<(\w+:[^<>|]+)\|([^<>]*)>")
_KEY = r"[\w.-]{1,64}"
_INPUT = re.compile(
    rf"""\s*(?P<key>{_KEY})\s*= (?:\s+(?!\s|{_KEY}\s*=))?
    (?: ["“”„«](?P<double>.*?)["“”»]
      | ['‘’‚](?P<single>.*?)['‘’]
      | `(?P<code>.*?)`
      | (?P<json>\[.*?\] | \{{.*?\}})
      | (?!["“”„«'‘’‚`]) (?P<bare>(?: (?!,\s+{_KEY}\s*=) (?:,\s+|\S) )*+)
    )(?: \s*,(?=\s*{_KEY}\s*=) | (?!\S) )""",
    re.VERBOSE | re.DOTALL,
)
_NEXT_INPUT = {
    "double": re.compile(rf"""\s{_KEY}\s*=\s*["“„«]"""),
    "single": re.compile(rf"""\s{_KEY}\s*=\s*['‘‚]"""),
}
"""Inside such quotes, this shows that they were not closed, and have swallowed the inputs after them."""


class Unreadable(Exception):
    """What is wrong with the words, addressed to whoever typed them."""


def split_command(text: str, bot_user: str) -> tuple[str, str] | None:
    """From a message as Slack sends it: the word after `do`, and the rest as it is meant."""
    match = _COMMAND.fullmatch(_as_meant(text, bot_user))
    return (match[2], match[3].strip()) if match else None


def read_inputs(text: str) -> dict[str, str]:
    """Raises Unreadable."""
    inputs: dict[str, str] = {}
    position = 0
    while position < len(text):
        if not (match := _INPUT.match(text, position)):
            raise Unreadable(
                f"Sayso cannot read “{text[position:].strip()[:60]}”. Write each input as `key=value`, "
                "with quotes around a value that has spaces."
            )
        if any(pattern.search(match[quotes] or "") for quotes, pattern in _NEXT_INPUT.items()):
            raise Unreadable(
                f"The value of `{match['key']}` runs on into another input. End it with a quote and a space, "
                "or put it in backticks."
            )
        if match["key"] in inputs:
            raise Unreadable(f"`{match['key']}` is given twice.")
        inputs[match["key"]], position = match[match.lastgroup or ""], match.end()
    return inputs


def _as_meant(text: str, bot_user: str) -> str:
    """A mention is its id, mentions side by side are a list, and a link is its address."""

    def ids(mentions: re.Match[str]) -> str:
        return ",".join(re.findall(_MENTION, mentions[0]))

    def address(link: re.Match[str]) -> str:
        return link[0] if was_linked_by_slack(link[1], link[2]) else f"<{link[1]}>"

    other = f"(?!<@{bot_user}[|>]){_MENTION}"
    text = re.sub(rf"{other}(?:[\s,]+{other})*", ids, text)
    return as_typed(_LABELLED_LINK.sub(address, text), bot_user)
