import pytest

from tests.support.manifests import SPOT, exits, quota_event, stuck
from tests.support.simulation import POLL, Simulation, since_start

STOCK_OUT = "The zone 'projects/p/zones/us-central1-a' does not have enough resources available."
HOUR = 3600
# The emulator takes 30 s to cancel a job. A run that is cut short waits for that twice: its attempt, then its receipt.
CANCEL = 2 * 30


def out_of_stock(response):
    return {"regions": {"us-central1": {"stockouts": [{"response": response}]}}}


@pytest.mark.parametrize("outage", [0, 1500])
def test_the_quota_deadline_counts_from_the_first_event_through_requeues_and_restarts(outage):
    sim = Simulation({"jobs": [stuck(quota_event())]}, timeouts={"quota": "1h"})
    sim.run_to("Waiting")
    sim.sleep(outage)
    status = sim.run()
    job, _receipt = sim.cloud.jobs()
    events = job.status.status_events
    first = next(event.event_time.ToSeconds() for event in events if "Quota" in event.description)
    assert sum("to QUEUED" in event.description for event in events) >= 2
    assert status.reason == "QuotaDeadlineExceeded"
    assert status.attempts[0].stop_time.timestamp() == first + HOUR
    assert status.completion_time.timestamp() <= first + HOUR + CANCEL + POLL
    assert (status.blocked_by.metric, status.blocked_by.limit) == ("CPUS", 64)


def test_the_quota_deadline_survives_resubmissions():
    status = Simulation({"jobs": [stuck(quota_event(), "Fail")]}, timeouts={"quota": "1h"}).run()
    assert status.reason == "QuotaDeadlineExceeded"
    assert status.attempt > 3
    assert HOUR < since_start(status.completion_time) < HOUR + 120


def test_the_quota_clock_counts_only_time_blocked_by_quota():
    sim = Simulation({"timing": {"boot": "never"}}, timeouts={"quota": "1h"})
    job = sim.run_to("Waiting").attempts[0].job
    for minutes, event in [(10, quota_event()), (40, STOCK_OUT), (120, quota_event())]:
        sim.run(seconds=minutes * 60)
        sim.cloud.add_event(job, event)
    status = sim.run()
    assert status.reason == "QuotaDeadlineExceeded"
    assert since_start(status.attempts[0].stop_time) == (10 + 40 + 120 + 20) * 60


@pytest.mark.parametrize(
    ("world", "reason", "words"),
    [
        ({"jobs": [stuck(quota_event())]}, "QuotaDeadlineExceeded", "Quota CPUS in us-central1"),
        (out_of_stock("Wait"), "CapacityDeadlineExceeded", "us-central1-"),
        (out_of_stock("Fail"), "CapacityDeadlineExceeded", "us-central1-"),
        ({"jobs": [stuck("The moon is in the wrong phase")]}, "WaitDeadlineExceeded", "wrong phase"),
        ({"jobs": [stuck("The moon is in the wrong phase", "Fail")]}, "WaitDeadlineExceeded", "wrong phase"),
        ({"timing": {"boot": "never"}}, "WaitDeadlineExceeded", "no reason"),
    ],
)
def test_every_wait_ends_at_the_wait_deadline_and_spends_no_budget(world, reason, words):
    sim = Simulation(world, timeouts={"wait": "2h"})
    status = sim.run()
    assert (status.phase, status.reason) == ("Failed", reason)
    assert words in status.message
    assert {write["deadline"] for write in sim.writes if "deadline" in write} == {"2026-01-01T02:00:00Z"}
    assert 2 * HOUR <= since_start(status.completion_time) <= 2 * HOUR + CANCEL + POLL
    assert not any(status.budgets_used.model_dump().values())


def test_resubmissions_back_off_even_if_told_not_to():
    world = out_of_stock("Fail") | {"timing": {"schedule": "0s", "errorAfter": "0s"}}
    sim = Simulation(world, retry={"backoff": {"initial": "0s", "max": "0s"}}, timeouts={"wait": "30s"})
    assert 10 < sim.run(poll=0.25).attempt <= 38


