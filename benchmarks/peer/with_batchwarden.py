"""Runs the real reconciler and poller on virtual time, and wakes each job as the work queue would."""

import asyncio
import math
from collections import Counter
from typing import Any

from benchmarks.peer.worlds import COMMAND, CPUS, IMAGE, POLL_SECONDS, REGIONS, TASKS, Outcome, Trial
from tests.support.simulation import START, Simulation

TASK = {"image": IMAGE, "script": COMMAND, "cpu": CPUS, "memory": "6Gi"}
POLICY = {
    "machines": [{"types": ["n2-standard-*"], "provisioning": model} for model in ("Spot", "Standard")],
    "retry": {"preemptions": 2, "growMemory": {"percent": 100, "max": "32Gi"}},
    "timeouts": {"task": "2h"},
}


class _Job(Simulation):
    def __init__(self, name: str, beside: "_Job | None", calls: Counter[str], **spec: Any) -> None:
        super().__init__(regions=REGIONS, name=name, surveyed=True, beside=beside, **POLICY, **spec)
        self.due, self.is_over = START, False
        self.client.trouble = lambda method, request, done: calls.update(batch=not done)

    async def step(self) -> None:
        reconciled = await self.reconcile()
        assert not reconciled.retry, "no call fails in these worlds"
        self.due = max(reconciled.wake_at.timestamp(), self.time + 1e-3) if reconciled.wake_at else math.inf
        self.is_over = self.status.phase.is_final


async def _play(jobs: list[_Job]) -> None:
    env, next_poll = jobs[0].env, START + POLL_SECONDS
    while live := [job for job in jobs if not job.is_over]:
        env.time = min(next_poll, *(job.due for job in live))
        if env.time == next_poll:
            next_poll += POLL_SECONDS
            await env.controller.poller.poll_everywhere()
        for job in live:
            if job.is_woken or job.due <= env.time:
                await job.step()


def run(trial: Trial, as_array: bool) -> Outcome:
    calls: Counter[str] = Counter()
    jobs = [_Job("align", None, calls, task=TASK, array={"count": TASKS})] if as_array else []
    for index in range(0 if as_array else TASKS):
        task = TASK | {"env": [{"name": "SAMPLE", "value": str(index)}]}
        jobs.append(_Job(f"align-{index}", jobs[0] if jobs else None, calls, task=task))
    cloud = jobs[0].cloud
    google_api = cloud.google_api

    def counted(*arguments: Any) -> Any:
        calls.update(other=1)
        return google_api(*arguments)

    cloud.google_api = counted
    trial.set_up(cloud)
    asyncio.run(_play(jobs))
    for job in jobs:
        job.check()
    return trial.outcome(cloud, jobs[0].elapsed, calls["batch"], calls["other"])
