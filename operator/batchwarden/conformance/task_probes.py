"""Probes of what happens on a VM. Exit codes and times are the evidence, so nobody needs to read logs."""

from datetime import datetime, timedelta
from itertools import groupby, pairwise
from typing import NamedTuple

from batchwarden.api.vocabulary import Cause
from batchwarden.conformance.call_probes import REFUSED, is_refused, mentions
from batchwarden.conformance.jobs import GangFault, ProbeJob
from batchwarden.conformance.results import NotSettled, Reason
from batchwarden.conformance.runner import Runner, went_wrong
from batchwarden.gcp.gang import SSH_BIND
from batchwarden.policy.diagnosis.diagnosis import LOST_VM, diagnose
from batchwarden.policy.diagnosis.evidence import failures_in
from batchwarden.policy.diagnosis.reports import JobReport, JobState, TaskReport

WORKS = "works"
FAILS = "fails"
YES, NO = "yes", "no"

_DOCKER_FAILED = 125
_COMMAND_NOT_FOUND = 127
_OUT_OF_MEMORY = (Cause.OUT_OF_MEMORY, Cause.UNRESPONSIVE)


async def _failure(runner: Runner, job: ProbeJob, *causes: Cause) -> JobReport | None:
    """None if the job succeeds. A failure is evidence only if it has one of the causes, and the plain job works."""
    report = await runner.outcome(job)
    if report.state is JobState.SUCCEEDED:
        return None
    if report.state is not JobState.FAILED or diagnose(report).cause not in causes:
        raise went_wrong(report)
    if (plain := await runner.outcome(ProbeJob.PLAIN)).state is not JobState.SUCCEEDED:
        raise went_wrong(plain)
    return report


async def _certain_failure(runner: Runner, job: ProbeJob, *causes: Cause) -> JobReport:
    report = await _failure(runner, job, *causes)
    if not report or diagnose(report).exit_code == _COMMAND_NOT_FOUND:
        raise went_wrong(await runner.outcome(job))
    return report


async def script(job: ProbeJob, runner: Runner) -> str:
    """For a job whose script checks the thing itself."""
    return FAILS if await _failure(runner, job, Cause.APPLICATION_ERROR) else WORKS


async def command(job: ProbeJob, runner: Runner) -> str:
    if await is_refused(runner, job):
        return REFUSED
    return FAILS if await _failure(runner, job, Cause.APPLICATION_ERROR, Cause.CONTAINER_START) else WORKS


async def hardware(job: ProbeJob, runner: Runner, *, about: str) -> str:
    """The machine type may be missing from the region, so only an error that mentions `about` is evidence."""
    if await is_refused(runner, job, about):
        return REFUSED
    report = await runner.outcome(job)
    if report.state is JobState.SUCCEEDED:
        return WORKS
    found = diagnose(report)
    if found.cause is Cause.MISCONFIGURED and any(mentions(runner, event.text, about) for event in report.events):
        return "fails at scheduling"
    raise went_wrong(report)


async def barrier_first(runner: Runner) -> str:
    if await is_refused(runner, ProbeJob.GANG, "barrier"):
        return REFUSED
    if not (report := await _failure(runner, ProbeJob.GANG, Cause.TIMEOUT)):
        return WORKS
    # A node rightly waits at the barrier for as long as the other has no VM.
    tries = [_tries(task) for task in report.tasks]
    if len(tries) < 2 or not all(tries) or max(t[0].start for t in tries) > min(t[0].middle for t in tries):
        raise went_wrong(report)
    return FAILS


async def _gang_faults(runner: Runner) -> GangFault:
    report = await _failure(runner, ProbeJob.CHECKED_GANG, Cause.APPLICATION_ERROR, Cause.CONTAINER_START)
    if not report:
        return GangFault(0)
    code = diagnose(report).exit_code or 0
    if not GangFault.ANY < code <= sum(GangFault):
        raise went_wrong(report)
    return GangFault(code)


