"""A job with no `runId` continues an earlier object's run after a rebuild or a restore, and only then."""

import asyncio

import pytest

from batchwarden.api import CANCEL_ANNOTATION, SCHEDULED_TIME_ANNOTATION
from tests.support.arrays import by_index, successes
from tests.support.manifests import FLUX, exits
from tests.support.simulation import Simulation

REGIONS = ("us-central1", "us-east4")
TAKEN_UP = "taken up from an earlier cluster"
FAILS_OVER = {"regions": {"us-central1": {"stockouts": [{}]}, "us-east4": {}}}
MARKS = {
    "Flux": {"labels": FLUX},
    "Argo CD": {"annotations": {"argocd.argoproj.io/tracking-id": "app:batchwarden.dev/BatchJob:ml/job"}},
    "Argo CD 2": {"labels": {"app.kubernetes.io/instance": "app"}},
    "Helm": {"labels": {"app.kubernetes.io/managed-by": "Helm"}, "annotations": {"meta.helm.sh/release-name": "r"}},
}


def job(*rules, world=None, marks=None, name="job", **spec):
    sim = Simulation({"jobs": list(rules)} | (world or {}), REGIONS, name, **spec)
    sim.metadata |= marks or {}
    return sim


def tracked(*rules, **options):
    return job(*rules, marks=MARKS["Flux"], **options)


def scheduled(*rules, **spec):
    marks = {"annotations": {SCHEDULED_TIME_ANNOTATION: "2026-01-01T00:00:00Z"}}
    return job(*rules, marks=marks, name="nightly-29453760", **spec)


def calls_of(sim):
    calls = []
    sim.client.trouble = lambda method, request, done: done or calls.append((method, request))
    return calls


def searches(calls):
    return [request.filter for method, request in calls if method == "list_jobs" and request.parent.endswith("/-")]


@pytest.mark.parametrize("tool", MARKS)
@pytest.mark.parametrize(("code", "reason"), [(0, "Succeeded"), (1, "RetriesExhausted")])
def test_a_tracked_job_keeps_its_result_through_rebuilds(tool, code, reason):
    sim = job(exits(code), marks=MARKS[tool])
    before = sim.run()
    assert (len(sim.cloud.history()), TAKEN_UP in before.message) == (1, False)
    for _ in range(2):
        sim.rebuild()
        after = sim.run()
        assert (after.reason, after.run, len(sim.attempts_in_batch())) == (reason, before.run, 1)
        assert after.message.count(TAKEN_UP) == 1


@pytest.mark.parametrize("spec", [{}, {"rerunOnChange": True}, {"gang": {"nodes": 2}}])
def test_a_live_job_is_kept_in_the_region_that_it_had_moved_to(spec):
    sim = tracked(exits(0, "5h"), world=FAILS_OVER, **spec)
    before = sim.run_to("Running")
    assert before.last_attempt.region == "us-east4"
    sim.rebuild()
    assert TAKEN_UP in sim.run_to("Running").message
    assert (sim.run(poll=600).reason, len(sim.attempts_in_batch())) == ("Succeeded", before.attempt)


def test_an_array_goes_on_with_what_is_left():
    sim = tracked(by_index("[24]", 1, 0), array={"count": 6}, retry={"failures": 1})
    sim.run_to(reason="BackingOff")
    sim.rebuild()
    assert (sim.run().last_attempt.array.indexes, successes(sim.cloud)) == ("2,4", set(range(6)))


@pytest.mark.parametrize("arrival", [None, Simulation.rebuild, Simulation.restore])
def test_deleting_a_job_and_applying_it_again_runs_it_again(arrival):
    sim = tracked()
    runs = [sim.run().run]
    if arrival:
        arrival(sim)
        assert sim.run().run == runs[0]
    for _ in range(2):
        sim.apply_again()
        status = sim.run()
        assert (status.run in runs, status.reason, TAKEN_UP in status.message) == (False, "Succeeded", False)
        runs.append(status.run)

    sim.rebuild()
    assert (sim.run().run, len(sim.attempts_in_batch())) == (runs[-1], 3)


@pytest.mark.parametrize("hook", ["helm.sh/hook", "argocd.argoproj.io/hook"])
def test_a_hook_runs_again(hook):
    sim = job(marks={"labels": FLUX, "annotations": {hook: "post-install"}})
    sim.run()
    sim.rebuild()
    assert (sim.run().reason, len(sim.cloud.history())) == ("Succeeded", 2)


def test_another_definition_is_another_run():
    sim = tracked()
    first = sim.run().run
    sim.edit(task={"script": "echo other"})
    sim.rebuild()
    assert (sim.run().run != first, len(sim.cloud.history())) == (True, 2)


