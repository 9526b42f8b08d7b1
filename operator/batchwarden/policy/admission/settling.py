"""A dependency's result that may be about to be replaced, and so counts only after a settling time.

The stages of a pipeline are applied one by one. When all are rerun, a later stage can arrive a moment before an
earlier one, whose object then still shows the result of its old run.
"""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from batchwarden.api.job import Dependency
from batchwarden.api.status import BatchJobStatus
from batchwarden.policy.admission.dependencies import Dependencies, DependencyStatus, run_of

SETTLING_TIME = timedelta(seconds=30)
_RECENT = timedelta(minutes=10)


def last_look_at_dependencies(status: BatchJobStatus, now: datetime) -> datetime:
    """For a run that is being replaced. Where that isn't known exactly, a later time."""
    if status.attempts and not status.attempts[0].adopted:
        return status.attempts[0].start_time
    if status.completion_time:  # which is rounded down
        return status.completion_time + timedelta(seconds=1)
    return now


def old_results(depends_on: Sequence[Dependency], others: Dependencies, status: BatchJobStatus) -> list[str]:
    """The names of the dependencies whose results must settle."""
    return [
        wanted.name for wanted in depends_on if (other := run_of(wanted, others)) and _is_old(other, wanted, status)
    ]


def _is_old(other: DependencyStatus, wanted: Dependency, status: BatchJobStatus) -> bool:
    if not other.ending:
        return False
    if wanted.run_id and not other.reruns_on_change:  # the entry names this very run
        return False
    last_look = status.previous_run_dependency_time
    if last_look and (other.start_time is None or other.start_time <= last_look):
        return True
    # No run of this job has used the result. But unless it is recent, it wasn't made for this run either.
    can_run_again = bool(other.run_id) or other.reruns_on_change
    ended, begun = other.completion_time, status.start_time
    return can_run_again and bool(ended and begun and ended < begun - _RECENT)


def while_settling(others: Dependencies, names: Sequence[str], until: datetime) -> Dependencies:
    """The dependencies as a job sees them, with these results held back."""
    return {
        name: replace(other, ending=None, settles_at=until) if other and name in names else other
        for name, other in others.items()
    }
