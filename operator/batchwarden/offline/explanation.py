"""The message of `explain`: a diagnosis, with what the operator would add from its clock and its status."""

from datetime import UTC, datetime, timedelta

from batchwarden.api.vocabulary import Cause
from batchwarden.gcp.messages import RawMessage
from batchwarden.policy.diagnosis.diagnosis import Diagnosis
from batchwarden.policy.diagnosis.reports import JobState
from batchwarden.policy.diagnosis.silence import LONG_SILENCE, describe_silence, likely_faults
from batchwarden.policy.diagnosis.wording import quote
from batchwarden.policy.status import logs_link

_MINUTE = timedelta(minutes=1)


def explain_job(job: RawMessage, found: Diagnosis, now: datetime) -> str:
    created = job.create_time.ToDatetime(UTC) if job.HasField("create_time") else None
    if found.is_silent:
        return _explain_silence(found, found.last_event_time or created, now)
    has_failed_task = found.task_failure or (found.state is JobState.FAILED and found.task_ran)
    if not has_failed_task or found.state is JobState.SUCCEEDED:
        return found.message
    story = [found.message]
    if found.task_failure and not found.finished and found.cause is not Cause.CANCELLED:
        story.append(found.task_failure.message)
    return " ".join([*story, _point_to_logs(job, created or found.scheduled_time or found.last_event_time)])


def _explain_silence(found: Diagnosis, since: datetime | None, now: datetime) -> str:
    if since is None:
        return (
            f"The job is SCHEDULED with no event, and its status doesn't say since when. {likely_faults(found.setup)}"
        )
    if now - since < LONG_SILENCE:
        return found.message
    return describe_silence(since, (now - since) // _MINUTE * _MINUTE, found.setup, has_vm=found.has_vm)


def _point_to_logs(job: RawMessage, since: datetime | None) -> str:
    policy = job.logs_policy
    if policy.destination == policy.PATH:
        return f"Its logs were written to {quote(policy.logs_path)} on the VM."
    place = "in Cloud Logging, with the job's uid in labels.job_uid."
    if job.uid:
        project = job.name.split("/")[1] if job.name.startswith("projects/") else None
        place = f"at {logs_link(job.uid, project, since)}"
    # A file with an allocationPolicy has the job's definition, and not only its status.
    if job.HasField("allocation_policy") and not policy.destination:
        return f"The job sets no logsPolicy.destination, without which Batch keeps no logs. They would be {place}"
    return f"Its logs are {place}"
