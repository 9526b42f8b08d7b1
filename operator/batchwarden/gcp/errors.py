"""Sorts Google's errors by what should happen next."""

from dataclasses import replace

import grpc
from google.api_core.exceptions import GoogleAPICallError
from google.auth.exceptions import GoogleAuthError, TransportError
from google.rpc.error_details_pb2 import RetryInfo  # type: ignore[import-untyped]

from batchwarden.gcp.http import MAX_RETRY_AFTER_SECONDS, RestError, retry_after
from batchwarden.policy.diagnosis.observation import CallFailure, FailureKind

GOOGLE_ERRORS = (GoogleAPICallError, GoogleAuthError)

_NO_SUCH_LOCATION = "LOCATION_POLICY_VIOLATED"
_KINDS = {
    "INVALID_ARGUMENT": FailureKind.REJECTED,
    "OUT_OF_RANGE": FailureKind.REJECTED,
    "PERMISSION_DENIED": FailureKind.DENIED,
    "UNAUTHENTICATED": FailureKind.UNAUTHENTICATED,
    "FAILED_PRECONDITION": FailureKind.DENIED,
    # Where it isn't the job that is missing, it is the project or something else that the class names.
    "NOT_FOUND": FailureKind.DENIED,
}


def classify(error: GoogleAPICallError | GoogleAuthError) -> CallFailure:
    if isinstance(error, GoogleAuthError):
        kind = FailureKind.TRANSIENT if isinstance(error, TransportError) else FailureKind.UNAUTHENTICATED
        return CallFailure(kind, type(error).__name__, str(error))
    code = error.grpc_status_code.name if error.grpc_status_code else "UNKNOWN"
    reason = error.reason or ""
    kind = FailureKind.REGION_REFUSED if reason == _NO_SUCH_LOCATION else _KINDS.get(code, FailureKind.TRANSIENT)
    return CallFailure(kind, code, error.message, reason)


def classify_probe(error: GoogleAPICallError | GoogleAuthError) -> CallFailure:
    """For a class's check, to which a source of tokens that is down is no answer."""
    failure = classify(error)
    return replace(failure, kind=FailureKind.TRANSIENT) if _is_token_outage(error) else failure


def _is_token_outage(error: BaseException | None) -> bool:
    """Whether the source of the operator's own token failed to answer. google-auth words that as it does a refusal."""
    if not isinstance(error, GoogleAuthError | RestError):
        return False
    if isinstance(error, RestError):
        return error.may_pass
    if isinstance(error, TransportError):  # the metadata server's refusals come as this too, with the response
        return getattr(error.args[-1], "status", None) not in (400, 401, 403, 404)
    return bool(error.retryable) or _is_token_outage(error.__cause__)


def retry_delay(error: GoogleAPICallError | GoogleAuthError) -> float:
    """The seconds that Batch asks us to wait, or 0. Over gRPC it says so in a RetryInfo, or in the metadata."""
    if not isinstance(error, GoogleAPICallError):
        return 0
    delays = [info.retry_delay.ToNanoseconds() / 1e9 for info in error.details if isinstance(info, RetryInfo)]
    if isinstance(error.response, grpc.aio.AioRpcError):
        metadata = [*(error.response.initial_metadata() or ()), *(error.response.trailing_metadata() or ())]
        delays += [retry_after(value) for key, value in metadata if key == "retry-after"]
    return float(min(max([0, *delays]), MAX_RETRY_AFTER_SECONDS))
