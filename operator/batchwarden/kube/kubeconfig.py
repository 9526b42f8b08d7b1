"""Finds the cluster, credentials and namespace. The client's loaders do the work, corrected to agree with kubectl."""

import math
import os
import re
import ssl
import time
from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self
from urllib.parse import quote

import yaml
from kubernetes.aio.client.configuration import Configuration
from kubernetes.aio.client.rest import RESTClientObject
from kubernetes.config.config_exception import ConfigException
from kubernetes.config.exec_provider import ExecProvider
from kubernetes.config.incluster_config import load_incluster_config
from kubernetes.config.kube_config import ConfigNode, KubeConfigLoader, KubeConfigMerger
from requests.utils import DEFAULT_CA_BUNDLE_PATH
from urllib3.util import parse_url

from batchwarden.kube.errors import NoCluster, NoContext, PluginFailed
from batchwarden.proxies import as_proxy_url, proxy_for

POD_NAMESPACE_FILE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
_TOKEN_FILE_REREAD_SECONDS = 60


@dataclass(frozen=True)
class Access:
    """What it takes to call one API server as one user."""

    server: str
    tls: ssl.SSLContext
    """Holds the client's key, if there is one, so that no file has to."""
    tls_server_name: str | None
    proxy: str | None = field(repr=False)
    authorization: str = field(repr=False)
    renew_at: float
    """When the credentials are to be read again, as `time.time` counts."""
    impersonation: tuple[tuple[str, str], ...] = ()
    context: str | None = None
    namespace: str = "default"

    @classmethod
    def of(cls, loaded: Configuration, renew_at: float) -> Self:
        """From what one of the client's loaders has filled in. NO_PROXY doesn't apply to a kubeconfig's proxy-url."""
        proxy = as_proxy_url(loaded.proxy) if loaded.proxy else proxy_for(loaded.host)
        if proxy and not _is_http_url(proxy):
            shown = re.sub("//.*@", "//", proxy)
            raise NoCluster(f"can't use the proxy {shown}: give an http:// or https:// one, such as http://proxy:3128")
        tls, authorization = RESTClientObject(loaded).ssl_context, loaded.api_key.get("BearerToken", "").strip()
        return cls(loaded.host, tls, loaded.tls_server_name, proxy, authorization, renew_at)


class Kubeconfig:
    """The file at `path`, else the files in KUBECONFIG, else ~/.kube/config. Nothing is ever written back."""

    def __init__(self, path: str | None = None) -> None:
        self._source = path or os.environ.get("KUBECONFIG") or "~/.kube/config"
        self._merger = KubeConfigMerger("")  # type: ignore[no-untyped-call]
        with _explaining_faults(self._source):
            if path:
                self._merge(path)
            else:
                for listed in filter(None, self._source.split(os.pathsep)):
                    with suppress(FileNotFoundError):
                        self._merge(listed)

    @property
    def is_empty(self) -> bool:
        return not self._merger.config_files

    @property
    def context_names(self) -> list[str]:
        return sorted(str(entry.value.get("name")) for entry in self._entries("context"))

    def access(self, context: str | None = None) -> Access:
        """May run a credential plugin, for as long as that takes."""
        name = self._choose(context)
        with _explaining_faults(self._source):
            chosen = self._find("context", name).value
            cluster, user = self._find("cluster", chosen.get("cluster")), self._find("user", chosen.get("user"))
            if "server" not in cluster.value:
                raise ValueError(f"context {name} leads to no server")
            return replace(_load(cluster, user), context=name, namespace=chosen.get("namespace", "default"))

    def _merge(self, path: str) -> None:
        try:
            with suppress(ConfigException):  # the file is empty
                self._merger.load_config(Path(path).expanduser())  # type: ignore[no-untyped-call]
        except (AttributeError, KeyError, TypeError) as error:
            raise ValueError("it is not a kubeconfig") from error

    def _choose(self, wanted: str | None) -> str:
        # kubectl takes the first file's, and the client the last's, which may be another cluster.
        current = (config.get("current-context") for config in self._merger.config_files.values())
        name = wanted or next(filter(None, current), None)
        if not self._entries("context"):
            raise NoContext(f"can't use {self._source}: it names no cluster")
        if not name:
            raise NoContext(f"can't use {self._source}: it has no current context")
        if name not in self.context_names:
            raise NoContext(f"can't use {self._source}: it has no context {name}")
        return name

    def _entries(self, kind: str) -> list[ConfigNode]:
        return [] if self.is_empty else list(self._merger.config.value[f"{kind}s"])

    def _find(self, kind: str, name: str | None) -> ConfigNode:
        """A copy without empty fields, which kubectl takes for absent and the client doesn't."""
        for entry in self._entries(kind):
            if entry.value["name"] == name:
                fields = entry.value.get(kind) or {}
                return _node(kind, {key: value for key, value in fields.items() if value}, entry.path)
        return _node(kind, {}, None)


def is_in_pod() -> bool:
    return bool(os.environ.get("KUBERNETES_SERVICE_HOST"))


def pod_access() -> Access:
    configuration = Configuration()
    with _explaining_faults("this pod's service account"):
        load_incluster_config(configuration)  # type: ignore[no-untyped-call]
        return replace(Access.of(configuration, time.time() + _TOKEN_FILE_REREAD_SECONDS), namespace=pod_namespace())


