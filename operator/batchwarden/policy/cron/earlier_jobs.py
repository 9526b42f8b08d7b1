"""A schedule's live Batch jobs from an earlier cluster. Their BatchJobs were never in git, so nothing applies them."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from batchwarden.api import RECREATED_ANNOTATION, Body
from batchwarden.policy.admission.classes import JobClass
from batchwarden.policy.cron.children import child_manifest, child_name
from batchwarden.policy.diagnosis.observation import Observation
from batchwarden.policy.diagnosis.reports import Record
from batchwarden.policy.identity import identity_of
from batchwarden.policy.labels import DEFINITION_LABEL, INSTALLATION_LABEL, NAME_LABEL, NAMESPACE_LABEL, label_value
from batchwarden.policy.origin import origin_of


@dataclass(frozen=True)
class EarlierJob:
    time: datetime
    record: Record


@dataclass(frozen=True)
class Found:
    """The answer to a `Search`."""

    jobs: tuple[EarlierJob, ...] = ()
    failure: str | None = None
    """Why nothing is known, in sentences."""
    is_newer_than_any_rebuild: bool = False


def found_in(live: Observation, cron: Body, job_class: JobClass) -> Found:
    if live.failure:  # its message may differ each time, and so cost a write
        return Found(failure=f"Listing the jobs of project {live.name} fails with {live.failure.code}.")
    if silent := [region for region in job_class.regions if region in live.unreachable]:
        return Found(failure=f"Batch gives no answer from {', '.join(silent)}.")
    return Found(_jobs_of(cron, live.listed))


def _jobs_of(cron: Body, live: Iterable[Record]) -> tuple[EarlierJob, ...]:
    """Oldest first. A long name loses its time in a label, so the time is read from the task's variable."""
    found, namespace = [], cron["metadata"]["namespace"]
    for record in live:
        if not record.scheduled_time or record.labels.get(NAMESPACE_LABEL) != namespace:
            continue
        with suppress(ValueError):  # any job may set that variable, to anything
            time = datetime.fromisoformat(record.scheduled_time)
            if time.tzinfo and record.labels.get(NAME_LABEL) == label_value(child_name(cron, time)):
                found.append(EarlierJob(time, record))
    return tuple(sorted(found, key=lambda job: job.time))


def manifest_to_take_up(cron: Body, job: EarlierJob) -> Body | None:
    """None unless a BatchJob from today's template would adopt the Batch job, and so start nothing afresh."""
    manifest, labels = child_manifest(cron, job.time), job.record.labels
    manifest["metadata"]["annotations"][RECREATED_ANNOTATION] = "true"
    metadata = manifest["metadata"] | {"uid": ""}
    identity = identity_of(labels[INSTALLATION_LABEL], metadata, manifest["spec"])
    is_same_run = identity.owns(labels) or origin_of(identity, metadata, "", None).did_same_work(labels)
    is_same_task = labels.get(DEFINITION_LABEL) == identity.definition
    # A run that was being stopped by the deletion of its object would go on.
    return manifest if is_same_run and is_same_task and not job.record.state.is_stopping else None
