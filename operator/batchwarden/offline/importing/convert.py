"""Puts the BatchJob and its class together, and lists what was left."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePath

from google.cloud import batch_v1

from batchwarden.api import API_VERSION, CLASS_KIND, JOB_KIND
from batchwarden.api.names import Labels
from batchwarden.api.ranges import format_ranges
from batchwarden.files.document import Document
from batchwarden.files.problems import Problem, Severity, Unreadable
from batchwarden.files.reader import File, parse
from batchwarden.files.writer import to_yaml
from batchwarden.offline.importing.fields import Field, read_message
from batchwarden.offline.importing.job import Json, SourceJob, given
from batchwarden.offline.importing.job_class import import_class
from batchwarden.offline.importing.machines import import_machine
from batchwarden.offline.importing.retry import import_retry
from batchwarden.offline.importing.task import TaskImport, duration
from batchwarden.offline.manifests import Input
from batchwarden.offline.outlook import look_ahead
from batchwarden.offline.request import request_for

_HINT = "Give a file for `gcloud batch jobs submit --config`, or the output of `gcloud batch jobs describe`"
_BATCH_RUN_LIMIT = "14d"
_BATCH_LABEL = "batch-job-id"
_OPERATORS_LABELS = re.compile("batchwarden-.*|goog-batch-skip-quota-check")


@dataclass(frozen=True)
class Options:
    name: str | None = None
    namespace: str | None = None
    class_name: str | None = None
    project: str | None = None
    region: str | None = None


@dataclass(frozen=True)
class Imported:
    job: Json
    job_class: Json
    not_carried: list[Problem]
    differences: list[Problem]
    problems: list[Problem]
    """What `validate` says of the result."""


def import_job(file: File, options: Options) -> Imported:
    document = _definition(file)
    is_request = "job" in document.value
    root = read_message(
        document, (batch_v1.CreateJobRequest if is_request else batch_v1.Job).pb().DESCRIPTOR, document.value
    )
    job = SourceJob(root["job"] if is_request else root)
    if not job.task["runnables"]:
        _refuse_as_empty(document, root, job)

    project, region, job_id = _where_submitted(root, is_request=is_request)
    own_name = job.root["labels"]["batchwarden-name"].value
    name = options.name or _as_name(own_name or job_id or PurePath(file.name).stem.removeprefix("<stdin>"))
    class_name = options.class_name or name
    spec = {"className": class_name} | _job_spec(job)
    class_spec = import_class(job, options.project or project, options.region or region, options.namespace or "default")
    manifests = [
        _manifest(JOB_KIND, given(name=name, namespace=options.namespace), spec),
        _manifest(CLASS_KIND, {"name": class_name}, class_spec),
    ]
    problems = list(_validate_result(job, manifests))
    return Imported(
        job=manifests[0],
        job_class=manifests[1],
        not_carried=[document.problem(*left, Severity.WARNING) for left in root.left_over()],
        differences=[document.problem(*note, Severity.WARNING) for note in dict.fromkeys(job.notes)],
        problems=problems,
    )


def _where_submitted(root: Field, *, is_request: bool) -> tuple[str | None, ...]:
    """The project, region and job id, as far as the file gives them."""
    full_name = f"{root['parent'].take('')}/jobs/{root['jobId'].take('')}" if is_request else root["name"].value
    match = re.fullmatch("(?:projects/([^/]+)/locations/([^/]+))?(?:/jobs/)?([^/]*)", str(full_name or ""))
    return match.groups() if match else (None, None, None)


def _definition(file: File) -> Document:
    documents: list[Document] = []
    for document in file.documents:
        if isinstance(document.value, list):
            documents += [document.part(index) for index in range(len(document.value))]
        else:
            documents.append(document)
    if len(documents) != 1 or not isinstance(documents[0].value, dict):
        found = f"{len(documents)} documents" if len(documents) > 1 else "no Batch job"
        raise Unreadable(Problem(file.name, None, f"it holds {found}. {_HINT}"))
    (document,) = documents
    if "apiVersion" in document.value:
        raise Unreadable(document.problem((), f"it is a Kubernetes manifest. {_HINT}"))
    # Tools disagree on what these mean, and a wrong guess would run another job.
    if document.flaws:
        raise Unreadable(document.problem(document.flaws[0].path, document.flaws[0].message))
    for path in document.lost_characters():
        if path[0] != "status":
            raise Unreadable(document.problem(path, "a character here is not UTF-8; save the file as UTF-8"))
    return document


def _refuse_as_empty(document: Document, root: Field, job: SourceJob) -> None:
    for field in (*root, *job.group, *job.task):
        if field.is_misspelt:
            raise Unreadable(document.problem(field.path, str(field.why_left)))
    raise Unreadable(document.problem((), f"it has no taskGroups[0].taskSpec.runnables. {_HINT}"))


def _as_name(text: str) -> str:
    return re.sub("[^a-z0-9]+", "-", text.lower())[:63].strip("-") or "imported"


def _manifest(kind: str, metadata: Json, spec: Json) -> Json:
    return {"apiVersion": API_VERSION, "kind": kind, "metadata": metadata, "spec": spec}


def _job_spec(job: SourceJob) -> Json:
    shape, machine = _shape(job), import_machine(job)
    job.root["logsPolicy"]["destination"].take_if("CLOUD_LOGGING")
    if not job.root["logsPolicy"]["destination"].is_taken:
        job.note(job.root["logsPolicy"], "a BatchJob always sends its logs to Cloud Logging")
    return given(
        task=TaskImport(job, is_gang="gang" in shape, has_gpus="gpu" in machine).run(),
        **shape,
        machines=machine and [machine],
        retry=import_retry(job),
        # Left out, it would be 24h, and end a task that Batch lets run.
        timeouts={"task": duration(job.task["maxRunDuration"]) or _BATCH_RUN_LIMIT},
        priority=job.root["priority"].take(),
        labels=_labels(job),
    )


def _shape(job: SourceJob) -> Json:
    """One task, an array or a gang."""
    group = job.group
    written = group["taskCount"].take(1)
    count = len(group["taskEnvironments"]) or written
    is_in_order = group["schedulingPolicy"].take() == "IN_ORDER"
    part = _part_of_our_array(job)
    if count == 1 and not part:
        group["parallelism"].take()
        group["taskCountPerNode"].take_if(1)
        return {}
    if group["requireHostsFile"] or group["permissiveSsh"] or any(r["barrier"] for r in job.task["runnables"]):
        return {"gang": _gang(job, count)}
    if is_in_order:
        job.note(group["schedulingPolicy"], "tasks run one at a time, but Batch may take them in any order")
    job.note(
        group["taskCount"], "every index runs to its end, and finds its number in TASK_INDEX, not BATCH_TASK_INDEX"
    )
    parallelism = min(group["parallelism"].take(0), count)
    return {"array": given(count=count, parallelism=1 if is_in_order else parallelism) | part}


def _part_of_our_array(job: SourceJob) -> Json:
    """A retry, or a job with `array.indexes`, holds only some of its array's indexes."""
    fields = [task["variables"]["TASK_INDEX"] for task in job.group["taskEnvironments"]]
    texts = [field.value or "" for field in (job.task["environment"]["variables"]["TASK_COUNT"], *fields)]
    if not (job.is_ours and fields and all(re.fullmatch("[0-9]{1,6}", text) for text in texts)):
        return {}
    count, *indexes = map(int, texts)
    if indexes != sorted(set(indexes)) or len(indexes) >= count or indexes[-1] >= count:
        return {}
    for field in fields:
        field.take()
    job.note(job.group["taskEnvironments"], "only these indexes run; remove array.indexes to run them all")
    return {"count": count, "indexes": format_ranges(indexes)}


