"""The running operator: watches, a work queue, a poller and one level-triggered reconcile."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

Key = tuple[str, str]
"""A BatchJob's namespace and name."""

Clock = Callable[[], datetime]
"""Whatever bears on a decision takes its time from one of these, or from the event loop, to allow simulation."""


class StartupError(Exception):
    """The operator can't start. The message says what to do."""


_clocks: list[Callable[[], float]] = [time.time]


def utc_now() -> datetime:
    """Whatever bears on a decision takes its time from here, or from the event loop, so that it can be simulated."""
    return datetime.fromtimestamp(_clocks[-1](), UTC)


@contextmanager
def using_clock(clock: Callable[[], float]) -> Iterator[None]:
    """Has `utc_now` read another source of Unix time."""
    _clocks.append(clock)
    try:
        yield
    finally:
        _clocks.pop()
