"""A clock, randomness and hashes that are the same each time a script runs, so that it can be replayed."""

import builtins
import ctypes
import datetime
import gc
import hashlib
import itertools
import math
import os
import random
import time
import uuid
import weakref
import zoneinfo
from collections.abc import Callable
from typing import Any, NoReturn

TICK_NS = 1000  # each look at the clock moves it, so that a loop which watches it ends
SECOND_NS = 10**9


class _Clock:
    """Moves only when it is read or slept on, never while the script waits for a call."""

    started_ns = 0
    elapsed_ns = 0
    slept_ns = 0
    """Sleeping returns at once. The worker is told this with each call, and does the waiting."""

    def monotonic_ns(self) -> int:
        self.elapsed_ns += TICK_NS
        return self.elapsed_ns

    def monotonic(self) -> float:
        return self.monotonic_ns() / SECOND_NS

    def time_ns(self) -> int:
        return self.started_ns + self.monotonic_ns()

    def time(self) -> float:
        return self.time_ns() / SECOND_NS

    def sleep(self, seconds: float) -> None:
        if not 0 <= seconds < math.inf:
            raise ValueError(f"sleep length must be non-negative and finite, not {seconds}")
        nanoseconds = round(seconds * SECOND_NS)
        self.elapsed_ns += nanoseconds
        self.slept_ns += nanoseconds

    @property
    def slept(self) -> float:
        return self.slept_ns / SECOND_NS


class _Entropy:
    """An endless stream of bytes that only the seed's holder can predict."""

    key = b""
    draws = 0

    def urandom(self, size: int) -> bytes:
        if size < 0:
            raise ValueError("negative argument not allowed")
        self.draws += 1
        return hashlib.shake_256(self.key + self.draws.to_bytes(8)).digest(size)


clock = _Clock()
_entropy = _Entropy()
_tzset = time.tzset
_hashes: dict[int, tuple[int, object]] = {}
_next_hash = itertools.count(1)


def install() -> None:
    """Replace the real sources, once, in the zygote."""
    _install_clock()
    _install_entropy()
    _install_class_hashes()


def begin(seed: str, started_at: float, time_zone: str) -> None:
    if time_zone != "UTC":
        _set_local_zone(time_zone, started_at)
    clock.started_ns, clock.elapsed_ns, clock.slept_ns = round(started_at * 10**6) * 1000, 0, 0
    _entropy.key, _entropy.draws = hashlib.sha256(seed.encode("utf-8", "surrogatepass")).digest(), 0
    random.seed(int.from_bytes(_entropy.urandom(32)))


def hash_by_first_use(thing: object) -> int:
    """In place of the default hash, which is an address."""
    key = id(thing)
    if key not in _hashes:
        try:
            keeper: object = weakref.ref(thing, lambda _: _hashes.pop(key))
        except TypeError:
            keeper = thing  # kept alive, so that nothing else gets its address
        _hashes[key] = (next(_next_hash), keeper)
    return _hashes[key][0]


def replace(owner: object, **attributes: object) -> None:
    for name, value in attributes.items():
        setattr(owner, name, value)


def _set_local_zone(name: str, started_at: float) -> None:
    """The C library cannot open the zone's file, so it is given the rule in that file's last line."""
    os.environ["TZ"] = vars(zoneinfo)["_common"].load_tzdata(name).read().splitlines()[-1].decode()
    _tzset()
    # A few zones, such as Morocco's, change by a list of dates. Those keep the offset of the script's start.
    start = datetime.datetime.fromtimestamp(started_at, zoneinfo.ZoneInfo(name))
    if start.utcoffset() != datetime.timedelta(seconds=time.localtime(started_at).tm_gmtoff):
        offset = f"{start:%z}"
        os.environ["TZ"] = f"<{start.tzname()}>{'-' if offset[0] == '+' else '+'}{offset[1:3]}:{offset[3:5]}"
        _tzset()


def _install_clock() -> None:
    for name in ("monotonic", "perf_counter", "process_time", "thread_time"):
        replace(time, **{name: clock.monotonic, f"{name}_ns": clock.monotonic_ns})

    def or_now(convert: Callable[[float], Any]) -> Callable[..., Any]:
        return lambda seconds=None: convert(clock.time() if seconds is None else seconds)

    def tzset() -> NoReturn:
        # Unable to read the zone's file, the C library would silently go on in UTC.
        # strptime calls this too, and expects AttributeError of a platform that cannot do it.
        raise AttributeError("A script cannot change its local zone. Use zoneinfo.ZoneInfo for any other.")

    strftime, asctime = time.strftime, time.asctime
    replace(
        time,
        time=clock.time,
        time_ns=clock.time_ns,
        sleep=clock.sleep,
        tzset=tzset,
        clock_gettime=lambda which: clock.time(),
        clock_gettime_ns=lambda which: clock.time_ns(),
        gmtime=staticmethod(or_now(time.gmtime)),  # like a built-in, it must not bind: logging relies on that
        localtime=staticmethod(or_now(time.localtime)),
        ctime=or_now(time.ctime),
        strftime=lambda pattern, moment=None: strftime(pattern, moment or time.localtime()),
        asctime=lambda moment=None: asctime(moment or time.localtime()),
    )

    def now(cls: type[datetime.datetime], tz: datetime.tzinfo | None = None) -> datetime.datetime:
        return cls.fromtimestamp(clock.time(), tz)

    def today(cls: type[datetime.date]) -> datetime.date:
        return cls.fromtimestamp(clock.time())

    def utcnow(cls: type[datetime.datetime]) -> datetime.datetime:
        return now(cls, datetime.UTC).replace(tzinfo=None)

    # These read the system's clock from C. A subclass would show in repr, isinstance and pickle.
    _add_class_methods(datetime.datetime, now=now, utcnow=utcnow)
    _add_class_methods(datetime.date, today=today)


def _add_class_methods(builtin_type: type, **functions: Callable[..., Any]) -> None:
    (namespace,) = gc.get_referents(vars(builtin_type))
    namespace.update({name: classmethod(function) for name, function in functions.items()})
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(builtin_type))


def _install_entropy() -> None:
    seed = random.Random.seed

    def seed_from_stream(self: random.Random, a: Any = None, version: int = 2) -> None:
        seed(self, int.from_bytes(_entropy.urandom(32)) if a is None else a, version)

    replace(os, urandom=_entropy.urandom, getrandom=lambda size, flags=0: _entropy.urandom(size))
    replace(random.Random, seed=seed_from_stream)
    replace(random, _urandom=_entropy.urandom, seed=vars(random)["_inst"].seed)
    # uuid1 would ask the system for the time and a network card's address.
    replace(uuid, _generate_time_safe=None, _node=1 << 40)


class _Object:
    """The base of a script's own classes.

    A `__hash__` in the class itself would stop a dataclass from writing its own.
    """

    __slots__ = ()

    def __hash__(self) -> int:
        inherited: Any = super(_Object, type(self)).__hash__  # a mixin may stand ahead of str or dict
        if inherited is None:
            raise TypeError(f"unhashable type: {type(self).__name__!r}")
        return hash_by_first_use(self) if inherited is object.__hash__ else int(inherited(self))


def _install_class_hashes() -> None:
    build_class = builtins.__build_class__

    def build_class_with_steady_hash(body: Any, name: str, /, *bases: Any, **keywords: Any) -> Any:
        if bases in ((), (object,)) and not keywords and body.__globals__.get("__name__") == "__main__":
            bases = (_Object,)
        return build_class(body, name, *bases, **keywords)

    replace(builtins, __build_class__=build_class_with_steady_hash)
