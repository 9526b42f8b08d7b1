"""Lists, through the official client, under each answer to what Google doesn't document."""

from contextlib import asynccontextmanager
from functools import partial
from itertools import product

import grpc
import pytest
from google.cloud import batch_v1

from batchwarden.controller import utc_now
from batchwarden.emulator.server import Emulator
from batchwarden.emulator.world import World
from batchwarden.gcp.batch import BatchGateway
from batchwarden.gcp.connection import connect_to_emulator
from batchwarden.gcp.lists import everywhere
from batchwarden.gcp.pages import MAX_REPLY_BYTES
from batchwarden.policy.labels import CLASS_LABEL, CLUSTER_LABEL, INSTALLATION_LABEL, WORK_LABEL
from batchwarden.policy.unclaimed import request_of_batch_job
from tests.emulator.support import job, request

REGIONS = ("europe-west4", "us-central1")
OURS = {INSTALLATION_LABEL: "test", CLUSTER_LABEL: "earlier", WORK_LABEL: "w"}


@asynccontextmanager
async def batch_with(jobs_in_a_region, **world):
    world["regions"] = {region: {} for region in REGIONS}
    world["timing"] = {"boot": "never", "cancel": "never", "earlyCancel": 0}
    with Emulator(World.model_validate(world)) as emulator:
        for region, n in product(REGIONS, range(jobs_in_a_region)):
            parent = f"projects/demo/locations/{region}"
            emulator.cloud.create_job(request("CreateJob", parent=parent, job_id=f"j{n}", job=job(labels=OURS)))
        gateway = BatchGateway(partial(connect_to_emulator, emulator.address), utc_now)
        yield emulator, gateway
        await gateway.close()


@pytest.mark.parametrize(
    ("world", "calls"),
    [
        ({}, 1),
        ({"largePages": "Cut"}, 3),
        ({"largePages": "Refused"}, 3),
        ({"filterRefusesAllLocations": True}, 3),
        ({"strict": True}, 5),
    ],
)
async def test_a_list_is_whole_and_no_refusal_is_met_twice(world, calls):
    async with batch_with(101, **world) as (emulator, gateway):
        emulator.cloud.cancel_job(batch_v1.CancelJobRequest.pb()(name=emulator.cloud.jobs()[0].name))
        names = sorted(each.name for each in emulator.cloud.jobs())
        assert sorted(each.name for each in await gateway.list_unfinished(everywhere("demo"), "test")) == names

        emulator.clear_calls()
        live = await gateway.list_other_clusters_live_jobs("demo", "test", "this", None)
        assert sorted(record.name for record in live.listed) == names
        assert [call.code for call in emulator.calls] == [grpc.StatusCode.OK] * calls
        assert (await gateway.list_other_clusters_work("demo", "test", "this", None, None)).work == {"w"}


async def test_a_refusal_for_another_cause_slows_no_later_list():
    async with batch_with(101) as (emulator, gateway):
        assert (await gateway.list_unfinished("projects/demo/locations/nowhere1", "test")).code == "INVALID_ARGUMENT"
        emulator.clear_calls()
        assert len(await gateway.list_unfinished(everywhere("demo"), "test")) == 202
        assert len(emulator.calls) == 1


@pytest.mark.parametrize(
    ("code", "where", "silent", "is_failure"),
    [
        ("UNAVAILABLE", REGIONS[:1], REGIONS[:1], False),
        ("PERMISSION_DENIED", REGIONS[:1], REGIONS[:1], False),
        ("PERMISSION_DENIED", REGIONS, (), True),
        ("RESOURCE_EXHAUSTED", REGIONS[:1], (), True),
    ],
)
async def test_a_region_that_fails_is_never_taken_to_be_empty(code, where, silent, is_failure):
    async with batch_with(1, strict=True) as (emulator, gateway):
        emulator.inject("ListJobs", grpc.StatusCode[code], times=None, when=lambda asked: asked.parent.endswith(where))
        live = await gateway.list_other_clusters_live_jobs("demo", "test", "this", None)
        assert (live.unreachable, live.failure and live.failure.code) == (silent, code if is_failure else None)
        assert len(live.listed) == len(silent)


async def test_large_jobs_are_listed_whole_in_pages_of_bounded_size_that_are_remembered():
    async with batch_with(0) as (emulator, gateway):
        parent, large = f"projects/demo/locations/{REGIONS[0]}", job(labels=OURS)
        for number in range(18):
            asked = request("CreateJob", parent=parent, job_id=f"j{number}", job=large)
            asked.job.task_groups[0].task_spec.environment.variables["DATA"] = "x" * 950_000
            emulator.cloud.create_job(asked)
        await gateway.list_unfinished(parent, "test")
        emulator.clear_calls()
        reports = await gateway.list_unfinished(parent, "test")
        assert sorted(report.name for report in reports) == sorted(each.name for each in emulator.cloud.jobs())
        assert all(report.labels == OURS for report in reports)
        assert len(emulator.calls) == 2
        assert emulator.calls[0].request.page_size * 950_000 < MAX_REPLY_BYTES


@pytest.mark.parametrize("count", [20, 2000])
async def test_a_listed_array_holds_only_the_vms_that_it_can_use_at_once(count):
    """A large one is listed without its indexes."""
    async with batch_with(0) as (emulator, gateway):
        parent, array = f"projects/demo/locations/{REGIONS[0]}", job(labels=OURS | {CLASS_LABEL: "ml"})
        asked = request("CreateJob", parent=parent, job_id="array", job=array)
        del asked.job.allocation_policy.instances[:]
        asked.job.allocation_policy.instances.add().policy.machine_type = "n2-standard-4"
        group = asked.job.task_groups[0]
        group.task_count, group.parallelism, group.task_count_per_node = count, 6, 2
        for index in range(count):
            group.task_environments.add().variables["TASK_INDEX"] = str(index)
        emulator.cloud.create_job(asked)
        (listed,) = (await gateway.list_live_attempts("demo", "test", "ml", None, lambda name: True)).items
        assert request_of_batch_job(listed, ()).cpus == 12
