import itertools

import grpc

from tests.e2e.harness import PATIENCE, eventually, seconds
from tests.support.manifests import exits, quota_event

N2 = [{"types": ["n2-standard-4"]}]


def quota(limit):
    return {"us-central1": {"quotas": {"N2_CPUS": limit}}}


def event_times(tenant, words):
    jobs = [job for job in tenant.cloud.jobs() if tenant.owns(job)]
    events = [event for job in jobs for event in job.status.status_events if words in event.description]
    return [event.event_time.ToNanoseconds() / 1e9 for event in events]


def test_a_quota_of_zero_stops_the_job_within_two_polls_and_fails_it_once_batch_confirms(tenant):
    tenant.set_world(regions=quota(0), outages=[{"api": "all"}])  # or the preflight would refuse it
    tenant.cloud.hold_cancels()
    polls_since_the_event = itertools.count(1)
    third_poll = tenant.pause("ListJobs", lambda _: event_times(tenant, "Quota") and next(polls_since_the_event) > 2)
    tenant.apply(machines=N2)

    tenant.wait(phase="Stopping", reason="QuotaTooLow")
    assert third_poll.reached.wait(PATIENCE)
    third_poll.release()
    tenant.let_polls_pass()
    assert tenant.get()["status"]["phase"] == "Stopping"

    tenant.cloud.release_cancels()
    status = tenant.wait(phase="Failed", reason="QuotaTooLow")
    assert "Quota N2_CPUS in us-central1 has a limit of 0" in status["message"]
    assert [status["blockedBy"][key] for key in ("metric", "limit", "region")] == ["N2_CPUS", 0, "us-central1"]
    assert len(tenant.batch_jobs()) == 1


def test_the_quota_deadline_is_met_across_requeues_and_a_restart(tenant):
    poll, timeout = 3, 25
    tenant.operators.start(poll_interval=f"{poll}s")
    tenant.set_world(regions=quota(4), jobs=[exits(0, after="never")])
    tenant.apply("holder", machines=N2)
    tenant.wait("holder", phase="Running")
    tenant.apply(machines=N2, timeouts={"quota": f"{timeout}s"})
    announced = tenant.wait(reason="QuotaExceeded")["deadline"]

    eventually(lambda: len(event_times(tenant, "to QUEUED")) >= 3)
    tenant.operators.kill()
    tenant.operators.start(poll_interval=f"{poll}s")

    status = tenant.wait(phase="Failed", reason="QuotaDeadlineExceeded")
    due = min(event_times(tenant, "Quota")) + timeout
    cancel, _of_the_receipt = tenant.calls("CancelJob")
    assert due - 0.001 <= cancel.time <= due + poll
    assert seconds(announced) == int(due)
    assert seconds(status["completionTime"]) <= tenant.receipts()[0].ended_at + 2 * poll


def test_a_hundred_jobs_with_quota_for_fifty_all_succeed(tenant):
    tenant.set_world(regions=quota(50 * 4), jobs=[exits(0, after="never")])
    names = [f"job-{n}" for n in range(100)]
    for name in names:
        tenant.apply(name, machines=N2)

    def with_reason(reason):
        return [s for name in names for s in tenant.statuses(name)[-1:] if s["reason"] == reason]

    eventually(lambda: len(with_reason("Running")) == len(with_reason("QuotaExceeded")) == 50)
    tenant.cloud.add_rule(exits(0, "100ms"))
    for status in with_reason("Running"):
        tenant.cloud.finish_task(status["attempts"][0]["job"])
    for name in names:
        tenant.wait(name, phase="Succeeded", attempt=1)
    assert len(tenant.batch_jobs()) == 100


def test_a_job_failed_for_a_stock_out_is_resubmitted_with_backoff_until_the_wait_deadline(tenant):
    tenant.set_world(regions={"us-central1": {"stockouts": [{"response": "Fail"}]}})
    tenant.apply(retry={"backoff": {"initial": "1s"}}, timeouts={"wait": "12s"})
    status = tenant.wait(phase="Failed", reason="CapacityDeadlineExceeded")

    jobs = tenant.batch_jobs()
    assert len(jobs) >= 2
    for doublings, (earlier, later) in enumerate(itertools.pairwise(jobs)):
        assert later.created_at - earlier.ended_at >= 2**doublings
    assert seconds(status["completionTime"]) >= int(seconds(status["startTime"])) + 12
    assert status["budgetsUsed"] == {"preemptions": 0, "hostErrors": 0, "failures": 0}


def test_a_quota_event_on_a_running_job_changes_nothing(tenant):
    tenant.set_world(jobs=[exits(0, after="never")])
    tenant.apply(timeouts={"quota": "0s"})
    running = tenant.wait(phase="Running")
    job = running["attempts"][0]["job"]
    tenant.cloud.add_event(job, quota_event(limit=0))
    tenant.let_polls_pass(5)
    assert tenant.get()["status"] == running
    tenant.cloud.finish_task(job)
    tenant.wait(phase="Succeeded", attempt=1)
    assert tenant.calls("CancelJob") == []


def test_a_job_waits_for_its_class_and_then_for_access(tenant):
    tenant.delete_class()
    denial = tenant.inject("*", code=grpc.StatusCode.PERMISSION_DENIED, message="Batch API is disabled", times=None)
    tenant.apply(className=tenant.name)
    tenant.wait(phase="Pending", reason="ClassNotFound")
    tenant.set_class()
    assert "Batch API is disabled" in tenant.wait(phase="Pending", reason="AccessDenied")["message"]
    denial.clear()
    tenant.wait(phase="Succeeded", attempt=1)


def test_an_outage_is_shown_and_a_running_job_rides_it_out(tenant):
    tenant.set_world(jobs=[exits(0, after="never")])
    tenant.apply()
    job = tenant.wait(phase="Running")["attempts"][0]["job"]
    outage = tenant.inject("*", times=None)
    tenant.wait(phase="Running", reason="BatchUnavailable")
    tenant.cloud.finish_task(job)
    outage.clear()
    tenant.wait(phase="Succeeded", attempt=1)
