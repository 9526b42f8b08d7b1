"""The calls that `conformance` needs beyond the operator's. Unlike those, they hide no refusal."""

from typing import NamedTuple

from google.cloud import batch_v1

from batchwarden.gcp.batch import BatchGateway
from batchwarden.gcp.errors import GOOGLE_ERRORS, classify
from batchwarden.gcp.messages import job_report, task_report
from batchwarden.policy.diagnosis.observation import CallFailure
from batchwarden.policy.diagnosis.reports import JobReport, TaskReport
from batchwarden.policy.identity import JobName


class Page(NamedTuple):
    next_token: str
    jobs: tuple[JobReport, ...] = ()
    tasks: tuple[TaskReport, ...] = ()


class ProbeGateway(BatchGateway):
    async def try_create(self, request: batch_v1.CreateJobRequest, account: str | None) -> CallFailure | None:
        return await self._try("CreateJob", account, request.parent, request=request)

    async def page_of_jobs(
        self, request: batch_v1.ListJobsRequest, account: str | None, field_mask: str = ""
    ) -> Page | CallFailure:
        metadata = [("x-goog-fieldmask", field_mask)] if field_mask else []
        try:
            page = await self._client.call("ListJobs", account, request.parent, request=request, metadata=metadata)
        except GOOGLE_ERRORS as error:
            return classify(error)
        return Page(page.next_page_token, jobs=tuple(job_report(batch_v1.Job.pb(job)) for job in page.jobs))

    async def page_of_tasks(self, name: str, size: int, account: str | None) -> Page | CallFailure:
        request = batch_v1.ListTasksRequest(parent=f"{name}/taskGroups/group0", page_size=size)
        try:
            page = await self._client.call("ListTasks", account, JobName.parse(name).parent, request=request)
        except GOOGLE_ERRORS as error:
            return classify(error)
        return Page(page.next_page_token, tasks=tuple(task_report(batch_v1.Task.pb(task)) for task in page.tasks))
