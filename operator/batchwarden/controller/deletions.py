"""Finds the BatchJobs that were deleted while no watch was open. kopf lists again, but has no event for them."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from contextlib import suppress

from batchwarden.api import Body
from batchwarden.controller.jobs import JobCache
from batchwarden.kube.cluster import Cluster
from batchwarden.kube.errors import ClusterError

log = logging.getLogger(__name__)

# A list that comes back empty brings no event at all, so the check also runs on a timer.
_CHECK_SECONDS = 30
# A list's objects arrive one by one, and one check serves many of them.
_DELAY_SECONDS = 1


class MissedDeletions:
    def __init__(
        self,
        cluster: Cluster,
        namespaces: Sequence[str],
        caches: Sequence[JobCache],
        on_deleted: Callable[[Body], object],
    ) -> None:
        self._cluster = cluster
        self._namespaces = namespaces
        self._caches = caches
        self._on_deleted = on_deleted
        self._is_due = asyncio.Event()

    def check_soon(self) -> None:
        self._is_due.set()

    async def run(self) -> None:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(_CHECK_SECONDS):
                    await self._is_due.wait()
            await asyncio.sleep(_DELAY_SECONDS)
            self._is_due.clear()
            for namespace in self._namespaces or (None,):
                try:
                    await self._check(namespace)
                except ClusterError as error:
                    log.warning("looking for deleted BatchJobs failed, and will be tried again: %s", error)

    async def _check(self, namespace: str | None) -> None:
        """A count is one small call. Only if it falls short of the cache are the jobs listed."""
        # Taken before the calls, so a job that is here and not in the list must have been deleted.
        missing = {uid: key for cache in self._caches for uid, key in cache.keys_by_uid(namespace).items()}
        if not missing or await self._cluster.count_jobs(namespace) >= len(missing):
            return
        async for listed in self._cluster.list_jobs(namespace):
            missing.pop(listed["metadata"]["uid"], None)
        for uid, key in missing.items():
            for cache in self._caches:
                if (job := cache.get(key)) and job["metadata"]["uid"] == uid:
                    self._on_deleted(job)
