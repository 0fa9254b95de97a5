"""The one shape of an error."""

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
}
BUG = "fleet-rlm failed, and the server's log has the details. Please report it."
_CODES = {413: "too_large", 422: "invalid"}  # Python's own names for these change from version to version.
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}


class Error(BaseModel):
    error: str = Field(description="The cause and the fix.")
    code: str = Field(description="Such as not_found or conflict. It follows from the status.")

    @classmethod
    def of(cls, status: int, message: object) -> "Error":
        return cls(
            error=encodable(clip(str(message), 5000)), code=_CODES.get(status) or HTTPStatus(status).name.lower()
        )


def status_of(error: BaseException) -> int:
    return next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 400)


def refusal(status: int, message: object) -> JSONResponse:
    return JSONResponse(Error.of(status, message).model_dump(), status, _HEADERS.get(status))
