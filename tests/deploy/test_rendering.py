"""What Helm and kustomize make of the files, with no cluster."""

import json
import shutil
import subprocess
import sys
import tomllib

import pytest
import yaml

from batchwarden.api import CRON_KIND, JOB_KIND
from batchwarden.api.crd import RESOURCES
from tests.deploy.programs import CHART, DEPLOY, REQUIRED, ROOT, built, documents, rendered, run, template
from tests.support.manifests import class_spec, manifest

ACCOUNT = "batchwarden@acme-batch.iam.gserviceaccount.com"
DIGEST = f"sha256:{'0' * 64}"
NO_CRDS = {"install": False}
ML = {"name": "ml", "spec": class_spec()}


@pytest.fixture(scope="module")
def defaults():
    return rendered()


def pod_of(objects):
    return objects["Deployment", "batchwarden"]["spec"]["template"]["spec"]


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"installationId": ""}, "installationId: write up to 63 lowercase letters"),
        ({"installationId": "Prod EU"}, "such as prod-eu"),
        ({"installationId": 7}, "'/installationId': got number, want string"),
        ({"installationID": "prod-eu"}, "additional properties 'installationID' not allowed"),
        ({"image": {}}, "no image is published. Build the Dockerfile"),
        ({"image": {"repository": "example.com:5000/batchwarden:1"}}, "the rest in image.tag"),
        ({"image": {"repository": "batchwarden", "tag": 1.10}}, "'/image/tag': got number, want string"),
        ({"pollInterval": 10}, "with its unit, such as 10s"),
        ({"logFormat": "xml"}, "must be one of 'json', 'text'"),
        ({"watchNamespaces": ["team-*"]}, '"team-*" is not a namespace\'s name'),
        ({"google": {"serviceAccount": "batchwarden"}}, "write the service account's email"),
        ({"google": {"serviceAccount": ACCOUNT, "credentialsSecret": "key"}}, "Write only one"),
        ({"google": {"serviceAccount": ACCOUNT}, "serviceAccount": {"create": False}}, "Annotate your own"),
        ({"google": {"tokenAudience": "pool"}}, "needs google.credentialsSecret"),
        ({"defaultClass": {"spec": {"project": "acme-ml"}}}, "list the namespaces that may use the class"),
        ({"defaultClass": {"spec": class_spec(network="vpc")}}, "network and subnetwork together"),
        ({"defaultClass": {"spec": class_spec(regions=[{"name": "us-east4", "subnetwork": "a"}])}}, "Write network"),
        ({"classes": [ML, {"name": "b", "spec": {}}]}, "classes[1].spec.namespaces: list the namespaces"),
        ({"classes": [{"name": "a", "spec": class_spec(network="vpc")}]}, "classes[0].spec: Batch needs network"),
        ({"classes": [ML], "defaultClass": ML}, "classes[0].name: defaultClass is named ml too"),
        ({"classes": [ML | {"name": "Team ML"}]}, "classes[0].name: write lowercase letters"),
        ({"classes": [{"spec": class_spec()}]}, "'/classes/0': missing property 'name'"),
    ],
)
def test_bad_values_say_what_to_write(values, words):
    done = template(REQUIRED | values, check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert words in done.stderr


def test_the_chart_lints_and_has_the_packages_version():
    run("helm", "lint", "--strict", CHART, "-f", "-", stdin=REQUIRED)
    (chart,) = documents((CHART / "Chart.yaml").read_text())
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert chart["version"] == chart["appVersion"] == version


def test_the_charts_crds_are_the_models_and_no_tool_may_delete_them(defaults):
    for resource in RESOURCES:
        crd = defaults["CustomResourceDefinition", resource.name]
        assert crd["spec"] == resource.definition()["spec"]
        assert crd["metadata"]["annotations"]["helm.sh/resource-policy"] == "keep"
        assert "Prune=false,Delete=false" in crd["metadata"]["annotations"]["argocd.argoproj.io/sync-options"]


def test_there_are_two_replicas_and_a_drain_takes_one_at_a_time(defaults):
    deployment, budget = (defaults[kind, "batchwarden"]["spec"] for kind in ("Deployment", "PodDisruptionBudget"))
    assert (deployment["replicas"], budget["maxUnavailable"], budget["selector"]) == (2, 1, deployment["selector"])


def test_the_finalizer_policy_can_be_turned_off(defaults):
    left_out = defaults.keys() - rendered(finalizerPolicy={"enabled": False}).keys()
    assert {kind for kind, _ in left_out} == {"ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding"}


def test_on_gke_the_service_account_is_annotated_and_nothing_is_mounted():
    image = {"repository": "example.com:5000/batchwarden", "tag": "ignored", "digest": DIGEST}
    objects = rendered(google={"serviceAccount": ACCOUNT}, image=image, crds=NO_CRDS)
    annotations = objects["ServiceAccount", "batchwarden"]["metadata"]["annotations"]
    assert annotations == {"iam.gke.io/gcp-service-account": ACCOUNT}
    assert [volume["name"] for volume in pod_of(objects)["volumes"]] == ["tmp"]
    assert pod_of(objects)["containers"][0]["image"] == f"example.com:5000/batchwarden@{DIGEST}"
    assert "CustomResourceDefinition" not in {kind for kind, _ in objects}


def test_off_gke_the_credential_file_is_where_the_variable_says():
    pod = pod_of(rendered(google={"credentialsSecret": "google", "credentialsKey": "a.json", "tokenAudience": "pool"}))
    (container,) = pod["containers"]
    folder = next(mount["mountPath"] for mount in container["volumeMounts"] if mount["name"] == "google")
    secret, token = next(volume for volume in pod["volumes"] if volume["name"] == "google")["projected"]["sources"]
    (item,) = secret["secret"]["items"]
    assert (secret["secret"]["name"], item["key"]) == ("google", "a.json")
    assert {"name": "GOOGLE_APPLICATION_CREDENTIALS", "value": f"{folder}/{item['path']}"} in container["env"]
    assert f"{folder}/{token['serviceAccountToken']['path']}" == "/var/run/secrets/google/token"


def test_the_class_passes_through_and_is_no_hook_for_argo_cd():
    spec = class_spec(default=False, externalIP=False, limits={"cpus": 2_000_000}, labels={"zero": "0755"})
    found = rendered(defaultClass={"name": "ml", "spec": spec}, crds=NO_CRDS)["BatchJobClass", "ml"]
    assert json.dumps(found["spec"], sort_keys=True) == json.dumps(spec, sort_keys=True)
    assert "helm.sh/hook" not in found["metadata"]["annotations"]


def test_listed_classes_pass_through_and_only_the_default_class_is_made_a_default():
    spec = class_spec(limits={"cpus": 2_000_000}, labels={"zero": "0755"})
    del spec["default"]
    objects = rendered(defaultClass={"spec": spec}, classes=[ML, {"name": "007", "spec": spec}], crds=NO_CRDS)
    found = {name: body["spec"] for (kind, name), body in objects.items() if kind == "BatchJobClass"}
    expected = {"default": spec | {"default": True}, "ml": ML["spec"], "007": spec}
    assert json.dumps(found, sort_keys=True) == json.dumps(expected, sort_keys=True)


def test_monitoring_is_optional_and_carries_the_rules_and_dashboard_unchanged(defaults):
    on = {"enabled": True, "labels": {"release": "prometheus"}}
    objects = rendered(metrics={"serviceMonitor": on, "prometheusRule": on, "dashboard": on})
    added = {kind: objects[kind, name] for kind, name in objects.keys() - defaults.keys()}
    assert added.keys() == {"Service", "ServiceMonitor", "PrometheusRule", "ConfigMap"}
    assert [added["PrometheusRule"]["spec"]] == documents((CHART / "files" / "alerts.yaml").read_text())
    dashboard = added["ConfigMap"]["data"]["batchwarden.json"]
    assert json.loads(dashboard) == json.loads((CHART / "files" / "dashboard.json").read_text())
    for kind in ("ServiceMonitor", "PrometheusRule", "ConfigMap"):
        assert added[kind]["metadata"]["labels"]["release"] == "prometheus"

    monitor, service = added["ServiceMonitor"]["spec"], added["Service"]
    pod = objects["Deployment", "batchwarden"]["spec"]["template"]
    (port,) = service["spec"]["ports"]
    assert monitor["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert service["spec"]["selector"].items() <= pod["metadata"]["labels"].items()
    assert monitor["endpoints"][0]["port"] == port["name"]
    assert port["targetPort"] == pod["spec"]["containers"][0]["ports"][0]["name"]


def test_the_kustomize_base_is_the_chart_with_its_defaults(defaults):
    def essence(node):
        if isinstance(node, list):
            return [essence(item) for item in node]
        if not isinstance(node, dict):
            return node
        helms = ("annotations", "app.kubernetes.io/managed-by", "app.kubernetes.io/version")
        return {key: essence(value) for key, value in node.items() if key not in helms}

    objects = built(DEPLOY / "overlay")
    (container,) = pod_of(objects)["containers"]
    source = container["env"].pop(0)["valueFrom"]["configMapKeyRef"]
    installation = objects.pop(("ConfigMap", source["name"]))["data"][source["key"]]
    container["args"] = [arg.replace("$(INSTALLATION_ID)", installation) for arg in container["args"]]
    del objects["Namespace", "batchwarden"]

    assert objects.keys() == defaults.keys()
    for (kind, name), found in objects.items():
        if kind == "CustomResourceDefinition":
            assert found["spec"] == defaults[kind, name]["spec"]
            assert found["metadata"]["annotations"]["kustomize.toolkit.fluxcd.io/prune"] == "disabled"
        else:
            assert essence(found) == essence(defaults[kind, name]), "edit deploy/base to match"


def test_kustomize_replaces_every_image_and_adds_none(tmp_path):
    def objects(image):
        steps = [{"name": "a", "image": image}, {"name": "b", "script": "true"}, {"name": "c", "image": "other"}]
        tasks = {"image": {"image": image}, "steps": {"steps": steps}, "script": {"script": "true"}}
        jobs = [manifest(JOB_KIND, name, {"task": task}) for name, task in tasks.items()]
        crons = [manifest(CRON_KIND, job["metadata"]["name"], {"jobTemplate": {"spec": job["spec"]}}) for job in jobs]
        return {(found["kind"], found["metadata"]["name"]): found for found in jobs + crons}

    shutil.copytree(DEPLOY / "images", tmp_path / "images")
    (tmp_path / "jobs.yaml").write_text(yaml.safe_dump_all(objects("bwa").values()))
    images = [{"name": "bwa", "newName": "example.com/bwa", "newTag": "2"}]
    kustomization = {"resources": ["jobs.yaml"], "components": ["images"], "images": images}
    (tmp_path / "kustomization.yaml").write_text(yaml.safe_dump(kustomization))
    assert built(tmp_path) == objects("example.com/bwa:2")


@pytest.mark.parametrize("problem", ["there is no docker on the PATH", "`docker info` fails"])
def test_the_kind_run_fails_without_docker(tmp_path, monkeypatch, problem):
    monkeypatch.setenv("PATH", str(tmp_path))
    if "fails" in problem:
        (tmp_path / "docker").write_text("#!/bin/sh\nexit 1\n")
        (tmp_path / "docker").chmod(0o700)
    done = subprocess.run([sys.executable, DEPLOY / "kind" / "e2e.py"], capture_output=True, text=True)
    assert done.returncode == 1
    assert f"kind needs Docker, and {problem}. Nothing was tested." in done.stderr
