"""A PATCH or PUT whose path also has a GET: the resource's earlier state, and the call that restores it."""

import copy
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import jsonpatch
from jsonpointer import JsonPointer, JsonPointerException

from sayso.base.canonical import call_fingerprint, fingerprint
from sayso.base.earlier import Earlier, SentField, name_in, stays
from sayso.schemas.arguments import InvalidArguments, validate
from sayso.tools.definition import Tool, ToolSpec
from sayso.tools.inverses import CannotUndo, Inverse, Made, Read
from sayso.tools.openapi.layout import Layout

_ABSENT: Any = object()


def with_earlier_state(tool: Tool, method: str, layout: Layout, get: tuple[Tool, Layout] | None) -> Tool:
    """`get` is the GET on its path, if that is a tool too. Any tool but an update is returned as it is."""
    is_update = method in ("PATCH", "PUT") and tool.spec.scope == "write"
    if not is_update or not layout.body or not get or (reader := get[0].spec).scope != "read":
        return tool
    spec = replace(tool.spec, read_tool=reader.name, undo_tool=tool.spec.name)
    kind = JsonPatchUpdate if "json-patch" in layout.body.media_type else ApiUpdate
    update = kind(spec, method, layout, reader, get[1])
    return replace(tool, spec=spec, update=update, undoer=update)


