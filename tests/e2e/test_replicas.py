import asyncio
import json
import os
import signal
from datetime import timedelta

from batchwarden.controller.leadership import Leadership
from batchwarden.controller.manager import Term
from batchwarden.controller.operator import Settings
from batchwarden.gcp.connection import endpoints_in
from batchwarden.kube.cluster import Cluster
from batchwarden.kube.credentials import Credentials
from batchwarden.telemetry.health import Health
from tests.e2e.harness import NO_BACKOFF, PATIENCE, eventually
from tests.support.manifests import exits
from tests.support.monitoring import get, port_of, scrape


def probes(operator):
    return [get(port_of(operator), path)[0] for path in ("/healthz", "/readyz")]


def leads(operator):
    return scrape(operator).sum("leader") == 1


def writes(operator):
    found = scrape(operator)
    methods = ("CreateJob", "CancelJob", "patch batchjobs", "patch batchjobs/status")
    return [found.sum("api_calls_total", method=method) for method in methods]


def create_of(name):
    return lambda request: request.job_id.startswith(name)


def test_a_leader_that_is_killed_frozen_or_stopped_makes_no_duplicate_job(tenant):
    """One story, since each replica takes seconds to start."""
    tenant.set_world(jobs=[exits(50003, "100ms", attempt=1), exits(0, after="never", id="long-*-2")])
    flags = ("--lease-duration=4s", "--metrics-address=127.0.0.1:0", "--log-format=json")
    second = tenant.box.start_operator(*flags, poll_interval="200ms")
    try:
        eventually(lambda: probes(second) == [200, 200])
        assert not leads(second)

        reply = tenant.pause("CreateJob", create_of("killed"), after_effect=True)
        tenant.apply("killed", retry=NO_BACKOFF)
        assert reply.reached.wait(PATIENCE)
        assert (scrape(second).series("jobs"), writes(second)) == ([], [0, 0, 0, 0])
        tenant.operators.kill()
        eventually(lambda: leads(second))
        third = tenant.operators.start()
        tenant.wait("killed", phase="Succeeded", attempt=2)
        eventually(lambda: "finalizers" not in tenant.get("killed")["metadata"])

        # One job is about to be recorded, and another's CreateJob is on its way.
        look = tenant.pause("GetJob", lambda request: "/jobs/unrecorded" in request.name, after_effect=True)
        late_create = tenant.pause("CreateJob", create_of("recorded"))
        for name in ("unrecorded", "recorded"):
            tenant.apply(name, retry=NO_BACKOFF)
        assert all(gate.reached.wait(PATIENCE) for gate in (look, late_create))
        before = writes(second)
        os.kill(second.pid, signal.SIGSTOP)
        look.release()
        for name in ("unrecorded", "recorded"):
            tenant.wait(name, phase="Succeeded", attempt=2)
        os.kill(second.pid, signal.SIGCONT)
        eventually(lambda: "no longer leading" in second.output() and second.output().count("standing by") >= 2)
        assert (leads(second), scrape(second).series("jobs"), writes(second)) == (False, [], before)
        assert probes(second) == [200, 200]
        late_create.release()

        tenant.apply("long", retry=NO_BACKOFF)
        running = tenant.wait("long", phase="Running", attempt=2)
        assert third.terminate() == 0
        assert "released the Lease" in third.output().splitlines()[-1]
        eventually(lambda: scrape(second).sum("jobs") == 4)
        assert scrape(second).sum("jobs_finished_total") == 1, "the one that it finished itself"
        tenant.cloud.finish_task(running["attempts"][-1]["job"])
        tenant.wait("long", phase="Succeeded", attempt=2)
        assert (len(tenant.batch_jobs()), tenant.calls("CancelJob")) == (8, [])

        eventually(lambda: "/long: Succeeded" in second.output())
    finally:
        second.kill()
        tenant.operators.kill()
    records = [json.loads(line) for line in second.output().splitlines()]
    told = {(record.get("namespace"), record.get("name"), record.get("reason")) for record in records}
    assert {(tenant.name, "killed", "HostError"), (tenant.name, "long", "Succeeded")} <= told


class WatchedLeadership(Leadership):
    def __init__(self):
        super().__init__()
        self.late_calls = asyncio.Queue()

    async def fence(self):
        if not self.holds():
            self.late_calls.put_nowait(None)
        await super().fence()


async def test_work_that_resumes_before_it_is_cancelled_makes_no_call(tenant, monkeypatch):
    """After a real freeze the cancellation usually wins the race. Here it never comes."""
    tenant.operators.kill()
    tenant.set_world(jobs=[exits(0, after="never")])
    monkeypatch.setenv("KUBECONFIG", str(tenant.box.control_plane.kubeconfig))
    endpoints = endpoints_in({"BATCH_EMULATOR_HOST": tenant.emulator.address})
    settings, leadership, stop = Settings("sandbox", timedelta(milliseconds=100)), WatchedLeadership(), asyncio.Event()
    async with Cluster.connect(leadership.fence) as cluster, asyncio.TaskGroup() as group:
        term = Term(settings, endpoints, Credentials(), cluster, leadership, Health(), handle_signals=lambda: None)
        group.create_task(term.run(stop))
        tenant.apply("polled")
        await asyncio.to_thread(eventually, lambda: ("Normal", "Running") in tenant.events())
        look = tenant.pause("GetJob", lambda request: "/jobs/new" in request.name)
        tenant.apply("new")
        assert await asyncio.to_thread(look.reached.wait, PATIENCE)
        leadership.end()
        look.release()
        for _ in ("the poll", "the write"):
            await asyncio.wait_for(leadership.late_calls.get(), PATIENCE)
        await asyncio.to_thread(tenant.get, "new")  # time enough for a write that got through
        assert "finalizers" not in (await asyncio.to_thread(tenant.get, "new"))["metadata"]
        stop.set()
    assert len(tenant.batch_jobs()) == 1
