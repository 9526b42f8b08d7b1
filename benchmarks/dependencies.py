"""What `dependsOn` costs: a chain at two lengths, and 100 jobs that each depend on the same 100.

An argument sets the longer chain's length.
"""

import asyncio
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from batchwarden.api import JOB_KIND
from batchwarden.emulator.world import World
from batchwarden.sandbox.process import free_ports
from batchwarden.sandbox.stack import Sandbox
from benchmarks.scaling import meters
from benchmarks.scaling.loader import create_all
from benchmarks.scaling.runs import fresh_sandbox, wait_for
from tests.support.manifests import job_spec, manifest

WIDTH = 100


@dataclass
class Run:
    box: Sandbox
    pid: int
    port: int

    def apply(self, jobs: Sequence[dict[str, Any]]) -> None:
        asyncio.run(create_all(self.box.control_plane.api, jobs, at_once=1))

    def wait_for_successes(self, count: int) -> None:
        wait_for(lambda: meters.total(meters.scrape(self.port), "batchwarden_jobs", phase="Succeeded") == count, 2)

    def calls(self, method: str) -> float:
        return meters.total(meters.scrape(self.port), "batchwarden_api_calls_total", method=method)


@contextmanager
def warm_operator(poll_interval: str, rules: Sequence[dict[str, Any]] = ()) -> Iterator[Run]:
    """It has run one job, so that its start and its first read of the catalogue don't count."""
    with fresh_sandbox() as box:
        box.emulator.cloud.set_world(
            World.model_validate({"timing": {"schedule": 0, "boot": 0, "run": 0}, "jobs": rules})
        )
        (port,) = free_ports(1)
        run = Run(box, box.start_operator(f"--metrics-address=127.0.0.1:{port}", poll_interval=poll_interval).pid, port)
        run.apply([job("warm-up")])
        run.wait_for_successes(1)
        yield run


def job(name: str, after: Sequence[str] = ()) -> dict[str, Any]:
    return manifest(JOB_KIND, name, job_spec(dependsOn=[{"name": other} for other in after]))


def chain(length: int) -> float:
    """CPU seconds to apply it and run it to its end. The first stage comes last, so that all the others wait."""
    with warm_operator("100ms") as run:
        before = meters.cpu_seconds(run.pid)
        run.apply([*(job(f"stage-{n}", [f"stage-{n - 1}"]) for n in range(1, length)), job("stage-0")])
        run.wait_for_successes(1 + length)
        return meters.cpu_seconds(run.pid) - before


def fan_in(*, are_waiting: bool) -> str:
    """The dependencies end one by one, over 20 seconds."""
    names = [f"first-{n}" for n in range(WIDTH)]
    rules = [{"match": {"id": f"{name}-*"}, "outcomes": [{"after": n * 20 / WIDTH}]} for n, name in enumerate(names)]
    with warm_operator("1s", rules) as run:
        run.apply([job(name) for name in names])
        if not are_waiting:
            run.wait_for_successes(1 + WIDTH)
        run.apply([job(f"second-{n}", names) for n in range(WIDTH)])
        run.wait_for_successes(1 + 2 * WIDTH)
        writes = run.calls("patch batchjobs/status") / (1 + 2 * WIDTH)
        return f"{run.calls('get batchjobs'):,.0f} GETs in all; {writes:.1f} status writes a job"


def main(length: int) -> None:
    print("| Load | Result |\n|---|---|")
    print(f"| {WIDTH} jobs wait for the same {WIDTH} | {fan_in(are_waiting=True)} |", flush=True)
    print(f"| The same, applied after those have succeeded | {fan_in(are_waiting=False)} |", flush=True)
    short, long = chain(length // 10), chain(length)
    figures = f"{short:.1f} and {long:.1f} s of CPU: {long / short:.1f} times"
    print(f"| A chain of {length // 10:,} and of {length:,} | {figures} |")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1500)
