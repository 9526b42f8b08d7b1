"""Quotas as Compute Engine and the Cloud Quotas API report them, as JSON."""

from batchwarden.emulator.compute.metrics import COMPUTE_METRICS, GLOBAL_METRICS, families
from batchwarden.emulator.compute.quota import Ledger
from batchwarden.emulator.conditions import Conditions
from batchwarden.emulator.errors import HttpError, Json
from batchwarden.emulator.names import compute_id, compute_url, project_number

_UNLIMITED = 1_000_000_000
# Quota id: its metric, and the dimension that names the family.
_FAMILY_QUOTAS = {
    "CPUS-PER-VM-FAMILY-per-project-region": ("CPUS_PER_VM_FAMILY", "vm_family"),
    "GPUS-PER-GPU-FAMILY-per-project-region": ("GPUS_PER_GPU_FAMILY", "gpu_family"),
}


def region(conditions: Conditions, ledger: Ledger | None, project: str, name: str) -> Json:
    """With no ledger, the reply is the one that Compute Engine gives when it cannot fetch quotas."""
    reply: Json = {
        "kind": "compute#region",
        "id": compute_id(name),
        "name": name,
        "description": name,
        "status": "UP",
        "zones": [compute_url(project, f"zones/{zone}") for zone in conditions.zones(name)],
        "selfLink": compute_url(project, f"regions/{name}"),
    }
    if ledger is None:
        message = "Quota information is temporarily unavailable."
        return reply | {"quotaStatusWarning": {"code": "QUOTA_INFO_UNAVAILABLE", "message": message}}
    limits = conditions.region(name).quotas
    return reply | {"quotas": [_quota(m, limits, ledger.usage(project, name, m)) for m in sorted(COMPUTE_METRICS)]}


def project(conditions: Conditions, ledger: Ledger, name: str) -> Json:
    return {
        "kind": "compute#project",
        "id": compute_id(name),
        "name": name,
        "quotas": [_quota(m, conditions.global_quotas, ledger.usage(name, None, m)) for m in sorted(GLOBAL_METRICS)],
        "selfLink": compute_url(name),
    }


def _quota(metric: str, limits: dict[str, float], usage: float) -> Json:
    default = 0 if metric.startswith("PREEMPTIBLE_") else _UNLIMITED
    return {"metric": metric, "limit": float(min(limits.get(metric, default), _UNLIMITED)), "usage": float(usage)}


def quota_info(conditions: Conditions, project: str, quota_id: str) -> Json:
    service = "compute.googleapis.com"
    name = f"projects/{project_number(project)}/locations/global/services/{service}/quotaInfos/{quota_id}"
    if quota_id not in _FAMILY_QUOTAS:
        raise HttpError(404, f"Resource '{name}' was not found", from_compute=False)
    metric, dimension = _FAMILY_QUOTAS[quota_id]
    regions = conditions.listed_regions()
    infos = []
    for location in regions:
        limits = conditions.region(location).quotas
        for family in families(metric):
            limit = limits.get(f"{metric}:{family}", limits.get(metric, _UNLIMITED))
            infos.append({"dimensions": {"region": location, dimension: family}, **_limit_in([location], limit)})
    return {
        "name": name,
        "quotaId": quota_id,
        "metric": f"{service}/{metric.lower()}",
        "service": service,
        "isPrecise": True,
        "containerType": "PROJECT",
        "dimensions": ["region", dimension],
        # The entry without dimensions covers whatever the more specific ones leave out.
        "dimensionsInfos": [*infos, _limit_in(regions, _UNLIMITED)],
    }


def _limit_in(locations: list[str], limit: float) -> Json:
    value = int(min(limit, _UNLIMITED))
    # Protobuf's JSON leaves out a zero, so a limit of 0 arrives as empty details.
    return {"details": {"value": str(value)} if value else {}, "applicableLocations": locations}
