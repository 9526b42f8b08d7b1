"""Probes of how Batch answers a call. Each returns what it observed, or raises `NotSettled`."""

import re
from collections.abc import Callable
from functools import partial

from google.cloud import batch_v1

from batchwarden.conformance.jobs import HYPHENATED_LABEL, LABEL, LARGE_PAGE, ProbeJob
from batchwarden.conformance.results import NotSettled, Reason
from batchwarden.conformance.runner import SMALL_PAGE, Runner, call_failed, went_wrong
from batchwarden.gcp.probing import Page
from batchwarden.policy.diagnosis.diagnosis import diagnose
from batchwarden.policy.diagnosis.observation import CallFailure, FailureKind
from batchwarden.policy.diagnosis.reports import JobReport, JobState

ACCEPTED = "accepted"
REFUSED = "refused"

# Any other code is about the caller or the connection, and not about the request.
_ANSWERS = ("INVALID_ARGUMENT", "OUT_OF_RANGE", "FAILED_PRECONDITION", "ALREADY_EXISTS", "ABORTED", "UNIMPLEMENTED")
_LOOKS_AT_A_LIST = 5


def _answer(failure: CallFailure | None) -> str:
    if failure and failure.code not in _ANSWERS:
        raise call_failed(failure)
    return failure.code if failure else ACCEPTED


def _refused(failure: CallFailure) -> str:
    _answer(failure)
    return REFUSED


def _ended_early(report: JobReport) -> NotSettled:
    if report.state is JobState.FAILED:
        return went_wrong(report)
    return NotSettled(Reason.JOB_ENDED_EARLY, "The job had ended before the call that was to be tried on it.")


# Lists


async def _find(runner: Runner, query: str, parent: str = "", field_mask: str = "") -> JobReport | CallFailure | None:
    """Looks for the plain job."""
    request = batch_v1.ListJobsRequest(parent=parent or runner.parent, filter=query, page_size=SMALL_PAGE)
    ending = f"/jobs/{runner.request(ProbeJob.PLAIN).job_id}"
    while True:
        page = await runner.patiently(partial(runner.gateway.page_of_jobs, request, runner.account, field_mask))
        if isinstance(page, CallFailure):
            return page
        if (found := next((job for job in page.jobs if job.name.endswith(ending)), None)) or not page.next_token:
            return found
        request.page_token = page.next_token


async def _plain_filter(runner: Runner) -> str:
    """A filter in the documented form, once that finds the plain job."""
    await runner.start(ProbeJob.PLAIN)
    query = f'labels.{LABEL}="{runner.run}"'
    while not (found := await _find(runner, query)):
        await runner.pause()
    if isinstance(found, CallFailure):
        raise call_failed(found)
    return query


async def _filter(runner: Runner, build: Callable[[str], str], parent: str = "") -> str:
    query = build(await _plain_filter(runner))
    for _ in range(_LOOKS_AT_A_LIST):  # a list may be stale
        if found := await _find(runner, query, parent):
            return _refused(found) if isinstance(found, CallFailure) else ACCEPTED
        await runner.pause()
    return "finds nothing"


async def unquoted_label_key(runner: Runner) -> str:
    return await _filter(runner, lambda _: f'labels.{HYPHENATED_LABEL}="{runner.run}"')


async def quoted_label_key(runner: Runner) -> str:
    return await _filter(runner, lambda _: f'labels."{HYPHENATED_LABEL}"="{runner.run}"')


async def in_progress_states(runner: Runner) -> str:
    any_state = " OR ".join(f'status.state="{state}"' for state in JobState if state is not JobState.STATE_UNSPECIFIED)
    return await _filter(runner, lambda plain: f"{plain} AND ({any_state})")


async def negated_state(runner: Runner) -> str:
    return await _filter(runner, lambda plain: f'{plain} AND NOT status.state="{JobState.CANCELLED}"')


async def create_time(runner: Runner) -> str:
    return await _filter(runner, lambda plain: f'{plain} AND createTime>="2020-01-01T00:00:00Z"')


async def all_locations(runner: Runner) -> str:
    return await _filter(runner, lambda plain: plain, f"projects/{runner.project}/locations/-")


async def field_mask(runner: Runner) -> str:
    query = await _plain_filter(runner)
    while not (found := await _find(runner, query, field_mask="jobs.name,next_page_token")):
        await runner.pause()
    if isinstance(found, CallFailure):
        return _refused(found)
    return "ignored" if found.labels else "applied"


