"""What CreateJob fills in and what it refuses."""

import re

import pytest

from tests.emulator.support import Sim, job, refused, region

NETWORK = "projects/demo/global/networks/net"
SUBNET = "projects/demo/regions/us-central1/subnetworks/sub"


def needs(cpu_milli, memory_mib):
    return {"compute_resource": {"cpu_milli": cpu_milli, "memory_mib": memory_mib}}


def within(*locations):
    return job(allocation={"location": {"allowed_locations": locations}})


def nics(*interfaces):
    return job(allocation={"network": {"network_interfaces": interfaces}})


def gpus(kind, count=1):
    return {"accelerators": [{"type_": kind, "count": count}]}


def test_the_server_fills_in_its_fields():
    created = Sim(regions=region(zones=["a", "f"])).create(body=job(name="ignored", uid="ignored"))
    group = created.task_groups[0]
    assert created.name == "projects/demo/locations/us-central1/jobs/j"
    assert created.uid.startswith("j-")
    assert re.fullmatch(r"projects/\d{12}/locations/us-central1/jobs/j/taskGroups/group0", group.name)
    assert (group.task_count, group.parallelism, group.task_spec.compute_resource.memory_mib) == (1, 1, 2000)
    assert created.allocation_policy.location.allowed_locations == [
        "regions/us-central1",
        "zones/us-central1-a",
        "zones/us-central1-f",
    ]


def test_an_empty_id_is_generated():
    sim = Sim()
    assert sim.create("").name != sim.create("").name


def test_task_environments_set_the_task_count():
    body = job(group={"task_count": 9, "task_environments": [{"variables": {"I": "0"}}, {}]})
    assert Sim().create(body=body).task_groups[0].task_count == 2


@pytest.mark.parametrize(
    ("body", "machine"),
    [
        (job(), "e2-highcpu-2"),
        (job(spec=needs(3000, 20_000)), "e2-highmem-4"),
        (job(group={"task_count": 4, "task_count_per_node": 4}), "e2-highcpu-8"),
        (job(spec=needs(64_000, 2000)), "n2-highcpu-64"),
        (job(policy=gpus("nvidia-tesla-t4")), "n1-standard-2"),
        (job(policy=gpus("nvidia-l4", 2)), "g2-standard-24"),
        (job("c3-standard-4-lssd", spec=needs(4000, 16_384)), "c3-standard-4-lssd"),
    ],
)
def test_the_machine_in_use_is_reported(body, machine):
    sim = Sim()
    sim.create(body=body)
    assert sim.at(5).get().status.task_groups["group0"].instances[0].machine_type == machine


