"""What a job with many dependencies costs the API server, and that saving those calls starts nothing too soon."""

from collections import Counter

import pytest

from tests.simulation.script import Script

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
