import pytest
from google.cloud import batch_v1

from batchwarden.emulator.errors import ApiError
from tests.support.conventions import is_placeholder
from tests.support.manifests import exits
from tests.support.simulation import Simulation, google_error

ENDLESS = {"jobs": [exits(0, after="never")]}


def running(world=ENDLESS, **spec):
    sim = Simulation(world, **spec)
    sim.run_to("Running")
    return sim


def with_a_create_in_limbo(world=None):
    """CreateJob has timed out and not arrived. Returns the request too, so that it can arrive late."""
    sim, requests = Simulation(world), []

    def swallow(method, request, done):
        if method == "create_job":
            requests.append(request)
            raise google_error("DEADLINE_EXCEEDED")

    sim.client.trouble = swallow
    sim.run_to(reason="BatchUnavailable")
    sim.mend()
    return sim, requests[0]


def test_cancel_is_final_only_once_batch_confirms_it():
    sim = running(retry={"failures": 3})
    sim.cloud.hold_cancels()
    sim.edit(cancel=True)
    status = sim.run(seconds=300)
    assert (status.phase, status.reason, status.tasks.running) == ("Stopping", "Cancelled", 1)
    sim.edit(cancel=False)
    status = sim.run(seconds=301)
    assert (status.phase, status.reason) == ("Stopping", "StopUnconfirmed")
    sim.cloud.release_cancels()
    status = sim.run()
    assert (status.phase, status.reason, status.attempt, status.budgets_used.failures) == ("Cancelled",) * 2 + (1, 0)


@pytest.mark.parametrize("method", ["cancel_job", "*"])
def test_a_stop_that_batch_refuses_is_unconfirmed_and_does_not_churn_the_status(method):
    sim = running()
    sim.fail(method, "PERMISSION_DENIED", "Permission 'batch.jobs.cancel' denied")
    sim.edit(cancel=True)
    status = sim.run_to("Stopping", "StopUnconfirmed")
    writes = len(sim.writes)
    sim.run(seconds=3600)
    assert "batch.jobs.cancel" in status.message
    assert len(sim.writes) == writes
    sim.mend()
    assert sim.run().phase == "Cancelled"


def test_a_job_cancelled_from_the_start_never_reaches_batch():
    sim = Simulation(cancel=True)
    assert (sim.run().phase, sim.cloud.history()) == ("Cancelled", [])


def test_a_cancel_during_backoff_starts_nothing():
    sim = Simulation({"jobs": [exits(50003)]})
    sim.run_to(reason="BackingOff")
    sim.edit(cancel=True)
    assert (sim.run().phase, len(sim.attempts_in_batch())) == ("Cancelled", 1)


@pytest.mark.parametrize(("value", "phase"), [(None, "Stopping"), ("an-earlier-run", "Running")])
def test_the_cancel_annotation_must_name_the_run(value, phase):
    sim = running()
    sim.metadata["annotations"] = {"batchwarden.dev/cancel": value or sim.status.run}
    assert sim.run(seconds=1).phase == phase


@pytest.mark.parametrize(
    "stop", [lambda sim: sim.edit(cancel=True), Simulation.cancel_from_outside, Simulation.delete_from_outside]
)
def test_a_success_during_a_stop_stands(stop):
    sim = running()
    sim.cloud.hold_cancels()
    stop(sim)
    job = sim.run_to("Stopping").attempts[0].job
    sim.cloud.finish_task(job)
    sim.run(seconds=20)
    sim.cloud.release_cancels()
    status = sim.run()
    assert (status.phase, status.attempt, status.attempts[0].state) == ("Succeeded", 1, "Succeeded")


