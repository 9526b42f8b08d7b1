"""The answer of `why` for a CronBatchJob, in the shape that `-o json` prints."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from batchwarden.api import CRON_KIND, CRON_PLURAL, GROUP, Body
from batchwarden.api.base import StatusModel
from batchwarden.api.cron import CronBatchJobStatus, CronReason
from batchwarden.api.vocabulary import NOT_OBSERVED
from batchwarden.plugin.advice import UNHEARD_OF, Step, find_the_operator
from batchwarden.plugin.job_view import STALE, JobView
from batchwarden.plugin.report import NextStep
from batchwarden.policy.cron.children import Child
from batchwarden.policy.cron.ownership import belongs_to
from batchwarden.policy.cron.presentation import HoldUp
from batchwarden.policy.deadlines import timestamp

# A busy operator, or a clock that is a little out, must not look like an operator that is down.
_LATENESS_ALLOWED = timedelta(minutes=5)

ADVICE: dict[str, str] = {
    CronReason.SCHEDULED: "Nothing: it is on schedule.",
    CronReason.SUSPENDED: "Nothing: it is being deleted.",
    CronReason.WAITING_FOR_PREVIOUS: "It goes on once the job that the message names has ended.",
    CronReason.REPLACING: "Nothing: it goes on once Batch confirms the stop.",
    CronReason.INVALID_SPEC: "Correct the field that the message names.",
    CronReason.JOB_REFUSED: "Correct spec.jobTemplate, or change the ResourceQuota or policy that refuses the job.",
    CronReason.NAME_TAKEN: "Delete the BatchJob that the message names, or that time is skipped.",
    CronReason.CREATE_FAILED: "The operator keeps trying. If this lasts, check the API server and its webhooks.",
    CronReason.SEARCH_FAILED: "The operator keeps trying. If this lasts, check the class with `batchwarden doctor`.",
}


class ScheduledJob(StatusModel):
    name: str
    time: datetime
    phase: str
    reason: str


class ScheduleReport(StatusModel):
    kind: str = CRON_KIND
    namespace: str
    name: str
    condition: str
    """The one that is True: Ready, Stalled or Reconciling. Unknown if the status is out of date."""
    reason: str
    message: str
    schedule: str
    time_zone: str
    concurrency_policy: str
    due_time: datetime | None
    next_schedule_time: datetime | None
    last_schedule_time: datetime | None
    last_successful_time: datetime | None
    last_missed_time: datetime | None
    jobs: list[ScheduledJob]
    """Oldest first."""
    next_steps: list[NextStep]


def report_on_schedule(cron: Body, jobs: Sequence[Body], now: datetime, flags: str = "") -> ScheduleReport:
    """`jobs` may include others' jobs, and is empty for someone who may not list them."""
    metadata, spec = cron["metadata"], cron["spec"]
    status = CronBatchJobStatus.readable_part(cron.get("status") or {})
    children = sorted((Child(job) for job in jobs if belongs_to(job, cron)), key=lambda child: (child.time, child.name))
    if doubt := _out_of_date(status, metadata["generation"], now):
        condition, (reason, message) = "Unknown", doubt
        steps = [find_the_operator(metadata["namespace"], flags)]
    else:
        condition = next((each.type for each in status.conditions if each.status == "True"), "Unknown")
        reason, message = status.reason, status.message
        steps = _next_steps(cron, status, children, flags)
    times = {name for name in ScheduleReport.model_fields if name.endswith("_time")}
    return ScheduleReport(
        namespace=metadata["namespace"],
        name=metadata["name"],
        condition=condition,
        reason=reason,
        message=message,
        schedule=spec["schedule"],
        time_zone=spec.get("timeZone", "UTC"),
        concurrency_policy=spec.get("concurrencyPolicy", "Allow"),
        **status.model_dump(include=times, by_alias=False),
        jobs=[_scheduled_job(child) for child in children],
        next_steps=[NextStep.of(step) for step in steps],
    )


def _scheduled_job(child: Child) -> ScheduledJob:
    job = JobView(child.body)
    return ScheduledJob(name=job.name, time=child.time, phase=job.phase, reason=job.reason)


def _out_of_date(status: CronBatchJobStatus, generation: int, now: datetime) -> tuple[str, str] | None:
    """A reason and a message to show in place of the status's own."""
    if status.observed_generation < 0:
        return NOT_OBSERVED, "No operator has seen this schedule yet, so it has created no job."
    if (seen := status.observed_generation) != generation:
        return STALE, f"The spec is at generation {generation}, and the operator has seen only {seen}."
    if status.next_schedule_time and now > status.next_schedule_time + _LATENESS_ALLOWED:
        return STALE, f"A job was due at {timestamp(status.next_schedule_time)}, and no operator has acted on that."
    return None


def _next_steps(cron: Body, status: CronBatchJobStatus, children: list[Child], flags: str) -> list[Step]:
    name, reason = cron["metadata"]["name"], status.reason
    last = next((child for child in reversed(children) if child.is_finished), None)

    def kubectl(words: str) -> str:
        return f"kubectl {words} {flags}".strip()

    if reason == CronReason.SCHEDULED and last and not last.succeeded_at:
        text = "The schedule goes on, but the last job to finish did not succeed. To see why:"
        return [Step(text, kubectl(f"batchjob why {last.name}"))]
    if reason == CronReason.SUSPENDED and cron["spec"].get("suspend"):
        return [Step("Resume it. Times that have passed are not made up.", kubectl(f"batchjob resume cbjob/{name}"))]
    if reason in (CronReason.WAITING_FOR_PREVIOUS, CronReason.REPLACING) and (job := _in_the_way(status, children)):
        ask = Step(f"See what {job} is doing.", kubectl(f"batchjob why {job}"))
        cancel = Step("Or, to give it up and let the next job start:", kubectl(f"batchjob cancel {job}"))
        return [ask] if reason == CronReason.REPLACING else [ask, cancel]
    command = None
    if reason == CronReason.INVALID_SPEC:
        command = f"{kubectl(f'get {CRON_PLURAL}.{GROUP} {name} -o yaml')} | kubectl batchjob validate -"
    return [Step(ADVICE.get(reason, UNHEARD_OF), command)]


def _in_the_way(status: CronBatchJobStatus, children: list[Child]) -> str | None:
    uids = {job.uid for job in status.active}
    if active := [child for child in children if child.uid in uids]:
        return HoldUp.among(active, are_cancelled=status.reason == CronReason.REPLACING).job.name
    return status.active[0].name if status.active else None
