"""The work that this installation did from other clusters. One list for a project spares each new job a search."""

import asyncio
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from batchwarden.controller import Clock
from batchwarden.gcp.batch import BatchGateway, OtherClustersWork
from batchwarden.policy.job import Job, Search

# The other cluster may still be running, as while jobs are moved from it.
_LIFETIME = timedelta(minutes=1)
# A later list goes back this far before the newest job of the last, since Batch may be slow to list a new job.
_OVERLAP = timedelta(minutes=10)


@dataclass
class _Project:
    found: OtherClustersWork | None = None
    asked: datetime | None = None
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)


class OtherClusters:
    def __init__(self, batch: BatchGateway, clock: Clock) -> None:
        self._batch = batch
        self._clock = clock
        self._projects: defaultdict[str, _Project] = defaultdict(_Project)

    async def refresh(self, job: Job) -> None:
        """Until a list has succeeded, each job searches for itself, and shows why that fails too."""
        name = _project_to_ask(job)
        if name is None:
            return
        project = self._projects[name]
        async with project.lock:
            if project.asked and self._clock() - project.asked < _LIFETIME:
                return
            known = project.found
            since = known.newest - _OVERLAP if known and known.newest and not known.silent_regions else None
            found = await self._batch.list_other_clusters_work(
                name, job.identity.installation, job.origin.cluster, job.caller, since
            )
            project.asked = self._clock()
            if isinstance(found, OtherClustersWork):
                project.found = _merged(known, found) if known else found

    def is_new_work(self, job: Job) -> bool:
        name = _project_to_ask(job)
        found = self._projects[name].found if name else None
        if not (found and job.job_class and found.silent_regions.isdisjoint(job.job_class.regions)):
            return False
        return job.origin.work not in found.work


def _project_to_ask(job: Job) -> str | None:
    if not job.job_class or job.search is not Search.SHARED or job.status.needs_search or job.status.attempts:
        return None
    project = job.job_class.spec.project
    return None if job.status.searched_project == project else project


def _merged(known: OtherClustersWork, found: OtherClustersWork) -> OtherClustersWork:
    """A region that has answered once counts as known, or its outage would hold up jobs that can run elsewhere."""
    newest = known.newest if found.silent_regions else found.newest or known.newest
    return OtherClustersWork(known.work | found.work, newest, known.silent_regions & found.silent_regions)
