"""Barriers, and jobs that need all of their VMs."""

import pytest

from tests.emulator.support import DAY, DONE_AT, REGION, RUNNING_AT, SCRIPT, Sim, job, name, refused, region

BARRIER = {"barrier": {}}
ROOM_FOR_ONE = region(quotas={"CPUS": 2})
SECOND_FAILS = [{"match": {"taskIndexes": [1]}, "outcomes": [{"exitCode": 1, "after": 100}]}]


def gang(*runnables, **spec):
    group = {"task_count": 2, "task_count_per_node": 1, "require_hosts_file": True, "permissive_ssh": True}
    return job(group=group, spec={"runnables": runnables or [BARRIER, SCRIPT, BARRIER], **spec})


def started(body, **world):
    sim = Sim(**world)
    sim.create(body=body)
    return sim


def test_a_whole_gang_loses_no_time_at_its_barriers():
    sim = started(gang())
    assert [sim.at(t).state() for t in (DONE_AT - 1, DONE_AT)] == ["RUNNING", "SUCCEEDED"]
    assert (sim.cloud.vms_created(), sim.cloud.live_vms()) == (2, 0)


@pytest.mark.parametrize("runnables", [[BARRIER, SCRIPT], [SCRIPT, BARRIER, SCRIPT], [BARRIER, SCRIPT, BARRIER]])
def test_a_partial_gang_keeps_its_vm_and_starts_work_when_whole(runnables):
    sim = started(gang(*runnables), regions=ROOM_FOR_ONE)
    assert (sim.at(DAY).state(), sim.task_states()) == ("RUNNING", ["RUNNING", "PENDING"])
    assert "Quota 'CPUS' exceeded" in sim.notices()[0]
    sim.cloud.set_quota(REGION, "CPUS", 4)
    assert sim.at(DAY + 149).task_states() == ["RUNNING"] * 2
    assert (sim.at(DAY + 150).state(), sim.cloud.vms_created()) == ("SUCCEEDED", 2)


@pytest.mark.parametrize("cpus_later", [2, 4])
def test_the_time_limit_counts_the_wait_at_a_barrier(cpus_later):
    sim = started(gang(BARRIER, SCRIPT, max_run_duration={"seconds": 100}), regions=ROOM_FOR_ONE)
    sim.at(60).cloud.set_quota(REGION, "CPUS", cpus_later)
    assert [sim.at(RUNNING_AT + t).exit_codes() for t in (99, 100)] == [[], [50005]]


def test_a_last_barrier_holds_the_faster_task():
    sim = started(gang(), jobs=[{"match": {"taskIndexes": [1]}, "outcomes": [{"after": 500}]}])
    assert sim.at(RUNNING_AT + 499).task_states() == ["RUNNING"] * 2
    assert sim.at(RUNNING_AT + 500).task_states() == ["SUCCEEDED"] * 2


@pytest.mark.parametrize("clean_up", [[], [{**SCRIPT, "always_run": True}]])
def test_a_failed_sibling_leaves_a_task_hanging_until_a_cancel(clean_up):
    sim = started(gang(BARRIER, SCRIPT, BARRIER, *clean_up), jobs=SECOND_FAILS)
    assert (sim.at(DAY).state(), sim.task_states()) == ("RUNNING", ["RUNNING", "FAILED"])
    sim.cancel()
    assert (sim.at(DAY + 30).state(), sim.cloud.live_vms()) == ("CANCELLED", 0)


@pytest.mark.parametrize(
    ("body", "stops_siblings", "states"),
    [
        (gang(max_run_duration={"seconds": 300}), False, ["FAILED", "FAILED"]),
        (gang(), True, ["FAILED", "FAILED"]),
        (gang(BARRIER, SCRIPT), False, ["SUCCEEDED", "FAILED"]),
        (gang(SCRIPT, {**BARRIER, "always_run": True}), False, ["SUCCEEDED", "FAILED"]),
    ],
)
def test_what_else_ends_a_gang_with_a_failed_task(body, stops_siblings, states):
    sim = started(body, jobs=SECOND_FAILS, failedTaskStopsSiblings=stops_siblings)
    assert (sim.at(RUNNING_AT + 300).state(), sim.task_states()) == ("FAILED", states)


def test_a_retry_passes_a_barrier_that_has_opened():
    sim = started(gang(max_retry_count=1), jobs=[{"match": {"taskIndexes": [1]}, "outcomes": [{"exitCode": 1}, {}]}])
    assert sim.at(DONE_AT + 60).state() == "SUCCEEDED"


def test_finish_task_respects_the_last_barrier():
    sim = started(gang(), timing={"run": "never"})
    sim.at(RUNNING_AT).cloud.finish_task(name("j"), 0)
    assert sim.task_states() == ["RUNNING"] * 2
    sim.cloud.finish_task(name("j"), 1)
    assert sim.state() == "SUCCEEDED"


def test_a_hosts_file_can_hold_every_task_back():
    sim = started(gang(), regions=ROOM_FOR_ONE, hostsFileWaitsForAllVms=True)
    assert (sim.at(DAY).moves(), sim.counts(), sim.cloud.live_vms()) == (["SCHEDULED"], {"PENDING": 2}, 1)
    sim.cloud.set_quota(REGION, "CPUS", 4)
    assert [sim.at(DAY + t).counts() for t in (89, 90)] == [{"PENDING": 2}, {"RUNNING": 2}]


def test_a_gang_that_never_starts_meets_the_queue_limit():
    sim = started(gang(), regions=ROOM_FOR_ONE, hostsFileWaitsForAllVms=True)
    assert (sim.at(2 * DAY).state(), sim.cloud.live_vms()) == ("FAILED", 0)


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        (job(group={"require_hosts_file": True}), "must be 1 when require_hosts_file"),
        (job(group={"permissive_ssh": True, "task_count_per_node": 2}), "must be 1 when permissive_ssh"),
        (job(group={"task_count": 3, "parallelism": 2}, spec={"runnables": [BARRIER, SCRIPT]}), "equal task_count"),
        (job(policy={"reservation": "r"}, allocation={"placement": {"collocation": "COLLOCATED"}}), "compact"),
        (
            job(
                policy={"provisioning_model": "FLEX_START", "reservation": "NO_RESERVATION"},
                allocation={"placement": {"collocation": "COLLOCATED"}},
            ),
            "FLEX_START VMs cannot have a compact",
        ),
    ],
)
def test_invalid_gangs(body, complaint):
    with refused("INVALID_ARGUMENT", complaint):
        Sim().create(body=body)
