"""Objects near what etcd stores: the size limit, stops that need no room, and pages of a bounded size."""

import json

import pytest

from batchwarden.api import CRON_KIND
from batchwarden.api.size import ETCD_BYTES, MAX_BYTES, stored_bytes
from batchwarden.kube.errors import ClusterError
from batchwarden.kube.pages import MAX_PAGE_BYTES
from tests.e2e.harness import FAST, eventually
from tests.formats.test_real_api_server import put_in_etcd
from tests.support.manifests import manifest

TOO_MUCH_TEXT = {"image": "busybox", "steps": [{"args": ["x" * 100_000] * 7}] * 2}
ENDLESS = FAST["timing"] | {"run": "never"}


def padded(size):
    """The API server stores each & as six bytes, so an annotation can fill the whole object."""
    return {"annotations": {"padding": "&" * (size // 6)}}


def fill(tenant, **spec):
    """Edits the spec and, in the same write, leaves under 100 bytes of what etcd takes."""
    job = tenant.get()
    del job["metadata"]["managedFields"]
    size, refusals = ETCD_BYTES - stored_bytes(job) - 200, 0
    while True:
        try:
            tenant.patch({"metadata": padded(size - 100 * refusals), "spec": spec})
        except ClusterError as error:
            if "too large" not in str(error):
                raise
            refusals += 1
        else:
            assert refusals, "etcd had more room"
            return


def test_texts_over_the_limit_are_refused_when_they_are_applied(tenant):
    template = {"schedule": "@yearly", "jobTemplate": {"spec": {"task": TOO_MUCH_TEXT}}}
    for body in tenant.manifest(task=TOO_MUCH_TEXT), manifest(CRON_KIND, "cron", template, namespace=tenant.name):
        with pytest.raises(ClusterError, match="more than 1,310,720 bytes"):
            tenant.api.apply(body, dry_run=True)


def test_what_the_api_server_cannot_measure_is_refused_in_the_status_and_holds_no_share(tenant):
    tenant.set_class(limits={"activeJobs": 1})
    body = tenant.manifest("large")
    body["metadata"]["annotations"] = {"kubectl.kubernetes.io/last-applied-configuration": "&" * (MAX_BYTES // 6)}
    tenant.api.create(tenant.jobs_path, body)
    tenant.apply()
    assert "the limit is 1,310,720" in tenant.wait("large", reason="InvalidSpec")["message"]
    tenant.wait(phase="Succeeded")
    assert len(tenant.batch_jobs()) == 1


def test_a_stored_job_over_the_limit_can_be_edited_and_deleted(tenant):
    body = tenant.manifest(task=TOO_MUCH_TEXT, suspend=True)
    body["metadata"] |= {"uid": "stored-earlier", "generation": 1, "creationTimestamp": "2026-01-01T00:00:00Z"}
    put_in_etcd(tenant.box.control_plane, body)
    tenant.wait(phase="Suspended")
    tenant.patch({"spec": {"cancel": True, "task": {"memory": "1Gi"}}})
    tenant.wait(phase="Cancelled")


def test_a_running_job_that_fills_its_object_is_cancelled_and_can_be_deleted(tenant):
    tenant.set_world(timing=ENDLESS)
    tenant.apply()
    tenant.wait(phase="Running")
    tenant.cloud.hold_cancels()
    fill(tenant, cancel=True)
    eventually(lambda: tenant.calls("CancelJob"))
    tenant.wait(phase="Stopping", warning="The object is too large for its whole status.")
    tenant.delete()
    tenant.cloud.release_cancels()
    eventually(lambda: not tenant.exists())
    assert [bool(record.ended_at) for record in tenant.batch_jobs()] == [True]


def test_a_list_of_large_objects_comes_whole_in_pages_of_bounded_size(tenant):
    path, names = f"/api/v1/namespaces/{tenant.name}/configmaps", [f"map-{number}" for number in range(10)]
    for name in names:
        tenant.api.create(path, {"metadata": {"name": name}, "data": {"text": "x" * 900_000}})
    assert len(json.dumps(tenant.api.get(f"{path}?limit=250"))) < MAX_PAGE_BYTES < 10 * 900_000
    assert [item["metadata"]["name"] for item in tenant.api.items(path)] == names
    tenant.api.request("DELETE", path)
