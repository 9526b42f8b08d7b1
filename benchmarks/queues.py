"""The operator's CPU time for a class's queue, as the queue grows.

The first case runs the operator as a process. The rest run the whole controller on simulated time. Arguments choose
the cases whose names contain them.
"""

import sys
import time
from collections.abc import Callable
from typing import Any

from batchwarden.api import CLASS_KIND, JOB_KIND
from benchmarks.dependencies import warm_operator
from benchmarks.scaling import meters
from benchmarks.scaling.runs import wait_for
from tests.simulation.teams import Teams
from tests.support.manifests import class_spec, exits, job_spec, manifest, types

SIZES = (150, 1500)
GPU_JOB = {"machines": types("g2-standard-4")}
CASES: dict[str, tuple[int, dict[str, Any]]] = {
    "GPU queue, 1 namespace": (1, {"gpus": 8, "cpus": 100_000}),
    "GPU queue, 30 namespaces": (30, {"gpus": 8, "cpus": 100_000}),
    "`perNamespace.gpus`, 3 namespaces": (3, {"perNamespace": {"gpus": 3}}),
}


class Meter:
    """Times the operator's event loop. The API server and the cloud do their work outside it."""

    def __init__(self, sim: Teams) -> None:
        self._spent = 0.0
        loop = sim.leader.loop
        run_ready = loop.run_ready

        def timed() -> None:
            start = time.process_time()
            run_ready()
            self._spent += time.process_time() - start

        loop.run_ready = timed

    def seconds(self, work: Callable[[], object]) -> float:
        before = self._spent
        work()
        return self._spent - before


def measure(jobs: int, namespaces: int, limits: dict[str, Any]) -> dict[str, float]:
    with Teams("2m") as sim:
        meter = Meter(sim)

        def fill() -> None:
            sim.set_class(limits=limits)
            for number in range(namespaces):
                sim.apply_backlog(f"team-{number}", jobs // namespaces, **GPU_JOB)
            sim.run(60)

        def edit(**fields: Any) -> None:
            sim.set_class(limits=limits, labels={"team": "ml"}, **fields)
            sim.run(2)

        def drain() -> None:
            for _ in range(jobs):
                sim.run(60)
                if not sim.class_status()["namespaces"]:
                    return

        filling = meter.seconds(fill)
        label = meter.seconds(edit)
        allow = meter.seconds(lambda: edit(allow={"buckets": []}))
        total = filling + meter.seconds(drain)
        assert {job["status"]["phase"] for job in sim.api.jobs.values()} == {"Succeeded"}
        return {"total": total, "label": label, "allow": allow, "writes": sim.writes[JOB_KIND] / jobs - 1}


def on_a_real_api_server(jobs: int) -> float:
    """Eight jobs hold every GPU until all the others are in line."""
    with warm_operator("200ms", [exits(0, "never", id="holder-*")]) as run:
        cloud, spec = run.box.emulator.cloud, job_spec(className="gpu", **GPU_JOB)

        def count(metric: str, **labels: str) -> float:
            return meters.total(meters.scrape(run.port), f"batchwarden_{metric}", **labels)

        limits = {"gpus": 8, "cpus": 100_000}
        run.box.control_plane.api.apply(manifest(CLASS_KIND, "gpu", class_spec(default=False, limits=limits)))
        run.apply([manifest(JOB_KIND, f"holder-{number}", spec) for number in range(8)])
        wait_for(lambda: count("jobs", phase="Running") == 8, 1)
        before = meters.cpu_seconds(run.pid)
        run.apply([manifest(JOB_KIND, f"job-{number}", spec) for number in range(jobs)])
        wait_for(lambda: count("jobs", phase="Pending") == jobs and not count("queue_depth"), 1)
        for record in cloud.history():
            if "/holder-" in record.name:
                cloud.finish_task(record.name)
        run.wait_for_successes(1 + 8 + jobs)
        return meters.cpu_seconds(run.pid) - before


def is_chosen(name: str) -> bool:
    return all(word in name for word in sys.argv[1:])


if __name__ == "__main__":
    print(f"| Load | {SIZES[0]} jobs | {SIZES[1]} jobs | Ratio | Writes a job | Editing `labels` | Editing `allow` |")
    print("|---|---|---|---|---|---|---|")
    if is_chosen(name := "GPU queue, on a real API server"):
        short, long = map(on_a_real_api_server, SIZES)
        print(f"| {name} | {short:.1f} s | {long:.1f} s | {long / short:.1f} | | | |", flush=True)
    measure(10, *CASES["GPU queue, 1 namespace"])  # so that imports and caches count towards no case
    for name, case in CASES.items():
        if is_chosen(name):
            small, large = (measure(jobs, *case) for jobs in SIZES)
            print(
                f"| {name} | {small['total']:.1f} s | {large['total']:.1f} s | {large['total'] / small['total']:.1f} "
                f"| {large['writes']:.1f} | {large['label']:.2f} s | {large['allow']:.2f} s |",
                flush=True,
            )
