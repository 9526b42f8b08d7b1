"""A class's `hold` and `limits`: how much of them an attempt requests."""

import math
from typing import NamedTuple

from batchwarden.api.candidate import Candidate
from batchwarden.api.class_terms import Amounts, Limits
from batchwarden.api.job import BatchJobSpec
from batchwarden.api.status import Attempt, BatchJobStatus
from batchwarden.api.units import parse_cpu_milli, parse_memory_mib
from batchwarden.api.vocabulary import Reason
from batchwarden.machines.catalogue import Catalogue, bundled_catalogue, find_machine
from batchwarden.machines.quota import vm_cpus
from batchwarden.policy.admission.classes import JobClass, Obstacle

BATCH_DEFAULT_PARALLELISM = 1000
# Where Batch picks the machine, a task's memory may call for more vCPUs than it asks for.
_MOST_MIB_FOR_A_CPU = 8192


class Request(NamedTuple):
    jobs: int = 0
    cpus: int = 0
    gpus: int = 0

    def plus(self, other: "Request", sign: int = 1) -> "Request":
        return Request(*(mine + sign * theirs for mine, theirs in zip(self, other, strict=True)))


def check_hold(job_class: JobClass) -> Obstacle | None:
    if not job_class.spec.hold:
        return None
    message = f"BatchJobClass {job_class.name} is on hold. Nothing is submitted until its spec.hold is false."
    return Obstacle(Reason.CLASS_ON_HOLD, message)


def ceilings(limits: Amounts) -> dict[str, float]:
    named = {"activeJobs": limits.active_jobs, "cpus": limits.cpus, "gpus": limits.gpus}
    return {name: math.inf if limit is None else limit for name, limit in named.items()}


def exceeded_limit(request: Request, taken: Request, limits: Amounts) -> str | None:
    """The name of the first limit that has no room for the request, among those that it needs any of."""
    for (name, limit), wanted, used in zip(ceilings(limits).items(), request, taken, strict=True):
        if wanted and wanted + used > limit:
            return name
    return None


def request_of(attempt: Attempt, spec: BatchJobSpec) -> Request:
    vms = spec.nodes
    if part := attempt.array:
        tasks_at_once = min(part.parallelism or BATCH_DEFAULT_PARALLELISM, part.count)
        vms = math.ceil(tasks_at_once / (part.tasks_per_vm or 1))
    cpus = attempt.machine_cpus or _cpus(
        attempt.candidate, parse_cpu_milli(attempt.cpu), parse_memory_mib(attempt.memory)
    )
    return Request(1, math.ceil(cpus * vms), (attempt.candidate.gpus or 0) * vms)


def held_by(status: BatchJobStatus, spec: BatchJobSpec) -> Request:
    """What a job's open attempts hold together. The job counts once, however many there are."""
    requests = [request_of(attempt, spec) for attempt in status.open_attempts]
    return Request(min(1, len(requests)), sum(each.cpus for each in requests), sum(each.gpus for each in requests))


def most_vms(candidate: Candidate, cpu_milli: int, memory_mib: int, limits: Limits) -> float:
    """How many such VMs the limits allow in an otherwise empty class. It is infinite if nothing limits them."""
    most, cpus, gpus = [math.inf], limits.most_cpus, limits.most_gpus
    if cpus is not None and (vm_milli := math.ceil(_cpus(candidate, cpu_milli, memory_mib) * 1000)):
        most.append(cpus * 1000 // vm_milli)
    if gpus is not None and candidate.gpus:
        most.append(gpus // candidate.gpus)
    return min(most)


def _cpus(candidate: Candidate, cpu_milli: int, memory_mib: int) -> float:
    machine = bundled_catalogue().machines.get(candidate.machine_type or "")
    return machine.cpus if machine else vm_cpus(candidate, max(cpu_milli, memory_mib * 1000 // _MOST_MIB_FOR_A_CPU))


def cpus_unless_bundled(candidate: Candidate, catalogue: Catalogue) -> int | None:
    """The vCPUs of a type that the bundled table lacks. An attempt records them, so that it can always be counted."""
    name = candidate.machine_type or ""
    machine = None if name in bundled_catalogue().machines else catalogue.machines.get(name)
    return int(machine.cpus) if machine else None


def can_be_counted(candidate: Candidate, catalogue: Catalogue) -> bool:
    return candidate.machine_type is None or find_machine(candidate.machine_type, catalogue) is not None
