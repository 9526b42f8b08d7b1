"""Which lane of the work queue a job takes. Each lane has its own workers, so one that hangs holds up no other."""

from typing import NamedTuple

from batchwarden.api import CANCEL_ANNOTATION, Body
from batchwarden.api.machine_choice import region_of
from batchwarden.pacing import Priority
from batchwarden.policy.admission.classes import Classes, JobClass, find_class


class Lane(NamedTuple):
    priority: Priority
    place: str
    """The project and region that the job's calls will most likely go to."""


def lane_of(job: Body | None, classes: Classes, *, is_urgent: bool) -> Lane:
    if job is None:
        return Lane(Priority.URGENT, "")
    metadata, spec, status = job["metadata"], job.get("spec", {}), job.get("status", {})
    attempt = (status.get("attempts") or [{}])[-1]
    is_stopping = spec.get("cancel") or spec.get("suspend") or "verdict" in status or "deletionTimestamp" in metadata
    priority = Priority.FOLLOW if "uid" in attempt else Priority.SUBMIT
    if "completionTime" in status:
        priority = Priority.FOLLOW
    elif is_urgent or is_stopping or CANCEL_ANNOTATION in (metadata.get("annotations") or ()):
        priority = Priority.URGENT
    if attempt:
        return Lane(priority, attempt["job"].rpartition("/jobs/")[0])

    found = find_class(spec.get("className"), metadata["namespace"], None, classes)
    if not isinstance(found, JobClass):
        return Lane(priority, "")
    first = (spec.get("machines") or found.spec.defaults.written.get("machines") or [{}])[0]
    regions = first.get("regions") or [region_of(zone) for zone in first.get("zones", ())] or found.regions
    return Lane(priority, f"projects/{found.spec.project}/locations/{regions[0]}")
