"""Google misleads, hangs or refuses. tests/chaos has the long run."""

import grpc
import pytest

from tests.e2e.harness import Tenant, eventually, seconds
from tests.support.manifests import exits

ENDLESS = exits(0, after="never")


def test_a_job_missing_from_the_list_is_asked_for_by_name(tenant):
    tenant.set_world(jobs=[ENDLESS])
    tenant.apply()
    running = tenant.wait(phase="Running")
    job, asked = running["attempts"][0]["job"], len(tenant.calls("GetJob"))
    tenant.cloud.hide_from_lists(job)
    eventually(lambda: len(tenant.calls("GetJob")) >= asked + 3)
    assert tenant.get()["status"] == running

    no_answer = tenant.inject("GetJob", times=None)
    eventually(lambda: no_answer.hits >= 2)
    no_answer.clear()
    tenant.cloud.finish_task(job)
    tenant.wait(phase="Succeeded", attempt=1)
    assert (len(tenant.batch_jobs()), tenant.calls("CancelJob")) == (1, [])


def test_a_deadline_that_passes_in_an_outage_fails_no_job_that_has_started_meanwhile(tenant):
    tenant.set_world(jobs=[ENDLESS], regions={"us-central1": {"stockouts": [{}]}})
    tenant.apply()
    tenant.wait(phase="Waiting", reason="CapacityExhausted")
    # With a list hanging, the operator's last news stays that the job is waiting.
    old_list = tenant.pause("ListJobs", after_effect=True)
    eventually(old_list.reached.is_set)
    outage = tenant.inject("*", times=None)
    tenant.cloud.set_stockouts("us-central1", [])
    eventually(lambda: tenant.batch_jobs()[0].task_starts)
    tenant.patch({"spec": {"timeouts": {"wait": "1s"}}})
    deadline = seconds(tenant.wait(observedGeneration=2, reason="BatchUnavailable")["deadline"])
    old_list.release()
    eventually(lambda: tenant.calls("GetJob")[-1].time > deadline + 1)

    outage.clear()
    tenant.wait(phase="Running", attempt=1)
    assert tenant.calls("CancelJob") == []
    assert "Stopping" not in {status["phase"] for status in tenant.statuses()}


def account(tenant):
    return f"submitter@{tenant.name}.iam.gserviceaccount.com"


def deny_batch(tenant):
    denial = tenant.inject("*", code=grpc.StatusCode.PERMISSION_DENIED, message="Permission denied", times=None)
    return lambda: denial.hits >= 6, denial.clear


def hang_tokens(tenant):
    gate = tenant.pause_api(f"*/{account(tenant)}:generateAccessToken")
    return lambda: gate.hits, gate.release


def hang_compute(tenant):
    gate = tenant.pause_api(f"*/projects/{tenant.name}/*")
    return lambda: gate.hits >= 8, gate.release


@pytest.mark.parametrize("trouble", [deny_batch, hang_tokens, hang_compute])
def test_a_project_in_trouble_delays_no_other(box, operators, tenant, trouble):
    """Each trouble returns a check that it has set in, and its cure. test_isolation.py makes Batch itself hang."""
    neighbour, log_start = Tenant(box, operators), len(operators.process.output())
    has_bitten, mend = trouble(neighbour)  # first, or the check of the class may already have fetched a token
    neighbour.set_class("us-central1", "us-east4", "us-west1", impersonate=account(neighbour))
    tenant.set_class(impersonate=account(tenant))
    for name in "abc":
        neighbour.apply(name)
    eventually(has_bitten)

    tenant.apply()
    tenant.wait(phase="Succeeded")
    # To stand behind the neighbour would be to wait out a timeout, which is logged, or a refusal, which is shown.
    assert f"{account(tenant)}: the" not in operators.process.output()[log_start:]
    assert not {"AccessDenied", "BatchUnavailable"} & {status["reason"] for status in tenant.statuses()}
    assert "BatchUnavailable" not in {status["reason"] for name in "abc" for status in neighbour.statuses(name)}

    mend()
    neighbour.wait("a", phase="Succeeded")
    neighbour.close()


def test_two_installations_split_the_namespaces_in_one_project(box, operators, tenant):
    east, west = tenant, Tenant(box, operators)
    west.delete_class()
    east.set_class(namespaces=[east.name, west.name], limits={"activeJobs": 1})
    east.set_world(jobs=[ENDLESS])
    processes = [
        operators.start(f"--namespace={east.name}"),
        box.start_operator(f"--namespace={west.name}", installation="west", poll_interval="200ms"),
    ]
    try:
        for side in (east, west):
            side.apply(runId="same")
        # Both run: each installation counts the class's limit by itself.
        east_job, west_job = (side.wait(phase="Running")["attempts"][0]["job"] for side in (east, west))
        assert [side.get()["status"]["installation"] for side in (east, west)] == ["sandbox", "west"]
        for installation in ("sandbox", "west"):
            eventually(lambda id=installation: sum(f'"{id}"' in c.request.filter for c in east.calls("ListJobs")) > 5)

        west.delete()
        eventually(lambda: not west.exists())
        east.cloud.finish_task(east_job)
        east.wait(phase="Succeeded", attempt=1)
    finally:
        processes[1].kill()
    assert [call.request.name for call in east.calls("CancelJob")] == [west_job]
    assert len(east.batch_jobs()) == 2
    assert not any("has no BatchJob" in process.output() for process in processes)
    assert ("Warning", "OtherInstallation") not in east.events() + west.events()
    west.close()
