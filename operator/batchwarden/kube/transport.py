"""Signed HTTP for the watches."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import aiohttp

from batchwarden.kube.async_client import open_session
from batchwarden.kube.credentials import Credentials
from batchwarden.kube.errors import ClusterError, error_of


class Transport:
    def __init__(self, http: aiohttp.ClientSession, address: str) -> None:
        self._http = http
        self._address = address

    @classmethod
    @asynccontextmanager
    async def open(cls) -> AsyncIterator["Transport"]:
        http, address = await open_session(Credentials())
        async with http:
            yield cls(http, address)

    @asynccontextmanager
    async def request(self, method: str, path: str, **options: Any) -> AsyncIterator[aiohttp.ClientResponse]:
        """Yields only a good answer. Anything else, while it is being read too, is a ClusterError."""
        try:
            async with self._http.request(method, self._address + path, **options) as response:
                if not response.ok:
                    raise error_of(response.status, response.reason, await response.text(errors="replace"))
                yield response
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            raise ClusterError(str(error) or type(error).__name__) from error
