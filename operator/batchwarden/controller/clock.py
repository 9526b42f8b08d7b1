"""The time of day, a monotonic clock, and the steps that the first has taken against the second."""

import asyncio
import logging
from collections.abc import Callable
from datetime import datetime, timedelta

from batchwarden.api.status import ClockSteps
from batchwarden.policy.clock_steps import SMALLEST_STEP

log = logging.getLogger(__name__)


class SystemClock:
    """Call it for the time of day, which is for timestamps. Order and intervals go by `monotonic`."""

    def __init__(self, time_of_day: Callable[[], datetime], monotonic: Callable[[], float]) -> None:
        self.monotonic = monotonic
        self.steps = ClockSteps(since=time_of_day(), milliseconds=0)
        """As of the last call."""
        self._time_of_day = time_of_day
        self._began = monotonic()

    def __call__(self) -> datetime:
        now = self._time_of_day()
        ahead = now - self.steady()
        step = ahead - timedelta(milliseconds=self.steps.milliseconds)
        if abs(step) >= SMALLEST_STEP:
            log.warning("the system clock has moved by %+.0f s; waits and deadlines move with it", step.total_seconds())
            self.steps = ClockSteps(since=self.steps.since, milliseconds=ahead // timedelta(milliseconds=1))
        return now

    def steady(self) -> datetime:
        """What the time of day would be if it had never been stepped."""
        return self.steps.since + timedelta(seconds=self.monotonic() - self._began)

    async def watch(self, interval: float, on_step: Callable[[], None]) -> None:
        """The event loop's timers don't follow the time of day, so those that were set by it must be set again."""
        known = self.steps
        while True:
            await asyncio.sleep(interval)
            self()
            if self.steps is not known:  # even if two steps cancel out, a timer may have been set between them
                known = self.steps
                on_step()
