"""What is wrong with a value, in words for a person who has typed it."""

import json
from typing import Any

from jsonschema import ValidationError

_KINDS = {
    "string": "text",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "array": "a list",
    "object": "a JSON object",
    "null": "null",
}
_FORMATS = {
    "date": "a date, such as 2027-01-31",
    "date-time": "a date and time, such as 2027-01-31T09:00:00Z",
    "time": "a time, such as 09:00:00Z",
    "email": "an email address",
    "uri": "a web address",
}
_BOUNDS = {
    "minimum": "Enter {} or more.",
    "maximum": "Enter {} or less.",
    "exclusiveMinimum": "Enter more than {}.",
    "exclusiveMaximum": "Enter less than {}.",
    "multipleOf": "Enter a multiple of {}.",
    "minLength": "Enter {} or more characters.",
    "maxLength": "Enter {} characters or fewer.",
    "minItems": "Give {} or more items.",
    "maxItems": "Give {} items or fewer.",
    "pattern": "Enter text that fits the pattern {}.",
    "uniqueItems": "Give each item only once.",
}


def in_plain_words(error: ValidationError) -> str:
    keyword = str(error.validator)
    wanted: Any = error.validator_value
    if keyword in _BOUNDS:
        return _BOUNDS[keyword].format(wanted)
    match keyword:
        case "type":
            kinds = [wanted] if isinstance(wanted, str) else wanted
            return f"Enter {' or '.join(_KINDS.get(kind, kind) for kind in kinds)}."
        case "format":
            return f"Enter {_FORMATS.get(wanted, f'a valid {wanted}')}."
        case "enum" | "const":
            choices = wanted if keyword == "enum" else [wanted]
            return f"Enter {' or '.join(json.dumps(each, ensure_ascii=False) for each in choices)}."
        case "required":
            given: Any = error.instance
            return f"Give a value for {' and '.join(name for name in wanted if name not in given)}."
        case "anyOf" | "oneOf" if error.context:  # Mostly a type or null, where the type is what was meant.
            return in_plain_words(min(error.context, key=lambda each: each.validator_value == "null"))
    return f"{error.message}."
