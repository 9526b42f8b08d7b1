"""A loopback HTTP proxy in front of the sandbox's API server, through which a test breaks watches."""

import asyncio
import json
import threading
import time
from contextlib import suppress
from dataclasses import dataclass

import aiohttp
from aiohttp import web
from yarl import URL


@dataclass
class Seen:
    method: str
    url: URL
    headers: dict
    at: float
    status: int | None = None

    def watches(self, plural):
        return self.url.name == plural and "watch" in self.url.query


class ApiProxy:
    def __init__(self, api):
        self.seen = []
        self.tokens = set()
        """Those that it swaps for the admin's. Any other reaches the API server, which refuses it."""
        self.intercept = None
        """An async function of a `Seen`. It may wait, change the URL, or return the answer."""
        self.open_watches = {}
        self._api = api
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._call(self._start())

    def close(self):
        self._call(self._runner.cleanup())
        self._call(self._session.close())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def end_watches(self, plural, error_code=None):
        """Returns how many were open."""
        return self._call(self._end_watches(plural, error_code))

    def _call(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _start(self):
        self._session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(ssl=self._api.tls), auto_decompress=False)
        self._runner = web.ServerRunner(web.Server(self._serve, handler_cancellation=True), shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"

    async def _end_watches(self, plural, error_code):
        watches = [(upstream, reply) for upstream, reply in self.open_watches.items() if upstream.url.name == plural]
        for upstream, reply in watches:
            if error_code:
                status = {"kind": "Status", "code": error_code, "message": "etcdserver: no leader"}
                await reply.write(json.dumps({"type": "ERROR", "object": status}).encode() + b"\n")
            upstream.close()
        return len(watches)

    async def _serve(self, request):
        self.seen.append(seen := Seen(request.method, request.rel_url, dict(request.headers), time.monotonic()))
        if self.intercept and (answer := await self.intercept(seen)) is not None:
            return answer
        headers = {name: value for name, value in seen.headers.items() if name != "Host"}
        if headers["Authorization"].removeprefix("Bearer ") in self.tokens:
            headers["Authorization"] = self._api.headers["Authorization"]
        url = URL(f"https://127.0.0.1:{self._api.port}").join(seen.url)
        data = await request.read() or None
        async with self._session.request(seen.method, url, headers=headers, data=data) as upstream:
            seen.status = upstream.status
            reply = web.StreamResponse(status=upstream.status, headers={"Content-Type": upstream.content_type})
            with suppress(aiohttp.ClientError, ConnectionError):
                await reply.prepare(request)
                await (self._relay_events if "watch" in seen.url.query else _relay)(upstream, reply)
            return reply

    async def _relay_events(self, upstream, reply):
        self.open_watches[upstream] = reply
        try:
            async for line in upstream.content:
                await reply.write(line)
        finally:
            del self.open_watches[upstream]


async def _relay(upstream, reply):
    await reply.write(await upstream.read())
