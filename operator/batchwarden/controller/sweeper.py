"""Finds this installation's live Batch jobs that no BatchJob claims. They are reported, and never touched."""

import asyncio
import logging
from collections.abc import Callable, Sequence

from batchwarden.controller.jobs import JobCache
from batchwarden.gcp.batch import BatchGateway
from batchwarden.policy.admission.classes import Classes
from batchwarden.policy.identity import is_from

log = logging.getLogger(__name__)

# Time for the watch to bring every object, and for a rebuilt cluster's jobs to adopt their own.
_FIRST_SWEEP_SECONDS = 120
_SWEEP_SECONDS = 600


class Sweeper:
    """Looks through every region of every class's project, whether or not a job is followed there."""

    def __init__(
        self,
        batch: BatchGateway,
        installation: str,
        namespaces: Sequence[str],
        jobs: JobCache,
        classes: Callable[[], Classes],
    ) -> None:
        self._batch = batch
        self._installation = installation
        self._namespaces = namespaces
        self._jobs = jobs
        self._classes = classes
        self._unclaimed: dict[str, set[str]] = {}

    @property
    def count(self) -> int:
        return sum(map(len, self._unclaimed.copy().values()))

    async def run(self) -> None:
        await asyncio.sleep(_FIRST_SWEEP_SECONDS)
        while True:
            try:
                await self.sweep()
            except Exception:
                log.exception("looking for unclaimed Batch jobs failed")
            await asyncio.sleep(_SWEEP_SECONDS)

    async def sweep(self) -> None:
        usable = [job_class for job_class in self._classes().values() if not isinstance(job_class, str)]
        accounts = {job_class.project: job_class.impersonate for job_class in usable}
        self._unclaimed = {project: names for project, names in self._unclaimed.items() if project in accounts}
        for project, account in accounts.items():
            listed = await self._batch.list_unfinished(f"projects/{project}/locations/-", self._installation, account)
            if not isinstance(listed, list):
                continue
            ours = [job for job in listed if is_from(self._namespaces, job.labels)]
            # An attempt is recorded before its job is created, so a claim read after the list can't be too early.
            claimed = self._claimed_ids() if ours else set()
            found = {job.name for job in ours if job.name.rpartition("/")[2] not in claimed}
            for name in sorted(found - self._unclaimed.get(project, set())):
                log.warning("%s is live and has no BatchJob; it is left alone", name)
            self._unclaimed[project] = found

    def _claimed_ids(self) -> set[str]:
        attempts = (attempt for job in self._jobs for attempt in job.get("status", {}).get("attempts", ()))
        return {attempt["job"].rpartition("/")[2] for attempt in attempts}
