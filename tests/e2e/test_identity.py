"""`runId`, `rerunOnChange` and the deletion policies."""

import pytest

from batchwarden.api import CANCEL_ANNOTATION, CLASS_KIND, JOB_KIND
from batchwarden.emulator.world import World
from batchwarden.kube.errors import ClusterError
from batchwarden.sandbox.api_client import collection_path
from batchwarden.sandbox.stack import open_sandbox
from tests.e2e.harness import FAST, NO_BACKOFF, Tenant, eventually
from tests.support.arrays import by_index, successes
from tests.support.conventions import check_batch_jobs
from tests.support.manifests import FLUX, class_spec, exits, job_spec, manifest
from tests.support.monitoring import scrape

ENDLESS = exits(0, "never")
KEPT = ("phase", "reason", "run", "budgetsUsed", "succeededIndexes", "failedIndexes", "attempt")


def test_a_wiped_cluster_runs_no_finished_work_again():
    slow_retry = {"failures": 1, "backoff": {"initial": "1h", "max": "1h"}}
    jobs = {
        "succeeded": ("Succeeded", {"retry": NO_BACKOFF | {"failures": 1}}),
        "failed": ("RetriesExhausted", {}),
        "running": ("Running", {}),
        "between": ("BackingOff", {"retry": slow_retry}),
        "shards": ("BackingOff", {"retry": slow_retry, "array": {"count": 6}}),
        "slices": ("Running", {"retry": NO_BACKOFF | {"failures": 1}, "array": {"count": 2}}),
    }
    rules = [exits(1, "50ms", id=f"{name}-*-1") for name in ("succeeded", "failed", "between")]
    rules += [exits(1, "50ms", id="slices-*-1", taskIndexes=[1]), exits(0, "never", id="slices-*")]
    rules += [exits(0, "never", id="running-*"), by_index("[24]", 1, 0)]

    with open_sandbox(World.model_validate(FAST | {"jobs": rules})) as box:
        plane, cloud = box.control_plane, box.emulator.cloud

        def statuses():
            return {job["metadata"]["name"]: job["status"] for job in plane.api.request("GET", path)["items"]}

        def build():
            for name, (_, spec) in jobs.items():
                plane.api.apply(manifest(JOB_KIND, name, job_spec(runId="2026-12-a", **spec)))
            box.start_operator(poll_interval="200ms")
            plane.api.apply(manifest(CLASS_KIND, "main", class_spec()))
            eventually(lambda: all(statuses()[name]["reason"] == jobs[name][0] for name in jobs), statuses)
            eventually(
                lambda: [each["state"] for each in statuses()["slices"]["attempts"]] == ["Running"] * 2, statuses
            )
            return {name: {key: status.get(key) for key in KEPT} for name, status in statuses().items()}

        path = collection_path(JOB_KIND)
        before, submitted = build(), len(cloud.history())
        box.kill_operators()
        plane.stop()
        plane.start()
        plane.install_crds()
        assert statuses() == {}
        assert (build(), len(cloud.history())) == (before, submitted)

        cloud.finish_task(statuses()["running"]["attempts"][0]["job"])
        for name in ("between", "shards"):
            # An edit doesn't shorten a backoff that has begun.
            patch = {"status": {"retryTime": None}}
            plane.api.request("PATCH", f"{path}/{name}/status", patch, "application/merge-patch+json")
        eventually(lambda: sum(status["phase"] == "Succeeded" for status in statuses().values()) == 4, statuses)
        assert len(cloud.history()) == submitted + 2
        assert successes(cloud, "shards") == set(range(6))
        assert successes(cloud, "slices") == set()
        check_batch_jobs(cloud.history())


