"""What a job with many dependencies costs the API server, and that saving those calls starts nothing too soon."""

from collections import Counter
from datetime import UTC, datetime

import pytest

from batchwarden.policy.cron.children import child_manifest
from tests.simulation.script import Script
from tests.simulation.weather import Fate

FIRST = [f"first{number}" for number in range(20)]
SECOND = [f"second{number}" for number in range(20)]
AFTER_FIRST = [{"name": name} for name in FIRST]


@pytest.fixture
def sim():
    lines = []
    with Script({"timing": {"schedule": "1s", "boot": "1s", "run": "1s"}}, poll=2, show=lines.append) as sim:
        sim.lines = lines
        sim.set_class()
        yield sim


def calls(sim, method, prefix):
    return Counter(line.split()[4] for line in sim.lines if f" kube {method} {prefix}" in line)


def apply_one_by_one(sim, names, gap, **spec):
    for name in names:
        sim.apply(name, **spec)
        sim.run(gap)


def stop_the_watch(sim):
    del sim.api.watchers[1:]


@pytest.mark.parametrize("order", ["dependants first", "dependants last"])
def test_jobs_that_share_their_dependencies_share_the_reads_and_write_little(sim, order):
    if order == "dependants first":
        apply_one_by_one(sim, SECOND, 0.1, dependsOn=AFTER_FIRST)
    apply_one_by_one(sim, FIRST, 2)
    if order == "dependants last":
        sim.finish(FIRST[-1])
        apply_one_by_one(sim, SECOND, 0.1, dependsOn=AFTER_FIRST)
    assert {sim.finish(name)["reason"] for name in SECOND} == {"Succeeded"}
    assert len(FIRST) <= calls(sim, "get_job", "first").total() <= 3 * len(FIRST)
    assert 3 <= max(calls(sim, "write_status", "second").values()) <= 7


def test_progress_is_shown_after_a_delay_but_a_deletion_or_failure_at_once(sim):
    apply_one_by_one(sim, FIRST[:8], 0, suspend=True)
    sim.apply("join", dependsOn=AFTER_FIRST[:8])
    sim.run_to("join", "WaitingForDependency")

    def met_after(name, seconds):
        sim.apply(name)
        sim.finish(name)
        sim.run(seconds)
        return [met["name"] for met in sim.status("join").get("metDependencies", ())]

    assert met_after("first0", 30) == []
    assert met_after("first1", 30) == FIRST[:2]
    assert met_after("first2", 5) == FIRST[:2]
    sim.api.delete(sim.api.get("ml", "first2"))
    sim.run(2)
    assert len(sim.status("join")["metDependencies"]) == 3
    sim.apply("first7", cancel=True)
    sim.finish("first7")
    sim.run(5)
    assert sim.status("join")["reason"] == "DependencyFailed"


@pytest.mark.parametrize("count", [2, 8])
def test_a_rerun_that_the_watch_has_not_brought_is_waited_for(sim, count):
    """Another job has just read the old result."""
    last = FIRST[count - 1]
    apply_one_by_one(sim, FIRST[: count - 1], 0, runId="1")
    sim.finish(FIRST[count - 2])
    sim.apply(last)
    sim.apply("late", dependsOn=AFTER_FIRST[:count])
    sim.apply("early", dependsOn=AFTER_FIRST[: count - 1])
    assert sim.run(60, lambda: sim.status("early").get("attempts"))
    assert sim.status("late")["reason"] == "WaitingForDependency"
    stop_the_watch(sim)
    sim.apply("first0", runId="2", suspend=True)
    sim.finish(last)
    sim.run(90)
    assert sim.status("late")["message"] == "Waiting for first0 to succeed."


def test_a_rerun_in_the_last_moment_of_the_settling_time_is_waited_for(sim):
    apply_one_by_one(sim, FIRST[:8], 0, runId="1")
    sim.run(700)
    apply_one_by_one(sim, ["early", "late"], 1.5, dependsOn=AFTER_FIRST[:8])
    sim.run_to("late", "DependencySettling")
    stop_the_watch(sim)
    assert sim.run(60, lambda: sim.status("early").get("attempts"))
    assert sim.status("late")["reason"] == "DependencySettling"
    sim.apply("first0", runId="2", suspend=True)
    sim.run(90)
    assert sim.status("late")["message"] == "Waiting for first0 to succeed."


def test_a_success_is_stored_within_a_minute_however_many_came_before(sim):
    apply_one_by_one(sim, FIRST[:6], 0, suspend=True)
    sim.apply("join", dependsOn=AFTER_FIRST[:6])
    for count, name in enumerate(FIRST[:3], 1):
        sim.apply(name)
        sim.finish(name)
        sim.run(62)
        assert len(sim.status("join")["metDependencies"]) == count


def start_with_an_unstored_success(sim):
    """Of first0. The job has only first5 left to wait for."""
    apply_one_by_one(sim, FIRST[1:5], 0)
    apply_one_by_one(sim, ["first0", "first5"], 0, runId="1", suspend=True)
    sim.finish("first4")
    sim.apply("join", dependsOn=[{"name": "first0", "runId": "1"}, *AFTER_FIRST[1:6]])
    sim.run(5)
    sim.apply("first0", runId="1")
    sim.finish("first0")
    sim.run(1)
    assert len(sim.status("join")["metDependencies"]) == 4


@pytest.mark.parametrize("change", ["deleted", "rerun", "deleted and applied again"])
def test_a_success_that_has_yet_to_be_stored_is_not_lost(sim, change):
    start_with_an_unstored_success(sim)
    sim.weather.traps += [("write_status", "join", Fate.FAILS)]
    if change != "rerun":
        sim.api.delete(sim.api.get("ml", "first0"))
    if change != "deleted":
        sim.apply("first0", runId="2", suspend=True)
    sim.apply("first5", runId="1")
    assert sim.run(120, lambda: sim.status("join")["phase"] == "Succeeded")


def test_nor_is_it_lost_with_the_write_of_the_first_attempt(sim):
    start_with_an_unstored_success(sim)
    sim.weather.traps += [("set_finalizer", "join", Fate.FAILS)]
    sim.apply("first5", runId="1")
    assert sim.run(30, lambda: not sim.weather.traps)
    sim.api.delete(sim.api.get("ml", "first0"))
    assert sim.run(120, lambda: sim.status("join")["phase"] == "Succeeded")


def test_but_it_does_not_stand_in_for_the_run_that_an_edit_asks_for(sim):
    start_with_an_unstored_success(sim)
    sim.apply("first0", runId="2", suspend=True)
    sim.run(5)
    sim.apply("join", dependsOn=[{"name": "first0", "runId": "2"}, *AFTER_FIRST[1:5]])
    sim.run(60)
    assert sim.status("join")["message"] == "Waiting for first0 (at runId 2) to succeed."


def test_to_depend_on_a_job_that_its_schedule_holds_does_not_start_it(sim):
    cron = sim.apply_cron("nightly", "@daily", suspend=True)
    held = sim.api.apply(child_manifest(cron, datetime(2030, 1, 1, tzinfo=UTC)))
    sim.apply("after", dependsOn=[{"name": held["metadata"]["name"]}])
    sim.run(30)
    assert sim.cloud.history() == []
