"""One pass over one BatchJob: decide, record, act, and decide again until there is nothing to do."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime

from batchwarden.api import Body
from batchwarden.api.status import BatchJobStatus
from batchwarden.api.vocabulary import DeletionPolicy, Phase, Reason
from batchwarden.controller import Key
from batchwarden.controller.classes import ClassCache
from batchwarden.controller.events import EventRecorder
from batchwarden.controller.jobs import JobCache, key_of, version_of
from batchwarden.controller.poller import Poller
from batchwarden.controller.queue import Requeue
from batchwarden.controller.surroundings import Surroundings
from batchwarden.gcp.batch import BatchGateway
from batchwarden.kube.cluster import Cluster
from batchwarden.kube.errors import ClusterError, Conflict, Gone
from batchwarden.policy.actions import Read
from batchwarden.policy.admission import Obstacle
from batchwarden.policy.announcements import Announcement, announcements
from batchwarden.policy.decide import decide
from batchwarden.policy.reports import JobState
from batchwarden.policy.subject import Subject, read_subject

log = logging.getLogger(__name__)


@dataclass
class Reconciler:
    installation: str
    cluster: Cluster
    batch: BatchGateway
    jobs: JobCache
    classes: ClassCache
    poller: Poller
    announcer: EventRecorder
    surroundings: Surroundings
    clock: Callable[[], datetime]

    async def reconcile(self, key: Key) -> Requeue:
        try:
            return await self._reconcile(key)
        finally:
            self.surroundings.dependants.pass_on(key)

    async def _reconcile(self, key: Key) -> Requeue:
        job, earlier_reads = self.jobs.get(key), self.classes.reads_before_arrival(key)
        if job is None or self._belongs_elsewhere(job):
            self.poller.follow(key, None)
            self.surroundings.forget(key)
            return Requeue()
        try:
            try:
                return await self._drive(job, earlier_reads)
            except Conflict:
                await self._reread(self.jobs.get(key) or job)
        except Gone:
            self.jobs.remove(job)
        except ClusterError as error:
            log.warning("%s/%s: the API server failed, and will be tried again: %s", *key, error)
            return Requeue(failed=True)
        return Requeue(after=0)

    def _belongs_elsewhere(self, job: Body) -> bool:
        owner = job.get("status", {}).get("installation", self.installation)
        if owner != self.installation and not job["status"].get("completionTime"):
            message = f"Installation {self.installation} leaves this job alone: installation {owner} began it."
            self.announcer.announce(job, Announcement("OtherInstallation", message, is_warning=True))
        return bool(owner != self.installation)

    async def _drive(self, job: Body, earlier_reads: int | None) -> Requeue:
        key = key_of(job)
        subject = await self._read(job, earlier_reads)
        stored, attempt = subject.status, subject.status.open_attempt
        if attempt and attempt.uid and not (stored.verdict or subject.stop_request):
            await self.poller.catch_up(key, attempt.job, subject.caller)
        seen = self.poller.latest(key)
        is_running = stored.phase is Phase.RUNNING and seen and seen.job and seen.job.state is JobState.RUNNING
        if not (is_running or stored.phase.is_final or stored.verdict or subject.stop_request):
            await self.surroundings.prepare(subject)
        while True:
            # Nothing is awaited between these three, so two gangs are never admitted to the same quota.
            decision = decide(self.surroundings.informed(subject), seen, self.clock())
            subject = replace(subject, status=decision.status)
            self.surroundings.note(subject)
            if not isinstance(decision.action, Read):
                written = await self._record(job, stored, subject)
                is_current = written is not job
                job, stored = written, decision.status
                attempt = stored.open_attempt
                self.poller.follow(key, attempt.job if attempt and attempt.uid else None, seen, subject.caller)
                if decision.action is None:
                    break
                # A write proves that our copy is current. Without one, check before touching Batch.
                if not is_current and version_of(await self._reread(job)) != version_of(job):
                    return Requeue(after=0)
            assert decision.action
            seen = await self.batch.perform(decision.action, subject)
        if decision.has_expired and not subject.is_deleted:
            if await self.surroundings.is_awaited(key):
                return Requeue(failed=True)
            await self.cluster.delete_job(job)
        after = (decision.wake_at - self.clock()).total_seconds() if decision.wake_at else None
        return Requeue(after, failed=decision.retry)

    async def _read(self, job: Body, earlier_reads: int | None) -> Subject:
        classes = self.classes.classes
        subject = read_subject(job, self.installation, classes)
        if subject.deletion is DeletionPolicy.FINISH and await self.cluster.is_in_terminating_namespace(
            job, self.clock()
        ):
            return read_subject(job, self.installation, self.classes.classes, is_namespace_ending=True)
        admission, status = subject.admission, subject.status
        # A class applied or edited a moment before its job may not have reached us yet.
        is_news = not status.start_time or status.reason == Reason.STARTING
        is_news |= isinstance(admission, Obstacle) and admission.reason != status.reason
        if is_news and not status.phase.is_final and not status.open_attempt:
            await self.classes.refresh(earlier_reads)
        return (
            subject if classes is self.classes.classes else read_subject(job, self.installation, self.classes.classes)
        )

    async def _record(self, job: Body, old: BatchJobStatus, subject: Subject) -> Body:
        """The finalizer goes on before an attempt is recorded, and comes off after the end is."""
        new = subject.status
        waits_to_finish = subject.spec.deletion_policy is DeletionPolicy.FINISH and not new.phase.is_final
        if (new.open_attempt or waits_to_finish) and not subject.is_deleted:
            job = self._keep(job, await self.cluster.set_finalizer(job, present=True))
        if (written := new.to_json()) != job.get("status") and written != old.to_json():
            job = self._keep(job, await self.cluster.write_status(job, written))
            for announcement in announcements(old, new):
                self.announcer.announce(job, announcement)
        if new.phase.is_final or subject.is_let_go:
            job = self._keep(job, await self.cluster.set_finalizer(job, present=False))
        return job

    async def _reread(self, job: Body) -> Body:
        return self._keep(job, await self.cluster.get_job(*key_of(job)))

    def _keep(self, old: Body, new: Body) -> Body:
        self.jobs.replace(old, new)
        return new
