"""Dependencies, suspension and expiry."""

from tests.e2e.harness import eventually
from tests.support.manifests import exits


def after(*names):
    return [{"name": name} for name in names]


def test_a_pipeline_applied_backwards_runs_in_order_though_each_stage_expires_at_once(tenant):
    tenant.apply("evaluate", dependsOn=after("prepare", "train"))
    assert "no BatchJob named prepare, train" in tenant.wait("evaluate", reason="DependencyNotFound")["message"]
    tenant.apply("train", dependsOn=after("prepare"), ttlAfterFinished="0s")
    tenant.wait("train", reason="DependencyNotFound")
    tenant.apply("prepare", ttlAfterFinished="0s")
    status = tenant.wait("evaluate", phase="Succeeded")
    assert [met["name"] for met in status["metDependencies"]] == ["prepare", "train"]
    eventually(lambda: not tenant.exists("prepare") and not tenant.exists("train"))
    prepare, train, evaluate = tenant.batch_jobs()
    assert prepare.ended_at <= train.created_at <= train.ended_at <= evaluate.created_at


def test_a_job_that_expires_while_the_operator_is_down_is_kept_until_its_dependant_knows(tenant):
    tenant.apply("prepare")
    tenant.wait("prepare", phase="Succeeded")
    tenant.operators.kill()
    tenant.patch({"spec": {"ttlAfterFinished": "0s"}}, "prepare")
    tenant.apply("train", dependsOn=after("prepare"))
    tenant.operators.start()
    tenant.wait("train", phase="Succeeded")
    eventually(lambda: not tenant.exists("prepare"))


def test_a_failed_dependency_fails_its_dependant(tenant):
    tenant.set_world(jobs=[exits(1, "100ms")])
    tenant.apply("train", dependsOn=after("prepare"))
    tenant.apply("prepare")
    assert "prepare" in tenant.wait("train", reason="DependencyFailed")["message"]
    assert len(tenant.batch_jobs()) == 1


def test_a_second_stage_that_is_rerun_first_waits_for_the_first_stages_new_run(tenant):
    tenant.apply("prepare", runId="1")
    tenant.apply("train", runId="1", dependsOn=after("prepare"))
    tenant.wait("train", phase="Succeeded")
    tenant.apply("train", runId="2", dependsOn=after("prepare"))
    eventually(lambda: tenant.statuses("train")[-1]["observedGeneration"] == 2)
    deadline = tenant.wait("train", reason="DependencySettling")["deadline"]
    assert deadline in tenant.kubectl("get", "bjob", "train").stdout
    tenant.apply("prepare", runId="2")
    tenant.wait("train", phase="Succeeded")
    *_, prepare, train = tenant.batch_jobs()
    assert ("/prepare-" in prepare.name, prepare.ended_at <= train.created_at) == (True, True)


def test_every_job_of_a_cycle_names_it_and_goes_on_once_it_is_broken(tenant):
    for name, other in ("ab", "bc", "ca"):
        tenant.apply(name, dependsOn=after(other))
    for name, cycle in {"a": "a -> b -> c -> a", "b": "b -> c -> a -> b", "c": "c -> a -> b -> c"}.items():
        assert cycle in tenant.wait(name, reason="DependencyCycle")["message"]
    tenant.apply("c")
    tenant.wait("a", phase="Succeeded")


def test_suspending_withdraws_a_waiting_attempt_and_resuming_runs_it(tenant):
    tenant.cloud.set_stockouts("us-central1", [{}])
    tenant.apply()
    tenant.wait(phase="Waiting")
    tenant.apply(suspend=True)
    tenant.wait(phase="Suspended")
    assert [record.ended_at is not None for record in tenant.batch_jobs()] == [True]
    tenant.cloud.set_stockouts("us-central1", [])
    tenant.apply()
    tenant.wait(phase="Succeeded", attempt=2)


def test_a_job_that_flux_tracks_outlives_its_ttl_with_one_warning(tenant):
    tracked = tenant.manifest(ttlAfterFinished="0s")
    tracked["metadata"]["labels"] = {"kustomize.toolkit.fluxcd.io/name": "apps"}
    tenant.api.apply(tracked)
    assert "Flux tracks this object" in tenant.wait(phase="Succeeded")["warning"]
    tenant.apply("untracked", ttlAfterFinished="0s")
    eventually(lambda: not tenant.exists("untracked"))
    assert tenant.exists()
    assert tenant.events().count(("Warning", "SpecWarning")) == 1
