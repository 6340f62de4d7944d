"""Reading an OpenAPI 3 document from a file, and finding its operations. Nothing is ever fetched."""

import json
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar
from urllib.parse import unquote

import yaml

from sayso.config import ConfigError

Node = dict[str, Any]

_METHODS = ("get", "head", "options", "post", "put", "patch", "delete")
_CONVERTER = ("npx", "--yes", "swagger2openapi@7.0.8", "--patch")
_YAML_1_2 = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9][0-9]*)",
    "float": r"[-+]?(\.[0-9]+|(0|[1-9][0-9]*)(\.[0-9]*)?)([eE][-+]?[0-9]+)?",
    "merge": r"<<",
}


class Unusable(Exception):
    """Why one operation cannot be a tool."""


class _Loader(yaml.CSafeLoader):
    """PyYAML follows YAML 1.1, where NO is false and 12:30 is 750. OpenAPI prescribes 1.2."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        None: [(f"tag:yaml.org,2002:{tag}", re.compile(rf"({text})\Z")) for tag, text in _YAML_1_2.items()]
    }


@dataclass(frozen=True)
class Operation:
    id: str
    method: str
    path: str
    node: Node
    path_item: Node


class Document:
    def __init__(self, file: Path, key: str) -> None:
        """`key` is its place in the configuration."""
        try:
            data = file.read_bytes()
            root = json.loads(data) if file.suffix.lower() == ".json" else yaml.load(data, _Loader)
        except OSError as error:
            raise ConfigError(f"{key}: {file} cannot be read: {error.strerror}.") from None
        except (ValueError, yaml.YAMLError, RecursionError) as error:
            cause = " ".join(str(error).split())
            raise ConfigError(f"{key}: {file} is not valid JSON or YAML: {cause}.") from None
        if isinstance(root, dict) and "swagger" in root:
            converted = file.with_name(f"{file.stem}.openapi.json")
            command = shlex.join([*_CONVERTER, "--outfile", str(converted), str(file)])
            raise ConfigError(
                f"{key}: {file} is Swagger 2, not OpenAPI 3.0 or 3.1. "
                f"Convert it with `{command}`, and set spec to the new file, {converted.name}."
            )
        if not isinstance(root, dict) or not re.match(r"3\.[01]\b", str(root.get("openapi"))):
            raise ConfigError(f"{key}: {file} is not OpenAPI 3.0 or 3.1.")
        if not isinstance(root.get("paths"), dict):
            raise ConfigError(f"{key}: {file} has no paths.")
        self._root = root

    def operations(self) -> Iterator[Operation]:
        """One with no operationId is named after its method and path, as in `get_orders_id`."""
        for path, item in self._root["paths"].items():
            try:
                item = self.resolve(item)
            except Unusable:
                continue  # Its operations have no names yet. A glob that wanted one is reported.
            for method in _METHODS:
                if isinstance(node := item.get(method), dict):
                    id = node.get("operationId") or "_".join(re.findall(r"\w+", f"{method} {path}"))
                    yield Operation(str(id), method.upper(), str(path), node, item)

    def resolve(self, node: Any) -> Node:
        """The object at the end of a chain of references. What stands beside a `$ref` wins."""
        followed = set()
        while isinstance(node, dict) and "$ref" in node:
            if (reference := str(node["$ref"])) in followed:
                raise Unusable(f"$ref {reference!r} leads only to itself")
            followed.add(reference)
            target, beside = self.lookup(reference), {k: v for k, v in node.items() if k != "$ref"}
            node = target | beside if isinstance(target, dict) else target
        if not isinstance(node, dict):
            raise Unusable(f"the document has {node!r:.40} where an object belongs")
        return node

    def lookup(self, reference: str) -> Any:
        if not reference.startswith("#/"):
            raise Unusable(f"$ref {reference!r} is outside the document, and nothing is fetched")
        node: Any = self._root
        for part in unquote(reference).split("/")[1:]:
            name = part.replace("~1", "/").replace("~0", "~")
            try:
                # YAML reads a status such as 200 as a number.
                node = node[name if isinstance(node, dict) and name in node else int(name)]
            except (LookupError, TypeError, ValueError):
                raise Unusable(f"$ref {reference!r} is not in the document") from None
        return node
