"""`logs`: which tasks of which Batch jobs to read, and under which of the user's indexes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from batchwarden.api import Body
from batchwarden.api.ranges import abridge_ranges, parse_ranges, rises_to_at_most
from batchwarden.api.status import Attempt, BatchJobStatus
from batchwarden.api.vocabulary import AttemptState
from batchwarden.policy.identity import JobName
from batchwarden.task_logs import Source

IndexLookup = Callable[[Attempt], Sequence[int] | None]
"""Asks Batch for indexes that the status has dropped. None if it can't say."""


class BadSelection(Exception):
    pass


@dataclass(frozen=True)
class Selection:
    index: int | None = None
    attempt: int | None = None
    failed: bool = False


def task_count(spec: Body) -> int:
    if "array" in spec:
        return int(spec["array"]["count"])
    return int(spec["gang"]["nodes"]) if "gang" in spec else 1


def check_selection(selection: Selection, spec: Body, status: BatchJobStatus, *, may_grow: bool) -> None:
    count, number = task_count(spec), selection.attempt
    if selection.index is not None and selection.index >= count:
        raise BadSelection(f"there is no index {selection.index}: the highest is {count - 1}")
    chosen = spec.get("array", {}).get("indexes")
    if chosen and rises_to_at_most(chosen, count - 1) and selection.index not in (None, *parse_ranges(chosen)):
        raise BadSelection(f"there is no index {selection.index}: this job runs only {abridge_ranges(chosen)}")
    first, last = (status.attempts[0].number, status.attempts[-1].number) if status.attempts else (1, 0)
    if number is not None and (number < first or (number > last and not may_grow)):
        kept = f"attempts {first} to {last}" if first < last else f"only attempt {last}"
        raise BadSelection(f"there is no attempt {number}: the status has {kept if status.attempts else 'none'}")


def sources_of(selection: Selection, spec: Body, status: BatchJobStatus, look_up: IndexLookup) -> list[Source]:
    """`failed` means an array's indexes that failed for good, and any other job's attempts that failed."""
    wanted = None if selection.index is None else {selection.index}
    if selection.failed and "array" in spec:
        failed = set(parse_ranges(status.failed_indexes))
        wanted = failed if wanted is None else failed & wanted
        if not wanted:
            return []
    sources = []
    for attempt in status.attempts:
        if not attempt.uid or selection.attempt not in (None, attempt.number):
            continue
        if selection.failed and "array" not in spec and attempt.state is not AttemptState.FAILED:
            continue
        indexes: Sequence[int] | None = range(task_count(spec))
        if attempt.array:
            indexes = parse_ranges(attempt.array.indexes) or look_up(attempt)
        positions = None if wanted is None else frozenset(p for p, i in enumerate(indexes or ()) if i in wanted)
        if positions != frozenset():
            project, start, end = JobName.parse(attempt.job).project, attempt.start_time, attempt.end_time
            sources.append(Source(attempt.number, project, attempt.uid, start, end, indexes, positions))
    return sources
