"""REST calls to Google as the user, or to the emulator."""

from collections.abc import Mapping
from typing import Any

import requests
from google.auth.exceptions import GoogleAuthError
from google.auth.transport.requests import AuthorizedSession

from batchwarden.gcp.apis import Apis, apis_in
from batchwarden.gcp.http import Reply, RestError, TokenTransport, send

_TIMEOUTS = (10, 90)
_SIGN_IN = "Sign in with `gcloud auth application-default login`."


class UserSession:
    def __init__(self, apis: Apis) -> None:
        self._apis = apis
        self._session: requests.Session | None = None

    def call(self, service: str, path: str, body: dict[str, Any] | None = None) -> Reply:
        """A POST if it has a body."""
        url = self._apis.origin(service) + path
        try:
            self._session = self._session or self._open()
            return send(self._session, self._apis, "POST" if body else "GET", url, json=body, timeout=_TIMEOUTS)
        except (GoogleAuthError, OSError) as error:
            raise RestError(f"no usable Google credentials: {error} {_SIGN_IN}") from error

    def close(self) -> None:
        if self._session:
            self._session.close()

    def _open(self) -> requests.Session:
        if self._apis.is_emulator:
            return requests.Session()
        credentials, transport = self._apis.find_credentials(), TokenTransport(self._apis)
        return AuthorizedSession(credentials, auth_request=transport)  # type: ignore[no-untyped-call]


def session_in(environment: Mapping[str, str]) -> UserSession:
    return UserSession(apis_in(environment))
