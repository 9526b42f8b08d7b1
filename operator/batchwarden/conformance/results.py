"""What a probe can find. All but `NotSettled.detail` is fixed words and codes, so it can't name a project."""

from dataclasses import dataclass
from enum import StrEnum


class Reason(StrEnum):
    """Why a question was not settled."""

    CLASS_FORBIDS = "ClassForbids"
    CALL_FAILED = "CallFailed"
    QUOTA_EXCEEDED = "QuotaExceeded"
    CAPACITY_EXHAUSTED = "CapacityExhausted"
    JOB_FAILED = "JobFailed"
    JOB_ENDED_EARLY = "JobEndedEarly"
    TIMED_OUT = "TimedOut"
    INTERRUPTED = "Interrupted"


class NotSettled(Exception):
    def __init__(self, reason: Reason, detail: str, code: str | None = None) -> None:
        super().__init__(detail)
        self.reason = reason
        self.code = code
        """A gRPC status, or the cause of a job's failure."""
        self.detail = detail
        """May quote Batch and the class, so it stays out of the JSON report."""


class Result(StrEnum):
    AGREES = "agrees"
    DIFFERS = "differs"
    NOT_SETTLED = "not settled"


@dataclass(frozen=True)
class Row:
    id: str
    question: str
    assumed: str
    observed: str | NotSettled

    @property
    def result(self) -> Result:
        if isinstance(self.observed, NotSettled):
            return Result.NOT_SETTLED
        return Result.AGREES if self.observed == self.assumed else Result.DIFFERS

    def as_json(self) -> dict[str, str | None]:
        fields = {"id": self.id, "question": self.question, "result": self.result, "assumed": self.assumed}
        if isinstance(self.observed, NotSettled):
            return {**fields, "observed": None, "reason": self.observed.reason, "code": self.observed.code}
        return {**fields, "observed": self.observed, "reason": None, "code": None}
