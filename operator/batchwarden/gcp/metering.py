"""Paces, fences and counts each call to Batch."""

from collections.abc import Awaitable, Callable
from typing import Any

from batchwarden.gcp.errors import GOOGLE_ERRORS, classify
from batchwarden.pacing import Fence, Pace
from batchwarden.telemetry.calls import count_call

_Rpc = Callable[..., Awaitable[Any]]

_TIMEOUT_SECONDS = 30
_EXPECTED = {("GetJob", "NOT_FOUND"), ("CancelJob", "NOT_FOUND"), ("CreateJob", "ALREADY_EXISTS")}


class Paces:
    """For one project and region: four fifths of Batch's 15,000 reads and 6,000 mutations a minute."""

    def __init__(self) -> None:
        self._reads, self._mutations = Pace(200), Pace(80)

    def of(self, method: str) -> Pace:
        return self._reads if method.startswith(("Get", "List")) else self._mutations


def call_options(method: str, fence: Fence | None, paces: Paces) -> dict[str, Any]:
    """The client wraps each request in its `retry`, later pages included, so that is the place to stand.

    It also replaces the client's own retries, which would hide a failure for a minute. The work queue retries instead.
    """

    def once(rpc: _Rpc) -> _Rpc:
        async def call(*args: object, **options: object) -> Any:
            await paces.of(method).wait()
            if fence:
                await fence()
            try:
                reply = await rpc(*args, **options)
            except GOOGLE_ERRORS as error:
                code = classify(error).code
                count_call("batch", method, None if (method, code) in _EXPECTED else code)
                if code == "RESOURCE_EXHAUSTED":
                    paces.of(method).back_off()
                raise
            count_call("batch", method)
            return reply

        return call

    return {"retry": once, "timeout": _TIMEOUT_SECONDS}
