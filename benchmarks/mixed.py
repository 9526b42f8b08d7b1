"""Forty teams on one replica: how long another tenant's job waits for its Batch job, and what the operator uses."""

import argparse
import asyncio
import itertools
import math
import signal
import statistics
import subprocess
import time
from collections import Counter
from collections.abc import Awaitable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from prometheus_client.parser import text_string_to_metric_families

from batchwarden.emulator.world import World
from batchwarden.sandbox.stack import Sandbox, open_sandbox
from benchmarks.scaling import meters, mixed_load
from benchmarks.scaling.loader import connect, create, create_all
from benchmarks.scaling.mixed_load import NEIGHBOUR, PROBED, STRANGER
from benchmarks.scaling.runs import PATIENCE_SECONDS, start_operator, wait_for

PROBE_SECONDS = 0.5
QUIET_SECONDS = 25
"""Over two polls."""
IDLE_DEPTH = 3
EVERYDAY, BURST = "the teams apply and run their work", "one namespace applies its burst"
TENANTS = {STRANGER: "in its own project", NEIGHBOUR: "in the burst's class and project"}


def row(measure: str, result: str) -> None:
    print(f"| {measure} | {result} |", flush=True)


@dataclass
class Trial:
    box: Sandbox
    port: int
    probes: dict[str, tuple[str, str, float]] = field(default_factory=dict)
    """By name: the stage, the tenant, and the time just before it was applied."""

    async def gauge(self, name: str) -> float:
        return meters.total(await asyncio.to_thread(meters.scrape, self.port), f"batchwarden_{name}")

    async def probe_during(self, stage: str, applying: Awaitable[None], jobs: int) -> None:
        """Until the operator has seen that many jobs and caught up. An idle operator is not probed."""
        task, namespaces = asyncio.ensure_future(applying), itertools.cycle(PROBED)
        async with connect(self.box.control_plane.api) as session, asyncio.timeout(PATIENCE_SECONDS):
            while True:
                await asyncio.sleep(PROBE_SECONDS)
                if not task.done() or await self.gauge("queue_depth") > IDLE_DEPTH:
                    name, namespace = f"probe-{len(self.probes)}", next(namespaces)
                    self.probes[name] = stage, namespace.partition("-")[0], time.time()
                    await create(session, mixed_load.job(namespace, name))
                elif task.result() is None and await self.gauge("jobs") >= jobs + len(self.probes):
                    return

    def wait_until_quiet(self) -> None:
        """Until the chains and the classes' queues have gone as far as they can."""
        created, since = -1.0, time.monotonic()

        def is_quiet() -> bool:
            nonlocal created, since
            metrics = meters.scrape(self.port)
            if created != (created := meters.total(metrics, "batchwarden_api_calls_total", method="CreateJob")):
                since = time.monotonic()
            return time.monotonic() - since > QUIET_SECONDS and not meters.total(metrics, "batchwarden_queue_depth")

        wait_for(is_quiet, every=3)

    def report_latency(self) -> None:
        created = {r.request.job.labels["batchwarden-name"]: r.created_at for r in self.box.emulator.cloud.history()}
        for stage, tenant in itertools.product((EVERYDAY, BURST), TENANTS):
            waits = sorted(created[name] - at for name, (*which, at) in self.probes.items() if which == [stage, tenant])
            if waits:
                p99 = waits[math.ceil(0.99 * len(waits)) - 1]
                figures = f"median {statistics.median(waits):.2f} s, 99th percentile {p99:.2f} s, of {len(waits)}"
                row(f"A job {TENANTS[tenant]}, while {stage}", figures)

    def counts(self, name: str, label: str) -> str:
        counts: Counter[str] = Counter()
        for family in text_string_to_metric_families(meters.scrape(self.port)):
            for sample in family.samples:
                if sample.name == f"batchwarden_{name}" and sample.value:
                    counts[sample.labels[label]] += int(sample.value)
        return ", ".join(f"{key} {count:,}" for key, count in counts.most_common())


@contextmanager
def profiling(pid: int, output: str) -> Iterator[None]:
    command = ["py-spy", "record", "--gil", "--nonblocking", "--format=raw", f"--pid={pid}", f"--output={output}"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as spy:
        try:
            yield
        finally:
            spy.send_signal(signal.SIGINT)


def measure(scale: float, profile: str | None) -> float:
    """Returns the operator's CPU seconds, from after its start."""
    with open_sandbox(World.model_validate(mixed_load.WORLD)) as box:
        api = box.control_plane.api
        asyncio.run(create_all(api, mixed_load.setup(scale)))
        operator, port = start_operator(box)
        asyncio.run(create_all(api, [mixed_load.job(f"{tenant}-0", "warm-up") for tenant in TENANTS]))
        wait_for(lambda: len(box.emulator.cloud.history()) == len(TENANTS))

        # The schedules fall due on the minute, 30 to 90 seconds from now.
        everyday = mixed_load.everyday(scale, datetime.now(UTC) + timedelta(seconds=90))
        burst, trial = mixed_load.burst(scale), Trial(box, port)
        began, cpu_before, jobs = time.monotonic(), meters.cpu_seconds(operator.pid), len(TENANTS) + len(everyday)
        with profiling(operator.pid, f"{profile}-{scale:g}.txt") if profile else nullcontext():
            asyncio.run(trial.probe_during(EVERYDAY, create_all(api, everyday), jobs))
            asyncio.run(trial.probe_during(BURST, create_all(api, burst), jobs + len(burst)))
            trial.wait_until_quiet()
        cpu = meters.cpu_seconds(operator.pid) - cpu_before

        row(f"**{len(everyday) + len(burst):,} jobs**", f"{time.monotonic() - began:.0f} s")
        trial.report_latency()
        row("The operator's CPU and peak memory", f"{cpu:.1f} s, {meters.peak_mib(operator.pid):.0f} MiB")
        row("Jobs at the end, with the probes", trial.counts("jobs", "phase"))
        row("Calls", trial.counts("api_calls_total", "method"))
        return cpu


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scales", nargs="*", type=float, default=[0.1, 1], help="1 is 10,000 jobs. Default: 0.1 1")
    parser.add_argument(
        "--profile", metavar="PREFIX", help="have py-spy write the operator's stacks to PREFIX-SCALE.txt"
    )
    options = parser.parse_args()
    if not all(0 < scale <= 1 for scale in options.scales):
        parser.error("write each scale as a number above 0 and at most 1")
    print("| Measure | Result |\n|---|---|")
    cpu = [measure(scale, options.profile) for scale in options.scales]
    if len(cpu) > 1:
        row(f"CPU at scale {options.scales[-1]:g}, against {options.scales[0]:g}", f"{cpu[-1] / cpu[0]:.1f} times")


if __name__ == "__main__":
    main()
