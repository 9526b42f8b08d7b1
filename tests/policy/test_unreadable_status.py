"""A status that was edited into nonsense is rebuilt from Batch. Nothing runs twice, and nothing is left running."""

import asyncio
from copy import deepcopy

import pytest

from tests.support.arrays import by_index, successes
from tests.support.manifests import exits
from tests.support.simulation import Simulation

REGIONS = ("us-central1", "us-east4")
FAILS_OVER = {"regions": {"us-central1": {"stockouts": [{}]}, "us-east4": {}}}

# The API server takes all of these but the last two, which a CRD that is newer than the operator lets through.
EDITS = {
    "job name": lambda status: status["attempts"][-1].update(job="nonsense"),
    "another's job": lambda status: status["attempts"][-1].update(job="projects/p/locations/r/jobs/other-1"),
    "cpu": lambda status: status["attempts"][-1].update(cpu="lots"),
    "memory": lambda status: status["attempts"][-1].update(memory=""),
    "number": lambda status: status["attempts"][-1].update(number=-3),
    "stop reason": lambda status: status["attempts"][-1].update(stopReason="Because"),
    "ended": lambda status: status["attempts"][-1].update(endTime="2026-01-01T00:00:00Z"),
    "two open": lambda status: status["attempts"][0].pop("endTime"),
    "run": lambda status: status.update(run="0123456789abcdef"),
    "no run": lambda status: status.pop("run"),
    "phase": lambda status: status.update(phase="Succeeded"),
    "finished": lambda status: status.update(phase="Succeeded", completionTime="2026-01-01T00:00:00Z"),
    "indexes": lambda status: status.update(succeededIndexes="one,two"),
    "too many indexes": lambda status: status.update(failedIndexes="0-99999999999"),
    "ledger": lambda status: status.update(indexLedger="AAAA"),
    "grown memory": lambda status: status.update(grownMemory="more"),
    "earlier jobs": lambda status: status.update(earlierJobs=["x"]),
    "more earlier jobs": lambda status: status.update(moreEarlierJobs={"us-central1": "1-99999999999"}),
    "year 0": lambda status: status.update(startTime="0000-01-01T00:00:00Z"),
    "year 9999": lambda status: status["attempts"][-1].update(taskStartTime="9999-12-31T23:59:59Z"),
    "long wait": lambda status: status.update(waiting={"wait": {"earlierMilliseconds": 2**63 - 1}}),
    "array": lambda status: status["attempts"][-1].update(array={"count": 1, "indexes": "0"}),
    "region": lambda status: status["attempts"][-1].update(region="x"),
    "project": lambda status: status["class"].update(project="another-project"),
    "definition": lambda status: status.update(definition="x"),
    "defaults": lambda status: status.update(classTerms={"defaults": {"array": "x"}}),
    "state": lambda status: status["attempts"][-1].update(state="Dancing"),
    "no candidate": lambda status: status["attempts"][-1].pop("candidate"),
}


def running(**spec):
    sim = Simulation({"jobs": [exits(0, "1h")]} | FAILS_OVER, REGIONS, timeouts={"candidate": "1m"}, **spec)
    sim.run_to("Running")
    return sim


def spoil(sim, edit):
    status = deepcopy(sim.writes[-1])
    edit(status)
    sim.writes, sim.is_status_edited = [status], True
    asyncio.run(sim.reconcile())
    del sim.writes[0]


@pytest.mark.parametrize("edit", EDITS)
def test_the_reason_shows_and_the_run_goes_on(edit):
    sim = running()
    spoil(sim, EDITS[edit])
    assert (sim.writes[0]["phase"], sim.writes[0]["reason"]) == ("Pending", "StatusUnreadable")
    assert (sim.status.phase, "could not be read" in sim.status.warning) == ("Running", True)
    assert (sim.run(poll=600).reason, len(sim.cloud.history())) == ("Succeeded", 2)


