"""A class's limits, hold and impersonation, through the real operator."""

from itertools import pairwise

from tests.e2e.harness import eventually
from tests.support.manifests import exits

ENDLESS = exits(0, "never")


def account(tenant, name="submitter"):
    return f"{name}@{tenant.name}.iam.gserviceaccount.com"


def test_a_queue_keeps_its_limit_and_its_order_across_a_restart(tenant):
    tenant.set_world(jobs=[exits(0, "never", id="first-*")])
    tenant.set_class(limits={"activeJobs": 1})
    tenant.apply("first")
    job = tenant.wait("first", phase="Running")["attempts"][0]["job"]
    for name, priority in (("z-old", 0), ("a-new", 0), ("keen", 5)):
        tenant.apply(name, priority=priority)
        tenant.wait(name, reason="ClassLimitReached")
    tenant.operators.kill()
    tenant.apply("a-urgent", priority=9)
    tenant.operators.start()
    tenant.wait("a-urgent", reason="ClassLimitReached")
    tenant.cloud.finish_task(job)
    tenant.wait("a-new", phase="Succeeded")
    records = tenant.batch_jobs()
    assert [r.request.job.labels["batchwarden-name"] for r in records] == [
        "first",
        "a-urgent",
        "keen",
        "z-old",
        "a-new",
    ]
    assert all(earlier.ended_at <= later.created_at for earlier, later in pairwise(records))


def test_jobs_that_a_hold_releases_together_keep_to_the_limit_and_go_by_priority(tenant):
    tenant.set_world(jobs=[ENDLESS])
    tenant.set_class(hold=True, limits={"activeJobs": 3})
    names = [f"job-{number}" for number in range(12)]
    for number, name in enumerate(names):
        tenant.apply(name, priority=number)
    for name in names:
        tenant.wait(name, reason="ClassOnHold")
    tenant.set_class(limits={"activeJobs": 3})
    for name in names:
        tenant.wait(name, reason="Running" if name in names[-3:] else "ClassLimitReached")
    tenant.set_class(limits={"activeJobs": 4})
    tenant.wait(names[-4], reason="Running")
    assert len(tenant.batch_jobs()) == 4
    eventually(
        lambda: tenant.kubectl("get", "bjobclass", tenant.name, "--no-headers").stdout.split()[3:5] == ["4", "8"]
    )


def test_every_call_is_made_as_the_classs_account_even_once_the_class_has_gone(tenant):
    tenant.set_world(jobs=[ENDLESS])
    tenant.set_class(impersonate=account(tenant))
    tenant.apply(runId="a")
    assert tenant.wait(phase="Running")["attempts"][0]["impersonate"] == account(tenant)
    tenant.delete_class()
    tenant.operators.kill()
    tenant.delete()
    tenant.operators.start()
    tenant.wait(phase="Cancelled")
    calls = [call for call in tenant.emulator.calls if tenant.owns(call.request)]
    reads = [call for call in tenant.emulator.api_calls if f"/projects/{tenant.name}/" in f"{call.path}/"]
    assert {"CreateJob", "ListJobs", "GetJob", "CancelJob"} <= {call.method for call in calls}
    assert {call.account for call in calls} == {call.account for call in reads} == {account(tenant)}


def test_an_account_that_may_not_be_impersonated_is_named_and_never_replaced_by_the_operators_own(tenant):
    tenant.set_world(iam={"deniedAccounts": [account(tenant)]})
    tenant.set_class(impersonate=account(tenant))
    tenant.apply()
    message = tenant.wait(reason="AccessDenied")["message"]
    assert f"to act as {account(tenant)}, the operator needs roles/iam.serviceAccountTokenCreator" in message
    assert not any(tenant.owns(call.request) for call in tenant.emulator.calls)
    tenant.set_world()
    tenant.wait(phase="Succeeded")


def test_a_job_whose_account_has_lost_its_role_is_stopped_as_the_classs_new_one(tenant):
    tenant.set_world(jobs=[ENDLESS])
    tenant.set_class(impersonate=account(tenant, "old"))
    tenant.apply()
    tenant.wait(phase="Running")
    tenant.set_class(impersonate=account(tenant, "new"))
    tenant.operators.kill()
    tenant.set_world(iam={"deniedAccounts": [account(tenant, "old")]})
    tenant.apply(cancel=True)
    tenant.operators.start()
    tenant.wait(phase="Cancelled")
    assert eventually(lambda: {call.account for call in tenant.calls("CancelJob")}) == {account(tenant, "new")}
