"""One stream of log lines for Sayso, its plugins and their libraries, with no secret in it."""

import json
import logging
import sys
import threading
from contextvars import ContextVar
from functools import partial
from types import TracebackType
from typing import Any, TextIO

import structlog
from structlog.typing import EventDict, Processor

from sayso.base.masking import Mask
from sayso.base.scrubbing import Scrubber

LEVELS = {"debug": logging.DEBUG, "info": logging.INFO, "warning": logging.WARNING, "error": logging.ERROR}

# Below the level of a warning these log every request, some of them with its body.
_TALKATIVE = (
    *("aiohttp", "alembic", "anthropic", "asyncio", "httpcore", "httpcore2", "httpx", "httpx2"),
    *("markdown_it", "mcp", "openai", "psycopg", "redis", "rq", "slack_bolt", "slack_sdk", "websockets"),
)

MASK: ContextVar[Mask | None] = ContextVar("mask", default=None)
"""Hides the secret arguments of the call that this thread is making."""

log = structlog.get_logger()


def configure(
    scrubber: Scrubber, *, level: str = "info", process: str | None = None, stream: TextIO | None = None
) -> None:
    """Write JSON lines to standard error, or plain lines if it is a terminal. `level` is a key of LEVELS."""
    stream = stream or sys.stderr
    renderer: Processor = structlog.processors.JSONRenderer()
    stamp = structlog.processors.TimeStamper("iso", utc=True)
    if stream.isatty():
        renderer = structlog.dev.ConsoleRenderer(exception_formatter=structlog.dev.plain_traceback)
        stamp = structlog.processors.TimeStamper("%H:%M:%S", utc=False)
    formatter = structlog.stdlib.ProcessorFormatter(
        processors=[
            structlog.contextvars.merge_contextvars,
            structlog.stdlib.add_log_level,
            stamp,
            partial(_name_source, process),
            structlog.stdlib.ProcessorFormatter.remove_processors_meta,
            structlog.processors.format_exc_info,  # As Python prints it: without local variables.
            partial(_scrub, scrubber),
            renderer,
        ]
    )
    handler = _Handler(stream)
    handler.setFormatter(formatter)
    logging.basicConfig(handlers=[handler], level=LEVELS[level], force=True)
    for library in _TALKATIVE:
        logging.getLogger(library).setLevel(max(LEVELS[level], logging.WARNING))
    logging.captureWarnings(True)
    structlog.configure(
        processors=[structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
        wrapper_class=structlog.make_filtering_bound_logger(LEVELS[level]),
        logger_factory=structlog.stdlib.LoggerFactory(),
    )
    sys.excepthook = _log_crash
    threading.excepthook = lambda crash: _log_crash(crash.exc_type, crash.exc_value, crash.exc_traceback)


class _Handler(logging.StreamHandler[TextIO]):
    def handleError(self, record: logging.LogRecord) -> None:
        """The standard report would print the line's arguments unscrubbed."""
        if not isinstance(sys.exception(), OSError) and record.name != __name__:
            log.error("log_line_unreadable", file=record.pathname, line=record.lineno)


def _log_crash(kind: type[BaseException], error: BaseException | None, trace: TracebackType | None) -> None:
    if not issubclass(kind, SystemExit):
        log.error("crashed", exc_info=(kind, error, trace))


def _name_source(process: str | None, _logger: Any, _method: str, event: EventDict) -> EventDict:
    if process:
        event.setdefault("process", process)
    if not event["_from_structlog"]:
        event["logger"] = event["_record"].name
    return event


def _scrub(scrubber: Scrubber, _logger: Any, _method: str, event: EventDict) -> EventDict:
    # Objects become text first, so that the renderer shows nothing that the scrubber has not seen.
    scrubbed: EventDict = scrubber.data(json.loads(json.dumps(event, default=str, skipkeys=True)))
    return mask.over(scrubbed) if (mask := MASK.get()) else scrubbed
