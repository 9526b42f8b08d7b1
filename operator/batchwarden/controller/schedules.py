"""Follows the CronBatchJobs. They are few and seldom woken, so each pass reads afresh and nothing is cached."""

import logging
from contextlib import suppress

from batchwarden.api import CRON_LABEL, Body
from batchwarden.api.cron import CronBatchJobStatus, CronReason
from batchwarden.controller import Clock, Key
from batchwarden.controller.events import EventRecorder
from batchwarden.controller.jobs import key_of
from batchwarden.controller.other_clusters import EarlierJobs
from batchwarden.controller.queue import Requeue, WorkQueue
from batchwarden.kube.cluster import Cluster
from batchwarden.kube.errors import ClusterError, Conflict, Gone, Refused
from batchwarden.policy.cron.actions import Adopt, Answer, Create, Decision, Delete
from batchwarden.policy.cron.children import parent_of, short_name
from batchwarden.policy.cron.decide import decide
from batchwarden.policy.cron.ownership import belongs_to

log = logging.getLogger(__name__)

# A timer stops while the machine is suspended, and a deletion during a broken watch goes unreported.
_LONGEST_SLEEP_SECONDS = 300


class Schedules:
    def __init__(
        self, cluster: Cluster, earlier_jobs: EarlierJobs, events: EventRecorder, poll: float, clock: Clock
    ) -> None:
        self._cluster = cluster
        self._earlier_jobs = earlier_jobs
        self._events = events
        self._clock = clock
        self._queue = WorkQueue(self.reconcile, first_retry=min(poll, 1), longest_retry=6 * poll)
        self._departed: dict[Key, list[Body]] = {}

    def stalled_since(self) -> float | None:
        return self._queue.stalled_since()

    async def handle_cron(self, cron: Body) -> None:
        await self._queue.run_or_add(key_of(cron))

    def wake_all(self) -> None:
        self._queue.add_sleepers()

    async def close(self) -> None:
        await self._queue.close()

    def on_job(self, job: Body, deleted: bool) -> None:
        if parent := parent_of(job):
            key = (job["metadata"]["namespace"], parent["name"])
            if deleted:  # perhaps before its result was seen
                self._departed.setdefault(key, []).append(job)
            self._queue.add(key)
        elif label := job["metadata"].get("labels", {}).get(CRON_LABEL):
            # It may have been restored. A schedule whose name is too long for the label finds it at its next pass.
            self._queue.add((job["metadata"]["namespace"], label))

    async def reconcile(self, key: Key) -> Requeue:
        departed = self._departed.pop(key, [])
        try:
            return await self._drive(await self._cluster.get_cron(*key), departed)
        except Gone:
            return Requeue()
        except ClusterError as error:
            self._departed.setdefault(key, []).extend(departed)
            if not isinstance(error, Conflict):
                log.warning("%s/%s: the API server failed, and will be tried again: %s", *key, error)
            return Requeue(failed=True)

    async def _drive(self, cron: Body, departed: list[Body]) -> Requeue:
        decision = await self._decide(cron, departed)
        if (status := decision.status.to_json()) != cron.get("status"):
            await self._cluster.write_status(cron, status)
            for event in decision.events:
                self._events.announce(cron, event)
        for action in decision.actions:
            # Both mean that the job has changed, and that event wakes the schedule again.
            with suppress(Conflict, Gone):
                if isinstance(action, Delete):
                    await self._cluster.delete_job(action.job)
                elif isinstance(action, Adopt):
                    await self._cluster.adopt_job(action.job, action.owners)
                else:
                    await self._cluster.annotate_job(action.job, action.key, action.value)
        wait = (decision.wake_at - self._clock()).total_seconds() if decision.wake_at else _LONGEST_SLEEP_SECONDS
        return Requeue(min(wait, _LONGEST_SLEEP_SECONDS), failed=decision.retry)

    async def _decide(self, cron: Body, departed: list[Body]) -> Decision:
        jobs, now, answer, found = await self._read_jobs(cron), self._clock(), None, None
        while not isinstance(step := decide(cron, list(jobs.values()), now, answer, departed, found), Decision):
            if isinstance(step, Create):
                answer = await self._create(cron, step, jobs)
            else:
                found, now = await self._earlier_jobs.search(cron, step.class_name), self._clock()
        return step

    async def _read_jobs(self, cron: Body) -> dict[str, Body]:
        namespace = cron["metadata"]["namespace"]
        labelled = self._cluster.list_jobs(namespace, selector=f"{CRON_LABEL}={short_name(cron)}")
        jobs = {job["metadata"]["name"]: job async for job in labelled}
        for active in CronBatchJobStatus.readable_part(cron.get("status", {})).active:
            if active.name not in jobs:  # it may only have lost its label
                with suppress(Gone):
                    jobs[active.name] = await self._cluster.get_job(namespace, active.name)
        return jobs

    async def _create(self, cron: Body, create: Create, jobs: dict[str, Body]) -> Answer:
        """Adds the job to `jobs`, if it now exists."""
        namespace, name = key_of(create.manifest)
        try:
            try:
                job = await self._cluster.create_job(create.manifest, dry_run=create.dry_run)
                if not create.dry_run:
                    jobs[name] = job
            except Conflict:
                jobs[name] = await self._cluster.get_job(namespace, name)
        except Refused as error:
            return Answer(create, CronReason.JOB_REFUSED, error.explanation)
        except ClusterError as error:
            return Answer(create, CronReason.CREATE_FAILED, error.explanation)
        return Answer(create, None if name not in jobs or belongs_to(jobs[name], cron) else CronReason.NAME_TAKEN)
