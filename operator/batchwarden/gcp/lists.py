"""Reads whole lists from Batch, in the cheapest way that it accepts.

Google documents neither the largest page nor whether location `-` takes a filter. Each is tried, and a refusal is
remembered once the slower way has worked, since that shows what was refused. Where the jobs are large, pages hold
fewer of them.
"""

import asyncio
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Generic, TypeVar

from google.api_core.exceptions import GoogleAPICallError, InvalidArgument, OutOfRange, ResourceExhausted
from google.cloud import batch_v1

from batchwarden.gcp.messages import RawMessage
from batchwarden.gcp.metering import MeteredClient
from batchwarden.gcp.pages import MAX_REPLY_BYTES, size_if_dropped
from batchwarden.policy.identity import JobName

T = TypeVar("T")

_LARGE_PAGE = 500
_SMALL_PAGE = 100
# After this long, a place whose pages were too large is asked for full ones again.
_SHORT_PAGES_SECONDS = 600
_REFUSALS = (InvalidArgument, OutOfRange)


@dataclass
class Listed(Generic[T]):
    items: list[T] = field(default_factory=list)
    silent_regions: list[str] = field(default_factory=list)


def everywhere(project: str) -> str:
    return f"projects/{project}/locations/-"


class Lists:
    """Each item is passed through `read` as it arrives, so that no more than a page is held in full."""

    def __init__(self, client: MeteredClient) -> None:
        self._client = client
        self._page_sizes = {"ListJobs": _LARGE_PAGE, "ListTasks": _LARGE_PAGE}
        self._short_pages: dict[tuple[str, str], tuple[int, float]] = {}
        """By method and location: the page size that fits, and until when it is used."""
        self._asks_each_region = False

    async def tasks(self, job: str, query: str, account: str | None, read: Callable[[RawMessage], T]) -> list[T]:
        request = partial(batch_v1.ListTasksRequest, parent=f"{job}/taskGroups/group0", filter=query)
        return (await self._list("ListTasks", JobName.parse(job).parent, request, account, read)).items

    async def jobs(self, parent: str, query: str, account: str | None, read: Callable[[RawMessage], T]) -> Listed[T]:
        is_everywhere = parent.endswith("/-")
        if not (is_everywhere and self._asks_each_region):
            request = partial(batch_v1.ListJobsRequest, parent=parent, filter=query)
            try:
                return await self._list("ListJobs", parent, request, account, read)
            except _REFUSALS:
                if not is_everywhere:
                    raise
        listed = await self._jobs_by_region(parent.removesuffix("/locations/-"), query, account, read)
        self._asks_each_region = True
        return listed

    async def _jobs_by_region(
        self, project: str, query: str, account: str | None, read: Callable[[RawMessage], T]
    ) -> Listed[T]:
        """Asks every region that Batch has, since a run may be in one that its class no longer lists."""
        regions = await self.regions(project, account)
        lists = (self.jobs(f"{project}/locations/{region}", query, account, read) for region in regions)
        replies = await asyncio.gather(*lists, return_exceptions=True)
        has_any_answered = any(isinstance(reply, Listed) for reply in replies)
        whole = Listed[T]()
        for region, reply in zip(regions, replies, strict=True):
            if isinstance(reply, Listed):
                whole.items += reply.items
                whole.silent_regions += reply.silent_regions
            elif has_any_answered and _is_about_one_region(reply):
                whole.silent_regions.append(region)
            else:
                raise reply
        return whole

    async def regions(self, project: str, account: str | None) -> list[str]:
        regions, request = [], {"name": project, "page_size": _SMALL_PAGE, "page_token": ""}
        while True:
            page = await self._client.call("ListLocations", account, project, request=request)
            regions += [location.location_id for location in page.locations]
            if not page.next_page_token:
                return regions
            request["page_token"] = page.next_page_token

    async def _list(
        self,
        method: str,
        location: str,
        request: Callable[..., Any],
        account: str | None,
        read: Callable[[RawMessage], T],
    ) -> Listed[T]:
        async def in_pages_of(size: int) -> Listed[T]:
            # Batch refuses a second page unless every request names the same size.
            pager = await self._client.call(method, account, location, request=request(page_size=size))
            listed = Listed[T]()
            async for page in pager.pages:
                raw = type(page).pb(page)
                listed.items += map(read, raw.jobs if method == "ListJobs" else raw.tasks)
                listed.silent_regions += (place.rpartition("/")[2] for place in raw.unreachable)
            return listed

        async def in_pages_of_at_most(most: int) -> Listed[T]:
            clock = asyncio.get_running_loop().time
            size, until = self._short_pages.get((method, location), (most, math.inf))
            size = min(size, most) if clock() < until else most
            while True:
                try:
                    return await in_pages_of(size)
                except ResourceExhausted as error:
                    if size == 1 or not (page_bytes := size_if_dropped(error)):
                        raise
                size = max(1, int(size * 0.75 * MAX_REPLY_BYTES / page_bytes))
                self._short_pages[method, location] = size, clock() + _SHORT_PAGES_SECONDS

        size = self._page_sizes[method]
        try:
            return await in_pages_of_at_most(size)
        except _REFUSALS:
            if size == _SMALL_PAGE:
                raise
        listed = await in_pages_of_at_most(_SMALL_PAGE)
        self._page_sizes[method] = _SMALL_PAGE
        return listed


def _is_about_one_region(error: BaseException) -> bool:
    """A region that only limits our rate is not down, so nothing may go ahead without its answer."""
    return isinstance(error, GoogleAPICallError) and not isinstance(error, ResourceExhausted)
