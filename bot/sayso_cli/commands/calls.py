"""`sayso call` and `ask`: one call through the API, seen to its end. They load nothing of the core."""

import json
import os
import signal
import sys
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Annotated, Any

import httpx2
import typer

from sayso_cli.commands.options import Key, not_blank

Timeout = Annotated[float, typer.Option(min=0, metavar="SECONDS", help="Then cancel the call, and fail.")]

FIRST_POLL_SECONDS = 2.0
"""Short, so that the job's log soon says if the call is held up."""
POLL_SECONDS = 30.0
"""The longest that one request waits, which is within what proxies allow."""
ANSWER_SECONDS = 15.0
"""How much longer than that the answer may take to arrive."""
RETRY_SECONDS = 1.0
CANCEL_SECONDS = 10.0
UNKEYED_PATIENCE = 120.0
"""A call with no key is sent again only this long, which is well within the API's memory of repeats."""

_TRY_AGAIN = (429, 500, 502, 503, 504)

Json = dict[str, Any]

app = typer.Typer()


class BadSetUp(Exception):
    pass


class GaveUp(Exception):
    """Says why there is no outcome."""


class Refusal(Exception):
    def __init__(self, envelope: Json) -> None:
        self.envelope = envelope


def _show_help(context: typer.Context, asked: bool) -> None:
    """Exit 0 means "go ahead" here, and text from a variable may happen to be `-h`."""
    if asked:
        print(context.get_help())
        raise typer.Exit(2)


Help = Annotated[
    bool, typer.Option("-h", "--help", callback=_show_help, is_eager=True, help="Show this, and exit 2.")
]


@app.command(add_help_option=False)
def call(
    tool: Annotated[str, typer.Argument(metavar="TOOL", help="The tool's name.")],
    arguments: Annotated[str, typer.Argument(metavar="JSON", help="Its arguments; - reads stdin.")] = "{}",
    key: Key = None,
    timeout: Timeout = 3600,
    _: Help = False,
) -> None:
    """Call a tool through the API, and wait for the outcome.

    It needs only SAYSO_URL and SAYSO_TOKEN. It prints the outcome as JSON, and exits 0 only if every
    write ran as it was asked.
    """
    try:
        parsed = json.loads(sys.stdin.read() if arguments == "-" else arguments)
    except (ValueError, RecursionError) as error:
        raise typer.BadParameter(f"it is not valid JSON: {error}.", param_hint="JSON") from None
    raise typer.Exit(_call_and_print(tool, parsed, key, timeout))


@app.command(add_help_option=False)
def ask(
    text: Annotated[
        str, typer.Argument(metavar="TEXT", callback=not_blank, help="What you are about to do.")
    ],
    key: Key = None,
    timeout: Timeout = 3600,
    _: Help = False,
) -> None:
    """Ask for approval through the API, and exit 0 only if it is given.

    It needs only SAYSO_URL and SAYSO_TOKEN.
    """
    # The caller acts on each answer, so a second job must not be handed the first one's approval.
    raise typer.Exit(_call_and_print("request_approval", {"text": text}, key or uuid.uuid4().hex, timeout))


def _call_and_print(tool: str, arguments: object, key: str | None, timeout: float) -> int:
    key = key and key.strip()
    try:
        if key and not key.isprintable():
            raise BadSetUp("--key must be one line of printable text.")
        with _connected() as http, _interrupted_by_sigterm():
            envelope = see_through(http, tool, arguments, key, timeout)
    except BadSetUp as error:
        print(error, file=sys.stderr)
        return 2
    print(json.dumps(envelope))
    return exit_status(envelope)


def exit_status(envelope: Json) -> int:
    """0 only if every write ran as it was asked. Where the envelope is `ok` all the same, stderr says why."""
    if envelope.get("ok") is not True:
        return 1
    if "edited" in envelope:
        print("It ran with other arguments, because a person edited it.", file=sys.stderr)
        return 1
    if (writes := envelope.get("writes")) and writes["ending"] != "done":
        counts = ", ".join(f"{number} {outcome}" for outcome, number in writes["counts"].items())
        print(f"Not every write ran as it was asked: {counts}.", file=sys.stderr)
        return 1
    return 0


