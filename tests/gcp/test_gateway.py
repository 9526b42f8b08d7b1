"""The gateway, through the official client, against the emulator."""

from functools import partial

import grpc
import pytest
from google.auth.exceptions import DefaultCredentialsError
from google.cloud import batch_v1
from google.oauth2.credentials import Credentials

from batchwarden.api.job_class import BatchJobClassSpec
from batchwarden.controller import utc_now
from batchwarden.emulator.server import Emulator
from batchwarden.emulator.world import World
from batchwarden.gcp.apis import Apis
from batchwarden.gcp.batch import BatchGateway
from batchwarden.gcp.connection import Endpoints, connect_to_emulator, connect_to_google, endpoints_in
from batchwarden.gcp.requests import create_request
from batchwarden.gcp.rest import NoRestApi
from batchwarden.gcp.tokens import Tokens
from batchwarden.policy.actions import CancelJob, GetJob
from batchwarden.policy.decide import decide
from batchwarden.policy.diagnosis.observation import FailureKind, Observation, Source
from batchwarden.policy.job import read_job
from batchwarden.policy.snapshot import Snapshot
from tests.support.manifests import class_spec, field_cases, job_spec

PARENT = "projects/acme-ml/locations/us-central1"


def owner_and_create(name="job", installation="test"):
    body = {"metadata": {"namespace": "ml", "name": name, "uid": "u", "generation": 1}, "spec": job_spec()}
    owner = read_job(body, installation, {"main": BatchJobClassSpec.model_validate(class_spec())})
    absent = Observation(decide(owner, Snapshot(), None, utc_now()).action.job, utc_now(), Source.GET)
    return owner, decide(owner, Snapshot(), absent, utc_now()).action


def submit(emulator, name="job", installation="test"):
    owner, create = owner_and_create(name, installation)
    request = create_request(owner, create.attempt, create.settings)
    return emulator.cloud.create_job(batch_v1.CreateJobRequest.pb(request)).name


@pytest.fixture
def emulator():
    with Emulator(World.model_validate({"timing": {"boot": "never", "cancel": "0s"}})) as server:
        yield server


@pytest.fixture
async def gateway(emulator):
    gateway = BatchGateway(partial(connect_to_emulator, emulator.address), utc_now)
    yield gateway
    await gateway.close()


@pytest.mark.parametrize("case", field_cases("api-errors.json"), ids=lambda case: case["id"])
async def test_errors_from_the_field(emulator, gateway, case):
    owner, create = owner_and_create()
    name, rpc = create.attempt.job, case["rpc"]
    if rpc != "CreateJob" or case["expect"] == "adopt":
        submit(emulator)
    # The operator lists tasks where others get one, and cancels where others delete.
    methods = {"GetTask": ["ListTasks"], "DeleteJob": ["CancelJob", "GetJob"]}.get(rpc, [rpc])
    faults = [emulator.inject(method, grpc.StatusCode[case["grpcCode"]], case["message"]) for method in methods]

    if rpc == "ListJobs":
        job, failure = None, await gateway.list_unfinished(PARENT, "test")
    else:
        seen = await gateway.perform({"CreateJob": create, "GetJob": GetJob(name)}.get(rpc, CancelJob(name)), owner)
        job, failure = seen.job, seen.failure

    assert all(fault.hits == 1 for fault in faults)
    if case["expect"] == "adopt" or rpc == "GetTask":
        assert (job.name, failure) == (name, None)
    elif case["expect"] == "gone":
        assert (job, failure) == (None, None)
    else:
        kinds = {"retry": FailureKind.TRANSIENT, "report-and-retry": FailureKind.DENIED, "fail": FailureKind.REJECTED}
        assert (failure.kind, failure.message) == (kinds[case["expect"]], case["message"])


async def test_a_list_pages_through_our_unfinished_jobs_and_no_others(emulator, gateway):
    finished, *ours = (submit(emulator, f"job-{n}") for n in range(502))
    submit(emulator, installation="another")
    emulator.cloud.cancel_job(batch_v1.CancelJobRequest.pb()(name=finished))
    assert [job.name for job in await gateway.list_unfinished(PARENT, "test")] == ours
    assert [call.method for call in emulator.calls] == ["ListJobs"] * 2


async def test_missing_credentials_are_a_denial_that_can_be_mended_without_a_restart(emulator):
    troubles = [DefaultCredentialsError("Your default credentials were not found.")]

    async def connect():
        if troubles:
            raise troubles.pop()
        return await connect_to_emulator(emulator.address)

    gateway = BatchGateway(connect, utc_now)
    failure = await gateway.list_unfinished(PARENT, "test")
    assert (failure.kind, failure.message) == (FailureKind.UNAUTHENTICATED, "Your default credentials were not found.")
    assert await gateway.list_unfinished(PARENT, "test") == []
    await gateway.close()


async def test_a_token_that_cannot_be_refreshed_is_a_denial(emulator):
    connect = partial(connect_to_emulator, emulator.address)
    tokens = Tokens(Apis(f"http://{emulator.api_address}", lambda: Credentials(token=None), is_emulator=True))
    gateway = BatchGateway(connect, utc_now, endpoints=Endpoints(connect, NoRestApi(), "", tokens))
    assert (await gateway.list_unfinished(PARENT, "test")).kind is FailureKind.UNAUTHENTICATED
    await gateway.close()


def test_google_cloud_is_the_default():
    assert endpoints_in({}).connect_to_batch is connect_to_google
