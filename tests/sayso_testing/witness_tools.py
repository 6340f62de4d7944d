"""A plugin whose tools keep their own record, in a file that outlives their process."""

import json
import os
import random
import time
from pathlib import Path

from sayso import Context, Preview, PreviewChanged, TryAgain, tool
from sayso_testing.processes import boundary

_RETRY_AFTER = (0.2,) * 9 + (6,)
"""Seconds. The last is long enough for the run to park."""


def _append(path, entry):
    with path.open("a") as file:
        file.write(json.dumps(entry | {"at": time.time(), "pid": os.getpid()}) + "\n")


def _witness(ctx, name, subject):
    record = Path(os.environ["WITNESS_FILE"])
    entry = {"run": ctx.run_id, "tool": name, "subject": subject, "key": ctx.idempotency_key}
    if random.random() < float(os.environ.get("WITNESS_BUSY", 0)):
        seconds = random.choice(_RETRY_AFTER)
        _append(record.with_name("busy.jsonl"), entry | {"retry_after": seconds})
        raise TryAgain(seconds)
    _append(record, entry)
    boundary(f"executed {name}")
    # A real system takes a moment to answer, which is when a kill does the most harm.
    time.sleep(float(os.environ.get("WITNESS_LATENCY", 0)))
    return subject


@tool(scope="read")
def lookup(subject: str, ctx: Context) -> str:
    """A free read."""
    return _witness(ctx, "lookup", subject)


@tool(scope="write")
def note(subject: str, ctx: Context) -> str:
    """A write that a rule allows."""
    return _witness(ctx, "note", subject)


@tool(scope="write")
def send_email(subject: str, ctx: Context) -> str:
    """A write that needs approval."""
    return _witness(ctx, "send_email", subject)


@tool(scope="write", idempotent=True)
def charge(subject: str, ctx: Context) -> str:
    """An idempotent write that needs approval."""
    return _witness(ctx, "charge", subject)


@tool(scope="write")
def take_back(subject: str, ctx: Context) -> str:
    """The inverse of another write."""
    return _witness(ctx, "take_back", subject)


def _mark_of_change() -> Path:
    return Path(os.environ["WITNESS_FILE"]).with_name("changed")


def _look(subject: str) -> Preview:
    return Preview(subject, {"changed": _mark_of_change().exists()})


@tool(scope="write", preview=_look)
def amend(subject: str, ctx: Context) -> str:
    """A write whose first dry run is out of date when it begins."""
    if not ctx.preview["changed"]:
        _mark_of_change().touch()
        boundary("found changed")
        raise PreviewChanged("It has changed.")
    return _witness(ctx, "amend", subject)


@tool(scope="write")
def book(subject: str, ctx: Context) -> str:
    """A write that is busy the first time."""
    if not (mark := Path(os.environ["WITNESS_FILE"]).with_name("was busy")).exists():
        mark.touch()
        raise TryAgain(0.3)
    return _witness(ctx, "book", subject)


@tool(scope="write")
def hold(subject: str, ctx: Context) -> str:
    """A write that returns once the file that it names exists."""
    _witness(ctx, "hold", subject)
    while not Path(subject).exists():
        time.sleep(0.02)
    return subject


@tool(scope="read")
def crash(subject: str, ctx: Context) -> None:
    """A read that takes its process down."""
    _witness(ctx, "crash", subject)
    os._exit(1)
