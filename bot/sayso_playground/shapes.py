"""Small checks that combine into a description of a JSON value."""

from collections.abc import Callable, Mapping
from typing import Any

from sayso_playground.markup import length

Shape = Callable[[Any, str], None]


class Misshapen(Exception):
    def __init__(self, problem: str, path: str) -> None:
        super().__init__(f"{problem} [json-pointer:{path}]")


def string(most: int | None = None, *, least: int = 1) -> Shape:
    def check(value: Any, path: str) -> None:
        if not isinstance(value, str):
            raise Misshapen("must be a string", path)
        if length(value) < least:
            raise Misshapen("must be more than 0 characters", path)
        if most is not None and length(value) > most:
            raise Misshapen(f"must be less than {most + 1} characters", path)

    return check


def integer(least: int, most: int) -> Shape:
    def check(value: Any, path: str) -> None:
        if type(value) is not int or not least <= value <= most:
            raise Misshapen(f"must be a whole number from {least} to {most}", path)

    return check


def boolean(value: Any, path: str) -> None:
    if not isinstance(value, bool):
        raise Misshapen("must be a boolean", path)


def one_of(*choices: str) -> Shape:
    def check(value: Any, path: str) -> None:
        if value not in choices:
            raise Misshapen(f"must be one of: {', '.join(choices)}", path)

    return check


def array(item: Shape, most: int | None = None, *, least: int = 1) -> Shape:
    def check(value: Any, path: str) -> None:
        if not isinstance(value, list):
            raise Misshapen("must be an array", path)
        if len(value) < least:
            raise Misshapen(f"must provide at least {least} items", path)
        if most is not None and len(value) > most:
            raise Misshapen(f"no more than {most} items allowed", path)
        for index, child in enumerate(value):
            item(child, f"{path}/{index}")

    return check


def record(required: Mapping[str, Shape] | None = None, /, **optional: Shape) -> Shape:
    fields = {**(required or {}), **optional}

    def check(value: Any, path: str) -> None:
        if not isinstance(value, dict):
            raise Misshapen("must be an object", path)
        for key in required or {}:
            if key not in value:
                raise Misshapen(f"missing required field: {key}", path)
        for key, child in value.items():
            if key not in fields:
                raise Misshapen(f"invalid additional property: {key}", path)
            fields[key](child, f"{path}/{key}")

    return check


def by_type(shapes: Mapping[str, Shape]) -> Shape:
    """An object whose "type" says which shape the rest of it has."""

    def check(value: Any, path: str) -> None:
        if not isinstance(value, dict):
            raise Misshapen("must be an object", path)
        one_of(*shapes)(value.get("type"), f"{path}/type")
        shapes[value["type"]]({key: child for key, child in value.items() if key != "type"}, path)

    return check
