"""Jobs end right where Batch takes the stricter reading of what Google doesn't document."""

from collections import Counter
from importlib import resources

import pytest
import yaml
from google.cloud import batch_v1

from batchwarden.api.job_class import BatchJobClassSpec
from batchwarden.sandbox.examples import example_class, example_jobs, is_at_rest
from tests.support.arrays import by_index, successes
from tests.support.conventions import indexes_of, is_placeholder
from tests.support.manifests import FLUX, SPOT, STANDARD, exits, types
from tests.support.simulation import Simulation, google_error

STRICT = {"strict": True}
FIRST_200_FAIL = {"jobs": [exits(1, attempt=1, taskIndexes=list(range(200)))]}
REGIONS = ("us-central1", "us-east4")


def test_the_examples():
    world = yaml.safe_load(resources.files("batchwarden.sandbox").joinpath("world.yaml").read_text()) | STRICT
    job_class = BatchJobClassSpec.model_validate(example_class()["spec"] | {"namespaces": ["*"]})
    sim, reasons = None, {}
    for example in example_jobs():
        sim = Simulation(world, name=example.name, surveyed=True, beside=sim, **example.manifest["spec"])
        sim.classes = {"example": job_class}
        reasons[example.name] = sim.run(is_at_rest, poll=1).reason
    assert reasons == {example.name: example.expected_reason for example in example_jobs()}


def submitted(sim):
    return [indexes_of(record) for record in sim.attempts_in_batch()]


def test_an_array_of_1000_runs_each_index_once_on_its_first_choice_of_machine():
    sim = Simulation(STRICT, array={"count": 1000}, machines=[SPOT, STANDARD])
    status = sim.run()
    assert (status.reason, status.succeeded_indexes) == ("Succeeded", "0-999")
    assert submitted(sim) == [list(range(first, first + 200)) for first in range(0, 1000, 200)]
    assert sum(record.task_starts for record in sim.cloud.history()) == 1000
    assert [attempt.state for attempt in status.attempts] == ["Rejected"] + ["Succeeded"] * 5
    assert {attempt.provisioning for attempt in status.attempts} == {"Spot"}
    assert not any(status.budgets_used.model_dump().values())
    assert "BackingOff" not in {written["reason"] for written in sim.writes}


@pytest.mark.parametrize("lost_at", [2, 99], ids=["in the first part", "after the end"])
def test_an_array_in_parts_goes_on_after_a_rebuild(lost_at):
    world = STRICT | {"jobs": [by_index("210", 1, 0)]}
    sim = Simulation(world, runId="a", array={"count": 450}, retry={"failures": 1})
    sim.run(lambda status: status.attempt == lost_at and status.phase == "Running")
    sim.rebuild()
    status = sim.run()
    assert (status.reason, status.budgets_used.failures) == ("Succeeded", 1)
    assert successes(sim.cloud) == set(range(450))


def shown(sim):
    return [(attempt.number, attempt.state) for attempt in sim.status.attempts]


@pytest.mark.parametrize("has_receipt", [False, True])
def test_a_rebuilt_cluster_repeats_no_request_that_batch_has_refused(has_receipt):
    task = {"script": "true", "cpu": 2, "memory": "8Gi"}
    array = {"count": 450, "parallelism": 201}
    sim = Simulation(STRICT, runId="a", task=task, array=array, machines=types("n2-standard-2"))
    sim.run_to("Running")
    sim.edit(suspend=True)
    sim.run_to("Suspended")
    assert shown(sim) == [(1, "Rejected"), (2, "Rejected"), (3, "Succeeded")]
    if has_receipt:
        sim.sleep(46 * 86400)
        sim.run(seconds=60)
        assert sim.receipts()
    sim.edit(suspend=False)
    sim.rebuild()
    assert sim.run(poll=120).reason == "Succeeded"
    assert shown(sim)[-3:] == [(3, "Succeeded"), (4, "Succeeded"), (5, "Succeeded")]


@pytest.mark.parametrize("backup", [None, "Submitting", "Running"])
@pytest.mark.parametrize("world", [FIRST_200_FAIL, STRICT], ids=["retried", "split"])
def test_no_index_runs_again_when_the_first_job_is_gone(world, backup):
    """The second job has the first 200 indexes because they failed, or the last 10 because the array was split."""
    sim = Simulation(world, runId="a", array={"count": 210}, retry={"failures": 1})
    assert sim.run(poll=60).reason == "Succeeded"
    sim.cloud.delete_job(batch_v1.DeleteJobRequest.pb()(name=sim.attempts_in_batch()[0].name))
    sim.sleep(3600)
    sim.restore(next((written for written in sim.writes if written["reason"] == backup), None))
    assert (sim.run().reason, len(sim.attempts_in_batch())) == ("BatchJobLost", 2)


