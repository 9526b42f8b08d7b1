"""Where Google's REST APIs are, and whose credentials call them."""

import re
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import google.auth
import google.oauth2.credentials
from google.auth.credentials import Credentials

SCOPES = ("https://www.googleapis.com/auth/cloud-platform",)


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


def google_apis() -> Apis:
    return Apis("https://{service}.googleapis.com", _default_credentials)


def emulated_apis(address: str) -> Apis:
    return Apis(f"http://{address}", _placeholder_credentials, is_emulator=True)


def apis_in(environment: Mapping[str, str]) -> Apis:
    """For a command that uses only REST."""
    emulator = emulator_address(environment, "GOOGLE_API_EMULATOR_HOST", example_port=8086)
    if environment.get("BATCH_EMULATOR_HOST") and not emulator:
        raise EndpointError(
            "BATCH_EMULATOR_HOST rules out calls to Google Cloud, so the other APIs need an emulator too. "
            "Set GOOGLE_API_EMULATOR_HOST=host:port, or unset both."
        )
    return emulated_apis(emulator) if emulator else google_apis()


def emulator_address(environment: Mapping[str, str], variable: str, example_port: int) -> str | None:
    address = environment.get(variable) or None
    if address and not re.fullmatch(r"(\[[0-9a-fA-F:]+\]|[\w.-]+):\d{1,5}", address):
        raise EndpointError(f"{variable} is {address!r}; write host:port, such as 127.0.0.1:{example_port}.")
    return address


def _default_credentials() -> Credentials:
    # It warns of a missing quota project. If that matters, Google's refusal says so.
    warnings.filterwarnings("ignore", "Your application has authenticated using end user credentials")
    credentials, _ = google.auth.default(scopes=SCOPES)
    return credentials


def _placeholder_credentials() -> Credentials:
    """The emulator ignores a token that it didn't issue. google-auth needs one to impersonate with."""
    return google.oauth2.credentials.Credentials("none")  # type: ignore[no-untyped-call]
