"""Reads and guarded writes of a Lease."""

import hashlib
import os
import re
from collections.abc import Sequence

from batchwarden.api import Body
from batchwarden.kube.cluster import Cluster
from batchwarden.kube.errors import Gone
from batchwarden.kube.kubeconfig import pod_namespace
from batchwarden.kube.paths import Target

_API = "coordination.k8s.io/v1"


def lease_name(installation: str, namespaces: Sequence[str]) -> str:
    """A stored format: replicas of two versions must agree on it.

    Operators that share an id and watch different namespaces each need a Lease of their own.
    """
    words = re.sub("[^a-z0-9]+", "-", installation).rstrip("-")
    if words == installation and not namespaces:
        return f"batchwarden-{words}"
    digest = hashlib.sha256("\0".join([installation, *sorted(set(namespaces))]).encode()).hexdigest()
    return f"batchwarden-{words}.{digest[:10]}"


def own_namespace() -> str:
    # With KUBECONFIG, the pod's namespace may be one of another cluster.
    if os.environ.get("KUBECONFIG"):
        return os.environ.get("POD_NAMESPACE") or "default"
    return pod_namespace()


class Leases(Cluster):
    async def read(self, namespace: str, name: str) -> Body | None:
        try:
            return await self._call("get", Target.of("leases", namespace, name, _API))
        except Gone:
            return None

    async def create(self, namespace: str, name: str, spec: Body) -> None:
        lease = {"apiVersion": _API, "kind": "Lease", "metadata": {"name": name}, "spec": spec}
        await self._call("create", Target.of("leases", namespace, api=_API), lease)

    async def update(self, lease: Body, spec: Body, *, dry_run: bool = False) -> None:
        """Raises Conflict unless `lease` is still the newest version."""
        target = Target.of("leases", lease["metadata"]["namespace"], lease["metadata"]["name"], _API)
        await self._call("replace", target, lease | {"spec": spec}, dryRun="All" if dry_run else None)