@pytest.mark.parametrize("other", [{"name": "job" + "-" * 70 + "b"}, {"namespace": "web"}])
def test_a_run_of_another_name_or_namespace_is_not_taken_up(other):
    sim = tracked(name="job" + "-" * 70 + "a")
    sim.set_class(*REGIONS, namespaces=["*"])
    first = sim.run().run
    sim.rebuild()
    sim.move(**other)
    assert (sim.run().run != first, len(sim.cloud.history())) == (True, 2)


def test_with_rerun_on_change_an_edit_runs_and_going_back_finds_what_was_taken_up():
    sim = tracked(rerunOnChange=True)
    first, task = sim.run().run, sim.spec["task"]
    sim.rebuild()
    sim.run()
    sim.edit(task={"script": "echo new"})
    assert sim.run(until=lambda status: False, seconds=0).run != first
    sim.run()
    sim.edit(task=task)
    assert (sim.run().run, len(sim.attempts_in_batch())) == (first, 2)


def test_new_tracked_jobs_share_one_list():
    first = tracked()
    others = [Simulation(name=f"job{number}", regions=REGIONS, beside=first) for number in range(3)]
    calls = calls_of(first)
    for sim in (first, *others):
        sim.metadata["labels"] = FLUX
        asyncio.run(sim.reconcile())
    assert (len(searches(calls)), len(first.cloud.history())) == (1, 4)


def test_a_job_that_is_moved_from_a_cluster_that_still_runs_is_found():
    old = tracked(exits(0, "5h"), name="moved")
    old.env.api.name = "new"
    early = Simulation(name="early", regions=REGIONS, beside=old, suspend=True)
    early.metadata["labels"] = FLUX
    early.run_to("Suspended")
    listed_before = old.env.controller

    old.env.api.name = "old"
    old.env.restart()
    old.run_to("Running")
    old.apply_again()
    old.env.api.name, old.env.controller = "new", listed_before
    assert (old.run_to("Running").is_taken_up, len(old.attempts_in_batch())) == (True, 1)


@pytest.mark.parametrize("trouble", ["error", "region"])
def test_nothing_is_submitted_until_earlier_clusters_runs_can_be_looked_for(trouble):
    world = {"regions": {"us-central1": {}, "us-east4": {"unreachable": trouble == "region"}}}
    sim = tracked(world=world, timeouts={"wait": "1h"})
    if trouble == "error":
        sim.fail("list_jobs")
    assert (sim.run(poll=600).reason, sim.cloud.history()) == ("WaitDeadlineExceeded", [])


@pytest.mark.parametrize(("make", "cluster_age"), [(tracked, 2 * 86400), (scheduled, 60)])
def test_a_region_that_is_down_does_not_stop_a_job_that_is_newer_than_any_rebuild(make, cluster_age):
    sim = make(world={"regions": {"us-central1": {}, "us-east4": {"unreachable": True}}})
    sim.env.api.created -= cluster_age
    assert sim.run().reason == "Succeeded"


def test_a_backup_from_before_the_search_does_not_keep_a_job_from_its_run():
    sim = tracked()
    first = sim.run().run
    sim.rebuild()
    job_class = sim.classes.pop("main")
    sim.run(seconds=0)
    sim.classes["main"] = job_class
    sim.restore(sim.writes[-1])
    assert (sim.run().run, len(sim.attempts_in_batch())) == (first, 1)


def test_there_is_room_for_every_label():
    labels = [{f"{owner}-{number}": "x" for number in range(24)} for owner in ("job", "class")]
    sim = job(labels=labels[0], machines=[{"types": ["n2-standard-4"], "reservation": "r"}])
    sim.set_class(*REGIONS, labels=labels[1])
    sim.restore()
    sim.run(lambda status: status.attempts)
    assert len(sim.cloud.history()[0].request.job.labels) == 63


def test_a_cancel_that_names_the_id_shown_before_the_search_holds():
    sim = tracked(exits(0, "5h"))
    sim.run_to("Running")
    sim.rebuild()
    job_class = sim.classes.pop("main")
    sim.metadata["annotations"] = {CANCEL_ANNOTATION: sim.run(seconds=0).run}
    sim.classes["main"] = job_class
    assert (sim.run().reason, sim.attempts_in_batch()[0].ended_at is not None) == ("Cancelled", True)


@pytest.mark.parametrize("arrival", [Simulation.apply_again, Simulation.rebuild, Simulation.restore])
def test_a_scheduled_time_runs_once(arrival):
    sim = scheduled()
    before = sim.run()
    arrival(sim)
    assert (sim.run().reason, sim.status.run, len(sim.cloud.history())) == ("Succeeded", before.run, 1)


