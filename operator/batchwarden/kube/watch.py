"""List, then watch: one kind, in one namespace or all."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable

import aiohttp
from pydantic_core import from_json

from batchwarden.api import Body
from batchwarden.kube.errors import ClusterError, Expired, error_of
from batchwarden.kube.paths import path_of
from batchwarden.kube.transport import Transport

log = logging.getLogger(__name__)

OnChange = Callable[[Body, bool], None]
"""Gets an object, and whether it was deleted. Of one whose deletion was missed, it gets only the metadata."""

_PAGE_SIZE = 250
_WATCH_SECONDS = 30
_SHORTEST_WATCH_SECONDS = 0.5
# The server ends each watch in time, so a longer silence is a connection that has stalled.
_TIMEOUT = aiohttp.ClientTimeout(connect=15, sock_read=_WATCH_SECONDS + 5)


class Watch:
    def __init__(self, plural: str, namespace: str | None, on_change: OnChange) -> None:
        self.plural = plural
        self._path = path_of(plural, namespace)
        self._on_change = on_change
        self._version: str | None = None
        self._uids: dict[tuple[str | None, str], str] = {}

    async def follow(self, transport: Transport) -> None:
        """Until a ClusterError. Called again, it lists afresh, since the server may have been restored meanwhile."""
        self._version = None
        while True:
            if self._version is None:
                await self._list(transport)
            try:
                await self._watch(transport)
            except Expired:
                self._version = None

    async def _list(self, transport: Transport) -> None:
        unseen, query = dict(self._uids), {"limit": str(_PAGE_SIZE)}
        while True:
            async with transport.request("GET", self._path, params=query, timeout=_TIMEOUT) as response:
                page = from_json(await response.read())
            for item in page["items"]:
                uid = unseen.pop(_key(item), None)
                if uid not in (None, item["metadata"]["uid"]):
                    self._pass_on_missed_deletion(_key(item), uid, item["metadata"]["resourceVersion"])
                self._pass_on(item, deleted=False)
            if not (token := page["metadata"].get("continue")):
                break
            query["continue"] = token
        self._version = page["metadata"]["resourceVersion"]
        for key, uid in unseen.items():
            self._pass_on_missed_deletion(key, uid, self._version)

    def _pass_on_missed_deletion(self, key: tuple[str | None, str], uid: str | None, version: str | None) -> None:
        metadata = {"namespace": key[0], "name": key[1], "uid": uid, "resourceVersion": version}
        self._pass_on({"metadata": metadata}, deleted=True)

    async def _watch(self, transport: Transport) -> None:
        query = {"watch": "true", "allowWatchBookmarks": "true", "timeoutSeconds": str(_WATCH_SECONDS)}
        query["resourceVersion"] = self._version or ""
        began = asyncio.get_running_loop().time()
        async with transport.request("GET", self._path, params=query, timeout=_TIMEOUT) as response:
            async for line in _lines(response):
                event = from_json(line)
                item = event["object"]
                if event["type"] == "ERROR":
                    raise error_of(item.get("code", 500), item.get("reason"), item.get("message", ""))
                self._version = item["metadata"]["resourceVersion"]
                if event["type"] != "BOOKMARK":
                    self._pass_on(item, deleted=event["type"] == "DELETED")
        # A server that is shutting down ends every watch at once.
        await asyncio.sleep(began + _SHORTEST_WATCH_SECONDS - asyncio.get_running_loop().time())

    def _pass_on(self, item: Body, *, deleted: bool) -> None:
        if deleted:
            self._uids.pop(_key(item), None)
        else:
            self._uids[_key(item)] = item["metadata"]["uid"]
        try:
            self._on_change(item, deleted)
        except Exception:  # one strange object must not blind the operator to the rest
            log.exception("%s %s could not be taken in", self.plural, item["metadata"]["name"])


def _key(item: Body) -> tuple[str | None, str]:
    return item["metadata"].get("namespace"), item["metadata"]["name"]


async def _lines(response: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
    """aiohttp's own reader refuses a line as long as a large object."""
    begun = b""
    async for chunk in response.content.iter_any():
        *whole, begun = (begun + chunk).split(b"\n")
        for line in whole:
            yield line
    if begun:
        raise ClusterError("the watch ended in the middle of an event")