async def large_page_of_jobs(runner: Runner) -> str:
    """A project with few jobs can't show a cut. The page of tasks always can."""
    await _plain_filter(runner)
    request = batch_v1.ListJobsRequest(parent=runner.parent, page_size=LARGE_PAGE)
    page = await runner.patiently(partial(runner.gateway.page_of_jobs, request, runner.account))
    return _refused(page) if isinstance(page, CallFailure) else _size_of(page)


async def large_page_of_tasks(runner: Runner) -> str:
    job = ProbeJob.MANY_TASKS
    try:
        report = await runner.wait(job, lambda report: report.counts)
        if isinstance(control := await runner.tasks(job, SMALL_PAGE), CallFailure):
            raise call_failed(control)
        while True:
            if isinstance(page := await runner.tasks(job, LARGE_PAGE), CallFailure):
                return _refused(page)
            if page.next_token or len(page.tasks) == LARGE_PAGE:
                return _size_of(page)
            if report.state.is_finished:
                raise went_wrong(report)
            await runner.pause(report)
            report = await runner.read(job)
    finally:
        runner.discard(job)


def _size_of(page: Page) -> str:
    return "cut shorter" if page.next_token and len(page.jobs or page.tasks) < LARGE_PAGE else "served"


# CreateJob


async def creation(job: ProbeJob, runner: Runner, *, about: str = "") -> str:
    """The job is cancelled at once. `about` is as for `is_refused`."""
    try:
        return REFUSED if await is_refused(runner, job, about) else ACCEPTED
    finally:
        runner.discard(job)


async def is_refused(runner: Runner, job: ProbeJob, about: str = "") -> bool:
    """If the job differs from the plain one in more than the question, the refusal must mention `about`."""
    if not (failure := await runner.submit(job)):
        return False
    if failure.kind is not FailureKind.REJECTED or not mentions(runner, failure.message, about):
        raise call_failed(failure)
    await runner.start(ProbeJob.PLAIN)
    return True


def mentions(runner: Runner, text: str, pattern: str) -> bool:
    return bool(re.search(pattern, text.replace(runner.project, ""), re.IGNORECASE))


async def duplicate_id(runner: Runner) -> str:
    await runner.start(ProbeJob.PLAIN)
    return _answer(await runner.gateway.try_create(runner.request(ProbeJob.PLAIN), runner.account))


# CancelJob


async def _cancel(runner: Runner, job: ProbeJob) -> str:
    return _answer(await runner.gateway.try_cancel(runner.name(job), runner.account))


async def early_cancel(runner: Runner) -> str:
    job = ProbeJob.CANCELLED_AT_ONCE
    try:
        await runner.start(job)
        failure = await runner.gateway.try_cancel(runner.name(job), runner.account)
        if failure and (report := await runner.read(job)).state.is_finished:
            raise _ended_early(report)
        return _answer(failure)
    finally:
        runner.discard(job)


async def second_cancel(runner: Runner) -> str:
    """It also makes the first cancel, for the probes below."""
    job = ProbeJob.CANCELLED_WHILE_RUNNING
    report = await runner.wait(job, lambda report: report.counts.get("RUNNING"), closely=True)
    if report.state.is_finished:
        raise _ended_early(report)
    if await runner.gateway.try_cancel(runner.name(job), runner.account):
        runner.discard(job)  # it keeps asking
    await runner.wait(job, lambda report: report.state.is_stopping, closely=True)
    answer = await _cancel(runner, job)
    if (report := await runner.read(job)).state.is_finished:
        raise _ended_early(report)
    return answer


async def _cancelled(runner: Runner) -> JobReport:
    report = await runner.outcome(ProbeJob.CANCELLED_WHILE_RUNNING)
    if report.state is not JobState.CANCELLED or not report.tasks or not diagnose(report).task_ran:
        raise _ended_early(report)
    return report


async def interrupted_task(runner: Runner) -> str:
    report = await _cancelled(runner)
    if report.tasks[0].state == "SUCCEEDED":  # its script outlasts its time limit, unless it is only simulated
        raise _ended_early(report)
    return report.tasks[0].state


async def cancel_of_cancelled(runner: Runner) -> str:
    await _cancelled(runner)
    return await _cancel(runner, ProbeJob.CANCELLED_WHILE_RUNNING)


async def cancel_of_finished(runner: Runner) -> str:
    if (report := await runner.outcome(ProbeJob.PLAIN)).state is JobState.CANCELLED:
        raise went_wrong(report)
    return await _cancel(runner, ProbeJob.PLAIN)
