"""How a call ends. A refusal is a value, and the model and a script are given the same one."""

import json
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Self

from sayso.base.canonical import encode


class Code(StrEnum):
    OK = "ok"
    PENDING = "pending"

    SCRIPT_CALL_LIMIT = "script_call_limit"
    RUN_CALL_LIMIT = "run_call_limit"

    UNKNOWN_TOOL = "unknown_tool"
    NOT_ACTIVE = "not_active"
    DIRECT_ONLY = "direct_only"
    SANDBOX_BUSY = "sandbox_busy"
    INVALID_ARGUMENTS = "invalid_arguments"

    NOT_PERMITTED = "not_permitted"
    DUPLICATE_CALL = "duplicate_call"
    APPROVAL_LIMIT = "approval_limit"
    NO_APPROVER = "no_approver"
    SKIPPED = "skipped"

    DECLINED = "declined"
    CHANGES_REQUESTED = "changes_requested"
    EXPIRED = "expired"
    UNDELIVERABLE = "undeliverable"
    CANCELLED = "cancelled"
    PREVIEW_CHANGED = "preview_changed"
    CHANGED_SINCE = "changed_since"
    NOT_REACHED = "not_reached"
    """A card listed the call, and it was never made. So no caller is told this."""

    TOOL_FAILED = "tool_failed"
    TOOL_TIMEOUT = "tool_timeout"
    OUTCOME_UNKNOWN = "outcome_unknown"
    RESULT_TOO_LARGE = "result_too_large"

    SCRIPT_FAILED = "script_failed"
    SCRIPT_TIMEOUT = "script_timeout"
    SCRIPT_DIVERGED = "script_diverged"


CALL_LIMITS = (Code.SCRIPT_CALL_LIMIT, Code.RUN_CALL_LIMIT)
"""After one of these, a script makes no more calls."""

RAN = frozenset({Code.OK, Code.RESULT_TOO_LARGE})
"""The outcomes of a call that certainly took effect."""


@dataclass(frozen=True)
class Outcome:
    code: Code
    envelope: str
    """The JSON text that the caller reads."""

    @classmethod
    def success(cls, result: Any, **beside: Any) -> Self:
        return cls(Code.OK, encode({"ok": True, "result": result, **beside}))

    @classmethod
    def error(cls, code: Code, message: str) -> Self:
        return cls(code, encode({"ok": False, "error": {"code": code, "message": message}}))

    def adding(self, **fields: Any) -> Self:
        return type(self)(self.code, encode(json.loads(self.envelope) | fields))

    @property
    def result(self) -> Any:
        """What a call that succeeded has returned."""
        return json.loads(self.envelope)["result"]

    @property
    def message(self) -> str:
        """Why the call failed; empty if it did not."""
        return "" if self.code == Code.OK else str(json.loads(self.envelope)["error"]["message"])
