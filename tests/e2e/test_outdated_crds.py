import asyncio
import copy

import pytest

from batchwarden.api.crd import RESOURCES
from batchwarden.controller import StartupError
from batchwarden.controller.preconditions import check_cluster
from batchwarden.kube.schemas import Schemas, shortcomings


def status_fields(schema):
    return schema["properties"]["status"]["properties"]


@pytest.fixture
async def serve(box, monkeypatch):
    """Installs the BatchJob CRD with its status fields edited, and returns once that schema is published."""
    monkeypatch.setenv("KUBECONFIG", str(box.control_plane.kubeconfig))

    async def install(edit):
        crd = copy.deepcopy(RESOURCES[0].definition())
        fields = status_fields(crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"])
        edit(fields)
        box.control_plane.api.apply(crd)
        async with Schemas.connect() as cluster, asyncio.timeout(60):
            while status_fields((await cluster.served())["BatchJob"]).keys() != fields.keys():  # noqa: ASYNC110
                await asyncio.sleep(0.05)

    yield install
    await install(lambda fields: None)


def older(fields):
    del fields["retryTime"], fields["attempts"]["items"]["properties"]["uid"]
    fields["phase"]["enum"].remove("Stopping")


def newer(fields):
    fields["novelty"] = {"type": "string"}
    fields["phase"]["enum"].append("Levitating")


async def test_older_crds_are_refused_until_newer_ones_are_published(serve, caplog):
    await serve(older)
    with pytest.raises(StartupError) as refusal:
        await check_cluster((), crd_timeout=0)
    for words in (
        "the value Stopping of BatchJob.status.phase, BatchJob.status.retryTime, BatchJob.status.attempts[].uid.",
        "helm upgrade",
        "batchwarden crds | kubectl apply --server-side",
    ):
        assert words in str(refusal.value)

    starting = asyncio.create_task(check_cluster((), crd_timeout=60))
    assert not (await asyncio.wait([starting], timeout=0.3))[0]
    await serve(newer)
    await starting
    assert "may be outdated" not in caplog.text


def test_only_the_kinds_that_every_job_needs_must_be_there():
    assert shortcomings({}) == ["the kind BatchJob", "the kind BatchJobClass"]
