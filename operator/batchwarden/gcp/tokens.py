"""The operator's own access token, and those of the accounts that it impersonates.

google-auth gets them and knows when they expire. It blocks, so it runs in a thread, once for all who are waiting.
"""

import asyncio
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from urllib.parse import urlsplit

from google.auth import impersonated_credentials
from google.auth.credentials import Credentials
from google.auth.exceptions import GoogleAuthError, RefreshError, TransportError

from batchwarden.gcp.apis import SCOPES, Apis
from batchwarden.gcp.token_transport import TokenRefused, TokenTransport
from batchwarden.telemetry.calls import count_call

_SECONDS_BETWEEN_TRIES = 2
_DENIALS = (400, 401, 403, 404)


class Tokens:
    def __init__(self, apis: Apis) -> None:
        self._apis = apis
        self._identities: dict[str | None, _Identity] = {None: _Identity(apis)}

    async def headers(self, account: str | None) -> dict[str, str]:
        """For a call as `account`, or as the operator.

        Raises TransportError if the failure should pass, and another GoogleAuthError if someone has to mend it.
        """
        if account is not None and account not in self._identities:
            self._identities[account] = _Impersonation(self._apis, account)
        return await self._identities[account].headers()


class _Identity:
    """The operator's own."""

    def __init__(self, apis: Apis, iam_url: str | None = None) -> None:
        self._apis = apis
        self._transport = TokenTransport(apis, iam_url)
        self._credentials: Credentials | None = None
        self._refresh: asyncio.Task[Credentials] | None = None
        self._next_try = 0.0

    async def headers(self) -> dict[str, str]:
        credentials = self._credentials
        if credentials is None or not credentials.valid:
            # Until the next try is due, the last one's error is raised again.
            if self._refresh is None or (self._refresh.done() and time.monotonic() >= self._next_try):
                self._refresh = asyncio.create_task(self._try_refresh())
            credentials = await asyncio.shield(self._refresh)
        headers: dict[str, str] = {}
        credentials.apply(headers)  # type: ignore[no-untyped-call]
        return headers

    async def _try_refresh(self) -> Credentials:
        try:
            credentials = await _in_daemon_thread(self._refresh_blocking)
        except (GoogleAuthError, TypeError, ValueError) as error:  # the last two for a reply in the wrong shape
            self._count(error)
            asked = error.retry_after if isinstance(error, TokenRefused) else 0
            self._next_try = time.monotonic() + max(asked, _SECONDS_BETWEEN_TRIES)
            raise self._explain(error) from error
        self._count(None)
        return credentials

    def _refresh_blocking(self) -> Credentials:
        if self._credentials is None:
            self._credentials = self._find_credentials()
        if not self._credentials.valid:
            self._credentials.refresh(self._transport)  # type: ignore[no-untyped-call]
        return self._credentials

    def _find_credentials(self) -> Credentials:
        return self._apis.find_credentials()

    def _count(self, error: Exception | None) -> None:
        """The operator's own token comes from no API that the metrics cover."""

    def _explain(self, error: Exception) -> GoogleAuthError:
        return RefreshError(str(error))  # type: ignore[no-untyped-call]


class _Impersonation(_Identity):
    def __init__(self, apis: Apis, account: str) -> None:
        host = urlsplit(apis.origin("iamcredentials")).netloc
        self._iam_url = f"https://{host}/v1/projects/-/serviceAccounts/{account}:generateAccessToken"
        self._account = account
        super().__init__(apis, self._iam_url)

    def _find_credentials(self) -> Credentials:
        return impersonated_credentials.Credentials(  # type: ignore[no-untyped-call]
            super()._find_credentials(), self._account, list(SCOPES), iam_endpoint_override=self._iam_url
        )

    def _count(self, error: Exception | None) -> None:
        if isinstance(error, TokenRefused):
            count_call("iamcredentials", "POST", str(error.status))
        else:
            count_call("iamcredentials", "POST", type(error).__name__ if error else None)

    def _explain(self, error: Exception) -> GoogleAuthError:
        if isinstance(error, TokenRefused) and error.status in _DENIALS:
            need = f"to act as {self._account}, the operator needs roles/iam.serviceAccountTokenCreator on it"
            return RefreshError(f"{need}: {error}")  # type: ignore[no-untyped-call]
        return TransportError(f"no token for {self._account}: {error}")  # type: ignore[no-untyped-call]


def _in_daemon_thread(call: Callable[[], Credentials]) -> asyncio.Future[Credentials]:
    """In the loop's few shared threads, requests that hang would hold up other accounts, DNS and the exit."""
    result: Future[Credentials] = Future()
    result.set_running_or_notify_cancel()

    def run() -> None:
        try:
            result.set_result(call())
        except Exception as error:
            result.set_exception(error)

    threading.Thread(target=run, name="google-auth", daemon=True).start()
    return asyncio.wrap_future(result)
