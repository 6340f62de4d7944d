"""The stand-in, in a rehearsal, for the result of a call that was not made."""

from collections.abc import Callable
from typing import Any, NoReturn, Self

from sayso_sandbox.protocol import PLACEHOLDER_MARKER

_TEXT = f"<{PLACEHOLDER_MARKER}>"

_BINARY = "add sub mul matmul truediv floordiv divmod pow lshift rshift and or xor"
_OTHER = (
    "eq ne lt le gt ge hash bool len iter reversed contains call setitem delitem "
    "mod neg pos abs invert int float complex index round trunc floor ceil bytes"
)
_USES = [*_BINARY.split(), *(f"r{name}" for name in _BINARY.split()), *_OTHER.split()]


def make_placeholder(on_use: Callable[[], NoReturn]) -> str:
    """A value that can be stored, indexed and shown. Whatever depends on its worth calls `on_use`."""

    # It is a str so that json, csv and str.join accept it, and carry its marker into their output.
    class Placeholder(str):
        def __getattribute__(self, name: str) -> Any:
            if name not in ("get", "__deepcopy__"):
                on_use()  # isinstance comes here too, for __class__
            return super().__getattribute__(name)

        def __getitem__(self, key: object) -> Self:
            return self

        def get(self, key: object, default: object = None) -> Self:
            return self

        def __deepcopy__(self, memo: object = None) -> Self:
            return self

        __copy__ = __deepcopy__

        def __repr__(self) -> str:
            return _TEXT

        __str__ = __repr__

        def __format__(self, specification: str) -> str:
            return _TEXT

        def __rmod__(self, left: object) -> Any:
            return NotImplemented if isinstance(left, str) else on_use()

    for name in _USES:
        setattr(Placeholder, f"__{name}__", lambda *operands: on_use())
    return Placeholder(_TEXT)
