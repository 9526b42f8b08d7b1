"""`wait`."""

import shutil
import time
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated

import typer

from batchwarden.cli.cluster_options import Context, JobNames, Kubeconfig, Namespace, connect, references, seconds_in
from batchwarden.cli.failure import FAILED
from batchwarden.cli.parsing import NO_ANSWER, TimedOut
from batchwarden.cli.phases import phase_in_colour
from batchwarden.cli.terminal import Output, OutputOption, is_terminal, safe, say, say_json, write
from batchwarden.plugin.references import JOB

if TYPE_CHECKING:
    from batchwarden.plugin.waiting import Progress


def wait(
    names: JobNames,
    timeout: Annotated[
        str | None, typer.Option(metavar="DURATION", help="Give up after this long, such as 2h. 0 looks once.")
    ] = None,
    fail_fast: Annotated[bool, typer.Option("--fail-fast", help="Stop at the first job that fails.")] = False,
    output: OutputOption = Output.TEXT,
    namespace: Namespace = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """Wait for jobs to finish, showing their progress.

    Exits with 0 if all succeeded, 1 if any failed or was cancelled or deleted, 2 on --timeout, 3 on a usage error,
    and 4 if the cluster gave no answer.
    """
    from batchwarden.kube.job_feed import JobFeed, Outage
    from batchwarden.plugin.waiting import Progress, Result, overall

    wanted, limit = [job.name for job in references(names, JOB)], seconds_in(timeout, "--timeout")
    end = None if limit is None else time.monotonic() + limit
    with connect(namespace, context, kubeconfig) as place:
        feed = JobFeed(place.session, place.namespace, wanted)
        jobs = {name: Progress.of(body) for name, body in feed.first.items()}
        board = _Board(err=output is Output.JSON, width=max(map(len, wanted)))
        while True:
            board.show(list(jobs.values()))
            results = {job.result for job in jobs.values()}
            if Result.UNFINISHED not in results or (fail_fast and Result.FAILED in results):
                break
            if (news := feed.next(None if end is None else end - time.monotonic())) is None:
                break
            if isinstance(news, Outage):
                board.interrupt(f"warning: {news.message.rstrip('.')}. Still waiting.")
            else:
                jobs[news.name] = jobs[news.name].after(news.body, is_deleted=news.is_deleted)

    result = overall(list(jobs.values()))
    if output is Output.JSON:
        fields = ("name", "result", "phase", "reason", "message")
        say_json({"result": result, "items": [{key: getattr(job, key) for key in fields} for job in jobs.values()]})
    if result is Result.UNFINISHED:
        unfinished = ", ".join(name for name, job in jobs.items() if job.result is result)
        say(f"error: timed out after {timeout}, leaving {unfinished} to go on", err=True)
        raise TimedOut
    raise typer.Exit({Result.SUCCEEDED: 0, Result.FAILED: FAILED, Result.UNKNOWN: NO_ANSWER}[result])


class _Board:
    """A line for each change. On a terminal, those of unfinished jobs are redrawn in place."""

    def __init__(self, *, err: bool, width: int) -> None:
        self._err, self._width = err, width
        self._is_live = is_terminal(err=err)
        self._printed: dict[str, Progress] = {}
        self._drawn = 0

    def show(self, jobs: list["Progress"]) -> None:
        from batchwarden.plugin.waiting import Result

        self._erase()
        live = [job for job in jobs if self._is_live and job.result is Result.UNFINISHED]
        for job in jobs:
            if self._printed.get(job.name) != job and not (self._is_live and job.result is Result.UNFINISHED):
                self._printed[job.name] = job
                self._print(job)
        columns, rows = shutil.get_terminal_size()
        shown = live if len(live) < rows else live[: max(0, rows - 2)]
        for job in shown:
            self._print(job, columns - 1)
        if shown != live:
            say(f"and {len(live) - len(shown)} more", err=self._err)
        self._drawn = len(shown) + (shown != live)

    def interrupt(self, message: str) -> None:
        self._erase()
        say(message, err=True)

    def _erase(self) -> None:
        if self._drawn:
            write(f"\x1b[{self._drawn}F\x1b[J", err=self._err)
        self._drawn = 0

    def _print(self, job: "Progress", room: int | None = None) -> None:
        """A line that is to be erased must not wrap."""
        stamp = "" if self._is_live else f"{datetime.now(UTC):%H:%M:%SZ}  "
        reason = f" ({job.reason})" if job.reason != job.phase else ""
        tasks = f" {job.tasks}" if job.tasks and not job.tasks.endswith("/1") else ""
        head, phase = f"{stamp}{job.name:{self._width}}  ", safe(job.phase)
        line = f"{head}{phase}{safe(f'{reason}{tasks}: {job.message}')}"
        line = line if room is None else line.encode("ascii", "backslashreplace").decode()[:room]
        middle = slice(len(head), len(head) + len(phase))
        say(line[: middle.start], phase_in_colour(job.phase, line[middle]), line[middle.stop :], err=self._err)
