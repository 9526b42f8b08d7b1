"""What the API server makes of the manifests that we ship, on a cluster where the CRDs were applied by hand."""

import pytest

from batchwarden.api import JOB_KIND
from batchwarden.api.crd import RESOURCES
from batchwarden.sandbox.api_client import collection_path
from tests.deploy.programs import CHART, DEPLOY, REQUIRED, built, by_name, documents, rendered, run, upgrade
from tests.e2e.harness import eventually
from tests.support.manifests import class_spec, job_spec, manifest


def apply(plane, objects, *flags, **options):
    listed = {"apiVersion": "v1", "kind": "List", "items": list(objects)}
    return run("kubectl", "apply", "-f", "-", *flags, plane=plane, stdin=listed, **options)


def judge(plane, objects, **options):
    flags = ["--server-side", "--force-conflicts", "--dry-run=server", "--warnings-as-errors"]
    return apply(plane, objects, *flags, **options)


@pytest.fixture(scope="module", autouse=True)
def older_crds(plane):
    """Applied in both of kubectl's ways."""
    first, *others = [resource.definition() for resource in RESOURCES]
    for crd in (first, *others):
        crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["description"] = "An older version."
    apply(plane, [first], "--server-side")
    apply(plane, others)
    eventually(lambda: all(plane.api.answers(f"/apis/batchwarden.dev/v1alpha1/{r.plural}") for r in RESOURCES))


def test_helm_takes_over_crds_that_were_applied_by_hand(plane):
    plane.api.apply(manifest(JOB_KIND, "earlier", job_spec()))
    before = plane.api.request("GET", f"{collection_path(JOB_KIND)}/earlier")
    # No controller here would bring a Deployment up, so there is nothing to wait for.
    flags = ["--wait=hookOnly"]
    assert "invalid ownership metadata" in upgrade(plane, REQUIRED, *flags, check=False).stderr
    upgrade(plane, REQUIRED, *flags, "--take-ownership")
    run("helm", "uninstall", "batchwarden", "-n", "batchwarden", plane=plane)
    for resource in RESOURCES:
        crd = plane.api.request("GET", f"{collection_path('CustomResourceDefinition')}/{resource.name}")
        assert "deletionTimestamp" not in crd["metadata"]
        assert crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["description"] == resource.description
        assert crd["metadata"]["annotations"]["meta.helm.sh/release-name"] == "batchwarden"
    assert plane.api.request("GET", f"{collection_path(JOB_KIND)}/earlier") == before


def test_helm_3_renders_the_same_and_refuses_a_class_that_it_could_not_keep_current(plane):
    values = REQUIRED | {"defaultClass": {"spec": class_spec()}}
    arguments = ["batchwarden", CHART, "-n", "batchwarden", "-f", "-"]
    assert by_name(run("helm 3", "template", *arguments, "--kube-version=1.34.3", stdin=values).stdout) == rendered(
        **values
    )
    assert (
        "defaultClass needs Helm 4"
        in run("helm 3", "install", *arguments, plane=plane, stdin=values, check=False).stderr
    )


def test_pods_meet_the_restricted_level_with_every_option(plane):
    (kind,) = documents((DEPLOY / "kind" / "values.yaml").read_text())
    options = {
        "crds": {"install": False},
        "google": {"credentialsSecret": "google", "tokenAudience": "//iam.googleapis.com/projects/1"},
        "metrics": {"service": {"enabled": True}, "dashboard": {"enabled": True}},
        "imagePullSecrets": [{"name": "registry"}],
        "nodeSelector": {"pool": "system"},
        "tolerations": [{"operator": "Exists"}],
        "podLabels": {"team": "platform"},
        "podAnnotations": {"owner": "platform"},
        "watchNamespaces": ["default"],
    }
    objects = rendered(**kind | options)
    judge(plane, objects.values())

    deployment = objects["Deployment", "batchwarden"]
    del deployment["spec"]["template"]["spec"]["securityContext"]["seccompProfile"]
    assert 'would violate PodSecurity "restricted' in judge(plane, [deployment], check=False).stderr


def test_the_kustomize_overlay_and_the_sample_jobs_are_admitted(plane):
    (workflow,) = documents((DEPLOY / "workflows" / "align.yaml").read_text())
    step = workflow["spec"]["templates"][0]["resource"]["manifest"].replace("{{workflow.name}}", "align-x7k2p")
    roles = documents((DEPLOY / "workflows" / "rbac.yaml").read_text())
    overlay = [found for (kind, _), found in built(DEPLOY / "overlay").items() if kind != "CustomResourceDefinition"]
    judge(plane, [*overlay, *built(DEPLOY / "jobs").values(), *documents(step), *roles])


def test_the_flux_examples_fit_fluxs_own_crds(plane):
    examples = [found for path in sorted((DEPLOY / "flux").glob("*.yaml")) for found in documents(path.read_text())]
    kinds = {example["kind"] for example in examples}
    for found in documents(run("flux", "install", "--export").stdout):
        if found["kind"] == "Namespace" or found.get("spec", {}).get("names", {}).get("kind") in kinds:
            plane.api.apply(found)
    eventually(lambda: judge(plane, examples, check=False).returncode == 0, lambda: judge(plane, examples))
    release = next(example for example in examples if example["kind"] == "HelmRelease")
    (application,) = documents((DEPLOY / "argocd" / "application.yaml").read_text())
    values = REQUIRED | {"google": {"serviceAccount": "batchwarden@acme-batch.iam.gserviceaccount.com"}}
    assert release["spec"]["values"] == application["spec"]["source"]["helm"]["valuesObject"] == values
