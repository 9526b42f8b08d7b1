"""`conformance`."""

import secrets
import shlex
import sys
from collections import Counter
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from batchwarden.cli.class_options import ClassFiles, classes_in_cluster, classes_in_files
from batchwarden.cli.cluster_options import Context, Kubeconfig, connect
from batchwarden.cli.failure import FAILED
from batchwarden.cli.parsing import BAD_USAGE, NO_ANSWER
from batchwarden.cli.terminal import Output, OutputOption, Styled, say, say_json, write

if TYPE_CHECKING:
    from batchwarden.api.job_class import BatchJobClassSpec
    from batchwarden.conformance.jobs import Requests
    from batchwarden.conformance.results import Row
    from batchwarden.conformance.session import Findings

# Google's cache of Docker Hub, which a VM reaches with Private Google Access alone.
_IMAGE = "mirror.gcr.io/library/debian:12-slim"
_COLOURS = {"agrees": "green", "differs": "red", "not settled": "yellow"}


def conformance(
    class_name: Annotated[str | None, typer.Option("--class", metavar="NAME", help="The BatchJobClass.")] = None,
    files: ClassFiles = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Accept the cost without being asked.")] = False,
    image: Annotated[
        str, typer.Option("--image", metavar="IMAGE", help="An image for amd64 and arm64, with sh and coreutils.")
    ] = _IMAGE,
    output: OutputOption = Output.TEXT,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """Run small real jobs to see whether Batch behaves as batchwarden assumes.

    It states the most that they can cost, and asks first. Exits with 0 if every answer agrees, 1 if any differs, 3 on
    a usage error or without consent, and 4 if a question was not settled or a job may be left running.
    """
    import asyncio
    import os

    from batchwarden.conformance.jobs import render_all
    from batchwarden.conformance.session import find_out
    from batchwarden.gcp.connection import endpoints_in

    _check_image(image)
    name, job_class = _choose_class(class_name, files, context, kubeconfig)
    endpoints, run = endpoints_in(os.environ), secrets.token_hex(6)
    requests = render_all(name, job_class, image, run)
    _state_the_cost(requests, job_class, endpoints.description)
    if not yes:
        _ask()
    findings = asyncio.run(find_out(endpoints, job_class, requests, run, _show_progress))
    _name_what_is_left(findings.left_running, job_class.impersonate)
    if findings.error:
        raise findings.error
    if output is Output.JSON:
        _print_json(findings)
    else:
        _print_table(findings.rows)
    raise typer.Exit(_exit_code(findings))


def _choose_class(
    name: str | None, files: list[str] | None, context: str | None, kubeconfig: str | None
) -> tuple[str, "BatchJobClassSpec"]:
    if files:
        chosen, *others = classes_in_files(files, name)
    elif name:
        with connect(None, context, kubeconfig) as place:
            chosen, *others = classes_in_cluster(place.session, name)
    else:
        raise typer.BadParameter("write --class NAME for a class in the cluster, or -f FILE for one in a file")
    if others:
        raise typer.BadParameter(f"choose one with --class: {', '.join(found.name for found in (chosen, *others))}")
    if isinstance(chosen.spec, str):
        raise typer.BadParameter(f"the class {chosen.name} is invalid: {chosen.spec}")
    return chosen.name, chosen.spec


def _check_image(image: str) -> None:
    from pydantic import TypeAdapter, ValidationError

    from batchwarden.api.step import Image

    try:
        TypeAdapter(Image).validate_python(image)
    except ValidationError:
        raise typer.BadParameter(f"write an image reference, such as {_IMAGE}", param_hint="--image") from None


def _state_the_cost(requests: "Requests", job_class: "BatchJobClassSpec", destination: str) -> None:
    from batchwarden.conformance.cost import PRICE_MARGIN, ceiling
    from batchwarden.conformance.results import NotSettled
    from batchwarden.conformance.runner import PROBE_MINUTES

    most = ceiling(request for request in requests.values() if not isinstance(request, NotSettled))
    caller = f", acting as {job_class.impersonate}" if job_class.impersonate else ""
    for line in (
        f"This creates up to {most.jobs} jobs, with {most.vms} small VMs, in project {job_class.project} and region"
        f" {job_class.regions[0].name}.",
        f"It calls {destination}{caller}. It takes about 10 minutes, or {PROBE_MINUTES} if a job gets no VM.",
        f"It can cost at most US${most.dollars:.2f}: every VM and disk until Batch's own time limits end it,"
        f" at {PRICE_MARGIN} times the list prices of us-central1.",
    ):
        say(line, err=True)


def _ask() -> None:
    if not (sys.stdin and sys.stdin.isatty()):
        say("error: there is no terminal to ask on, so nothing was created; pass --yes to accept the cost", err=True)
        raise typer.Exit(BAD_USAGE)
    write("Go on? [y/N] ", err=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        say("Nothing was created.", err=True)
        raise typer.Exit(BAD_USAGE)


def _show_progress(line: str) -> None:
    with suppress(typer.Exit):  # a closed terminal or pipe must not keep jobs from being cancelled
        say(line, err=True)


def _name_what_is_left(jobs: list[str], account: str | None) -> None:
    if jobs:
        say("error: Batch has not confirmed that these jobs have ended. To remove them, run:", err=True)
    for job in jobs:
        acting_as = [f"--impersonate-service-account={account}"] if account else []
        say(f"  {shlex.join(['gcloud', 'batch', 'jobs', 'delete', job, *acting_as])}", err=True)


def _print_json(findings: "Findings") -> None:
    from importlib.metadata import version

    rows = [row.as_json() for row in findings.rows]
    say_json({"version": version("batchwarden"), "rows": rows, "jobsLeftRunning": len(findings.left_running)})


def _print_table(rows: list["Row"]) -> None:
    question, assumed = max(len(row.question) for row in rows), max(len(row.assumed) for row in rows)
    say(Styled(f"{'RESULT':11}  {'QUESTION':{question}}  {'ASSUMED':{assumed}}  OBSERVED", bold=True))
    explanations: dict[str, list[str]] = {}
    for row in rows:
        observed = row.observed if isinstance(row.observed, str) else f"({row.observed.reason})"
        result = Styled(f"{row.result:11}", _COLOURS[row.result])
        say(result, f"  {row.question:{question}}  {row.assumed:{assumed}}  {observed}")
        if not isinstance(row.observed, str):
            explanations.setdefault(row.observed.detail, []).append(row.id)
    say()
    for detail, ids in explanations.items():
        say(Styled(f"Not settled ({', '.join(ids) if len(ids) < len(rows) else 'all'}): ", "yellow"), detail)
    counts = Counter[str](row.result for row in rows)
    say(f"Agreeing: {counts['agrees']}. Differing: {counts['differs']}. Not settled: {counts['not settled']}.")


def _exit_code(findings: "Findings") -> int:
    from batchwarden.conformance.results import Result

    results = {row.result for row in findings.rows}
    if findings.interrupted_by:
        return 128 + findings.interrupted_by
    if Result.DIFFERS in results and not findings.left_running:
        return FAILED
    return NO_ANSWER if findings.left_running or Result.NOT_SETTLED in results else 0
