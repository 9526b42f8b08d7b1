"""`--class NAME` and `-f FILE`: BatchJobClasses from the cluster, or from files."""

from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

from batchwarden.api import CLASS_KIND, CLASS_PLURAL, Body
from batchwarden.cli.parsing import BAD_USAGE
from batchwarden.cli.problems import show
from batchwarden.kube.paths import path_of

if TYPE_CHECKING:
    from batchwarden.api.job_class import BatchJobClassSpec
    from batchwarden.kube.session import Session

ClassFiles = Annotated[
    list[str] | None,
    typer.Option("--filename", "-f", metavar="FILE", help="Take classes from a file, a folder or -; no cluster."),
]


class LoadedClass(NamedTuple):
    name: str
    spec: "BatchJobClassSpec | str"
    """Or what is wrong with it, if it is from the cluster."""
    body: Body
    file: str | None = None


def classes_in_files(files: list[str], name: str | None) -> list[LoadedClass]:
    """At least one. Faults in other manifests are ignored, and of two with one name the last counts, as in kubectl."""
    from batchwarden.api.job_class import BatchJobClassSpec
    from batchwarden.offline.manifests import read_manifests

    read = read_manifests(files)
    classes = {manifest.name: manifest for manifest in read.manifests if manifest.resource.kind == CLASS_KIND}
    chosen = [manifest for manifest in classes.values() if name in (None, manifest.name)]
    problems = [*read.stray_problems, *(problem for manifest in chosen for problem in manifest.problems)]
    for problem in problems:
        show(problem, err=True)
    if any(problem.is_error for problem in problems):
        raise typer.Exit(BAD_USAGE)
    if not chosen:
        others = f" {name} here, only {', '.join(classes)}" if classes else " here"
        raise typer.BadParameter(f"there is no {CLASS_KIND}{others}", param_hint="-f")
    return [
        LoadedClass(m.name, m.spec, m.body, m.document.file) for m in chosen if isinstance(m.spec, BatchJobClassSpec)
    ]


def classes_in_cluster(session: "Session", name: str | None) -> list[LoadedClass]:
    from batchwarden.kube.errors import ClusterError

    # The operator's own role may list classes, but not get one.
    bodies = {body["metadata"]["name"]: body for body in session.items(path_of(CLASS_PLURAL))}
    if name is not None and name not in bodies:
        raise ClusterError(f"there is no {CLASS_KIND} {name}. The cluster has: {', '.join(bodies) or 'none'}.")
    return [LoadedClass(found, _spec_of(body), body) for found, body in bodies.items() if name in (None, found)]


def _spec_of(body: Body) -> "BatchJobClassSpec | str":
    from pydantic import ValidationError

    from batchwarden.api.base import describe_errors
    from batchwarden.api.job_class import BatchJobClassSpec

    try:
        return BatchJobClassSpec.model_validate(body.get("spec"))
    except ValidationError as error:
        return describe_errors(error, "spec")
