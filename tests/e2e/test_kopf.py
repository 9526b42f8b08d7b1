"""The operator on kopf, through the trouble that kopf doesn't get over by itself. One process serves most of these."""

import asyncio
import threading
import traceback
from collections import Counter
from contextlib import asynccontextmanager, closing
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import kopf
import pytest
import yaml
from aiohttp import web

from batchwarden.controller.leadership import Leadership
from batchwarden.controller.manager import Term
from batchwarden.controller.operator import Settings
from batchwarden.gcp.connection import endpoints_in
from batchwarden.kube.cluster import Cluster
from batchwarden.kube.credentials import Credentials
from batchwarden.telemetry.health import Health
from tests.e2e.api_proxy import ApiProxy
from tests.e2e.harness import PATIENCE, Operators, Tenant, eventually
from tests.support.manifests import exits
from tests.support.monitoring import scrape

LEASE = "/apis/coordination.k8s.io/v1/namespaces/default/leases/batchwarden-sandbox"


class ProxiedOperators(Operators):
    """Impersonates a user, and has no way to the API server but the proxy: the server's own port takes only TLS."""

    def __init__(self, box, proxy):
        super().__init__(box)
        self.proxy, self.token_file, self.kubeconfig = proxy, box.folder / "proxied-token", box.folder / "proxied"
        self.issue_token("first")
        config = yaml.safe_load(box.control_plane.kubeconfig.read_text())
        server = f"http://127.0.0.1:{box.control_plane.api.port}"
        config["clusters"][0]["cluster"] = {"server": server, "proxy-url": proxy.url}
        config["users"][0]["user"] = {"tokenFile": str(self.token_file), "as": "ada", "as-groups": ["system:masters"]}
        self.kubeconfig.write_text(yaml.safe_dump(config))

    def issue_token(self, token):
        self.proxy.tokens.add(token)
        self.token_file.write_text(token)

    def start(self):
        return super().start(kubeconfig=self.kubeconfig)


@pytest.fixture(scope="module")
def proxy(box):
    with closing(ApiProxy(box.control_plane.api)) as proxy:
        yield proxy


@pytest.fixture(scope="module")
def proxied(box, operators, proxy):
    operators.kill()
    proxied = ProxiedOperators(box, proxy)
    yield proxied
    proxied.kill()


@pytest.fixture
def tenant(box, proxied, proxy):
    operator = proxied.start()
    start = len(operator.output())
    tenant = Tenant(box, proxied)
    tenant.log = lambda: operator.output()[start:]
    yield tenant
    proxy.intercept = None
    tenant.close()
    assert "Traceback" not in tenant.log()


def run_a_job(tenant, name="job"):
    tenant.apply(name)
    tenant.wait(name, phase="Succeeded")


def test_kopf_uses_the_proxy_and_the_impersonated_user_and_writes_nothing(tenant, proxy):
    run_a_job(tenant)
    eventually(lambda: "finalizers" not in tenant.get()["metadata"])
    watched = {seen.url.name for seen in proxy.seen if "watch" in seen.url.query}
    assert watched == {"batchjobs", "batchjobclasses", "cronbatchjobs"}
    assert {seen.headers.get("Impersonate-User") for seen in proxy.seen} == {"ada"}
    assert {seen.url.query.get("fieldManager") for seen in proxy.seen if seen.method == "PATCH"} == {"batchwarden"}
    assert "kopf" not in str(tenant.recorder.versions).lower()
    expected = (f" INFO {tenant.name}/job: ", " INFO BatchJobClass/")
    assert [line for line in tenant.log().splitlines() if not any(words in line for words in expected)] == []


def test_a_deletion_that_is_missed_during_a_410_frees_the_jobs_place(tenant, proxy):
    tenant.set_class(limits={"activeJobs": 1})
    tenant.set_world(jobs=[exits(0, after="never", id="holder-*")])
    tenant.apply("holder")
    running = tenant.wait("holder", phase="Running")
    tenant.apply("queued")
    tenant.apply("replaced", suspend=True)
    tenant.wait("queued", reason="ClassLimitReached")
    tenant.wait("replaced", phase="Suspended")
    is_held, may_go_on = threading.Event(), threading.Event()

    async def resume_from_too_long_ago(seen):
        if seen.watches("batchjobs") and not is_held.is_set():
            is_held.set()
            await asyncio.to_thread(may_go_on.wait, PATIENCE)
            seen.url = seen.url.update_query(resourceVersion="1")

    proxy.intercept = resume_from_too_long_ago
    eventually(lambda: proxy.end_watches("batchjobs"))
    assert is_held.wait(PATIENCE)
    tenant.patch({"metadata": {"finalizers": None}}, "holder")
    for name in ("holder", "replaced"):
        tenant.delete(name)
    tenant.apply("replaced")
    may_go_on.set()

    for name in ("queued", "replaced"):
        tenant.wait(name, phase="Succeeded")
    assert scrape(tenant.operators.process).sum("jobs") == 2
    assert "kopf stopped" not in tenant.log()
    eventually(lambda: all(record.ended_at for record in tenant.batch_jobs()))
    assert [call.request.name for call in tenant.calls("CancelJob")] == [running["attempts"][0]["job"]]


