import json
from pathlib import Path

from batchwarden.api import API_VERSION

FLUX = {"kustomize.toolkit.fluxcd.io/name": "jobs", "kustomize.toolkit.fluxcd.io/namespace": "flux-system"}
SPOT = {"provisioning": "Spot"}
STANDARD = {"provisioning": "Standard"}
QUOTA_EVENT = (
    "VM in Managed Instance Group meets error: Batch Error: code - CODE_GCE_QUOTA_EXCEEDED, description - error "
    "count is 4, latest message example: Instance 'vm-0' creation failed: Quota '{metric}' exceeded.  "
    "Limit: {limit}.0 in region {region}."
)


def quota_event(metric="CPUS", limit=64, region="us-central1"):
    return QUOTA_EVENT.format(metric=metric, limit=limit, region=region)


def job_spec(**fields):
    return {"task": {"script": "echo hello"}} | fields


def class_spec(*regions, **fields):
    return {
        "namespaces": ["*"],
        "default": True,
        "project": "acme-ml",
        "serviceAccount": "runner@acme-ml.iam.gserviceaccount.com",
        "regions": [{"name": region} for region in regions or ["us-central1"]],
    } | fields


def manifest(kind, name, spec, **metadata):
    return {"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": name, **metadata}, "spec": spec}


def types(*names, **rest):
    return [{"types": list(names)} | rest]


def exits(code, after="30s", **match):
    """An emulator rule. `attempt=2` matches only a run's second Batch job."""
    if attempt := match.pop("attempt", None):
        match["id"] = f"*-{attempt}"
    return {"match": match, "outcomes": [{"exitCode": code, "after": after}]}


def stuck(description, response="Wait", **match):
    return {"match": match, "schedulingError": {"description": description, "response": response}}


def field_cases(name):
    return json.loads((Path(__file__).parents[1] / "field" / name).read_text())


def as_json(value):
    return json.dumps(value, indent=2).encode()


def shown_as(phase, time):
    """The least that a status must say for its phase to be believed."""
    is_final = phase in ("Succeeded", "Failed", "Cancelled")
    return {"phase": phase, "reason": phase} | ({"completionTime": time} if is_final else {})