@dataclass(frozen=True)
class ApiUpdate:
    spec: ToolSpec
    method: str
    layout: Layout
    reader: ToolSpec
    reader_layout: Layout

    def read_arguments(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """The parameters that both take, such as the path's and an API version."""
        own = {(each.place, each.name): each.argument for each in self.layout.parameters}
        shared = {each.argument: own.get((each.place, each.name)) for each in self.reader_layout.parameters}
        return {theirs: arguments[ours] for theirs, ours in shared.items() if ours and ours in arguments}

    def earlier(
        self, arguments: dict[str, Any], result: Any, is_secret: Callable[[dict[str, Any]], object]
    ) -> Earlier:
        body = self._body(arguments)
        if not (thing := _thing_in(result, body)):
            return Earlier(unread="the API's answer has no fields")

        def found(path: list[str], new: Any) -> SentField:
            if is_secret(self._with_body({}, _nested(path, new))):
                return {"path": path, "new": "[secret]"}
            old = _at(thing, path)
            if old is _ABSENT and self._merges and isinstance(_at(thing, path[:-1]), dict) and path[1:]:
                old = None  # In a merge patch, null removes a key.
            if old is _ABSENT or is_secret(self._with_body({}, _nested(path, old))):
                return {"path": path, "new": new}
            return {"path": path, "old": old, "new": new}

        fields = [found(path, new) for path, new in _leaves(body, thing)]
        left_out = [name for name in self._replaced(thing) if name not in body]
        unsent = [[name] for name in left_out if thing[name] not in (None, "", [], {})]
        if self._merges:
            restore = [each for each in fields if not stays(each)]
        else:  # A server may replace a nested object whole, so it is restored whole.
            unsent += _left_out_inside(body, thing)
            touched = {path[0] for path in (*unsent, *(each["path"] for each in fields if not stays(each)))}
            names = [*body, *left_out] if self.method == "PUT" else [name for name in body if name in touched]
            restore = [found([name], body.get(name)) for name in names if name in body or name in touched]
        return Earlier(name_in(thing), self._ids(arguments), fields, [*map(".".join, unsent)], restore)

    def why_no_undo(self, arguments: dict[str, Any], earlier: Earlier) -> str:
        try:
            self._restoring(arguments, earlier)
        except CannotUndo as why:
            return str(why)
        return ""

    def inverse(self, made: Made) -> Inverse | None:
        if (arguments := self._restoring(made.arguments, _stored(made))) is None:
            return None
        thing = call_fingerprint(self.reader.name, _stored(made).ids)
        return Inverse(self.spec.name, arguments, frozenset([thing]))

    def is_unchanged(self, made: Made, read: Read) -> bool:
        """A server may tidy what it is sent, so the write's own answer counts as what it left."""
        body = self._body(made.arguments)
        now = _thing_in(read(self.reader.name, self.read_arguments(made.arguments)), body)
        answer = _thing_in(made.result, body)
        for each in _stored(made).restore:
            path, old, new = each["path"], each["old"], each["new"]
            was_sent = _at(body, path) is not _ABSENT
            left = [_at(answer, path), new, _merged(old, new) if was_sent else old]
            value = None if (value := _at(now, path)) is _ABSENT else value
            if not now or fingerprint(value) not in (fingerprint(one) for one in left if one is not _ABSENT):
                return False
        return True

    def _restoring(self, arguments: dict[str, Any], earlier: Earlier) -> dict[str, Any] | None:
        """The arguments that put the thing back, or None if the call changes nothing. Raises CannotUndo."""
        if earlier.unread:
            raise CannotUndo("its earlier state could not be read")
        if not earlier.restore or earlier.changes_nothing:
            return None
        if unknown := [each["path"] for each in (*earlier.fields, *earlier.restore) if "old" not in each]:
            raise CannotUndo(f"the earlier value of {'.'.join(unknown[0])} is not known")
        for each in (each for each in earlier.fields if not stays(each)):
            label = ".".join(each["path"])
            if isinstance(each["old"], str) and each["old"] in earlier.ids.values():
                raise CannotUndo(f"it changes {label}, by which the thing is found")
            if isinstance(each["new"], list) and "strategic" in self._media_type:
                raise CannotUndo(f"the server merges the list {label}")
        body = self._restoring_body(arguments, earlier)
        parameters = {each.argument for each in self.layout.parameters}
        restoring = self._with_body({name: arguments[name] for name in arguments if name in parameters}, body)
        try:
            return validate(self.spec.schema, copy.deepcopy(restoring))
        except InvalidArguments:
            raise CannotUndo("the API does not take the earlier values as it gave them") from None

    def _restoring_body(self, arguments: dict[str, Any], earlier: Earlier) -> Any:
        sent = self._body(arguments)
        body = {name: sent[name] for name in self._body_schema.get("required", ()) if name in sent}
        for each in earlier.restore:
            old = _nested(each["path"], each["old"])
            body = _merged(body, old) if self._merges else body | old
        return body

    def _ids(self, arguments: dict[str, Any]) -> dict[str, Any]:
        in_path = (each.argument for each in self.layout.parameters if each.place == "path")
        return {name: arguments[name] for name in in_path}

    @property
    def _media_type(self) -> str:
        return self.layout.body.media_type if self.layout.body else ""

    @property
    def _merges(self) -> bool:
        return "merge-patch" in self._media_type

    @property
    def _body_argument(self) -> str | None:
        return self.layout.body.argument if self.layout.body else None

    @property
    def _body_schema(self) -> dict[str, Any]:
        schema: dict[str, Any] = self.spec.schema
        return schema["properties"][self._body_argument] if self._body_argument else schema

    def _body(self, arguments: dict[str, Any]) -> dict[str, Any]:
        if self._body_argument:
            body = arguments.get(self._body_argument)
            return body if isinstance(body, dict) else {}
        parameters = {each.argument for each in self.layout.parameters}
        return {name: value for name, value in arguments.items() if name not in parameters}

    def _with_body(self, parameters: dict[str, Any], body: dict[str, Any]) -> dict[str, Any]:
        return parameters | ({self._body_argument: body} if self._body_argument else body)

    def _replaced(self, thing: dict[str, Any]) -> list[str]:
        """The fields that the call sets whether or not it sends them."""
        if self.method != "PUT" or not self.layout.body:
            return []
        return [name for name in self.layout.body.fields or thing if name in thing]


class JsonPatchUpdate(ApiUpdate):
    """Sayso applies the patch to the thing to see what it changes. A list counts as one field.

    In `restore`, each side is a list of the one value, or an empty list where the field is absent.
    """

    def earlier(
        self, arguments: dict[str, Any], result: Any, is_secret: Callable[[dict[str, Any]], object]
    ) -> Earlier:
        if not (thing := self._thing(result, arguments)):
            return Earlier(unread="the API's answer has no fields")
        patch = self._patch(arguments)
        try:
            if any(each["op"] == "copy" for each in patch):  # Each could double the thing's size.
                return Earlier(unread="Sayso does not follow a patch that copies")
            after = jsonpatch.apply_patch(thing, copy.deepcopy(patch))
            changing = [each for each in patch if each["op"] != "test"]
            pointers = [each[key] for each in changing for key in ("from", "path") if key in each]
            paths = {_field_at(JsonPointer(each).parts, thing, after) for each in pointers}
        except (jsonpatch.JsonPatchException, JsonPointerException, LookupError, TypeError, ValueError):
            return Earlier(unread="the patch does not fit the API's answer")
        if () in paths:
            return Earlier(unread="the patch replaces the whole of it")
        fields: list[SentField] = []
        restore: list[SentField] = []
        for path in (
            [*each] for each in sorted(paths) if not any(each[:n] in paths for n in range(len(each)))
        ):
            old, new = _held(thing, path), _held(after, path)
            if any(is_secret(self._with_body({}, _nested(path, each))) for each in (*old, *new)):
                if any(each["op"] == "move" for each in patch):
                    return Earlier(unread="the patch may move a secret")
                fields.append({"path": path, "new": "[secret]"})
                restore.append(fields[-1])
                continue
            fields.append({"path": path, "old": next(iter(old), None), "new": next(iter(new), None)})
            if fingerprint(old) != fingerprint(new):
                restore.append({"path": path, "old": old, "new": new})
        return Earlier(name_in(thing), self._ids(arguments), fields, [], restore)

    def is_unchanged(self, made: Made, read: Read) -> bool:
        now = self._thing(read(self.reader.name, self.read_arguments(made.arguments)), made.arguments)
        answer = self._thing(made.result, made.arguments)
        return bool(now) and all(
            fingerprint(_held(now, each["path"]))
            in map(fingerprint, (each["new"], _held(answer, each["path"]) or each["new"]))
            for each in _stored(made).restore
        )

    def _restoring_body(self, arguments: dict[str, Any], earlier: Earlier) -> Any:
        def reversing(field: SentField) -> dict[str, Any]:
            path = JsonPointer.from_parts(field["path"]).path
            if not field["old"]:
                return {"op": "remove", "path": path}
            return {"op": "replace" if field["new"] else "add", "path": path, "value": field["old"][0]}

        return [*map(reversing, earlier.restore)]

    def _patch(self, arguments: dict[str, Any]) -> Any:
        return arguments.get(self._body_argument or "", [])

    def _thing(self, result: Any, arguments: dict[str, Any]) -> dict[str, Any]:
        """The object in an answer that has the fields with which the patch's paths begin."""
        patch = self._patch(arguments)
        operations = [each for each in patch if isinstance(each, dict)] if isinstance(patch, list) else []
        pointers = (str(each.get("path")) for each in operations)
        return _thing_in(result, dict.fromkeys(each.lstrip("/").partition("/")[0] for each in pointers))


def _field_at(parts: list[str], before: Any, after: Any) -> tuple[str, ...]:
    """As much of the path as leads through objects, both before the patch and after it."""
    for length in range(len(parts)):
        if not all(isinstance(_at(side, parts[:length]), dict) for side in (before, after)):
            return tuple(parts[:length])
    return tuple(parts)


def _held(thing: Any, path: Sequence[str]) -> list[Any]:
    return [] if (value := _at(thing, path)) is _ABSENT else [value]


def _stored(made: Made) -> Earlier:
    if not (stored := made.evidence.get("earlier")):
        raise CannotUndo("its earlier state was not read")
    return Earlier(**stored)


def _thing_in(result: Any, body: dict[str, Any]) -> dict[str, Any]:
    """An answer's body, or the one object in it that has the fields, as in {"data": {…}}."""
    answer = result.get("body") if isinstance(result, dict) else None
    if not isinstance(answer, dict):
        return {}
    inner = [each for each in answer.values() if isinstance(each, dict) and each.keys() & body.keys()]
    return inner[0] if len(inner) == len(answer) == 1 and not answer.keys() & body.keys() else answer


def _leaves(sent: dict[str, Any], thing: dict[str, Any]) -> Iterator[tuple[list[str], Any]]:
    """The values that are sent, by path. An object is opened only where the thing has one too."""
    for name, value in sent.items():
        if value and isinstance(value, dict) and isinstance(thing.get(name), dict):
            yield from (([name, *path], new) for path, new in _leaves(value, thing[name]))
        else:
            yield [name], value


def _left_out_inside(sent: dict[str, Any], thing: dict[str, Any]) -> Iterator[list[str]]:
    for name, value in sent.items():
        if value and isinstance(value, dict) and isinstance(old := thing.get(name), dict):
            yield from ([name, key] for key in old if key not in value and old[key] not in (None, "", [], {}))
            yield from ([name, *path] for path in _left_out_inside(value, old))


def _at(value: Any, path: Sequence[str]) -> Any:
    for key in path:
        value = value.get(key, _ABSENT) if isinstance(value, dict) else _ABSENT
    return value


def _nested(path: Sequence[str], value: Any) -> dict[str, Any]:
    return {path[0]: _nested(path[1:], value) if path[1:] else value}


def _merged(old: Any, new: Any) -> Any:
    if not isinstance(old, dict) or not isinstance(new, dict):
        return new
    return old | {name: _merged(old.get(name), value) for name, value in new.items()}
