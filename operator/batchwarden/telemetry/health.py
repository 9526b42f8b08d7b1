"""Whether a restart would help. It never would when Google is at fault, or when there is just much to do."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

_LOOP_TIMEOUT_SECONDS = 120
# Far longer than any one API call may take.
_PART_TIMEOUT_SECONDS = 300

StalledSince = Callable[[], float | None]
"""When a part last made progress, on the monotonic clock, or None if it is idle or well."""


class Health:
    """Written by the event loop and read by other threads, which still run when it does not."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._last_beat = clock()
        self._parts: Mapping[str, StalledSince] = {}

    def beat(self) -> None:
        self._last_beat = self._clock()

    @contextmanager
    def monitoring(self, parts: Mapping[str, StalledSince]) -> Iterator[None]:
        earlier = self._parts
        self._parts = {**earlier, **parts}
        try:
            yield
        finally:
            self._parts = earlier

    def is_loop_stuck(self) -> bool:
        return self._clock() - self._last_beat > _LOOP_TIMEOUT_SECONDS

    def stuck_parts(self) -> list[str]:
        if self.is_loop_stuck():
            return ["the event loop"]
        limit = self._clock() - _PART_TIMEOUT_SECONDS
        return [name for name, stalled in self._parts.items() if (since := stalled()) is not None and since < limit]
