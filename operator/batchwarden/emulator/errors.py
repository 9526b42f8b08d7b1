"""The errors that the emulator raises."""

from typing import Any, TypeAlias

import grpc
from google.rpc.error_details_pb2 import ErrorInfo  # type: ignore[import-untyped]
from google.rpc.status_pb2 import Status  # type: ignore[import-untyped]

Json: TypeAlias = dict[str, Any]

# HTTP status: its gRPC code, and the reason that Compute Engine adds.
_HTTP_STATUSES = {
    400: (grpc.StatusCode.INVALID_ARGUMENT, "invalid"),
    401: (grpc.StatusCode.UNAUTHENTICATED, "authError"),
    403: (grpc.StatusCode.PERMISSION_DENIED, "forbidden"),
    404: (grpc.StatusCode.NOT_FOUND, "notFound"),
    429: (grpc.StatusCode.RESOURCE_EXHAUSTED, "rateLimitExceeded"),
    500: (grpc.StatusCode.INTERNAL, "internalError"),
    502: (grpc.StatusCode.UNAVAILABLE, "backendError"),
    503: (grpc.StatusCode.UNAVAILABLE, "backendError"),
    504: (grpc.StatusCode.DEADLINE_EXCEEDED, "backendError"),
}
_STATUS_OF_CODE = {code: status for status, (code, _) in _HTTP_STATUSES.items()} | {
    grpc.StatusCode.FAILED_PRECONDITION: 400,
    grpc.StatusCode.OUT_OF_RANGE: 400,
    grpc.StatusCode.ALREADY_EXISTS: 409,
    grpc.StatusCode.ABORTED: 409,
    grpc.StatusCode.CANCELLED: 499,
    grpc.StatusCode.UNIMPLEMENTED: 501,
}


class ApiError(Exception):
    """A refusal that a client receives as a gRPC status, or over HTTP as `http_status` and `body`."""

    def __init__(self, code: grpc.StatusCode, message: str, reason: str = "") -> None:
        """A `reason` goes with it as an ErrorInfo."""
        super().__init__(code, message)
        self.code = code
        self.info = ErrorInfo(reason=reason, domain="googleapis.com") if reason else None
        self.message = message
        self.http_status = _STATUS_OF_CODE.get(code, 500)
        self.body: Json = {"error": {"code": self.http_status, "message": message, "status": code.name}}
        if self.info:
            kind = f"type.googleapis.com/{self.info.DESCRIPTOR.full_name}"
            self.body["error"]["details"] = [{"@type": kind, "reason": reason, "domain": self.info.domain}]

    def grpc_trailers(self, message: str) -> tuple[tuple[str, bytes], ...]:
        """For the `message` that is sent, which the client compares with this copy."""
        if not self.info:
            return ()
        status = Status(code=self.code.value[0], message=message)
        status.details.add().Pack(self.info)
        return (("grpc-status-details-bin", status.SerializeToString()),)

    def __str__(self) -> str:
        return f"{self.code.name}: {self.message}"


class HttpError(ApiError):
    """A refusal by one of the APIs that are served only over HTTP."""

    def __init__(self, http_status: int, message: str, from_compute: bool = True) -> None:
        code, reason = _HTTP_STATUSES.get(http_status, (grpc.StatusCode.UNKNOWN, "unknown"))
        super().__init__(code, message)
        self.http_status = http_status
        legacy = {"errors": [{"message": message, "domain": "global", "reason": reason}]}
        detail = legacy if from_compute else {"status": code.name}
        self.body = {"error": {"code": http_status, "message": message, **detail}}


class EmulatorError(Exception):
    """The emulator cannot be set up as asked."""


class WorldError(EmulatorError):
    """A world, or a change to one, is not valid."""


def invalid(message: str) -> ApiError:
    return ApiError(grpc.StatusCode.INVALID_ARGUMENT, message)


def invalid_field(field: str, reason: str) -> ApiError:
    return invalid(f"{field} field is invalid. {reason}")


def not_found(resource: str) -> ApiError:
    return ApiError(grpc.StatusCode.NOT_FOUND, f'Resource "{resource}" was not found')


def wrong_state(message: str) -> ApiError:
    return ApiError(grpc.StatusCode.FAILED_PRECONDITION, message)
