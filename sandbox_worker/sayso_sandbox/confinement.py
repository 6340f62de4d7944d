"""The walls around a script: a seccomp allowlist, Landlock where the kernel has it, and no privileges."""

import ctypes
import errno
import functools
import mmap
import os
import platform
import resource
import signal
import struct
import sys
from typing import Any

from sayso_sandbox import Unconfined

ARCHITECTURES = ("x86_64", "aarch64")

# None of these names a path, makes a descriptor, or reaches another process. Everything else gets EPERM.
# Without rt_sigaction and rt_sigprocmask, a script cannot ignore the signals that enforce its limits.
ALWAYS_ALLOWED = (
    "read",
    "write",
    "close",
    "brk",
    "munmap",
    "getpid",
    "getrandom",
    "gettimeofday",
    "restart_syscall",
    "rt_sigreturn",
    "exit",
    "exit_group",
)

_PR_SET_PDEATHSIG, _PR_SET_SECCOMP, _PR_SET_NO_NEW_PRIVS = 1, 22, 38
_SECCOMP_MODE_FILTER = 2
_CAPABILITY_VERSION_3 = 0x20080522
_MAP_NORESERVE, _MREMAP_MAYMOVE = 0x4000, 1
_PRIVATE_FUTEX_OPERATIONS = (128, 129, 137)  # wait, wake, wait_bitset
_FUTEX_CLOCK_REALTIME = 256
_CLOCK_BOOTTIME = 7

# The same on both architectures.
_LANDLOCK_CREATE_RULESET, _LANDLOCK_RESTRICT_SELF = 444, 446
_LANDLOCK_ASK_VERSION = 1


def check_host() -> None:
    if platform.system() != "Linux" or platform.machine() not in ARCHITECTURES or sys.maxsize < 2**32:
        raise Unconfined(
            f"Scripts can be confined only on Linux (x86_64 or arm64), and this is {platform.system()} "
            f"on {platform.machine()}. Run `sayso sandbox` on Linux and point SAYSO_SANDBOX_URL at it."
        )


def build_filter(architecture: str) -> bytes:
    """The allowlist as a BPF program. A system call made by another architecture's convention kills."""
    try:
        import pyseccomp
    except (ImportError, RuntimeError, OSError) as error:
        raise Unconfined(
            f"libseccomp could not be loaded ({error}). Install it: apt-get install libseccomp2."
        ) from None

    rules = pyseccomp.SyscallFilter(pyseccomp.ERRNO(errno.EPERM))
    wanted = getattr(pyseccomp.Arch, architecture.upper())
    if not rules.exist_arch(wanted):
        rules.add_arch(wanted)
        rules.remove_arch(pyseccomp.Arch.NATIVE)

    def only(argument: int, value: int, *, optionally: int = 0) -> Any:
        return pyseccomp.Arg(argument, pyseccomp.MASKED_EQ, ~optionally % 2**64, value)

    for name in ALWAYS_ALLOWED:
        rules.add_rule(pyseccomp.ALLOW, name)
    # Plain memory, never executable, and where the kernel likes: scattered pages would cost it page tables.
    rules.add_rule(
        pyseccomp.ALLOW,
        "mmap",
        only(0, 0),
        only(2, 0, optionally=mmap.PROT_READ | mmap.PROT_WRITE),
        only(3, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, optionally=_MAP_NORESERVE),
    )
    rules.add_rule(pyseccomp.ALLOW, "mremap", only(3, 0, optionally=_MREMAP_MAYMOVE))
    # A shared futex on a library's page would let two scripts talk.
    for operation in _PRIVATE_FUTEX_OPERATIONS:
        rules.add_rule(pyseccomp.ALLOW, "futex", only(1, operation, optionally=_FUTEX_CLOCK_REALTIME))
    # The other clock ids measure other processes.
    rules.add_rule(pyseccomp.ALLOW, "clock_gettime", pyseccomp.Arg(0, pyseccomp.LE, _CLOCK_BOOTTIME))

    with os.fdopen(memory_file(), "w+b") as program:
        rules.export_bpf(program)
        program.seek(0)
        return program.read()


class Walls:
    """Prepared once in the zygote, and entered by each of its children."""

    def __init__(self) -> None:
        program = build_filter(platform.machine())
        self._filter = ctypes.create_string_buffer(program, len(program))
        self._filter_header = struct.pack("HP", len(program) // 8, ctypes.addressof(self._filter))
        self.landlock_version = max(
            0, _call("syscall", _LANDLOCK_CREATE_RULESET, 0, 0, _LANDLOCK_ASK_VERSION)
        )

    def enter(self, parent: int) -> None:
        """Confine this process for good, and tie its life to its parent's."""
        _must("capset", struct.pack("Ii", _CAPABILITY_VERSION_3, 0), bytes(24))
        _must("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
        _must("prctl", _PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
        if os.getppid() != parent:
            raise OSError("the zygote has gone")
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if self.landlock_version:
            self.enter_landlock()
        _must("prctl", _PR_SET_SECCOMP, _SECCOMP_MODE_FILTER, self._filter_header, 0, 0)

    def enter_landlock(self) -> None:
        """Handle every kind of access that this kernel knows, and grant none."""
        version = self.landlock_version
        file_rights = {1: 13, 2: 14, 3: 15, 4: 15}.get(version, 16)
        tcp = 0b11 if version >= 4 else 0
        signals_and_abstract_sockets = 0b11 if version >= 6 else 0
        handled = struct.pack("QQQ", (1 << file_rights) - 1, tcp, signals_and_abstract_sockets)
        ruleset = _must("syscall", _LANDLOCK_CREATE_RULESET, handled, len(handled), 0)
        _must("syscall", _LANDLOCK_RESTRICT_SELF, ruleset, 0)
        os.close(ruleset)


def memory_file() -> int:
    """A descriptor for a new file that has no path. Portable builds of Python lack os.memfd_create."""
    return _must("memfd_create", b"sayso", 0)


@functools.cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None, use_errno=True)


def _call(function: str, *arguments: int | bytes) -> int:
    words = (ctypes.c_long(value) if isinstance(value, int) else value for value in arguments)
    return int(getattr(_libc(), function)(*words))


def _must(function: str, *arguments: int | bytes) -> int:
    if (result := _call(function, *arguments)) < 0:
        raise OSError(f"{function}({arguments[0]!r}) failed: {os.strerror(ctypes.get_errno())}")
    return result
