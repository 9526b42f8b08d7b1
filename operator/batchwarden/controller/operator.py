"""Wires the operator together, and runs it until it is told to stop."""

import asyncio
import gc
import logging
import signal
from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import partial

from prometheus_client.core import GaugeMetricFamily, Metric
from pydantic import ValidationError

from batchwarden.api import Body
from batchwarden.controller import Key, utc_now
from batchwarden.controller.classes import ClassCache
from batchwarden.controller.cloud_cache import CloudCache
from batchwarden.controller.dependants import Dependants
from batchwarden.controller.election import LeaseSettings
from batchwarden.controller.events import EventRecorder
from batchwarden.controller.jobs import JobCache, key_of
from batchwarden.controller.lanes import Lane, lane_of
from batchwarden.controller.leadership import Leadership
from batchwarden.controller.metrics import JobMetrics
from batchwarden.controller.poller import Poller
from batchwarden.controller.preconditions import check_cluster
from batchwarden.controller.queue import Requeue, WorkQueue
from batchwarden.controller.reconciler import Reconciler
from batchwarden.controller.replica import run_replica
from batchwarden.controller.schedules import Schedules
from batchwarden.controller.snapshots import Snapshots
from batchwarden.controller.sweeper import Sweeper
from batchwarden.controller.watches import Breakages, Watch, keep_watching
from batchwarden.gcp.batch import BatchGateway
from batchwarden.gcp.compute import ComputeGateway
from batchwarden.gcp.connection import Endpoints
from batchwarden.kube.cluster import Cluster
from batchwarden.kube.credentials import Credentials
from batchwarden.kube.errors import ClusterError
from batchwarden.kube.leases import lease_name, own_namespace
from batchwarden.policy.cron.children import is_held
from batchwarden.policy.job import Job, read_job
from batchwarden.telemetry.gauges import showing
from batchwarden.telemetry.health import Health
from batchwarden.telemetry.logs import about
from batchwarden.telemetry.server import Address

log = logging.getLogger(__name__)

# In case a change is missed while the watch is broken.
_CLASS_REREAD_SECONDS = 60
_SHORTEST_QUOTA_LIFETIME = timedelta(seconds=5)


@dataclass(frozen=True)
class Settings:
    installation: str
    poll_interval: timedelta
    namespaces: Sequence[str] = ()
    """Empty for all."""
    lease_namespace: str | None = None
    lease_duration: timedelta = timedelta(seconds=15)
    metrics_address: Address | None = None