def see_through(http: httpx2.Client, tool: str, arguments: object, key: str | None, timeout: float) -> Json:
    """The call's envelope. If there is none in time, the call is cancelled, so that it cannot run later."""
    started, id = time.monotonic(), None
    deadline = started + timeout
    try:
        answer = _send(
            http,
            "POST",
            "v1/calls",
            deadline if key else min(deadline, started + UNKEYED_PATIENCE),
            params={"wait": 0},  # Until its id is known, the call cannot be cancelled.
            content=json.dumps({"tool": tool, "arguments": arguments}),
            headers={"Idempotency-Key": key.encode()} if key else {},
        )
        id = answer["id"]
        if answer.get("repeat"):
            print(f"This repeats {id}, so no new call was made.", file=sys.stderr)
        if answer["status"] == "pending":
            print(f"Waiting for {id}.", file=sys.stderr)
        told, poll = None, FIRST_POLL_SECONDS
        while answer["status"] == "pending":
            if (reason := answer.get("reason")) and reason != told:
                print(reason, file=sys.stderr)
            if (left := deadline - time.monotonic()) <= 0:
                raise GaveUp(f"It had no outcome after {timeout:g} s.")
            answer = _send(http, "GET", f"v1/calls/{id}", deadline, params={"wait": min(left, poll)})
            told, poll = reason, POLL_SECONDS
    except Refusal as refusal:
        return _give_up(http, id, refusal.envelope["error"]["message"]) if id else refusal.envelope
    except (GaveUp, KeyboardInterrupt) as error:
        return _give_up(http, id, str(error) or "The command was interrupted.")
    return dict(answer["outcome"])


def _give_up(http: httpx2.Client, id: str | None, why: str) -> Json:
    if id:
        with suppress(GaveUp, Refusal):
            answer = _send(http, "DELETE", f"v1/calls/{id}", time.monotonic() + CANCEL_SECONDS)
            if answer["status"] == "done":
                print(why, file=sys.stderr)
                return dict(answer["outcome"])
    doubt = (
        f"{id} could not be cancelled, and may yet run." if id else "If the call was stored, it may yet run."
    )
    return {"ok": False, "error": {"code": "outcome_unknown", "message": f"{why} {doubt}"}}


def _send(http: httpx2.Client, method: str, path: str, deadline: float, **options: Any) -> Json:
    """Tries until the deadline, which rides out a restart. Raises GaveUp or Refusal."""
    told = in_doubt = False
    while True:
        left = max(deadline - time.monotonic(), 0)
        try:
            response = http.request(method, path, timeout=min(left, POLL_SECONDS) + ANSWER_SECONDS, **options)
        except httpx2.RequestError as error:
            cause = str(error).rstrip(".") or type(error).__name__
            trouble, pause = f"{http.base_url} cannot be reached: {cause}.", RETRY_SECONDS
            in_doubt |= not isinstance(error, httpx2.ConnectError)
        else:
            after = response.headers.get("retry-after", "")
            pause = max(RETRY_SECONDS, int(after) if after.isdecimal() else 0)
            # A 429 made no call, so it is safe to report. After a 5xx, the call may have been stored.
            if response.status_code not in _TRY_AGAIN or (response.status_code == 429 and pause > left):
                return _answer_in(response, in_doubt)
            in_doubt |= response.status_code != 429
            trouble = f"The API answered {response.status_code}: {response.text[:200].strip()}"
        if pause > left:
            raise GaveUp(trouble)
        if not told:
            print(f"{trouble} Trying again.", file=sys.stderr)
            told = True
        time.sleep(pause)


def _answer_in(response: httpx2.Response, in_doubt: bool) -> Json:
    """`in_doubt` says that an earlier try may have been stored, which a refusal of this one does not undo."""
    with suppress(ValueError):
        match response.status_code, response.json():
            case 200, {"id": str(), "status": "done", "outcome": {"ok": bool()}} as answer:
                return dict(answer)
            case 202, {"id": str(), "status": "pending"} as answer:
                return dict(answer)
            case _, {"ok": False, "error": {"message": str(message)}} as envelope:
                raise GaveUp(message) if in_doubt else Refusal(dict(envelope))
    raise GaveUp(f"The answer, with status {response.status_code}, is not Sayso's. Check SAYSO_URL.")


def _connected() -> httpx2.Client:
    url, token = (os.environ.get(name, "").strip() for name in ("SAYSO_URL", "SAYSO_TOKEN"))
    if not (token and token.isascii() and token.isprintable()):
        raise BadSetUp("Set SAYSO_TOKEN to what `sayso token create` printed.")
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
    with suppress(httpx2.InvalidURL):
        if (address := httpx2.URL(url)).scheme in ("http", "https") and address.host:
            return httpx2.Client(base_url=address, headers=headers)
    raise BadSetUp("Set SAYSO_URL to the address of `sayso api`, such as http://127.0.0.1:8800.")


@contextmanager
def _interrupted_by_sigterm() -> Iterator[None]:
    """That is how a CI system stops a job."""
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
