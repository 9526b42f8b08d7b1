"""The operator's peak memory under large objects, on the way up and after a restart. Arguments choose the loads."""

import base64
import random
import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from batchwarden.api import CLASS_KIND, JOB_KIND
from batchwarden.emulator.world import World
from batchwarden.sandbox.api_client import collection_path
from batchwarden.sandbox.stack import Sandbox, open_sandbox
from benchmarks.scaling import meters
from benchmarks.scaling.runs import start_operator, wait_for
from tests.support.manifests import class_spec, manifest

# No VM boots, so the emulator has no tasks to run. Batch's replies are as large either way.
WORLD = {"timing": {"schedule": "1s", "boot": "never"}}
SECONDS_AT_REST = 30


def text(length: int) -> str:
    """It can't be compressed by much."""
    return base64.b64encode(random.randbytes(length * 3 // 4)).decode()


def array(name: str, namespace: str) -> dict[str, Any]:
    """Of five waves, so that it is one Batch job of the largest size."""
    spec = {"task": {"script": "true"}, "array": {"count": 20_000, "parallelism": 4000}}
    return manifest(JOB_KIND, name, spec, namespace=namespace)


def large(words: int, annotation: int) -> Callable[[str, str], dict[str, Any]]:
    def make(name: str, namespace: str) -> dict[str, Any]:
        task = {"image": "busybox", "args": [text(50_000) for _ in range(words)]}
        return manifest(JOB_KIND, name, {"task": task}, namespace=namespace, annotations={"note": text(annotation)})

    return make


class Load(NamedTuple):
    description: str
    count: int
    make: Callable[[str, str], dict[str, Any]]
    phase: str
    projects: int = 1


LOADS = {
    "arrays": Load("live arrays of 20,000", 130, array, "Waiting"),
    "projects": Load("such arrays in 40 projects", 130, array, "Waiting", projects=40),
    "refused": Load("objects of 1.4 MB, which are refused", 120, large(26, 100_000), "Failed"),
    "live": Load("live jobs of 1.2 MB, in 40 projects", 120, large(19, 250_000), "Waiting", projects=40),
}


def apply(box: Sandbox, load: Load) -> None:
    api, teams = box.control_plane.api, [f"team-{number}" for number in range(load.projects)]
    for team in teams:
        api.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": team}})
        api.apply(manifest(CLASS_KIND, team, class_spec(namespaces=[team], project=team)))
    for number in range(load.count):
        team = teams[number % len(teams)]
        api.create(collection_path(JOB_KIND, team), load.make(f"job-{number}", team))


def peak_once_settled(box: Sandbox, load: Load) -> float:
    """A new operator meets every object at once. It runs until it has dealt with them all, and then for a few polls."""
    operator, port = start_operator(box)

    def has_settled() -> bool:
        metrics = meters.scrape(port)
        is_idle = not meters.total(metrics, "batchwarden_queue_depth")
        return is_idle and meters.total(metrics, "batchwarden_jobs", phase=load.phase) == load.count

    wait_for(has_settled, every=2)
    time.sleep(SECONDS_AT_REST)
    peak = meters.peak_mib(operator.pid)
    operator.kill()
    return peak


def main(names: list[str]) -> None:
    print("| Load | Peak memory | After a restart |\n|---|---|---|")
    for load in (LOADS[name] for name in names):
        with open_sandbox(World.model_validate(WORLD)) as box:
            apply(box, load)
            first, again = peak_once_settled(box, load), peak_once_settled(box, load)
        print(f"| {load.count} {load.description} | {first:.0f} MiB | {again:.0f} MiB |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or list(LOADS))
