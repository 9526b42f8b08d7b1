"""The chart, installed by Helm. The operators run as their pods say, with only their ServiceAccount's token."""

import base64
import json
import shutil
from datetime import UTC, datetime, timedelta

import pytest

from batchwarden.api import CLASS_KIND, CRON_KIND, FINALIZER, JOB_KIND
from batchwarden.api.crd import RESOURCES
from batchwarden.emulator.server import Emulator
from batchwarden.emulator.world import World
from batchwarden.policy.deadlines import timestamp
from batchwarden.sandbox.api_client import collection_path
from batchwarden.sandbox.stack import Sandbox
from tests.deploy.node import Node
from tests.deploy.programs import CHART, DEPLOY, REQUIRED, documents, run, upgrade
from tests.e2e.harness import NO_BACKOFF, Tenant, eventually
from tests.support.manifests import class_spec, exits, job_spec, manifest

CLASS = {key: value for key, value in class_spec(namespaces=["tenant-*"]).items() if key != "default"}
LISTED = {"name": "listed", "spec": CLASS}
VALUES = REQUIRED | {"pollInterval": "200ms", "defaultClass": {"spec": CLASS}, "classes": [LISTED]}
OPERATOR = "system:serviceaccount:batchwarden:batchwarden"
CLASS_PATH = f"{collection_path(CLASS_KIND)}/default"
JOB_CRD = f"{collection_path('CustomResourceDefinition')}/{RESOURCES[0].name}"


@pytest.fixture(scope="module")
def node(plane):
    plane.start_controller_manager()
    with Emulator(World()) as emulator:
        node = Node(Sandbox(plane.kubeconfig.parent, plane, emulator))
        try:
            assert "PodSecurity" not in upgrade(plane, VALUES, meanwhile=node.serve).stderr
            node.settle(pods=2)
            yield node
        finally:
            node.box.kill_operators()


class ChartTenant(Tenant):
    """Has no class of its own, and uses the chart's."""

    expects_refusals = False

    def set_class(self):
        pass

    def owns(self, thing):
        labels = getattr(getattr(getattr(thing, "request", thing), "job", None), "labels", None)
        return labels is None or labels.get("batchwarden-namespace") == self.name


@pytest.fixture
def tenant(node):
    before = {process: len(process.output()) for process in node.box.operators}
    tenant = ChartTenant(node.box, node)
    yield tenant
    tenant.close()
    log = "".join(process.output()[before.get(process, 0) :] for process in node.box.operators)
    assert "Traceback" not in log, log
    assert tenant.expects_refusals or "forbidden" not in log.lower(), log


def may(plane, user, verb, resource, namespace=""):
    name, _, subresource = resource.partition("/")
    name, _, group = name.partition(".")
    attributes = {"verb": verb, "group": group, "resource": name, "subresource": subresource, "namespace": namespace}
    groups = ["system:authenticated", *(["system:serviceaccounts"] if user == OPERATOR else [])]
    review = {"spec": {"user": user, "groups": groups, "resourceAttributes": attributes}}
    return plane.api.request("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", review)["status"]["allowed"]


def test_jobs_of_every_kind_run_with_the_charts_roles_and_class(tenant):
    tenant.set_world(jobs=[exits(50003, after="100ms", id="retried-*-1"), exits(0, after="never", id="endless-*")])
    tenant.apply("plain")
    tenant.apply("retried", retry=NO_BACKOFF)
    tenant.apply("array", array={"count": 3}, className="listed")
    tenant.apply("brief", ttlAfterFinished="1s")
    for name in ("endless-cancelled", "endless-deleted"):
        tenant.apply(name)
        tenant.wait(name, phase="Running")
    tenant.patch({"spec": {"cancel": True}}, "endless-cancelled")
    tenant.delete("endless-deleted")

    assert tenant.wait("plain", phase="Succeeded")["class"]["name"] == "default"
    eventually(lambda: tenant.api.request("GET", CLASS_PATH)["status"]["reason"] == "Verified")
    tenant.wait("retried", phase="Succeeded", attempt=2)
    tenant.wait("array", phase="Succeeded", progress="3/3")
    tenant.wait("endless-cancelled", phase="Cancelled")
    tenant.wait("brief", phase="Succeeded")
    eventually(lambda: not tenant.exists("endless-deleted") and not tenant.exists("brief"))
    eventually(lambda: ("Normal", "Succeeded") in tenant.events())
    assert [record.ended_at is not None for record in tenant.batch_jobs()] == [True] * 7


def run_a_schedule(tenant):
    now, path = datetime.now(UTC), f"{collection_path(CRON_KIND, tenant.name)}/daily"
    spec = {"schedule": f"{now - timedelta(hours=1):%M %H} * * *", "jobTemplate": {"spec": job_spec()}}
    tenant.api.apply(manifest(CRON_KIND, "daily", spec, namespace=tenant.name))
    eventually(lambda: "cursor" in tenant.api.request("GET", path)["status"])
    outage = {"status": {"cursor": {"time": timestamp(now - timedelta(hours=2))}}}
    tenant.api.request("PATCH", f"{path}/status", outage, "application/merge-patch+json")
    eventually(lambda: "lastSuccessfulTime" in tenant.api.request("GET", path)["status"])
    tenant.api.request("DELETE", path)


