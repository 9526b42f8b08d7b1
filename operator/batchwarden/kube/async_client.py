"""The operator's HTTP to the API server: its own calls, through the official client, and a session for kopf's."""

import asyncio
import logging
from collections.abc import Sequence
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import aiohttp
from kubernetes.aio.client.api_client import ApiClient
from kubernetes.aio.client.configuration import Configuration
from pydantic_core import from_json

from batchwarden.api import Body
from batchwarden.kube.access import Access
from batchwarden.kube.credentials import Credentials
from batchwarden.kube.errors import ClusterError, NoCluster, error_of
from batchwarden.kube.throttling import Throttling
from batchwarden.pacing import Fence, Gate

log = logging.getLogger(__name__)

_REQUESTS_AT_ONCE = 16
_PATIENCE_SECONDS = 30
_REFUSED = "%s was refused, so the credentials are read again"


class Request(NamedTuple):
    method: str
    path: str
    body: object = None
    content_type: str = "application/json"


class _Reply(NamedTuple):
    status: int
    reason: str | None
    retry_after: str
    data: bytes


class AsyncClient:
    """Uses `ApiClient.call_api` with plain JSON. The generated API classes check and copy every body, at a cost."""

    def __init__(self, credentials: Credentials, access: Access, fence: Fence | None = None) -> None:
        self.server = access.server
        self._credentials = credentials
        self._fence = fence
        self._slots = Gate(_REQUESTS_AT_ONCE)
        self._api = _api_client(access)
        self._retired: ApiClient | None = None

    async def close(self) -> None:
        for api in filter(None, (self._api, self._retired)):
            await api.close()  # type: ignore[no-untyped-call]

    async def call(self, request: Request) -> Body:
        """Anything but a good answer is a ClusterError."""
        throttling = Throttling(_PATIENCE_SECONDS)
        try:
            reply = await self._send_signed_in(request)
            while (wait := throttling.next_wait(reply.status, reply.retry_after)) is not None:
                await asyncio.sleep(wait)
                reply = await self._send_signed_in(request)
            if reply.status >= 300:
                raise error_of(reply.status, reply.reason, reply.data.decode(errors="replace"))
            answer: Body = from_json(reply.data)
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            raise ClusterError(str(error) or type(error).__name__) from error
        return answer

    async def _send_signed_in(self, request: Request) -> _Reply:
        async with self._slots:
            api = self._api
            reply = await self._send(request)
            if reply.status != 401:
                return reply
            if api is self._api:
                await self._sign_in_again(request)
            return await self._send(request)

    async def _send(self, request: Request) -> _Reply:
        access = await self._credentials.current()
        if self._fence:  # last, since all that comes before it can take long
            await self._fence()
        headers = {"Content-Type": request.content_type}
        if access.authorization:
            headers["Authorization"] = access.authorization
        timeout = aiohttp.ClientTimeout(total=_PATIENCE_SECONDS)
        url = self.server + request.path
        response = await self._api.call_api(request.method, url, headers, request.body, _request_timeout=timeout)
        data = await response.read()  # type: ignore[no-untyped-call]
        return _Reply(response.status, response.reason, response.headers.get("Retry-After", ""), data)

    async def _sign_in_again(self, request: Request) -> None:
        """With new connections, since each is bound to the client certificate that it was opened with."""
        refused = self._api
        access = await self._credentials.renew()
        if refused is self._api:
            log.info(_REFUSED, request.path)
            # The refused client stays open for the calls that are still on their way.
            oldest, self._retired, self._api = self._retired, refused, _api_client(access)
            if oldest:
                await oldest.close()  # type: ignore[no-untyped-call]


async def open_session(
    credentials: Credentials, middlewares: Sequence[aiohttp.ClientMiddlewareType] = ()
) -> tuple[aiohttp.ClientSession, str]:
    """A session with freshly read credentials, for the caller to close, and the server's address.

    Its token is kept current. A 401 gets through only if a new token didn't help: then open another session, which
    may have a new client certificate.
    """
    access = await credentials.renew()

    async def sign(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
        async def send_as(user: Access) -> aiohttp.ClientResponse:
            if user.authorization:
                request.headers["Authorization"] = user.authorization
            return await send(request)

        request.server_hostname = access.tls_server_name
        response = await send_as(await credentials.current())
        if response.status != 401:
            return response
        await response.read()
        log.info(_REFUSED, request.url.path)
        try:
            return await send_as(await credentials.renew())
        except NoCluster:  # opening the next session reports it
            return response

    options = _session_options(access, *middlewares, sign)
    connector = aiohttp.TCPConnector(limit=0, ssl=access.tls)
    return aiohttp.ClientSession(connector=connector, **options), access.server


def _api_client(access: Access) -> ApiClient:
    configuration = Configuration(
        access.server, tls_server_name=access.tls_server_name, client_session_kwargs=_session_options(access)
    )
    api = ApiClient(configuration)
    api.rest_client.ssl_context = access.tls
    return api


def _session_options(access: Access, *middlewares: aiohttp.ClientMiddlewareType) -> dict[str, Any]:
    if access.proxy and (scheme := urlsplit(access.proxy).scheme) not in ("http", "https"):
        raise NoCluster(f"can't use a {scheme} proxy: give an http:// or https:// one")
    headers = {"Accept": "application/json", "Accept-Encoding": "identity", "User-Agent": "batchwarden"}
    return {
        "headers": [*headers.items(), *access.impersonation],
        "cookie_jar": aiohttp.DummyCookieJar(),
        "middlewares": (*middlewares, _hide_proxy_password),
        "proxy": access.proxy,
        # aiohttp's own look at the environment knows no CIDRs, and reads files in a thread for every request.
        "trust_env": False,
    }


async def _hide_proxy_password(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    try:
        return await send(request)
    except aiohttp.ClientHttpProxyError as error:  # it quotes the proxy's whole URL
        raise aiohttp.ClientConnectionError(f"the proxy answered {error.status} {error.message}") from None
