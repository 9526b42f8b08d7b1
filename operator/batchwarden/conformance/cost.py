"""The most that the probes' jobs can cost, from the requests themselves and with nobody there to cancel them."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from google.cloud import batch_v1

from batchwarden.gcp.messages import RawMessage

# On-demand list prices in us-central1 in 2026, in US dollars and rounded up. They include GPUs and bundled SSDs.
_VM_HOUR = {"e2-highcpu-2": 0.05, "c4a-standard-1": 0.05, "c3-standard-4-lssd": 0.25, "g2-standard-4": 0.71}
_ADDRESS_HOUR = 0.005
_DISK_GIB_HOUR = 0.17 / 730  # pd-ssd, which costs more than any disk here
# Other regions cost more, and prices change.
PRICE_MARGIN = 2

_BOOT_DISK_GIB = 100  # Batch's default is 30, but Hyperdisk also bills for its speed
# Batch gives up on a VM whose agent hasn't reported in 18 minutes.
START_AND_REMOVAL_MINUTES = 30
_MINUTES_AROUND_A_TRY = 1


class Ceiling(NamedTuple):
    jobs: int
    vms: int
    dollars: float


def ceiling(requests: Iterable[batch_v1.CreateJobRequest]) -> Ceiling:
    jobs = [batch_v1.Job.pb(request.job) for request in requests]
    vms = [_vms(job.task_groups[0]) for job in jobs]
    dollars = sum(count * _vm_hours(job.task_groups[0]) * _hourly(job) for job, count in zip(jobs, vms, strict=True))
    return Ceiling(len(jobs), sum(vms), math.ceil(dollars * PRICE_MARGIN * 100) / 100)


def _at_once(group: RawMessage) -> int:
    return int(min(group.parallelism or group.task_count, group.task_count))


def _vms(group: RawMessage) -> int:
    return math.ceil(_at_once(group) / int(group.task_count_per_node or 1))


def _vm_hours(group: RawMessage) -> float:
    """Every try of every task runs to its time limit."""
    task = group.task_spec
    of_steps = sum(step.timeout.seconds or math.inf for step in task.runnables)
    minutes = min(task.max_run_duration.seconds or math.inf, of_steps) / 60 + _MINUTES_AROUND_A_TRY
    tries = math.ceil(group.task_count / _at_once(group)) * (task.max_retry_count + 1)
    return float(START_AND_REMOVAL_MINUTES + tries * minutes) / 60


def _hourly(job: RawMessage) -> float:
    policy = job.allocation_policy.instances[0].policy
    gib = max(policy.boot_disk.size_gb, _BOOT_DISK_GIB) + sum(disk.new_disk.size_gb for disk in policy.disks)
    return float(_VM_HOUR[policy.machine_type] + _ADDRESS_HOUR + gib * _DISK_GIB_HOUR)