async def env_file(runner: Runner) -> str:
    report = await _failure(runner, ProbeJob.CHECKED_GANG, Cause.APPLICATION_ERROR, Cause.CONTAINER_START)
    if report and diagnose(report).exit_code == _DOCKER_FAILED:  # as it does if the file is missing
        return FAILS
    return FAILS if GangFault.NO_LEADER in await _gang_faults(runner) else WORKS


async def first_host(runner: Runner) -> str:
    if GangFault.NO_LEADER in (faults := await _gang_faults(runner)):
        raise NotSettled(Reason.JOB_FAILED, "The container was not told the first host.")
    return NO if GangFault.OTHER_LEADER in faults else YES


async def ssh_keys(runner: Runner) -> str:
    if (
        SSH_BIND
        not in runner.request(ProbeJob.CHECKED_GANG).job.task_groups[0].task_spec.runnables[-1].container.volumes
    ):
        raise NotSettled(Reason.CLASS_FORBIDS, "The class forbids hostScripts, so containers don't get the SSH keys.")
    return NO if GangFault.NO_KEY in await _gang_faults(runner) else YES


async def memory_limit(runner: Runner) -> str:
    return YES if await _failure(runner, ProbeJob.OVER_ITS_MEMORY, *_OUT_OF_MEMORY) else NO


async def out_of_memory_code(runner: Runner) -> str:
    report = await _certain_failure(runner, ProbeJob.OVER_THE_VMS_MEMORY, *_OUT_OF_MEMORY, Cause.APPLICATION_ERROR)
    return _exit_code(report)


async def _timed_out(runner: Runner, job: ProbeJob) -> JobReport:
    """Its scripts only sleep, so whatever code they end with is that of a time limit. A lost VM is no evidence."""
    report = await _certain_failure(
        runner, job, Cause.TIMEOUT, Cause.APPLICATION_ERROR, Cause.OUT_OF_MEMORY, Cause.UNKNOWN
    )
    failures = [failure for task in report.tasks for failure in failures_in(task)]
    if any(failure.cause in LOST_VM for failure in failures) or not any(map(_tries, report.tasks)):
        raise went_wrong(report)
    return report


async def time_limit_code(runner: Runner) -> str:
    return _exit_code(await _timed_out(runner, ProbeJob.THREE_TIMEOUTS))


async def siblings(runner: Runner) -> str:
    """The tasks run one after another, so the third starts a whole time limit after the first has failed."""
    report = await _timed_out(runner, ProbeJob.THREE_TIMEOUTS)
    return "they run" if sum(bool(_tries(task)) for task in report.tasks) == 3 else "they stop"


async def limit_of_each_try(runner: Runner) -> str:
    report = await _timed_out(runner, ProbeJob.RETRIED_TIMEOUT)
    if len(tries := _tries(report.tasks[0])) != 2:
        raise went_wrong(report)
    return YES if tries[1].length > tries[0].length / 3 else NO


async def always_run(runner: Runner) -> str:
    """Batch reports only the first step's failure. The second step shows in how long the task takes."""
    await runner.start(ProbeJob.THREE_TIMEOUTS)
    (task,) = (await _timed_out(runner, ProbeJob.ALWAYS_RUN)).tasks
    others = (await _timed_out(runner, ProbeJob.THREE_TIMEOUTS)).tasks
    short_limit = min(each.length for other in others for each in _tries(other))
    return YES if _tries(task)[0].length > short_limit else NO


async def ignored_timeout(runner: Runner) -> str:
    return NO if await _failure(runner, ProbeJob.IGNORED_TIMEOUT, Cause.TIMEOUT) else YES


def _exit_code(report: JobReport) -> str:
    return str(diagnose(report).exit_code or "none")


class _Try(NamedTuple):
    start: datetime
    length: timedelta

    @property
    def middle(self) -> datetime:
        return self.start + self.length / 2


def _tries(task: TaskReport) -> list[_Try]:
    """From each move to RUNNING until the next move."""
    moves = sorted(((e.time, e.task_state) for e in task.events if e.time and e.task_state), key=lambda move: move[0])
    changes = [next(repeats) for _, repeats in groupby(moves, key=lambda move: move[1])]
    return [_Try(start, end - start) for (start, state), (end, _) in pairwise(changes) if state == "RUNNING"]
