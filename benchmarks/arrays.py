"""A preempted array's VM time, and its time against one whose lost tasks restart at once. On simulated time."""

import heapq
import itertools
import logging
import statistics
from collections import defaultdict
from typing import Any, NamedTuple

from batchwarden.emulator.messages import TaskStatus
from tests.support.arrays import tasks_of
from tests.support.conventions import indexes_of
from tests.support.simulation import Simulation

PARALLELISM, INDEXES_IN_A_ROW = 100, 10_000
FIRST_VM_SECONDS = 95
SPOT, STANDARD = {"provisioning": "Spot"}, {"provisioning": "Standard"}


class Case(NamedTuple):
    count_of_indexes: int
    lengths: tuple[str, ...]
    """The indexes take these in turn, by their last digit."""
    retry: dict[str, Any] | None = None


CASES = {
    "500 of 10m": Case(500, ("10m",)),
    "500 of 1h": Case(500, ("1h",)),
    "500 of 2m": Case(500, ("2m",)),
    "500 of 10m, `preemptions: 2`": Case(500, ("10m",), {"preemptions": 2}),
    "2,000 of 2m": Case(2000, ("2m",)),
    "2,000 of 10m": Case(2000, ("10m",)),
    "2,000 of 1h": Case(2000, ("1h",)),
    "2,000 of 4m to 1h": Case(2000, ("9m", "31m", "4m", "60m", "13m", "22m", "6m", "43m", "17m", "11m")),
}


def seconds_worked(sim: Simulation) -> dict[int, float]:
    """By index, over all its tries."""
    worked: dict[int, float] = defaultdict(float)
    for record in sim.cloud.history():
        for index, task in zip(indexes_of(record), tasks_of(sim.cloud, record), strict=True):
            events = task.status.status_events
            for start, end in itertools.pairwise(events):
                if start.task_state == TaskStatus.RUNNING:
                    worked[index] += (end.event_time.ToMilliseconds() - start.event_time.ToMilliseconds()) / 1000
    return worked


def ideal_seconds(worked: dict[int, float]) -> float:
    """The same tries with no gap between them: no new VM to wait for, no poll and no backoff."""
    slots = [float(FIRST_VM_SECONDS)] * PARALLELISM
    for index in sorted(worked):
        heapq.heapreplace(slots, slots[0] + worked[index])
    return max(slots)


def measure(seed: int, case: Case) -> tuple[float, float, int]:
    """The time over the ideal, the VM-hours and the number of Batch jobs."""
    rules = [
        {"match": {"env": {"TASK_INDEX": f"*{digit}"}}, "outcomes": [{"after": length}]}
        for digit, length in enumerate(case.lengths[1:], start=1)
    ]
    world = {"seed": seed, "timing": {"run": case.lengths[0]}, "preemption": {"probability": 0.15}, "jobs": rules}
    sim = Simulation(
        world,
        task={"script": "true", "cpu": 2},
        array={"count": case.count_of_indexes, "parallelism": PARALLELISM},
        machines=[SPOT, STANDARD],
        retry=case.retry or {},
    )
    assert sim.run().reason == "Succeeded"
    records = sim.cloud.history()
    vm_hours = sum(record.vm_seconds for record in records) / 3600
    return float(sim.elapsed / ideal_seconds(seconds_worked(sim))), vm_hours, len(records)


if __name__ == "__main__":
    logging.disable(logging.WARNING)  # that Compute Engine can't be read, which is as intended
    print("| Tasks | Median | Worst | VM-hours | Batch jobs |\n|---|---|---|---|---|")
    for name, case in CASES.items():
        seeds = range(INDEXES_IN_A_ROW // case.count_of_indexes)
        ratios, vm_hours, jobs = zip(*(measure(seed, case) for seed in seeds), strict=True)
        times = f"{statistics.median(ratios):.2f} | {max(ratios):.2f}"
        print(f"| {name} | {times} | {statistics.fmean(vm_hours):,.1f} | {statistics.fmean(jobs):.0f} |", flush=True)