def _gang(job: SourceJob, count: int) -> Json:
    group = job.group
    group["requireHostsFile"].take()
    group["permissiveSsh"].take()
    if group["parallelism"].value and group["parallelism"].value >= count:
        group["parallelism"].take()
    if not group["taskCountPerNode"].take_if(1):
        job.note(group["taskCountPerNode"], f"a gang has a VM for each task, so this job takes {count} VMs")
    message = (
        "it becomes a gang: its nodes have a hosts file and SSH, wait for each other between steps, and retry as one"
    )
    job.note(group["taskCount"], message)
    return given(nodes=count, compact=job.allocation["placement"]["collocation"].take_if("COLLOCATED"))


def _labels(job: SourceJob) -> dict[str, str]:
    """A BatchJob's labels go on both the job and its VMs."""
    labels: dict[str, str] = {}
    for key, label in (*job.root["labels"].items(), *job.allocation["labels"].items()):
        if key == _BATCH_LABEL or (job.is_ours and _OPERATORS_LABELS.fullmatch(key)):
            label.take()
        elif labels.get(key, label.value) != label.value:
            label.leave("the job's own label has another value, and a BatchJob has one for both")
        else:
            labels = label.take_as(Labels, labels | {key: label.value}) or labels
    return labels


def _validate_result(job: SourceJob, manifests: list[Json]) -> Iterator[Problem]:
    """Validates the result as it will be printed. Settings that rendering it reproduces count as carried over."""
    result = Input()
    result.add(parse("---\n".join(map(to_yaml, manifests)).encode(), "the result"))
    for _, seen in look_ahead(result.manifests, None):
        if seen.create:
            rendered = request_for(seen.job, seen.create)["job"]
            disk = rendered["allocationPolicy"]["instances"][0]["policy"].get("bootDisk", {})
            usual = "batch-debian" if seen.job.spec.task.uses_the_vm else "batch-cos"
            image = job.policy["bootDisk"]["image"]
            if (
                not image.take_if(disk.get("image", usual))
                and seen.create.attempt.candidate.gpus
                and image.take_if("batch-debian")
            ):
                job.note(image, "containers with GPUs run on Batch's default image, which passes the GPUs in by itself")
            job.group["taskCountPerNode"].take_if(int(rendered["taskGroups"][0].get("taskCountPerNode", 0)))
    if not job.group["taskCountPerNode"].is_taken:
        job.group["taskCountPerNode"].leave("an array's tasks share a VM as their cpu and memory allow; a gang's never")
    for manifest in result.manifests:
        for problem in manifest.problems:
            yield Problem(f"the {manifest.resource.kind}", None, problem.message, problem.path, problem.severity)
