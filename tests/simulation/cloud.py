"""The emulator's cloud, and clients that reach it without a socket."""

from types import SimpleNamespace

import grpc
from google.api_core.exceptions import from_grpc_status
from google.cloud import batch_v1

from batchwarden.emulator.cloud import Cloud
from batchwarden.emulator.errors import ApiError
from batchwarden.emulator.messages import ListLocationsRequest
from batchwarden.gcp.http import RestError

_CATALOGUES = {}


class OpenCloud(Cloud):
    """Shows what really runs, and not only what its API says."""

    def states(self):
        """Every job, oldest first. These are the emulator's own records, and go on changing."""
        with self._now():
            return list(self._jobs.values())

    def google_api(self, path, query):
        """A zone's machine types take as long to list as a tenth of a seed takes to play, so seeds share them."""
        if not path.endswith("/machineTypes") or self._conditions.outages:
            return super().google_api(path, query)
        region = self._conditions.region(path.split("/")[-2].rpartition("-")[0])
        key = repr((path, query, region.zones, region.machine_types, region.gpu_types))
        if key not in _CATALOGUES:
            _CATALOGUES[key] = super().google_api(path, query)
        return _CATALOGUES[key]

    def next_event(self):
        return min((time for time, _, timer in self._timeline._due if timer.action), default=None)


def google_error(code, message="try later"):
    return from_grpc_status(grpc.StatusCode[code], message)


class BatchClient:
    """What the gateway uses of the official client. `distort(request, page)` may spoil a list."""

    def __init__(self, cloud, send, distort):
        self._cloud = cloud
        self._send = send
        self._distort = distort
        self.transport = self

    async def close(self):
        """There is no channel."""

    async def get_job(self, request=None, *, name=None, **options):
        return batch_v1.Job.wrap(await self._call("get_job", request or batch_v1.GetJobRequest(name=name), options))

    async def create_job(self, request, **options):
        return batch_v1.Job.wrap(await self._call("create_job", request, options))

    async def cancel_job(self, request=None, *, name=None, **options):
        await self._call("cancel_job", request or batch_v1.CancelJobRequest(name=name), options)

    async def list_jobs(self, request, **options):
        return await self._pager("list_jobs", request, options, batch_v1.ListJobsResponse)

    async def list_tasks(self, request, **options):
        return await self._pager("list_tasks", request, options, batch_v1.ListTasksResponse)

    async def list_locations(self, request, **options):
        return await self._call("list_locations", ListLocationsRequest(**request), options)

    async def _pager(self, method, request, options, kind):
        async def pages(page):
            yield kind.wrap(page)
            while page.next_page_token:
                page = await self._call(method, type(request)(request, page_token=page.next_page_token), options)
                yield kind.wrap(page)

        return SimpleNamespace(pages=pages(await self._call(method, request, options)))

    async def _call(self, method, request, options):
        raw = request if method == "list_locations" else type(request).pb(request)
        name = getattr(raw, "name", "") or f"{raw.parent}/{getattr(raw, 'job_id', '')}"

        def effect():
            try:
                reply = getattr(self._cloud, method)(raw)
            except ApiError as error:
                raise from_grpc_status(error.code, error.message, error_info=error.info) from None
            return self._distort(raw, reply) if method in ("list_jobs", "list_tasks") else reply

        async def rpc(*_, **__):
            return await self._send(method, name.partition("/locations/")[2].replace("/jobs/", "/"), effect)

        # As in the official client, `retry` wraps every request. The gateway's fence stands there.
        return await options["retry"](rpc)(request)


class RestClient:
    def __init__(self, cloud, send):
        self._cloud = cloud
        self._send = send

    async def get(self, service, project, path, query, account=None):
        def effect():
            try:
                return self._cloud.google_api(path, query)
            except ApiError as error:
                raise RestError(error.message, error.http_status) from None

        return await self._send("get", path, effect)

    async def close(self):
        """There is no connection."""
