"""Gives every error the same JSON form, and a status."""

from http import HTTPStatus

from pydantic import BaseModel, Field
from starlette.responses import JSONResponse

from fleet_rlm.domain import errors
from fleet_rlm.domain.text import clip, encodable

_STATUSES = {
    errors.ForbiddenError: 403,
    errors.NotFoundError: 404,
    errors.ConflictError: 409,
    errors.BusyError: 429,
    errors.UnavailableError: 503,
    OSError: 503,
    errors.FleetError: 400,
}
_CODES = {413: "too_large", 422: "invalid"}  # Python's own names for these change from version to version.
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}


class Error(BaseModel):
    error: str = Field(description="The cause and the fix.")
    code: str = Field(description="Such as not_found or conflict. It follows from the status.")

    @classmethod
    def of(cls, status: int, message: object) -> "Error":
        code = _CODES.get(status) or HTTPStatus(status).name.lower()
        return cls(error=encodable(clip(str(message), 5000)), code=code)


def describe(error: BaseException) -> tuple[int, str]:
    """Return the status and the message for an error. A bug's details stay in the log."""
    found = ((status, str(error)) for kind, status in _STATUSES.items() if isinstance(error, kind))
    return next(found, (500, "fleet-rlm failed, and the server's log has the details. Please report it."))


def error_response(status: int, message: object) -> JSONResponse:
    return JSONResponse(Error.of(status, message).model_dump(), status, _HEADERS.get(status))
