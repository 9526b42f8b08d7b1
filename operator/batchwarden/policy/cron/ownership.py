"""Which BatchJobs are a CronBatchJob's. A restore gives both new uids, and drops the references between them."""

from datetime import datetime, timedelta

from batchwarden.api import Body
from batchwarden.api.base import read_time
from batchwarden.policy.cron.children import Child, child_name, label_of, parent_of, short_name
from batchwarden.policy.origin import restore_name

# The operator's clock may be behind the API server's.
_CLOCK_ERROR = timedelta(seconds=5)


def belongs_to(job: Body, cron: Body) -> bool:
    return bool((parent_of(job) or {}).get("uid") == cron["metadata"]["uid"]) or lost_its_owner(job, cron)


def lost_its_owner(job: Body, cron: Body) -> bool:
    """In a restore. A job that was orphaned on purpose, or only looks like one of the schedule's, is left alone."""
    metadata, time = job["metadata"], Child(job).scheduled_time
    if any(owner.get("controller") for owner in metadata.get("ownerReferences", ())):
        return False
    is_labelled = label_of(job) == short_name(cron)
    if not (is_labelled and time and metadata["name"] == child_name(cron, time)):
        return False
    if "deletionTimestamp" in cron["metadata"]:  # perhaps with --cascade=orphan
        return False
    return is_restored(job) or is_restored(cron) or _is_younger_than_its_run(job)


def is_restored(body: Body) -> bool:
    return restore_name(body["metadata"]) is not None


def _is_younger_than_its_run(job: Body) -> bool:
    """The sign of a restore by a tool that leaves no label."""
    created, started = job["metadata"]["creationTimestamp"], read_time(job.get("status", {}).get("startTime"))
    return started is not None and started < datetime.fromisoformat(created) - _CLOCK_ERROR
