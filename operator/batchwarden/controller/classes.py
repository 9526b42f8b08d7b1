"""The BatchJobClasses. There are few, so any sign of change rereads them all."""

import asyncio
from collections.abc import Callable

from pydantic import ValidationError

from batchwarden.api import Body
from batchwarden.api.base import describe_errors
from batchwarden.api.job_class import BatchJobClassSpec
from batchwarden.controller import Key
from batchwarden.kube.cluster import Cluster
from batchwarden.policy.admission.classes import Classes


class ClassCache:
    def __init__(self, cluster: Cluster, on_change: Callable[[], None]) -> None:
        self.classes: Classes = {}
        self._cluster = cluster
        self._on_change = on_change
        self._lock = asyncio.Lock()
        self._reads_begun = 0
        self._newest_read = 0
        self._bodies: list[Body] = []
        self._arrivals: dict[Key, int] = {}

    def note_arrival(self, key: Key) -> None:
        """A job has changed. A class that was applied a moment before it may not have reached us yet."""
        self._arrivals[key] = self._reads_begun

    def reads_before_arrival(self, key: Key) -> int | None:
        """For `refresh`: in a backlog, a read for an earlier job has usually done it. Each answer is given once."""
        return self._arrivals.pop(key, None)

    async def refresh(self, earlier_reads: int | None = None) -> None:
        """Returns once a read that began after this call, or after `earlier_reads` others, has ended."""
        earlier_reads = self._reads_begun if earlier_reads is None else earlier_reads
        if self._newest_read > earlier_reads:
            return
        async with self._lock:
            if self._newest_read > earlier_reads:
                return
            self._reads_begun += 1
            bodies = await self._cluster.list_classes()
            self._newest_read = self._reads_begun
            if bodies != self._bodies:
                self._bodies = bodies
                self._take({body["metadata"]["name"]: _read(body) for body in bodies})

    def _take(self, classes: Classes) -> None:
        if classes != self.classes:
            self.classes = classes
            self._on_change()


def _read(body: Body) -> BatchJobClassSpec | str:
    try:
        return BatchJobClassSpec.model_validate(body.get("spec"))
    except ValidationError as error:
        return describe_errors(error, "spec")[:1000]
