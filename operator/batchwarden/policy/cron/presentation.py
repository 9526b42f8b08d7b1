"""What a CronBatchJob tells people and tools: conditions, messages and Events."""

from collections.abc import Sequence

from batchwarden.api.cron import CronBatchJobStatus, CronReason
from batchwarden.api.vocabulary import Phase
from batchwarden.policy.cron.actions import Answer
from batchwarden.policy.cron.children import Child
from batchwarden.policy.deadlines import timestamp
from batchwarden.policy.events import Event

CREATION_TROUBLE = frozenset({CronReason.CREATE_FAILED, CronReason.JOB_REFUSED, CronReason.NAME_TAKEN})
_TROUBLE = CREATION_TROUBLE | {CronReason.INVALID_SPEC}
_BRIEF_WAITS = frozenset({CronReason.WAITING_FOR_PREVIOUS, CronReason.REPLACING})


def listed(children: Sequence[Child]) -> str:
    return children[0].name + (f" (and {len(children) - 1} more)" if children[1:] else "")


def describe_trouble(answer: Answer) -> str:
    name = answer.to.manifest["metadata"]["name"]
    if answer.trouble is CronReason.NAME_TAKEN:
        return f"A BatchJob named {name} exists and is not this CronBatchJob's. Delete it, or that time is skipped."
    verb = "refuses" if answer.trouble is CronReason.JOB_REFUSED else "failed to create"
    return f"The API server {verb} BatchJob {name}, which will be tried again: {answer.detail[:1000]}"


def conditions_that_hold(status: CronBatchJobStatus) -> dict[str, bool]:
    """A suspended schedule is Ready: it is as declared, and Helm would otherwise wait for it for ever."""
    holds = {"Ready": status.reason not in _TROUBLE}
    if status.reason in _TROUBLE:
        holds["Reconciling" if status.reason == CronReason.CREATE_FAILED else "Stalled"] = True
    return holds


def events_between(old: CronBatchJobStatus, new: CronBatchJobStatus, children: Sequence[Child]) -> list[Event]:
    """Only for transitions."""
    found = []
    ended = {job.uid for job in old.active} - {job.uid for job in new.active}
    for child in {child.uid: child for child in children if child.uid in ended and child.is_finished}.values():
        phase = child.status["phase"]
        found.append(Event(f"Job{phase}", f"{child.name}: {child.status['message']}", phase == Phase.FAILED))
    if new.last_missed_time and new.last_missed_time != old.last_missed_time:
        message = f"The job for {timestamp(new.last_missed_time)} was skipped: its startingDeadline has passed."
        found.append(Event("MissedSchedule", message, is_warning=True))
    if new.last_schedule_time and new.last_schedule_time != old.last_schedule_time:
        message = f"Created {new.active[-1].name} for {timestamp(new.last_schedule_time)}."
        found.append(Event("JobCreated", message, is_warning=False))
    if new.reason != old.reason and not (old.reason in _BRIEF_WAITS and new.reason == CronReason.SCHEDULED):
        found.append(Event(new.reason, new.message, is_warning=new.reason in _TROUBLE))
    return found
