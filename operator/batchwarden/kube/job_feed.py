"""Every change to some BatchJobs, through dropped watches, expired versions and restarts of the API server."""

import asyncio
import queue
import time
from typing import NamedTuple

from batchwarden.api import JOB_PLURAL, Body
from batchwarden.kube.errors import ClusterError
from batchwarden.kube.paths import path_of
from batchwarden.kube.session import Session

_FIRST_PAUSE = 0.1
_LONGEST_PAUSE = 2
# A server that has just started refuses for a moment, until it has read its roles and CRDs.
_REFUSED_TIMEOUT_SECONDS = 30
_REFUSALS = (400, 401, 403, 404)
# The version is too old or, after a restore from a backup, too new.
_UNUSABLE_VERSION = (410, 504)


class Change(NamedTuple):
    name: str
    body: Body | None
    """None if a list found it gone."""
    is_deleted: bool = False


class Outage(NamedTuple):
    message: str


class _FailureStreak:
    """The tries since the watch last worked."""

    def __init__(self) -> None:
        self.error: ClusterError | None = None
        self._pause = _FIRST_PAUSE
        self._refused_since: float | None = None

    def add(self, error: ClusterError, at: float) -> None:
        """Raises the error once the server has refused for too long."""
        self.error = error
        if error.status not in _REFUSALS:
            self._refused_since = None
        elif self._refused_since is None:
            self._refused_since = at
        elif at - self._refused_since > _REFUSED_TIMEOUT_SECONDS:
            raise error

    def next_pause(self) -> float:
        pause = self._pause
        self._pause = min(2 * pause, _LONGEST_PAUSE)
        return pause


class JobFeed:
    """Trouble at the start is an error. Later, the feed reports it, and keeps trying until the session ends."""

    def __init__(self, session: Session, namespace: str, names: list[str], labels: str = "") -> None:
        """With `labels`, it follows the jobs that have them now.

        The watch doesn't name them, because it would then report a job that loses a label as deleted.
        """
        self._session, self._path = session, path_of(JOB_PLURAL, namespace)
        self._selector = {"fieldSelector": f"metadata.name={names[0]}"} if len(names) == 1 else {}
        self._news: queue.SimpleQueue[Change | Outage | Exception] = queue.SimpleQueue()
        self._version: str | None
        items, self._version = session.start(
            session.list_pages(self._path, labelSelector=labels, **self._selector)
        ).result()
        found = {body["metadata"]["name"]: body for body in items}
        if missing := [name for name in names if name not in found]:
            raise ClusterError(f"there is no BatchJob named {', '.join(missing)} in namespace {namespace}", 404)
        self.first = found if labels else {name: found[name] for name in names}
        self._names = set(self.first)
        session.start(self._run())

    def next(self, timeout: float | None) -> Change | Outage | None:
        try:
            news = self._news.get(timeout=timeout if timeout is None else max(0, timeout))
        except queue.Empty:
            return None
        if isinstance(news, Exception):
            raise news
        return news

    async def _list(self) -> dict[str, Body]:
        items, self._version = await self._session.list_pages(self._path, **self._selector)
        return {name: body for body in items if (name := body["metadata"]["name"]) in self._names}

    async def _run(self) -> None:
        try:
            await self._persist()
        except Exception as error:
            self._news.put(error)

    async def _persist(self) -> None:
        streak = _FailureStreak()
        while True:
            began, version = time.monotonic(), self._version
            error = await self._follow_until_error()
            if self._version != version or time.monotonic() - began > _REFUSED_TIMEOUT_SECONDS:
                streak = _FailureStreak()  # it worked for a while
            if error:
                if streak.error is None:
                    self._news.put(Outage(str(error)))
                streak.add(error, began)
            await asyncio.sleep(streak.next_pause())

    async def _follow_until_error(self) -> ClusterError | None:
        try:
            await self._follow()
        except ClusterError as error:
            if error.status not in _UNUSABLE_VERSION:
                return error
            self._version = None
        return None

    async def _follow(self) -> None:
        if self._version is None:
            found = await self._list()
            for name in self._names:
                self._news.put(Change(name, found.get(name)))
        async for event in self._session.watch(self._path, str(self._version), **self._selector):
            metadata = event["object"]["metadata"]
            self._version = metadata["resourceVersion"]
            if event["type"] != "BOOKMARK" and metadata["name"] in self._names:
                self._news.put(Change(metadata["name"], event["object"], event["type"] == "DELETED"))
