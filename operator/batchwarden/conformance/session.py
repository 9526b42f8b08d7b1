"""One run of `conformance`: asks every question, reports progress, and cleans up however it ends."""

import asyncio
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime

from batchwarden.api.job_class import BatchJobClassSpec
from batchwarden.conformance.jobs import Requests
from batchwarden.conformance.questions import QUESTIONS, ask_all, unasked
from batchwarden.conformance.results import Row
from batchwarden.conformance.runner import Runner
from batchwarden.gcp.connection import Endpoints
from batchwarden.gcp.probing import ProbeGateway

_SIGNALS = [number for number in signal.Signals if number.name in ("SIGINT", "SIGTERM", "SIGHUP")]
_SUMMARY_SECONDS = 30


@dataclass(frozen=True)
class Findings:
    rows: list[Row]
    left_running: list[str]
    """The jobs that Batch was not seen to end."""
    interrupted_by: int | None
    error: BaseException | None
    """A fault of this program. It is handed over so that the caller can first name what is left."""


async def find_out(
    endpoints: Endpoints,
    job_class: BatchJobClassSpec,
    requests: Requests,
    run: str,
    progress: Callable[[str], None],
    poll_seconds: float = 2,
) -> Findings:
    """A signal ends the probes and starts the clean-up. Only a second Ctrl-C ends that early."""
    gateway = ProbeGateway(endpoints.connect_to_batch, lambda: datetime.now(UTC), endpoints=endpoints)
    runner = Runner(gateway, job_class, requests, run, poll_seconds)
    answered: dict[str, Row] = {}
    signals: dict[int, float] = {}

    def on_row(row: Row) -> None:
        answered[row.id] = row
        progress(f"[{len(answered)}/{len(QUESTIONS)}] {row.question}: {row.result}")

    def on_signal(number: int) -> None:
        asking.cancel()
        now = asyncio.get_running_loop().time()
        # A program that runs this one may pass on a Ctrl-C that the terminal has delivered too.
        if now - min(signals.values(), default=now) > 1 and number == signal.SIGINT and closing:
            closing.cancel()
        signals.setdefault(number, now)

    asking = asyncio.create_task(ask_all(runner, on_row))
    closing: asyncio.Task[None] | None = None
    summaries = asyncio.create_task(_summarize(runner, progress))
    with _handling_signals(on_signal):
        await asyncio.wait([asking])
        if count := len(runner.live_jobs):
            progress(f"Cancelling the jobs that are left ({count}) and waiting for Batch. Ctrl-C twice ends the wait.")
        closing = asyncio.create_task(runner.close())
        await asyncio.wait([closing])
        summaries.cancel()
        await gateway.close()
        await endpoints.rest.close()
    error = next((task.exception() for task in (asking, closing) if not task.cancelled() and task.exception()), None)
    return Findings(list((unasked() | answered).values()), runner.live_jobs, next(iter(signals), None), error)


async def _summarize(runner: Runner, progress: Callable[[str], None]) -> None:
    while True:
        await asyncio.sleep(_SUMMARY_SECONDS)
        states = ", ".join(f"{count} {state}" for state, count in sorted(runner.states.items()))
        progress(f"Waiting for Batch. Jobs: {states or 'none'}.")


@contextmanager
def _handling_signals(handle: Callable[[int], None]) -> Iterator[None]:
    """Windows has no `loop.add_signal_handler`. A signal that is ignored, as under nohup, stays so."""
    loop = asyncio.get_running_loop()
    before = {
        number: signal.signal(number, lambda number, _: loop.call_soon_threadsafe(handle, number))
        for number in _SIGNALS
        if signal.getsignal(number) is not signal.SIG_IGN
    }
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
