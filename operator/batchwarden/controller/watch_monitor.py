"""How kopf's watches are doing. kopf retries a failed request without telling a handler, so its HTTP is observed."""

import logging
import math
import time
from collections import defaultdict
from collections.abc import Callable

import aiohttp

from batchwarden.api import API_VERSION
from batchwarden.pacing import Pace

log = logging.getLogger(__name__)

# Watches that have lasted this long since they last failed have recovered.
_RECOVERY_SECONDS = 100
# An API server that is shutting down ends every watch at once, and kopf opens the next without a pause.
_WATCHES_A_SECOND = 2


class Breakages:
    """How long the watches have kept breaking."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._streak = (-math.inf, -math.inf)

    def note(self) -> None:
        first, now = self._streak[0], self._clock()
        self._streak = (now if self.stalled_since() is None else first, now)

    def stalled_since(self) -> float | None:
        """The time since the last breakage doesn't count: the watches may be well again."""
        (first, last), now = self._streak, self._clock()
        return now - (last - first) if now - last < _RECOVERY_SECONDS else None


class WatchMonitor:
    """For one run of kopf."""

    def __init__(self, breakages: Breakages) -> None:
        self.discovered: set[str] = set()
        """The plurals of our kinds that kopf has asked for."""
        self._breakages = breakages
        self._failures: dict[str, str] = {}
        """By path, for those whose last request failed."""
        self._paces: dict[str, Pace] = defaultdict(lambda: Pace(_WATCHES_A_SECOND))

    @property
    def is_failing(self) -> bool:
        return bool(self._failures)

    async def observe(self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
        """An aiohttp middleware."""
        path, what = request.url.path, "API discovery"
        if path.startswith(f"/apis/{API_VERSION}/"):
            self.discovered.add(request.url.name)
            what = f"the watch of {request.url.name}"
        if "watch" in request.url.query:
            await self._paces[path].wait()
        try:
            response = await send(request)
        except Exception as error:
            # kopf closes the session under every watch when one gets a 401. aiohttp then fails in several ways,
            # and this is the one that kopf answers by going on with its next session.
            if request.session.closed:
                raise RuntimeError("Session is closed") from error
            self._note_failure(path, what, str(error) or "no answer in time")
            raise
        if response.ok:
            self._failures.pop(path, None)
        else:
            self._note_failure(path, what, f"{response.status} {response.reason}")
        return response

    def _note_failure(self, path: str, what: str, why: str) -> None:
        self._breakages.note()
        if self._failures.get(path) != why:
            log.warning("%s failed, and will be tried again: %s", what, why)
        self._failures[path] = why
