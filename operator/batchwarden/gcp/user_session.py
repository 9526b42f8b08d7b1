"""Blocking REST calls to Google as the user, or to the emulator."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple

import requests
from google.auth.exceptions import GoogleAuthError, TransportError
from google.auth.transport.requests import AuthorizedSession

from batchwarden.gcp.apis import Apis, EndpointError, emulated_apis, emulator_address, google_apis, retry_after
from batchwarden.gcp.token_transport import TokenRefused, TokenTransport

_TIMEOUTS = (10, 90)
_SIGN_IN = "Sign in with `gcloud auth application-default login`."


class GoogleError(Exception):
    def __init__(self, message: str, status: int = 0, *, may_pass: bool = False, retry_after: float = 0) -> None:
        super().__init__(message)
        self.status = status
        self.may_pass = may_pass or status == 429 or status >= 500
        self.retry_after = retry_after


class Reply(NamedTuple):
    body: dict[str, Any]
    date: datetime | None
    """By Google's clock."""


class UserSession:
    def __init__(self, apis: Apis) -> None:
        self._apis = apis
        self._session: requests.Session | None = None

    def call(self, service: str, path: str, body: dict[str, Any] | None = None) -> Reply:
        """A POST if it has a body."""
        origin = self._apis.origin(service)
        try:
            self._session = self._session or self._open()
            method, proxies = "POST" if body else "GET", self._apis.requests_proxies(origin)
            response = self._session.request(method, origin + path, json=body, timeout=_TIMEOUTS, proxies=proxies)
            if not response.ok:
                message = f"{origin} answered {response.status_code}: {_complaint(response)}"
                seconds = retry_after(response.headers.get("Retry-After"))
                raise GoogleError(message, response.status_code, retry_after=seconds)
            return Reply(response.json(), _date(response))
        except (requests.RequestException, TransportError) as error:
            raise GoogleError(f"no answer from {origin} ({type(error).__name__})", may_pass=True) from error
        except TokenRefused as error:
            raise GoogleError(f"no token: {error}", error.status, retry_after=error.retry_after) from error
        except GoogleAuthError as error:
            raise GoogleError(f"no usable Google credentials: {error} {_SIGN_IN}") from error

    def close(self) -> None:
        if self._session:
            self._session.close()

    def _open(self) -> requests.Session:
        if self._apis.is_emulator:
            return requests.Session()
        credentials, transport = self._apis.find_credentials(), TokenTransport(self._apis)
        return AuthorizedSession(credentials, auth_request=transport)  # type: ignore[no-untyped-call]


def session_in(environment: Mapping[str, str]) -> UserSession:
    try:
        emulator = emulator_address(environment, "GOOGLE_API_EMULATOR_HOST", example_port=8086)
    except EndpointError as error:
        raise GoogleError(str(error)) from error
    if environment.get("BATCH_EMULATOR_HOST") and not emulator:
        raise GoogleError(
            "BATCH_EMULATOR_HOST rules out calls to Google Cloud, so Logging needs an emulator too. "
            "Set GOOGLE_API_EMULATOR_HOST=host:port, or unset both."
        )
    return UserSession(emulated_apis(emulator) if emulator else google_apis())


def _complaint(response: requests.Response) -> str:
    with suppress(ValueError, KeyError, TypeError):
        return str(response.json()["error"]["message"])
    return " ".join(response.text.split())[:300]


def _date(response: requests.Response) -> datetime | None:
    with suppress(ValueError, KeyError):
        date = parsedate_to_datetime(response.headers["Date"])
        return date if date.tzinfo else None
    return None
