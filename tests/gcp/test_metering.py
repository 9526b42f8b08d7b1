import asyncio
from functools import partial

import pytest
from prometheus_client import generate_latest

from batchwarden.controller import utc_now
from batchwarden.controller.leadership import Leadership
from batchwarden.emulator.server import Emulator
from batchwarden.emulator.world import World
from batchwarden.gcp.apis import emulated_apis
from batchwarden.gcp.batch import BatchGateway
from batchwarden.gcp.connection import connect_to_emulator
from batchwarden.gcp.http import RestError
from batchwarden.gcp.rest import HttpRestApi
from batchwarden.policy.actions import CancelJob, GetJob
from tests.gcp.test_gateway import PARENT, owner_and_create, submit
from tests.support.monitoring import Scrape


@pytest.fixture
def emulator():
    with Emulator(World.model_validate({"timing": {"boot": "never"}})) as server:
        yield server


def counts():
    found = Scrape(generate_latest().decode())
    samples = found.series("api_calls_total") + found.series("api_errors_total")
    return {tuple(sample.labels.get(key) for key in ("api", "method", "code")): sample.value for sample in samples}


def growth_since(before):
    return {key: value - before.get(key, 0) for key, value in counts().items() if value != before.get(key, 0)}


async def test_every_page_is_a_call_and_only_a_surprise_is_an_error(emulator):
    gateway, before = BatchGateway(partial(connect_to_emulator, emulator.address), utc_now), counts()
    owner, create = owner_and_create()
    for number in range(500):
        submit(emulator, f"job-{number}")
    emulator.inject("CreateJob", after_effect=True)
    for action in (GetJob(create.attempt.job), create, create):
        await gateway.perform(action, owner)
    await gateway.list_unfinished(PARENT, "test")
    await gateway.close()
    calls = {("batch", method, None): 2 for method in ("GetJob", "CreateJob", "ListJobs")}
    assert growth_since(before) == calls | {("batch", "CreateJob", "UNAVAILABLE"): 1}


async def test_the_other_apis_are_counted_and_outlast_a_term(emulator):
    api, before = HttpRestApi(emulated_apis(emulator.api_address)), counts()
    with pytest.raises(RestError, match="404"):
        await api.get("compute", "acme-ml", "/nothing", {})
    await api.close()
    await api.get("compute", "acme-ml", "/compute/v1/projects/acme-ml", {})
    await api.close()
    assert growth_since(before) == {("compute", "GET", None): 2, ("compute", "GET", "404"): 1}


async def test_no_call_leaves_once_the_term_is_over(emulator):
    leadership = Leadership()
    gateway = BatchGateway(partial(connect_to_emulator, emulator.address), utc_now, leadership.fence)
    owner, create = owner_and_create()
    await gateway.perform(GetJob(create.attempt.job), owner)
    leadership.end()
    for action in (create, CancelJob(create.attempt.job)):
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(gateway.perform(action, owner), 0.2)
    await gateway.close()
    assert [call.method for call in emulator.calls] == ["GetJob"]
