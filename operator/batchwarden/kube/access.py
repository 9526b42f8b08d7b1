"""What it takes to call one API server as one user."""

import math
import os
import ssl
import time
from dataclasses import dataclass, field
from typing import Self

from kubernetes.client.configuration import Configuration

from batchwarden.proxies import proxy_for


@dataclass(frozen=True)
class Access:
    server: str
    tls: ssl.SSLContext
    """Holds the client's key, if there is one, so that no file has to."""
    tls_server_name: str | None = None
    proxy: str | None = field(default=None, repr=False)
    authorization: str | None = field(default=None, repr=False)
    impersonation: tuple[tuple[str, str], ...] = ()
    renew_at: float = math.inf
    """When the credentials are to be read again, as `time.time` counts."""
    context: str | None = None
    namespace: str = "default"

    @classmethod
    def of(cls, configuration: Configuration, proxy_url: str | None = None) -> Self:
        """From what one of the client's loaders has filled in. NO_PROXY doesn't apply to a kubeconfig's `proxy_url`."""
        tls = ssl.create_default_context(cafile=configuration.ssl_ca_cert)
        if configuration.cert_file:
            tls.load_cert_chain(configuration.cert_file, configuration.key_file)
        if not configuration.verify_ssl:
            tls.check_hostname = False
            tls.verify_mode = ssl.CERT_NONE
        proxy = proxy_url or proxy_for(configuration.host, os.environ)
        authorization = configuration.api_key.get("BearerToken", "").strip() or None
        return cls(configuration.host, tls, configuration.tls_server_name, proxy, authorization)

    @property
    def is_stale(self) -> bool:
        return time.time() >= self.renew_at

    @property
    def headers(self) -> list[tuple[str, str]]:
        """A name may repeat."""
        authorization = [("Authorization", self.authorization)] if self.authorization else []
        return [*authorization, *self.impersonation]
