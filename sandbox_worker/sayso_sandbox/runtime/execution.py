"""Running one script, and explaining how it ended."""

import ast
import asyncio
import builtins
import contextlib
import inspect
import io
import linecache
import mmap
import site
import sys
import traceback
import types
import warnings
from typing import NoReturn

from sayso_sandbox import protocol
from sayso_sandbox.pipe import Exit
from sayso_sandbox.protocol import Start
from sayso_sandbox.runtime import (
    attachments,
    awaiting,
    channel,
    concurrency,
    determinism,
    guessing,
    library,
    placeholder,
)
from sayso_sandbox.runtime.determinism import replace

FILENAME = "<script>"
RESERVE_BYTES = 4 * 1024 * 1024

# Given up when the script ends, so that there is room to explain a MemoryError.
_reserve = mmap.mmap(-1, RESERVE_BYTES, flags=mmap.MAP_PRIVATE)


def prepare() -> None:
    """The part of a script's surroundings that is the same for all, set up once in the zygote."""
    concurrency.install()
    site.setquit()
    replace(
        builtins,
        call=channel.call,
        call_each=channel.call_each,
        load=channel.load,
        save_file=channel.save_file,
    )
    replace(builtins, attachment=attachments.attachment, rows=attachments.rows, text=attachments.text)
    warnings.simplefilter("ignore", DeprecationWarning)
    sys.stdout = _unbuffered(1)
    sys.stderr = _unbuffered(2)
    replace(sys, __stdout__=sys.stdout, __stderr__=sys.stderr)


def run_next_script() -> NoReturn:
    start = protocol.decode_start(bytes(channel.receive()))
    determinism.begin(start.seed, start.started_at, start.time_zone)
    guessing.begin(start.flipped)
    try:
        ending = _execute(start)
    except BaseException as error:
        _reserve.close()
        ending = _explain(error, start)
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):  # the script may have closed or replaced them
            stream.flush()
    channel.finish(Exit(ending.status, _shorten(ending.error)))


def _unbuffered(descriptor: int) -> io.TextIOWrapper:
    """Whatever was printed must survive a kill."""
    raw = io.FileIO(descriptor, "w", closefd=False)
    return io.TextIOWrapper(raw, "utf-8", "backslashreplace", write_through=True)


def _execute(start: Start) -> Exit:
    source = start.code.removeprefix("\N{BYTE ORDER MARK}")
    linecache.cache[FILENAME] = (len(source), None, io.StringIO(source + "\n", None).readlines(), FILENAME)
    flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    code = compile(source, FILENAME, "exec", flags, dont_inherit=True)
    if "import" in source and (problem := library.check_imports(_parse_again(source))):
        return Exit("failed", problem)
    if start.rehearsal or "await" in source:
        tree = awaiting.allow_await(_parse_again(source))
        tree = placeholder.for_rehearsal(tree) if start.rehearsal else tree
        code = compile(tree, FILENAME, "exec", flags, dont_inherit=True)
    module = sys.modules["__main__"] = types.ModuleType("__main__")
    vars(module).update(start.variables)
    result = eval(code, vars(module))
    if code.co_flags & inspect.CO_COROUTINE:
        asyncio.run(result)
    return Exit("ok")


def _parse_again(source: str) -> ast.Module:
    with warnings.catch_warnings(action="ignore"):  # compiling has already shown them
        return ast.parse(source, FILENAME)


def _explain(error: BaseException, start: Start) -> Exit:
    if isinstance(error, SystemExit):
        if error.code in (0, None):
            return Exit("ok")
        cause = f"status {error.code}" if isinstance(error.code, int) else f"the message: {error.code}"
        return Exit("failed", f"The script exited with {cause}")
    try:
        report = _script_traceback(error)
    except MemoryError as exhaustion:  # a very deep stack
        error, report = exhaustion, type(error).__name__
    if isinstance(error, MemoryError):
        report += f"\nThe script ran out of memory: its limit is {start.limits.memory_bytes / 2**20:g} MB."
    elif isinstance(error, PermissionError):
        report += "\nA script has no files, network or processes. Use call(), load() and save_file()."
    elif report.endswith("RuntimeError: can't start new thread"):
        report += "\nA script has no threads. Use a plain loop."
    return Exit("failed", report)


def _script_traceback(error: BaseException) -> str:
    """The traceback with the script's own lines only, through every chained exception."""
    report = traceback.TracebackException.from_exception(error, lookup_lines=False)
    pending = [report]
    while pending:
        part = pending.pop()
        part.stack[:] = [frame for frame in part.stack if frame.filename == FILENAME]
        pending += filter(None, (part.__cause__, part.__context__, *(part.exceptions or ())))
    return "".join(report.format()).rstrip()


def _shorten(text: str) -> str:
    if len(text) <= protocol.MAX_ERROR_CHARACTERS:
        return text
    half = protocol.MAX_ERROR_CHARACTERS // 2 - 10
    return f"{text[:half]}\n[...]\n{text[-half:]}"
