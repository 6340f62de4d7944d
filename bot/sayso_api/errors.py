"""Errors of the API itself, such as a bad token. They have the same JSON form as a refused call."""

from typing import Any

from pydantic import ValidationError
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse

from sayso.base.outcomes import Code
from sayso.base.refusals import Cause, Refused

_OF_CAUSE = {
    Cause.INVALID: (400, Code.INVALID_ARGUMENTS),
    Cause.NOT_ALLOWED: (403, Code.NOT_PERMITTED),
    Cause.NOT_FOUND: (404, "not_found"),
    Cause.REPEATED: (409, Code.DUPLICATE_CALL),
    Cause.TOO_LATE: (410, "not_found"),
    Cause.LIMIT: (429, "token_limit"),
    Cause.UNAVAILABLE: (503, "unavailable"),
}
_RETRY_SECONDS = 5


class ApiError(Exception):
    def __init__(
        self, cause: Cause, message: str, *, status: int | None = None, retry_after: int = _RETRY_SECONDS
    ) -> None:
        """`status` is for where HTTP has a closer one than the cause's own."""
        usual, code = _OF_CAUSE[cause]
        self.status = status or usual
        self.envelope: dict[str, Any] = {"ok": False, "error": {"code": code, "message": message}}
        self._retry_after = retry_after

    @classmethod
    def of(cls, error: Refused | Exception) -> "ApiError":
        match error:
            case ApiError():
                return error
            case Refused(cause, reason):
                return cls(cause, reason)
            case ValidationError():
                first = error.errors()[0]
                where = ".".join(map(str, first["loc"]))[:80] or "The request"
                return cls(Cause.INVALID, f"{where}: {first['msg']}.")
            case HTTPException(status_code=status):
                return cls(
                    Cause.NOT_FOUND, "There is no such route. /openapi.json lists them.", status=status
                )
        return cls(Cause.UNAVAILABLE, "Sayso hit an error of its own. Its log has the details.", status=500)

    def response(self) -> JSONResponse:
        headers = {"WWW-Authenticate": "Bearer"} if self.status == 401 else {}
        if self.status in (429, 503):
            headers["Retry-After"] = str(self._retry_after)
        return JSONResponse(self.envelope, self.status, headers)
