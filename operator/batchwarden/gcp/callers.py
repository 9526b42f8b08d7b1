"""Batch clients that call as the operator, or as an account that it impersonates."""

import asyncio
from collections import defaultdict
from typing import Any, NamedTuple

from google.auth.exceptions import RefreshError, TransportError
from google.cloud.batch_v1 import BatchServiceAsyncClient

from batchwarden.gcp.connection import Connector, Endpoints
from batchwarden.gcp.metering import Paces, call_options
from batchwarden.gcp.rest import RestError
from batchwarden.pacing import Fence

_REFUSALS = (400, 401, 403, 404)


class Caller(NamedTuple):
    client: BatchServiceAsyncClient
    token: str | None
    fence: Fence | None
    paces: Paces

    def options(self, method: str) -> dict[str, Any]:
        signature = {"metadata": [("authorization", f"Bearer {self.token}")]} if self.token else {}
        return call_options(method, self.fence, self.paces) | signature


class Callers:
    def __init__(self, connect: Connector, fence: Fence | None, endpoints: Endpoints | None) -> None:
        self._fence = fence
        self._rest = endpoints.rest if endpoints else None
        self._paces: defaultdict[str, Paces] = defaultdict(Paces)
        self._own = _Connection(connect)
        unsigned = endpoints.connect_unsigned if endpoints else None
        self._unsigned = _Connection(unsigned) if unsigned else self._own

    async def acting_as(self, account: str | None, location: str) -> Caller:
        if account is None or self._rest is None:
            return Caller(await self._own.client(), None, self._fence, self._paces[location])
        try:
            token = await self._rest.token_for(account)
        except RestError as error:
            if error.status not in _REFUSALS:
                raise TransportError(f"no token for {account}: {error}") from error  # type: ignore[no-untyped-call]
            need = f"to act as {account}, the operator needs roles/iam.serviceAccountTokenCreator on it"
            raise RefreshError(f"{need}: {error}") from error  # type: ignore[no-untyped-call]
        return Caller(await self._unsigned.client(), token, self._fence, self._paces[location])

    async def close(self) -> None:
        for connection in {self._own, self._unsigned}:
            await connection.close()


class _Connection:
    """Connects on first use and again after a failure, so that missing credentials can be mended."""

    def __init__(self, connect: Connector) -> None:
        self._connect = connect
        self._client: BatchServiceAsyncClient | None = None
        self._connecting: asyncio.Future[BatchServiceAsyncClient] | None = None

    async def client(self) -> BatchServiceAsyncClient:
        if self._client is None:
            if self._connecting is None or self._connecting.done():
                self._connecting = asyncio.ensure_future(self._open())
            return await asyncio.shield(self._connecting)
        return self._client

    async def close(self) -> None:
        if self._client:
            await self._client.transport.close()  # type: ignore[no-untyped-call]

    async def _open(self) -> BatchServiceAsyncClient:
        self._client = await self._connect()
        return self._client
