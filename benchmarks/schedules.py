"""Daily schedules that all fall due at once, on a real API server. Arguments set other numbers of them."""

import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

from batchwarden.api import CLASS_KIND, CRON_KIND, HELD_ANNOTATION, JOB_KIND, Body
from batchwarden.emulator.world import World
from batchwarden.policy.cron.children import child_manifest
from batchwarden.policy.deadlines import timestamp
from batchwarden.sandbox.api_client import collection_path
from batchwarden.sandbox.stack import Sandbox, open_sandbox
from benchmarks.scaling import meters
from benchmarks.scaling.runs import start_operator, wait_for
from tests.support.manifests import class_spec, job_spec, manifest, shown_as

WORLD = World.model_validate({"timing": {"schedule": "1s", "boot": "1s", "run": "15s"}})
HISTORIES = (0, 20)
"""Finished jobs for each schedule."""


def for_each(work: Callable[[Body], Any], bodies: list[Body]) -> list[Any]:
    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(work, bodies))


def add_tenants(box: Sandbox) -> None:
    api = box.control_plane.api
    api.request("POST", collection_path("Namespace"), {"metadata": {"name": "web"}})
    api.apply(manifest(CLASS_KIND, "main", class_spec(namespaces=["default"])))
    api.apply(manifest(CLASS_KIND, "web", class_spec(namespaces=["web"], project="acme-web")))


def apply_schedules(box: Sandbox, count: int, due: datetime, history: int) -> list[Body]:
    """Each is `@daily`, but for its time of day."""
    spec = {"schedule": f"{due:%M %H} * * *", "concurrencyPolicy": "Forbid", "jobTemplate": {"spec": job_spec()}}
    spec["successfulJobsHistoryLimit"] = history
    return for_each(box.control_plane.api.apply, [manifest(CRON_KIND, f"cron-{n}", spec) for n in range(count)])


def add_history(box: Sandbox, count: int, history: int) -> None:
    api, now = box.control_plane.api, datetime.now(UTC)

    def add(cron: Body) -> None:
        for day in range(1, history + 1):
            job = child_manifest(cron, then := now - timedelta(days=day))
            del job["metadata"]["annotations"][HELD_ANNOTATION]
            path = f"{collection_path(JOB_KIND)}/{api.apply(job)['metadata']['name']}/status"
            status = shown_as("Succeeded", timestamp(then)) | {"observedGeneration": 1, "run": "0" * 16}
            api.request("PATCH", path, {"status": status}, "application/merge-patch+json")

    for_each(add, apply_schedules(box, count, now - timedelta(hours=1), history))


def calls_to_kubernetes(port: int) -> float:
    return meters.total(meters.scrape(port), "batchwarden_api_calls_total", api="kubernetes")


def wait_until_quiet(port: int) -> None:
    calls = None
    while calls != (calls := calls_to_kubernetes(port)):
        time.sleep(1)


def wait_until_due(box: Sandbox, port: int, count: int, history: int) -> None:
    """Sets the schedules to a minute that leaves the operator time to see them, and returns just before it."""
    start = datetime.now(UTC)
    apply_schedules(box, count, start - timedelta(hours=2), history)  # to learn how long that takes
    wait_until_quiet(port)
    now = datetime.now(UTC)
    due = (now + 1.5 * (now - start) + timedelta(seconds=65)).replace(second=0, microsecond=0)
    apply_schedules(box, count, due, history)
    wait_until_quiet(port)
    if (seconds := due.timestamp() - time.time() - 0.05) < 0:
        raise TimeoutError("the schedules fell due before the measurement began; run it on a quieter machine")
    time.sleep(seconds)


def in_batch(box: Sandbox, project: str) -> int:
    return sum(record.name.startswith(f"projects/{project}/") for record in box.emulator.cloud.history())


def another_tenants_wait(box: Sandbox) -> float:
    start, before = time.monotonic(), in_batch(box, "acme-web")
    box.control_plane.api.apply(manifest(JOB_KIND, f"job-{before}", job_spec(), namespace="web"))
    wait_for(lambda: in_batch(box, "acme-web") > before, every=0.05)
    return time.monotonic() - start


def burst(count: int) -> None:
    """The other tenant applies one job after another, a second apart, until the last firing is in Batch."""
    with open_sandbox(WORLD) as box:
        add_tenants(box)
        operator, port = start_operator(box)
        another_tenants_wait(box)  # its first job also reads the machine types
        wait_until_due(box, port, count, history=3)
        start, cpu, waits = time.time(), meters.cpu_seconds(operator.pid), []
        while in_batch(box, "acme-ml") < count:
            waits.append(another_tenants_wait(box))
            time.sleep(1)
        cpu = meters.cpu_seconds(operator.pid) - cpu
        last = max(record.created_at for record in box.emulator.cloud.history() if "/acme-ml/" in record.name)
        print(f"| {count} | {last - start:.1f} s | {1000 * cpu / count:.0f} ms | {max(waits):.1f} s |", flush=True)


def cost_of_each(box: Sandbox, port: int, count: int, begin: Callable[[], object]) -> tuple[float, float]:
    """The operator's calls, and the CPU milliseconds of the API server and etcd, until `count` more jobs have ended."""

    def used() -> tuple[float, float]:
        return calls_to_kubernetes(port), sum(meters.cpu_seconds(each.pid) for each in box.control_plane.processes)

    total, (calls, cpu) = in_batch(box, "acme-ml") + count, used()
    begin()
    wait_for(lambda: in_batch(box, "acme-ml") == total and not box.emulator.cloud.live_vms())
    wait_for(lambda: not meters.total(meters.scrape(port), "batchwarden_jobs", phase="Running"))
    wait_until_quiet(port)
    calls_after, cpu_after = used()
    return (calls_after - calls) / count, 1000 * (cpu_after - cpu) / count


def against_plain_jobs(count: int, history: int) -> None:
    with open_sandbox(WORLD) as box:
        add_tenants(box)
        add_history(box, count, history)
        _, port = start_operator(box)
        wait_until_due(box, port, count, history)
        calls, cpu = cost_of_each(box, port, count, lambda: None)
        jobs = [manifest(JOB_KIND, f"job-{n}", job_spec()) for n in range(count)]
        create = partial(box.control_plane.api.request, "POST", collection_path(JOB_KIND))
        plain_calls, plain_cpu = cost_of_each(box, port, count, lambda: for_each(create, jobs))
        plain_calls += 1  # the user's
        requests = f"{calls:.1f} against {plain_calls:.1f}: {calls / plain_calls:.2f} times"
        work = f"{cpu:.0f} ms against {plain_cpu:.0f} ms: {cpu / plain_cpu:.2f} times"
        print(f"| {count * history:,} | {requests} | {work} |", flush=True)


def main(counts: list[int]) -> None:
    print("| Schedules | Until all are in Batch | Operator's CPU for each | Another tenant's longest wait |")
    print("|---|---|---|---|")
    for count in counts:
        burst(count)
    print("\n| Finished jobs | Requests for a firing, against a plain job | CPU of the API server and etcd |")
    print("|---|---|---|")
    for history in HISTORIES:
        against_plain_jobs(counts[len(counts) // 2], history)


if __name__ == "__main__":
    main([int(count) for count in sys.argv[1:]] or [30, 100, 300])
