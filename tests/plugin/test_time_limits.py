"""The limit that `timeouts.task` puts on a running job, in its status and in `why`."""

from datetime import timedelta

import pytest

from batchwarden.policy.deadlines import timestamp
from tests.plugin.test_why import report, shown
from tests.support.manifests import exits
from tests.support.simulation import Simulation

FOR_EVER = {"jobs": [exits(0, after="never")]}
HOUR = timedelta(hours=1)


@pytest.mark.parametrize(
    ("of_class", "own", "hours", "words", "column"),
    [
        ({}, {}, 24, "timeouts.task: 24h, the default", " (default)"),
        ({"task": "3h"}, {}, 3, "timeouts.task: 3h, the class's default", " (class default)"),
        ({"task": "3h"}, {"task": "24h", "total": "30h"}, 24, "timeouts.task: 24h", ""),
    ],
)
def test_a_running_job_shows_when_batch_will_stop_it(capsys, of_class, own, hours, words, column):
    sim = Simulation(FOR_EVER, timeouts=own)
    sim.set_class(defaults={"timeouts": of_class})
    status = sim.run_to("Running")
    assert status.deadline == status.last_attempt.task_start_time + hours * HOUR
    assert status.deadline_summary == timestamp(status.deadline) + column
    assert f"Batch stops it at {timestamp(status.deadline)} ({words})." in status.message
    assert f"by {words}\n" in shown(sim, capsys)
    assert report(sim, classes={}) == report(sim)


def test_a_total_that_comes_first_is_the_deadline():
    sim = Simulation(FOR_EVER, timeouts={"total": "2h"})
    status = sim.run_to("Running")
    assert (status.deadline, report(sim).deadline.setting) == (status.start_time + 2 * HOUR, "timeouts.total")
    assert "timeouts.task" not in status.message


def test_an_edit_moves_only_the_next_attempts_deadline_and_batch_ends_the_try():
    sim = Simulation(FOR_EVER, timeouts={"task": "10m"}, retry={"failures": 1})
    first = sim.run_to("Running").deadline
    sim.edit(timeouts={"task": "1h"})
    status = sim.run(seconds=60)
    assert (status.deadline, report(sim).deadline.source) == (first, "EarlierSetting")
    assert "10m when this attempt was created" in status.message

    assert sim.run_to(reason="BackingOff").last_attempt.exit_code == 50005
    status = sim.run_to("Running")
    assert status.deadline == status.last_attempt.task_start_time.replace(microsecond=0) + HOUR


def test_a_run_that_was_stored_without_its_limit_learns_it_from_batch():
    sim = Simulation(FOR_EVER, timeouts={"task": "2h"})
    deadline = sim.run_to("Running").deadline
    for name in ("taskDeadline", "taskTimeoutSeconds"):
        del sim.writes[-1]["attempts"][0][name]
    sim.edit(timeouts={"task": "9h"})
    sim.sleep(600)
    assert sim.run(seconds=60).deadline == deadline


def test_a_gangs_limit_counts_from_its_first_node_however_late_the_operator_looks():
    sim = Simulation(FOR_EVER, gang={"nodes": 2}, timeouts={"task": "1h"})
    sim.run_to("Waiting")
    sim.sleep(1800)
    deadline = sim.run_to("Running").deadline
    assert sim.run(seconds=deadline.timestamp() - sim.time - 1).phase == "Running"
    assert sim.run(seconds=120).last_attempt.cause == "Timeout"


def test_an_array_shows_a_limit_for_each_task_and_outlives_it(capsys):
    world = {"jobs": [exits(0, after="8m")]}
    sim = Simulation(world, array={"count": 3, "parallelism": 1})
    sim.set_class(defaults={"timeouts": {"task": "10m"}})
    status = sim.run_to("Running")
    assert (status.deadline, status.deadline_summary) == (None, "10m per task (class default)")
    assert "Deadline  for each try of a task, by timeouts.task: 10m, the class's default\n" in shown(sim, capsys)
    assert (sim.run().phase, sim.status.deadline_summary) == ("Succeeded", None)


@pytest.mark.parametrize("world", [{}, {"limitsMaxRunDuration": True}])
@pytest.mark.parametrize(
    ("machine", "days"),
    [
        ({}, 14),
        ({"types": ["g2-standard-4"], "provisioning": "FlexStart"}, 7),
        ({"types": ["a3-highgpu-8g"], "reservation": "NO_RESERVATION"}, 7),
    ],
)
def test_a_limit_above_batchs_own_is_capped_and_shown_as_that(capsys, world, machine, days):
    sim = Simulation(FOR_EVER | world, timeouts={"task": "365d"}, machines=[machine])
    status = sim.run_to("Running")
    assert status.deadline == status.last_attempt.task_start_time + timedelta(days=days)
    assert status.deadline_summary == f"{timestamp(status.deadline)} (Batch's limit)"
    assert f"by timeouts.task: {days}d, the most that Batch allows\n" in shown(sim, capsys)
    ended = sim.run(seconds=15 * 86400, poll=86400)
    assert ended.last_attempt.cause == "Timeout"
    for advice in (ended.message, report(sim).next_steps[0].text):
        assert (f"Batch allows a try at most {days}d" in advice, "timeouts.task" in advice) == (True, False)
    assert sim.attempts_in_batch()[0].ended_at == pytest.approx(status.deadline.timestamp(), abs=1)


def test_a_batch_job_that_was_created_with_more_shows_the_real_limit():
    def ask_for_a_year(method, request, done):
        if method == "create_job":
            request.job.task_groups[0].task_spec.max_run_duration.FromTimedelta(timedelta(days=365))

    sim = Simulation(FOR_EVER, timeouts={"task": "365d"})
    sim.client.trouble = ask_for_a_year
    status = sim.run_to("Running")
    assert status.deadline == status.last_attempt.task_start_time + timedelta(days=14)
