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

_EVERYONE = ""
# How far a namespace that has been idle may go ahead of the busy ones: enough for all the calls of a new job.
_SAVED_TURNS = 12


class Priority(IntEnum):
    URGENT = 0
    """Stops, deadlines, and attempts that have ended."""
    FOLLOW = 1
    SUBMIT = 2


current_priority: ContextVar[Priority] = ContextVar("current_priority", default=Priority.URGENT)
current_namespace: ContextVar[str] = ContextVar("current_namespace", default=_EVERYONE)
"""Whose work this is. Work for everyone, such as polling, makes few calls, and they go first."""


@contextmanager
def for_everyone() -> Iterator[None]:
    """For a read that other namespaces wait for. It must not wait behind the backlog of the one that began it."""
    namespace, priority = current_namespace.set(_EVERYONE), current_priority.set(Priority.URGENT)
    try:
        yield
    finally:
        current_namespace.reset(namespace)
        current_priority.reset(priority)


class Gate:
    """A semaphore that lets in the namespace that has had fewest turns, and its calls by `current_priority`."""

    def __init__(self, capacity: int) -> None:
        self._free = capacity
        self._waiting: dict[str, list[tuple[Priority, int, asyncio.Future[None]]]] = {}
        """A heap for each namespace."""
        self._numbers = itertools.count()
        self._turns: dict[str, int] = {}
        """How many each namespace has had since the gate last had room."""
        self._most_turns = 0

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
            namespace = _EVERYONE if _EVERYONE in self._waiting else self._count_next_turn()
            _, _, turn = heapq.heappop(self._waiting[namespace])
            if not self._waiting[namespace]:
                del self._waiting[namespace]
            if not turn.done():
                return turn.set_result(None)
        self._free += 1
        self._turns, self._most_turns = {}, 0
        return None

    def _count_next_turn(self) -> str:
        namespace = min(self._waiting, key=lambda name: self._turns.get(name, 0))
        self._turns[namespace] = max(self._turns.get(namespace, 0), self._most_turns - _SAVED_TURNS) + 1
        self._most_turns = max(self._most_turns, self._turns[namespace])
        return namespace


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
