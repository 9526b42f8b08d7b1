import yaml

from batchwarden.api import CLASS_KIND, JOB_KIND
from batchwarden.emulator.world import World
from batchwarden.sandbox.api_client import collection_path
from batchwarden.sandbox.stack import open_sandbox
from tests.e2e.harness import FAST, eventually
from tests.support.manifests import class_spec, exits, job_spec, manifest


def test_the_operator_outlasts_the_api_server():
    with open_sandbox(World.model_validate(FAST | {"jobs": [exits(0, after="never", id="before-*")]})) as box:
        plane, cloud = box.control_plane, box.emulator.cloud

        def phase(name):
            return plane.api.request("GET", f"{collection_path(JOB_KIND)}/{name}")["status"]["phase"]

        plane.api.apply(manifest(CLASS_KIND, "main", class_spec()))
        plane.api.apply(manifest(JOB_KIND, "before", job_spec()))
        operator = box.start_operator(poll_interval="200ms")
        eventually(lambda: phase("before") == "Running")

        plane.processes.pop().kill()
        cloud.finish_task(cloud.jobs()[0].name)
        eventually(lambda: "the API server failed" in operator.output())
        plane.start_api_server()

        plane.api.apply(manifest(JOB_KIND, "after", job_spec()))
        eventually(lambda: phase("before") == phase("after") == "Succeeded", operator.output)
        assert len(cloud.history()) == 2


def test_the_operator_finds_a_crd_that_was_missing_when_its_watches_restarted():
    with open_sandbox(World.model_validate(FAST)) as box:
        plane = box.control_plane
        plane.api.apply(manifest(CLASS_KIND, "main", class_spec()))
        operator = box.start_operator(poll_interval="200ms")
        plane.api.request("DELETE", f"{collection_path('CustomResourceDefinition')}/batchjobs.batchwarden.dev")
        eventually(lambda: "the watch of batchjobs failed" in operator.output(), operator.output)
        plane.install_crds()
        plane.api.apply(manifest(JOB_KIND, "job", job_spec()))
        eventually(lambda: box.emulator.cloud.history(), operator.output)

        plane.api.request("DELETE", f"{collection_path('CustomResourceDefinition')}/cronbatchjobs.batchwarden.dev")
        eventually(lambda: "CronBatchJobs are not being run" in operator.output(), operator.output)
        plane.api.apply(manifest(JOB_KIND, "without-schedules", job_spec()))
        eventually(lambda: len(box.emulator.cloud.history()) == 2, operator.output)

        # This one stays away, and the operator is stopped while it waits.
        plane.api.request("DELETE", f"{collection_path('CustomResourceDefinition')}/batchjobclasses.batchwarden.dev")
        eventually(lambda: "BatchJobs are not being run: The CRDs are not" in operator.output(), operator.output)
        assert operator.terminate() == 0
        assert "released the Lease" in operator.output().splitlines()[-1]
        assert "Traceback" not in operator.output()


def test_an_expired_token_is_renewed_for_watches_and_writes(box, operators, tenant):
    token_file, kubeconfig = box.folder / "token", box.folder / "expiring"

    def issue_token(account):
        tenant.kubectl("create", "serviceaccount", account)
        binding = ["--clusterrole=cluster-admin", f"--serviceaccount={tenant.name}:{account}"]
        tenant.kubectl("create", "clusterrolebinding", f"{tenant.name}-{account}", *binding)
        token_file.write_text(tenant.kubectl("create", "token", account).stdout.strip())

    issue_token("old")
    config = yaml.safe_load(box.control_plane.kubeconfig.read_text())
    config["users"][0]["user"] = {"tokenFile": str(token_file)}
    kubeconfig.write_text(yaml.safe_dump(config))
    operator = operators.start(kubeconfig=kubeconfig)
    tenant.apply("before")
    tenant.wait("before", phase="Succeeded")

    issue_token("new")
    tenant.kubectl("delete", "serviceaccount", "old")
    # A watch is authenticated when it opens, so one must be renewed before this shows anything.
    eventually(lambda: "the credentials are read again" in operator.output(), operator.output)
    tenant.apply("after")
    tenant.wait("after", phase="Succeeded")
    assert "the watch of" not in operator.output()