def test_a_schedule_creates_its_job_and_learns_how_it_ended(tenant):
    run_a_schedule(tenant)
    assert [record.task_successes for record in tenant.batch_jobs()] == [1]


def delete_namespace_with_running_jobs(tenant):
    tenant.set_world(jobs=[exits(0, after="never")])
    jobs = {"single": {}, "array": {"array": {"count": 3}}}
    for name, spec in jobs.items():
        tenant.apply(name, **spec)
        tenant.wait(name, phase="Running")
    tenant.cloud.hold_cancels()
    tenant.api.request("DELETE", f"/api/v1/namespaces/{tenant.name}")
    # Its conditions appear once all else in it is gone, as any RoleBinding would be.
    eventually(lambda: "conditions" in tenant.api.request("GET", f"/api/v1/namespaces/{tenant.name}")["status"])
    tenant.cloud.release_cancels()
    eventually(lambda: not tenant.api.answers(f"/api/v1/namespaces/{tenant.name}"), tenant.operators.output)
    assert [record.ended_at is not None for record in tenant.batch_jobs()] == [True] * len(jobs)


def test_a_tenant_cannot_take_the_finalizer_off_a_job_that_is_being_deleted(plane, tenant):
    def as_tenant(*args, **options):
        return tenant.kubectl("--as=ada", *args, **options)

    def finalizers(name="job"):
        return tenant.get(name)["metadata"].get("finalizers")

    def setting(*names):
        return ["patch", "bjob/job", "--type=merge", f"--patch={json.dumps({'metadata': {'finalizers': names}})}"]

    tenant.kubectl("create", "rolebinding", "ada", "--clusterrole=edit", "--user=ada")
    eventually(lambda: may(plane, "ada", "patch", "batchjobs.batchwarden.dev", tenant.name))
    tenant.set_world(jobs=[exits(0, after="never")])
    for name in ("job", "stuck"):
        tenant.apply(name)
        tenant.wait(name, phase="Running")
    source = json.dumps(tenant.manifest())
    assert FINALIZER not in as_tenant("replace", "-f-", "-ojsonpath={.metadata.finalizers}", stdin=source).stdout
    eventually(lambda: finalizers() == [FINALIZER])
    as_tenant(*setting(FINALIZER, "example.com/other"))

    tenant.cloud.hold_cancels()
    as_tenant("delete", "bjob", "job", "stuck", "--wait=false")
    for attempt in (setting(), setting("example.com/other"), ["replace", "-f-"]):
        assert "ask someone who may patch batchjobs/status" in as_tenant(*attempt, stdin=source, check=False).stderr
    as_tenant("apply", "--server-side", "--force-conflicts", "--field-manager=flux", "-f-", stdin=source)
    as_tenant(*setting(FINALIZER))  # as the garbage collector removes its own, with no right to the status

    started = {record.name for record in tenant.batch_jobs()}
    eventually(lambda: started <= {call.request.name for call in tenant.calls("CancelJob")})
    tenant.patch({"metadata": {"finalizers": None}}, "stuck")  # as a cluster admin
    assert (tenant.exists("stuck"), finalizers()) == (False, [FINALIZER])
    tenant.cloud.release_cancels()
    eventually(lambda: not tenant.exists() and all(record.ended_at for record in tenant.batch_jobs()))


def test_the_server_adds_nothing_to_the_finalizer_policy_that_would_show_as_drift(plane, node):
    policy, binding = documents((DEPLOY / "base" / "finalizer-policy.yaml").read_text())
    for plural, shipped in (("validatingadmissionpolicies", policy), ("validatingadmissionpolicybindings", binding)):
        path = f"/apis/{shipped['apiVersion']}/{plural}/{shipped['metadata']['name']}"
        assert plane.api.request("GET", path)["spec"] == shipped["spec"]


@pytest.mark.parametrize(
    "resource",
    [
        "secrets",
        "configmaps",
        "pods",
        "serviceaccounts/token",
        "clusterroles.rbac.authorization.k8s.io",
        "customresourcedefinitions.apiextensions.k8s.io",
    ],
)
def test_the_operator_has_no_rights_over(plane, node, resource):
    assert may(plane, OPERATOR, "update", "leases.coordination.k8s.io", "batchwarden")
    for namespace in ("batchwarden", "default", ""):
        for verb in ("get", "list", "watch", "create", "update", "patch", "delete"):
            assert not may(plane, OPERATOR, verb, resource, namespace), (verb, namespace)


