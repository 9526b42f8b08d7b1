"""What schedules read of their BatchJobs, cached and indexed by label.

The cache lags behind the API server. Three things keep a schedule from starting a job beside one that it hasn't seen:

- A namespace's labelled jobs are listed before its first decision, for what an earlier leader began.
- A job that a schedule's status names is asked for by name, unless it is cached.
- A new job is released only once the watch has brought it, and so has brought every change from before it.
"""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress

from batchwarden.api import CRON_LABEL, Body
from batchwarden.controller import Key
from batchwarden.controller.jobs import JobCache, key_of, uid_of, version_of
from batchwarden.kube.cluster import Cluster
from batchwarden.pacing import Gate
from batchwarden.policy.cron.changes import part_for_schedule
from batchwarden.policy.cron.children import Child, is_held, label_of, parent_of
from batchwarden.policy.cron.history import PastJob, as_past_job


class ScheduledJobs:
    def __init__(self, cluster: Cluster, calls: Gate, on_change: Callable[[Body | None, Body | None], None]) -> None:
        """`on_change` gets a job's old and new copies. One is None if the job has just come or gone."""
        self.cache = JobCache()
        self._cluster = cluster
        self._calls = calls
        self._on_change = on_change
        self._labelled: defaultdict[Key, dict[str, PastJob | None]] = defaultdict(dict)
        """By namespace and label, and then by name. None for a job that has to be read whole."""
        self._listed: set[str] = set()
        self._listing: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._awaited: dict[str, asyncio.Event] = {}
        """By uid."""

    def of(self, namespace: str, label: str, also: set[str]) -> tuple[list[Body], list[PastJob]]:
        """The jobs with that label, and those with these names. The second list has the finished ones of the rest."""
        labelled = self._labelled.get((namespace, label), {})
        names = also.union(name for name, past in labelled.items() if past is None)
        jobs = [job for name in sorted(names) if (job := self.cache.get((namespace, name)))]
        return jobs, [past for name, past in labelled.items() if past and name not in also]

    def has(self, key: Key, uid: str) -> bool:
        return (job := self.cache.get(key)) is not None and uid_of(job) == uid

    def on_event(self, job: Body, *, is_from_a_list: bool) -> None:
        if not (label_of(job) or parent_of(job) or key_of(job) in self.cache):
            return
        if self.offer(job) and is_from_a_list and is_held(job):
            self._listed.discard(key_of(job)[0])  # a list goes by name, so earlier changes may be still to come

    def offer(self, job: Body, *, is_news: bool = True) -> bool:
        """Returns whether it is newer than the cached copy."""
        old, new = self.cache.get(key_of(job)), part_for_schedule(job)
        if not self.cache.offer(new):
            return False
        self._index(old, new)
        if arrival := self._awaited.get(uid_of(job)):
            arrival.set()
        if old and uid_of(old) != uid_of(new):
            self._on_change(old, None)
        if is_news:
            self._on_change(old, new)
        return True

    def update(self, job: Body) -> None:
        """Takes the reply to a schedule's own write, unless the job has been deleted since."""
        if self.has(key_of(job), uid_of(job)):
            self.offer(job, is_news=False)

    def remove(self, job: Body) -> None:
        if (old := self.cache.get(key_of(job))) and uid_of(old) == uid_of(job):
            self.cache.remove(old)
            self._index(old, None)
            self._on_change(part_for_schedule(max(old, job, key=version_of)), None)

    async def list_once(self, namespace: str) -> None:
        """Await this just before reading the namespace's jobs. It makes no call unless the cache is incomplete."""
        async with self._listing[namespace]:
            while namespace not in self._listed:
                self._listed.add(namespace)  # first, since an event may undo it meanwhile
                try:
                    async with self._calls:
                        async for job in self._cluster.list_jobs(namespace, selector=CRON_LABEL):
                            self.offer(job)
                except BaseException:
                    self._listed.discard(namespace)
                    raise

    async def wait_for(self, job: Body, seconds: float) -> bool:
        """Returns whether the watch, or a list, has brought the job in that time."""
        if self.has(key_of(job), uid_of(job)):
            return True
        arrival = self._awaited[uid_of(job)] = asyncio.Event()
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await arrival.wait()
        self._awaited.pop(uid_of(job), None)
        return arrival.is_set()

    def _index(self, old: Body | None, new: Body | None) -> None:
        if old and (label := label_of(old)):
            namespace, name = key_of(old)
            del self._labelled[namespace, label][name]
            if not self._labelled[namespace, label]:
                del self._labelled[namespace, label]
        if new and (label := label_of(new)):
            namespace, name = key_of(new)
            parent = None if is_held(new) else parent_of(new)
            self._labelled[namespace, label][name] = as_past_job(Child(new), parent["uid"]) if parent else None