class Operator:
    """What a replica runs for one term as leader."""

    def __init__(
        self,
        settings: Settings,
        cluster: Cluster,
        endpoints: Endpoints,
        leadership: Leadership | None = None,
        health: Health | None = None,
        watch: Watch = keep_watching,
    ) -> None:
        poll = settings.poll_interval.total_seconds()
        self._settings = settings
        self._cluster = cluster
        self._watch = watch
        self._leadership = leadership or Leadership()
        self._health = health or Health()
        self._metrics = JobMetrics(settings.installation)
        self._breakages = Breakages()
        self._class_changed = asyncio.Event()
        self._batch = BatchGateway(endpoints.connect_to_batch, utc_now, self._leadership.fence, endpoints)
        self._rest = endpoints.rest
        quota_lifetime = max(3 * settings.poll_interval, _SHORTEST_QUOTA_LIFETIME)
        self._cloud = CloudCache(ComputeGateway(endpoints.rest, utc_now), utc_now, quota_lifetime)
        self._jobs = JobCache()
        self._classes = ClassCache(cluster, self._wake_unfinished)
        self._events = EventRecorder(cluster, utc_now)
        self._schedules = Schedules(cluster, self._events, settings.namespaces, poll, utc_now)
        self._queue: WorkQueue = WorkQueue(
            self._reconcile, first_retry=min(poll, 1), longest_retry=6 * poll, lane_of=self._lane_of
        )
        self._poller = Poller(self._batch, settings.installation, poll, self._queue.add, utc_now)
        self._sweeper = Sweeper(
            self._batch, settings.installation, settings.namespaces, self._jobs, lambda: self._classes.classes
        )
        dependants = Dependants(self._jobs, cluster, self._queue.add)
        self._reconciler: Reconciler = Reconciler(
            settings.installation,
            cluster,
            self._batch,
            self._jobs,
            self._classes,
            self._poller,
            self._events,
            Snapshots(self._cloud, self._read_every_job, dependants, self._queue.add, utc_now),
            utc_now,
        )

    async def run(self, stop: asyncio.Event) -> None:
        """Stopping cancels nothing in Batch: the next start goes on from the statuses."""
        async with AsyncExitStack() as stack:
            for part in (self._batch, self._rest, self._cloud, self._poller, self._queue, self._schedules):
                stack.push_async_callback(part.close)
            stack.enter_context(showing(self._gauges, only_while=self._leadership.holds))
            vitals = {"the work queue": self._queue.stalled_since, "the watches": self._breakages.stalled_since}
            stack.enter_context(self._health.monitoring(vitals))
            async with asyncio.TaskGroup() as group:
                work = group.create_task(self._work())
                await stop.wait()
                work.cancel()

    async def _work(self) -> None:
        await self._read_classes()
        namespaces = self._settings.namespaces
        log.info("watching %s on %s", ", ".join(namespaces) or "all namespaces", self._cluster.address)
        watches = self._watch(namespaces, self._on_job, self._class_changed.set, self._breakages.note)
        async with asyncio.TaskGroup() as group:
            for chore in (
                watches,
                self._events.run(),
                self._follow_classes(),
                self._schedules.run(),
                self._sweeper.run(),
            ):
                group.create_task(chore)

    async def _reconcile(self, key: Key) -> Requeue:
        self._health.beat()  # with a long backlog, one turn of the event loop can take minutes
        if key not in self._jobs:
            self._metrics.forget(key)
        return await self._reconciler.reconcile(key)

    def _gauges(self) -> Iterator[Metric]:
        yield from self._metrics.gauges()
        interval = self._settings.poll_interval.total_seconds()
        for name, meaning, value in (
            ("queue_depth", "BatchJobs that are due or being worked on.", self._queue.depth),
            ("poll_age_seconds", "The age of the last good poll, where that is oldest.", self._poller.age()),
            ("unclaimed_jobs", "Live Batch jobs of this installation that have no BatchJob.", self._sweeper.count),
            ("poll_interval_seconds", "How often Batch is polled.", interval),
        ):
            yield GaugeMetricFamily(f"batchwarden_{name}", meaning, value)

    def _lane_of(self, key: Key, is_urgent: bool) -> Lane:
        return lane_of(self._jobs.get(key), self._classes.classes, is_urgent=is_urgent)

    async def _read_every_job(self) -> Iterator[Job]:
        for namespace in self._settings.namespaces or (None,):
            async for job in self._cluster.list_jobs(namespace):
                if key_of(job) not in self._jobs:
                    self._on_job(job, deleted=False)
        return self._unfinished()

    def _unfinished(self, *, only_pending: bool = False) -> Iterator[Job]:
        installation = self._settings.installation
        for job in self._jobs:
            status = job.get("status", {})
            is_wanted = not (only_pending and status.get("phase") != "Pending") and "completionTime" not in status
            if is_wanted and status.get("installation", installation) == installation:
                with suppress(ValidationError):  # its own reconcile reports that
                    yield read_job(job, installation, self._classes.classes)

    def _on_job(self, job: Body, deleted: bool) -> None:
        self._schedules.on_job(job, deleted)
        if is_held(job):  # it must not run before its CronBatchJob has recorded it
            return
        self._metrics.observe(job, deleted, is_leading=self._leadership.holds())
        key = key_of(job)
        if deleted:
            self._jobs.remove(job)
            attempt = (job.get("status", {}).get("attempts") or [None])[-1]
            if attempt and "endTime" not in attempt:
                warning = "%s/%s was orphaned, or removed without its finalizer; %s is left alone"
                log.warning(warning, *key, attempt["job"], extra=about(key))
        if deleted or self._jobs.offer(job):
            self._classes.note_arrival(key)
            self._queue.add(key)

    def _wake_unfinished(self) -> None:
        self._reconciler.snapshots.line_up(self._unfinished(only_pending=True))
        for job in self._jobs:
            if "completionTime" not in job.get("status", {}):
                self._queue.add(key_of(job))

    async def _follow_classes(self) -> None:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(_CLASS_REREAD_SECONDS):  # Python 3.11's wait_for can swallow a cancel
                    await self._class_changed.wait()
            self._class_changed.clear()
            await self._read_classes()

    async def _read_classes(self) -> None:
        while True:
            try:
                return await self._classes.refresh()
            except ClusterError as error:
                log.warning("reading the classes failed, and will be tried again: %s", error)
                await asyncio.sleep(1)


async def run_until_signalled(settings: Settings, endpoints: Endpoints) -> None:
    # The modules never become garbage, and the default threshold has the collector walk every cached job too often.
    gc.freeze()
    gc.set_threshold(20_000)
    stop, credentials = asyncio.Event(), Credentials()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)

    async def lead(leadership: Leadership, health: Health, over: asyncio.Event) -> None:
        # Nothing is kept from an earlier term: another leader may have changed anything since.
        async with Cluster.connect(leadership.fence, credentials) as cluster:
            await Operator(settings, cluster, endpoints, leadership, health).run(over)

    name = lease_name(settings.installation, settings.namespaces)
    lease = LeaseSettings(settings.lease_namespace or own_namespace(), name, settings.lease_duration.total_seconds())
    check = partial(check_cluster, settings.namespaces, credentials=credentials)
    await run_replica(lease, settings.metrics_address, credentials, check, lead, stop)
