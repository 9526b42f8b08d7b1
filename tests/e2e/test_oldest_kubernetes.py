"""Everything that we ship, on the oldest Kubernetes that the chart admits. The other tests use the newest."""

import json
import re
from contextlib import suppress

import pytest
import yaml

from batchwarden.api import CLASS_KIND, FINALIZER, JOB_KIND
from batchwarden.api.crd import RESOURCES
from batchwarden.emulator.world import World
from batchwarden.kube.errors import ClusterError
from batchwarden.sandbox.api_client import collection_path
from batchwarden.sandbox.binaries import fetch_control_plane
from batchwarden.sandbox.stack import open_sandbox
from tests.deploy.programs import CHART, DEPLOY, REQUIRED, built, upgrade
from tests.e2e.harness import Operators, eventually, kubectl

# pytest collects these again here, where they get this module's `box`.
from tests.e2e.test_running import test_a_script_applied_with_kubectl_succeeds_in_one_batch_job  # noqa: F401
from tests.e2e.test_validation import (  # noqa: F401
    test_a_common_mistake_in_a_unit_gets_the_sentence_and_no_regex,
    test_a_new_job_reads_as_unfinished_before_the_operator_sees_it_and_gains_no_defaults,
    test_a_rare_mistake_in_a_unit_is_told_what_to_write_too,
    test_kubectl_apply_says_what_to_write,
    test_mistakes_get_the_same_sentence_from_both,
    test_the_api_server_and_the_models_agree,
    test_the_limits_of_durations_and_sizes_are_accepted,
    test_what_defines_the_run_cannot_change,
)
from tests.support.manifests import class_spec, job_spec, manifest

OLDEST = "1.31.4"


@pytest.fixture(scope="module")
def box():
    with open_sandbox(World(), binaries=fetch_control_plane(OLDEST)) as sandbox:
        yield sandbox


@pytest.fixture(scope="module")
def operators(box):
    return Operators(box)


def test_this_is_the_oldest_version_that_the_chart_admits(box):
    server = box.control_plane.api.request("GET", "/version")
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert chart["kubeVersion"] == f">={server['major']}.{server['minor']}.0-0"


def percent_of_cost_budgets(box, resource):
    """The estimated CEL cost of the whole CRD, and of each rule that uses over 1% of its budget.

    The server gives a cost only as the factor by which it exceeds a budget. For 100 copies, that is a percentage.
    """
    crd = resource.definition()
    crd["metadata"]["name"] = "probes.example.com"
    crd["spec"] |= {"group": "example.com", "names": {"kind": "Probe", "plural": "probes"}}
    copies = {"type": "object", "maxProperties": 100, "additionalProperties": resource.schema()}
    schema = {"openAPIV3Schema": {"type": "object", "properties": {"copies": copies}}}
    crd["spec"]["versions"] = [{"name": "v1", "served": True, "storage": True, "schema": schema}]
    with pytest.raises(ClusterError) as refusal:
        box.control_plane.api.apply(crd, dry_run=True)
    factor = r"exceeds budget by factor of (?:more than )?([\d.]+)x"
    (total,) = re.findall(f"entire OpenAPIv3 schema {factor}", str(refusal.value))
    rules = re.findall(rf"(\S+): Forbidden: estimated rule cost {factor}", str(refusal.value))
    return float(total), {path: float(percent) for path, percent in rules}


@pytest.mark.parametrize("resource", RESOURCES, ids=lambda resource: resource.kind)
def test_the_cost_budgets_have_room_for_new_fields(box, resource):
    total, rules = percent_of_cost_budgets(box, resource)
    costliest = max(rules, key=rules.get)
    assert total <= 50, rules
    assert rules[costliest] <= 75, costliest


def test_a_stored_class_with_half_a_network_can_be_edited_and_given_a_status(box):
    api, (resource,) = box.control_plane.api, (each for each in RESOURCES if each.kind == CLASS_KIND)
    half = class_spec(network="vpc", default=False)

    def accepts(name, spec, **options):
        with suppress(ClusterError):
            return api.apply(manifest(CLASS_KIND, name, spec), **options)

    older = resource.definition()
    del older["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["x-kubernetes-validations"]
    api.apply(older)
    eventually(lambda: accepts("stored", half))
    api.apply(resource.definition())
    eventually(lambda: not accepts("new", half, dry_run=True))

    path = f"{collection_path(CLASS_KIND)}/stored"
    api.request("PATCH", f"{path}/status", {"status": {"reason": "InvalidSpec"}}, "application/merge-patch+json")
    assert accepts("stored", half | {"hold": True})
    assert accepts("stored", class_spec(default=False))
    assert not accepts("stored", half)
    api.request("DELETE", path)


def test_the_kustomize_overlay_and_the_sample_jobs_are_admitted(box):
    objects = [*built(DEPLOY / "overlay").values(), *built(DEPLOY / "jobs").values()]
    box.control_plane.api.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "batchwarden"}})
    flags = ["--server-side", "--force-conflicts", "--dry-run=server", "--warnings-as-errors"]
    listed = {"apiVersion": "v1", "kind": "List", "items": objects}
    applied = kubectl(box, "apply", "-f-", *flags, stdin=json.dumps(listed))
    assert len(applied.stdout.splitlines()) == len(objects)


def test_the_chart_installs_and_its_policy_guards_the_finalizer(box, operators):
    operators.kill()  # or it would remove the finalizer itself
    plane = box.control_plane
    # No controller here would bring a Deployment up, so there is nothing to wait for.
    upgrade(plane, REQUIRED, "--wait=hookOnly", "--take-ownership")
    plane.api.apply(manifest(JOB_KIND, "going", job_spec(), finalizers=[FINALIZER]))
    kubectl(box, "delete", "bjob/going", "--wait=false")
    kubectl(box, "create", "role", "tenant", "--verb=get,patch", "--resource=batchjobs")
    kubectl(box, "create", "rolebinding", "ada", "--role=tenant", "--user=ada")
    removal = ["patch", "bjob/going", "--type=merge", '--patch={"metadata": {"finalizers": null}}']

    def as_tenant():
        return kubectl(box, *removal, "--as=ada", "--dry-run=server", check=False).stderr

    eventually(lambda: "ask someone who may patch batchjobs/status" in as_tenant(), as_tenant)
    kubectl(box, *removal)  # as a cluster admin
    assert not plane.api.answers(f"{collection_path(JOB_KIND)}/going")
