"""Calls the sandbox's own API server, as its administrator."""

import json
import ssl
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from batchwarden.api import API_VERSION, CLASS_KIND, CLASS_PLURAL, CRON_KIND, CRON_PLURAL, JOB_KIND, JOB_PLURAL
from batchwarden.kube.access import Access
from batchwarden.kube.client import Client
from batchwarden.kube.errors import ClusterError
from batchwarden.kube.paths import with_query
from batchwarden.sandbox import SandboxError

_MANAGER = "batchwarden-sandbox"
_PATIENCE_SECONDS = 60
_COLLECTIONS = {
    "CustomResourceDefinition": "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
    "Namespace": "/api/v1/namespaces",
    CLASS_KIND: f"/apis/{API_VERSION}/{CLASS_PLURAL}",
    JOB_KIND: f"/apis/{API_VERSION}/namespaces/{{namespace}}/{JOB_PLURAL}",
    CRON_KIND: f"/apis/{API_VERSION}/namespaces/{{namespace}}/{CRON_PLURAL}",
}


class RequestRefused(SandboxError):
    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


def collection_path(kind: str, namespace: str = "default") -> str:
    return _COLLECTIONS[kind].format(namespace=namespace)


class ApiClient:
    def __init__(self, port: int, authority: Path, token: str) -> None:
        self.port = port
        self.headers = {"Authorization": f"Bearer {token}"}
        self.tls = ssl.create_default_context(cafile=authority)
        access = Access(f"https://127.0.0.1:{port}", self.tls, authorization=self.headers["Authorization"])
        self._client = Client(lambda: access, user_agent=_MANAGER)

    def request(self, method: str, path: str, body: object = None, content_type: str = "application/json") -> Any:
        try:
            with self._client.request(
                method, path, body, {"Content-Type": content_type}, _PATIENCE_SECONDS
            ) as response:
                text = response.data.decode()
        except ClusterError as error:
            raise SandboxError(str(error)) from error
        is_json = "json" in response.headers.get("Content-Type", "")
        if response.status >= 400:
            raise RequestRefused(response.status, json.loads(text).get("message", text) if is_json else text)
        return json.loads(text) if is_json else text

    def answers(self, path: str) -> bool:
        try:
            self.request("GET", path)
        except SandboxError:
            return False
        return True

    def apply(self, manifest: Mapping[str, Any], *, dry_run: bool = False) -> Any:
        metadata = manifest["metadata"]
        collection = collection_path(manifest["kind"], metadata.get("namespace", "default"))
        options = {"fieldManager": _MANAGER, "force": "true", "dryRun": "All" if dry_run else None}
        path = with_query(f"{collection}/{metadata['name']}", **options)
        return self.request("PATCH", path, manifest, "application/apply-patch+yaml")
