"""How a cohort of an array's indexes is laid out on a candidate, and how often Batch retries them in place."""

import math

from batchwarden.api.candidate import Candidate
from batchwarden.api.job import Retry
from batchwarden.api.ranges import format_ranges
from batchwarden.api.status import ArrayPart
from batchwarden.api.vocabulary import Treatment
from batchwarden.machines.packing import tasks_per_vm
from batchwarden.policy.admission.limits import BATCH_DEFAULT_PARALLELISM, most_vms
from batchwarden.policy.diagnosis.evidence import PREEMPTION_CODE
from batchwarden.policy.placement.situation import Situation
from batchwarden.policy.retry.budgets import matching_rule
from batchwarden.policy.retry.demand import Cohort
from batchwarden.policy.retry.usage import Usage

_MOST_RETRIES_IN_PLACE = 10


def plan_part(situation: Situation, candidate: Candidate, cohort: Cohort, *, siblings_are_stopped: bool) -> ArrayPart:
    spec, memory_mib = situation.spec, situation.demand.memory_mib
    packing = tasks_per_vm(candidate, situation.snapshot.catalogue(candidate.region), spec.task.cpu_milli, memory_mib)
    # Background steps listen on the VM's ports, where two tasks would clash.
    if cohort.demand.needs_own_vm or any(step.background for step in spec.task.steps):
        packing = 1

    parallelism = spec.array.parallelism if spec.array else None
    vms = most_vms(candidate, situation.snapshot.catalogue(candidate.region), situation.job_class.spec.limits)
    if vms < math.inf:
        parallelism = min(parallelism or BATCH_DEFAULT_PARALLELISM, max(1, int(vms)) * (packing or 1))

    retries, of_any_failure = _retries_in_place(spec.retry, cohort.most_used, candidate, siblings_are_stopped)
    return ArrayPart(
        indexes=format_ranges(cohort.indexes),
        count=len(cohort.indexes),
        parallelism=min(parallelism, len(cohort.indexes)) if parallelism else None,
        tasks_per_vm=packing,
        retries_in_place=min(retries, _MOST_RETRIES_IN_PLACE),
        retries_any_failure=of_any_failure or None,
    )


def _retries_in_place(retry: Retry, used: Usage, candidate: Candidate, siblings_are_stopped: bool) -> tuple[int, bool]:
    """How many, and whether they are for any failure or only for preemptions."""
    left = Usage.allowed_by(retry).minus(used)
    rule = matching_rule(retry, PREEMPTION_CODE)
    is_preemptible = candidate.is_spot and (rule is None or rule[1] is Treatment.PREEMPTED)
    least_left = min(left.failures, left.host_errors)
    if is_preemptible:
        least_left = min(least_left, left.preemptions)
    # If one failure would stop every task, let Batch retry it in place, even though that has no backoff.
    if siblings_are_stopped and least_left > 0:
        return least_left, True
    return left.preemptions if is_preemptible else 0, False
