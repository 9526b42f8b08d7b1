"""A pipeline is run again, and its stages arrive in the wrong order."""

from itertools import permutations

import pytest

from batchwarden.api import SCHEDULED_TIME_ANNOTATION
from tests.support.manifests import exits
from tests.support.simulation import Simulation

BY_RUN_ID = {"runId": "1"}, {"runId": "2"}
BY_CHANGE = {"rerunOnChange": True}, {"task": {"script": "echo new"}}


def pipeline(world=None, stages=2, **spec):
    sims = [Simulation(world, name="stage0", **spec)]
    for number in range(1, stages):
        after = [{"name": f"stage{number - 1}"}]
        sims.append(Simulation(name=f"stage{number}", beside=sims[0], dependsOn=after, **spec))
    return sims


def finished(world=None, stages=2, **spec):
    sims = pipeline(world, stages, **spec)
    for sim in sims:
        sim.run()
    return sims


def apply(sim, **edit):
    sim.edit(**edit)
    return sim.run(seconds=5)


def assert_waits_for_the_new_run(first, second):
    assert apply(first, runId="9").reason != "Succeeded"
    assert second.run(seconds=60).reason == "WaitingForDependency"
    assert (first.run().reason, second.run().reason) == ("Succeeded", "Succeeded")


@pytest.mark.parametrize(("spec", "edit"), [BY_RUN_ID, BY_CHANGE])
@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_stages_run_in_order_however_they_are_applied(spec, edit, order):
    sims = finished(stages=3, **spec)
    for number in order:
        apply(sims[number], **edit)
    assert [sim.run(seconds=30).reason for sim in sims[1:]] == ["WaitingForDependency"] * 2
    assert [sim.run().reason for sim in sims] == ["Succeeded"] * 3


def test_the_second_stage_alone_goes_ahead_at_the_time_that_it_shows():
    first, second = finished(runId="1")
    applied = second.now()
    status = apply(second, runId="2")
    assert (status.reason, status.met_dependencies) == ("DependencySettling", None)
    assert (status.deadline - applied).total_seconds() == 30
    assert f"{status.deadline:%FT%TZ}" in status.message
    assert "stage0" in status.message
    apply(first, priority=1)  # an edit that is no new run
    second.sleep(5)
    assert second.run(poll=600).attempts[0].start_time == status.deadline


def test_an_old_failure_fails_the_new_run_only_if_it_is_not_replaced():
    first, second = finished({"jobs": [exits(1)]}, runId="1")
    assert apply(second, runId="2").reason == "DependencySettling"
    assert second.run(seconds=30).reason == "DependencyFailed"
    apply(second, runId="3")
    apply(first, runId="2")
    assert second.run(seconds=60).reason == "WaitingForDependency"


def test_a_new_result_counts_at_once():
    first, second = finished(runId="1")
    apply(first, runId="2")
    first.run()
    assert apply(second, runId="2").attempts


def test_an_entry_that_names_its_run_needs_no_settling():
    _, second = finished(runId="1")
    assert apply(second, runId="2", dependsOn=[{"name": "stage0", "runId": "1"}]).attempts


def test_a_run_that_is_replaced_while_it_settles_passes_the_doubt_on():
    first, second = finished(runId="1")
    assert [apply(second, runId=str(number)).reason for number in range(2, 10)] == ["DependencySettling"] * 8
    assert_waits_for_the_new_run(first, second)


def test_the_result_that_the_last_run_was_still_waiting_for_is_old_too():
    first, second = pipeline(runId="1")
    first.run_to("Running")
    second.run(seconds=0)
    apply(second, runId="2")
    first.cloud.finish_task(first.status.last_attempt.job)
    assert first.run().reason == "Succeeded"
    assert second.run(seconds=0).reason == "DependencySettling"
    assert_waits_for_the_new_run(first, second)


def test_a_rerun_that_was_applied_while_the_operator_was_down_is_waited_for():
    first, second = finished(runId="1")
    apply(second, runId="2")
    first.edit(runId="2")
    second.sleep(300)
    assert second.run(seconds=0).reason == "WaitingForDependency"


def test_what_was_used_before_a_rebuild_is_old():
    first, second = finished(runId="1")
    for sim in (second, first):
        sim.rebuild()
    assert [sim.run().reason for sim in (second, first)] == ["Succeeded"] * 2
    assert apply(second, runId="2").reason == "DependencySettling"


@pytest.mark.parametrize(("age", "reason"), [(60, "WaitingForMachines"), (86400, "DependencySettling")])
def test_a_stage_that_is_added_doubts_a_result_unless_it_is_recent(age, reason):
    (first,) = finished(stages=1, runId="1")
    first.sleep(age)
    assert Simulation(name="added", beside=first, dependsOn=[{"name": "stage0"}]).run(seconds=0).reason == reason


def test_a_schedules_job_uses_an_old_result_at_once():
    (first,) = finished(stages=1, runId="1")
    first.sleep(86400)
    nightly = Simulation(name="nightly-29453760", beside=first, dependsOn=[{"name": "stage0"}])
    nightly.metadata["annotations"] = {SCHEDULED_TIME_ANNOTATION: "2026-01-01T00:00:00Z"}
    assert nightly.run(seconds=0).attempts


def test_a_clock_that_is_set_back_does_not_stretch_the_wait():
    _, second = finished(runId="1")
    apply(second, runId="2")
    second.sleep(-3600)
    assert second.run(seconds=31).attempts
