"""A deduplicating work queue with timers and lanes. A key is never worked on twice at once."""

import asyncio
import logging
import random
import time
from collections import OrderedDict, defaultdict
from collections.abc import Awaitable, Callable
from contextvars import Context
from dataclasses import dataclass, field
from typing import Any

from prometheus_client import Counter

from batchwarden.controller import Key
from batchwarden.controller.lanes import Lane
from batchwarden.pacing import Priority, current_namespace, current_priority
from batchwarden.telemetry.calls import on_call_end
from batchwarden.telemetry.logs import current_job

log = logging.getLogger(__name__)

_WORKERS_IN_A_LANE = 24
_CRASHES = Counter("batchwarden_reconcile_errors", "Reconciles that ended in an unexpected exception.")


@dataclass(frozen=True, slots=True)
class Requeue:
    after: float | None = None
    """Seconds until the key is due again."""
    failed: bool = False
    """Come back after a pause that grows with each failure in a row, if that is sooner."""


@dataclass
class _Workers:
    """One lane's. Namespaces take turns, and one that has no worker gets one even if the lane is full."""

    waiting: dict[str, OrderedDict[Key, None]] = field(default_factory=dict)
    """By namespace. The first namespace is next."""
    busy: dict[str, set[Key]] = field(default_factory=dict)
    count: int = 0

    def has_room_for(self, namespace: str) -> bool:
        return self.count < _WORKERS_IN_A_LANE or namespace not in self.busy

    def enter(self, key: Key) -> None:
        self.busy.setdefault(key[0], set()).add(key)
        self.count += 1

    def leave(self, key: Key) -> None:
        self.count -= 1
        self.busy[key[0]].remove(key)
        if not self.busy[key[0]]:
            del self.busy[key[0]]

    def withdraw(self, key: Key) -> None:
        del self.waiting[key[0]][key]
        if not self.waiting[key[0]]:
            del self.waiting[key[0]]

    def take_next(self, changed: str) -> Key | None:
        """The key to start now that the namespace `changed` has gained a waiting key or lost a worker."""
        namespace = changed if changed in self.waiting and changed not in self.busy else next(iter(self.waiting), None)
        if namespace is None or not self.has_room_for(namespace):
            return None
        keys = self.waiting.pop(namespace)
        key, _ = keys.popitem(last=False)
        if keys:
            self.waiting[namespace] = keys
        return key


def _own_lane(key: Key, is_urgent: bool) -> Lane:
    return Lane(Priority.URGENT, "/".join(key))


class WorkQueue:
    """A backlog waits here as bare keys, so memory doesn't grow with it.

    Its tasks and timers get an empty context, because that of a kopf handler holds the whole body of an object.
    """

    def __init__(
        self,
        work: Callable[[Key], Awaitable[Requeue]],
        *,
        first_retry: float,
        longest_retry: float,
        clock: Callable[[], float] = time.monotonic,
        lane_of: Callable[[Key, bool], Lane] = _own_lane,
    ) -> None:
        self._work = work
        self._first_retry = first_retry
        self._longest_retry = longest_retry
        self._clock = clock
        self._lane_of = lane_of
        self._lanes: defaultdict[Lane, _Workers] = defaultdict(_Workers)
        self._waiting: dict[Key, Lane] = {}
        self._running: dict[Key, asyncio.Task[Any]] = {}
        self._due_again: dict[Key, bool] = {}
        """Keys that were added while they ran, and whether urgently."""
        self._timers: dict[Key, asyncio.TimerHandle] = {}
        self._failures: dict[Key, int] = {}
        self._closed = False
        self._progressed_at = clock()

    @property
    def depth(self) -> int:
        """Keys that are due or being worked on, and not those that wait for a timer."""
        return len(self._running) + len(self._waiting)

    def stalled_since(self) -> float | None:
        """When a pass, or an API call that a pass made, last ended. Every call has a timeout."""
        return self._progressed_at if self._running else None

    async def run_or_add(self, key: Key) -> None:
        """Works on the key in the caller's own task. If the key or its lane is busy, adds it and returns at once."""
        task, lane = asyncio.current_task(), self._lane_of(key, False)
        assert task
        if self._closed or key in self._running or key in self._waiting or not self._lanes[lane].has_room_for(key[0]):
            self.add(key)
            return
        if not self._running:
            self._note_progress()
        self._lanes[lane].enter(key)
        self._running[key] = task
        await self._run(key, lane)

    def add(self, key: Key, is_urgent: bool = False) -> None:
        if self._closed:
            return
        if key in self._running:
            self._due_again[key] = is_urgent or self._due_again.get(key, False)
            return
        if not self._running:
            self._note_progress()
        lane, earlier = self._lane_of(key, is_urgent), self._waiting.get(key)
        if earlier and (earlier == lane or earlier.priority < lane.priority):
            return
        if earlier:
            self._lanes[earlier].withdraw(key)
        self._waiting[key] = lane
        self._lanes[lane].waiting.setdefault(key[0], OrderedDict())[key] = None
        self._start_next(lane, key[0])

    def add_after(self, key: Key, seconds: float) -> None:
        """Whether or not the key is worked on meanwhile."""
        asyncio.get_running_loop().call_later(seconds, self.add, key, context=Context())

    def add_sleepers(self) -> None:
        """Adds every key that waits for a timer, or may be about to set one."""
        for key in [*self._timers, *self._running]:
            self.add(key)

    async def close(self) -> None:
        self._closed = True
        tasks = list(self._running.values())
        for timer in self._timers.values():
            timer.cancel()
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _start_next(self, lane: Lane, changed: str) -> None:
        workers = self._lanes[lane]
        if not self._closed and (key := workers.take_next(changed)):
            del self._waiting[key]
            workers.enter(key)
            self._running[key] = asyncio.create_task(self._run(key, lane), context=Context())
        elif not workers.busy:
            del self._lanes[lane]

    async def _run(self, key: Key, lane: Lane) -> None:
        current_job.set(key)
        current_namespace.set(key[0])
        current_priority.set(lane.priority)
        on_call_end.set(self._note_progress)
        self._due_again.pop(key, None)
        if timer := self._timers.pop(key, None):
            timer.cancel()
        try:
            requeue = await self._work(key)
        except Exception:
            log.exception("%s/%s: reconciling failed, and will be tried again", *key)
            _CRASHES.inc()
            requeue = Requeue(failed=True)
        self._note_progress()
        self._schedule(key, requeue, lane)
        del self._running[key]
        self._lanes[lane].leave(key)
        self._start_next(lane, key[0])
        if key in self._due_again:
            self.add(key, self._due_again.pop(key))

    def _note_progress(self) -> None:
        self._progressed_at = self._clock()

    def _schedule(self, key: Key, requeue: Requeue, lane: Lane) -> None:
        # A time that the policy named is a deadline, or the end of a backoff. A repeat is as urgent as it was.
        was_urgent = lane.priority is Priority.URGENT
        delays = [] if requeue.after is None else [(requeue.after, was_urgent or requeue.after > 0)]
        failures = self._failures.pop(key, 0)
        if requeue.failed:
            self._failures[key] = failures + 1
            pause = min(self._first_retry * 2 ** min(failures, 20), self._longest_retry)
            delays.append((pause * random.uniform(0.5, 1), was_urgent))
        if delays:
            delay, is_urgent = min(delays)
            loop = asyncio.get_running_loop()
            self._timers[key] = loop.call_later(delay, self.add, key, is_urgent, context=Context())