def test_a_throttled_watch_waits_as_long_as_it_is_told(tenant, proxy):
    tries = []

    async def throttle_once(seen):
        if seen.watches("batchjobs"):
            tries.append(seen.at)
            if len(tries) == 1:
                return web.Response(status=429, headers={"Retry-After": "3"})
        return None

    proxy.intercept = throttle_once
    eventually(lambda: proxy.end_watches("batchjobs"))
    run_a_job(tenant)
    assert tries[1] - tries[0] >= 3
    assert "the watch of batchjobs failed, and will be tried again: 429" in tenant.log()


def test_kopf_outlasts_a_token_that_expires_before_it_is_replaced(tenant, proxied, proxy):
    def has_logged_in_again():
        """A watch is tried twice with each session."""
        refused = Counter(seen.url.path for seen in proxy.seen if "watch" in seen.url.query and seen.status == 401)
        return any(count > 2 for count in refused.values())

    eventually(lambda: len(proxy.open_watches) == 3)
    proxy.tokens.clear()
    try:
        proxy.end_watches("batchjobs")
        eventually(has_logged_in_again, tenant.log)
    finally:
        proxied.issue_token("second")
    run_a_job(tenant)
    assert "kopf stopped" not in tenant.log()


def test_the_lease_is_lost_and_regained(tenant, proxy):
    def give_the_lease_to(holder):
        spec = {"holderIdentity": holder, "leaseDurationSeconds": 3600}
        tenant.api.request("PATCH", LEASE, {"spec": spec}, "application/merge-patch+json")

    tenant.set_world(jobs=[exits(0, after="never", id="before-*")])
    tenant.apply("before")
    running = tenant.wait("before", phase="Running")
    give_the_lease_to("another")
    try:
        eventually(lambda: "no longer leading" in tenant.log() and not proxy.open_watches)
        earlier = len(proxy.seen)
        tenant.cloud.finish_task(running["attempts"][0]["job"])
        tenant.apply("meanwhile")
        eventually(lambda: sum(seen.url.path == LEASE for seen in proxy.seen[earlier:]) >= 2)
        assert [tenant.get(name)["status"]["reason"] for name in ("before", "meanwhile")] == ["Running", "NotObserved"]
    finally:
        give_the_lease_to("")
    for name in ("before", "meanwhile"):
        tenant.wait(name, phase="Succeeded")
    assert len(tenant.batch_jobs()) == 2


def test_after_a_watch_error_jobs_go_on_and_sigterm_still_works(tenant, proxied, proxy):
    create = tenant.pause("CreateJob", after_effect=True)
    tenant.apply()
    assert create.reached.wait(PATIENCE)
    eventually(lambda: proxy.end_watches("batchjobclasses", error_code=500))
    eventually(lambda: "kopf stopped, and will be started again" in tenant.log())
    create.release()
    tenant.wait(phase="Succeeded")
    assert (len(tenant.batch_jobs()), "etcdserver: no leader" in tenant.log()) == (1, True)

    assert proxied.process.terminate() == 0
    assert "released the Lease" in tenant.log().splitlines()[-1]
    proxied.kill()


@asynccontextmanager
async def leading_in_this_process(endpoints):
    credentials, over = Credentials(), asyncio.Event()
    settings = Settings("sandbox", timedelta(milliseconds=100))
    async with Cluster.connect(credentials=credentials) as cluster, asyncio.TaskGroup() as group:
        group.create_task(
            Term(settings, endpoints, credentials, cluster, Leadership(), Health(), lambda: None).run(over)
        )
        yield
        over.set()


async def test_a_kind_that_discovery_lacks_at_first_is_found_and_a_kopf_handler_creates_its_job(
    box, proxied, proxy, monkeypatch, caplog
):
    proxied.kill()
    monkeypatch.setenv("KUBECONFIG", str(proxied.kubeconfig))
    monkeypatch.setattr("batchwarden.controller.manager._DISCOVERY_SECONDS", 1)
    tenant, stacks = Tenant(box, proxied), []
    endpoints = endpoints_in({"BATCH_EMULATOR_HOST": box.emulator.address})

    class Client:
        """Notes who calls CreateJob."""

        def __init__(self, real):
            self._real = real

        def __getattr__(self, name):
            if name == "create_job":
                stacks.append(traceback.extract_stack())
            return getattr(self._real, name)

    async def connect():
        return Client(await endpoints.connect_to_batch())

    async def hide_our_group_once(seen):
        if seen.url.path != "/apis":
            return None
        proxy.intercept = None
        monkeypatch.setattr("batchwarden.controller.manager._DISCOVERY_SECONDS", PATIENCE)
        return web.json_response({"groups": []})

    proxy.intercept = hide_our_group_once
    async with leading_in_this_process(replace(endpoints, connect_to_batch=connect)):
        await asyncio.to_thread(run_a_job, tenant)
        tenant.delete()
        await asyncio.to_thread(eventually, lambda: not tenant.exists())
    tenant.delete_class()
    tenant.recorder.close()

    assert "kopf has not found batchjobclasses, batchjobs, cronbatchjobs" in caplog.text
    (stack,) = stacks
    handler = [frame.name for frame in stack].index("on_job_event")
    assert Path(stack[handler - 1].filename).is_relative_to(Path(kopf.__file__).parent)
    assert asyncio.all_tasks() == {asyncio.current_task()}, "kopf left tasks behind"
