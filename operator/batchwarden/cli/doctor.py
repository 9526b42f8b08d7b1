"""`doctor`."""

import re
from typing import Annotated

import typer

from batchwarden.cli.class_options import ClassFiles
from batchwarden.cli.cluster_options import Context, Kubeconfig, seconds_in, valid_namespace
from batchwarden.cli.failure import FAILED
from batchwarden.cli.parsing import NO_ANSWER
from batchwarden.cli.terminal import Output, OutputOption, Styled, say, say_json
from batchwarden.doctor.check import Check, Result

_COLOURS = {Result.PASS: "green", Result.WARN: "yellow", Result.FAIL: "red", Result.UNKNOWN: "cyan"}


def _operator(text: str | None) -> str | None:
    if text not in (None, "self") and not re.fullmatch(r"[a-z0-9.-]+@[a-z0-9.-]+\.gserviceaccount\.com", text or ""):
        raise typer.BadParameter("write self, or an email such as batchwarden@acme-ml.iam.gserviceaccount.com")
    return text


def doctor(
    class_name: Annotated[
        str | None, typer.Option("--class", metavar="NAME", help="Check only this class. Default: all.")
    ] = None,
    files: ClassFiles = None,
    operator: Annotated[
        str | None,
        typer.Option(
            metavar="EMAIL|self",
            callback=_operator,
            help="The operator's Google account, or self if these credentials are the operator's. "
            "Default: the one on its ServiceAccount.",
        ),
    ] = None,
    strict: Annotated[bool, typer.Option("--strict", help="Fail on Warn and Unknown too.")] = False,
    timeout: Annotated[str, typer.Option(metavar="DURATION", help="How long to wait for each call.")] = "20s",
    output: OutputOption = Output.TEXT,
    namespace: Annotated[
        str | None,
        typer.Option(
            "--namespace", "-n", metavar="NAME", callback=valid_namespace, help="The operator's. Default: any."
        ),
    ] = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """Check the cluster and its classes' projects, and say how to mend them.

    It changes nothing, and calls Google with your application default credentials. Exits with 1 if a check fails.
    """
    import asyncio
    import os

    from batchwarden.cli.doctor_checks import check_classes, find_in_cluster, find_in_files
    from batchwarden.gcp.apis import apis_in

    if not (seconds := seconds_in(timeout, "--timeout")):
        raise typer.BadParameter("write a duration above 0, such as 20s", param_hint="--timeout")
    apis = apis_in(os.environ)
    if files:
        found = find_in_files(files, class_name)
    else:
        found = find_in_cluster(class_name, namespace, context, kubeconfig, seconds, is_operator=operator == "self")
    of_google, was_reached = asyncio.run(check_classes(found, apis, operator, seconds))
    checks = [*found.checks, *of_google]
    if output is Output.JSON:
        say_json({"checks": [vars(check) for check in checks]})
    else:
        _show(checks)
    results = {check.result for check in checks}
    if Result.FAIL not in results and not was_reached:
        say("error: Google could not be asked, so no project was checked.", err=True)
        raise typer.Exit(NO_ANSWER)
    if Result.FAIL in results or (strict and results != {Result.PASS}):
        raise typer.Exit(FAILED)


def _show(checks: list[Check]) -> None:
    for check in checks:
        result = Styled(f"{check.result:8}", _COLOURS[check.result], bold=True)
        say(result, Styled(f"{check.name}:", bold=True), " ", check.message)
        if check.fix:
            say(" " * 10, check.fix)
    results = [check.result for check in checks]
    say()
    say(", ".join(f"{results.count(result)} {result}" for result in Result))
