"""The stand-in, in a rehearsal, for the result of a call that was not made.

It remembers which call it came from, and by which keys, so that a later call can hold a reference to it.
When a script tests it, it answers as success would. None of this is trusted: a wrong guess costs a card.
"""

import ast
import builtins
import decimal
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NoReturn

from sayso_sandbox.protocol import COMPUTED, reference_marker
from sayso_sandbox.runtime import guessing

_BINARY = "sub mul matmul truediv floordiv mod pow lshift rshift and or xor"
_UNARY = "neg pos abs invert round trunc floor ceil"
_OPERATORS = [*_BINARY.split(), *(f"r{name}" for name in _BINARY.split()), *_UNARY.split()]
_KINDS: dict[str, type] = {"string": str, "integer": int, "number": float, "boolean": bool, "object": dict}
_UNKNOWN: Any = object()


@dataclass(frozen=True)
class Origin:
    call: int | None = None
    """The position of the call. None for a value that no reference can stand for."""
    path: tuple[str | int, ...] = ()
    shape: Any = None
    """A type's name, a dict or a one-item list of shapes, or None if it is not known."""
    example: Any = _UNKNOWN
    """What the same tool returned here earlier in the script."""
    request: str = ""
    """The call's name and arguments, which a successful result often repeats."""
    as_text: bool = False

    @property
    def kind(self) -> type | None:
        if self.as_text:
            return str
        if isinstance(self.shape, dict | list):
            return type(self.shape)
        return _KINDS.get(self.shape) or (None if self.example in (_UNKNOWN, None) else type(self.example))

    @property
    def marker(self) -> str:
        scalar = self.kind in (str, int) or (self.kind is None and self.path)
        return reference_marker(self.call, self.path, not self.as_text) if self.call and scalar else COMPUTED

    @property
    def name(self) -> str:
        return next((key for key in reversed(self.path) if isinstance(key, str)), "")

    def keys(self) -> list[str] | None:
        known = [each for each in (self.shape, self.example) if isinstance(each, dict)]
        return [*{key: None for each in known for key in each}] if known else None

    def part(self, key: str | int) -> "Origin":
        shape = _part(self.shape, 0 if isinstance(self.shape, list) else key, None)
        return replace(self, path=(*self.path, key), shape=shape, example=_part(self.example, key, _UNKNOWN))


def _part(whole: Any, key: Any, otherwise: Any) -> Any:
    try:
        return whole[key] if isinstance(whole, dict | list) else otherwise
    except (LookupError, TypeError):
        return otherwise


