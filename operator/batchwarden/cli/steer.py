"""`cancel`, `suspend` and `resume`."""

import time
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

import typer

from batchwarden.api import CANCEL_ANNOTATION
from batchwarden.cli.cluster_options import (
    Context,
    JobNames,
    JobOrCronNames,
    Kubeconfig,
    Namespace,
    Place,
    connect,
    references,
    seconds_in,
    warn,
)
from batchwarden.cli.parsing import NO_ANSWER
from batchwarden.cli.terminal import Output, OutputOption, say, say_json
from batchwarden.kube.errors import ClusterError
from batchwarden.plugin.references import CRON, JOB, Reference

Done = tuple[bool, str]
"""Whether the object was changed, and the words for what happened."""


def cancel(
    names: JobNames,
    timeout: Annotated[
        str, typer.Option(metavar="DURATION", help="How long to wait for the operator to see a new job.")
    ] = "10s",
    output: OutputOption = Output.TEXT,
    namespace: Namespace = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """End jobs' current runs, and keep the objects."""
    wanted, end = references(names, JOB), time.monotonic() + (seconds_in(timeout, "--timeout") or 0)
    with connect(namespace, context, kubeconfig) as place:
        _each(wanted, partial(_cancel, place, end), output)


def suspend(
    names: JobOrCronNames,
    output: OutputOption = Output.TEXT,
    namespace: Namespace = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """Hold new attempts, or a schedule. What runs goes on."""
    wanted = references(names, JOB, CRON)
    with connect(namespace, context, kubeconfig) as place:
        _each(wanted, partial(_set_suspend, place, True), output)


def resume(
    names: JobOrCronNames,
    output: OutputOption = Output.TEXT,
    namespace: Namespace = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """Let suspended jobs or schedules go on."""
    wanted = references(names, JOB, CRON)
    with connect(namespace, context, kubeconfig) as place:
        _each(wanted, partial(_set_suspend, place, False), output)


def _each(wanted: list[Reference], act: Callable[[Reference], Done], output: Output) -> None:
    """As with kubectl, an error with one object doesn't stop the others."""
    items: list[dict[str, Any]] = []
    for target in wanted:
        item = {"kind": target.kind.name, "name": target.name}
        try:
            changed, words = act(target)
        except ClusterError as error:
            if not error.status:
                raise
            say(f"error: {error}", err=True)
            items.append(item | {"changed": False, "error": str(error)})
        else:
            items.append(item | {"changed": changed, "error": None})
            if output is Output.TEXT:
                say(f"{target} {words}")
    if output is Output.JSON:
        say_json({"items": items})
    raise typer.Exit(NO_ANSWER if any(item["error"] for item in items) else 0)


def _cancel(place: Place, end: float, target: Reference) -> Done:
    from batchwarden.plugin.job_view import JobView

    path = place.path(JOB, target.name)
    # The run's id depends on the operator's installation id. spec.cancel needs no id, but ends later runs too.
    while (job := JobView(place.session.get(path))).run is None:
        if time.monotonic() >= end:
            raise ClusterError(
                f"{target.name} was not cancelled: no operator has seen it, so it has no run yet. "
                "To keep it from starting, suspend it or delete it.",
                409,
            )
        time.sleep(0.2)
    if job.has_run_ended:
        return False, f"has already ended as {job.status['reason']}"
    place.session.patch(path, {"metadata": {"annotations": {CANCEL_ANNOTATION: job.run}}})
    return True, "is being cancelled"


def _set_suspend(place: Place, wanted: bool, target: Reference) -> Done:
    from batchwarden.plugin.job_view import JobView
    from batchwarden.plugin.suspension import appliers_of_suspend, suspension_patch

    path = place.path(target.kind, target.name)
    body = place.session.get(path)
    if body["spec"].get("suspend", False) == wanted:
        return False, "is already suspended" if wanted else "is not suspended"
    place.session.patch(path, suspension_patch(body, wanted))
    if appliers := appliers_of_suspend(body):
        warn(
            f"the manifest that {appliers[0]} applies sets spec.suspend, so its next apply will undo this or "
            "conflict with it. Change the field there, or take it out."
        )
    words, job = "suspended" if wanted else "resumed", JobView(body)
    if target.kind is JOB and job.has_run_ended:
        words += f"; its run has already ended as {job.status['reason']}"
    elif target.kind is JOB and wanted and job.phase == "Running":
        words += "; the slices that run go on" if job.index_count else "; the attempt that runs goes on"
    return True, words
