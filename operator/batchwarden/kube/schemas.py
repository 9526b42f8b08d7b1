"""Compares our CRDs with those that the API server serves. Every signed-in user may read its OpenAPI documents."""

from collections.abc import Iterator

from batchwarden.api import API_VERSION, CLASS_KIND, JOB_KIND
from batchwarden.api.crd import RESOURCES, Schema
from batchwarden.kube.cluster import Cluster
from batchwarden.kube.paths import Target

OPENAPI_PATH = f"/openapi/v3/apis/{API_VERSION}"


class Schemas(Cluster):
    async def served(self) -> dict[str, Schema]:
        return schemas_in(await self._call("get", Target("openapi", OPENAPI_PATH)))


def schemas_in(document: Schema) -> dict[str, Schema]:
    """By kind."""
    return {
        version["kind"]: schema
        for schema in document.get("components", {}).get("schemas", {}).values()
        for version in schema.get("x-kubernetes-group-version-kind", [])
        if f"{version['group']}/{version['version']}" == API_VERSION
    }


def shortcomings(served: dict[str, Schema]) -> list[str]:
    """What this version needs and the served CRDs lack. What they have beyond that is a newer version's business."""
    found: list[str] = []
    for resource in RESOURCES:
        if resource.kind in served:
            found += _missing(resource.schema(), served[resource.kind], resource.kind)
        elif resource.kind in (JOB_KIND, CLASS_KIND):  # without any other, jobs still run and nothing is dropped
            found.append(f"the kind {resource.kind}")
    return found


def _missing(ours: Schema, theirs: Schema, path: str) -> Iterator[str]:
    if "enum" in ours and "enum" in theirs:
        yield from (f"the value {value} of {path}" for value in ours["enum"] if value not in theirs["enum"])
    keeps_anything = theirs.get("x-kubernetes-preserve-unknown-fields")
    for name, field in ours.get("properties", {}).items():
        if name in theirs.get("properties", {}):
            yield from _missing(field, theirs["properties"][name], f"{path}.{name}")
        elif not keeps_anything:
            yield f"{path}.{name}"
    for key in ("items", "additionalProperties"):
        if isinstance(ours.get(key), dict) and isinstance(theirs.get(key), dict):
            yield from _missing(ours[key], theirs[key], f"{path}[]")
