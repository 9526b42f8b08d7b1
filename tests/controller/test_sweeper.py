"""The sweep, with the official client on the emulator. tests/e2e/test_rebuilds.py has it in the real operator."""

from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import pytest
from google.cloud import batch_v1

from batchwarden.api import JOB_KIND
from batchwarden.api.job_class import BatchJobClassSpec
from batchwarden.controller import utc_now
from batchwarden.controller.abandoned import AbandonedJobs
from batchwarden.controller.cluster_id import ClusterId
from batchwarden.controller.jobs import JobCache
from batchwarden.controller.sweeper import Sweeper
from batchwarden.emulator.server import Emulator
from batchwarden.emulator.world import World
from batchwarden.gcp.batch import BatchGateway
from batchwarden.gcp.connection import connect_to_emulator
from batchwarden.gcp.requests import create_request
from batchwarden.kube.errors import ClusterError
from batchwarden.policy.decide import decide
from batchwarden.policy.diagnosis.observation import Observation, Source
from batchwarden.policy.job import read_job
from batchwarden.policy.snapshot import Snapshot
from tests.simulation.api_server import ApiServer, MemoryCluster
from tests.support.manifests import class_spec, job_spec, manifest

CLASSES = {"main": BatchJobClassSpec.model_validate(class_spec())}


@pytest.fixture
async def rig():
    """The job cache stays empty, as if it lagged behind the API server."""

    async def send(method, subject, effect):
        return effect()

    def read(body, cluster=None):
        return read_job(body, "test", CLASSES, cluster or cluster_id.value)

    def start(name, cluster=None):
        body = api.apply(manifest(JOB_KIND, name, job_spec(), namespace="ml"))
        job, now = read(body, cluster), utc_now()
        absent = Observation(decide(job, Snapshot(), None, now).action.job, now, Source.GET)
        decision = decide(job, Snapshot(), absent, now)
        create = decision.action
        request = create_request(replace(job, status=decision.status), create.attempt, create.settings)
        emulator.cloud.create_job(batch_v1.CreateJobRequest.pb(request))
        return body

    async def sweep():
        assert await sweeper.sweep("acme-ml", None)
        await abandoned.cancel_all()
        cancels = (call.request.name for call in emulator.calls if call.method == "CancelJob")
        return [name.rpartition("/")[2].partition("-")[0] for name in cancels]

    api = ApiServer(lambda: utc_now().timestamp())
    cluster = MemoryCluster(api, send)
    cluster_id = ClusterId(cluster, on_change=lambda: None)
    await cluster_id.confirm()
    with Emulator(World.model_validate({"timing": {"boot": "never"}})) as emulator:
        gateway = BatchGateway(partial(connect_to_emulator, emulator.address), utc_now)
        abandoned = AbandonedJobs(gateway, cluster, cluster_id, read)
        sweeper = Sweeper(gateway, "test", cluster_id, (), JobCache(), lambda: CLASSES, abandoned)
        yield SimpleNamespace(api=api, emulator=emulator, sweeper=sweeper, start=start, sweep=sweep)
        await gateway.close()


async def test_a_job_is_cancelled_once_and_only_if_the_api_server_has_no_object_for_it(rig):
    rig.start("claimed")
    rig.api.delete(rig.start("lost"))
    assert (await rig.sweep(), await rig.sweep(), rig.sweeper.count) == (["lost"], ["lost"], 0)


async def test_a_new_object_of_the_same_name_does_not_keep_the_old_ones_job_alive(rig):
    rig.api.delete(rig.start("job"))
    rig.api.apply(manifest(JOB_KIND, "job", job_spec(), namespace="ml"))
    assert await rig.sweep() == ["job"]


async def test_another_clusters_job_is_counted_and_reported_once(rig, caplog):
    rig.api.delete(rig.start("stranger", cluster="earlier"))
    assert (await rig.sweep(), await rig.sweep(), rig.sweeper.count) == ([], [], 1)
    assert [record.getMessage().split()[0] for record in caplog.records] == [rig.emulator.cloud.jobs()[0].name]


async def test_nothing_is_cancelled_if_the_objects_went_with_their_cluster(rig):
    rig.api.delete(rig.start("job"))
    rig.api.name = "rebuilt"
    with pytest.raises(ClusterError, match="rebuilt"):
        await rig.sweep()
    assert "CancelJob" not in {call.method for call in rig.emulator.calls}
