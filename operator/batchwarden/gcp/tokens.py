"""The operator's own access token, and those of the accounts that it impersonates.

google-auth gets them and knows when they expire. It blocks, so it runs in a thread, once for all who are waiting.
"""

import asyncio
import time
from collections.abc import Callable
from contextlib import nullcontext
from urllib.parse import urlsplit

from google.auth import impersonated_credentials
from google.auth.credentials import Credentials
from google.auth.exceptions import GoogleAuthError, RefreshError, TransportError

from batchwarden.gcp.apis import SCOPES, Apis
from batchwarden.gcp.http import RestError, TokenTransport
from batchwarden.gcp.threads import counting, in_own_thread

_SECONDS_BETWEEN_TRIES = 2
# google-auth goes by the time of day. If that is wrong, it would keep a token long after its hour is up.
_LONGEST_USE_SECONDS = 57 * 60
_CLOCK_STEP_SECONDS = 60
_DENIALS = (400, 401, 403, 404)


class Tokens:
    def __init__(
        self, apis: Apis, time_of_day: Callable[[], float] = time.time, monotonic: Callable[[], float] = time.monotonic
    ) -> None:
        self._apis = apis
        self._time_of_day, self._monotonic = time_of_day, monotonic
        self._refreshed_at: dict[str | None, tuple[float, float]] = {}
        """On each of those clocks."""
        self._credentials: dict[str | None, Credentials] = {}
        self._refreshes: dict[str | None, asyncio.Task[Credentials]] = {}
        self._next_tries: dict[str | None, float] = {}

    async def headers(self, account: str | None) -> dict[str, str]:
        """For a call as `account`, or as the operator.

        Raises TransportError if the failure should pass, and another GoogleAuthError if someone has to mend it.
        """
        if self._may_have_expired_unseen(account):
            del self._refreshed_at[account]
            self._credentials.pop(account, None)
        credentials = self._credentials.get(account)
        if credentials is None or not credentials.valid:
            last = self._refreshes.get(account)
            # Until the next try is due, the last one's error is raised again.
            if last is None or (last.done() and self._monotonic() >= self._next_tries.get(account, 0)):
                self._refreshes[account] = asyncio.create_task(self._try_refresh(account))
            credentials = await asyncio.shield(self._refreshes[account])
        headers: dict[str, str] = {}
        credentials.apply(headers)  # type: ignore[no-untyped-call]
        return headers

    @property
    def own_account(self) -> str | None:
        """Once there has been a token, and only if the credentials are a service account's."""
        return getattr(self._credentials.get(None), "service_account_email", None)

    def _may_have_expired_unseen(self, account: str | None) -> bool:
        if account not in self._refreshed_at:
            return False
        time_of_day, monotonic = self._refreshed_at[account]
        age, apparent_age = self._monotonic() - monotonic, self._time_of_day() - time_of_day
        return age > _LONGEST_USE_SECONDS or age - apparent_age > _CLOCK_STEP_SECONDS

    async def _try_refresh(self, account: str | None) -> Credentials:
        self._refreshed_at[account] = self._time_of_day(), self._monotonic()
        # The operator's own token comes from no API that the metrics cover.
        try:
            with counting("iamcredentials", "POST") if account else nullcontext():
                return await in_own_thread(lambda: self._refresh(account))
        except (GoogleAuthError, RestError, OSError, TypeError, ValueError) as error:  # the last two: a malformed reply
            if not isinstance(error, RestError):  # the key may be at fault, and someone may replace its file
                self._credentials.pop(account, None)
            asked = error.retry_after if isinstance(error, RestError) else 0
            self._next_tries[account] = self._monotonic() + max(asked, _SECONDS_BETWEEN_TRIES)
            raise _explain(error, account) from error

    def _refresh(self, account: str | None) -> Credentials:
        host = urlsplit(self._apis.origin("iamcredentials")).netloc
        iam_url = f"https://{host}/v1/projects/-/serviceAccounts/{account}:generateAccessToken"
        if (credentials := self._credentials.get(account)) is None:
            credentials = self._apis.find_credentials()
            if account:
                credentials = impersonated_credentials.Credentials(  # type: ignore[no-untyped-call]
                    credentials, account, list(SCOPES), iam_endpoint_override=iam_url
                )
            self._credentials[account] = credentials
        if not credentials.valid:
            credentials.refresh(TokenTransport(self._apis, iam_url))  # type: ignore[no-untyped-call]
        return credentials


def _explain(error: Exception, account: str | None) -> GoogleAuthError:
    if account is None:
        return RefreshError(str(error))  # type: ignore[no-untyped-call]
    if isinstance(error, RestError) and error.status in _DENIALS:
        need = f"to act as {account}, the operator needs roles/iam.serviceAccountTokenCreator on it"
        return RefreshError(f"{need}: {error}")  # type: ignore[no-untyped-call]
    return TransportError(f"no token for {account}: {error}")  # type: ignore[no-untyped-call]
