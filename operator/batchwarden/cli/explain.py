"""`explain`."""

from datetime import UTC, datetime
from typing import Annotated

import typer

from batchwarden.cli.failure import BAD_INPUT, reporting
from batchwarden.cli.terminal import Output, OutputOption, say, say_json


def explain(
    file: Annotated[
        str,
        typer.Argument(metavar="FILE", help="Output of `gcloud batch jobs describe`, or - for standard input."),
    ],
    tasks: Annotated[
        str | None, typer.Option(metavar="FILE", help="Output of `gcloud batch tasks list --format json`.")
    ] = None,
    output: OutputOption = Output.TEXT,
) -> None:
    """Say why any Batch job failed or is waiting. Works offline."""
    from batchwarden.gcp.documents import DocumentError, read_job, read_tasks, report_of
    from batchwarden.offline.explanation import explain_job
    from batchwarden.policy.diagnosis.diagnosis import diagnose

    if file == tasks == "-":
        raise typer.BadParameter("only one of FILE and --tasks can be standard input")
    with reporting(DocumentError, exit_code=BAD_INPUT, about=file):
        job = read_job(file)
    with reporting(DocumentError, exit_code=BAD_INPUT, about=tasks or ""):
        listed = read_tasks(tasks) if tasks else []
        found = diagnose(report_of(job, listed))
    if tasks and not listed:
        # gcloud prints nothing for a job that has no tasks yet, and also when it fails.
        say(f"warning: {tasks} holds no tasks, so the answer rests on the job's own status alone", err=True)

    quota, message = found.quota, explain_job(job, found, datetime.now(UTC))
    if output is Output.JSON:
        answer = {
            "cause": found.cause,
            "exitCode": found.exit_code,
            "finished": found.finished,
            "quota": quota and {"metric": quota.metric, "limit": quota.limit, "region": quota.region},
            "zone": found.zone,
            "message": message,
        }
        say_json(answer)
    else:
        verdict = found.cause or ("Waiting" if found.is_silent else "Healthy")
        say(f"{verdict} ({'finished' if found.finished else 'not finished'}): {message}")
