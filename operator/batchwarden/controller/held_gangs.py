"""The gangs that are held for quota, in a line for each project and candidate. It follows from the statuses."""

from bisect import bisect_left, insort
from collections import defaultdict
from typing import NamedTuple

from batchwarden.api.candidate import Candidate
from batchwarden.api.vocabulary import Cause
from batchwarden.controller import Key
from batchwarden.controller.class_queues import rank_of
from batchwarden.controller.fair_queue import Rank
from batchwarden.policy.admission.classes import JobClass
from batchwarden.policy.job import Job
from batchwarden.policy.snapshot import OpenGang


class _Held(NamedTuple):
    project: str
    rank: Rank
    gang: OpenGang


class HeldGangs:
    def __init__(self) -> None:
        self._held: dict[Key, _Held] = {}
        self._lines: defaultdict[str, dict[Candidate, list[Rank]]] = defaultdict(dict)

    def note(self, job: Job) -> list[Key]:
        """Returns the gangs whose turn may now have come."""
        held = _held(job)
        if held == self._held.get(job.key):
            return []
        due = self.forget(job.key)
        if held:
            self._held[job.key] = held
            insort(self._lines[held.project].setdefault(held.gang.candidate, []), held.rank)
        return due

    def forget(self, key: Key) -> list[Key]:
        if not (held := self._held.pop(key, None)):
            return []
        lines = self._lines[held.project]
        line = lines[held.gang.candidate]
        position = bisect_left(line, held.rank)
        del line[position]
        if not line:
            del lines[held.gang.candidate]
        firsts = [other[0] for other in lines.values()] if position == 0 else []
        return [first.key for first in firsts if first > held.rank]

    def ahead_of(self, job: Job, project: str) -> list[OpenGang]:
        """The first of each line stands for the rest of it."""
        rank, firsts = rank_of(job), sorted(line[0] for line in self._lines[project].values())
        return [self._held[first.key].gang for first in firsts if first < rank and first.key != job.key]


def _held(job: Job) -> _Held | None:
    status, blocker = job.status, job.status.blocked_by
    candidate = status.waiting and status.waiting.held_for
    if not (candidate and blocker and status.reason == Cause.QUOTA_EXCEEDED and isinstance(job.admission, JobClass)):
        return None
    gang = OpenGang(candidate, job.spec.nodes, job.spec.task.cpu_milli, assembled_at=None, short_of=blocker.metric)
    return _Held(job.admission.spec.project, rank_of(job), gang)
