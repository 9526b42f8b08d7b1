"""Keeps each job in its class's queue, as its status says, and tells which jobs to wake."""

from collections import defaultdict
from collections.abc import Callable
from datetime import datetime

from batchwarden.api.class_status import NamespaceUsage, Total
from batchwarden.api.class_terms import Limits
from batchwarden.api.vocabulary import NOT_OBSERVED, Reason
from batchwarden.controller import Key
from batchwarden.controller.fair_queue import LONG_AGO, NEVER, Entry, FairQueue, Rank
from batchwarden.policy.admission.classes import Classes, JobClass
from batchwarden.policy.admission.limits import Request, held_by
from batchwarden.policy.admission.turn import Turn
from batchwarden.policy.job import Job

_NEW = ("", NOT_OBSERVED, Reason.STARTING)
_KEPT_BACK_BY_THE_CLASS = (Reason.CLASS_ON_HOLD, Reason.CLASS_NOT_FOUND, Reason.CLASS_AMBIGUOUS, Reason.CLASS_UNUSABLE)
# A job is told its place again as it passes these in its namespace's line, and so only a few times.
_PLACES_TO_RECOUNT_AT = (1, 30, 1000)


class ClassQueues:
    def __init__(self, classes: Callable[[], Classes]) -> None:
        self._classes = classes
        self._queues: defaultdict[str, FairQueue] = defaultdict(FairQueue)
        self._class_names: dict[Key, str] = {}
        self._asleep: dict[Key, int | None] = {}
        """The jobs in line that have not been woken since they were last decided on, with the places that they show."""

    def __contains__(self, key: Key) -> bool:
        return key in self._class_names

    def note(self, job: Job, *, is_settled: bool = False) -> list[Key]:
        """Returns the jobs whose turn may now have come, or whose place has changed by much.

        A job is woken only once it `is_settled`, with no decision to follow. Until then, to wake it would cut short
        its pause after a failed write.
        """
        entry, pinned, admission = _entry(job), job.status.job_class, job.admission
        if entry is None:
            return self.forget(job.key)
        name = admission.name if isinstance(admission, JobClass) else pinned.name if pinned else ""
        due = self.forget(job.key) if self._class_names.get(job.key) != name else []
        self._class_names[job.key] = name
        if is_settled and entry.wanted and job.status.queued_for:
            self._asleep[job.key] = job.status.queued_for.place
        else:
            self._asleep.pop(job.key, None)
        return due + self._put(name, job.key, entry)

    def forget(self, key: Key) -> list[Key]:
        if key not in self._class_names:
            return []
        self._asleep.pop(key, None)
        return self._put(self._class_names.pop(key), key, None)

    def hold(self, class_name: str, key: Key, request: Request | None) -> list[Key]:
        """For a run whose Batch jobs are in no status. None frees its share."""
        entry = request and Entry(Rank(0, LONG_AGO, NEVER, key), request, None)
        return self._put(class_name, key, entry)

    def turn(self, job: Job) -> Turn:
        if not (job_class := job.limiting_class) or job.status.phase.is_final:
            return Turn()
        queue, rank, queued_for = self._queues[job_class.name], rank_of(job), job.status.queued_for
        # Any other job asks for an attempt only once its last has ended.
        held = held_by(job.status, job.spec) if job.spec.array else Request()
        queue.limits = job_class.spec.limits  # the decision goes by these, even if the class has just been edited
        return Turn(
            held=queue.held_by_others(job.key),
            taken=queue.taken_before(rank, held),
            equal_share=queue.equal_share_left(job.key),
            place=_place_to_show(queue.place(rank), queued_for.place if queued_for else None),
        )

    def usage(self, class_name: str) -> list[NamespaceUsage]:
        return [
            NamespaceUsage(name=name, used=Total(**tenant.held._asdict()), queued=Total(**tenant.wanted._asdict()))
            for name, tenant in sorted(self._queues[class_name].tenants.items())
        ]

    def _put(self, class_name: str, key: Key, entry: Entry | None) -> list[Key]:
        queue, spec = self._queues[class_name], self._classes().get(class_name)
        if entry == (old := queue.entries.get(key)):
            return []
        queue.limits = Limits() if spec is None or isinstance(spec, str) else spec.limits
        queue.put(key, entry)
        woken = self._next_in_turn(queue)
        if old and old.wanted and not (entry and entry.wanted):
            woken += self._moved_up(queue, namespace=key[0])
        for other in woken:
            self._asleep.pop(other, None)
        return woken

    def _next_in_turn(self, queue: FairQueue) -> list[Key]:
        return [key for key in queue.due() if key in self._asleep] if self._asleep else []

    def _moved_up(self, queue: FairQueue, namespace: str) -> list[Key]:
        lines = queue.tenants[namespace].lines if namespace in queue.tenants else ()
        ranks = (line[place - 1] for line in lines for place in _PLACES_TO_RECOUNT_AT if place <= len(line))
        shown = {rank: self._asleep[rank.key] for rank in ranks if rank.key in self._asleep}
        return [rank.key for rank, place in shown.items() if _place_to_show(queue.place(rank), place) != place]


def _place_to_show(place: int, shown: int | None) -> int:
    """A new place costs a write, so the one that is shown stands until the true one is half or twice that."""
    return shown if shown and shown / 2 < place < shown * 2 else place


def rank_of(job: Job) -> Rank:
    """An array goes to the back with each attempt, or a long one would keep every later job waiting."""
    since = datetime.fromisoformat(job.created) if job.created else LONG_AGO
    if job.spec.array and (last := job.status.last_attempt):
        since = last.start_time
    return Rank(-job.spec.priority, since, job.status.start_time or NEVER, job.key)


def _entry(job: Job) -> Entry | None:
    held, wanted = held_by(job.status, job.spec), _wanted(job)
    if not (held.jobs or wanted):
        return None
    admitted = max((attempt.start_time for attempt in job.status.open_attempts), default=LONG_AGO)
    return Entry(rank_of(job), held, wanted, admitted)


def _wanted(job: Job) -> Request | None:
    status, spec = job.status, job.spec
    if not job.limiting_class or status.phase.is_final:
        return None
    if status.queued_for:
        return Request(1, status.queued_for.cpus, status.queued_for.gpus)
    # A job that is about to be decided on keeps its place meanwhile, with the least that it can need.
    is_new = status.reason in _NEW and not (spec.suspend or spec.depends_on)
    if (is_new or status.reason in _KEPT_BACK_BY_THE_CLASS) and not status.open_attempts:
        return Request(1, spec.nodes * spec.task.cpu_milli // 1000)
    return None
