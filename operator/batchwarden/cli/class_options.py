"""`--class NAME` and `-f FILE`: a BatchJobClass from the cluster, or from a file."""

from typing import TYPE_CHECKING, Annotated

import typer

from batchwarden.api import CLASS_KIND, CLASS_PLURAL
from batchwarden.cli.cluster_options import connect
from batchwarden.cli.parsing import BAD_USAGE
from batchwarden.cli.problems import problems_in, show
from batchwarden.kube.paths import path_of

if TYPE_CHECKING:
    from batchwarden.api.job_class import BatchJobClassSpec

ClassName = Annotated[str | None, typer.Option("--class", metavar="NAME", help="The BatchJobClass.")]
ClassFile = Annotated[
    list[str] | None,
    typer.Option("--filename", "-f", metavar="FILE", help="Take the class from a file, a folder or -; no cluster."),
]


def load_class(
    name: str | None, files: list[str] | None, context: str | None, kubeconfig: str | None
) -> tuple[str, "BatchJobClassSpec"]:
    from batchwarden.policy.admission.classes import read_classes

    if files:
        classes: dict[str, BatchJobClassSpec | str] = dict(classes_in(files))
    elif name:
        with connect(None, context, kubeconfig) as place:
            classes = dict(read_classes(place.session.items(path_of(CLASS_PLURAL))))
    else:
        raise typer.BadParameter("write --class NAME for a class in the cluster, or -f FILE for one in a file")
    chosen = [found for found in classes if name in (None, found)]
    if len(chosen) != 1:
        names = ", ".join(classes)
        raise typer.BadParameter(f"choose one with --class: {names}" if names else f"there is no {CLASS_KIND} here")
    if isinstance(spec := classes[chosen[0]], str):
        raise typer.BadParameter(f"{CLASS_KIND} {chosen[0]} is invalid: {spec}")
    return chosen[0], spec


def classes_in(files: list[str]) -> dict[str, "BatchJobClassSpec"]:
    from batchwarden.api.job_class import BatchJobClassSpec
    from batchwarden.offline.manifests import read_manifests

    found = read_manifests(files)
    if errors := [problem for problem in problems_in(found) if problem.is_error]:
        for problem in errors:
            show(problem, err=True)
        raise typer.Exit(BAD_USAGE)
    return {m.name: m.spec for m in found.manifests if isinstance(m.spec, BatchJobClassSpec)}
