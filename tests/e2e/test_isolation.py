"""One bad object, project or neighbour never stops the others."""

import copy
import json

import pytest

from batchwarden.api import JOB_KIND
from batchwarden.api.crd import RESOURCES
from batchwarden.sandbox import SandboxError
from tests.deploy.programs import operator_role
from tests.e2e.harness import PATIENCE, Tenant, eventually
from tests.support.manifests import exits


@pytest.fixture
def lax_crd(box):
    """As after a CRD upgrade that ran ahead of the operator's: the API server takes what the operator can't read."""
    api, strict = box.control_plane.api, RESOURCES[0].definition()
    lax = copy.deepcopy(strict)
    properties = lax["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]
    properties["spec"] = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    del properties["status"]["properties"]["phase"]["enum"]
    probe = {"apiVersion": "batchwarden.dev/v1alpha1", "kind": JOB_KIND, "metadata": {"name": "probe"}, "spec": {}}

    def accepts_anything():
        try:
            return api.apply(probe, dry_run=True)
        except Exception:
            return False

    api.apply(lax)
    eventually(accepts_anything)
    yield
    api.apply(strict)
    eventually(lambda: not accepts_anything())


def test_objects_that_the_operator_cannot_read_stop_no_others(lax_crd, tenant):
    tenant.operators.kill()
    tenant.apply("bad-status")
    tenant.patch({"status": {"phase": "Levitating"}}, "bad-status", "/status")
    tenant.apply("bad-memory", task={"script": "true", "memory": "16GB"})
    tenant.apply("unknown-field", gpus=8)
    tenant.apply("no-task", task=7)
    tenant.apply("bad-env", task={"script": "true", "env": ["A=1", {"value": 2}], "volumes": [{}, {"mountPath": 3}]})
    tenant.apply("good")
    tenant.operators.start()

    tenant.wait("good", phase="Succeeded")
    for name, words in [
        ("bad-memory", "spec.task.memory: write"),
        ("unknown-field", "spec.gpus"),
        ("no-task", "spec.task"),
        ("bad-env", "spec.task.env"),
    ]:
        assert words in tenant.wait(name, phase="Failed", reason="InvalidSpec")["message"]
    assert "could not be read" in tenant.wait("bad-status", phase="Succeeded")["warning"]
    assert len(tenant.batch_jobs()) == 2


def test_a_project_that_hangs_delays_no_other(box, operators, tenant):
    neighbour = Tenant(box, operators)
    # Until the operator has read the class, it can't tell which lane the jobs belong in.
    neighbour.kubectl("wait", f"bjobclass/{neighbour.name}", "--for=condition=Ready", f"--timeout={PATIENCE}s")
    hung_calls = [neighbour.pause("GetJob") for _ in range(24)]
    for number in range(28):
        neighbour.apply(f"job-{number}")
    assert all(gate.reached.wait(PATIENCE) for gate in hung_calls)
    tenant.apply()
    tenant.wait(phase="Succeeded")
    assert neighbour.calls("GetJob") == []
    neighbour.close()


def test_a_namespace_cannot_use_anothers_class(box, operators, tenant):
    neighbour = Tenant(box, operators)
    tenant.apply(className=neighbour.name)
    tenant.wait(phase="Failed", reason="NotAllowed")
    assert neighbour.batch_jobs() == []
    neighbour.close()


def test_another_installation_leaves_a_run_alone(tenant):
    tenant.set_world(jobs=[exits(0, after="never")])
    tenant.apply()
    running = tenant.wait(phase="Running")
    tenant.operators.start(installation="another")
    eventually(lambda: ("Warning", "OtherInstallation") in tenant.events())
    tenant.patch({"spec": {"cancel": True}})
    tenant.apply("later", className="missing")
    eventually(lambda: ("Warning", "ClassNotFound") in tenant.events())
    assert tenant.events().count(("Warning", "OtherInstallation")) == 1
    tenant.delete("later")
    assert (tenant.get()["status"], tenant.calls("CancelJob")) == (running, [])


def test_the_shipped_rbac_is_enough_and_namespace_limits_the_watch(box, operators, tenant):
    neighbour = Tenant(box, operators)
    tenant.kubectl("apply", "-f", "-", stdin=json.dumps(operator_role("batchwarden")))
    tenant.kubectl("create", "serviceaccount", "operator")
    tenant.kubectl(
        "create",
        "clusterrolebinding",
        tenant.name,
        "--clusterrole=batchwarden",
        f"--serviceaccount={tenant.name}:operator",
    )
    kubeconfig = box.folder / "least-privilege"
    box.control_plane.write_kubeconfig(kubeconfig, tenant.kubectl("create", "token", "operator").stdout.strip())
    operator = operators.start(f"--namespace={tenant.name}", "--namespace=absent", kubeconfig=kubeconfig)

    tenant.delete_class()
    neighbour.apply()
    tenant.apply(timeouts={"wait": "45s"})  # too short for anything but the watch to bring the class
    tenant.wait(reason="ClassNotFound")
    tenant.set_class()
    tenant.wait(phase="Succeeded")
    eventually(lambda: ("Normal", "Succeeded") in tenant.events())
    assert neighbour.get()["status"]["reason"] == "NotObserved"
    assert " ERROR " not in operator.output()
    assert "will be tried again" not in operator.output()
    neighbour.close()


def test_an_operator_that_may_not_read_kube_system_says_what_to_do_and_exits(box, tenant):
    """As when the image is upgraded, and the roles are not."""
    role = operator_role(tenant.name)
    role["rules"] = [rule for rule in role["rules"] if "namespaces" not in rule["resources"]]
    tenant.kubectl("apply", "-f", "-", stdin=json.dumps(role))
    tenant.kubectl("create", "serviceaccount", "operator")
    binding = [f"--clusterrole={tenant.name}", f"--serviceaccount={tenant.name}:operator"]
    tenant.kubectl("create", "clusterrolebinding", tenant.name, *binding)
    kubeconfig = box.folder / "old-roles"
    box.control_plane.write_kubeconfig(kubeconfig, tenant.kubectl("create", "token", "operator").stdout.strip())
    with pytest.raises(SandboxError, match=r"(?s)exited with code 1.*namespace kube-system.*Upgrade the chart"):
        box.start_operator(kubeconfig=kubeconfig)