@pytest.mark.parametrize("unseen", [False, True])
@pytest.mark.parametrize(
    ("stop", "end"),
    [
        (Simulation.cancel_from_outside, ("Cancelled",) * 2),
        (Simulation.delete_from_outside, ("Failed", "BatchJobLost")),
    ],
)
def test_a_job_stopped_from_outside_is_never_retried(stop, end, unseen):
    sim = running(retry={"failures": 3})
    stop(sim)
    if unseen:
        sim.sleep(600)
    status = sim.run()
    assert (status.phase, status.reason, len(sim.attempts_in_batch())) == (*end, 1)


def test_a_job_recreated_under_the_same_name_is_not_taken_for_ours():
    sim = running()
    request = sim.cloud.history()[0].request
    sim.delete_from_outside()
    sim.sleep(600)
    request.job.labels["batchwarden-run"] = "someone-else"
    sim.cloud.create_job(request)
    sim.check = lambda: None
    assert sim.run().reason == "BatchJobLost"
    assert sim.cloud.history()[1].ended_at is None


def test_a_stranger_with_the_attempts_id_is_neither_adopted_nor_cancelled():
    sim, request = with_a_create_in_limbo(ENDLESS)
    request.job.labels["batchwarden-installation"] = "another"
    sim.cloud.create_job(request)
    sim.check = lambda: None
    status = sim.run()
    sim.sleep(600)
    assert (status.reason, status.attempts[0].uid) == ("Misconfigured", None)
    assert sim.cloud.jobs()[0].status.state == batch_v1.JobStatus.State.RUNNING


@pytest.mark.parametrize("class_deleted", [False, True])
def test_a_cancel_occupies_the_id_so_that_a_late_create_runs_nothing(class_deleted):
    sim, late_request = with_a_create_in_limbo()
    if class_deleted:
        sim.classes.clear()
    sim.edit(cancel=True)
    assert sim.run().phase == "Cancelled"
    with pytest.raises(ApiError, match="already exists"):
        sim.cloud.create_job(late_request)
    (record,) = sim.attempts_in_batch()
    assert is_placeholder(record)
    assert record.request.job.allocation_policy.service_account.email == "runner@acme-ml.iam.gserviceaccount.com"


def test_a_placeholder_that_outruns_its_cancel_is_no_success():
    sim, _ = with_a_create_in_limbo()
    sim.fail("cancel_job")
    sim.edit(cancel=True)
    assert sim.run().phase == "Cancelled"
    assert sim.cloud.history()[0].task_successes == 1


@pytest.mark.parametrize(
    ("code", "edit"),
    [("UNAUTHENTICATED", {"cancel": True}), ("PERMISSION_DENIED", {"machines": [{"types": ["n2-standard-4"]}]})],
)
def test_a_refusal_that_may_pass_does_not_excuse_taking_the_id(code, edit):
    sim, late_request = with_a_create_in_limbo(ENDLESS)
    sim.fail("create_job", code)
    sim.edit(**edit)
    status = sim.run(seconds=60)
    assert (status.reason, status.attempt) == ("StopUnconfirmed", 1)
    sim.cloud.create_job(late_request)
    sim.mend()
    sim.run(seconds=300)
    assert sim.cloud.history()[0].ended_at is not None


def test_a_placeholder_keeps_the_classs_network_and_labels_even_once_the_class_is_gone():
    sim = Simulation()
    sim.set_class(network="vpc", regions=[{"name": "us-east4", "subnetwork": "s"}], externalIP=False, labels={"a": "b"})
    sim.fail("create_job")
    sim.run_to(reason="BatchUnavailable")
    sim.mend()
    sim.classes.clear()
    sim.edit(cancel=True)
    sim.run()
    job = sim.cloud.history()[0].request.job
    assert job.allocation_policy.network.network_interfaces[0].no_external_ip_address
    assert job.labels["a"] == "b"


def test_a_failure_that_came_before_the_total_deadline_is_reported_even_after_an_outage():
    sim = running({"jobs": [exits(2, after="2m")]}, timeouts={"total": "1h"})
    sim.sleep(7200)
    assert sim.run().reason == "RetriesExhausted"
