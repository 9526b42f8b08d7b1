"""Applies jobs; and, as the floor for any operator, makes an operator's writes with no thought and no Batch."""

import asyncio
from collections.abc import Sequence
from typing import Any

import aiohttp

from batchwarden.api import API_VERSION, FINALIZER, JOB_KIND
from batchwarden.sandbox.api_client import ApiClient, collection_path
from benchmarks.scaling.loader import AT_ONCE, connect

TASK = {"image": "us-docker.pkg.dev/acme/tools/bwa:0.7.18", "cpu": 4, "memory": "8Gi"}
SPEC = {
    "machines": [{"types": ["n2-*"], "provisioning": "Spot"}, {"types": ["n2-*"]}],
    "retry": {"backoff": {"initial": "0s"}},
}


def manifest(name: str) -> dict[str, Any]:
    spec = SPEC | {"task": TASK | {"args": ["align", name]}}
    return {"apiVersion": API_VERSION, "kind": JOB_KIND, "metadata": {"name": name}, "spec": spec}


def event(job: dict[str, Any], status: dict[str, Any]) -> dict[str, Any]:
    regarding = {key: job["metadata"][key] for key in ("namespace", "name", "uid")}
    return {
        "metadata": {"generateName": f"{regarding['name']}-"},
        "regarding": {"apiVersion": API_VERSION, "kind": JOB_KIND} | regarding,
        "type": "Normal",
        "reason": status["reason"],
        "action": "Reconcile",
        "note": status["message"],
        "eventTime": "2026-01-01T00:00:00.000000Z",
        "reportingController": "bare",
        "reportingInstance": "bare",
    }


async def apply_jobs(api: ApiClient, count: int, statuses: Sequence[dict[str, Any]] = (), events: int = 0) -> None:
    """With `statuses`, each job is also given its finalizer and then those, and its share of the `events`."""
    url, numbers = collection_path(JOB_KIND), iter(range(count))
    patches = [("", "/metadata/finalizers", [FINALIZER])] if statuses else []
    patches += [("/status", "/status", status) for status in statuses]

    events_url = "/apis/events.k8s.io/v1/namespaces/default/events"

    async def work(session: aiohttp.ClientSession) -> None:
        for number in numbers:
            name = f"job-{number}"
            job = await (await session.post(url, json=manifest(name))).json()
            for subresource, path, value in patches:
                guard = {
                    "op": "replace",
                    "path": "/metadata/resourceVersion",
                    "value": job["metadata"]["resourceVersion"],
                }
                reply = await session.patch(
                    f"{url}/{name}{subresource}?fieldManager=bare",
                    json=[guard, {"op": "add", "path": path, "value": value}],
                    headers={"Content-Type": "application/json-patch+json"},
                )
                job = await reply.json()
            for _ in range((number + 1) * events // count - number * events // count):
                await (await session.post(events_url, json=event(job, statuses[-1]))).read()

    async with connect(api) as session:
        await asyncio.gather(*(work(session) for _ in range(AT_ONCE)))
