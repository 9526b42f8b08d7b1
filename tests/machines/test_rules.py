"""Google's rules for machines and reservations, from a job's spec to its end in the emulator."""

import random

import pytest

from tests.support.manifests import stuck, types
from tests.support.simulation import Simulation

REGIONS = ("us-central1", "us-east4")
PATTERNS = ["*", "a*", "a3-*", "a3-highgpu-1g", "a2-ultra*", "a4-*", "g4-*", "h3-*", "c4a-*", "n4a-highmem-8", "c3*"]
GPUS = ["h100-80gb", "h100-80gb", "h200-141gb", "b200", "rtx-pro-6000", "tesla-p100"]
RESERVED = types("n2-standard-4", reservation="ours")


def random_spec(rng):
    def some(chance, **fields):
        return {name: value for name, value in fields.items() if rng.random() < chance}

    def choice():
        gpu = {"type": f"nvidia-{rng.choice(GPUS)}", "count": rng.choice([1, 1, 2, 8, 8])}
        disk = some(0.6, size=rng.choice(["10Gi", "50Gi"]), type=rng.choice(["pd-ssd", "hyperdisk-balanced"]))
        return (
            rng.choice([{"types": [rng.choice(PATTERNS)]}] * 2 + [{"gpu": gpu}])
            | some(0.5, provisioning=rng.choice(["Spot", "FlexStart"]))
            | some(0.3, bootDisk=disk)
            | some(0.1, reservation="NO_RESERVATION")
        )

    scratch = {"scratch": {"size": rng.choice(["100Gi", "2Ti"]), "localSsd": True}, "mountPath": "/scratch"}
    task = {"script": "true", "cpu": rng.choice([1, 10, 100])} | some(0.3, volumes=[scratch])
    return {"task": task, "machines": [choice(), choice()]} | some(0.2, gang={"nodes": 2, "compact": True})


@pytest.mark.parametrize(("surveyed", "seeds"), [(False, range(60)), (True, range(60, 80))])
def test_google_refuses_no_request_for_its_machine(surveyed, seeds):
    ran = 0
    for seed in seeds:
        status = Simulation(surveyed=surveyed, **random_spec(random.Random(seed))).run(poll=600)
        assert (status.reason, len(status.attempts)) in [("Succeeded", 1), ("NoMachineMatches", 0)], seed
        ran += len(status.attempts)
    assert ran > len(seeds) / 2


@pytest.mark.parametrize("surveyed", [False, True])
def test_one_h100_on_demand_is_refused_with_the_remedy_and_eight_are_no_a3_edge(surveyed):
    one, eight = (
        Simulation(surveyed=surveyed, machines=[{"gpu": {"type": "nvidia-h100-80gb", "count": count}}]).run()
        for count in (1, 8)
    )
    assert (one.reason, one.attempts) == ("NoMachineMatches", [])
    assert "Write provisioning: Spot or FlexStart, or ask for all 8 GPUs" in one.message
    assert [attempt.machine_type for attempt in eight.attempts] == ["a3-highgpu-8g"]


@pytest.mark.parametrize("pattern", ["c4a-standard-4", "n4a*"])
def test_a_named_arm_type_is_recorded_as_arm(pattern):
    status = Simulation(machines=types(pattern)).run()
    assert (status.reason, status.attempts[0].candidate.architecture) == ("Succeeded", "arm64")


@pytest.mark.parametrize("phase", ["Waiting", "Running"])
def test_a_p100_attempt_that_is_in_flight_goes_on(phase):
    sim = Simulation(machines=[{"gpu": {"type": "nvidia-tesla-t4"}}], surveyed=True)
    sim.run(lambda status: status.phase == phase and status.attempts[0].uid)
    sim.spec["machines"][0]["gpu"]["type"] = sim.writes[-1]["attempts"][0]["candidate"]["gpuType"] = "nvidia-tesla-p100"
    sim.sleep(1)
    status = sim.run()
    assert (status.reason, [a.candidate.gpu_type for a in status.attempts]) == ("Succeeded", ["nvidia-tesla-p100"])


def with_reservation(**fields):
    ours = {"name": "ours", "zone": "a", "machineType": "n2-standard-4"} | fields
    return {"regions": {"us-central1": {}, "us-east4": {"reservations": [ours]}}}


def test_a_region_without_the_reservation_is_dropped():
    status = Simulation(with_reservation(), REGIONS, machines=RESERVED).run()
    assert (status.reason, tuple(attempt.region for attempt in status.attempts)) == ("Succeeded", REGIONS)


@pytest.mark.parametrize("response", ["Wait", "Fail"])
@pytest.mark.parametrize(
    "text", ["Specified reservations [ours] do not exist", "No available resources in specified reservations [ours]"]
)
def test_computes_bare_words_about_a_reservation_lead_to_the_next_entry(text, response):
    status = Simulation({"jobs": [stuck(text, response, id="*-1")]}, machines=[*RESERVED, {}]).run(seconds=400)
    assert (status.reason, [a.candidate.reservation for a in status.attempts]) == ("Succeeded", ["ours", None])


@pytest.mark.parametrize("fault", [{"name": "theirs"}, {"machineType": "n2-standard-8"}, {"consumed": "Automatically"}])
def test_with_no_candidate_left_the_reservation_is_named(fault):
    status = Simulation(with_reservation(**fault), REGIONS, machines=RESERVED).run()
    assert (status.reason, len(status.attempts)) == ("Misconfigured", 2)
    assert "Reservation ours must exist" in status.message
    assert "consumed automatically, leave reservation out" in status.message
