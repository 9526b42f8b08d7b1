"""Which parts of a BatchJob its schedule reads, and which changes to them call for a new decision."""

from batchwarden.api import (
    CANCEL_ANNOTATION,
    HELD_ANNOTATION,
    JOB_KIND,
    RECREATED_ANNOTATION,
    SCHEDULED_TIME_ANNOTATION,
    Body,
)
from batchwarden.policy.cron.children import Child, parent_of
from batchwarden.policy.cron.presentation import HoldUp
from batchwarden.policy.identity import has_another_runs_result

_IDENTITY = ("namespace", "name", "uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp")
_ANNOTATIONS = (CANCEL_ANNOTATION, HELD_ANNOTATION, RECREATED_ANNOTATION, SCHEDULED_TIME_ANNOTATION)
_STATUS = ("observedGeneration", "run", "phase", "reason", "message", "startTime", "completionTime")


def part_for_schedule(job: Body) -> Body:
    metadata = _only(job["metadata"], *_IDENTITY, "labels", "ownerReferences")
    metadata["annotations"] = _only(job["metadata"].get("annotations", {}), *_ANNOTATIONS)
    status = _only(job.get("status", {}), *_STATUS)
    if has_another_runs_result(job):  # which can't be told without the spec
        status.pop("observedGeneration", None)
    return {"kind": JOB_KIND, "metadata": metadata, "status": status}


def concerns_schedule(old: Body | None, new: Body, *, is_held_up: bool) -> bool:
    """How a job is getting on matters only while a newer one waits for it. A new job has no `old`."""
    if old is None:
        return True
    before, after = Child(old), Child(new)
    return _standing(before) != _standing(after) or (is_held_up and _progress(before) != _progress(after))


def _standing(child: Child) -> object:
    metadata = child.body["metadata"] | {"resourceVersion": None}
    # The start of an ownerless job's run can show that the job was restored.
    started = None if parent_of(child.body) else child.status.get("startTime")
    return metadata, child.is_held, child.is_finished, child.succeeded_at, started


def _progress(child: Child) -> object:
    return child.status.get("run"), child.reason, HoldUp.among([child], are_cancelled=False).explanation


def _only(fields: Body, *keys: str) -> Body:
    return {key: fields[key] for key in keys if key in fields}
