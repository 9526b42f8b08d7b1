"""`why`."""

from collections import defaultdict
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated

import typer

from batchwarden.api import CLASS_PLURAL
from batchwarden.cli.cluster_options import (
    Context,
    Kubeconfig,
    Namespace,
    Place,
    completing,
    connect,
    flags_for,
    references,
    warn,
)
from batchwarden.cli.terminal import Output, OutputOption, say, say_json
from batchwarden.kube.errors import ClusterError
from batchwarden.kube.paths import path_of
from batchwarden.plugin.references import JOB

if TYPE_CHECKING:
    from batchwarden.plugin.report import Report
    from batchwarden.policy.admission.classes import Classes


def why(
    name: Annotated[
        str | None, typer.Argument(metavar="NAME", autocompletion=completing(JOB), help="A BatchJob.")
    ] = None,
    all_namespaces: Annotated[bool, typer.Option("--all-namespaces", "-A", help="List every namespace.")] = False,
    selector: Annotated[
        str | None, typer.Option("--selector", "-l", metavar="LABELS", help="List only jobs with these labels.")
    ] = None,
    output: OutputOption = Output.TEXT,
    namespace: Namespace = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """Say why a job isn't running, and what to do.

    With no name, lists the jobs that are neither running nor succeeded.
    """
    from batchwarden.cli.why_screen import screen, table

    if name is not None and (all_namespaces or selector):
        raise typer.BadParameter("-A and -l are for the list; leave out the name, or give its namespace with -n")
    wanted = references([name], JOB)[0] if name is not None else None
    with connect(namespace, context, kubeconfig) as place:
        if wanted:
            reports = [_report_on_one(place, wanted.name, flags_for(namespace, context, kubeconfig))]
        else:
            reports = _in_trouble(
                place._replace(namespace="") if all_namespaces else place, selector, context, kubeconfig
            )

    if output is Output.JSON:
        answers = [report.model_dump(mode="json", by_alias=True) for report in reports]
        say_json(answers[0] if wanted else {"items": answers})
    elif reports:
        for line in screen(reports[0], datetime.now(UTC)) if wanted else table(reports, all_namespaces):
            say(*line)
    else:
        where = "any namespace" if all_namespaces else f"namespace {place.namespace}"
        say(f"No BatchJob in {where} is waiting or has failed.", err=True)


def _classes(place: Place) -> "Classes":
    from batchwarden.policy.admission.classes import read_classes

    try:
        return read_classes(place.session.items(path_of(CLASS_PLURAL)))
    except ClusterError:  # a tenant may not be allowed to
        return {}


def _report_on_one(place: Place, name: str, flags: str) -> "Report":
    from batchwarden.cli.relatives import relatives_of
    from batchwarden.plugin.case import read_case
    from batchwarden.plugin.job_view import JobView
    from batchwarden.plugin.report import report_on

    body = place.session.get(place.path(JOB, name))
    relatives = relatives_of(place, body) if JobView(body).has_failed else []
    return report_on(read_case(body, _classes(place), flags, relatives))


def _in_trouble(place: Place, selector: str | None, context: str | None, kubeconfig: str | None) -> list["Report"]:
    from pydantic import ValidationError

    from batchwarden.plugin.case import read_case
    from batchwarden.plugin.family import family_name
    from batchwarden.plugin.job_view import JobView
    from batchwarden.plugin.report import report_on
    from batchwarden.plugin.stored import as_the_operator_reads

    bodies = place.session.items(place.path(JOB), labelSelector=selector or "")
    families = defaultdict(list)
    for body in place.session.items(place.path(JOB)) if selector else bodies:
        families[body["metadata"]["namespace"], family_name(body)].append(body)
    classes, reports = _classes(place), []
    for job in (job for job in map(JobView, map(as_the_operator_reads, bodies)) if not job.is_well):
        namespace = job.body["metadata"]["namespace"]
        flags, relatives = flags_for(namespace, context, kubeconfig), families[namespace, family_name(job.body)]
        try:
            reports.append(report_on(read_case(job.body, classes, flags, relatives)))
        except ValidationError:
            warn(f"{namespace}/{job.name} is {job.phase} ({job.reason}), and its status is newer than this plugin")
    return reports
