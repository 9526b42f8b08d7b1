"""Blocking calls through the official client, for the plugin and the sandbox. Its API classes are slow to import."""

import json
import ssl
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from urllib.parse import unquote, urlsplit

import urllib3
from kubernetes.client.api_client import ApiClient
from kubernetes.client.configuration import Configuration
from kubernetes.client.exceptions import ApiException

from batchwarden.kube.access import Access
from batchwarden.kube.errors import ClusterError
from batchwarden.kube.throttling import Throttling

_CONNECT_SECONDS = 10


class Client:
    def __init__(self, sign_in: Callable[[], Access], user_agent: str) -> None:
        """`sign_in` is called again whenever the credentials have expired or are refused."""
        self._sign_in = sign_in
        self._headers = {"Accept": "application/json, */*", "User-Agent": user_agent}
        self.access = sign_in()
        self._api = _api_client(self.access)

    def close(self) -> None:
        self._api.close()  # type: ignore[no-untyped-call]

    @contextmanager
    def request(
        self, method: str, path: str, body: object, headers: Mapping[str, str], patience: float
    ) -> Iterator[urllib3.BaseHTTPResponse]:
        """Yields the answer, unread, whatever its status. Not getting or not finishing one is a ClusterError."""

        def send() -> urllib3.BaseHTTPResponse:
            signed = urllib3.HTTPHeaderDict({**self._headers, **headers})
            signed.extend(self.access.headers)
            url, timeout = self.access.server + path, (min(_CONNECT_SECONDS, patience), patience)
            response: urllib3.BaseHTTPResponse
            response = self._api.call_api(method, url, signed, body, _request_timeout=timeout).response
            return response

        throttling = Throttling(patience)
        try:
            response = self._signed_in(send)
            while (wait := throttling.next_wait(response.status, response.headers.get("Retry-After", ""))) is not None:
                response.drain_conn()
                time.sleep(wait)
                response = self._signed_in(send)
            with response:
                yield response
        except (urllib3.exceptions.HTTPError, ApiException, OSError) as error:
            raise ClusterError(f"can't reach the API server at {self.access.server}: {_reason(error)}") from error
        except json.JSONDecodeError as error:
            raise ClusterError(f"{self.access.server} doesn't answer as an API server does") from error

    def _signed_in(self, send: Callable[[], urllib3.BaseHTTPResponse]) -> urllib3.BaseHTTPResponse:
        if not self.access.is_stale:
            response = send()
            if response.status != 401:
                return response
            response.drain_conn()
        self.access = self._sign_in()
        self.close()
        self._api = _api_client(self.access)
        return send()


def _api_client(access: Access) -> ApiClient:
    configuration = Configuration(access.server, tls_server_name=access.tls_server_name, retries=False, no_proxy="")
    configuration.proxy = access.proxy
    configuration.proxy_ssl_context = access.tls  # as for kubectl, the cluster's authority vouches for the proxy too
    proxy = urlsplit(access.proxy or "")
    if proxy.username:  # urllib3 doesn't look for these in the URL
        login = unquote(f"{proxy.username}:{proxy.password or ''}")
        configuration.proxy_headers = urllib3.make_headers(proxy_basic_auth=login)
    if access.tls.verify_mode == ssl.CERT_NONE:
        configuration.verify_ssl = False
        warnings.simplefilter("ignore", urllib3.exceptions.InsecureRequestWarning)
    try:
        api = ApiClient(configuration)
    except (ImportError, urllib3.exceptions.HTTPError) as error:  # SOCKS needs a package that we don't install
        raise ClusterError(f"can't use a {proxy.scheme} proxy: give an http:// or https:// one") from error
    api.rest_client.pool_manager.connection_pool_kw["ssl_context"] = access.tls
    return api


def _reason(error: Exception) -> object:
    if isinstance(error, ApiException):  # how the client reports a TLS error
        return str(error.reason).splitlines()[-1]
    cause = error.__cause__ if isinstance(error.__cause__, OSError) else error
    return getattr(cause, "strerror", None) or cause