def test_a_new_run_id_stops_the_old_run_and_may_change_the_task(tenant):
    tenant.set_world(jobs=[ENDLESS])
    tenant.apply(runId="a")
    old = tenant.wait(phase="Running")["run"]
    tenant.patch({"metadata": {"annotations": {CANCEL_ANNOTATION: old}}, "spec": {"runId": "a"}})
    tenant.wait(phase="Cancelled")
    tenant.apply(runId="b", task={"script": "echo new"})
    eventually(lambda: tenant.statuses()[-1]["phase"] == "Running")
    tenant.set_world()
    tenant.apply(runId="c", task={"script": "echo newer"})
    tenant.wait(phase="Succeeded", observedGeneration=3)
    assert [record.task_successes for record in tenant.batch_jobs()] == [0, 0, 1]


def test_rerun_on_change_heeds_only_what_defines_the_run(tenant):
    tenant.apply(rerunOnChange=True)
    first = tenant.wait(phase="Succeeded")["run"]
    tenant.apply(rerunOnChange=True, task={"script": "echo hello", "cpu": 2})
    eventually(lambda: tenant.statuses()[-1]["observedGeneration"] == 2)
    tenant.apply(rerunOnChange=True, task={"script": "echo changed"})
    eventually(lambda: tenant.statuses()[-1]["observedGeneration"] == 3)
    assert tenant.wait(phase="Succeeded")["run"] != first
    assert len(tenant.batch_jobs()) == 2


@pytest.mark.parametrize(
    ("first", "patch", "refusal"),
    [
        ({"runId": "a"}, {"runId": None}, "runId can't be removed"),
        ({"runId": "a"}, {"rerunOnChange": True}, "write a new runId with it"),
        ({"rerunOnChange": True}, {"rerunOnChange": None}, "write a new runId with it"),
        ({"runId": "a"}, {"task": {"script": "other"}}, "task.script defines the run"),
        ({"array": {"count": 2}}, {"array": {"count": 3}}, "array.count defines the run"),
        ({"array": {"count": 2}}, {"array": {"indexes": "1"}}, "array.indexes defines the run"),
        ({"array": {"count": 2}}, {"array": {"parallelism": 1}, "rerunOnChange": False}, None),
        ({"runId": "a"}, {"runId": "b", "rerunOnChange": True, "array": {"count": 2}}, None),
    ],
)
def test_the_api_server_guards_the_identity(tenant, first, patch, refusal):
    tenant.apply(suspend=True, **first)
    if refusal:
        with pytest.raises(ClusterError, match=refusal):
            tenant.patch({"spec": patch})
    else:
        assert tenant.patch({"spec": patch})["metadata"]["generation"] == 2


def test_finish_holds_the_deletion_through_a_retry(tenant):
    tenant.set_world(jobs=[exits(0, "never", attempt=1)])
    tenant.apply(deletionPolicy="Finish", retry=NO_BACKOFF)
    job = tenant.wait(phase="Running")["attempts"][0]["job"]
    tenant.delete()
    eventually(lambda: "deletion waits" in tenant.statuses()[-1].get("warning", ""))
    tenant.cloud.finish_task(job, 0, 50003)
    tenant.wait(phase="Succeeded", attempt=2)
    eventually(lambda: not tenant.exists())


def test_finish_becomes_cancel_once_the_namespace_terminates(tenant):
    tenant.set_world(jobs=[ENDLESS])
    tenant.apply(deletionPolicy="Finish")
    tenant.wait(phase="Running")
    tenant.delete()
    eventually(lambda: "warning" in tenant.statuses()[-1])
    tenant.api.request("DELETE", f"/api/v1/namespaces/{tenant.name}")
    tenant.wait(phase="Cancelled")


def test_an_orphan_runs_on_and_is_adopted_by_the_next_object(tenant):
    tenant.set_world(jobs=[ENDLESS])
    tenant.set_class(allowOrphan=True)
    tenant.apply(runId="a", deletionPolicy="Orphan")
    job = tenant.wait(phase="Running")["attempts"][0]["job"]
    tenant.delete()
    eventually(lambda: not tenant.exists())
    tenant.apply(runId="a")
    eventually(lambda: tenant.get()["status"]["phase"] == "Running")
    tenant.cloud.finish_task(job)
    assert tenant.wait(phase="Succeeded")["attempts"][0]["adopted"]
    assert (len(tenant.batch_jobs()), tenant.calls("CancelJob")) == (1, [])


