"""The stricter readings of lists, limits and cancels."""

from contextlib import nullcontext

import pytest

from batchwarden.emulator.readings import STRICTER_READINGS
from tests.emulator.support import DAY, RUNNING_AT, Sim, job, name, refused, request

EVERYWHERE = "projects/demo/locations/-"
FLEX_START = {"provisioning_model": "FLEX_START", "reservation": "NO_RESERVATION"}


def with_environments(count):
    return job(group={"task_environments": [{"variables": {"N": str(n)}} for n in range(count)]})


def lasting(seconds, machine="", **policy):
    return job(machine, spec={"max_run_duration": {"seconds": seconds}}, policy=policy)


@pytest.mark.parametrize(
    ("key", "call", "field"),
    [
        ("labelKeysNeedQuotes", lambda sim: sim.page(filter='labels.a-b="v"'), "filter"),
        ("labelKeysNeedQuotes", lambda sim: sim.page(filter="labels.a-b:*"), "filter"),
        ("filterRefusesInProgressStates", lambda sim: sim.page(filter="status.state=DELETION_IN_PROGRESS"), "filter"),
        ("filterRefusesAllLocations", lambda sim: sim.page(EVERYWHERE, filter="labels.a=b"), "filter"),
        ("largePages", lambda sim: sim.page(page_size=101), "pagesize"),
        ("largePages", lambda sim: sim.tasks(page_size=101), "pagesize"),
        ("limitsTaskEnvironments", lambda sim: sim.create("k", with_environments(201)), "task_environments"),
        ("limitsMaxRunDuration", lambda sim: sim.create("k", lasting(14 * DAY + 1)), "max_run_duration"),
        (
            "limitsMaxRunDuration",
            lambda sim: sim.create("k", lasting(7 * DAY + 1, "g2-standard-4", **FLEX_START)),
            "max_run_duration",
        ),
    ],
)
def test_a_refusal(key, call, field):
    is_on = {key: STRICTER_READINGS[key]}
    for world, is_refused in ((is_on, True), ({"strict": True}, True), ({}, False)):
        sim = Sim(**world)
        sim.create()
        with refused("INVALID_ARGUMENT", field) if is_refused else nullcontext():
            call(sim)


def test_what_the_strict_world_still_accepts():
    sim = Sim(strict=True)
    sim.create("a", job(labels={"a-b": "c-d"}))
    sim.create("b", with_environments(200))
    sim.create("c", lasting(14 * DAY))
    sim.create("d", lasting(7 * DAY, "g2-standard-4", **FLEX_START))
    assert len(sim.page(filter='labels."a-b" = c-d AND NOT status.state="FAILED"', page_size=100).jobs) == 1
    assert len(sim.page(EVERYWHERE).jobs) == 4


@pytest.mark.parametrize(
    ("answer", "asked", "served"), [("Served", 500, 150), ("Cut", 500, 100), ("Cut", 0, 100), ("Refused", 0, 150)]
)
def test_large_pages(answer, asked, served):
    sim = Sim(largePages=answer)
    sim.create(body=job(group={"task_count": 150, "parallelism": 1}))
    tasks = request("ListTasks", parent=f"{name('j')}/taskGroups/group0", page_size=asked)
    page = sim.at(RUNNING_AT).cloud.list_tasks(tasks)
    assert (len(page.tasks), bool(page.next_page_token)) == (served, served < 150)


def test_an_early_cancel_is_refused_for_a_few_seconds():
    sim = Sim(refusesEarlyCancel=True)
    sim.create()
    with refused("FAILED_PRECONDITION", "being created"):
        sim.at(4).cancel()
    assert sim.state() == "QUEUED"
    sim.at(5).cancel()
    assert sim.state() == "CANCELLATION_IN_PROGRESS"
