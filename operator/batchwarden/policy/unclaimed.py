"""Which live Batch jobs have no object, what they hold, and which of them are to be cancelled."""

from collections.abc import Sequence

from batchwarden.api.job_class import BatchJobClassSpec
from batchwarden.api.vocabulary import AttemptState, DeletionPolicy
from batchwarden.machines.catalogue import Catalogue
from batchwarden.machines.packing import vm_of_type
from batchwarden.policy.admission.classes import Classes
from batchwarden.policy.admission.limits import Request, request_for, tasks_at_once
from batchwarden.policy.diagnosis.reports import JobReport
from batchwarden.policy.identity import JobName
from batchwarden.policy.job import Job
from batchwarden.policy.labels import CLASS_LABEL, CLUSTER_LABEL, RECEIPT_LABEL, Labels, label_value


def claims(job: Job, batch_job: JobReport) -> bool:
    """Whether the object looks after the Batch job, or is about to."""
    status, labels, job_id = job.status, batch_job.labels, JobName.parse(batch_job.name).job_id
    if not job.identity.is_named_by(labels):
        return False
    if any(JobName.parse(a.job).job_id == job_id and a.state is not AttemptState.LOST for a in status.attempts):
        return True
    if job.next_identity and job.next_identity.owns(labels):
        return True
    if status.phase.is_final:
        return False
    if status.repaired and status.needs_search:  # it has yet to learn which are its own
        return True
    is_same_work = job.origin.did_same_work(labels)
    may_take_it_up = is_same_work and not (status.searched_project or status.attempts) and job.origin.continues(labels)
    return job.identity.owns(labels) or may_take_it_up


def request_of_batch_job(batch_job: JobReport, catalogues: Sequence[Catalogue]) -> Request:
    """What it holds of its class's limits, where no attempt says so."""
    asked = batch_job.request
    assert asked
    machine_type = asked.machine_type or batch_job.machine_type
    vm = vm_of_type(machine_type, asked.cpu_milli, asked.memory_mib, asked.array, catalogues)
    return request_for(tasks_at_once(asked.array, asked.nodes or 1), vm._replace(gpus=vm.gpus or asked.gpus))


def class_of(labels: Labels, classes: Classes) -> BatchJobClassSpec | None:
    named = (spec for name, spec in classes.items() if label_value(name) == labels.get(CLASS_LABEL))
    return next((spec for spec in named if not isinstance(spec, str)), None)


def is_to_be_cancelled(labels: Labels, cluster: str, classes: Classes) -> bool:
    """For a Batch job that no object claims. It may be another cluster's, or have been orphaned on purpose."""
    job_class = class_of(labels, classes)
    is_never_orphaned = RECEIPT_LABEL in labels or (job_class is not None and not job_class.allow_orphan)
    return labels.get(CLUSTER_LABEL) == cluster and is_never_orphaned


def left_running(departed: Job) -> list[str]:
    """The Batch jobs that an object should have stopped before it went."""
    status = departed.status
    is_stopping = departed.stop_request or status.verdict
    if departed.deletion is DeletionPolicy.ORPHAN and not is_stopping:
        return []
    return [*(attempt.job for attempt in status.open_attempts), *(status.earlier_jobs or ())]
