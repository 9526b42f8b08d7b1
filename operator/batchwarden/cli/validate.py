"""`validate`."""

from typing import Annotated

import typer

from batchwarden.cli.failure import BAD_INPUT, FAILED
from batchwarden.cli.problems import Files, Namespace, as_json, problems_in, show
from batchwarden.cli.terminal import Output, OutputOption, say, say_json


def validate(
    files: Files,
    namespace: Namespace = None,
    strict: Annotated[bool, typer.Option("--strict", help="Fail on warnings too.")] = False,
    output: OutputOption = Output.TEXT,
) -> None:
    """Check manifests as the API server and the operator would. Works offline.

    Other kinds are skipped. Exits with 1 if anything is invalid, and with 2 if a file is missing.
    """
    from batchwarden.offline.manifests import read_manifests
    from batchwarden.offline.outlook import look_ahead

    found = read_manifests(files)
    look_ahead(found.manifests, namespace)
    problems = problems_in(found)
    errors = sum(problem.is_error for problem in problems)
    passed = not (problems if strict else errors)

    if output is Output.JSON:
        objects = [
            {
                "kind": manifest.resource.kind,
                "namespace": manifest.namespace,
                "name": manifest.name or None,
                "file": manifest.document.file,
                "line": manifest.document.line,
                "valid": manifest.is_valid,
            }
            for manifest in found.manifests
        ]
        say_json({"valid": passed, "objects": objects, "skipped": found.skipped, "problems": [*map(as_json, problems)]})
    else:
        for problem in problems:
            show(problem)
        skipped = f", {found.skipped} of other kinds skipped" if found.skipped else ""
        checked = f"{_count(len(found.manifests), 'object')} checked{skipped}"
        say(f"{checked}: {_count(errors, 'error')}, {_count(len(problems) - errors, 'warning')}")
    if found.is_incomplete:
        raise typer.Exit(BAD_INPUT)
    if not passed:
        raise typer.Exit(FAILED)


def _count(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number} {noun}s"
