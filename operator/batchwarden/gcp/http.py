"""Blocking HTTP calls to Google: the operator's, a user's, and google-auth's requests for tokens."""

from contextlib import suppress
from datetime import datetime
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple

import requests
from google.auth.exceptions import TransportError
from google.auth.transport.requests import Request
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from batchwarden.gcp.apis import Apis
from batchwarden.proxies import proxy_for

TIMEOUT_SECONDS = 30
# Google's quotas are for a minute at a time.
MAX_RETRY_AFTER_SECONDS = 60


class RestError(Exception):
    """The call failed, or its answer is of no use."""

    def __init__(self, message: str, status: int = 0, *, may_pass: bool = False, retry_after: float = 0) -> None:
        super().__init__(message)
        self.status = status
        self.may_pass = may_pass or status == 429 or status >= 500
        self.retry_after = retry_after
        self.info: dict[str, Any] = {}
        """Google's ErrorInfo, with its `reason` and `metadata`, if the refusal has one."""


class Reply(NamedTuple):
    body: dict[str, Any]
    date: datetime | None
    """By Google's clock."""


def send(session: requests.Session, apis: Apis, method: str, url: str, **options: Any) -> Reply:
    try:
        response = session.request(method, url, **_overrides(apis, url), **options)
        if not response.ok:
            raise _refusal(url, response)
        return Reply(response.json(), _date(response))
    except (requests.RequestException, TransportError) as error:
        raise RestError(f"no answer from {url} ({type(error).__name__})", may_pass=True) from error


class TokenTransport(Request):
    """Raises RestError for a 429, which google-auth would retry too soon, and for any failure at `iam_url`.

    google-auth's own errors leave out the status.
    """

    def __init__(self, apis: Apis, iam_url: str | None = None) -> None:
        super().__init__()
        self._apis = apis
        self._iam_url = iam_url

    def __call__(self, url: str, *args: Any, **options: Any) -> Any:
        def check(response: requests.Response, **_: object) -> None:
            if response.status_code == 429 or (url == self._iam_url and not response.ok):
                raise _refusal(url, response)

        # google-auth accepts only an https address for IAM, and the emulator has no TLS.
        target = url.replace("https://", "http://", 1) if self._apis.is_emulator else url
        ours = {"timeout": TIMEOUT_SECONDS, "hooks": {"response": check}, **_overrides(self._apis, target)}
        return super().__call__(target, *args, **(ours | options))  # type: ignore[no-untyped-call]


def retry_after(header: str | None) -> float:
    """The seconds that a Retry-After header asks for, or 0 if it is missing or makes no sense."""
    try:
        return min(Retry().parse_retry_after(header or "0"), MAX_RETRY_AFTER_SECONDS)
    except (InvalidHeader, ValueError, OverflowError):
        return 0


def _overrides(apis: Apis, url: str) -> dict[str, Any]:
    """Without these, requests chooses a proxy by its own rules, and replaces our token with a password in ~/.netrc."""
    proxy = None if apis.is_emulator else proxy_for(url)
    return {"proxies": dict.fromkeys(("http", "https", "all"), proxy), "auth": lambda request: request}


def _refusal(url: str, response: requests.Response) -> RestError:
    complaint = " ".join(response.text.split())[:300]
    with suppress(ValueError, KeyError, TypeError):
        complaint = response.json()["error"]["message"]
    seconds = retry_after(response.headers.get("Retry-After"))
    error = RestError(f"{url} answered {response.status_code}: {complaint}", response.status_code, retry_after=seconds)
    with suppress(ValueError, KeyError, TypeError):
        error.info = next((detail for detail in response.json()["error"]["details"] if "reason" in detail), {})
    return error


def _date(response: requests.Response) -> datetime | None:
    with suppress(ValueError, KeyError):
        date = parsedate_to_datetime(response.headers["Date"])
        return date if date.tzinfo else None
    return None
