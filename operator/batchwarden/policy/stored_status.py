"""Reads an object's status, which may have been restored from a backup, copied from another object, or edited."""

import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from pydantic import ValidationError

from batchwarden.api import FINALIZER, Body
from batchwarden.api.base import describe_errors
from batchwarden.api.ranges import rises_to_at_most
from batchwarden.api.status import Attempt, BatchJobStatus, Waiting
from batchwarden.api.units import parse_cpu_milli, parse_memory_mib
from batchwarden.api.vocabulary import FINAL_PHASES, AttemptState, Phase, Reason
from batchwarden.policy.identity import JobName, RunIdentity
from batchwarden.policy.origin import Origin
from batchwarden.policy.retry.usage import read_ledger

_RUN = re.compile("[0-9a-f]{16}")
_JOB = re.compile("projects/[^/]+/locations/[^/]+/jobs/[^/]+")
_LAST_INDEX = 99_999
_OPEN = (AttemptState.CREATING, AttemptState.WAITING, AttemptState.RUNNING, AttemptState.STOPPING)
# What Batch can't tell again. The rest of an unfinished run is rebuilt from its Batch jobs.
_WORTH_KEEPING = ("installation", "run", "class", "classTerms", "startTime", "metDependencies", "isTakenUp")


def read_status(body: Body, identity: RunIdentity, origin: Origin) -> BatchJobStatus:
    stored = body.get("status") or {}
    if _is_another_objects(stored, identity):
        return BatchJobStatus()
    status = _parse(stored, identity)
    if isinstance(status, str):
        return _repair(stored, identity, problem=status)
    if status.phase.is_final:
        return status
    if _is_restored(status, identity, origin):
        status.needs_search = True
        if not status.open_attempt:  # nothing has been waiting in Batch since the backup
            status.waiting, status.blocked_by = Waiting(), None
        if not status.attempts:  # if one was made after the backup, its time is found with it
            status.start_time = None
    elif status.run is None and FINALIZER in body["metadata"].get("finalizers", ()):  # the status may have been erased
        status.needs_search = True
    return status


def _is_another_objects(stored: Body, identity: RunIdentity) -> bool:
    """As after a restore into another namespace. That run's Batch jobs and its result are not this object's."""
    parts = str(stored.get("writtenFor")).split("/")
    return len(parts) == 3 and parts[:2] != [identity.namespace, identity.name]


def _is_restored(status: BatchJobStatus, identity: RunIdentity, origin: Origin) -> bool:
    if status.written_for or not status.run:
        return status.written_for not in (None, identity.object)
    # Format 1 doesn't name its object.
    return bool(origin.restore) or (not identity.run_id and status.run != identity.run)


def _parse(stored: Body, identity: RunIdentity) -> BatchJobStatus | str:
    """The status, or what is wrong with it."""
    try:
        status = BatchJobStatus.model_validate(stored)
    except ValidationError as error:
        return describe_errors(error, "status")[:300]
    return next(_faults(status, identity), None) or status


def _faults(status: BatchJobStatus, identity: RunIdentity) -> Iterator[str]:
    """What the schema lets through, and the operator would never have written."""
    if not _RUN.fullmatch(status.run or "") and (status.run or status.attempts):
        yield "status.run is not a run's id"
    if status.phase.is_final != (status.completion_time is not None):
        yield "status.phase and status.completionTime disagree"
    if status.phase.is_final and status.open_attempt:
        yield "status.phase is final, and an attempt is open"
    if status.attempt not in (None, status.last_number) or (status.retry_time and not status.attempts):
        yield "status.attempts lacks the newest attempt"
    if not all(map(_JOB.fullmatch, status.earlier_jobs or ())):
        yield "status.earlierJobs are not Batch jobs' names"
    if not _are_indexes_readable(status):
        yield "the status's indexes or memory can't be read"
    run = replace(identity, known_run=status.run)
    for position, attempt in enumerate(status.attempts):
        if not (_is_readable(attempt, run) and (attempt.end_time or attempt is status.last_attempt)):
            yield f"status.attempts[{position}] is not an attempt of this run"


def _are_indexes_readable(status: BatchJobStatus) -> bool:
    ranges = [status.succeeded_indexes, status.failed_indexes]
    ranges += [kind.indexes for kind in status.index_failures or ()]
    ranges += [attempt.array.indexes for attempt in status.attempts if attempt.array]
    with suppress(ValueError, LookupError, TypeError, OSError, EOFError, zlib.error):
        read_ledger(status.index_ledger)
        parse_memory_mib(status.grown_memory or "1Gi")
        return all(rises_to_at_most(text, _LAST_INDEX) for text in ranges if text)
    return False


def _is_readable(attempt: Attempt, run: RunIdentity) -> bool:
    with suppress(ValueError):
        name = JobName.parse(attempt.job)
        has_size = parse_cpu_milli(attempt.cpu) > 0 and parse_memory_mib(attempt.memory) > 0
        can_be_withdrawn = attempt.end_time or attempt.uid or attempt.class_settings
        is_ours = attempt.job == run.job_name(name.project, name.region, attempt.number)
        has_one_state = (attempt.end_time is None) == (attempt.state in _OPEN)
        return bool(
            has_size and can_be_withdrawn and is_ours and has_one_state and attempt.stop_reason in (None, *Reason)
        )
    return False


def _repair(stored: Body, identity: RunIdentity, problem: str) -> BatchJobStatus:
    attempts = stored.get("attempts") or ()
    has_ended = all("endTime" in attempt for attempt in attempts) and "completionTime" in stored
    if has_ended and stored.get("phase") in FINAL_PHASES:
        ending = {key: stored[key] for key in ("phase", "completionTime")}
        if isinstance(_parse(ending, identity), BatchJobStatus):
            return _readable_fields(ending, stored, identity).model_copy(update={"repaired": problem})

    kept = {key: stored[key] for key in _WORTH_KEEPING if key in stored}
    if not any(f"-{stored.get('run')}-" in str(attempt.get("job")) for attempt in attempts):
        kept.pop("run", None)  # it may be what was edited, and the search doesn't need it
    status = _readable_fields({}, kept, identity)
    status.phase, status.reason = Phase.PENDING, Reason.STATUS_UNREADABLE
    status.message = f"The status can't be read, so it is being rebuilt from the run's Batch jobs: {problem}."
    status.repaired, status.needs_search = problem, True
    return status


def _readable_fields(base: Body, fields: Body, identity: RunIdentity) -> BatchJobStatus:
    """`base`, with each of the fields that leaves it readable. The run comes first, since attempts depend on it."""
    for key in sorted(fields, key=lambda key: key != "run"):
        if isinstance(_parse(base | {key: fields[key]}, identity), BatchJobStatus):
            base = base | {key: fields[key]}
    return BatchJobStatus.model_validate(base)
