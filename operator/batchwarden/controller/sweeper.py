"""Finds this installation's live Batch jobs that no BatchJob claims.

Those that this cluster made are cancelled. One of another cluster, or that may have been orphaned, is only reported.
"""

import asyncio
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from batchwarden.controller.abandoned import AbandonedJobs
from batchwarden.controller.cluster_id import ClusterId
from batchwarden.controller.jobs import JobCache
from batchwarden.gcp.batch import BatchGateway
from batchwarden.gcp.lists import everywhere
from batchwarden.kube.errors import ClusterError
from batchwarden.policy.admission.classes import Classes
from batchwarden.policy.diagnosis.observation import CallFailure
from batchwarden.policy.diagnosis.reports import JobReport
from batchwarden.policy.labels import RECEIPT_LABEL, is_from
from batchwarden.policy.unclaimed import class_of, is_to_be_cancelled

log = logging.getLogger(__name__)

_SWEEP_SECONDS = 600
_POLLS_BEFORE_A_RETRY = 6


@dataclass
class Sweeper:
    """Looks through every region of every class's project, whether or not a job is followed there."""

    batch: BatchGateway
    installation: str
    cluster_id: ClusterId
    namespaces: Sequence[str]
    jobs: JobCache
    classes: Callable[[], Classes]
    abandoned: AbandonedJobs
    _unclaimed: dict[str, set[str]] = field(init=False, default_factory=dict)
    _failing: set[str] = field(init=False, default_factory=set)

    @property
    def count(self) -> int:
        return sum(map(len, self._unclaimed.copy().values()))

    async def run(self, poll_seconds: float) -> None:
        """A project is swept one poll after the start, or after its class is applied, and then every ten minutes."""
        clock, due = asyncio.get_running_loop().time, dict[str, float]()

        async def take_turn(project: str, accounts: list[str | None]) -> None:
            try:
                has_answered = await self._sweep_as_any(project, accounts)
            except ClusterError as error:
                log.warning("looking for unclaimed Batch jobs failed, and will be tried again: %s", error)
                has_answered = False
            due[project] = clock() + (_SWEEP_SECONDS if has_answered else _POLLS_BEFORE_A_RETRY * poll_seconds)

        while True:
            await asyncio.sleep(poll_seconds)
            accounts = _accounts_by_project(self.classes())
            self._unclaimed = {project: names for project, names in self._unclaimed.items() if project in accounts}
            await asyncio.gather(*(take_turn(*each) for each in accounts.items() if due.get(each[0], 0) <= clock()))

    async def _sweep_as_any(self, project: str, accounts: list[str | None]) -> bool:
        """One class's account may be refused where another's is not."""
        for account in accounts:
            if await self.sweep(project, account):
                self._failing.discard(project)
                return True
        if project not in self._failing:
            log.warning("%s: Batch jobs with no BatchJob can't be looked for, since listing its jobs fails", project)
        self._failing.add(project)
        return False

    async def sweep(self, project: str, account: str | None) -> bool:
        """Returns whether Batch answered."""
        listed = await self.batch.list_unfinished(everywhere(project), self.installation, account)
        if isinstance(listed, CallFailure):
            return False
        ours = [job for job in listed if is_from(self.namespaces, job.labels) and not job.state.is_stopping]
        followed = self._open_attempts() if ours else set()
        doubtful = [job for job in ours if job.name.rpartition("/")[2] not in followed]
        unclaimed = await self.abandoned.find_unclaimed(doubtful)
        for job in unclaimed:
            self._cancel_or_report(project, job, account)
        self._unclaimed[project] = {job.name for job in unclaimed if RECEIPT_LABEL not in job.labels}
        return True

    def _cancel_or_report(self, project: str, job: JobReport, account: str | None) -> None:
        classes = self.classes()
        if is_to_be_cancelled(job.labels, self.cluster_id.value, classes):
            job_class = class_of(job.labels, classes)
            self.abandoned.add(job.name, job_class.impersonate if job_class else account)
        elif RECEIPT_LABEL not in job.labels and job.name not in self._unclaimed.get(project, ()):
            log.warning("%s is live and has no BatchJob; it is left alone", job.name)

    def _open_attempts(self) -> set[str]:
        attempts = (attempt for job in self.jobs for attempt in job.get("status", {}).get("attempts", ()))
        return {attempt["job"].rpartition("/")[2] for attempt in attempts if "endTime" not in attempt}


def _accounts_by_project(classes: Classes) -> dict[str, list[str | None]]:
    accounts: dict[str, list[str | None]] = {}
    for job_class in classes.values():
        if not isinstance(job_class, str) and job_class.impersonate not in accounts.setdefault(job_class.project, []):
            accounts[job_class.project].append(job_class.impersonate)
    return accounts
