"""Logs each transition and posts it as an Event, without holding up the reconcile that made it."""

import asyncio
import logging
from collections import deque
from datetime import datetime

from batchwarden.api import CLASS_KIND, JOB_KIND, Body
from batchwarden.controller import Clock, Key
from batchwarden.controller.jobs import key_of
from batchwarden.kube.cluster import Cluster
from batchwarden.kube.errors import ClusterError
from batchwarden.pacing import Priority, current_namespace, current_priority
from batchwarden.policy.crowded_status import NOT_STORED
from batchwarden.policy.events import Event
from batchwarden.telemetry.logs import about

log = logging.getLogger(__name__)

_MAX_BACKLOG = 10_000
_MAX_ROUTINE_BACKLOG = 3_000
# No status of ours records these, so every pass over the job finds them anew.
_SAID_ONCE = frozenset({"OtherInstallation", NOT_STORED.reason})


def _subject(body: Body) -> Key:
    """For the log. A class has no namespace, so its kind stands there."""
    return (CLASS_KIND, body["metadata"]["name"]) if body.get("kind") == CLASS_KIND else key_of(body)


class EventRecorder:
    """Events are best effort: the status holds the same facts, and a terminating namespace refuses them."""

    def __init__(self, cluster: Cluster, clock: Clock) -> None:
        self._cluster = cluster
        self._clock = clock
        # When one is full, its oldest is dropped.
        self._warnings: deque[tuple[Body, Event, datetime]] = deque(maxlen=_MAX_BACKLOG)
        self._routine: deque[tuple[Body, Event, datetime]] = deque(maxlen=_MAX_ROUTINE_BACKLOG)
        self._has_news = asyncio.Event()
        self._already_said: set[tuple[str, str]] = set()

    def announce(self, job: Body, event: Event) -> None:
        if self._is_repeat(job, event):
            return
        key, reason = _subject(job), event.reason
        level = logging.WARNING if event.is_warning else logging.INFO
        log.log(level, "%s/%s: %s: %s", *key, reason, event.message, extra=about(key, reason))
        metadata = {name: job["metadata"][name] for name in ("namespace", "name", "uid") if name in job["metadata"]}
        regarding = {"kind": job.get("kind", JOB_KIND), "metadata": metadata}
        backlog = self._warnings if event.is_warning else self._routine
        backlog.append((regarding, event, self._clock()))
        self._has_news.set()

    async def run(self) -> None:
        while True:
            await self._has_news.wait()
            if not (backlog := self._warnings or self._routine):
                self._has_news.clear()
                continue
            job, event, at = backlog.popleft()
            # Routine Events have the lowest priority among their namespace's calls. Warnings go before them.
            current_namespace.set(job["metadata"].get("namespace", "default"))
            current_priority.set(Priority.FOLLOW if event.is_warning else Priority.SUBMIT)
            try:
                await self._cluster.post_event(job, event.reason, event.message, is_warning=event.is_warning, at=at)
            except ClusterError as error:
                log.info("%s/%s: an Event was not posted: %s", *_subject(job), error, extra=about(_subject(job)))

    def _is_repeat(self, job: Body, event: Event) -> bool:
        said = job["metadata"]["uid"], event.reason
        if said in self._already_said:
            return True
        if event.reason in _SAID_ONCE:
            if len(self._already_said) >= _MAX_BACKLOG:
                self._already_said.pop()
            self._already_said.add(said)
        return False
