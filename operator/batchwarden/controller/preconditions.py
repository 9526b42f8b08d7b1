"""What a replica checks before it stands for election, and before it starts kopf again."""

import asyncio
import logging
import time
from collections.abc import Sequence
from contextlib import suppress

from batchwarden.api import CLASS_PLURAL, CRON_PLURAL, JOB_PLURAL
from batchwarden.controller import StartupError
from batchwarden.kube.cluster import Cluster
from batchwarden.kube.credentials import Credentials
from batchwarden.kube.errors import ClusterError, Gone, Refused
from batchwarden.kube.schemas import Schemas, shortcomings

log = logging.getLogger(__name__)

# The API server publishes a CRD's schema a moment after it has stored it.
_PUBLISHING_SECONDS = 5
_APPLY = "batchwarden crds | kubectl apply --server-side --force-conflicts -f -"
_NAMED_AT_MOST = 5
_SCHEDULE_PERMISSIONS = (
    *((verb, CRON_PLURAL) for verb in ("get", "list", "watch")),
    ("patch", f"{CRON_PLURAL}/status"),
    *((verb, JOB_PLURAL) for verb in ("create", "delete")),
)


async def check_cluster(
    namespaces: Sequence[str], crd_timeout: float = _PUBLISHING_SECONDS, credentials: Credentials | None = None
) -> None:
    async with Schemas.connect(credentials=credentials) as cluster:
        try:
            await cluster.list_classes()
            for namespace in namespaces or (None,):
                await anext(cluster.list_jobs(namespace, page_size=1), None)
        except Gone as error:
            raise StartupError(f"The CRDs are not installed. Run: {_APPLY}") from error
        except Refused as error:
            raise StartupError(
                f"Can't read from the API server at {cluster.address}: {error.explanation}. "
                "Bind the operator's roles with ClusterRoleBindings, as the chart and deploy/base do: "
                "a RoleBinding lasts only as long as its namespace."
            ) from error
        except ClusterError as error:
            raise StartupError(f"Can't read from the API server at {cluster.address}: {error}") from error
        await _check_crds(cluster, crd_timeout)
        await _check_cluster_id(cluster)
        await _check_class_status(cluster)


async def _check_class_status(cluster: Cluster) -> None:
    """Jobs run without this permission, so it is only a warning."""
    with suppress(ClusterError):
        if not await cluster.is_allowed("patch", f"{CLASS_PLURAL}/status", None):
            log.warning(
                "no class will become Ready: the operator may not patch %s/status. "
                "Upgrade the chart, or apply deploy/base.",
                CLASS_PLURAL,
            )


async def _check_cluster_id(cluster: Cluster) -> None:
    try:
        await cluster.read_id()
    except Refused as error:
        raise StartupError(
            "Can't read the namespace kube-system, whose uid tells this cluster from a rebuilt one: "
            f"{error.explanation}. Upgrade the chart, or apply deploy/base. "
            "In a ClusterRole of your own, allow get on that one namespace."
        ) from error
    except ClusterError as error:
        log.warning("the namespace kube-system can't be read yet: %s", error)


async def _check_crds(cluster: Schemas, crd_timeout: float) -> None:
    """The API server silently drops a status field that its CRD lacks, and the status is our only memory."""
    give_up = time.monotonic() + crd_timeout
    missing: list[str] = []
    while True:
        try:
            if not (missing := shortcomings(await cluster.served())):
                return
        except ClusterError as error:
            if not missing and time.monotonic() > give_up:
                log.warning("the CRDs may be outdated: their schemas can't be read from /openapi/v3: %s", error)
                return
        if missing and time.monotonic() > give_up:
            break
        await asyncio.sleep(0.5)
    more = f" and {len(missing) - _NAMED_AT_MOST} more" if len(missing) > _NAMED_AT_MOST else ""
    raise StartupError(
        f"The CRDs are older than this operator: they lack {', '.join(missing[:_NAMED_AT_MOST])}{more}. "
        "With Helm, run `helm upgrade` with the chart of this operator's version, which holds them. "
        f"Without Helm, or if you keep the CRDs apart, run: {_APPLY}"
    )


async def why_no_schedules(cluster: Cluster, namespaces: Sequence[str]) -> str | None:
    """What keeps CronBatchJobs from being run, if anything does."""
    for namespace in namespaces or (None,):
        denied = [
            f"{verb} {resource}"
            for verb, resource in _SCHEDULE_PERMISSIONS
            if not await cluster.is_allowed(verb, resource, namespace)
        ]
        if denied:
            where = f"namespace {namespace}" if namespace else "all namespaces"
            return f"the operator may not {', '.join(denied)} in {where}. Upgrade the chart, or apply deploy/base."
    if not await cluster.serves(CRON_PLURAL, next(iter(namespaces), "default")):
        return "their CRD is not installed. Run: batchwarden crds | kubectl apply --server-side -f -"
    return None
