"""How much longer a preempted array takes than if every lost task restarted at once. On simulated time."""

import heapq
import itertools
import logging
import statistics
from collections import defaultdict
from typing import Any

from batchwarden.emulator.messages import TaskStatus
from tests.support.arrays import tasks_of
from tests.support.conventions import indexes_of
from tests.support.simulation import Simulation

COUNT, PARALLELISM, SEEDS = 500, 100, 20
FIRST_VM_SECONDS = 95
SPOT, STANDARD = {"provisioning": "Spot"}, {"provisioning": "Standard"}
CASES: dict[str, tuple[str, dict[str, Any]]] = {
    "10m tasks, default budget": ("10m", {"machines": [SPOT, STANDARD]}),
    "1h tasks, default budget": ("1h", {"machines": [SPOT, STANDARD]}),
    "2m tasks, default budget": ("2m", {"machines": [SPOT, STANDARD]}),
    "10m tasks, `preemptions: 2`": ("10m", {"machines": [SPOT, STANDARD], "retry": {"preemptions": 2}}),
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


def ratio(seed: int, run: str, spec: dict[str, Any]) -> float:
    world = {"seed": seed, "timing": {"run": run}, "preemption": {"probability": 0.15}}
    array = {"count": COUNT, "parallelism": PARALLELISM}
    sim = Simulation(world, task={"script": "true", "cpu": 2}, array=array, **spec)
    assert sim.run().reason == "Succeeded"
    return float(sim.elapsed / ideal_seconds(seconds_worked(sim)))


if __name__ == "__main__":
    logging.disable(logging.WARNING)  # that Compute Engine can't be read, which is as intended
    print("| Array | Median | Worst |\n|---|---|---|")
    for name, (run, spec) in CASES.items():
        ratios = [ratio(seed, run, spec) for seed in range(SEEDS)]
        print(f"| {name} | {statistics.median(ratios):.2f} | {max(ratios):.2f} |", flush=True)
