"""One unbroken term as leader."""

import asyncio
import math
import time
from collections.abc import Callable

# Unlike Linux's CLOCK_MONOTONIC, this one goes on while the machine is suspended.
_CLOCK = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)


def uptime() -> float:
    return time.clock_gettime(_CLOCK)


class Leadership:
    """It runs out unless it is extended in time, and once anyone has seen it over, it stays over."""

    def __init__(self, until: float = math.inf, clock: Callable[[], float] = uptime) -> None:
        self._until = until
        self._clock = clock
        self._is_over = False

    def holds(self) -> bool:
        if self._clock() >= self._until:
            self._is_over = True
        return not self._is_over

    def extend(self, until: float) -> bool:
        if self.holds():
            self._until = until
        return self.holds()

    def end(self) -> None:
        self._is_over = True

    async def fence(self) -> None:
        """Await it just before each call. After a freeze, work may resume before anything has had time to cancel it."""
        if not self.holds():
            await asyncio.Event().wait()
