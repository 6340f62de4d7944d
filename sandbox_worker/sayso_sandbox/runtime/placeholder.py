"""The stand-in, in a rehearsal, for the result of a call that was not made."""

import sys
from collections.abc import Callable
from types import FrameType
from typing import Any, NoReturn

from sayso_sandbox.protocol import PLACEHOLDER_MARKER

_TEXT = f"<{PLACEHOLDER_MARKER}>"

_BINARY = "add sub mul matmul truediv floordiv mod pow lshift rshift and or xor"
_UNARY = "getitem copy deepcopy str format neg pos abs invert round trunc floor ceil"
_OPERATORS = [*_BINARY.split(), *(f"r{name}" for name in _BINARY.split()), *_UNARY.split()]
_TEXT_METHODS = [name for name in vars(str) if not name.startswith("_") and name != "encode"]

# What is computed from an unknown value is unknown too, so these give the placeholder again.
_DERIVATIONS = {"get", *_TEXT_METHODS, *(f"__{name}__" for name in _OPERATORS)}
# These would have to guess.
_USES = (
    "eq ne lt le gt ge hash bool len iter reversed contains call setitem delitem "
    "divmod rdivmod int float complex index bytes"
)


def make_placeholder(on_use: Callable[[], NoReturn]) -> str:
    """A value that can be stored, shown and computed with. Whatever depends on its worth calls `on_use`."""

    # It is a str so that json, csv and str.join accept it, and carry its marker into their output.
    class Placeholder(str):
        def __getattribute__(self, name: str) -> Any:
            # isinstance comes here for __class__. logging and dataclasses ask only in order to pass it on.
            if name not in _DERIVATIONS and (name != "__class__" or _is_script(sys._getframe(1))):
                on_use()
            return super().__getattribute__(name)

        def __repr__(self) -> str:
            return _TEXT

    for name in _DERIVATIONS:
        setattr(Placeholder, name, lambda self, *operands, **options: self)
    for name in _USES.split():
        setattr(Placeholder, f"__{name}__", lambda *operands: on_use())
    return Placeholder(_TEXT)


def _is_script(frame: FrameType) -> bool:
    if frame.f_code.co_name == "__instancecheck__" and frame.f_back:  # an abstract class, asking for another
        frame = frame.f_back
    return frame.f_globals.get("__name__") == "__main__"
