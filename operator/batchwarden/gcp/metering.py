"""Paces, signs, fences and counts each call to Batch."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from google.cloud.batch_v1 import BatchServiceAsyncClient
from pydantic.alias_generators import to_snake

from batchwarden.gcp.connection import Connector
from batchwarden.gcp.errors import GOOGLE_ERRORS, classify, retry_delay
from batchwarden.gcp.pages import size_if_dropped
from batchwarden.gcp.tokens import Tokens
from batchwarden.pacing import Fence, Pace
from batchwarden.telemetry.calls import count_call

_Rpc = Callable[..., Awaitable[Any]]

_TIMEOUT_SECONDS = 30
# For one project and region: four fifths of Batch's 15,000 reads and 6,000 mutations a minute.
_READS_PER_SECOND = 200
_MUTATIONS_PER_SECOND = 80
_EXPECTED = {
    ("GetJob", "NOT_FOUND"),
    ("CancelJob", "NOT_FOUND"),
    ("CancelJob", "FAILED_PRECONDITION"),
    ("CreateJob", "ALREADY_EXISTS"),
}


class MeteredClient:
    def __init__(self, connect: Connector, fence: Fence | None, tokens: Tokens | None) -> None:
        self._connect = connect
        self._fence = fence
        self._tokens = tokens
        self._paces: dict[tuple[str, int], Pace] = {}
        self._client: BatchServiceAsyncClient | None = None
        self._connecting = asyncio.Lock()

    async def call(self, method: str, account: str | None, location: str, **arguments: object) -> Any:
        """Calls a method such as GetJob as `account`, or as the operator.

        The client wraps each request in its `retry`, later pages included, so we pass our wrapper as that.
        It also replaces the client's own retries, which would hide a failure for a minute. The work queue retries.
        """
        async with self._connecting:
            self._client = self._client or await self._connect()
        rate = _READS_PER_SECOND if method.startswith(("Get", "List")) else _MUTATIONS_PER_SECOND
        pace = self._paces.setdefault((location, rate), Pace(rate))

        def metered(rpc: _Rpc) -> _Rpc:
            return partial(self._send, rpc, method, account, pace)

        return await getattr(self._client, to_snake(method))(**arguments, retry=metered, timeout=_TIMEOUT_SECONDS)

    async def close(self) -> None:
        if self._client:
            await self._client.transport.close()  # type: ignore[no-untyped-call]

    async def _send(
        self, rpc: _Rpc, method: str, account: str | None, pace: Pace, *args: object, **options: Any
    ) -> Any:
        await pace.wait()
        if self._tokens:  # after the wait, which a token might not outlast
            headers = await self._tokens.headers(account)
            options["metadata"] = [*options.get("metadata", ()), *headers.items()]
        if self._fence:
            await self._fence()
        try:
            reply = await rpc(*args, **options)
        except GOOGLE_ERRORS as error:
            if size_if_dropped(error):  # Batch did answer, and the list goes on in smaller pages
                count_call("batch", method)
                raise
            code = classify(error).code
            count_call("batch", method, None if (method, code) in _EXPECTED else code)
            if code == "RESOURCE_EXHAUSTED":
                pace.back_off(retry_delay(error))
            raise
        count_call("batch", method)
        return reply