def test_a_job_that_reaches_batchs_queue_limit_is_resubmitted_for_free():
    sim = Simulation(out_of_stock("Wait") | {"timing": {"queueLimit": "1h"}})
    sim.run(lambda status: status.attempt == 2)
    sim.cloud.set_stockouts("us-central1", [])
    status = sim.run()
    assert (status.reason, status.budgets_used.failures) == ("Succeeded", 0)


def test_a_task_that_ran_between_two_polls_resets_the_waiting_clock():
    world = {"timing": {"boot": "50m"}, "jobs": [exits(50001, after="1s", attempt=1)]}
    sim = Simulation(world, machines=[SPOT], timeouts={"wait": "1h"})
    status = sim.run()
    assert "Running" not in [write["phase"] for write in sim.writes if write["attempt"] == 1]
    assert (status.reason, status.attempt) == ("Succeeded", 2)


def test_a_preemption_before_the_task_starts_does_not_reset_it():
    world = {"timing": {"boot": "50m"}, "jobs": [{"outcomes": [{"exitCode": 50001, "beforeStart": True}]}]}
    status = Simulation(world, machines=[SPOT], timeouts={"wait": "1h"}).run()
    first, second = status.attempts
    backoff = (second.start_time - first.end_time).total_seconds()
    assert status.reason == "WaitDeadlineExceeded"
    assert since_start(second.stop_time) == pytest.approx(HOUR + backoff, abs=0.01)


def test_the_waiting_clock_stands_still_while_a_failure_is_backed_off_even_through_an_outage():
    retry = {"failures": 1, "backoff": {"initial": "2h", "max": "2h"}}
    sim = Simulation({"jobs": [exits(1, attempt=1)]}, retry=retry, timeouts={"wait": "10m"})
    sim.run_to(reason="BackingOff")
    sim.sleep(24 * HOUR)
    assert sim.run().reason == "Succeeded"


def test_a_running_job_outlives_its_waiting_deadlines_whatever_its_events_say():
    sim = Simulation({"jobs": [exits(0, after="3h")]}, timeouts={"wait": "10m", "quota": "1m"})
    job = sim.run_to("Running").attempts[0].job
    sim.cloud.add_event(job, quota_event(limit=0))
    assert sim.run().reason == "Succeeded"
    assert len(sim.writes) == 4


def test_a_job_that_starts_just_before_its_deadline_is_not_stopped_on_a_stale_poll():
    sim = Simulation({"timing": {"schedule": "0s", "boot": "62s"}}, timeouts={"wait": "65s"})
    assert sim.run().reason == "Succeeded"


def test_a_job_is_not_failed_on_what_was_seen_before_an_outage():
    sim = Simulation({"jobs": [exits(0, after="3h")]}, timeouts={"wait": "10m"})
    sim.run_to("Waiting")
    sim.fail("*")
    status = sim.run(seconds=HOUR)
    assert (status.phase, status.reason) == ("Waiting", "BatchUnavailable")
    sim.mend()
    assert sim.run().reason == "Succeeded"


@pytest.mark.parametrize(
    "world", [{"jobs": [exits(0, after="never")]}, {"jobs": [exits(50003)]}, out_of_stock("Wait")], ids=str
)
def test_the_total_deadline_ends_running_retrying_and_waiting_alike(world):
    sim = Simulation(world, retry={"hostErrors": 100}, timeouts={"total": "1h"})
    status = sim.run()
    assert (status.phase, status.reason) == ("Failed", "DeadlineExceeded")
    assert HOUR <= since_start(status.completion_time) <= HOUR + CANCEL + POLL


def test_a_longer_timeout_applies_to_a_wait_in_progress():
    sim = Simulation(out_of_stock("Wait"), timeouts={"wait": "1h"})
    sim.run(seconds=HOUR - 60)
    sim.edit(timeouts={"wait": "2h"})
    assert since_start(sim.run().attempts[0].stop_time) == 2 * HOUR
