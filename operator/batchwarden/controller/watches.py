"""Keeps the watches going."""

import asyncio
import logging
import math
import time
from collections.abc import Callable, Coroutine, Mapping, Sequence
from typing import Any

from batchwarden.api import CLASS_PLURAL, JOB_PLURAL, Body
from batchwarden.kube import watch
from batchwarden.kube.errors import ClusterError, NoCluster
from batchwarden.kube.transport import Transport

log = logging.getLogger(__name__)

_RESTART_PAUSE_SECONDS = 2
# Watches that have lasted this long since they were started again have recovered.
_RECOVERY_SECONDS = 100

OnJob = Callable[[Body, bool], None]
Watch = Callable[[Sequence[str], OnJob, Callable[[], None], Callable[[], None]], Coroutine[Any, Any, None]]
"""`keep_watching`, or what stands in for it."""


class Breakages:
    """How long the watches have kept breaking."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._streak = (-math.inf, -math.inf)

    def note(self) -> None:
        first, now = self._streak[0], self._clock()
        self._streak = (now if self.stalled_since() is None else first, now)

    def stalled_since(self) -> float | None:
        """The time since the last breakage doesn't count: the watches may be well again."""
        (first, last), now = self._streak, self._clock()
        return now - (last - first) if now - last < _RECOVERY_SECONDS else None


async def keep_watching(
    namespaces: Sequence[str],
    on_job: OnJob,
    on_class: Callable[[], None],
    on_restart: Callable[[], None] = lambda: None,
) -> None:
    """Until it is cancelled. Each watch fails and starts again by itself."""

    async def keep(one: watch.Watch) -> None:
        while True:
            await _follow_until_trouble([one])
            on_restart()

    watches = [watch.Watch(JOB_PLURAL, namespace, on_job) for namespace in namespaces or (None,)]
    async with asyncio.TaskGroup() as group:
        for one in (*watches, watch.Watch(CLASS_PLURAL, None, lambda *_: on_class())):
            group.create_task(keep(one))


async def watch_until_trouble(namespaces: Sequence[str], callbacks: Mapping[str, OnJob]) -> None:
    """Each plural's callback gets an object, and whether it was deleted. Returns when it is time to start again."""
    places = namespaces or (None,)
    await _follow_until_trouble(
        [watch.Watch(plural, place, call) for plural, call in callbacks.items() for place in places]
    )


async def _follow_until_trouble(watches: Sequence[watch.Watch]) -> None:
    # A new transport each time, since a connection that has stalled may have idle fellows that have too.
    try:
        async with Transport.open() as transport, asyncio.TaskGroup() as group:
            for one in watches:
                group.create_task(one.follow(transport))
    except* (ClusterError, NoCluster) as errors:
        log.warning("the watch of %s failed, and will be started again: %s", watches[0].plural, errors.exceptions[0])
    await asyncio.sleep(_RESTART_PAUSE_SECONDS)
