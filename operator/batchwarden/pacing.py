"""Who goes first, and how fast, when calls compete."""

import asyncio
import heapq
import itertools
import random
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from enum import IntEnum

Fence = Callable[[], Awaitable[None]]
"""Awaited before each call to Batch or Kubernetes. It returns only while this replica holds the Lease."""


class Priority(IntEnum):
    URGENT = 0
    """Stops, deadlines, and attempts that have ended."""
    FOLLOW = 1
    SUBMIT = 2


current_priority: ContextVar[Priority] = ContextVar("current_priority", default=Priority.URGENT)
current_namespace: ContextVar[str] = ContextVar("current_namespace", default="")
"""Whose work this is. Work for everyone, such as polling, takes turns as if it had a namespace of its own."""


@contextmanager
def for_everyone() -> Iterator[None]:
    """For a read that other namespaces wait for. It must not wait behind the backlog of the one that began it."""
    namespace, priority = current_namespace.set(""), current_priority.set(Priority.URGENT)
    try:
        yield
    finally:
        current_namespace.reset(namespace)
        current_priority.reset(priority)


class Gate:
    """A semaphore. Namespaces take turns, and each one's calls go by `current_priority` and then in order."""

    def __init__(self, capacity: int) -> None:
        self._free = capacity
        self._waiting: dict[str, list[tuple[Priority, int, asyncio.Future[None]]]] = {}
        """A heap for each namespace. The first namespace is next."""
        self._numbers = itertools.count()

    async def __aenter__(self) -> None:
        if self._free:
            self._free -= 1
            return
        turn: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        calls = self._waiting.setdefault(current_namespace.get(), [])
        heapq.heappush(calls, (current_priority.get(), next(self._numbers), turn))
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():  # its turn had just come
                self._release()
            raise

    async def __aexit__(self, *_: object) -> None:
        self._release()

    def _release(self) -> None:
        while self._waiting:
            namespace = next(iter(self._waiting))
            calls = self._waiting.pop(namespace)
            _, _, turn = heapq.heappop(calls)
            if calls:
                self._waiting[namespace] = calls
            if not turn.done():
                return turn.set_result(None)
        self._free += 1
        return None


class Pause:
    """Holds calls back for as long as a server has asked."""

    def __init__(self) -> None:
        self._end = -float("inf")

    def extend(self, seconds: float) -> None:
        """It ends no sooner than `seconds` from now."""
        self._end = max(self._end, asyncio.get_running_loop().time() + seconds)

    async def wait(self) -> None:
        while (seconds := self._end - asyncio.get_running_loop().time()) > 0:  # noqa: ASYNC110 (it may be extended)
            await asyncio.sleep(seconds)


class Pace:
    """Spaces calls out to a rate, after a burst of one second's worth."""

    def __init__(self, per_second: float) -> None:
        self._gap = 1 / per_second
        self._next = -float("inf")
        self._gate = Gate(1)
        self._pause = Pause()

    async def wait(self) -> None:
        async with self._gate:
            now = asyncio.get_running_loop().time()
            due = max(self._next, now - 1)
            self._next = due + self._gap
            if due > now:
                await asyncio.sleep(due - now)
            await self._pause.wait()

    def back_off(self, seconds: float = 0) -> None:
        """The allowance is shared, and others have used it up. `seconds` is how long the server asked us to wait."""
        self._pause.extend(seconds)
        self._next = max(self._next, asyncio.get_running_loop().time() + seconds + random.uniform(0.5, 1))
