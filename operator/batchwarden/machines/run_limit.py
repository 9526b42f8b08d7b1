"""How long Batch lets a job run."""

from datetime import timedelta

from batchwarden.api.candidate import Candidate
from batchwarden.api.units import format_duration
from batchwarden.machines.constraints import queues_like_flex_start

_LONGEST = timedelta(days=14)
_LONGEST_IF_QUEUED = timedelta(days=7)


def run_limit(candidate: Candidate) -> timedelta:
    return _LONGEST_IF_QUEUED if queues_like_flex_start(candidate) else _LONGEST


def remedy_at_limit(timeout: timedelta, candidate: Candidate, *, steps_have_timeouts: bool) -> str | None:
    """For a task that ran out of time. None if a higher `timeouts.task` would give it more."""
    if timeout < (limit := run_limit(candidate)):
        return None
    elsewhere = f" on such a VM, and {format_duration(_LONGEST)} on others" if limit < _LONGEST else ""
    step = " If it was a step's own timeout that ran out, raise that." if steps_have_timeouts else ""
    return (
        f"Batch allows a try at most {format_duration(limit)}{elsewhere}. "
        f"Split the work, or save checkpoints and raise retry.failures.{step}"
    )
