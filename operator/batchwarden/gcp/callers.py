"""A Batch client that calls as the operator, or as an account that it impersonates."""

import asyncio
from collections import defaultdict
from functools import partial
from typing import Any, NamedTuple

from google.cloud.batch_v1 import BatchServiceAsyncClient

from batchwarden.gcp.connection import Connector, Endpoints
from batchwarden.gcp.metering import Paces, Signer, call_options
from batchwarden.pacing import Fence


class Caller(NamedTuple):
    client: BatchServiceAsyncClient
    sign: Signer | None
    fence: Fence | None
    paces: Paces

    def options(self, method: str) -> dict[str, Any]:
        return call_options(method, self.fence, self.paces, self.sign)


class Callers:
    def __init__(self, connect: Connector, fence: Fence | None, endpoints: Endpoints | None) -> None:
        self._connect = connect
        self._fence = fence
        self._tokens = endpoints.tokens if endpoints else None
        self._paces: defaultdict[str, Paces] = defaultdict(Paces)
        self._client: BatchServiceAsyncClient | None = None
        self._connecting = asyncio.Lock()

    async def acting_as(self, account: str | None, location: str) -> Caller:
        sign = partial(self._tokens.headers, account) if self._tokens else None
        async with self._connecting:
            if self._client is None:
                self._client = await self._connect()
        return Caller(self._client, sign, self._fence, self._paces[location])

    async def close(self) -> None:
        if self._client:
            await self._client.transport.close()  # type: ignore[no-untyped-call]
