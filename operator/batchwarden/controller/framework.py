"""One run of kopf in the main event loop: its settings, its start, and an end that leaves nothing behind."""

import asyncio
import itertools
import logging
from collections.abc import Callable, Collection, Sequence
from typing import Any

import kopf

log = logging.getLogger(__name__)

_WATCH_SECONDS = 30
_RETRY_SECONDS = 2
# How long kopf has to end by itself, once it has begun to.
_EXIT_SECONDS = 5


class _NoDiffBase(kopf.DiffBaseStorage):
    """No handler needs a diff, for which kopf would copy the object at every event."""

    def build(self, **_: Any) -> kopf.BodyEssence:
        return {}

    def fetch(self, **_: Any) -> None:
        return None

    def store(self, **_: Any) -> None:
        return None


def _settings() -> kopf.OperatorSettings:
    settings = kopf.OperatorSettings()
    # By default kopf kills the process ten minutes after a failure, even if it has been started again since.
    settings.process.ultimate_exiting_timeout = None
    # Scanning needs permission to watch CRDs and namespaces. EventRecorder posts the Events.
    settings.scanning.disabled = True
    settings.posting.enabled = False
    settings.persistence.diffbase_storage = _NoDiffBase()

    settings.watching.chunk_size = 250
    # The server ends each watch in time, so one that lasts longer is on a connection that has stalled.
    settings.watching.server_timeout = _WATCH_SECONDS
    settings.watching.client_timeout = _WATCH_SECONDS + 5
    settings.networking.connect_timeout = 15
    settings.networking.request_timeout = 30
    # Without end. kopf waits longer if a Retry-After says so.
    settings.networking.error_backoffs = itertools.repeat(_RETRY_SECONDS)

    # kopf has a task for each object with a recent event, which holds the whole body until it has been idle this long.
    settings.queueing.idle_timeout = 0.1
    # A reconcile may be cut off at any point.
    settings.queueing.exit_timeout = 0.1
    return settings


async def run_kopf(
    registry: kopf.OperatorRegistry,
    memo: object,
    namespaces: Sequence[str],
    stop: asyncio.Event,
    handle_signals: Callable[[], None],
) -> None:
    """Until `stop` is set or kopf fails. Every task that has been created meanwhile is then cancelled."""
    earlier = asyncio.all_tasks()
    roots = await kopf.spawn_tasks(
        registry=registry,
        settings=_settings(),
        memo=memo,
        clusterwide=not namespaces,
        namespaces=namespaces,
        stop_flag=stop,
        standalone=True,  # the Lease elects the leader: kopf's peering can let two act at once
        identity="batchwarden",  # type: ignore[arg-type]  # or kopf looks up this host's name
    )
    handle_signals()  # kopf has just replaced the process's handlers, and never puts them back
    running = asyncio.create_task(kopf.run_tasks(roots, ignored=earlier))
    await asyncio.wait(roots, return_when=asyncio.FIRST_COMPLETED)
    await asyncio.wait(roots, timeout=_EXIT_SECONDS)
    await _cancel_all_but({*earlier, running})
    await running


async def _cancel_all_but(kept: Collection[asyncio.Task[Any]]) -> None:
    """When one watch fails kopf leaves the others running, and they can swallow the one cancellation it sends."""
    loop = asyncio.get_running_loop()
    usual_handler = loop.get_exception_handler()
    # A watch that is cancelled in the middle of a request fails an assertion in one of kopf's callbacks, harmlessly.
    loop.set_exception_handler(lambda loop, context: log.debug("while kopf ended: %s", context["message"]))
    try:
        while left := asyncio.all_tasks().difference(kept):
            for task in left:
                task.cancel()
            await asyncio.wait(left, timeout=0.1)
    finally:
        loop.set_exception_handler(usual_handler)
