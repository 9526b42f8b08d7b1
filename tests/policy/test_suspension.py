import asyncio

import pytest

from tests.support.conventions import is_placeholder
from tests.support.manifests import exits, types
from tests.support.simulation import Simulation

REGIONS = ("us-central1", "us-east4")
OUT_OF_STOCK = {"regions": {region: {"stockouts": [{}]} for region in REGIONS}}


def test_a_job_created_suspended_submits_nothing_and_has_no_deadline():
    sim = Simulation(suspend=True, timeouts={"wait": "1h"})
    status = sim.run(seconds=7200, poll=600)
    assert (status.phase, status.deadline, len(sim.writes), sim.cloud.history()) == ("Suspended", None, 1, [])
    sim.edit(suspend=False)
    assert sim.run().reason == "Succeeded"


def test_a_running_attempt_goes_on_and_its_retry_is_held():
    sim = Simulation({"jobs": [exits(1, "10m", attempt=1)]}, retry={"failures": 1})
    sim.run_to("Running")
    sim.edit(suspend=True)
    status = sim.run(seconds=3600)
    assert (status.phase, status.deadline, [a.cause for a in status.attempts]) == (
        "Suspended",
        None,
        ["ApplicationError"],
    )
    sim.edit(suspend=False)
    assert sim.run().reason == "Succeeded"


def test_a_waiting_attempt_is_withdrawn_and_the_clock_goes_on_from_where_it_stood():
    sim = Simulation(OUT_OF_STOCK, REGIONS, timeouts={"wait": "20m", "candidate": "30m"})
    sim.run(seconds=600)
    sim.edit(suspend=True)
    status = sim.run(seconds=86400, poll=600)
    assert (status.phase, status.last_attempt.stop_reason) == ("Suspended", "Suspended")
    assert sim.cloud.history()[0].ended_at
    sim.edit(suspend=False)
    resumed = sim.time
    status = sim.run()
    assert (status.reason, [a.region for a in status.attempts]) == ("CapacityDeadlineExceeded", ["us-central1"] * 2)
    assert status.last_attempt.stop_time.timestamp() - resumed == pytest.approx(600, abs=15)
    assert sum(status.budgets_used.model_dump().values()) == 0


def test_a_suspension_inside_a_resubmissions_backoff_stops_the_clock_for_just_that_long():
    world = {"regions": {"us-central1": {"stockouts": [{"response": "Fail"}]}}}
    sim = Simulation(world, retry={"backoff": {"initial": "10m"}}, timeouts={"wait": "1h"})
    deadline = sim.run_to(reason="BackingOff").deadline
    sim.edit(suspend=True)
    assert sim.run(seconds=60).deadline is None
    sim.edit(suspend=False)
    status = sim.run(seconds=0)
    assert (status.reason, status.blocked_by, (status.deadline - deadline).seconds) == ("BackingOff", None, 60)


def test_a_job_resumed_while_its_withdrawal_cannot_be_confirmed_has_a_deadline_again():
    sim = Simulation(OUT_OF_STOCK, REGIONS)
    sim.run_to("Waiting")
    sim.edit(suspend=True)
    assert sim.run(seconds=0).deadline is None
    sim.fail("*")
    sim.edit(suspend=False)
    status = sim.run(seconds=0)
    assert (status.reason, status.deadline is not None) == ("StopUnconfirmed", True)


def test_an_attempt_that_batch_never_confirmed_is_withdrawn_without_running_the_task():
    sim = Simulation(machines=types("n2-standard-4"))
    sim.fail("create_job")
    asyncio.run(sim.reconcile())
    sim.mend()
    sim.edit(suspend=True)
    sim.run_to("Suspended")
    assert [is_placeholder(record) for record in sim.cloud.history()] == [True]


@pytest.mark.parametrize(
    ("edit", "reason"), [({"cancel": True}, "Cancelled"), ({"timeouts": {"total": "1h"}}, "DeadlineExceeded")]
)
def test_a_suspended_job_can_still_be_ended(edit, reason):
    sim = Simulation(suspend=True)
    sim.run_to("Suspended")
    sim.edit(**edit)
    assert sim.run(poll=600).reason == reason
