"""`helm install --wait` of a chart that holds a BatchJob or a class. Helm reads its health as Flux does."""

import json

import pytest

from batchwarden.api import CLASS_KIND
from batchwarden.sandbox.api_client import collection_path
from tests.deploy import argo_cd
from tests.deploy.programs import run
from tests.e2e.harness import eventually
from tests.support.commands import invoke
from tests.support.manifests import class_spec, exits, manifest


@pytest.fixture
def install(tenant, tmp_path):
    (tmp_path / "templates").mkdir()
    (tmp_path / "Chart.yaml").write_text("{apiVersion: v2, name: migration, version: 1.0.0}")
    (tmp_path / "templates" / "job.yaml").write_text(json.dumps(tenant.manifest()))
    command = ["helm", "install", "migration", tmp_path, "-n", tenant.name, "--wait", "--timeout=1h"]
    return lambda **options: run(*command, plane=tenant.box.control_plane, **options)


def test_it_waits_while_the_job_runs_and_succeeds_with_it(tenant, install):
    def finish_later(helm):
        job = tenant.wait(phase="Running")["attempts"][0]["job"]
        tenant.let_polls_pass(5)
        assert helm.poll() is None
        tenant.cloud.finish_task(job)

    tenant.set_world(jobs=[exits(0, after="never")])
    assert "STATUS: deployed" in install(meanwhile=finish_later).stdout
    assert tenant.get()["status"]["phase"] == "Succeeded"


def test_it_fails_with_the_jobs_message_long_before_its_timeout(tenant, install):
    tenant.set_world(jobs=[exits(3, after="100ms")])
    done = install(check=False)
    assert done.returncode == 1
    assert tenant.wait(phase="Failed")["message"] in done.stderr


def test_every_tool_sees_whether_a_class_is_ready(tenant, tmp_path):
    def upgrade(*regions, **options):
        spec = class_spec(*regions, namespaces=[tenant.name], project=tenant.name, default=False, impersonate=account)
        (tmp_path / "templates" / "class.yaml").write_text(json.dumps(manifest(CLASS_KIND, name, spec)))
        command = ["helm", "upgrade", "--install", "class", tmp_path, "-n", tenant.name, "--wait", "--timeout=1m"]
        return run(*command, plane=tenant.box.control_plane, **options)

    def stored():
        return tenant.api.request("GET", f"{collection_path(CLASS_KIND)}/{name}")

    name, account = f"{tenant.name}-chart", f"submitter@{tenant.name}.iam.gserviceaccount.com"
    (tmp_path / "templates").mkdir()
    (tmp_path / "Chart.yaml").write_text("{apiVersion: v2, name: class, version: 1.0.0}")
    unseen = tenant.api.apply(manifest(CLASS_KIND, name, class_spec()), dry_run=True)
    assert argo_cd.health(unseen)["status"] == "Progressing"

    tenant.set_world(regions={"us-central1": {}}, iam={"deniedAccounts": [account]})
    assert "roles/iam.serviceAccountTokenCreator" in upgrade("us-centrall1", check=False).stderr
    tenant.set_world(regions={"us-central1": {}})
    eventually(lambda: stored()["status"]["reason"] == "RegionNotFound", stored)
    assert tenant.kubectl("get", "bjobclass", name, "--no-headers").stdout.split()[1:3] == ["False", "RegionNotFound"]
    assert argo_cd.health(stored())["status"] == "Degraded"
    assert invoke("validate", "-", stdin=json.dumps(stored())).exit_code == 0
    events = f"/api/v1/namespaces/default/events?fieldSelector=involvedObject.name={name},reason=RegionNotFound"
    (event,) = eventually(lambda: tenant.api.request("GET", events)["items"])
    assert (event["type"], "did you mean us-central1?" in event["message"]) == ("Warning", True)

    upgrade("us-central1")
    assert argo_cd.health(stored())["status"] == "Healthy"
    tenant.kubectl("wait", f"bjobclass/{name}", "--for=condition=Ready", "--timeout=0")
    tenant.api.request("DELETE", f"{collection_path(CLASS_KIND)}/{name}")