def test_the_operator_writes_no_class_and_no_one_elses_lease(plane, node):
    assert not may(plane, OPERATOR, "patch", "batchjobclasses.batchwarden.dev")
    assert not may(plane, OPERATOR, "update", "leases.coordination.k8s.io", "kube-system")


@pytest.mark.parametrize("role", ["view", "edit", "admin"])
def test_the_built_in_roles_gain_jobs_but_never_statuses_or_classes(plane, node, role):
    # Bound across the cluster, which is the most that the role can give.
    binding = {
        "metadata": {"name": f"someone-{role}"},
        "roleRef": {"kind": "ClusterRole", "name": role},
        "subjects": [{"kind": "User", "name": role}],
    }
    plane.api.request("POST", "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings", binding)
    eventually(lambda: may(plane, role, "watch" if role == "view" else "create", "batchjobs.batchwarden.dev"))
    for resource in RESOURCES:
        assert may(plane, role, "list", resource.name)
        for verb in ("create", "update", "patch", "delete"):
            assert may(plane, role, verb, resource.name) == (role != "view" and resource.kind in (JOB_KIND, CRON_KIND))
            assert not may(plane, role, verb, f"{resource.name}/status")


def test_the_release_fills_under_half_of_its_secret(plane, node):
    secrets = plane.api.request("GET", "/api/v1/namespaces/batchwarden/secrets?labelSelector=owner=helm")["items"]
    assert max(len(base64.b64decode(secret["data"]["release"])) for secret in secrets) < 2**19


def test_upgrading_uninstalling_and_deleting_a_watched_namespace_lose_no_job(plane, node, tenant, tmp_path):
    """Last, since it leaves an operator that watches only some namespaces."""
    tenant.expects_refusals = True  # the roles go while the pods end
    tenant.set_world(jobs=[exits(0, after="never", id="long-*")])
    tenant.apply("done")
    tenant.apply("long")
    statuses = {"done": tenant.wait("done", phase="Succeeded"), "long": tenant.wait("long", phase="Running")}
    class_uid, old_pods = plane.api.request("GET", CLASS_PATH)["metadata"]["uid"], set(node.running)

    def assert_whole():
        assert {name: tenant.get(name)["status"] for name in statuses} == statuses
        metadata = tenant.get("long")["metadata"]
        assert (metadata["finalizers"], metadata.get("deletionTimestamp")) == ([FINALIZER], None)
        assert [record.ended_at is None for record in tenant.batch_jobs()].count(True) == 1
        assert plane.api.request("GET", CLASS_PATH)["metadata"]["uid"] == class_uid
        assert "deletionTimestamp" not in plane.api.request("GET", JOB_CRD)["metadata"]

    refused = upgrade(plane, VALUES | {"installationId": "prod-us"}, check=False)
    assert "it is prod-eu, and under another id the operator would abandon the jobs" in refused.stderr

    newer = shutil.copytree(CHART, tmp_path / "chart")
    crd = newer / "files" / "crds" / f"{RESOURCES[0].name}.yaml"
    crd.write_text(crd.read_text().replace("What you declare.", "Now with {{ braces }}."))
    changes = {"replicas": 1, "logFormat": "text", "defaultClass": {"spec": CLASS | {"labels": {"team": "ml"}}}}
    changes["classes"] = [LISTED | {"spec": CLASS | {"hold": True}}, LISTED | {"name": "added"}]
    upgrade(plane, VALUES | changes, chart=newer, meanwhile=node.serve)
    node.settle(pods=1)
    assert old_pods.isdisjoint(node.running)
    assert "Now with {{ braces }}." in str(plane.api.request("GET", JOB_CRD))
    assert plane.api.request("GET", CLASS_PATH)["spec"]["labels"] == {"team": "ml"}
    classes = plane.api.request("GET", collection_path(CLASS_KIND))["items"]
    holds = {body["metadata"]["name"]: body["spec"].get("hold") for body in classes}
    assert holds.items() >= {"default": None, "listed": True, "added": None}.items()
    assert_whole()

    run("helm", "uninstall", "batchwarden", "-n", "batchwarden", plane=plane, meanwhile=node.serve)
    node.settle(pods=0)
    assert_whole()

    # The job ends unwatched. The next release picks it up, though its other namespaces don't exist.
    tenant.cloud.finish_task(statuses["long"]["attempts"][0]["job"])
    watched = ["absent", f"tenant-{int(tenant.name.removeprefix('tenant-')) + 1}", tenant.name]
    upgrade(plane, VALUES | {"replicas": 1, "watchNamespaces": watched}, meanwhile=node.serve)
    # Not the tenant's watch, which the change to the CRD has ended.
    eventually(lambda: tenant.get("long")["status"]["phase"] == "Succeeded", node.output)
    assert [record.task_starts for record in tenant.batch_jobs()] == [1, 1]

    later = ChartTenant(node.box, node)
    assert later.name in watched
    delete_namespace_with_running_jobs(later)
    later.close()
    tenant.set_world()
    run_a_schedule(tenant)
