"""What the next try asks of a machine, given its failures so far; and which indexes of an array go together."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from batchwarden.api.job import BatchJobSpec
from batchwarden.api.ranges import parse_ranges
from batchwarden.api.status import ArrayPart, Attempt, BatchJobStatus
from batchwarden.api.units import parse_memory_mib
from batchwarden.api.vocabulary import Budget
from batchwarden.policy.admission.terms import task_bytes
from batchwarden.policy.retry.indexes import Indexes
from batchwarden.policy.retry.usage import UNUSED, Usage, read_ledger

# Each index takes 38 bytes of a request as JSON, and Batch allows 1 MB. The task takes some of the rest.
MOST_INDEXES_IN_AN_ATTEMPT = 20_000
# Batch's API once gave this limit for taskEnvironments. Whether it still holds is undocumented.
MOST_INDEXES_IF_LIMITED = 200
_BYTES_FOR_AN_INDEX = 38
_BYTES_FOR_TASK_AND_INDEXES = 880_000
_ATTEMPTS_BEFORE_SIBLINGS_GROW = 3


class Demand(NamedTuple):
    leaves_spot: bool
    memory_mib: int
    needs_own_vm: bool = False
    """An index that keeps losing its VM may be the cause, or be sharing it with the cause."""


@dataclass(frozen=True, slots=True)
class Cohort:
    """Unfinished indexes with one demand, as many as fit in a request."""

    demand: Demand
    indexes: tuple[int, ...]
    most_used: Usage
    """Of each budget, by any of them."""
    most_charges: int


def demand_of(spec: BatchJobSpec, usage: Usage = UNUSED) -> Demand:
    return _demand(usage, Usage.allowed_by(spec.retry), spec.task.memory_mib)


def _demand(usage: Usage, allowed: Usage, memory_mib: int) -> Demand:
    grown_mib = min(usage.grown_memory_mib, allowed.grown_memory_mib)
    needs_own_vm = usage.host_errors >= (2 if allowed.host_errors > 1 else 1)
    return Demand(usage.preemptions > allowed.preemptions, max(memory_mib, grown_mib), needs_own_vm)


def memory_for_siblings(spec: BatchJobSpec, status: BatchJobStatus) -> int:
    """In MiB, or 0. If one index that lacks memory stops the rest, each would take an attempt to show that it does too.

    So after a few such attempts in a row, the next is better off with as much as their failed indexes have grown to.
    """
    recent = [attempt for attempt in status.attempts if attempt.uid][-_ATTEMPTS_BEFORE_SIBLINGS_GROW:]
    growth = spec.retry.grow_memory
    if not growth or sum(map(_was_cut_short_for_memory, recent)) < _ATTEMPTS_BEFORE_SIBLINGS_GROW:
        return 0
    had = min(parse_memory_mib(attempt.memory) for attempt in recent)
    most_grown = max((usage.grown_memory_mib for usage in read_ledger(status.index_ledger).values()), default=0)
    return min(had + had * growth.percent // 100, growth.max_mib, most_grown)


def _was_cut_short_for_memory(attempt: Attempt) -> bool:
    part = attempt.array
    if not part or attempt.charged_to is not Budget.GROW_MEMORY:
        return False
    return part.succeeded <= part.failed < part.count - part.succeeded


def may_be_too_large(part: ArrayPart | None) -> bool:
    return part is not None and part.count > MOST_INDEXES_IF_LIMITED


def next_cohort(spec: BatchJobSpec, indexes: Indexes) -> Cohort:
    """Call only while an index is unfinished."""
    assert spec.array
    most = MOST_INDEXES_IF_LIMITED if indexes.are_limited else MOST_INDEXES_IN_AN_ATTEMPT
    room = min(most, (_BYTES_FOR_TASK_AND_INDEXES - task_bytes(spec)) // _BYTES_FOR_AN_INDEX)
    wanted = spec.array.indexes or f"0-{spec.array.count - 1}"
    return _next_cohort(wanted, indexes, Usage.allowed_by(spec.retry), spec.task.memory_mib, max(room, 1))


# One submission asks several times, and each answer walks every index.
@lru_cache(maxsize=4)
def _next_cohort(wanted: str, indexes: Indexes, allowed: Usage, memory_mib: int, room: int) -> Cohort:
    usages = read_ledger(indexes.ledger)
    unfinished = set(parse_ranges(wanted)).difference(parse_ranges(indexes.succeeded), parse_ranges(indexes.failed))
    by_usage: defaultdict[Usage, list[int]] = defaultdict(list)
    for index in sorted(unfinished):
        by_usage[usages.get(index, UNUSED)].append(index)

    # The spec's own demand goes first, then the commonest, so that a few indexes with a scarce machine delay no others.
    sizes: Counter[Demand] = Counter()
    for usage, group in by_usage.items():
        sizes[_demand(usage, allowed, memory_mib)] += len(group)
    first_demand = _demand(UNUSED, allowed, memory_mib)
    demand = min(sizes, key=lambda demand: (demand != first_demand, -sizes[demand], demand))
    chosen = [usage for usage in by_usage if _demand(usage, allowed, memory_mib) == demand]

    # A job has one retry count for all its tasks, so the smallest budget left limits them all. The least preempted
    # indexes therefore go first. If a failure stops its siblings, those with no budget left wait for a later job.
    if indexes.siblings_are_stopped:
        chosen = [usage for usage in chosen if _can_fail_again(usage, allowed)] or chosen
    in_turn = sorted((usage.preemptions, index) for usage in chosen for index in by_usage[usage])
    members = sorted(index for _, index in in_turn[:room])

    used = {usages.get(index, UNUSED) for index in members}
    most_used = Usage(*map(max, zip(*used, strict=True)))
    return Cohort(demand, tuple(members), most_used, max(usage.charges for usage in used))


def _can_fail_again(usage: Usage, allowed: Usage) -> bool:
    is_last_on_spot = 0 < usage.preemptions == allowed.preemptions
    return usage.failures < allowed.failures and usage.host_errors < allowed.host_errors and not is_last_on_spot
