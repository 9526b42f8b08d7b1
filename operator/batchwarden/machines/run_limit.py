"""How long Batch lets a job run."""

from datetime import timedelta

from batchwarden.api.candidate import Candidate
from batchwarden.api.status import ClassTerms
from batchwarden.api.units import format_duration
from batchwarden.machines.constraints import queues_like_flex_start

_LONGEST = timedelta(days=14)
_LONGEST_IF_QUEUED = timedelta(days=7)


def run_limit(candidate: Candidate) -> timedelta:
    return _LONGEST_IF_QUEUED if queues_like_flex_start(candidate) else _LONGEST


def remedy_at_limit(
    timeout: timedelta, candidate: Candidate, terms: ClassTerms | None, *, steps_have_timeouts: bool
) -> str | None:
    """For a task that ran out of time. None if a higher `timeouts.task` would give it more."""
    limit = run_limit(candidate)
    if terms and terms.max_task_seconds and (ceiling := timedelta(seconds=terms.max_task_seconds)) < limit:
        limit, story = ceiling, f"The class's limits.maxTaskTime allows a try at most {format_duration(ceiling)}."
    else:
        elsewhere = f" on such a VM, and {format_duration(_LONGEST)} on others" if limit < _LONGEST else ""
        story = f"Batch allows a try at most {format_duration(limit)}{elsewhere}."
    if timeout < limit:
        return None
    step = " If it was a step's own timeout that ran out, raise that." if steps_have_timeouts else ""
    return f"{story} Split the work, or save checkpoints and raise retry.failures.{step}"
