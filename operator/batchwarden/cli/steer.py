"""`cancel`, `suspend` and `resume`."""

import time
from collections.abc import Callable, Iterable
from functools import partial
from typing import Annotated, Any

import typer

from batchwarden.api import CANCEL_ANNOTATION, Body
from batchwarden.cli.cluster_options import (
    Context,
    JobNames,
    JobOrCronNames,
    Kubeconfig,
    Namespace,
    Place,
    connect,
    seconds_in,
    warn,
)
from batchwarden.cli.parsing import NO_ANSWER
from batchwarden.cli.selection import Selector, Wanted, selected, wanted_by
from batchwarden.cli.terminal import Output, OutputOption, say, say_json
from batchwarden.kube.errors import ClusterError
from batchwarden.plugin.references import CRON, JOB, Reference

Target = tuple[Reference, Body | None]
"""With the object, if a list has already read it."""
Done = tuple[bool, str]
"""Whether the object was changed, and the words for what happened."""


def cancel(
    names: JobNames = None,
    selector: Selector = None,
    timeout: Annotated[
        str, typer.Option(metavar="DURATION", help="How long to wait for the operator to see a new job.")
    ] = "10s",
    output: OutputOption = Output.TEXT,
    namespace: Namespace = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """End jobs' current runs, and keep the objects."""
    wanted, end = wanted_by(names, selector, JOB), time.monotonic() + (seconds_in(timeout, "--timeout") or 0)
    with connect(namespace, context, kubeconfig) as place:
        _each(sorted(_targets(place, wanted), key=_cancel_order), partial(_cancel, place, end), output)


def suspend(
    names: JobOrCronNames = None,
    selector: Selector = None,
    output: OutputOption = Output.TEXT,
    namespace: Namespace = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """Hold new attempts, or a schedule. What runs goes on."""
    wanted = wanted_by(names, selector, JOB, CRON)
    with connect(namespace, context, kubeconfig) as place:
        _each(_targets(place, wanted), partial(_set_suspend, place, True), output)


def resume(
    names: JobOrCronNames = None,
    selector: Selector = None,
    output: OutputOption = Output.TEXT,
    namespace: Namespace = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """Let suspended jobs or schedules go on."""
    wanted = wanted_by(names, selector, JOB, CRON)
    with connect(namespace, context, kubeconfig) as place:
        _each(_targets(place, wanted), partial(_set_suspend, place, False), output)


def _targets(place: Place, wanted: Wanted) -> Iterable[Target]:
    return selected(place, wanted) if wanted.selector else [(target, None) for target in wanted.named]


def _cancel_order(target: Target) -> tuple[bool, bool]:
    """Queued jobs go first, or they would start in the room that others leave. Those to wait for go last."""
    status = (target[1] or {}).get("status", {})
    return "installation" not in status, bool(status.get("attempts"))


def _each(targets: Iterable[Target], act: Callable[[Reference, Body | None], Done], output: Output) -> None:
    """As with kubectl, an error with one object doesn't stop the others."""
    items: list[dict[str, Any]] = []
    for target, listed in targets:
        item = {"kind": target.kind.name, "name": target.name}
        try:
            changed, words = act(target, listed)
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


def _cancel(place: Place, end: float, target: Reference, listed: Body | None) -> Done:
    from batchwarden.plugin.job_view import JobView

    path = place.path(JOB, target.name)
    job = JobView(listed if listed and JobView(listed).run else place.session.get(path))
    # The run's id depends on the operator's installation id. spec.cancel needs no id, but ends later runs too.
    while job.run is None:
        if time.monotonic() >= end:
            raise ClusterError(
                f"{target.name} was not cancelled: no operator has seen it, so it has no run yet. "
                "To keep it from starting, suspend it or delete it.",
                409,
            )
        time.sleep(0.2)
        job = JobView(place.session.get(path))
    if job.has_run_ended:
        return False, f"has already ended as {job.status['reason']}"
    place.session.patch(path, {"metadata": {"annotations": {CANCEL_ANNOTATION: job.run}}})
    return True, "is being cancelled"


def _set_suspend(place: Place, wanted: bool, target: Reference, listed: Body | None) -> Done:
    from batchwarden.plugin.job_view import JobView
    from batchwarden.plugin.suspension import appliers_of_suspend, suspension_patch

    path = place.path(target.kind, target.name)
    body = listed or place.session.get(path)
    job = JobView(body)
    if body["spec"].get("suspend", False) == wanted:
        return False, "is already suspended" if wanted else "is not suspended"
    if listed and wanted and target.kind is JOB and job.has_run_ended:
        return False, f"has already ended as {job.status['reason']}"
    place.session.patch(path, suspension_patch(body, wanted))
    if appliers := appliers_of_suspend(body):
        warn(
            f"the manifest that {appliers[0]} applies sets spec.suspend of {target.name}, so its next apply will "
            "undo this or conflict with it. Change the field there, or take it out."
        )
    words = "suspended" if wanted else "resumed"
    if target.kind is JOB and job.has_run_ended:
        words += f"; its run has already ended as {job.status['reason']}"
    elif target.kind is JOB and wanted and job.phase == "Running":
        words += "; the slices that run go on" if job.index_count else "; the attempt that runs goes on"
    return True, words
