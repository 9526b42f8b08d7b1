"""The BatchJobClasses. There are few, so any sign of a change to a spec rereads them all."""

import asyncio
from collections.abc import Callable

from batchwarden.api import Body
from batchwarden.controller import Key
from batchwarden.controller.cluster_id import ClusterId
from batchwarden.controller.jobs import version_of
from batchwarden.kube.cluster import Cluster
from batchwarden.pacing import for_everyone
from batchwarden.policy.admission.classes import Classes, read_classes


class ClassCache:
    def __init__(self, cluster: Cluster, cluster_id: ClusterId, on_change: Callable[[Classes, Classes], None]) -> None:
        self.classes: Classes = {}
        self.bodies: list[Body] | None = None
        self.has_new_bodies = asyncio.Event()
        """Set by any change, even to a status. `on_change` is called only for a change to a spec."""
        self._cluster = cluster
        self._cluster_id = cluster_id
        self._on_change = on_change
        self._lock = asyncio.Lock()
        self._reads_begun = 0
        self._newest_read = 0
        self._arrivals: dict[Key, int] = {}

    def note_arrival(self, key: Key) -> None:
        """A job has changed. A class that was applied a moment before it may not have reached us yet."""
        self._arrivals[key] = self._reads_begun

    def reads_before_arrival(self, key: Key) -> int | None:
        """Returns the count once, to pass to `refresh`, so that the jobs of a backlog can share one later read."""
        return self._arrivals.pop(key, None)

    def offer(self, body: Body) -> bool:
        """Takes a watched copy whose spec is known already, and returns whether it is. Most are a change of status."""
        for position, known in enumerate(self.bodies or ()):
            if self.bodies and _edition(known) == _edition(body):
                self.bodies[position] = max(known, body, key=version_of)
                self.has_new_bodies.set()
                return True
        return False

    async def refresh(self, earlier_reads: int | None = None) -> None:
        """Returns once a read that began after this call, or after `earlier_reads` others, has ended."""
        earlier_reads = self._reads_begun if earlier_reads is None else earlier_reads
        if self._newest_read > earlier_reads:
            return
        async with self._lock:
            if self._newest_read > earlier_reads:
                return
            self._reads_begun += 1
            with for_everyone():
                bodies = await self._cluster.list_classes()
                is_edited = self.bodies is None or list(map(_edition, bodies)) != list(map(_edition, self.bodies))
                if is_edited:  # as they are in a rebuilt cluster, before any of its jobs can start
                    await self._cluster_id.confirm()
            self._newest_read = self._reads_begun
            if bodies != self.bodies:
                self.bodies = bodies
                self.has_new_bodies.set()
            if is_edited and (classes := read_classes(bodies)) != self.classes:
                earlier, self.classes = self.classes, classes
                self._on_change(earlier, classes)


def _edition(body: Body) -> tuple[object, ...]:
    return body["metadata"]["uid"], body["metadata"]["generation"], body.get("spec")
