"""Where Google's REST APIs are, whose credentials call them, and how long they may ask us to wait."""

import os
import re
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import google.auth
import google.oauth2.credentials
from google.auth.credentials import Credentials
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from batchwarden.proxies import proxy_for

SCOPES = ("https://www.googleapis.com/auth/cloud-platform",)
# Google's quotas are for a minute at a time.
MAX_RETRY_AFTER_SECONDS = 60


class EndpointError(Exception):
    """The environment doesn't say clearly where Google is."""


@dataclass(frozen=True)
class Apis:
    origin_template: str
    find_credentials: Callable[[], Credentials]
    """It may block, for seconds where there is no metadata server."""
    is_emulator: bool = False

    def origin(self, service: str) -> str:
        return self.origin_template.format(service=service)

    def proxy(self, url: str) -> str | None:
        return None if self.is_emulator else proxy_for(url, os.environ)

    def requests_proxies(self, url: str) -> Any:
        """The same, as the `proxies` of requests. Every key is given, or requests would fill it in by its own rules."""
        return dict.fromkeys(("http", "https", "all"), self.proxy(url))


def google_apis() -> Apis:
    return Apis("https://{service}.googleapis.com", _default_credentials)


def emulated_apis(address: str) -> Apis:
    return Apis(f"http://{address}", _placeholder_credentials, is_emulator=True)


def emulator_address(environment: Mapping[str, str], variable: str, example_port: int) -> str | None:
    address = environment.get(variable) or None
    if address and not re.fullmatch(r"(\[[0-9a-fA-F:]+\]|[\w.-]+):\d{1,5}", address):
        raise EndpointError(f"{variable} is {address!r}; write host:port, such as 127.0.0.1:{example_port}.")
    return address


def retry_after(header: str | None) -> float:
    """The seconds that a Retry-After header asks for, or 0 if it is missing or makes no sense."""
    try:
        return min(Retry().parse_retry_after(header or "0"), MAX_RETRY_AFTER_SECONDS)
    except (InvalidHeader, ValueError, OverflowError):
        return 0


def _default_credentials() -> Credentials:
    # It warns of a missing quota project. If that matters, Google's refusal says so.
    warnings.filterwarnings("ignore", "Your application has authenticated using end user credentials")
    credentials, _ = google.auth.default(scopes=SCOPES)
    return credentials


def _placeholder_credentials() -> Credentials:
    """The emulator ignores a token that it didn't issue. google-auth needs one to impersonate with."""
    return google.oauth2.credentials.Credentials("none")  # type: ignore[no-untyped-call]
