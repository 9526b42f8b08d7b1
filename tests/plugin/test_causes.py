"""`why` for schedules and for many jobs at once, on statuses that the real policy writes."""

from datetime import timedelta

import pytest

from batchwarden.api.cron import CronReason
from batchwarden.cli.terminal import say
from batchwarden.cli.why_screen import groups_screen, schedule_screen
from batchwarden.plugin.case import read_case
from batchwarden.plugin.causes import group_by_cause
from batchwarden.plugin.schedule_report import ADVICE, report_on_schedule
from tests.cron.test_decide import World, at
from tests.support.manifests import exits, quota_event, stuck, types
from tests.support.simulation import Simulation


def case(reason, world=None, name="job", terms=None, **spec):
    sim = Simulation(world, name=name, **spec)
    sim.set_class(**terms or {})
    sim.run_to(reason=reason)
    return read_case(sim.body, sim.classes)


def short_of(metric, name, **terms):
    world = {"jobs": [stuck(quota_event(metric, 64))]}
    return case("QuotaExceeded", world, name, terms, machines=types("n2-standard-4"))


def schedule(*clocks, **spec):
    world = World(**spec)
    for clock in ("00:10", *clocks):
        world.now = at(clock)
        for _ in range(3):
            list(world.reconcile())
    return world


def report(world):
    return report_on_schedule(world.cron, list(world.jobs.values()), world.now, "-n ml")


def printed(lines, capsys):
    for line in lines:
        say(*line)
    return capsys.readouterr().out


def test_what_is_blocked_now_comes_first_however_many_have_failed(capsys):
    cases = [case("RetriesExhausted", {"jobs": [exits(3)]})] * 50 + [case("Suspended", suspend=True)] * 9
    cases += [short_of("CPUS", "a"), short_of("N2_CPUS", "b"), short_of("N2_CPUS", "c")]
    cases += [short_of("N2_CPUS", "d", project="acme-web"), case("Running", array={"count": 2}), case("Succeeded")]
    schedules = [schedule(), schedule(suspend=True), schedule(timeZone="Mars/Olympus")]
    groups = group_by_cause(cases, map(report, schedules))
    assert [(group.state, group.kind, group.cause, group.detail, group.count) for group in groups] == [
        ("Blocked", "BatchJob", "QuotaExceeded", "N2_CPUS in us-central1, project acme-ml", 2),
        ("Blocked", "CronBatchJob", "InvalidSpec", None, 1),
        ("Blocked", "BatchJob", "QuotaExceeded", "CPUS in us-central1, project acme-ml", 1),
        ("Blocked", "BatchJob", "QuotaExceeded", "N2_CPUS in us-central1, project acme-web", 1),
        ("Waiting", "BatchJob", "Suspended", None, 9),
        ("Waiting", "CronBatchJob", "Suspended", None, 1),
        ("Ended", "BatchJob", "RetriesExhausted", "ApplicationError", 50),
    ]
    text = printed(groups_screen(groups, cases[-4].status.blocked_by.since + timedelta(hours=1)), capsys)
    assert "2 jobs\n          ml/b (for 1h), ml/c\n" in text
    assert "ml/job, ml/job and 47 more" in text


def test_an_array_that_runs_is_listed_if_the_rest_of_it_is_held_up():
    running = case("Running", array={"count": 2})
    running.spec["suspend"] = True
    assert group_by_cause([running], []) == []
    running.status.tasks.total = 3
    (group,) = group_by_cause([running], [])
    assert (group.state, group.cause, group.next_steps[0].command) == (
        "Waiting",
        "Suspended",
        "kubectl batchjob resume job",
    )


def test_a_wait_for_machines_is_a_blocker_once_they_fail_to_report():
    booting, silent = case("WaitingForMachines"), case("WaitingForMachines", name="silent")
    silent.status.attempts[0].before_start = True
    groups = group_by_cause([booting, silent], [])
    assert [(group.state, group.items[0].name) for group in groups] == [("Blocked", "silent"), ("Waiting", "job")]


def test_no_reason_of_a_schedule_is_left_without_advice():
    assert set(ADVICE) == set(CronReason)


@pytest.mark.parametrize(
    ("spec", "condition", "reason", "words"),
    [
        ({}, "Ready", "Scheduled", "Due       2026-06-01T03:00:00Z (in 1h)"),
        ({"suspend": True}, "Ready", "Suspended", "kubectl batchjob resume cbjob/cron -n ml"),
        ({"concurrencyPolicy": "Forbid"}, "Ready", "WaitingForPrevious", "batchjob cancel cron-29671260 -n ml"),
        ({"timeZone": "Mars/Olympus"}, "Stalled", "InvalidSpec", "kubectl batchjob validate -"),
    ],
)
def test_a_schedule_is_explained(capsys, spec, condition, reason, words):
    world = schedule("01:00", "02:00", **spec)
    text = printed(schedule_screen(report(world), world.now), capsys)
    assert (text.startswith(f"cron: {condition} ({reason})\n"), words in text) == (True, True), text


def test_a_schedule_that_is_ready_points_to_its_failed_job_and_not_to_anothers():
    world = schedule("01:00")
    (job,) = world.jobs.values()
    ending = {"phase": "Failed", "reason": "RetriesExhausted", "completionTime": "2026-06-01T01:00:00Z"}
    job["status"] = {"observedGeneration": job["metadata"]["generation"]} | ending
    assert report(world).next_steps[0].command == "kubectl batchjob why cron-29671260 -n ml"
    job["metadata"]["ownerReferences"][0]["uid"] = "another"
    assert (report(world).jobs, report(world).next_steps[0].text) == ([], "Nothing: it is on schedule.")


def test_a_schedule_that_no_operator_follows_is_not_called_ready():
    late, edited = schedule(), schedule()
    late.now = at("01:06")
    edited.edit(suspend=True)
    (group,) = group_by_cause([], [report(late), report(edited)])
    assert (group.state, group.cause, group.count) == ("Blocked", "StaleStatus", 2)
    assert "check that the operator runs" in group.next_steps[0].text
