"""Requests to Google's REST APIs. The official Compute client costs 150 MiB to import, for four calls."""

import asyncio
from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from typing import Any, Protocol

import requests
from google.auth.exceptions import GoogleAuthError

from batchwarden.gcp.apis import Apis
from batchwarden.gcp.http import TIMEOUT_SECONDS, RestError, send
from batchwarden.gcp.threads import counting, in_own_thread
from batchwarden.gcp.tokens import Tokens
from batchwarden.pacing import Pause

_CALLS_AT_ONCE_PER_PROJECT = 8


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
        self._sessions = defaultdict[str, requests.Session](requests.Session)
        self._slots = defaultdict[str, asyncio.Semaphore](lambda: asyncio.Semaphore(_CALLS_AT_ONCE_PER_PROJECT))
        self._pauses = defaultdict[tuple[str, str], Pause](Pause)

    async def get(
        self, service: str, project: str, path: str, query: Mapping[str, str], account: str | None = None
    ) -> Any:
        """After a refusal that says how long to wait, it tries once more."""
        try:
            return await self._get_once(service, project, path, query, account)
        except RestError as error:
            if not error.retry_after:
                raise
        return await self._get_once(service, project, path, query, account)

    async def close(self) -> None:
        """It can be used again afterwards."""
        for session in self._sessions.values():
            session.close()

    async def _get_once(
        self, service: str, project: str, path: str, query: Mapping[str, str], account: str | None
    ) -> Any:
        url, pause = self._apis.origin(service) + path, self._pauses[service, project]
        get = partial(send, self._sessions[project], self._apis, "GET", url, params=query, timeout=TIMEOUT_SECONDS)
        try:
            async with self._slots[project]:
                await pause.wait()
                with counting(service, "GET"):
                    headers = await self.tokens.headers(account)
                    return (await in_own_thread(lambda: get(headers=headers))).body
        except GoogleAuthError as error:
            raise RestError(f"{url}: {error}") from error
        except RestError as error:
            pause.extend(error.retry_after)
            raise