@pytest.mark.parametrize("edit", EDITS)
def test_it_can_be_deleted_without_a_leak(edit):
    sim = running(runId="a")
    sim.metadata["deletionTimestamp"] = "2026-01-01T00:00:00Z"
    spoil(sim, EDITS[edit])
    assert sim.metadata["finalizers"]
    assert (sim.run().reason, sim.cloud.live_vms(), sim.metadata["finalizers"]) == ("Cancelled", 0, [])


@pytest.mark.parametrize("edit", [dict.clear, lambda status: status.update(attempts=[])])
def test_attempts_that_were_erased_are_found_again(edit):
    sim = running()
    spoil(sim, edit)
    assert (sim.run(poll=600).reason, len(sim.cloud.history())) == ("Succeeded", 2)


def test_the_deletion_waits_while_batch_cannot_be_read():
    sim = running()
    sim.fail("*")
    sim.metadata["deletionTimestamp"] = "2026-01-01T00:00:00Z"
    spoil(sim, EDITS["cpu"])
    status = sim.run(seconds=2 * 86400, poll=3600)
    assert (status.phase, "attempts[1]" in status.warning, len(sim.metadata["finalizers"])) == ("Pending", True, 1)


ARRAY_EDITS = {
    "ledger": EDITS["ledger"],
    "no array": lambda status: status["attempts"][-1].pop("array"),
    "past the count": lambda status: status["attempts"][-1]["array"].update(indexes="4-7"),
    "no successes": lambda status: status.pop("succeededIndexes"),
}


@pytest.mark.parametrize("edit", ARRAY_EDITS)
def test_an_array_runs_no_index_twice(edit):
    sim = Simulation({"jobs": [by_index("2", 1, 0)]}, array={"count": 4}, retry={"failures": 1})
    sim.run_to(reason="BackingOff")
    spoil(sim, ARRAY_EDITS[edit])
    assert sim.writes[0]["reason"] == "StatusUnreadable"
    assert (sim.run().reason, successes(sim.cloud)) == ("Succeeded", {0, 1, 2, 3})


@pytest.mark.parametrize("edit", ["job name", "indexes", "run", "state"])
def test_a_finished_job_stays_finished(edit):
    sim = running()
    sim.run(poll=600)
    spoil(sim, EDITS[edit])
    assert (sim.status.phase, "could not be read" in sim.status.warning) == ("Succeeded", True)
    writes = len(sim.writes)
    sim.run()
    assert (len(sim.writes), len(sim.cloud.history())) == (writes, 2)


REVIVALS = {
    "phase": lambda status: status.update(phase="Pending"),
    "success": lambda status: status.update(phase="Succeeded"),
    "no completionTime": lambda status: status.pop("completionTime"),
    "both": lambda status: (status.update(phase="Pending"), status.pop("completionTime")),
    "erased": dict.clear,
}


@pytest.mark.parametrize("edit", REVIVALS)
@pytest.mark.parametrize("outage", [None, 1, 7200])
def test_a_job_that_failed_at_a_deadline_stays_failed(edit, outage):
    sim = Simulation({"jobs": [exits(0, "1h")]}, timeouts={"total": "5m"})
    sim.run_to("Failed")
    if outage:
        sim.sleep(outage)
    spoil(sim, REVIVALS[edit])
    assert (sim.run().reason, len(sim.attempts_in_batch())) == ("DeadlineExceeded", 1)


@pytest.mark.parametrize("outage", [None, 7200])
def test_an_erased_job_is_found_in_a_region_that_it_would_not_choose_now(outage):
    sim = Simulation(regions=REGIONS)
    sim.run_to("Succeeded")
    sim.set_class(*reversed(REGIONS))
    if outage:
        sim.sleep(outage)
    spoil(sim, dict.clear)
    assert (sim.run().reason, len(sim.attempts_in_batch())) == ("Succeeded", 1)


def test_nothing_is_run_if_batch_has_forgotten_the_attempts():
    sim = running()
    sim.sleep(70 * 86400)
    spoil(sim, EDITS["cpu"])
    assert (sim.status.phase, sim.status.reason, len(sim.cloud.history())) == ("Failed", "StatusUnreadable", 2)
