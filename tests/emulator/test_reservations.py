"""Reserved VMs."""

import pytest

from tests.emulator.support import DONE_AT, REGION, RUNNING_AT, Sim, job, region

MACHINE = "n2-standard-4"
POOL = {"name": "pool", "zone": "b", "machineType": MACHINE, "count": 1}


def world(cpus=4, stockouts=(), pool=POOL, **keys):
    return Sim(regions=region(quotas={"N2_CPUS": cpus}, reservations=[pool], stockouts=list(stockouts)), **keys)


def using(reservation, machine=MACHINE, **fields):
    return job(machine, policy={"reservation": reservation}, **fields)


def n2_usage(sim):
    quotas = sim.cloud.google_api(f"/compute/v1/projects/demo/regions/{REGION}", {})["quotas"]
    return next(quota["usage"] for quota in quotas if quota["metric"] == "N2_CPUS")


@pytest.mark.parametrize("reservation", ["pool", "projects/demo/reservations/pool", ""])
def test_a_reserved_vm_needs_no_more_quota_and_no_stock(reservation):
    sim = world(stockouts=[{}])
    assert n2_usage(sim) == 4
    sim.create(body=using(reservation))
    assert (sim.at(RUNNING_AT).state(), n2_usage(sim)) == ("RUNNING", 4)
    assert f"zones/{REGION}-b/" in sim.tasks()[0].status.status_events[0].description


@pytest.mark.parametrize("body", [using("NO_RESERVATION"), job(MACHINE, spot=True), job("n2-standard-2")])
def test_other_jobs_find_its_quota_taken(body):
    sim = world()
    sim.create(body=body)
    assert "Quota 'N2_CPUS' exceeded" in sim.at(RUNNING_AT).notices()[0]


@pytest.mark.parametrize(("reservation", "notice"), [("pool", "does not have available resources"), ("", "N2_CPUS")])
def test_a_full_reservation_passes_to_the_next_job(reservation, notice):
    sim = world()
    sim.create("first", using("pool"))
    sim.create(body=using(reservation))
    assert notice in sim.at(RUNNING_AT).notices()[0]
    assert sim.at(DONE_AT + 90).states() == ["SUCCEEDED", "RUNNING"]


def test_only_a_job_that_names_none_spills_over_into_quota():
    sim = world(cpus=100)
    for job_id, reservation in (("a", "pool"), ("b", "pool"), ("c", "")):
        sim.create(job_id, using(reservation))
    assert (sim.at(RUNNING_AT).states(), n2_usage(sim)) == (["RUNNING", "SCHEDULED", "RUNNING"], 8)


def test_a_reserved_vm_still_waits_for_the_quota_of_its_boot_disk():
    sim = world()
    sim.cloud.set_quota(REGION, "SSD_TOTAL_GB", 30)
    sim.create("first")
    sim.create(body=using("pool"))
    assert "SSD_TOTAL_GB" in sim.at(RUNNING_AT).notices()[0]
    assert sim.at(DONE_AT + 90).state() == "RUNNING"


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        (using("other"), "do not exist"),
        (using("pool", "n2-standard-8"), "No available"),
        (using("pool", allocation={"location": {"allowed_locations": [f"zones/{REGION}-a"]}}), "No available"),
        (job(MACHINE, policy={"reservation": "pool", "disks": [{"new_disk": {"type_": "local-ssd"}}]}), "No available"),
    ],
)
def test_the_wrong_reservation_fails_at_scheduling(body, complaint):
    sim = world()
    sim.create(body=body)
    assert sim.at(40).state() == "FAILED"
    assert complaint in sim.notices()[0]


def test_attached_gpus_must_match():
    t4 = {"machineType": "n1-standard-4", "zone": f"{REGION}-b", "gpuType": "nvidia-tesla-t4", "gpus": 1}
    sim = world(pool=POOL | t4, globalQuotas={"GPUS_ALL_REGIONS": 1})
    for count in (1, 2):
        policy = {"reservation": "pool", "accelerators": [{"type_": "nvidia-tesla-t4", "count": count}]}
        sim.create(f"j{count}", job("n1-standard-4", policy=policy))
    assert sim.at(RUNNING_AT).states() == ["RUNNING", "FAILED"]


def test_the_precheck_overlooks_reservations():
    sim = world(quotaResponse="Hold")
    sim.create(body=using("pool"))
    sim.create("skips", using("pool", labels={"goog-batch-skip-quota-check": "true"}))
    assert sim.at(1000).states() == ["QUEUED", "SUCCEEDED"]
    assert "[Quota: N2_CPUS, limit: 4, usage: 4, wanted: 4.]" in sim.notices()[0]


@pytest.mark.parametrize(("consumed", "works", "fails"), [("Automatically", "", "pool"), ("ByName", "pool", "")])
def test_a_reservation_is_consumed_only_in_its_own_way(consumed, works, fails):
    sim = world(pool=POOL | {"consumed": consumed, "count": 2}, cpus=8, quotaResponse="Fail")
    sim.create("works", using(works))
    sim.create("fails", using(fails))
    assert sim.at(RUNNING_AT).states() == ["RUNNING", "FAILED"]
