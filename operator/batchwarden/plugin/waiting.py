"""`wait`: what has become of each job, and of all of them together."""

from dataclasses import dataclass, replace
from enum import StrEnum

from batchwarden.api import Body
from batchwarden.plugin.job_view import JobView
from batchwarden.plugin.stored import as_the_operator_reads


class Result(StrEnum):
    """The one that matters most comes first."""

    FAILED = "Failed"
    UNKNOWN = "Unknown"
    UNFINISHED = "Unfinished"
    SUCCEEDED = "Succeeded"


@dataclass(frozen=True)
class Progress:
    name: str
    uid: str
    result: Result
    phase: str
    reason: str
    message: str
    tasks: str | None

    @classmethod
    def of(cls, body: Body) -> "Progress":
        job = JobView(as_the_operator_reads(body))
        result = Result.UNFINISHED
        if job.is_finished:
            result = Result.SUCCEEDED if job.has_succeeded else Result.FAILED
        tasks = job.status.get("progress") if job.is_current else None
        return cls(job.name, job.uid, result, job.phase, job.reason, job.message, tasks)

    def after(self, body: Body | None, *, is_deleted: bool = False) -> "Progress":
        """Takes in a newer copy of the object. A result is never revised, nor taken from a re-created object."""
        if self.result is not Result.UNFINISHED:
            return self
        if body is None or body["metadata"]["uid"] != self.uid:
            happened = "deleted and created again" if body else "deleted"
            message = f"It was {happened} while the API server was out of reach, so its result is unknown."
            return replace(self, result=Result.UNKNOWN, phase="Deleted", reason="Deleted", message=message)
        now = Progress.of(body)
        if is_deleted and now.result is Result.UNFINISHED:
            message = "It was deleted before it finished."
            return replace(now, result=Result.FAILED, phase="Deleted", reason="Deleted", message=message)
        return now


def overall(jobs: list[Progress]) -> Result:
    return min((job.result for job in jobs), key=list(Result).index)
