"""What a short message in a run's thread seems to mean, by its words alone. No model reads it first."""

import re

_STOP = r"stop|cancel|abort|halt"
_PADDING = (
    r"please|pls|plz|wait|no|nope|oh|oops|hey|ok|okay|sorry|actually|just|sayso|now|right|immediately|thanks"
    r"|it|that|this|them|all|everything|the|run|task|job|list|script|sending|running|can you|could you"
)
_ONLY_STOP = re.compile(rf"((?:{_PADDING}) )*(?:{_STOP})( (?:{_PADDING}|{_STOP}))*")
_MAY_STOP = re.compile(
    rf"\b({_STOP}|stopp\w*|wait|pause|hold (on|off|up|it)|hang on|never ?mind|nvm|kill|don't|dont|do not"
    r"|whoa|oops|mistake|wrong|(forget|scrap|scratch) (it|that))\b|^no+( no+)*$"
)
_STOP_SIGNS = re.compile("🛑|✋|⛔|:(octagonal_sign|raised_hand|hand|no_entry):")
_CHANGE = (
    r"leave|skip|exclude|remove|drop|omit|change|replace|swap|use|add|include|make|fix|reword|rewrite|only"
)
_CORRECTS = re.compile(rf"\b({_CHANGE}|actually|instead|except|without|should be)\b")
_ASKS_TO_CHANGE = re.compile(
    r"\b((can|could|would|will) (you|we)|how about|what about|why not|is it possible to)"
    rf"( please| just| also)* ({_CHANGE}|not|leaving)\b"
)
_ORDERS = re.compile(rf"((please|just|so|then) )*({_CHANGE})\b")
_SENTENCE_END = re.compile(r"[?.!]\s+")
_QUESTION = re.compile(
    r"((hey|hi|so|and|ok|please|wait|sayso) )*(what|what's|whats|which|who|whom|whose|why|when|where|how"
    r"|is|are|was|were|does|did|has|do (you|we|they|any|all)"
    r"|tell me|show|list|explain|summari[sz]e|describe|count)\b"
)
_AGREES = re.compile(
    r"((yes|yep|yeah|ok|okay|sure|"
    r"approved?|lgtm|go|ahead|do|send|ship|it|them|all|looks|good|fine|please) ?)+"
)
_COURTESY = re.compile(r"((thanks|thank you|thx|ty|cheers|great|nice|perfect|cool|a lot|sayso) ?)*")
_INSTRUCTS = re.compile(
    r"(please|pls|now|also|(can|could|would) you|try again|retry|again|carry on|continue)\b"
)
_MENTION = re.compile(r"<(@[UW][A-Z0-9]+|!subteam\^\w+|!here|!channel|!everyone)(?:\|[^<>]*)?>")
_LONGEST = 2000
"""Only the start of a longer message is read."""


def _words(text: str) -> str:
    """Without case, formatting, punctuation or emoji."""
    plain = re.sub(r":[\w+-]+:", " ", text[:_LONGEST].lower().replace("’", "'"))
    return " ".join(re.findall(r"[^\W_]+(?:'[^\W_]+)?", plain))


def means_stop(text: str) -> bool:
    """Whether the message says to stop, and nothing else."""
    words = _words(text)
    is_doubt = "?" in text and " you " not in f" {words} "
    return bool(_ONLY_STOP.fullmatch(words)) and not is_doubt


def may_mean_stop(text: str) -> bool:
    return bool(_MAY_STOP.search(_words(text)) or _STOP_SIGNS.search(text))


def is_question(text: str) -> bool:
    """Whether the message asks for information. "Can you leave out the EU ones?" does not."""
    words = _words(text)
    later = map(_words, _SENTENCE_END.split(text[:_LONGEST])[1:])
    if any(_ORDERS.match(each) or _ASKS_TO_CHANGE.match(each) for each in later):
        return False  # As in "Why are the EU ones there? Leave them out."
    if _QUESTION.match(words):
        return not _ASKS_TO_CHANGE.match(words)
    is_order = _ASKS_TO_CHANGE.search(words) or _CORRECTS.match(words)
    return bool(re.search("[?？؟]", text)) and not is_order


def corrects(text: str) -> bool:
    return bool(_CORRECTS.search(_words(text))) and not is_question(text)


def agrees(text: str) -> bool:
    return bool(_AGREES.fullmatch(_words(text)))


def is_courtesy(text: str) -> bool:
    return bool(_COURTESY.fullmatch(_words(text)))


def wants_something(text: str) -> bool:
    return is_question(text) or corrects(text) or bool(_INSTRUCTS.match(_words(text)))


def names_sayso(text: str) -> bool:
    return "sayso" in _words(text).split()


def is_for_someone_else(markup: str) -> bool:
    """Whether a reply speaks to another person. "@Dan" and "give it to @Dan" only name him."""
    if not _MENTION.search(markup):
        return False
    rest = _MENTION.sub(" ", markup)
    opens_with_them = re.match(r"\W*((hey|hi|cc)\W+)?<[@!]", markup, re.IGNORECASE)
    return "?" in rest or bool(opens_with_them and len(_words(rest).split()) > 2)
