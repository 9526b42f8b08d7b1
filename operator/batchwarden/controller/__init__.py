"""The running operator: kopf's handlers, a poller and deadlines, which all lead to one level-triggered reconcile."""

from collections.abc import Callable
from datetime import UTC, datetime

Key = tuple[str, str]
"""A BatchJob's namespace and name."""

Clock = Callable[[], datetime]
"""Whatever bears on a decision takes its time from one of these, or from the event loop, so it can be simulated."""


class StartupError(Exception):
    """The operator can't start. The message says what to do."""


def utc_now() -> datetime:
    return datetime.now(UTC)
