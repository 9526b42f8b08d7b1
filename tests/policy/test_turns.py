"""With no `timeouts.candidate`, a short deadline is shared among the candidates."""

import pytest

from tests.support.manifests import SPOT, STANDARD, exits, quota_event, stuck, types
from tests.support.simulation import Simulation, google_error

REGIONS = ("us-central1", "us-east4", "us-west1", "europe-west4", "europe-west1", "asia-east1")
OUT = {"stockouts": [{}]}
SIZES = types(*(f"{series}-standard-{cpus}" for series in ("n2", "e2", "n2d") for cpus in (2, 4, 8, 16)))


def world(*regions, **rest):
    return {"regions": dict(zip(REGIONS, regions, strict=False))} | rest


def turns(status):
    return [(attempt.stop_time - attempt.blocked_time).total_seconds() for attempt in status.attempts[:-1]]


@pytest.mark.parametrize("shape", [{}, {"array": {"count": 3}}, {"gang": {"nodes": 2}}])
def test_the_second_region_is_tried_within_the_quota_timeout(shape):
    cloud = {"jobs": [stuck(quota_event(), region=REGIONS[0])]}
    status = Simulation(cloud, REGIONS[:2], timeouts={"quota": "30m"}, **shape).run(poll=30)
    assert (status.reason, status.attempts[-1].region) == ("Succeeded", REGIONS[1])
    assert turns(status)[0] <= 900


@pytest.mark.parametrize("timeouts", [{"wait": "30m"}, {"total": "30m"}])
def test_the_last_of_many_regions_gets_its_turn(timeouts):
    status = Simulation(world(*[OUT] * 5, {}), REGIONS, timeouts=timeouts).run(poll=30)
    assert (status.reason, [attempt.region for attempt in status.attempts]) == ("Succeeded", list(REGIONS))


@pytest.mark.parametrize("machines", [SIZES, types("n2-*", "e2-*", "n2d-*", "c3-*")])
def test_many_types_in_the_first_region_leave_time_for_the_second(machines):
    status = Simulation(world(OUT, {}), REGIONS[:2], machines=machines, timeouts={"wait": "15m"}).run(poll=30)
    assert (status.reason, status.attempts[-1].region) == ("Succeeded", REGIONS[1])
    assert min(turns(status)) >= 90


def test_further_types_leave_the_last_region_time_to_run():
    status = Simulation(world(*[OUT] * 3, {}), REGIONS[:4], machines=SIZES, timeouts={"total": "40m"}).run(poll=30)
    assert (status.reason, status.attempts[-1].region) == ("Succeeded", REGIONS[3])
    assert status.attempts[1].region == REGIONS[0]


def test_many_regions_in_the_first_entry_leave_time_for_the_second():
    cloud = world(*[{"stockouts": [{"provisioning": "SPOT"}]}] * 6)
    status = Simulation(cloud, REGIONS, machines=[SPOT, STANDARD], timeouts={"wait": "12m"}).run(poll=30)
    assert (status.reason, status.attempts[-1].provisioning) == ("Succeeded", "Standard")
    assert status.attempts[1].provisioning == "Spot"


@pytest.mark.parametrize(
    ("defaults", "timeouts", "turn"),
    [
        ({}, {}, 1800),
        ({}, {"quota": "10m"}, 1800),  # it is not quota that is short
        ({"wait": "40m"}, {}, 1200),
        ({}, {"wait": "40m", "candidate": "30m"}, 1800),
        ({"candidate": "30m"}, {"wait": "40m"}, 1800),
    ],
)
def test_how_long_a_turn_is(defaults, timeouts, turn):
    sim = Simulation(world(OUT, {}), timeouts=timeouts)
    sim.set_class(*REGIONS[:2], defaults={"timeouts": defaults})
    assert turn - 60 <= turns(sim.run(poll=60))[0] <= turn


@pytest.mark.parametrize(("limit", "count"), [("2m", 2), ("4m", 3), ("10m", 6)])
def test_a_limit_too_short_for_the_usual_floor_still_reaches_every_region(limit, count):
    cloud = world(*[{}] * count, jobs=[stuck(quota_event(), region=region) for region in REGIONS[: count - 1]])
    assert Simulation(cloud, REGIONS[:count], timeouts={"quota": limit}).run().reason == "Succeeded"


def test_regions_that_do_not_answer_leave_time_for_one_that_does():
    def trouble(method, request, done):
        if method == "get_job" and REGIONS[2] not in request.name:
            raise google_error()

    sim = Simulation(world({}, {}, {}), REGIONS[:3], timeouts={"wait": "30m"})
    sim.client.trouble = trouble
    status = sim.run(poll=60)
    assert (status.reason, status.attempts[0].region) == ("Succeeded", REGIONS[2])


def test_a_gang_that_waits_for_quota_moves_in_time():
    cloud = world({"quotas": {"N2_CPUS": 8}}, {}, jobs=[exits(0, after="never")])
    gang = {"gang": {"nodes": 2}, "machines": types("n2-standard-4"), "surveyed": True}
    first = Simulation(cloud, REGIONS[:2], name="first", **gang)
    first.run_to("Running")
    second = Simulation(regions=REGIONS[:2], name="second", beside=first, timeouts={"quota": "30m"}, **gang)
    status = second.run(lambda status: status.attempts, poll=60)
    assert [attempt.region for attempt in status.attempts] == [REGIONS[1]]


@pytest.mark.parametrize(
    ("cloud", "regions"),
    [(world(OUT, {}), REGIONS[:1]), ({"jobs": [stuck(quota_event(), region=REGIONS[0])]}, REGIONS[:2])],
)
def test_flex_start_keeps_its_place_unless_it_lacks_quota(cloud, regions):
    machines = [{"provisioning": "FlexStart", "gpu": {"type": "nvidia-l4", "count": 1}, "types": ["g2-standard-4"]}]
    status = Simulation(cloud, REGIONS[:2], machines=machines, timeouts={"wait": "30m"}).run(poll=60)
    assert tuple(attempt.region for attempt in status.attempts) == regions
