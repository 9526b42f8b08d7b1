"""Creates the probes' jobs, follows them, and makes sure that none is left running."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import replace
from typing import Any, TypeVar

from batchwarden.api.job_class import BatchJobClassSpec
from batchwarden.api.vocabulary import Cause
from batchwarden.conformance.jobs import ProbeJob, Requests
from batchwarden.conformance.results import NotSettled, Reason
from batchwarden.gcp.probing import Page, ProbeGateway
from batchwarden.policy.diagnosis.diagnosis import diagnose
from batchwarden.policy.diagnosis.observation import CallFailure, FailureKind
from batchwarden.policy.diagnosis.reports import JobReport

# Together they are no more than the time that the cost ceiling allows each VM beyond its tasks.
PROBE_MINUTES = 20
STOP_MINUTES = 10

SMALL_PAGE = 20
_TRIES = 3
_CLOSER_LOOKS = 10
_SHORTAGES = {Cause.QUOTA_EXCEEDED: Reason.QUOTA_EXCEEDED, Cause.CAPACITY_EXHAUSTED: Reason.CAPACITY_EXHAUSTED}
_T = TypeVar("_T")


def call_failed(failure: CallFailure) -> NotSettled:
    return NotSettled(Reason.CALL_FAILED, f"{failure.code}: {failure.message}", failure.code)


def went_wrong(report: JobReport) -> NotSettled:
    """For a job that waits too long, or that ended in a way that says nothing about the question."""
    found, job_id = diagnose(report), report.name.rpartition("/")[2]
    detail = f"Job {job_id} is {report.state}. {found.message}".strip()
    if found.cause in _SHORTAGES:
        return NotSettled(_SHORTAGES[found.cause], detail)
    return NotSettled(Reason.JOB_FAILED if report.state.is_finished else Reason.TIMED_OUT, detail, found.cause)


def _state_of(report: JobReport) -> str:
    cause = diagnose(report).cause
    return f"{report.state} ({cause})" if cause in _SHORTAGES else report.state


class Runner:
    """Several probes can share a job: it is created once, and followed to its end once."""

    def __init__(
        self, gateway: ProbeGateway, job_class: BatchJobClassSpec, requests: Requests, run: str, poll_seconds: float
    ) -> None:
        self.gateway = gateway
        self.run = run
        self.project = job_class.project
        self.parent = f"projects/{job_class.project}/locations/{job_class.regions[0].name}"
        self.account = job_class.impersonate
        self._requests = requests
        self._poll_seconds = poll_seconds
        self._deadline = asyncio.get_running_loop().time() + PROBE_MINUTES * 60
        self._is_closing = False
        self._shared: dict[tuple[str, ProbeJob], asyncio.Task[Any]] = {}
        self._reports: dict[ProbeJob, JobReport] = {}
        self._live: set[ProbeJob] = set()
        """From before its CreateJob is sent until Batch has refused it, or has shown it as ended."""

    @property
    def live_jobs(self) -> list[str]:
        return [self.name(job) for job in ProbeJob if job in self._live]

    @property
    def states(self) -> Counter[str]:
        """Those of the live jobs, with what a job is short of."""
        return Counter(_state_of(self._reports[job]) if job in self._reports else "CREATING" for job in self._live)

    def name(self, job: ProbeJob) -> str:
        return f"{self.parent}/jobs/{self.request(job).job_id}"

    def request(self, job: ProbeJob) -> Any:
        if isinstance(request := self._requests[job], NotSettled):
            raise request
        return request

    async def pause(self, report: JobReport | None = None, *, closely: bool = False) -> None:
        """Between two looks at something. `report` explains the wait, if it has lasted too long."""
        if asyncio.get_running_loop().time() > self._deadline:
            timed_out = NotSettled(Reason.TIMED_OUT, f"Batch gave no answer in {PROBE_MINUTES} minutes.")
            raise went_wrong(report) if report and not report.state.is_finished else timed_out
        await asyncio.sleep(self._poll_seconds / (_CLOSER_LOOKS if closely else 1))

    async def patiently(self, call: Callable[[], Awaitable[_T]]) -> _T:
        """Repeats a call whose failure may pass."""
        for _ in range(_TRIES - 1):
            reply = await call()
            if not (isinstance(reply, CallFailure) and reply.kind is FailureKind.TRANSIENT):
                return reply
            await asyncio.sleep(self._poll_seconds)
        return await call()

    async def submit(self, job: ProbeJob) -> CallFailure | None:
        """Returns Batch's refusal, if there is one."""
        self.request(job)
        # A project that can't be read gets no job, since nothing could confirm that job's end.
        await asyncio.shield(self._once("check", ProbeJob.PLAIN, lambda _: self._check_access()))
        return await asyncio.shield(self._once("create", job, self._create))

    async def start(self, job: ProbeJob) -> None:
        if failure := await self.submit(job):
            raise call_failed(failure)

    async def read(self, job: ProbeJob) -> JobReport:
        while True:
            reply = await self._look(job)
            if isinstance(reply, JobReport):
                return reply
            if reply and reply.kind is not FailureKind.TRANSIENT:
                raise call_failed(reply)
            await self.pause()

    async def wait(
        self, job: ProbeJob, until: Callable[[JobReport], object] = lambda _: False, *, closely: bool = False
    ) -> JobReport:
        """Also returns once the job has ended. `closely` is for a state that soon passes."""
        await self.start(job)
        while not ((report := await self.read(job)).state.is_finished or until(report)):
            await self.pause(report, closely=closely)
        return report

    async def outcome(self, job: ProbeJob) -> JobReport:
        """The job once it has ended, with its tasks."""
        return await asyncio.shield(self._once("follow", job, self._follow))

    async def tasks(self, job: ProbeJob, page_size: int) -> Page | CallFailure:
        return await self.patiently(lambda: self.gateway.page_of_tasks(self.name(job), page_size, self.account))

    def discard(self, job: ProbeJob) -> None:
        """Has the job cancelled, without waiting for that."""
        self._once("stop", job, self._stop)

    async def close(self) -> None:
        """Cancels every job, and waits for Batch to confirm it. `live_jobs` has those that it didn't confirm."""
        self._is_closing = True
        for (step, _), task in self._shared.items():
            if step in ("check", "follow"):
                task.cancel()
        try:
            if stops := [self._once("stop", job, self._stop) for job in self._live]:
                await asyncio.wait(stops, timeout=STOP_MINUTES * 60)
        finally:
            for task in self._shared.values():
                task.cancel()
            await asyncio.gather(*self._shared.values(), return_exceptions=True)

    def _once(self, step: str, job: ProbeJob, work: Callable[[ProbeJob], Coroutine[Any, Any, _T]]) -> asyncio.Task[_T]:
        if (step, job) not in self._shared:
            self._shared[step, job] = asyncio.create_task(work(job))
        return self._shared[step, job]

    async def _check_access(self) -> None:
        reply = await self.patiently(lambda: self.gateway.read(f"{self.parent}/jobs/none-{self.run}", self.account))
        if isinstance(reply, CallFailure):
            raise call_failed(reply)

    async def _create(self, job: ProbeJob) -> CallFailure | None:
        failure, may_exist = None, False
        for _ in range(_TRIES):
            if self._is_closing:
                break
            self._live.add(job)
            failure = await self.gateway.try_create(self.request(job), self.account)
            if failure is None or failure.code == "ALREADY_EXISTS":  # an earlier try did arrive
                return None
            is_transient = failure.kind is FailureKind.TRANSIENT
            may_exist |= is_transient and failure.code != "RESOURCE_EXHAUSTED"
            if not may_exist:
                self._live.discard(job)
            if not is_transient:
                break
            await asyncio.sleep(self._poll_seconds)
        return failure

    async def _look(self, job: ProbeJob) -> JobReport | CallFailure | None:
        reply = await self.gateway.read(self.name(job), self.account)
        if isinstance(reply, JobReport):
            self._reports[job] = reply
            if reply.state.is_finished:
                self._live.discard(job)
        elif reply is None and job in self._reports:  # one that was never seen may yet appear
            self._live.discard(job)
            return CallFailure(FailureKind.DENIED, "NOT_FOUND", "Someone has deleted the job.")
        return reply

    async def _follow(self, job: ProbeJob) -> JobReport:
        report = await self.wait(job)
        if isinstance(page := await self.tasks(job, SMALL_PAGE), CallFailure):
            raise call_failed(page)
        return replace(report, tasks=page.tasks)

    async def _stop(self, job: ProbeJob) -> None:
        if creation := self._shared.get(("create", job)):
            await asyncio.wait([creation])
        while job in self._live:
            if not (job in self._reports and self._reports[job].state.is_stopping):
                await self.gateway.cancel(self.name(job), self.account)  # if it is refused, the next round asks again
            await self._look(job)
            if job in self._live:
                await asyncio.sleep(self._poll_seconds)
