"""The jobs of each class that hold a share of its `limits`, and the line of those that want one.

All of it follows from the statuses. Whoever is in line has its share set aside from those behind it, so that small
jobs can't starve a large one.
"""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NamedTuple

from batchwarden.api.class_terms import Limits
from batchwarden.api.vocabulary import NOT_OBSERVED, Reason
from batchwarden.controller import Key
from batchwarden.policy.admission.classes import JobClass
from batchwarden.policy.admission.limits import Request, ceilings, exceeded_limit, request_of
from batchwarden.policy.job import Job

_LAST = datetime.max.replace(tzinfo=UTC)
_NEW = ("", NOT_OBSERVED, Reason.STARTING)
_KEPT_BACK_BY_THE_CLASS = (Reason.CLASS_ON_HOLD, Reason.CLASS_NOT_FOUND, Reason.CLASS_AMBIGUOUS, Reason.CLASS_UNUSABLE)


class _Rank(NamedTuple):
    minus_priority: int
    created: str
    started: datetime
    """Settles ties, since creation times are in whole seconds."""
    key: Key


class _Entry(NamedTuple):
    class_name: str
    request: Request
    rank: _Rank | None
    """None for a job that holds its request."""
    is_blocked: bool = False


@dataclass
class _Queue:
    limits: Limits = field(default_factory=Limits)
    held: Request = field(default_factory=Request)
    line: list[_Rank] = field(default_factory=list)
    blocked: set[Key] = field(default_factory=set)


class ClassQueues:
    def __init__(self) -> None:
        self._entries: dict[Key, _Entry] = {}
        self._queues: defaultdict[str, _Queue] = defaultdict(_Queue)

    def __contains__(self, key: Key) -> bool:
        return key in self._entries

    def note(self, job: Job) -> list[Key]:
        """Returns the jobs whose turn may now have come."""
        if isinstance(job.admission, JobClass):
            self._queues[job.admission.name].limits = job.admission.spec.limits
        return self._replace(job.key, _entry(job))

    def forget(self, key: Key) -> list[Key]:
        return self._replace(key, None)

    def held(self, job: Job) -> Request:
        """What the other jobs of its class hold."""
        if not isinstance(job.admission, JobClass):
            return Request()
        name, own = job.admission.name, self._entries.get(job.key)
        held = self._queues[name].held
        return held.plus(own.request, -1) if own and own.rank is None and own.class_name == name else held

    def taken_before(self, job: Job) -> Request:
        """What other jobs hold, or have set aside for them. It is exact up to the point where nothing more fits."""
        admission = job.admission
        if not isinstance(admission, JobClass) or not admission.spec.limits.makes_a_queue:
            return Request()
        queue, taken, rank = self._queues[admission.name], self.held(job), _rank(job)
        for other, _, share in self._shares(queue, taken, admission.spec.limits, without=job.key):
            if other >= rank:
                break
            taken = taken.plus(share)
        return taken

    def _shares(
        self, queue: _Queue, taken: Request, limits: Limits, without: Key | None = None
    ) -> Iterator[tuple[_Rank, Request, Request]]:
        """Each job in line, what it wants and what is set aside for it, for as long as anything more could fit."""
        is_first_for_gpus = True
        for rank in queue.line:
            if _is_full(taken, limits):
                return
            if rank.key == without:
                continue
            request = share = self._entries[rank.key].request
            if request.gpus and taken.gpus + request.gpus > ceilings(limits)["gpus"]:
                # Only the first of those that lack GPUs is near enough to its turn to keep other jobs waiting.
                share = request if is_first_for_gpus else Request(gpus=request.gpus)
                is_first_for_gpus = False
            yield rank, request, share
            taken = taken.plus(share)

    def _replace(self, key: Key, new: _Entry | None) -> list[Key]:
        old = self._entries.pop(key, None)
        if new:
            self._entries[key] = new
        if old == new:
            return []
        for entry, sign in ((old, -1), (new, 1)):
            if entry:
                self._count(key, entry, sign)
        if old:
            return self._next_in_turn(self._queues[old.class_name])
        # A new job that is blocked may be due already: it was ranked before it had the start time that settles ties.
        return self._next_in_turn(self._queues[new.class_name]) if new and new.is_blocked else []

    def _count(self, key: Key, entry: _Entry, sign: int) -> None:
        queue = self._queues[entry.class_name]
        if entry.rank is None:
            queue.held = queue.held.plus(entry.request, sign)
        elif sign < 0:
            del queue.line[bisect_left(queue.line, entry.rank)]
            queue.blocked.discard(key)
        else:
            insort(queue.line, entry.rank)
            if entry.is_blocked:
                queue.blocked.add(key)

    def _next_in_turn(self, queue: _Queue) -> list[Key]:
        if not queue.blocked:
            return []
        taken, due = queue.held, []
        for rank, request, share in self._shares(queue, taken, queue.limits):
            if rank.key in queue.blocked and not exceeded_limit(request, taken, queue.limits):
                due.append(rank.key)
            taken = taken.plus(share)
        return due


def _is_full(taken: Request, limits: Limits) -> bool:
    most = ceilings(limits)
    if limits.active_jobs is None and limits.cpus is None:
        return taken.gpus >= most["gpus"]
    return taken.jobs >= most["activeJobs"] or taken.cpus >= most["cpus"]


def _rank(job: Job) -> _Rank:
    return _Rank(-job.spec.priority, job.created, job.status.start_time or _LAST, job.key)


def _entry(job: Job) -> _Entry | None:
    status, spec, admission = job.status, job.spec, job.admission
    if status.open_attempt and status.job_class:
        return _Entry(status.job_class.name, request_of(status.open_attempt, spec), None)
    if not isinstance(admission, JobClass) or not admission.spec.limits.makes_a_queue or status.phase.is_final:
        return None
    if status.queued_for:
        request = Request(1, status.queued_for.cpus, status.queued_for.gpus)
        return _Entry(admission.name, request, _rank(job), is_blocked=True)
    # A job that is about to be decided on keeps its place meanwhile, with the least that it can need.
    if status.reason in _KEPT_BACK_BY_THE_CLASS or (status.reason in _NEW and not (spec.suspend or spec.depends_on)):
        return _Entry(admission.name, Request(1, spec.nodes * spec.task.cpu_milli // 1000), _rank(job))
    return None
