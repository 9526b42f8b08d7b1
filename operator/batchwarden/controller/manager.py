"""The operator's process: it stands for election, and keeps kopf running for each term as leader."""

import asyncio
import gc
import logging
import signal
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from batchwarden.api import CLASS_PLURAL, CRON_PLURAL, JOB_PLURAL
from batchwarden.controller import StartupError, utc_now
from batchwarden.controller.clock import SystemClock
from batchwarden.controller.election import LeaseSettings
from batchwarden.controller.framework import run_kopf
from batchwarden.controller.handlers import Memo, make_registry
from batchwarden.controller.leadership import Leadership, uptime
from batchwarden.controller.login import Login
from batchwarden.controller.operator import Operator, Settings
from batchwarden.controller.preconditions import check_cluster, why_no_schedules
from batchwarden.controller.replica import run_replica
from batchwarden.controller.watch_monitor import Breakages, WatchMonitor
from batchwarden.gcp.connection import Endpoints
from batchwarden.kube.cluster import Cluster
from batchwarden.kube.credentials import Credentials
from batchwarden.kube.errors import ClusterError
from batchwarden.kube.leases import lease_name, own_namespace
from batchwarden.telemetry.health import Health

log = logging.getLogger(__name__)

_RESTART_PAUSE_SECONDS = 2
_DISCOVERY_SECONDS = 60


async def run_until_signalled(settings: Settings, endpoints: Endpoints) -> None:
    # The modules never become garbage, and the default threshold has the collector walk every cached job too often.
    gc.freeze()
    gc.set_threshold(20_000)
    stop, credentials = asyncio.Event(), Credentials()

    def handle_signals() -> None:
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)

    async def lead(leadership: Leadership, health: Health, over: asyncio.Event) -> None:
        async with Cluster.connect(leadership.fence, credentials) as cluster:
            await Term(settings, endpoints, credentials, cluster, leadership, health, handle_signals).run(over)

    handle_signals()
    name = lease_name(settings.installation, settings.namespaces)
    lease = LeaseSettings(settings.lease_namespace or own_namespace(), name, settings.lease_duration.total_seconds())
    check = partial(check_cluster, settings.namespaces, credentials=credentials)
    await run_replica(lease, settings.metrics_address, credentials, check, lead, stop)


@dataclass
class Term:
    """One term as leader. kopf ends at some watch errors and finds its kinds only as it starts, so it is restarted.

    Each run of kopf has a new Operator, with empty caches: anything may have changed since the last.
    """

    settings: Settings
    endpoints: Endpoints
    credentials: Credentials
    cluster: Cluster
    leadership: Leadership
    health: Health
    handle_signals: Callable[[], None]
    _clock: SystemClock = field(init=False, default_factory=lambda: SystemClock(utc_now, uptime))
    _breakages: Breakages = field(init=False, default_factory=Breakages)
    _schedules_problem: str | None = field(init=False, default=None)

    async def run(self, over: asyncio.Event) -> None:
        with self.health.monitoring({"the watches": self._breakages.stalled_since}):
            async with asyncio.TaskGroup() as group:
                work = group.create_task(self._keep_kopf_running())
                await over.wait()
                work.cancel()

    async def _keep_kopf_running(self) -> None:
        while True:
            await self._run_kopf_once()
            await self._wait_for_the_crds()

    async def _run_kopf_once(self) -> None:
        with_schedules = await self._can_run_schedules()
        stop, monitor = asyncio.Event(), WatchMonitor(self._breakages)
        checks = [
            asyncio.create_task(self._restart_if_schedules_change(with_schedules, monitor, stop)),
            asyncio.create_task(self._restart_if_undiscovered(with_schedules, monitor, stop)),
        ]
        running = asyncio.create_task(self._run_handlers(with_schedules, monitor, stop))
        try:
            await asyncio.shield(running)
        finally:  # kopf is stopped by its flag: if it is cancelled, it skips the clean-up
            stop.set()
            for check in checks:
                check.cancel()
            await running

    async def _run_handlers(self, with_schedules: bool, monitor: WatchMonitor, stop: asyncio.Event) -> None:
        operator = Operator(
            self.settings, self.cluster, self.endpoints, self.leadership, self.health, self._clock, stop.set
        )
        login, registry = Login(self.credentials, monitor), make_registry(with_schedules=with_schedules)
        try:
            await run_kopf(registry, Memo(operator, login), self.settings.namespaces, stop, self.handle_signals)
        except Exception as error:
            log.warning("kopf stopped, and will be started again: %s: %s", type(error).__name__, error)
        finally:  # kopf calls no clean-up handler if it is stopped while it starts
            await operator.stop()
            await login.close()

    async def _wait_for_the_crds(self) -> None:
        """One that was removed may come back in an older version."""
        reported = None
        while True:
            self._breakages.note()
            await asyncio.sleep(_RESTART_PAUSE_SECONDS)
            try:
                return await check_cluster(self.settings.namespaces, credentials=self.credentials)
            except (StartupError, ClusterError) as error:
                if str(error) != reported:
                    log.error("BatchJobs are not being run: %s", error)
                reported = str(error)

    async def _can_run_schedules(self) -> bool:
        """A missing CRD or role stops only the schedules, so that an upgrade never abandons the jobs in flight."""
        try:
            problem = await why_no_schedules(self.cluster, self.settings.namespaces)
        except ClusterError:  # nothing new is known, and kopf reports an API server that fails
            problem = self._schedules_problem
        if problem and problem != self._schedules_problem:
            log.error("CronBatchJobs are not being run: %s", problem)
        self._schedules_problem = problem
        return problem is None

    async def _restart_if_schedules_change(
        self, with_schedules: bool, monitor: WatchMonitor, stop: asyncio.Event
    ) -> None:
        while True:
            await asyncio.sleep(3 * self.settings.poll_interval.total_seconds())
            is_in_doubt = monitor.is_failing or not with_schedules
            if is_in_doubt and await self._can_run_schedules() != with_schedules:
                log.info("starting kopf again, %s CronBatchJobs", "without" if with_schedules else "with")
                return stop.set()

    async def _restart_if_undiscovered(self, with_schedules: bool, monitor: WatchMonitor, stop: asyncio.Event) -> None:
        """A new CRD is served a moment before API discovery shows it, and kopf goes on without a kind it can't find."""
        await asyncio.sleep(_DISCOVERY_SECONDS)
        wanted = {JOB_PLURAL, CLASS_PLURAL, CRON_PLURAL} if with_schedules else {JOB_PLURAL, CLASS_PLURAL}
        if missing := sorted(wanted - monitor.discovered):
            log.warning("kopf has not found %s, and will be started again", ", ".join(missing))
            stop.set()
