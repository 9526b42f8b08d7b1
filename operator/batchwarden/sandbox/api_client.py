"""Calls the sandbox's own API server, as its administrator."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from batchwarden.api import CLASS_KIND, CLASS_PLURAL, CRON_KIND, CRON_PLURAL, JOB_KIND, JOB_PLURAL
from batchwarden.kube.errors import ClusterError
from batchwarden.kube.paths import path_of, with_query
from batchwarden.kube.session import Session

_MANAGER = "batchwarden-sandbox"
_TIMEOUT_SECONDS = 60


def collection_path(kind: str, namespace: str = "default") -> str:
    return {
        "CustomResourceDefinition": path_of("customresourcedefinitions", api="apiextensions.k8s.io/v1"),
        "Namespace": "/api/v1/namespaces",
        CLASS_KIND: path_of(CLASS_PLURAL),
        JOB_KIND: path_of(JOB_PLURAL, namespace),
        CRON_KIND: path_of(CRON_PLURAL, namespace),
    }[kind]


class ApiClient(Session):
    def __init__(self, port: int, kubeconfig: Path) -> None:
        super().__init__(str(kubeconfig), None, _MANAGER, _TIMEOUT_SECONDS)
        self.port = port
        self.headers = {"Authorization": self.access.authorization}
        self.tls = self.access.tls

    def request(self, method: str, path: str, body: object = None, content_type: str = "application/json") -> Any:
        """Some paths, such as /readyz, answer with text."""

        async def call() -> Any:
            async with self._open(method, path, body, {"Content-Type": content_type}, self._timeout) as response:
                return await (response.json() if response.content_type == "application/json" else response.text())

        return self.start(call()).result()

    def answers(self, path: str) -> bool:
        try:
            self.request("GET", path)
        except ClusterError:
            return False
        return True

    def apply(self, manifest: Mapping[str, Any], *, dry_run: bool = False) -> Any:
        metadata = manifest["metadata"]
        collection = collection_path(manifest["kind"], metadata.get("namespace", "default"))
        options = {"fieldManager": _MANAGER, "force": "true", "dryRun": "All" if dry_run else None}
        path = with_query(f"{collection}/{metadata['name']}", **options)
        return self.request("PATCH", path, manifest, "application/apply-patch+yaml")
