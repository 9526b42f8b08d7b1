"""The plugin's calls to the API server, as the user and with errors worded for a terminal."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from urllib3 import BaseHTTPResponse

from batchwarden.api import Body
from batchwarden.kube.access import Access
from batchwarden.kube.client import Client
from batchwarden.kube.errors import ClusterError, NoCluster
from batchwarden.kube.kubeconfig import Kubeconfig, NoContext, is_in_pod, pod_access, pod_namespace
from batchwarden.kube.paths import with_query

_PAGE_SIZE = 500
_WATCH_SECONDS = 60
_ONLY_METADATA = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"


class Session:
    def __init__(self, kubeconfig: str | None, context: str | None, manager: str, patience: float = 30) -> None:
        self._kubeconfig, self._context = kubeconfig, context
        self._manager, self._patience = manager, patience
        self._watch: BaseHTTPResponse | None = None
        self._client = Client(self._sign_in, user_agent=manager)
        self.namespace = self._client.access.namespace

    def get(self, path: str, **query: str) -> Body:
        return self._call("GET", with_query(path, **query), None, {})

    def names(self, path: str) -> list[str]:
        """Without the specs and statuses, which can be large."""
        page = self._call("GET", path, None, {"Accept": _ONLY_METADATA})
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
        return self._write("PATCH", path, patch, "application/merge-patch+json")

    def create(self, path: str, body: Body) -> Body:
        return self._write("POST", path, body, "application/json")

    def watch(self, path: str, version: str, **query: str) -> Iterator[Body]:
        query |= {"watch": "1", "resourceVersion": version, "allowWatchBookmarks": "1"}
        # The server ends it in time, so that silence for any longer is a dead connection.
        path = with_query(path, timeoutSeconds=str(_WATCH_SECONDS), **query)
        with self._open("GET", path, None, {}, _WATCH_SECONDS + 10) as response:
            self._watch = response
            for line in response:
                event = json.loads(line)
                if event["type"] == "ERROR":
                    raise ClusterError(event["object"].get("message", ""), event["object"].get("code", 500))
                yield event

    def close(self) -> None:
        """Also ends a watch in another thread."""
        if self._watch:
            with suppress(OSError, ValueError, RuntimeError):
                self._watch.shutdown()
        self._client.close()

    def _sign_in(self) -> Access:
        kubeconfig = Kubeconfig(self._kubeconfig)
        if kubeconfig.is_empty and not self._context and is_in_pod():
            return replace(pod_access(), namespace=pod_namespace())
        try:
            access = kubeconfig.access(self._context)
        except NoContext as lack:
            if known := kubeconfig.context_names:
                raise NoCluster(f"{lack}. Give --context one of: {', '.join(known)}.") from lack
            raise NoCluster(f"{lack}. Set KUBECONFIG or --kubeconfig, or try `batchwarden sandbox`.") from lack
        self._context = access.context  # another terminal may switch the current one during a long wait
        return access

    def _write(self, method: str, path: str, body: Body, content_type: str) -> Body:
        path = with_query(path, fieldManager=self._manager, fieldValidation="Strict")
        return self._call(method, path, body, {"Content-Type": content_type})

    def _call(self, method: str, path: str, body: Body | None, headers: dict[str, str]) -> Body:
        with self._open(method, path, body, headers, self._patience) as response:
            answer: Body = response.json()
            return answer

    @contextmanager
    def _open(
        self, method: str, path: str, body: Body | None, headers: dict[str, str], patience: float
    ) -> Iterator[BaseHTTPResponse]:
        with self._client.request(method, path, body, headers, patience) as response:
            if response.status >= 300:
                complaint = _complaint(response.status, response.data.decode(errors="replace"), path)
                raise ClusterError(complaint, response.status)
            yield response


def _complaint(status: int, text: str, path: str) -> str:
    if status == 401:
        return "the API server refuses your credentials. Sign in to the cluster again."
    if status == 404:
        return _what_is_missing(text, path)
    with suppress(ValueError, KeyError, TypeError):
        return str(json.loads(text)["message"])
    return f"the API server answered {status}: {' '.join(text.split())[:300]}"


def _what_is_missing(text: str, path: str) -> str:
    """Only the 404 of an object names one."""
    namespace = path.partition("/namespaces/")[2].partition("/")[0]
    with suppress(ValueError, KeyError, TypeError):
        answer = json.loads(text)
        if answer["details"]["name"]:
            return f"{answer['message']} in namespace {namespace}" if namespace else str(answer["message"])
    return "this cluster doesn't have batchwarden's CRDs. Check the context, or install batchwarden."
