"""A class's `hold` and `limits`: how much of them an attempt requests."""

import math
from typing import NamedTuple

from batchwarden.api.candidate import Candidate
from batchwarden.api.class_terms import Amounts, Limits
from batchwarden.api.job import BatchJobSpec
from batchwarden.api.status import ArrayPart, Attempt, BatchJobStatus
from batchwarden.api.vocabulary import Reason
from batchwarden.machines.catalogue import Catalogue, bundled_catalogue, find_machine
from batchwarden.machines.packing import Vm, vm_for, vm_of
from batchwarden.policy.admission.classes import JobClass, Obstacle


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


def request_for(tasks: int, vm: Vm) -> Request:
    """What a job takes in order to run so many tasks at once, in whole VMs."""
    vms = math.ceil(tasks / vm.tasks)
    return Request(1, vms * vm.cpus, vms * vm.gpus)


def request_of(attempt: Attempt, spec: BatchJobSpec) -> Request:
    """The spec may have been edited since. It is read only for an earlier version's attempt, without `nodes`."""
    return request_for(tasks_at_once(attempt.array, attempt.nodes or spec.nodes), vm_of(attempt))


def tasks_at_once(part: ArrayPart | None, nodes: int) -> int:
    """That its VMs have room for. It falls as a slice drains, but each last task may keep a VM that it once shared."""
    return min(part.width, part.unfinished * (part.tasks_per_vm or part.width)) if part else nodes


def held_by(status: BatchJobStatus, spec: BatchJobSpec) -> Request:
    """What a job's open attempts hold together. The job counts once, however many there are."""
    requests = [request_of(attempt, spec) for attempt in status.open_attempts]
    return Request(min(1, len(requests)), sum(each.cpus for each in requests), sum(each.gpus for each in requests))


def most_vms(candidate: Candidate, catalogue: Catalogue, limits: Limits) -> float:
    """How many such VMs one job may have in an otherwise empty class. It is infinite if nothing limits them."""
    vm, most = vm_for(candidate, catalogue), [math.inf]
    for limit, each in ((limits.most_cpus, vm.cpus), (limits.most_gpus, vm.gpus)):
        if limit is not None and each:
            most.append(limit // each)
    return min(most)


def cpus_unless_bundled(candidate: Candidate, catalogue: Catalogue) -> int | None:
    """The vCPUs of a type that the bundled table lacks. An attempt records them, so that it can always be counted."""
    name = candidate.machine_type or ""
    machine = None if name in bundled_catalogue().machines else catalogue.machines.get(name)
    return int(machine.cpus) if machine else None


def can_be_counted(candidate: Candidate, catalogue: Catalogue) -> bool:
    return candidate.machine_type is None or find_machine(candidate.machine_type, catalogue) is not None
