"""Requests to Google's REST APIs. The official Compute client costs 150 MiB to import, for four calls."""

import asyncio
from collections import defaultdict
from collections.abc import Mapping
from typing import Any, Protocol

import aiohttp
from google.auth.exceptions import GoogleAuthError

from batchwarden.gcp.apis import Apis, retry_after
from batchwarden.gcp.tokens import Tokens
from batchwarden.pacing import Pause
from batchwarden.telemetry.calls import count_call

_CALLS_AT_ONCE_PER_PROJECT = 8


class RestError(Exception):
    """The call failed, or its answer is of no use."""

    def __init__(self, message: str, status: int | None = None, retry_after: float = 0) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after


class RestApi(Protocol):
    async def get(
        self, service: str, project: str, path: str, query: Mapping[str, str], account: str | None = None
    ) -> Any: ...

    async def close(self) -> None: ...


class NoRestApi:
    """For a Batch emulator with no other: nothing real may be called."""

    async def get(
        self, service: str, project: str, path: str, query: Mapping[str, str], account: str | None = None
    ) -> Any:
        raise RestError("BATCH_EMULATOR_HOST is set and GOOGLE_API_EMULATOR_HOST is not")

    async def close(self) -> None:
        """There is no connection."""


class HttpRestApi:
    def __init__(self, apis: Apis) -> None:
        self.tokens = Tokens(apis)
        self._apis = apis
        self._session: aiohttp.ClientSession | None = None
        self._slots = defaultdict[str, asyncio.Semaphore](lambda: asyncio.Semaphore(_CALLS_AT_ONCE_PER_PROJECT))
        self._pauses = defaultdict[tuple[str, str], Pause](Pause)

    async def get(
        self, service: str, project: str, path: str, query: Mapping[str, str], account: str | None = None
    ) -> Any:
        """After a 429 that says how long to wait, it tries once more."""
        try:
            return await self._get_once(service, project, path, query, account)
        except RestError as error:
            if not error.retry_after:
                raise
        return await self._get_once(service, project, path, query, account)

    async def close(self) -> None:
        """It can be used again afterwards."""
        if session := self._session:
            self._session = None
            await session.close()

    async def _get_once(
        self, service: str, project: str, path: str, query: Mapping[str, str], account: str | None
    ) -> Any:
        url, pause = self._apis.origin(service) + path, self._pauses[service, project]
        proxy = self._apis.proxy(url)
        try:
            async with self._slots[project]:
                await pause.wait()
                headers = await self.tokens.headers(account)
                async with self._open().get(url, params=query, headers=headers, proxy=proxy) as response:
                    status = response.status
                    answer = await (response.json() if status == 200 else response.text())
        except (aiohttp.ClientError, TimeoutError, ValueError, GoogleAuthError) as error:
            count_call(service, "GET", type(error).__name__)
            raise RestError(f"{path}: {_reason(error)}") from error
        count_call(service, "GET", None if status == 200 else str(status))
        if status == 200:
            return answer
        seconds = retry_after(response.headers.get("Retry-After")) if status == 429 else 0
        pause.extend(seconds)
        raise RestError(f"{path} answered {status}: {' '.join(answer.split())[:300]}", status, seconds)

    def _open(self) -> aiohttp.ClientSession:
        if self._session is None:
            pool = aiohttp.TCPConnector(limit=0)  # a shared limit would let projects that hang starve the rest
            self._session = aiohttp.ClientSession(connector=pool, timeout=aiohttp.ClientTimeout(total=30))
        return self._session


def _reason(error: Exception) -> str:
    if isinstance(error, aiohttp.ClientHttpProxyError):  # its own text has the proxy's address, password included
        return f"the proxy answered {error.status}"
    return str(error) or type(error).__name__