@pytest.mark.parametrize(
    "body",
    [
        job(labels={"équipe": "", "a" * 63: "0_-"}),
        nics({"network": NETWORK, "subnetwork": SUBNET, "no_external_ip_address": True}),
        job(policy={"provisioning_model": "SPOT", "reservation": "NO_RESERVATION"}),
        job(group={"task_count": 100_000}),
    ],
)
def test_accepted_jobs(body):
    sim = Sim()
    sim.create(body=body)
    assert sim.state() == "QUEUED"


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        ({}, "exactly one task group"),
        (job(spec={"runnables": []}), "at least one runnable"),
        (job(spec={"runnables": [{"container": {}}]}), "needs an image"),
        (job(spec=needs(-1, 1)), "must not be negative"),
        (job(spec=needs(999_000, 1)), "no machine type can satisfy"),
        (
            job("e2-standard-4", spec=needs(64_000, 1_048_576)),
            'machine_type field is invalid. machine_type "e2-standard-4" cannot satisfy compute_resource '
            "cpu_milli:64000 memory_mib:1048576.",
        ),
        (job("e2-standard-4", spec=needs(1000, 16_385)), "cannot satisfy"),
        (job("custom-2-2048", policy=gpus("made-up")), "type made-up is not supported for Batch now"),
        (job("n2-standard-2", policy=gpus("nvidia-tesla-t4")), "not compatible with accelerators"),
        (job("n1-standard-64", policy=gpus("nvidia-tesla-t4")), "not compatible with accelerators"),
        (job(labels={"Team": "x"}), 'key "Team"'),
        (job(labels={"1st": "x"}), 'key "1st"'),
        (job(labels={"team": "a.b"}), 'value "a.b"'),
        (job(labels={"team": "x" * 64}), "at most 63"),
        (job(labels={"goog-x": "x"}), "reserved"),
        (job(allocation={"labels": {"batch-node": ""}}), "reserved"),
        (job(labels={f"k{n}": "" for n in range(64)}), "at most 63 labels"),
        (job(allocation={"labels": {f"k{n}": "" for n in range(62)}}), "at most 61 labels"),
        (within("us-central1"), "expected format"),
        (within("zones/us-central1-z"), "does not exist"),
        (within("regions/us-east1", "zones/us-central1-a"), "more than one regions [us-central1 us-east1]."),
        (
            within("zones/europe-west2-a"),
            "Resource region: us-central1, allowed locations: zones/europe-west2-a",
        ),
        (nics({"network": NETWORK + "/"}), "expected format: global/networks/([a-z]([-a-z0-9]*[a-z0-9])?)$"),
        (nics({"network": "net"}), "network field is invalid"),
        (nics({"subnetwork": "sub"}), "subnetwork field is invalid"),
        (nics({"network": NETWORK}), "have to be specified together"),
        (nics({"subnetwork": SUBNET}), "have to be specified together"),
        (nics({"no_external_ip_address": True}), "both network and subnetwork have to be specified"),
        (nics(*[{"network": NETWORK, "subnetwork": SUBNET}] * 2), "Networks must be distinct"),
        (job(group={"scheduling_policy": "IN_ORDER", "parallelism": 2}), "IN_ORDER"),
        (job(spec={"lifecycle_policies": [{}, {}]}), "only one policy"),
        (job(spec={"lifecycle_policies": [{"action": "RETRY_TASK"}]}), "at least one exit code"),
        (job(spec={"environment": {"secret_variables": {"A": "name"}}}), "secret_variables"),
        (job(spec={"volumes": [{"device_name": "d", "mount_path": "/mnt/disks/d"}]}), "no attached disk"),
        (job(spot=True, policy={"reservation": "mine"}), "cannot consume a reservation"),
        (job(policy={"provisioning_model": "FLEX_START"}), "NO_RESERVATION"),
        (job(logs_policy={"destination": "PATH"}), "logs_path"),
    ],
)
def test_invalid_jobs(body, complaint):
    sim = Sim()
    with refused("INVALID_ARGUMENT", complaint):
        sim.create(body=body)
    assert sim.cloud.history() == []


@pytest.mark.parametrize(
    "body",
    [
        job(spec={"max_retry_count": 11}),
        job(priority=100),
        job(group={"task_count": 100_001}),
        job(group={"parallelism": 5001}),
        job(group={"task_count_per_node": 21}),
    ],
)
def test_numbers_out_of_range(body):
    with refused("OUT_OF_RANGE", "is not in between 0 and"):
        Sim().create(body=body)


@pytest.mark.parametrize(
    "fields",
    [
        *({"job_id": job_id} for job_id in ("Upper", "1st", "ends-", "a_b", "a" * 64, "a\n")),
        {"request_id": "not-a-uuid"},
        {"request_id": "00000000-0000-0000-0000-000000000000"},
        {"parent": "projects/demo/locations/-"},
        {"parent": "projects/demo/locations/us-central1-a"},
    ],
)
def test_invalid_requests(fields):
    with refused("INVALID_ARGUMENT", f"{next(iter(fields))} field is invalid"):
        Sim().create(**fields)


def test_a_world_that_lists_regions_has_no_others():
    with refused("INVALID_ARGUMENT", "us-east1"):
        Sim(regions=region()).create(parent="projects/demo/locations/us-east1")
