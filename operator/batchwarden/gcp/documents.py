"""Reads a job and its tasks as gcloud or the REST API prints them: JSON or YAML, however it was saved."""

from contextlib import suppress
from datetime import datetime
from typing import Any

from google.cloud import batch_v1
from google.protobuf import json_format

from batchwarden.files.problems import Unreadable
from batchwarden.files.reader import read
from batchwarden.gcp.messages import RawMessage, job_report
from batchwarden.policy.diagnosis.reports import JobReport

_JOB_HINT = "Give the output of `gcloud batch jobs describe JOB --location REGION`."
_TASKS_HINT = "Give the output of `gcloud batch tasks list --job JOB --location REGION --page-size 100 --format json`."
# Enough for the 100,000 tasks that a job can have.
_MAX_MIB = 256
_DETAILS = {
    "uid",
    "labels",
    "createTime",
    "create_time",
    "allocationPolicy",
    "allocation_policy",
    "logsPolicy",
    "logs_policy",
}


class DocumentError(Exception):
    """The file isn't what was asked for. The message says what to give."""


def read_job(path: str) -> RawMessage:
    jobs = _items(path, "jobs", _JOB_HINT)
    if len(jobs) != 1:
        raise DocumentError(f"it holds {len(jobs) or 'no'} jobs. {_JOB_HINT}")
    if _is_task(jobs[0]):
        raise DocumentError(f"it holds a task, which belongs after --tasks. {_JOB_HINT}")
    if jobs[0].get("kind") == "BatchJob":
        raise DocumentError(f"it is a BatchJob, whose diagnosis is already in its status.message. {_JOB_HINT}")
    job = _parse(jobs[0], batch_v1.Job.pb()(), _JOB_HINT)
    # These only sharpen the advice, so a part that can't be read is left out.
    for key in _DETAILS & jobs[0].keys():
        with suppress(json_format.ParseError, TypeError):
            part = _with_standard_times({key: jobs[0][key]})
            job.MergeFrom(json_format.ParseDict(part, batch_v1.Job.pb()(), ignore_unknown_fields=True))
    if not job.status.state and not job.status.status_events:
        raise DocumentError(f"it has no status.state that Batch uses, and no status.statusEvents. {_JOB_HINT}")
    return job


def read_tasks(path: str) -> list[RawMessage]:
    tasks = _items(path, "tasks", _TASKS_HINT)
    if not all(_is_task(task) or ("status" in task and "name" not in task) for task in tasks):
        raise DocumentError(f"it holds something other than tasks. {_TASKS_HINT}")
    return [_parse(task, batch_v1.Task.pb()(), _TASKS_HINT) for task in tasks]


def report_of(job: RawMessage, tasks: list[RawMessage]) -> JobReport:
    job_id = job.name.rpartition("/")[2]
    for task in tasks:
        if job_id and "/jobs/" in task.name and f"/jobs/{job_id}/" not in task.name:
            raise DocumentError(f"task {task.name!r} is not one of job {job_id!r}. {_TASKS_HINT}")
    return job_report(job, tasks)


def _is_task(item: dict[str, Any]) -> bool:
    return "/tasks/" in str(item.get("name", ""))


def _items(path: str, collection: str, hint: str) -> list[dict[str, Any]]:
    """One object, a list, several YAML documents, or a page of a REST reply."""
    try:
        documents = read(path, _MAX_MIB).documents
    except Unreadable as error:
        line, message = error.problem.line, error.problem.message
        raise DocumentError(f"line {line}: {message}. {hint}" if line else message) from error
    items: list[Any] = []
    for document in documents:
        if flaw := next((flaw for flaw in document.flaws if flaw.is_error), None):
            raise DocumentError(f"line {flaw.line}: {flaw.field}: {flaw.message}. {hint}")
        value = document.value
        if isinstance(value, dict) and collection in value:
            value = value[collection]
        if isinstance(value, list):
            items += value
        elif value:
            items.append(value)
    if not all(isinstance(item, dict) for item in items):
        raise DocumentError(f"it is plain text or a table, not JSON or YAML. {hint}")
    return items


def _parse(item: dict[str, Any], message: RawMessage, hint: str) -> RawMessage:
    needed: dict[str, Any] = {key: item[key] for key in ("name", "status") if key in item}
    try:
        return json_format.ParseDict(_with_standard_times(needed), message, ignore_unknown_fields=True)
    except (json_format.ParseError, TypeError) as error:
        raise DocumentError(f"{error} {hint}") from error


def _with_standard_times(value: Any, key: str = "") -> Any:
    """Protobuf reads only RFC 3339, and a YAML library that rewrites a file puts a space for the T."""
    if isinstance(value, dict):
        return {name: _with_standard_times(child, name) for name, child in value.items()}
    if isinstance(value, list):
        return [_with_standard_times(item) for item in value]
    if isinstance(value, str) and key in ("eventTime", "event_time", "createTime", "create_time"):
        with suppress(ValueError):
            return datetime.fromisoformat(value).isoformat()
    return value
