"""HTTP to the API server: our own calls, through the official client, and a session for kopf's."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

from aiohttp import (
    ClientConnectionError,
    ClientConnectorError,
    ClientError,
    ClientHandlerType,
    ClientHttpProxyError,
    ClientMiddlewareType,
    ClientRequest,
    ClientResponse,
    ClientSession,
    ClientTimeout,
    TCPConnector,
)
from kubernetes.aio.client.api_client import ApiClient
from kubernetes.aio.client.configuration import Configuration

from batchwarden.kube.credentials import Credentials
from batchwarden.kube.errors import ClusterError, error_of
from batchwarden.kube.kubeconfig import Access
from batchwarden.kube.pages import PageLimiter
from batchwarden.pacing import Fence

log = logging.getLogger(__name__)

_MAX_RETRIES = 10


class Client:
    """Uses `ApiClient.call_api` with plain JSON. The generated API classes check and copy every body, at a cost."""

    def __init__(self, credentials: Credentials, access: Access, timeout: float, fence: Fence | None = None) -> None:
        """The waits of a throttled call add up to at most `timeout` seconds."""
        self.server = access.server
        self._credentials = credentials
        self._timeout = timeout
        options = _session_options(credentials, access, fence)
        self._api = ApiClient(Configuration(access.server, client_session_kwargs=options))

    async def close(self) -> None:
        await self._api.close()  # type: ignore[no-untyped-call]

    @asynccontextmanager
    async def request(
        self, method: str, path: str, body: object, headers: dict[str, str], limits: ClientTimeout
    ) -> AsyncIterator[ClientResponse]:
        """Yields only a good answer. Anything else, while it is being read too, is a ClusterError."""
        try:
            async with await self._send(method, path, body, headers, limits) as response:
                if response.status == 401 and self._credentials.failure:
                    raise self._credentials.failure.with_traceback(None)
                if not response.ok:
                    raise error_of(response.status, response.reason, await response.text(errors="replace"))
                yield response
        except ClientConnectorError as error:  # its own text quotes Python objects, and leaves out the reason
            cause = error.__cause__
            reason = os.strerror(cause.errno) if isinstance(cause, ConnectionError) and cause.errno else cause
            raise ClusterError(f"can't connect to {error.host}:{error.port}: {reason}") from error
        except (ClientError, TimeoutError) as error:
            raise ClusterError(str(error) or type(error).__name__) from error
        except ValueError as error:
            raise ClusterError(f"it doesn't answer as an API server does: {error}") from error

    async def _send(
        self, method: str, path: str, body: object, headers: dict[str, str], limits: ClientTimeout
    ) -> ClientResponse:
        """A 429 means that nothing was done, so a write may be sent again. The client's own retries cover no write."""
        seconds_left, retries_left = self._timeout, _MAX_RETRIES
        while True:
            reply = await self._api.call_api(method, self.server + path, headers, body, _request_timeout=limits)
            response: ClientResponse = reply.response
            retry_after = response.headers.get("Retry-After", "")
            if response.status != 429 or not retry_after.isdecimal() or not seconds_left or not retries_left:
                return response
            response.release()
            wait = min(float(retry_after), seconds_left)
            await asyncio.sleep(wait)
            seconds_left, retries_left = seconds_left - wait, retries_left - 1


async def open_session(
    credentials: Credentials, middlewares: Sequence[ClientMiddlewareType] = ()
) -> tuple[ClientSession, str]:
    """A session with freshly read credentials, for the caller to close, and the server's address."""
    access = await credentials.renew()
    options = _session_options(credentials, access, None, *middlewares)
    return ClientSession(connector=TCPConnector(limit=0), **options), access.server


def _session_options(
    credentials: Credentials, access: Access, fence: Fence | None, *middlewares: ClientMiddlewareType
) -> dict[str, Any]:
    headers = {"Accept": "application/json", "Accept-Encoding": "identity", "User-Agent": "batchwarden"}
    return {
        "headers": [*headers.items(), *access.impersonation],
        "middlewares": (*middlewares, PageLimiter(), partial(_send_signed_in, credentials, fence)),
        "proxy": access.proxy,
        # aiohttp's own look at the environment knows no CIDRs, and reads files in a thread for every request.
        "trust_env": False,
    }


async def _send_signed_in(
    credentials: Credentials, fence: Fence | None, request: ClientRequest, send: ClientHandlerType
) -> ClientResponse:
    """A 401 gets through only if reading the credentials again didn't help."""

    async def send_as(access: Access) -> ClientResponse:
        request.headers.pop("Authorization", None)
        if access.authorization:
            request.headers["Authorization"] = access.authorization
        # aiohttp pools connections by TLS context, so a new certificate gets new ones. `ssl` has no setter.
        request._ssl = access.tls
        request.server_hostname = access.tls_server_name
        if fence:  # last, since all that comes before it can take long
            await fence()
        try:
            response = await send(request)
        except ClientHttpProxyError as error:  # it quotes the proxy's whole URL, with the password
            raise ClientConnectionError(f"the proxy answered {error.status} {error.message}") from None
        if 300 <= response.status < 400:  # aiohttp would follow it, and the token would go along
            response.close()
            raise ClientConnectionError(f"it redirects to {response.headers.get('Location')}")
        return response

    response = await send_as(await credentials.current())
    if response.status != 401:
        return response
    await response.read()
    log.info("%s was refused, so the credentials are read again", request.url.path)
    renewed = await credentials.current(were_refused=True)
    return response if credentials.failure else await send_as(renewed)