def pod_namespace() -> str:
    if namespace := os.environ.get("POD_NAMESPACE"):
        return namespace
    return POD_NAMESPACE_FILE.read_text().strip() if POD_NAMESPACE_FILE.exists() else "default"


def _is_http_url(url: str) -> bool:
    with suppress(ValueError):
        parts = parse_url(url)
        return parts.scheme in ("http", "https") and bool(parts.host)
    return False


def _node(label: str, fields: dict[str, Any], file: Path | None) -> ConfigNode:
    """Paths in it are relative to `file`. Errors quote the label, which the client would make of secrets."""
    return ConfigNode(label, fields, file)  # type: ignore[no-untyped-call]


def _load(cluster: ConfigNode, user: ConfigNode) -> Access:
    fields, renew_at = _credentials(user, cluster)
    if "://" not in (server := cluster.value["server"]):  # kubectl goes by whether anything is set up for TLS
        is_tls = any("certificate" in key or "tls" in key for key in (*fields, *cluster.value))
        cluster.value["server"] = f"https://{server}" if is_tls else f"http://{server}"
    config = {
        "contexts": [{"name": "chosen", "context": {"cluster": "chosen", "user": "chosen"}}],
        "clusters": [_node("the cluster", {"name": "chosen", "cluster": cluster.value}, cluster.path)],
        "users": [_node("the user", {"name": "chosen", "user": fields}, user.path)],
    }
    configuration = Configuration()
    # The loader puts inline keys in temporary files, which it would leave there until a clean exit.
    # Without any, nothing is written, so the file system may be read-only.
    has_inline_data = any(key.endswith("-data") for key in (*fields, *cluster.value))
    with TemporaryDirectory() if has_inline_data else nullcontext() as folder:
        loader = KubeConfigLoader(config, "chosen", config_base_path=None, temp_file_path=folder)  # type: ignore[no-untyped-call]
        loader.load_and_set(configuration)  # type: ignore[no-untyped-call]
        return replace(Access.of(configuration, renew_at), impersonation=_impersonation(fields))


def _credentials(user: ConfigNode, cluster: ConfigNode) -> tuple[dict[str, Any], float]:
    """The user's fields, with a plugin's answer in the plugin's place, and when to read them again."""
    fields = dict(user.value)
    plugin, provider = fields.pop("exec", None), fields.get("auth-provider", {})
    if provider.get("name") == "oidc":  # without an authority, the client would trust any identity provider
        authorities = ssl.get_default_verify_paths().cafile or DEFAULT_CA_BUNDLE_PATH
        provider["config"].setdefault("idp-certificate-authority", authorities)
    if "tokenFile" in fields:
        return fields, time.time() + _TOKEN_FILE_REREAD_SECONDS
    if not plugin or "token" in fields:
        return fields, math.inf
    # Left to the client's loader, a plugin's failure is only logged, and we go on as nobody.
    try:
        answer, expires_at = _run_plugin(_node("exec", plugin, user.path), cluster)
    except (ConfigException, OSError, AttributeError, TypeError, ValueError) as error:
        reason = f"{plugin.get('command')}: {str(error).removeprefix('exec: ')}. {plugin.get('installHint') or ''}"
        raise PluginFailed(f"the kubeconfig's credential plugin failed: {reason}".strip(" .\n"), 401) from error
    return fields | answer, expires_at


def _run_plugin(plugin: ConfigNode, cluster: ConfigNode) -> tuple[dict[str, str], float]:
    """Its credential as a kubeconfig's user would hold it, and when that expires."""
    try:
        status = ExecProvider(plugin, Path(plugin.path).absolute().parent, cluster).run()  # type: ignore[no-untyped-call]
    except AttributeError as error:  # the client trips over a failed plugin whose errors went to the terminal
        raise ValueError("see its message above") from error
    fields = {"token": status["token"]} if status.get("token") else {}
    if (certificate := status.get("clientCertificateData")) and (key := status.get("clientKeyData")):
        fields["client-certificate-data"] = b64encode(certificate.encode()).decode()
        fields["client-key-data"] = b64encode(key.encode()).decode()
    if not fields:
        raise ValueError("its answer has neither a token nor a certificate with its key")
    expiry = status.get("expirationTimestamp")
    return fields, datetime.fromisoformat(expiry).timestamp() if expiry else math.inf


def _impersonation(user: dict[str, Any]) -> tuple[tuple[str, str], ...]:
    """The client leaves these headers out, and would act with more rights than kubectl does."""
    headers = [("Impersonate-User", user.get("as")), ("Impersonate-Uid", user.get("as-uid"))]
    headers += [("Impersonate-Group", group) for group in user.get("as-groups") or ()]
    for key, values in (user.get("as-user-extra") or {}).items():
        headers += [(f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values]
    return tuple((header, str(value)) for header, value in headers if value)


@contextmanager
def _explaining_faults(source: str) -> Iterator[None]:
    try:
        yield
    except NoCluster:
        raise
    except yaml.YAMLError:  # its text quotes the file, which holds secrets
        raise NoCluster(f"can't use {source}: it is not valid YAML") from None
    except OSError as error:
        raise NoCluster(f"can't use {error.filename or source}: {error.strerror or error}") from error
    except Exception as error:  # the loader checks little, and lets an identity provider's errors through
        raise NoCluster(f"can't use {source}: {error}") from error