def test_no_index_runs_again_when_the_job_that_a_backup_shows_as_live_is_gone():
    sim = Simulation(STRICT, runId="a", array={"count": 401})
    assert sim.run(poll=60).reason == "Succeeded"
    sim.cloud.delete_job(batch_v1.DeleteJobRequest.pb()(name=sim.attempts_in_batch()[1].name))
    sim.sleep(3600)
    sim.restore([written for written in sim.writes if written.get("attempt") == 3][-1])
    status = sim.run()
    assert (status.reason, status.succeeded_indexes, len(sim.attempts_in_batch())) == ("BatchJobLost", "0-199,400", 3)


def test_an_erased_status_does_not_revive_a_run_whose_first_attempt_was_refused():
    sim = Simulation(STRICT | {"jobs": [exits(0, "1h")]}, array={"count": 201, "parallelism": 200})
    sim.run_to("Running")
    sim.cancel_from_outside()
    sim.run_to("Cancelled")
    sim.sleep(1)
    sim.writes = []
    assert (sim.run().reason, len(sim.attempts_in_batch())) == ("Cancelled", 1)


def test_a_large_array_that_is_refused_for_its_machine_is_not_split_on_the_next():
    def refuse_n2(method, request, done):
        if method == "create_job" and "n2-" in request.job.allocation_policy.instances[0].policy.machine_type:
            raise google_error("INVALID_ARGUMENT", "machine_type field is invalid")

    sim = Simulation(array={"count": 250}, machines=types("n2-standard-16", "e2-standard-16"))
    sim.client.trouble = refuse_n2
    assert (sim.run().reason, submitted(sim)) == ("Succeeded", [list(range(250))])


def test_a_gang_that_batch_finds_too_large_fails_at_once_with_its_words():
    status = Simulation(STRICT, gang={"nodes": 201}).run()
    assert (status.reason, "task_environments" in status.message) == ("Misconfigured", True)


@pytest.mark.parametrize("is_tracked", [False, True], ids=["by runId", "by Flux"])
def test_a_rebuild_finds_a_run_in_a_region_that_the_class_has_dropped(is_tracked):
    sim = Simulation(STRICT, REGIONS, **({} if is_tracked else {"runId": "a"}))
    sim.metadata["labels"] = FLUX if is_tracked else {}
    assert sim.run().last_attempt.region == REGIONS[0]
    sim.rebuild()
    sim.set_class(REGIONS[1])
    assert (sim.run().reason, len(sim.attempts_in_batch())) == ("Succeeded", 1)


@pytest.mark.parametrize("restarts", [False, True])
def test_a_placeholder_and_a_receipt_are_cancelled_though_the_first_cancel_is_refused(restarts):
    def lose_real_creates(method, request, done):
        if method == "create_job" and "batchwarden-placeholder" not in request.job.labels:
            raise google_error()
        if method == "cancel_job":
            cancels[request.name] += not done

    sim, cancels = Simulation(STRICT, runId="a"), Counter()
    sim.client.trouble = lose_real_creates
    sim.run_to(reason="BatchUnavailable")
    sim.edit(cancel=True)
    assert sim.run(each_step=sim.env.restart if restarts else None).reason == "Cancelled"
    records = sim.cloud.history()
    assert [(is_placeholder(r), cancels[r.name] > 1, bool(r.ended_at), r.task_starts) for r in records] == [
        (True, True, True, 0)
    ] * 2
    assert "StopUnconfirmed" not in {written["reason"] for written in sim.writes}


def test_a_cancel_that_goes_on_being_refused_is_shown():
    sim = Simulation(STRICT | {"timing": {"earlyCancel": "10m"}, "jobs": [exits(0, "never")]})
    sim.run_to("Waiting")
    sim.edit(cancel=True)
    assert "FAILED_PRECONDITION" in sim.run_to("Stopping", "StopUnconfirmed").message
    assert sim.run().reason == "Cancelled"
    assert sim.attempts_in_batch()[0].ended_at