def test_orphan_is_cancel_where_the_class_does_not_allow_it(tenant):
    tenant.set_world(jobs=[ENDLESS])
    tenant.apply()
    tenant.wait(phase="Running")
    tenant.apply(deletionPolicy="Orphan")
    tenant.delete()
    tenant.wait(phase="Cancelled")


def test_a_tenant_cannot_use_anothers_class_or_touch_its_job(tenant):
    thief = Tenant(tenant.box, tenant.operators)
    try:
        # The worst case: both namespaces run in one project.
        thief.set_class(project=tenant.name)
        tenant.set_world(jobs=[ENDLESS])
        tenant.apply(runId="a")
        victim = tenant.wait(phase="Running")
        thief.apply("borrower", className=tenant.name, runId="a")
        thief.wait("borrower", reason="NotAllowed")

        copy = thief.manifest(runId="a", labels=dict(tenant.batch_jobs()[0].request.job.labels))
        copy["metadata"]["annotations"] = {CANCEL_ANNOTATION: victim["run"]}
        thief.api.request("POST", thief.jobs_path, copy | {"status": victim})
        own = thief.wait(phase="Running")
        assert own["run"] != victim["run"]
        assert tenant.batch_jobs()[1].request.job.labels["batchwarden-run"] == own["run"]
        thief.delete()
        thief.wait(phase="Cancelled")
    finally:
        thief.close()
    assert [call.request.name for call in tenant.calls("CancelJob")] == [own["attempts"][0]["job"]]
    assert tenant.get()["status"]["attempts"] == victim["attempts"]


def test_a_tracked_job_that_succeeds_costs_at_most_eight_writes_and_one_batch_job(tenant):
    def writes():
        calls = scrape(tenant.operators.process).series("api_calls_total", api="kubernetes")
        return sum(call.value for call in calls if call.labels["method"].startswith("patch batchjobs"))

    tenant.set_world(jobs=[ENDLESS])
    before, tracked = writes(), tenant.manifest()
    tracked["metadata"]["labels"] = FLUX
    tenant.api.apply(tracked)
    tenant.cloud.finish_task(tenant.wait(phase="Running")["attempts"][0]["job"])
    eventually(lambda: ("Normal", "Succeeded") in tenant.events() and "finalizers" not in tenant.get()["metadata"])
    eventually(lambda: scrape(tenant.operators.process).sum("queue_depth") == 0)
    assert 0 < writes() - before <= 8
    assert len(tenant.calls("CreateJob")) == 1


def test_a_status_that_is_edited_into_nonsense_says_so_and_leaks_nothing(tenant):
    def spoil(name):
        (attempt,) = tenant.get(name)["status"]["attempts"]
        tenant.patch({"status": {"attempts": [attempt | {"job": "nonsense", "cpu": "lots"}]}}, name, "/status")

    tenant.set_world(jobs=[ENDLESS])
    for name in ("kept", "deleted"):
        tenant.apply(name)
        tenant.wait(name, phase="Running")
    outage = tenant.inject("ListJobs", times=None)
    spoil("deleted")
    eventually(lambda: "StatusUnreadable" in [status["reason"] for status in tenant.statuses("deleted")])
    tenant.delete("deleted")
    eventually(lambda: tenant.statuses("deleted")[-1]["observedGeneration"] == 2)
    outage.clear()
    eventually(lambda: not tenant.exists("deleted"))
    assert [record.ended_at is None for record in tenant.batch_jobs()] == [True, False]

    spoil("kept")
    eventually(lambda: "repaired" in tenant.statuses("kept")[-1])
    repaired = tenant.wait("kept", phase="Running")
    assert "could not be read" in repaired["warning"]
    assert [attempt["job"] for attempt in repaired["attempts"]] == [tenant.batch_jobs()[0].name]
