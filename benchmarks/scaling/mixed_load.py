"""The objects of the mixed load. At every scale there are 40 namespaces, and each has its share of the jobs."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from batchwarden.api import CLASS_KIND, CRON_KIND, JOB_KIND
from tests.support.manifests import class_spec, job_spec, manifest

Manifest = dict[str, Any]

# Only the jobs named quick-* end, so the work is the same however long the operator takes over it.
WORLD = {
    "timing": {"schedule": "1s", "boot": "1s", "run": "never"},
    "jobs": [{"match": {"id": "quick-*"}, "outcomes": [{"after": "1s"}]}],
}
TEAMS = {
    kind: [f"{kind}-{number}" for number in range(count)]
    for kind, count in {"queue": 10, "chain": 10, "cron": 10, "array": 2, "join": 1, "plain": 6, "burst": 1}.items()
}
STRANGER = "stranger"
"""A tenant with a class and project of its own."""
NEIGHBOUR = "neighbour"
"""A tenant in the class and project of the burst."""
PROBED = [f"{tenant}-{number}" for number in range(20) for tenant in (STRANGER, NEIGHBOUR)]
"""Their namespaces. There are enough that each gets a job only now and then."""


def setup(scale: float) -> Iterator[Manifest]:
    for name in (*(name for names in TEAMS.values() for name in names), *PROBED):
        yield {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}
    yield _class(STRANGER, "acme-other", [f"{STRANGER}-*"])
    yield _class("shared", "acme-ml", [f"{NEIGHBOUR}-*", "burst-*", "plain-*", "cron-*"])
    yield _class("pipelines", "acme-data", ["chain-*", "join-*", "array-*"])
    for pair in range(5):
        limits = {"activeJobs": _scaled(40, scale), "cpus": 4000}
        yield _class(f"limited-{pair}", "acme-research", TEAMS["queue"][2 * pair : 2 * pair + 2], limits=limits)


def everyday(scale: float, due: datetime) -> list[Manifest]:
    """5,000 jobs at full scale, counting one for each schedule. Those come first, and then all teams side by side."""
    by_team = [
        *(_line(name, _scaled(150, scale), quick=_scaled(30, scale)) for name in TEAMS["queue"]),
        *(_chain(name, _scaled(150, scale), quick=_scaled(10, scale)) for name in TEAMS["chain"]),
        *(_schedules(name, _scaled(30, scale), due) for name in TEAMS["cron"]),
        *(_many(name, _scaled(50, scale), array={"count": 20_000, "parallelism": 10}) for name in TEAMS["array"]),
        *(_join(name, _scaled(100, scale)) for name in TEAMS["join"]),
        *(_many(name, _scaled(1400 / 6, scale)) for name in TEAMS["plain"]),
    ]
    placed = [(position / len(team), one) for team in by_team for position, one in enumerate(team)]
    return [one for _, one in sorted(placed, key=lambda pair: (pair[1]["kind"] != CRON_KIND, pair[0]))]


def burst(scale: float) -> list[Manifest]:
    return _many(TEAMS["burst"][0], _scaled(5000, scale))


def job(namespace: str, name: str, **spec: object) -> Manifest:
    return manifest(JOB_KIND, name, job_spec(**spec), namespace=namespace)


def _scaled(count: float, scale: float) -> int:
    return max(1, round(count * scale))


def _class(name: str, project: str, namespaces: list[str], **fields: object) -> Manifest:
    account = f"runner@{project}.iam.gserviceaccount.com"
    return manifest(
        CLASS_KIND, name, class_spec(namespaces=namespaces, project=project, serviceAccount=account, **fields)
    )


def _names(count: int, quick: int) -> list[str]:
    return [f"{'quick' if number < quick else 'long'}-{number}" for number in range(count)]


def _many(namespace: str, count: int, **spec: object) -> list[Manifest]:
    return [job(namespace, name, **spec) for name in _names(count, 0)]


def _line(namespace: str, count: int, quick: int) -> list[Manifest]:
    return [job(namespace, name) for name in _names(count, quick)]


def _chain(namespace: str, count: int, quick: int) -> list[Manifest]:
    names = _names(count, quick)
    return [job(namespace, name, dependsOn=[{"name": names[n - 1]}] if n else []) for n, name in enumerate(names)]


def _join(namespace: str, width: int) -> list[Manifest]:
    first = _line(namespace, width, width)
    return first + _many(namespace, width, dependsOn=[{"name": one["metadata"]["name"]} for one in first])


def _schedules(namespace: str, count: int, due: datetime) -> list[Manifest]:
    spec = {"schedule": f"{due.minute} {due.hour} * * *", "jobTemplate": {"spec": job_spec()}}
    return [manifest(CRON_KIND, f"daily-{number}", spec, namespace=namespace) for number in range(count)]
