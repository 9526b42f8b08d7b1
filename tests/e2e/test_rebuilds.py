"""With no option set, no work runs again after a rebuild or a restore, and nothing leaks. See rebuilds.py."""

import pytest

from batchwarden.emulator.world import World
from batchwarden.sandbox.stack import open_sandbox
from tests.e2e.rebuilds import BACKED_UP, IN_GIT, NEVER_IN_GIT, SCHEDULED, WORLD, Rebuilds
from tests.support.conventions import check_batch_jobs, is_receipt


@pytest.fixture(scope="module")
def seen():
    with open_sandbox(World.model_validate(WORLD)) as box:
        story = Rebuilds(box)
        story.play()
        cancels = [call.request.name for call in box.emulator.calls if call.method == "CancelJob"]
        return story.seen | {"cancels": cancels, "log": "".join(operator.output() for operator in box.operators)}


def outline(status):
    return status["phase"], status["reason"], status["run"], [attempt["job"] for attempt in status["attempts"]]


def assert_same_run(seen, name, moment, reason):
    before, after = seen["before"], seen[moment]
    assert after.objects[name]["metadata"]["uid"] != before.objects[name]["metadata"]["uid"]
    assert outline(after.status(name)) == outline(before.status(name))
    assert (after.status(name)["reason"], len(after.batch_jobs(name))) == (reason, 1)


def assert_ran_once(seen, name, moment):
    (record,) = seen[moment].batch_jobs(name)
    assert (seen[moment].status(name)["phase"], record.task_starts, record.task_successes) == ("Succeeded", 1, 1)


@pytest.mark.parametrize(
    ("name", "reason"),
    [("tracked-succeeded", "Succeeded"), ("tracked-failed", "RetriesExhausted"), ("tracked-live", "Running")],
)
def test_a_tracked_job_with_no_run_id_takes_up_its_run(seen, name, reason):
    assert_same_run(seen, name, "rebuilt", reason)
    assert "taken up" in seen["rebuilt"].status(name)["message"]


def test_deleting_and_applying_a_job_that_was_taken_up_runs_it_again(seen):
    name = "reapplied-succeeded"
    assert_same_run(seen, name, "rebuilt", "Succeeded")
    assert seen["reapplied"].status(name)["run"] != seen["before"].status(name)["run"]
    assert [record.task_successes for record in seen["reapplied"].batch_jobs(name)] == [1, 1]


@pytest.mark.parametrize("name", [name for name in BACKED_UP if name.endswith("succeeded")])
def test_a_finished_job_that_is_restored_with_its_status_keeps_it(seen, name):
    assert_same_run(seen, name, "rebuilt", "Succeeded")
    assert seen["rebuilt"].status(name)["completionTime"] == seen["before"].status(name)["completionTime"]


@pytest.mark.parametrize("name", [name for name in BACKED_UP if name.endswith("live")])
def test_a_live_job_that_is_restored_with_its_status_goes_on(seen, name):
    assert_same_run(seen, name, "restored", "Running")
    assert_ran_once(seen, name, "rebuilt")


def test_a_restored_schedule_runs_no_time_again_and_owns_its_jobs(seen):
    finished, live = SCHEDULED
    assert_same_run(seen, finished, "restored", "Succeeded")
    assert_same_run(seen, live, "restored", "Running")
    assert_ran_once(seen, live, "rebuilt")
    assert len(seen["rebuilt again"].batch_jobs(finished)) == len(seen["rebuilt again"].batch_jobs(live)) == 1
    for name in SCHEDULED:
        (old,), (new,) = (seen[moment].objects[name]["metadata"]["ownerReferences"] for moment in ("before", "rebuilt"))
        assert (new["name"], new["uid"] == old["uid"]) == ("report", False)


def test_a_schedule_from_git_creates_its_live_job_again(seen):
    before, after = seen["before the second wipe"], seen["rebuilt again"]
    assert outline(after.status(NEVER_IN_GIT)) == outline(before.status(NEVER_IN_GIT))
    assert (after.status(NEVER_IN_GIT)["isTakenUp"], len(after.batch_jobs(NEVER_IN_GIT))) == (True, 1)


@pytest.mark.parametrize("moment", ["rebuilt", "rebuilt again"])
@pytest.mark.parametrize("kind", ["tracked", "named"])
@pytest.mark.parametrize(("end", "reason"), [("cancelled", "Cancelled"), ("overdue", "DeadlineExceeded")])
def test_a_run_that_was_cut_short_stays_ended(seen, moment, kind, end, reason):
    assert_same_run(seen, f"{kind}-{end}", moment, reason)


@pytest.mark.parametrize("moment", ["rebuilt", "rebuilt again"])
@pytest.mark.parametrize("name", ["old-tracked-succeeded", "old-named-succeeded"])
def test_a_job_stays_finished_after_batch_has_forgotten_it(seen, moment, name):
    assert_same_run(seen, name, moment, "Succeeded")


def test_a_job_that_is_deleted_without_its_finalizer_is_cancelled(seen):
    (record,) = seen["stripped"].batch_jobs("stripped-up")
    assert (record.name in seen["cancels"], record.ended_at is not None) == (True, True)


def test_one_that_went_while_the_operator_was_down_is_cancelled_at_the_next_start(seen):
    (before,), (after,) = (seen[moment].batch_jobs("stripped-down") for moment in ("stripped", "swept"))
    assert (before.ended_at, after.name in seen["cancels"], after.ended_at is not None) == (None, True, True)


@pytest.mark.parametrize(
    ("namespace", "name"),
    [
        ("default", "other-installation"),
        ("unwatched", "unwatched-namespace"),
        ("neighbour", "stripped-up"),
        ("neighbour", "stripped-down"),
        ("default", "earlier-cluster"),
        ("default", "last-release"),
        ("default", "orphan"),
        ("default", "stripped-orphan"),
    ],
)
def test_a_job_that_is_not_this_clusters_to_stop_is_never_cancelled(seen, namespace, name):
    (record,) = seen["rebuilt again"].batch_jobs(name, namespace)
    assert (record.name in seen["cancels"], record.ended_at) == (False, None)


def test_the_sweep_reports_those_of_its_own_installation_and_namespaces(seen):
    names = ("earlier-cluster", "last-release", "orphan", "stripped-orphan")
    assert sorted(seen["unclaimed"]) == [seen["swept"].batch_jobs(name)[0].request.job_id for name in names]


def test_an_end_is_seen_after_the_clock_has_gone_back_an_hour(seen):
    assert_ran_once(seen, "clock", "clock stepped")


def test_a_cluster_that_is_wiped_under_a_running_operator_loses_and_repeats_nothing(seen):
    before, after = seen["clock stepped"], seen["rebuilt again"]
    for name in IN_GIT:
        assert after.status(name)["run"] == before.status(name)["run"], name
        assert len(after.batch_jobs(name)) == len(before.batch_jobs(name)), name
    assert_ran_once(seen, "tracked-live", "rebuilt again")
    (left_behind,) = after.batch_jobs("left-behind")
    assert (left_behind.name in seen["cancels"], left_behind.ended_at) == (False, None)


def test_no_attempts_overlap_no_receipt_runs_and_nothing_raises(seen):
    records = seen["rebuilt again"].records
    check_batch_jobs(records)
    assert {record.name in seen["cancels"] for record in records if is_receipt(record)} == {True}
    assert "Traceback" not in seen["log"]
