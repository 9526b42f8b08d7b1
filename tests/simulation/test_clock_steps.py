"""The operator's clock is stepped, or a new leader's differs. The promises are checked throughout, as in any seed."""

import pytest

from tests.simulation.script import Script
from tests.simulation.truth import seconds_at
from tests.simulation.weather import Fate
from tests.support.manifests import exits, quota_event, stuck

HOUR = 3600
either_way = pytest.mark.parametrize("step", [-HOUR, HOUR])


@pytest.fixture
def sim():
    with Script() as sim:
        sim.set_class()
        yield sim
    assert sim.promises.broken == {}


def take_over_with_clock(sim, skew):
    sim.next_skew = skew
    sim.crash(sim.leader)
    assert sim.run(100, lambda: sim.leader)


@either_way
def test_an_end_is_seen_within_a_poll(sim, step):
    sim.cloud.add_rule(exits(0, "5m"))
    sim.apply("job", timeouts={"total": "30m"})
    sim.run_to("job", "Running")
    sim.step_clock(step)

    assert sim.finish("job")["phase"] == "Succeeded"
    assert sim.true_time() - sim.cloud.history()[0].ended_at < sim.poll + 1


@either_way
@pytest.mark.parametrize("setting", ["wait", "quota", "total"])
@pytest.mark.parametrize("fate", [None, Fate.LOST], ids=["", "a reply is lost"])
def test_a_timeout_keeps_its_length(sim, step, setting, fate):
    sim.cloud.add_rule(stuck(quota_event()))
    sim.apply("job", timeouts={setting: "10m"})
    due = seconds_at(sim.run_to("job", "QuotaExceeded")["deadline"])
    sim.run(200)
    sim.weather.traps += [("write_status", "job", fate)] if fate else []
    sim.step_clock(step)
    sim.run(100)
    assert seconds_at(sim.status("job")["deadline"]) == pytest.approx(due + step, abs=1)

    assert sim.run_to("job", "QuotaDeadlineExceeded" if setting != "total" else "DeadlineExceeded")
    assert sim.agenda.now == pytest.approx(due, abs=3)


@either_way
def test_a_backoff_keeps_its_length(sim, step):
    sim.cloud.add_rule(exits(1, attempt=1))
    sim.apply("job", retry={"failures": 1, "backoff": {"initial": "5m"}})
    due = seconds_at(sim.run_to("job", "BackingOff")["retryTime"])
    sim.step_clock(step)

    sim.run_to("job", "Submitting")
    assert sim.agenda.now == pytest.approx(due, abs=3)


@either_way
def test_a_blocked_job_moves_on_in_time(sim, step):
    sim.set_class("us-central1", "us-east4")
    sim.cloud.set_stockouts("us-central1", [{}])
    sim.apply("job", machines=[{"types": ["n2-standard-4"]}], timeouts={"candidate": "5m"})
    due = seconds_at(sim.run_to("job", "CapacityExhausted")["attempts"][0]["blockedTime"]) + 300
    sim.step_clock(step)

    sim.run_to("job", "FailingOver")
    assert sim.agenda.now == pytest.approx(due, abs=3)


@either_way
def test_a_partial_gang_is_released_in_time_though_googles_clock_differs(sim, step):
    sim.cloud.set_outages([{"api": "all"}])
    sim.cloud.set_quota("us-central1", "N2_CPUS", 8)
    sim.apply("neighbour", machines=[{"types": ["n2-standard-4"]}])
    sim.cloud.add_rule(exits(0, "2h"))
    sim.run_to("neighbour", "Running")
    sim.step_clock(step)
    sim.apply("job", machines=[{"types": ["n2-standard-4"]}], gang={"nodes": 2, "assembleWithin": "5m"})
    applied = sim.agenda.now

    assert sim.run(2 * HOUR, lambda: sim.status("job")["reason"] == "GangIncomplete")
    assert 300 <= sim.agenda.now - applied < 310 + sim.poll


def test_a_new_leader_whose_clock_is_behind_does_not_wait_for_it_to_catch_up(sim):
    sim.cloud.add_rule(exits(1, attempt=1))
    sim.apply("retried", retry={"failures": 1, "backoff": {"initial": "5m"}})
    sim.apply("stuck", className="missing", timeouts={"wait": "10m"})
    sim.run_to("retried", "BackingOff")
    take_over_with_clock(sim, -HOUR)
    sim.run(610)

    assert (sim.status("retried")["phase"], sim.status("stuck")["phase"]) == ("Succeeded", "Failed")


def test_a_stockout_is_forgotten_in_time(sim):
    sim.set_class("us-central1", "us-east4")
    sim.cloud.set_stockouts("us-central1", [{"response": "Fail"}])
    sim.apply("first", machines=[{"types": ["n2-standard-4"]}])
    assert sim.finish("first")["attempts"][-1]["region"] == "us-east4"
    sim.cloud.set_stockouts("us-central1", [])
    sim.step_clock(-HOUR)
    sim.run(300)
    sim.apply("second", machines=[{"types": ["n2-standard-4"]}])

    assert sim.finish("second")["attempts"][0]["region"] == "us-central1"


def test_a_raised_quota_is_read_in_time(sim):
    sim.cloud.set_quota("us-central1", "N2_CPUS", 4)
    spec = {"machines": [{"types": ["n2-standard-4"]}], "gang": {"nodes": 2}, "retry": {"whenQuotaTooLow": "Wait"}}
    sim.apply("job", **spec)
    sim.run_to("job", "QuotaExceeded")
    sim.step_clock(-HOUR)
    sim.cloud.set_quota("us-central1", "N2_CPUS", 8)

    assert sim.run(400, lambda: sim.cloud.history())


def fired(sim):
    return [time / 60 for time in sim.promises.schedules.crons["cron"].jobs]


def test_a_schedule_repeats_no_time_when_the_clock_goes_back(sim):
    sim.apply_cron("cron", "*/10 * * * *", successfulJobsHistoryLimit=0)
    sim.run(25 * 60)
    sim.step_clock(-20 * 60)
    sim.run(30 * 60)

    assert fired(sim) == [10, 20, 30]


def test_a_schedule_fires_its_newest_time_within_a_poll_when_the_clock_goes_forward(sim):
    sim.apply_cron("cron", "*/30 * * * *")
    sim.run(10)
    sim.step_clock(HOUR)
    sim.run(sim.poll + 2)

    assert fired(sim) == [60]


def test_a_schedule_does_not_wait_for_a_date_that_a_wrong_clock_once_showed(sim):
    year = 365 * 24 * HOUR
    sim.apply_cron("cron", "*/10 * * * *")
    for step in (year, -year):
        sim.run(120)
        sim.step_clock(step)
    sim.run(20 * 60)

    assert fired(sim) == [year / 60, 10, 20]
