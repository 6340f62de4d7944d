"""The checks that all three protocols share."""

import base64
import hashlib
import json
import re

from sayso.models.history import DIVIDER
from sayso_testing.model_server.turns import Seen


class Rejected(Exception):
    def __init__(self, message, status=400):
        super().__init__(message)
        self.status = status


def need(condition, message, status=400):
    if not condition:
        raise Rejected(message, status)


def sign(*parts):
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def as_text(arguments):
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


def parsed(text):
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def halves(text):
    return text[: len(text) // 2], text[len(text) // 2 :]


def check_fields(body, required, optional):
    need(not (missing := required - body.keys()), f"missing fields: {sorted(missing)}")
    need(not (extra := body.keys() - required - optional), f"unsupported fields: {sorted(extra)}")
    need(body.get("tools") != [], "tools must not be an empty list")


def check_name(name):
    need(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name), f"invalid tool name {name!r}")


def check_arguments(text, status=400):
    need(isinstance(text, str) and isinstance(parsed(text), dict), "arguments are not a JSON object", status)


def check_schema(part, provider):
    """What is reported to fail a whole request."""
    for each in part if isinstance(part, list) else ():
        check_schema(each, provider)
    if not isinstance(part, dict):
        return
    if provider == "openai" and isinstance(pattern := part.get("pattern"), str):
        need(not re.search(r"\\[pP]\{|\(\?<?[=!]", pattern), f"{pattern!r} is not a 'regex'")
    if part.get("type") == "array":
        need(not isinstance(part.get("items"), list), "the schema must match JSON Schema draft 2020-12")
        if provider != "anthropic":
            need(isinstance(part.get("items"), dict), "array schema missing items")
            need("prefixItems" not in part, 'unknown name "prefixItems"')
    check_schema([each for keyword, each in part.items() if keyword != "default"], provider)


def is_recursive(node, root, followed=()):
    if isinstance(node, list):
        return any(is_recursive(child, root, followed) for child in node)
    if not isinstance(node, dict):
        return False
    if isinstance(reference := node.get("$ref"), str):
        target = root
        for part in reference.split("/")[1:]:
            target = target.get(part, {})
        if reference in followed or is_recursive(target, root, (*followed, reference)):
            return True
    return is_recursive(list(node.values()), root, followed)


class Transcript:
    """Builds `Seen`, and holds every call to exactly one result before the conversation goes on."""

    def __init__(self, provider):
        self.seen = Seen(provider)
        self.pending, self.used = set(), set()
        self.user_spoke_last = False

    def tool(self, name, schema):
        check_name(name)
        need(name not in self.seen.tools, "tool names must be unique")
        need(schema.get("type") == "object", "a schema's root type must be object")
        need(not {"oneOf", "anyOf", "allOf"} & schema.keys(), "no oneOf, anyOf or allOf at a schema's root")
        check_schema(schema, self.seen.provider)
        self.seen.tools.append(name)

    def user(self, text):
        self.settled()
        self.seen.user_texts.append(text)
        self.seen.step = 0

    def picture(self, label, media_type, data):
        content = base64.b64decode(data, validate=True)
        need(media_type == "image/jpeg" and content.startswith(b"\xff\xd8"), "the image is not of its type")
        need(len(data) <= 5 * 1024**2, "the image exceeds 5 MB")
        self.settled()
        self.seen.pictures.append((label, content))

    def user_message(self, content, text_type, image_type):
        """One message of the OpenAI protocols, in which Sayso joins what the user said."""
        need(not self.user_spoke_last, "conversation roles must alternate")
        self.user_spoke_last = True
        if isinstance(content, list):
            *pictures, last = content
            for label, image in zip(pictures[::2], pictures[1::2], strict=True):
                kinds = (label["type"], image["type"], last["type"])
                need(kinds == (text_type, image_type, text_type), "unknown type of content")
                url = image["image_url"]["url"] if image_type == "image_url" else image["image_url"]
                self.picture(label["text"], *url.removeprefix("data:").split(";base64,"))
            content = last["text"]
        for text in content.split(DIVIDER):
            self.user(text)

    def assistant(self):
        self.settled()
        self.user_spoke_last = False
        self.seen.step += 1
        self.seen.turns += 1

    def call(self, id, name):
        check_name(name)
        need(id and id not in self.used, "call ids must be unique and not empty")
        self.used.add(id)
        self.pending.add(id)
        self.seen.results = []

    def result(self, id, text):
        need(id in self.pending, f"the result for {id} answers no call")
        self.pending.remove(id)
        self.seen.results.append(parsed(text))
        self.seen.all_results.append(parsed(text))

    def settled(self):
        need(not self.pending, f"calls without a result: {sorted(self.pending)}")
        return self.seen