def test_a_scheduled_time_does_not_run_again_with_another_task():
    sim = scheduled()
    sim.run()
    sim.edit(task={"script": "echo the template has changed"})
    sim.rebuild()
    assert (sim.run().reason, len(sim.cloud.history())) == ("RunIdReused", 1)


@pytest.mark.parametrize("in_new_cluster", [True, False])
def test_a_backup_with_no_status_takes_up_a_job_that_was_applied_by_hand(in_new_cluster):
    sim = job()
    before = sim.run()
    for _ in range(2):
        sim.restore(in_new_cluster=in_new_cluster)
        assert (sim.run().reason, sim.status.run, len(sim.attempts_in_batch())) == ("Succeeded", before.run, 1)


@pytest.mark.parametrize("phase", ["Running", "Succeeded"])
def test_a_restored_array_only_looks_for_later_slices(phase):
    sim = job(exits(0, "1h"), array={"count": 3})
    before = sim.run_to(phase)
    backup = sim.writes[-1]
    sim.rebuild()
    sim.writes = [backup]
    calls, after = calls_of(sim), sim.run(seconds=60)
    assert (after.message, after.tasks) == (before.message, before.tasks)
    assert {method for method, _ in calls} <= {"get_job", "list_jobs"}
    assert (sim.run(poll=600).reason, len(sim.cloud.history())) == ("Succeeded", 1)


def test_a_restored_job_with_no_record_waits_a_moment_for_its_status():
    sim = job()
    sim.restore()
    assert ("status may follow" in sim.run(seconds=10).message, sim.cloud.history()) == (True, [])
    assert sim.run().reason == "Succeeded"


@pytest.mark.parametrize("phase", ["Running", "Succeeded"])
@pytest.mark.parametrize("spec", [{}, {"rerunOnChange": True}, {"runId": "a"}, {"gang": {"nodes": 3}}])
def test_a_restore_with_the_status_changes_nothing(spec, phase):
    sim = job(exits(0, "1h"), **spec)
    sim.run_to(phase)
    backup = sim.writes[-1]
    sim.rebuild()
    sim.writes, calls = [backup], calls_of(sim)
    sim.run(seconds=60)
    assert sim.writes[-1] | {"writtenFor": ""} == backup | {"writtenFor": ""}
    assert {method for method, _ in calls} <= {"get_job", "list_jobs"}
    assert (sim.run(poll=600).reason, len(sim.cloud.history()), searches(calls)) == ("Succeeded", 1, [])


@pytest.mark.parametrize("marks", [{}, MARKS["Flux"]])
@pytest.mark.parametrize("spec", [{}, {"runId": "a"}, {"array": {"count": 3}}])
def test_a_backup_from_any_earlier_moment_catches_up(spec, marks):
    def run_through():
        sim = job(exits(1, attempt=2), world=FAILS_OVER, marks=marks, retry={"failures": 1}, **spec)
        return sim, sim.run(poll=120)

    for moment in range(len(run_through()[0].writes)):
        sim, before = run_through()
        sim.sleep(3 * 86400)
        sim.restore(sim.writes[moment])
        after = sim.run()
        assert (after.reason, after.budgets_used, after.attempt) == ("Succeeded", before.budgets_used, before.attempt)
        assert len(sim.attempts_in_batch()) == before.attempt


@pytest.mark.parametrize("in_new_cluster", [True, False])
@pytest.mark.parametrize("with_status", [True, False])
def test_a_restore_undoes_a_deletion(with_status, in_new_cluster):
    sim = job(exits(0, "1h"))
    sim.run_to("Running")
    backup = sim.writes[-1]
    sim.metadata["deletionTimestamp"] = "2026-01-01T00:00:00Z"
    assert sim.run().reason == "Cancelled"
    sim.restore(backup if with_status else None, in_new_cluster=in_new_cluster)
    assert (sim.run(poll=600).reason, sim.status.attempt) == ("Succeeded", 2)


@pytest.mark.parametrize("phase", ["Running", "Succeeded"])
@pytest.mark.parametrize("spec", [{}, {"runId": "a"}])
def test_a_status_that_is_restored_into_another_namespace_is_not_that_jobs(spec, phase):
    sim = job(exits(0, "5h"), **spec)
    sim.set_class(*REGIONS, namespaces=["*"])
    original = sim.run_to(phase)
    sim.restore(sim.writes[-1], in_new_cluster=False)
    sim.move(namespace="copy")
    calls = calls_of(sim)
    asyncio.run(sim.reconcile())
    del sim.writes[0]
    assert sim.run_to("Running").run != original.run
    assert (len(sim.cloud.history()), [method for method, _ in calls if method == "cancel_job"]) == (2, [])
