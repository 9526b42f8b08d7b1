"""`rerun`."""

from contextlib import suppress
from enum import StrEnum
from typing import Annotated, Any

import typer

from batchwarden.cli.cluster_options import Context, JobName, Kubeconfig, Namespace, Place, connect, references, warn
from batchwarden.cli.failure import reporting
from batchwarden.cli.terminal import as_yaml, say, say_json, write
from batchwarden.kube.errors import ClusterError
from batchwarden.plugin.references import JOB, Reference, is_name


class Output(StrEnum):
    TEXT = "text"
    JSON = "json"
    NAME = "name"


def rerun(
    job: JobName,
    failed: Annotated[
        bool,
        typer.Option("--failed", help="Only what did not succeed: an array's other indexes, or a job that failed."),
    ] = False,
    name: Annotated[str | None, typer.Option(metavar="NEW", help="The copy's name. Default: NAME-rerun-xxxxx.")] = None,
    ignore_dependencies: Annotated[
        bool, typer.Option("--ignore-dependencies", help="Don't wait even for those that were never met.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the copy, to edit it and create it.")] = False,
    output: Annotated[Output, typer.Option("--output", "-o", help="The format of the answer.")] = Output.TEXT,
    namespace: Namespace = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """Run a finished job again, as a copy under a new name."""
    from batchwarden.plugin.job_view import JobView
    from batchwarden.plugin.rerun import CannotRerun, copy_of, redirect, unmet_dependencies

    (target,) = references([job], JOB)
    if name is not None and not is_name(name):
        raise typer.BadParameter("write lowercase letters, digits, - and ., such as align-2", param_hint="--name")
    if dry_run and output is Output.NAME:
        raise typer.BadParameter("a dry run creates nothing to name; leave out -o name")
    with connect(namespace, context, kubeconfig) as place, reporting(CannotRerun, about=f"can't rerun {target.name}"):
        original = JobView(place.session.get(place.path(JOB, target.name)))
        if not original.has_run_ended:
            raise CannotRerun(f"it is {original.phase} ({original.reason}), and would run twice. Wait, or cancel it.")
        if failed and original.status["phase"] == "Succeeded":
            say(f"{target} succeeded, so there is nothing to rerun", err=True)
            if output is Output.JSON:
                say_json(None)
            return
        unmet = [] if ignore_dependencies else unmet_dependencies(original.body)
        depends_on = redirect(unmet, place.session.items(place.path(JOB))) if unmet else []
        copy = copy_of(original.body, name, depends_on, only_failed=failed)
        _warn_of_copies(place, original.body)
        copy = copy if dry_run else place.session.create(place.path(JOB), copy)

    if output is Output.JSON:
        say_json(copy)
    elif dry_run:
        write(as_yaml(copy))
    else:
        created = Reference(JOB, copy["metadata"]["name"])
        say(f"{created} created" if output is Output.TEXT else str(created))
        if depends_on:
            say(f"It waits for {', '.join(dependency['name'] for dependency in depends_on)}.", err=True)


def _warn_of_copies(place: Place, job: dict[str, Any]) -> None:
    from batchwarden.plugin.rerun import RERUN_LABEL, family_of, newest_sound_copy

    with suppress(ClusterError):  # `rerun` doesn't need the right to list
        family = place.session.items(place.path(JOB), labelSelector=f"{RERUN_LABEL}={family_of(job)}")
        if copy := newest_sound_copy(job, family):
            warn(f"there is a copy already, {copy.name}, which is {copy.phase}. Another may do the same work twice.")
