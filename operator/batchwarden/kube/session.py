"""Blocking calls to the API server as the user. The client's generated API classes are too slow to import."""

import json
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from urllib.parse import urlencode

import urllib3
from kubernetes.client.rest import RESTClientObject

from batchwarden.api import API_VERSION, Body
from batchwarden.kube.kubeconfig import ClusterError, find_access, raising_logged_errors
from batchwarden.plugin.suspension import FIELD_MANAGER

_PAGE_SIZE = 500
_WATCH_SECONDS = 60
_ONLY_METADATA = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
_WRITING = {"fieldManager": FIELD_MANAGER, "fieldValidation": "Strict"}


def collection(plural: str, namespace: str | None = None) -> str:
    return f"/apis/{API_VERSION}{f'/namespaces/{namespace}' if namespace else ''}/{plural}"


class Session:
    def __init__(self, kubeconfig: str | None, context: str | None, patience: float = 30) -> None:
        self._where, self._patience = (kubeconfig, context), patience
        self._watch: urllib3.BaseHTTPResponse | None = None
        self._sign_in()

    def get(self, path: str, **query: str) -> Body:
        return self._call("GET", path, query)

    def names(self, path: str) -> list[str]:
        """Without the specs and statuses, which can be large."""
        with self._translating():
            page = self._open("GET", path, {}, None, {"Accept": _ONLY_METADATA}, self._patience).json()
        return [item["metadata"]["name"] for item in page["items"] or ()]

    def items(self, path: str, **query: str) -> tuple[list[Body], str]:
        """With the resourceVersion to watch from."""
        items: list[Body] = []
        while True:
            page = self.get(path, limit=str(_PAGE_SIZE), **query)
            items += page["items"]
            if not (token := page["metadata"].get("continue")):
                return items, page["metadata"]["resourceVersion"]
            query["continue"] = token

    def patch(self, path: str, patch: Body) -> Body:
        return self._call("PATCH", path, _WRITING, patch, "application/merge-patch+json")

    def create(self, path: str, body: Body) -> Body:
        return self._call("POST", path, _WRITING, body)

    def watch(self, path: str, version: str, **query: str) -> Iterator[Body]:
        query |= {"watch": "1", "resourceVersion": version, "allowWatchBookmarks": "1"}
        # The server ends it in time, so that silence for any longer is a dead connection.
        query["timeoutSeconds"] = str(_WATCH_SECONDS)
        with self._translating():
            self._watch = response = self._open("GET", path, query, None, {}, _WATCH_SECONDS + 10)
            try:
                for line in response:
                    event = json.loads(line)
                    if event["type"] == "ERROR":
                        raise ClusterError(event["object"].get("message", ""), event["object"].get("code", 500))
                    yield event
            finally:
                response.close()

    def close(self) -> None:
        """Also ends a watch in another thread."""
        if self._watch:
            with suppress(OSError, ValueError, RuntimeError):
                self._watch.shutdown()
        self._pool.clear()

    def _sign_in(self) -> None:
        self._access = find_access(*self._where)
        self.namespace = self._access.namespace
        with self._translating():
            self._pool = RESTClientObject(self._access.configuration).pool_manager
        if not self._access.configuration.verify_ssl:
            warnings.simplefilter("ignore", urllib3.exceptions.InsecureRequestWarning)

    def _call(
        self, method: str, path: str, query: dict[str, str], body: Body | None = None, kind: str = "application/json"
    ) -> Body:
        with self._translating():
            answer: Body = self._open(method, path, query, body, {"Content-Type": kind}, self._patience).json()
            return answer

    def _open(
        self, method: str, path: str, query: dict[str, str], body: Body | None, extra: dict[str, str], patience: float
    ) -> urllib3.BaseHTTPResponse:
        def send() -> urllib3.BaseHTTPResponse:
            configuration = self._access.configuration
            headers = urllib3.HTTPHeaderDict({"Accept": "application/json"} | extra)
            headers.extend([("User-Agent", FIELD_MANAGER), *self._access.impersonation])
            with raising_logged_errors():
                if token := configuration.get_api_key_with_prefix("BearerToken"):
                    headers["Authorization"] = token.strip()
            return self._pool.request(
                method,
                f"{configuration.host}{path}?{urlencode(query)}",
                body=None if body is None else json.dumps(body).encode(),
                headers=headers,
                timeout=urllib3.Timeout(connect=min(10, patience), read=patience),
                retries=False,
                preload_content=False,
            )

        response = send()
        if response.status == 401:  # a long wait outlives a token
            response.drain_conn()
            self._renew()
            response = send()
        if response.status >= 300:
            raise ClusterError(_complaint(response, path), response.status)
        return response

    def _renew(self) -> None:
        """Credentials only. The current context may have been switched in another terminal."""
        self._where = (self._where[0], self._access.context)
        self._sign_in()

    @contextmanager
    def _translating(self) -> Iterator[None]:
        host = self._access.configuration.host
        try:
            yield
        except (urllib3.exceptions.HTTPError, OSError) as error:
            cause = error.__cause__ if isinstance(error.__cause__, OSError) else error
            reason = getattr(cause, "strerror", None) or cause
            raise ClusterError(f"can't reach the API server at {host}: {reason}") from error
        except json.JSONDecodeError as error:
            raise ClusterError(f"{host} doesn't answer as an API server does") from error


def _complaint(response: urllib3.BaseHTTPResponse, path: str) -> str:
    text = response.data.decode(errors="replace")
    if response.status == 401:
        return "the API server refuses your credentials. Sign in to the cluster again."
    with suppress(ValueError, KeyError, TypeError):
        status = json.loads(text)
        if response.status != 404 or status["details"]["name"]:
            namespace = path.partition("/namespaces/")[2].partition("/")[0]
            return str(status["message"]) + f" in namespace {namespace}" * (response.status == 404 and bool(namespace))
    if response.status == 404:
        return "this cluster doesn't have batchwarden's CRDs. Check the context, or install batchwarden."
    return f"the API server answered {response.status}: {' '.join(text.split())[:300]}"