class Placeholder(str):
    """It is a str so that json, csv and str.join accept it, and carry its marker into their output."""

    stop: ClassVar[Callable[[], NoReturn]]
    """Ends the rehearsal, where there is nothing to guess from."""
    origin: Origin

    def __new__(cls, origin: Origin) -> "Placeholder":
        in_text = origin if origin.marker == COMPUTED else replace(origin, as_text=True)
        placeholder = super().__new__(cls, in_text.marker)
        placeholder.origin = origin
        return placeholder

    def __getitem__(self, key: Any) -> Any:
        if type(key) in (str, int) and self.origin.kind in (dict, list, None):
            return Placeholder(self.origin.part(key))
        return computed()

    def get(self, key: Any, default: Any = None) -> Any:
        known = self.origin.keys()
        return default if known is not None and key not in known else self[key]

    def keys(self) -> list[str]:
        return Placeholder.stop() if (known := self.origin.keys()) is None else known

    def values(self) -> list[Any]:
        return [self[key] for key in self.keys()]

    def items(self) -> list[tuple[str, Any]]:
        return [(key, self[key]) for key in self.keys()]

    def __iter__(self) -> Iterator[str]:
        return iter([] if guessing.means_trouble(self.origin.name) else self.keys())

    def __len__(self) -> int:
        return sum(1 for _ in self.__iter__())

    def __str__(self) -> str:
        if self.origin.marker == COMPUTED:
            return Placeholder(replace(self.origin, call=None, as_text=True))
        return Placeholder(replace(self.origin, as_text=True))

    def __format__(self, spec: str) -> str:
        return self.__str__() if spec in ("", "s", "d") else computed()

    def __repr__(self) -> str:
        return COMPUTED

    def __add__(self, other: Any) -> Any:
        if isinstance(other, Placeholder) and str not in (self.origin.kind, other.origin.kind):
            return computed()  # They may be numbers.
        return "".join([self, other]) if isinstance(other, str) else computed()

    def __radd__(self, other: Any) -> Any:
        return "".join([other, self]) if isinstance(other, str) else computed()

    def __rmod__(self, text: Any) -> Any:
        plain = isinstance(text, str) and text.count("%") == 1 and ("%s" in text or "%d" in text)
        return text.replace("%d", "%s") % (self,) if plain else computed()

    def __bool__(self) -> bool:
        return not guessing.means_trouble(self.origin.name) and bool(self.origin.example)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Placeholder):
            return str.__eq__(self, other)
        if (likely := guessing.equals(self.origin.name, other, self.origin.request)) is not None:
            return likely
        return guessing.guess(True) if self.origin.example is _UNKNOWN else bool(self.origin.example == other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __contains__(self, part: object) -> bool:
        if isinstance(part, str) and guessing.means_trouble(part):
            return isinstance(self.origin.example, dict) and part in self.origin.example
        return (known := self.origin.keys()) is None or part in known

    def _exceeds(self, other: object) -> bool:
        return bool(self) if other in (0, 1) else guessing.guess(True)

    __gt__ = __ge__ = _exceeds
    __hash__ = str.__hash__

    def __lt__(self, other: object) -> bool:
        return not self._exceeds(other)

    __le__ = __lt__

    def _same(self, *_: object) -> "Placeholder":
        return self

    __copy__ = __deepcopy__ = _same

    def _stripped(self, characters: str | None = None) -> "Placeholder":
        return computed() if characters else self

    strip = lstrip = rstrip = _stripped

    def _derived(self, *operands: object, **options: object) -> "Placeholder":
        """It is still tested as what it came from: `result["error"].lower()` is trouble too."""
        return Placeholder(replace(self.origin, call=None, shape=None, example=_UNKNOWN, as_text=False))


for _name in {name for name in vars(str) if not name.startswith("_")} - vars(Placeholder).keys() - {"encode"}:
    setattr(Placeholder, _name, Placeholder._derived)
for _name in {*_OPERATORS} - {"rmod"}:
    setattr(Placeholder, f"__{_name}__", Placeholder._derived)
for _name in ["reversed", "setitem", "delitem", "divmod", "rdivmod", "int", "float", "index", "bytes"]:
    setattr(Placeholder, f"__{_name}__", lambda *operands: Placeholder.stop())


def computed() -> Placeholder:
    return Placeholder(Origin())


def result_of(request: str, description: bytes | bytearray) -> Placeholder:
    """`description` is the worker's: JSON with the fields of an Origin."""
    return Placeholder(Origin(request=request, **json.loads(description)))


def as_arguments(value: Any) -> Any:
    """A placeholder that is passed whole stands for the value with its type, and not for its text."""
    if isinstance(value, Placeholder):
        return value.origin.marker
    if isinstance(value, dict):
        return {key: as_arguments(item) for key, item in value.items()}
    return [as_arguments(item) for item in value] if isinstance(value, list | tuple) else value


def _convert(function: Any, /, *arguments: Any, **options: Any) -> Any:
    if not arguments or not isinstance(value := arguments[0], Placeholder):
        return function(*arguments, **options)
    if function is isinstance:
        if kind := value.origin.kind or (None if value.origin.path else dict):
            return issubclass(kind, arguments[1])
        return guessing.guess(not issubclass(type(None), arguments[1]))
    if function is int and value.origin.kind in (int, None):
        return value
    if function in (int, float, len, decimal.Decimal):
        return value._derived()
    return function(*arguments, **options)


def _among(value: Any, container: Any) -> bool:
    if isinstance(value, Placeholder) and isinstance(container, set | frozenset | dict):
        return any(value == each for each in container)
    return value in container


class _Intercepting(ast.NodeTransformer):
    """Python lets no object choose what `int`, `len` or `isinstance` gives, or whether a set holds it."""

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        name = getattr(node.func, "id", None) or getattr(node.func, "attr", None)
        if name in ("int", "float", "len", "isinstance", "Decimal"):
            node.args.insert(0, node.func)
            node.func = ast.Name("__convert__", ast.Load())
        return node

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        if len(node.ops) > 1 or not isinstance(node.ops[0], ast.In | ast.NotIn):
            return node
        test = ast.Call(ast.Name("__among__", ast.Load()), [node.left, *node.comparators], [])
        return ast.copy_location(
            test if isinstance(node.ops[0], ast.In) else ast.UnaryOp(ast.Not(), test), node
        )


def for_rehearsal(script: ast.Module) -> ast.Module:
    vars(builtins).update(__convert__=_convert, __among__=_among)
    rewritten: ast.Module = ast.fix_missing_locations(_Intercepting().visit(script))
    return rewritten
