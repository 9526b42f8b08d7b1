"""Cancels the Batch jobs that have lost their objects, as when one is deleted without its finalizer."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass

from batchwarden.api import Body
from batchwarden.controller.cluster_id import ClusterId
from batchwarden.gcp.batch import BatchGateway
from batchwarden.kube.cluster import Cluster
from batchwarden.kube.errors import ClusterError
from batchwarden.policy.diagnosis.observation import CallFailure
from batchwarden.policy.diagnosis.reports import JobReport
from batchwarden.policy.identity import RunIdentity
from batchwarden.policy.job import Job
from batchwarden.policy.labels import NAME_LABEL, NAMESPACE_LABEL, label_value
from batchwarden.policy.unclaimed import claims, left_running
from batchwarden.telemetry.logs import about

log = logging.getLogger(__name__)

# A job is asked for at each poll for this long, since its CreateJob may arrive late. After that a sweep finds it.
_WATCH_SECONDS = 600


@dataclass(frozen=True, slots=True)
class _Abandoned:
    account: str | None
    until: float
    run: RunIdentity | None
    """Set if only a status says whose it is. Its labels must then agree."""


class AbandonedJobs:
    def __init__(
        self, batch: BatchGateway, cluster: Cluster, cluster_id: ClusterId, read: Callable[[Body], Job | None]
    ) -> None:
        """`read` returns None for an object that can't be read."""
        self._batch = batch
        self._cluster = cluster
        self._cluster_id = cluster_id
        self._read = read
        self._jobs: dict[str, _Abandoned] = {}

    def add(self, name: str, account: str | None, run: RunIdentity | None = None) -> None:
        self._jobs[name] = _Abandoned(account, asyncio.get_running_loop().time() + _WATCH_SECONDS, run)

    def note_departure(self, body: Body) -> None:
        """An object is gone. Without a finalizer it went at once, and so has no deletionTimestamp."""
        if "completionTime" in body.get("status", {}) and "finalizers" not in body["metadata"]:
            return
        job = self._read(body | {"metadata": {"deletionTimestamp": "now"} | body["metadata"]})
        if job is None or job.status.installation != job.identity.installation:
            return
        names = left_running(job)
        for name in names:
            self.add(name, job.caller_for(name), job.identity)
        for attempt in () if names else job.status.open_attempts:
            log.warning("%s/%s was orphaned; %s is left alone", *job.key, attempt.job, extra=about(job.key))

    async def run(self, poll_seconds: float) -> None:
        while True:
            await asyncio.sleep(poll_seconds)
            await self._batch.cancel_live_receipts()
            try:
                await self.cancel_all()
            except ClusterError as error:
                log.warning("Batch jobs with no BatchJob can't be cancelled until the API server answers: %s", error)

    async def cancel_all(self) -> None:
        now = asyncio.get_running_loop().time()
        due, self._jobs = self._jobs, {name: known for name, known in self._jobs.items() if known.until > now}
        found = await asyncio.gather(*(self._read_if_live(name, known) for name, known in due.items()))
        live = {name: report for name, report in zip(due, found, strict=True) if report}
        if not live:
            return
        unclaimed = {report.name for report in await self.find_unclaimed(live.values())}
        await self._cluster_id.confirm()  # a rebuilt cluster has lost every object
        for name in [name for name in live if live[name].name not in unclaimed]:
            self._jobs.pop(name, None)
        await asyncio.gather(*(self._cancel(name, due[name]) for name in live if live[name].name in unclaimed))

    async def find_unclaimed(self, reports: Collection[JobReport]) -> list[JobReport]:
        """Asks the API server, since the cache may lag. An attempt is stored before its job is created."""
        by_object: defaultdict[tuple[str, str], list[JobReport]] = defaultdict(list)
        for report in reports:
            by_object[report.labels.get(NAMESPACE_LABEL, ""), report.labels.get(NAME_LABEL, "")].append(report)
        for namespace in sorted({namespace for namespace, _ in by_object if namespace}):
            async for body in self._cluster.list_jobs(namespace):
                if same_name := by_object.get((namespace, label_value(body["metadata"]["name"]))):
                    job = self._read(body)
                    same_name[:] = [report for report in same_name if not claims(job, report)] if job else []
        return [report for same_name in by_object.values() for report in same_name]

    async def _read_if_live(self, name: str, known: _Abandoned) -> JobReport | None:
        found = await self._batch.read(name, known.account)
        if found is None or isinstance(found, CallFailure):
            return None
        if found.state.is_finished or found.state.is_stopping or (known.run and not known.run.owns(found.labels)):
            self._jobs.pop(name, None)
            return None
        return found

    async def _cancel(self, name: str, known: _Abandoned) -> None:
        if failure := await self._batch.cancel(name, known.account):
            log.warning("%s has no BatchJob, and could not be cancelled: %s %r", name, failure.code, failure.message)
        else:
            log.warning("%s has no BatchJob, and has been cancelled", name)
