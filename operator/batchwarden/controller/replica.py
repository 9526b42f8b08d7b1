"""One process among several: it answers probes, stands for election, and works while it leads."""

import asyncio
import logging
import threading
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import ExitStack, asynccontextmanager, closing, suppress
from typing import Any

from prometheus_client import Gauge

from batchwarden.controller import StartupError
from batchwarden.controller.election import Election, LeaseSettings
from batchwarden.controller.leadership import Leadership, uptime
from batchwarden.controller.presence import Presence
from batchwarden.kube.credentials import Credentials
from batchwarden.kube.leases import Leases
from batchwarden.telemetry.health import Health
from batchwarden.telemetry.server import Address, serving

log = logging.getLogger(__name__)

_LEADER = Gauge("batchwarden_leader", "1 on the replica that holds the Lease, else 0.", ["lease"])
# Threads and clocks raise no asyncio event, so they are looked at this often.
_TICK_SECONDS = 0.1

Check = Callable[[], Coroutine[Any, Any, None]]
Work = Callable[[Leadership, Health, asyncio.Event], Coroutine[Any, Any, None]]
"""Runs for one term, until the event is set."""


async def run_replica(
    lease: LeaseSettings,
    address: Address | None,
    credentials: Credentials,
    check: Check,
    work: Work,
    stop: asyncio.Event,
) -> None:
    health = Health()
    with ExitStack() as stack:
        election = Election(lease, stack.enter_context(closing(Presence())))
        _LEADER.labels(str(lease)).set_function(election.is_leading)
        if address:
            try:
                address = stack.enter_context(serving(address, health, lambda: election.has_joined))
            except OSError as error:
                why = str(error.strerror or error).partition(" (while")[0]
                raise StartupError(f"Can't listen on {address}: {why}. Choose another --metrics-address.") from error
            log.info("serving /metrics, /healthz and /readyz on %s", address)
        await _check_until_stopped(check, stop)
        if stop.is_set():
            return
        async with _campaigning(election, credentials, health) as campaign:
            while not (stop.is_set() or campaign.done()):
                if (leadership := election.leadership) and leadership.holds():
                    await _lead(leadership, health, work, stop)
                else:
                    health.beat()
                    await asyncio.sleep(_TICK_SECONDS)


async def _check_until_stopped(check: Check, stop: asyncio.Event) -> None:
    """A credential plugin or the API server may hang."""
    checking = asyncio.create_task(check())
    while not (stop.is_set() or checking.done()):
        await asyncio.wait([checking], timeout=_TICK_SECONDS)
    checking.cancel()
    with suppress(asyncio.CancelledError):
        await checking


async def _lead(leadership: Leadership, health: Health, work: Work, stop: asyncio.Event) -> None:
    over = asyncio.Event()
    working = asyncio.create_task(work(leadership, health, over))
    while leadership.holds() and not (stop.is_set() or working.done()):
        health.beat()
        await asyncio.wait([working], timeout=_TICK_SECONDS)
    if not leadership.holds():
        log.warning("no longer leading: the Lease was taken, or not renewed in time; Batch jobs go on")
    over.set()
    await working


@asynccontextmanager
async def _campaigning(
    election: Election, credentials: Credentials, health: Health
) -> AsyncIterator[asyncio.Future[None]]:
    """On a thread and a connection of its own, so that a long backlog can't cost the Lease."""
    leaving = threading.Event()

    async def campaign() -> None:
        async with Leases.connect(credentials=credentials) as leases:
            next_turn = uptime()
            while not leaving.is_set():
                if uptime() >= next_turn and not health.is_loop_stuck():
                    pause = await election.take_turn(leases)
                    next_turn = uptime() + pause
                await asyncio.sleep(_TICK_SECONDS)
            await election.resign(leases)

    thread = asyncio.ensure_future(asyncio.to_thread(lambda: asyncio.run(campaign())))
    try:
        yield thread
    finally:
        leaving.set()
        await thread
