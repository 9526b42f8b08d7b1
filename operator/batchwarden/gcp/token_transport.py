"""google-auth's transport for token requests, made to report the status that its own errors leave out."""

from typing import Any
from urllib.parse import urlsplit

from google.auth.exceptions import GoogleAuthError
from google.auth.transport.requests import Request

from batchwarden.gcp.apis import Apis, retry_after

_TIMEOUT_SECONDS = 30


class TokenRefused(GoogleAuthError):
    def __init__(self, url: str, status: int, body: bytes, retry_after: float) -> None:
        excerpt = " ".join(body.decode(errors="replace").split())[:300]
        super().__init__(f"{urlsplit(url).path} answered {status}: {excerpt}")  # type: ignore[no-untyped-call]
        self.status = status
        self.retry_after = retry_after


class TokenTransport(Request):
    """Raises TokenRefused for any failure at `iam_url`, and for a 429, which google-auth would retry too soon."""

    def __init__(self, apis: Apis, iam_url: str | None = None) -> None:
        super().__init__()
        self._apis = apis
        self._iam_url = iam_url

    def __call__(
        self,
        url: str,
        method: str = "GET",
        body: Any = None,
        headers: Any = None,
        timeout: Any = _TIMEOUT_SECONDS,
        **options: Any,
    ) -> Any:
        # google-auth accepts only an https address for IAM, and the emulator has no TLS.
        target = url.replace("https://", "http://", 1) if self._apis.is_emulator else url
        options["proxies"] = self._apis.requests_proxies(target)
        response = super().__call__(target, method, body, headers, timeout, **options)  # type: ignore[no-untyped-call]
        if response.status == 429:
            raise TokenRefused(url, 429, response.data, retry_after(response.headers.get("Retry-After")))
        if response.status != 200 and url == self._iam_url:
            raise TokenRefused(url, response.status, response.data, 0)
        return response
