"""Runs a kubeconfig's credential plugin. Left to the client's loader, a failure is only logged, and we are nobody."""

import math
from base64 import b64encode
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from kubernetes.config.config_exception import ConfigException
from kubernetes.config.exec_provider import ExecProvider
from kubernetes.config.kube_config import ConfigNode

from batchwarden.kube.errors import NoCluster


class PluginFailed(NoCluster):
    def __init__(self, plugin: ConfigNode, reason: object) -> None:
        message = f"the kubeconfig's credential plugin failed: {plugin.value.get('command')}: {reason}"
        super().__init__(f"{message}. {plugin.value.get('installHint') or ''}".strip(" .\n"), 401)


class Credential(NamedTuple):
    fields: dict[str, str]
    """As a kubeconfig's user would hold them."""
    expires_at: float


def run_plugin(plugin: ConfigNode, cluster: ConfigNode) -> Credential:
    try:
        status = ExecProvider(plugin, Path(plugin.path).absolute().parent, cluster).run()  # type: ignore[no-untyped-call]
    except OSError as error:
        raise PluginFailed(plugin, error.strerror) from error
    except (ConfigException, TypeError, ValueError) as error:
        raise PluginFailed(plugin, str(error).removeprefix("exec: ")) from error
    except AttributeError as error:  # the client trips over a failed plugin whose errors went to the terminal
        raise PluginFailed(plugin, "see its message above") from error
    try:
        return _credential(status)
    except (AttributeError, TypeError, ValueError) as error:
        raise PluginFailed(plugin, f"its answer can't be used: {error}") from error


def _credential(status: dict[str, str]) -> Credential:
    fields = {}
    if token := status.get("token"):
        fields["token"] = token
    if (certificate := status.get("clientCertificateData")) and (key := status.get("clientKeyData")):
        fields["client-certificate-data"] = b64encode(certificate.encode()).decode()
        fields["client-key-data"] = b64encode(key.encode()).decode()
    if not fields:
        raise ValueError("it has neither a token nor a certificate with its key")
    expiry = status.get("expirationTimestamp")
    return Credential(fields, datetime.fromisoformat(expiry).timestamp() if expiry else math.inf)
