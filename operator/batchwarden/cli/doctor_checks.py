"""Gathers the classes for `doctor`, from a cluster or from files, and runs the checks."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

import typer
from pydantic import ValidationError

from batchwarden.api import CLASS_KIND, CLASS_PLURAL, Body
from batchwarden.api.base import describe_errors
from batchwarden.api.crd import RESOURCES
from batchwarden.api.job_class import BatchJobClassSpec
from batchwarden.cli.cluster_options import connect, flags_for
from batchwarden.cli.parsing import BAD_USAGE
from batchwarden.cli.problems import show
from batchwarden.doctor import cluster
from batchwarden.doctor.check import Check, Result, command
from batchwarden.doctor.examination import examine, judge_credentials
from batchwarden.doctor.facts import NoAnswer
from batchwarden.gcp.apis import Apis
from batchwarden.gcp.read_only import ReadOnlyApi
from batchwarden.gcp.survey import identify, survey
from batchwarden.kube.errors import ClusterError
from batchwarden.kube.paths import path_of
from batchwarden.offline.manifests import read_manifests
from batchwarden.policy.admission.classes import JobClass

if TYPE_CHECKING:
    from batchwarden.kube.session import Session

# A leader renews its Lease every 2 s by default.
_SECONDS_FOR_A_RENEWAL = 3


@dataclass(frozen=True)
class Subject:
    job_class: JobClass
    edit: str | None
    """The command that edits it, unless it came through a pipe."""
    readiness: Check | None = None


@dataclass
class Found:
    checks: list[Check] = field(default_factory=list)
    classes: list[Subject] = field(default_factory=list)
    operator: str | None = None


async def check_classes(found: Found, apis: Apis, operator: str | None, seconds: float) -> tuple[list[Check], bool]:
    """The checks, and whether Google answered if it had to."""
    if not found.classes:
        return [], True
    api, is_self = ReadOnlyApi(apis, seconds), operator == "self"
    who = await identify(api, None if is_self else operator or found.operator, claims_operator=is_self)
    checks = [judge_credentials(who, is_emulator=apis.is_emulator, claims_operator=is_self)]
    if not isinstance(who, NoAnswer):
        surveys = await asyncio.gather(*(survey(api, subject.job_class, who) for subject in found.classes))
        for subject, facts in zip(found.classes, surveys, strict=True):
            checks += examine(subject.job_class, who, facts, subject.edit, subject.readiness)
    return checks, api.was_reached


def classes_in_files(files: list[str], name: str | None) -> Found:
    read = read_manifests(files)
    manifests = [m for m in read.manifests if m.resource.kind == CLASS_KIND and name in (None, m.name)]
    problems = [*read.stray_problems, *(problem for manifest in manifests for problem in manifest.problems)]
    for problem in problems:
        show(problem, err=True)
    if any(problem.is_error for problem in problems):
        raise typer.Exit(BAD_USAGE)
    if not manifests:
        raise typer.BadParameter(f"there is no {CLASS_KIND}{f' {name}' if name else ''} here", param_hint="-f")
    found = Found()
    for manifest in manifests:
        assert isinstance(manifest.spec, BatchJobClassSpec)
        file = manifest.document.file
        edit = command("${EDITOR:-vi}", file) if Path(file).is_file() else None
        found.classes.append(Subject(JobClass(manifest.name, manifest.spec), edit))
    return found


def classes_in_cluster(
    name: str | None, namespace: str | None, context: str | None, kubeconfig: str | None, timeout: float
) -> Found:
    kubectl = f"kubectl {flags_for(None, context, kubeconfig)}".strip()
    with connect(namespace, context, kubeconfig, timeout) as (session, _):
        try:
            # The operator's own role may list classes, but not get one.
            bodies = session.items(path_of(CLASS_PLURAL))
        except ClusterError as error:
            if error.status != 404:
                raise
            return Found([cluster.judge_crds([f"the kind {CLASS_KIND}"], kubectl)])
        chosen = [body for body in bodies if name in (None, body["metadata"]["name"])]
        if name is not None and not chosen:
            names = ", ".join(body["metadata"]["name"] for body in bodies) or "none"
            raise ClusterError(f"there is no {CLASS_KIND} {name}. The cluster has: {names}.")
        found = Found([_check_crds(session, kubectl), _check_leader(session, namespace, kubectl)])
        with suppress(ClusterError):
            path = f"/api/v1/namespaces/{namespace}/serviceaccounts" if namespace else "/api/v1/serviceaccounts"
            accounts = session.items(path, labelSelector="app.kubernetes.io/name=batchwarden")
            found.operator = cluster.operator_account(accounts)
    if not chosen:
        message = "There is no BatchJobClass, so no job can run. Edit the example's project and account, and apply it."
        found.checks.append(Check("classes", Result.FAIL, message, f"{kubectl} apply -f examples/class.yaml"))
    for body in chosen:
        _add_class(found, body, kubectl)
    return found


def _add_class(found: Found, body: Body, kubectl: str) -> None:
    name = body["metadata"]["name"]
    edit = command(f"{kubectl} edit batchjobclass", name)
    try:
        job_class = JobClass(name, BatchJobClassSpec.model_validate(body.get("spec")))
        found.classes.append(Subject(job_class, edit, cluster.judge_readiness(body, kubectl)))
    except ValidationError as error:
        found.checks.append(Check(f"{name}/spec", Result.FAIL, describe_errors(error, "spec"), edit))


def _check_crds(session: "Session", kubectl: str) -> Check:
    from batchwarden.kube.schemas import OPENAPI_PATH, schemas_in, shortcomings

    try:
        served = schemas_in(session.get(OPENAPI_PATH))
    except ClusterError as error:
        return Check("crds", Result.UNKNOWN, f"Can't read the CRDs' schemas: {error}")
    absent = [f"the kind {resource.kind}" for resource in RESOURCES if resource.kind not in served]
    return cluster.judge_crds(list(dict.fromkeys([*absent, *shortcomings(served)])), kubectl)


def _check_leader(session: "Session", namespace: str | None, kubectl: str) -> Check:
    path = path_of("leases", namespace, api="coordination.k8s.io/v1")
    try:
        earlier = later = cluster.held_leases(session.items(path))
        if earlier and not any(cluster.is_fresh(spec, datetime.now(UTC)) for spec in earlier.values()):
            time.sleep(_SECONDS_FOR_A_RENEWAL)  # it may be this machine's clock that is wrong
            later = cluster.held_leases(session.items(path))
    except ClusterError as error:
        hint = "" if namespace else " If you may list those of the operator's namespace, name it with -n."
        return Check("leader", Result.UNKNOWN, f"Can't list Leases: {error}.{hint}")
    return cluster.judge_leader(earlier, later, datetime.now(UTC), kubectl)
