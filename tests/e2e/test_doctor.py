"""`doctor` on a cluster, with the operator as a process."""

import json

import pytest
import yaml

from tests.doctor.faults import OPERATOR, deny
from tests.e2e.harness import eventually
from tests.support.commands import invoke


@pytest.fixture
def doctor(tenant, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(tenant.box.control_plane.kubeconfig))
    monkeypatch.setenv("GOOGLE_API_EMULATOR_HOST", tenant.emulator.api_address)

    def run(*flags):
        checks = json.loads(invoke("doctor", "--class", tenant.name, "-o", "json", *flags).stdout)["checks"]
        return {check["name"].removeprefix(f"{tenant.name}/"): check["result"] for check in checks}

    return run


def test_a_sound_cluster_passes(doctor):
    eventually(lambda: set(doctor().values()) == {"Pass"}, doctor)
    assert {"crds", "leader", "ready", "quotas"} < set(doctor())
    missing = invoke("doctor", "--class", "nothing")
    assert (missing.exit_code, "no BatchJobClass nothing" in missing.stderr) == (4, True)


def test_the_operators_account_is_read_from_its_service_account(doctor, tenant):
    metadata = {
        "name": "batchwarden",
        "labels": {"app.kubernetes.io/name": "batchwarden"},
        "annotations": {"iam.gke.io/gcp-service-account": OPERATOR},
    }
    account = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}
    path = f"/api/v1/namespaces/{tenant.name}/serviceaccounts"
    tenant.api.request("POST", path, account)
    tenant.set_world(**deny(OPERATOR, "iam.serviceAccounts.actAs"))
    try:
        results = doctor("-n", tenant.name)
    finally:
        tenant.api.request("DELETE", f"{path}/batchwarden")
    # No operator keeps its Lease in that namespace.
    assert {name for name, result in results.items() if result == "Fail"} == {"leader", "act-as"}


def test_a_user_who_may_read_only_classes_gets_no_failure(doctor, tenant, tmp_path):
    rule = "--verb=list", "--resource=batchjobclasses.batchwarden.dev"
    tenant.kubectl("create", "clusterrole", tenant.name, *rule)
    tenant.kubectl("create", "clusterrolebinding", tenant.name, f"--clusterrole={tenant.name}", "--user=reader")
    config = yaml.safe_load(tenant.box.control_plane.kubeconfig.read_text())
    config["users"][0]["user"]["as"] = "reader"
    (tmp_path / "config").write_text(yaml.safe_dump(config))
    eventually(lambda: invoke("doctor", "--class", tenant.name, "--kubeconfig", tmp_path / "config").exit_code == 0)
    results = doctor("--kubeconfig", tmp_path / "config")
    assert (results["crds"], results["leader"], results["apis"]) == ("Pass", "Unknown", "Pass")
    # The operator's own role may not list Leases either.
    assert "leader" not in doctor("--kubeconfig", tmp_path / "config", "--operator", "self")
