"""Edited statuses under the whole controller. tests/policy/test_unreadable_status.py has more, for one job alone."""

import pytest

from batchwarden.api import CRON_KIND, JOB_KIND
from batchwarden.controller import reconciler
from batchwarden.policy import job as reading
from tests.simulation.edits import ABSENT, STOCKED_OUT, TIMES, EditedScript, failures
from tests.support.manifests import exits


@pytest.fixture
def sim():
    with EditedScript({"jobs": [exits(0, "20m", id="job-*")]}) as sim:
        sim.set_class(limits={"activeJobs": 5})
        sim.apply("job")
        sim.run_to("job", "Running")
        sim.run(5)
        yield sim


def test_random_edits_do_no_harm():
    assert list(failures(range(20))) == []


@pytest.mark.parametrize("installation", ["Not an id!", "another"])
def test_a_job_whose_installation_was_edited_can_be_deleted(sim, installation):
    sim.edit("job", ["installation"], installation)
    sim.api.delete(sim.api.get("ml", "job"))
    assert sim.run(600, lambda: not sim.api.jobs)
    assert (sim.cloud.live_vms(), sim.errors) == (0, [])


def test_a_dependant_waits_for_the_true_result(sim):
    sim.apply("dependant", dependsOn=[{"name": "job"}])
    sim.crash(sim.leader)
    sim.edit("job", ["phase"], "Failed")
    assert sim.finish("dependant")["reason"] == "Succeeded"
    sim.edit("job", ["reason"], ABSENT)
    sim.apply("later", dependsOn=[{"name": "job"}])
    assert (sim.finish("later")["reason"], len(sim.work_of("job")), sim.errors) == ("Succeeded", 1, [])


def test_a_status_that_passes_the_checks_and_raises_is_rebuilt():
    with EditedScript({"regions": STOCKED_OUT}) as sim:
        sim.set_class()
        sim.apply("job")
        sim.run_to("job", "CapacityExhausted")
        sim.edit("job", ["attempts", 0, "stopReason"], "Running")  # a reason, but not one to stop for
        assert "raised KeyError" in sim.run_to("job", "StatusUnreadable")["message"]
        sim.api.delete(sim.api.get("ml", "job"))
        assert sim.run(600, lambda: not sim.api.jobs)
        assert all(record.ended_at for record in sim.work_of("job"))


def test_a_fault_of_the_operators_own_ends_in_a_reason_and_not_in_a_loop(sim, monkeypatch):
    def decide(job, *rest, real=reconciler.decide):
        return real(job, *rest) if job.status.needs_search and not job.status.written_for else 1 / 0

    with monkeypatch.context() as patch:
        patch.setattr(reconciler, "decide", decide)
        sim.touch("job")
        sim.run(600)
    assert (sim.status("job")["reason"], sum("will be rebuilt" in e for e in sim.errors)) == ("StatusUnreadable", 3)
    assert (sim.finish("job")["reason"], len(sim.work_of("job"))) == ("Succeeded", 1)

    counts = sim.leader.operator._reconciler._rebuilds
    assert len(counts) == 1
    sim.api.delete(sim.api.get("ml", "job"))
    assert sim.run(60, lambda: not counts)


def test_an_object_that_cannot_be_read_at_all_stops_no_other_and_keeps_its_batch_job(sim, monkeypatch):
    def read_status(body, *rest, real=reading.read_status):
        return 1 / 0 if body["metadata"]["name"] == "job" else real(body, *rest)

    monkeypatch.setattr(reading, "read_status", read_status)
    sim.crash(sim.leader)
    sim.edit("job", ["attempts"], [])
    sim.apply("bystander")
    assert sim.finish("bystander")["reason"] == "Succeeded"
    sim.run(300)
    assert (sim.cloud.live_vms(), [error for error in sim.errors if "ml/job" not in error]) == (1, [])


@pytest.mark.parametrize("time", TIMES[:4])
def test_a_schedule_goes_on_past_times_that_cannot_be_read(time):
    with EditedScript() as sim:
        sim.set_class()
        sim.apply_cron("cron", "*/5 * * * *")
        sim.run(590)
        sim.edit(max(sim.api.jobs)[1], ["completionTime"], time, JOB_KIND)
        sim.edit("cron", ["cursor", "time"], time, CRON_KIND)
        sim.run(300)
        assert ([job["status"]["reason"] for job in sim.api.jobs.values()], sim.errors) == (["Succeeded"] * 2, [])
