"""Paces, signs, fences and counts each call to Batch."""

from collections.abc import Awaitable, Callable
from typing import Any

from batchwarden.gcp.errors import GOOGLE_ERRORS, classify, retry_delay
from batchwarden.pacing import Fence, Pace
from batchwarden.telemetry.calls import count_call

Signer = Callable[[], Awaitable[dict[str, str]]]
"""Gives the headers that say who is calling."""
_Rpc = Callable[..., Awaitable[Any]]

_TIMEOUT_SECONDS = 30
_EXPECTED = {("GetJob", "NOT_FOUND"), ("CancelJob", "NOT_FOUND"), ("CreateJob", "ALREADY_EXISTS")}


class Paces:
    """For one project and region: four fifths of Batch's 15,000 reads and 6,000 mutations a minute."""

    def __init__(self) -> None:
        self._reads, self._mutations = Pace(200), Pace(80)

    def of(self, method: str) -> Pace:
        return self._reads if method.startswith(("Get", "List")) else self._mutations


def call_options(method: str, fence: Fence | None, paces: Paces, sign: Signer | None) -> dict[str, Any]:
    """The client wraps each request in its `retry`, later pages included, so we pass our wrapper as that.

    It also replaces the client's own retries, which would hide a failure for a minute. The work queue retries instead.
    """

    def once(rpc: _Rpc) -> _Rpc:
        async def call(*args: object, **options: Any) -> Any:
            await paces.of(method).wait()
            if sign:  # after the wait, which a token might not outlast
                headers = await sign()
                options["metadata"] = [*options.get("metadata", ()), *headers.items()]
            if fence:
                await fence()
            try:
                reply = await rpc(*args, **options)
            except GOOGLE_ERRORS as error:
                code = classify(error).code
                count_call("batch", method, None if (method, code) in _EXPECTED else code)
                if code == "RESOURCE_EXHAUSTED":
                    paces.of(method).back_off(retry_delay(error))
                raise
            count_call("batch", method)
            return reply

        return call

    return {"retry": once, "timeout": _TIMEOUT_SECONDS}
