"""Renders the CreateJob request of an attempt. Pure."""

from datetime import timedelta
from typing import Any

from google.cloud import batch_v1

from batchwarden.api.candidate import Candidate
from batchwarden.api.job import BatchJobSpec
from batchwarden.api.status import Attempt, ClassSettings
from batchwarden.api.units import parse_cpu_milli, parse_memory_mib
from batchwarden.gcp.array_group import spread
from batchwarden.gcp.task_spec import task_group
from batchwarden.gcp.volumes import device_name
from batchwarden.machines import series
from batchwarden.machines.constraints import attaches_gpus
from batchwarden.policy.identity import BUDGETS_LABEL, CANDIDATE_LABEL, PLACEHOLDER_LABEL, JobName, RunIdentity

_SKIP_QUOTA_CHECK = "goog-batch-skip-quota-check"


def create_request(
    identity: RunIdentity, spec: BatchJobSpec, attempt: Attempt, settings: ClassSettings
) -> batch_v1.CreateJobRequest:
    candidate = attempt.candidate
    group = task_group(spec, candidate, attempt.number)
    group["task_spec"]["compute_resource"] = {
        "cpu_milli": parse_cpu_milli(attempt.cpu),
        "memory_mib": parse_memory_mib(attempt.memory),
    }
    if attempt.array:
        spread(group, spec, attempt.array)
    zones = [f"zones/{zone}" for zone in candidate.zones or ()]
    allocation = {
        "location": {"allowed_locations": zones or [f"regions/{attempt.region}"]},
        "instances": [{"policy": _instance(candidate, spec), "install_gpu_drivers": bool(candidate.gpus)}],
        "placement": {"collocation": "COLLOCATED"} if spec.gang and spec.gang.compact else None,
    }
    request = _request(identity, attempt, settings, group, allocation, spec.labels)
    request.job.priority = spec.priority
    if identity.definition:
        request.job.labels[CANDIDATE_LABEL] = candidate.digest
        request.job.labels[BUDGETS_LABEL] = f"{spec.retry.preemptions}-{spec.retry.host_errors}-{spec.retry.failures}"
    if candidate.is_reserved:
        # Batch's own check doesn't know that a reservation holds its quota already, and would wait for more.
        request.job.labels[_SKIP_QUOTA_CHECK] = "true"
    return request


def placeholder_request(identity: RunIdentity, attempt: Attempt, settings: ClassSettings) -> batch_v1.CreateJobRequest:
    """A job that only takes the attempt's id. If it starts before it is cancelled, it runs nothing of the user's."""
    task = {"runnables": [{"script": {"text": "true"}}], "max_run_duration": timedelta(minutes=1)}
    request = _request(identity, attempt, settings, {"task_spec": task}, {}, {})
    request.job.labels[PLACEHOLDER_LABEL] = "true"
    return request


def _request(
    identity: RunIdentity,
    attempt: Attempt,
    settings: ClassSettings,
    group: dict[str, Any],
    allocation: dict[str, Any],
    own_labels: dict[str, str],
) -> batch_v1.CreateJobRequest:
    name = JobName.parse(attempt.job)
    labels = own_labels | settings.labels | identity.labels(attempt.number)
    labels.pop(PLACEHOLDER_LABEL, None)
    interface = {
        "network": settings.network,
        "subnetwork": settings.subnetwork,
        "no_external_ip_address": not settings.external_address,
    }
    from_the_class = {
        "service_account": {"email": settings.service_account},
        "network": {"network_interfaces": [interface]} if settings.network or settings.subnetwork else None,
        "labels": labels,
    }
    job = {
        "task_groups": [group],
        "allocation_policy": allocation | from_the_class,
        "labels": labels,
        "logs_policy": {"destination": "CLOUD_LOGGING"},
    }
    # No request id: what a repeat returns is undocumented, and the job id already makes it safe.
    return batch_v1.CreateJobRequest(parent=name.parent, job_id=name.job_id, job=job)


def _instance(candidate: Candidate, spec: BatchJobSpec) -> dict[str, Any]:
    task = spec.task
    # Containers get Container-Optimized OS by default, whose docker lacks `--gpus` and whose firewall blocks
    # a gang's nodes from each other. Its root is also read-only, so a script beside them could have no mountPath.
    image = "batch-debian" if task.uses_containers and (candidate.gpus or spec.gang or task.uses_the_vm) else None
    boot_disk = {"type_": candidate.boot_disk_type, "size_gb": candidate.boot_disk_gib, "image": image}
    disks = []
    for position, volume in enumerate(task.volumes):
        if not volume.scratch:
            continue
        disk_type: str = series.scratch_disk_type(candidate.machine_type)
        size = volume.scratch.size_gib
        if volume.scratch.local_ssd:
            disk_type, size = "local-ssd", (candidate.local_ssds or 0) * series.LOCAL_SSD_GIB
        disks.append({"device_name": device_name(position), "new_disk": {"type_": disk_type, "size_gb": size}})
    return {
        "machine_type": candidate.machine_type,
        "provisioning_model": candidate.provisioning.name,
        "min_cpu_platform": candidate.min_cpu_platform,
        "reservation": candidate.reservation,
        "accelerators": [{"type_": candidate.gpu_type, "count": candidate.gpus}] if attaches_gpus(candidate) else [],
        "boot_disk": boot_disk if any(boot_disk.values()) else None,
        "disks": disks,
    }
