"""Virtual time, and an event loop on it for each simulated process."""

import asyncio
import heapq
import itertools
from collections import deque
from datetime import UTC, datetime

START = datetime(2026, 1, 1, tzinfo=UTC).timestamp()
_MOST_CALLBACKS_AT_AN_INSTANT = 100_000


class Agenda:
    """Everything that is due, anywhere. Ties go by arrival, so a run repeats exactly."""

    def __init__(self):
        self.now = 0.0
        self._due = []
        self._order = itertools.count()

    def at(self, time, action, *args):
        heapq.heappush(self._due, (max(time, self.now), next(self._order), action, args))

    def after(self, seconds, action, *args):
        self.at(self.now + seconds, action, *args)

    def step(self):
        due, _, action, args = heapq.heappop(self._due)
        self.now = max(self.now, due)  # later, after a leap
        action(*args)


class Loop(asyncio.AbstractEventLoop):
    """It has no sockets and no threads. While it is frozen, its callbacks pile up."""

    def __init__(self, agenda, on_error, skew=0.0):
        self.skew = skew
        self.is_frozen = False
        self._agenda = agenda
        self._on_error = on_error
        self._ready = deque()
        self._is_due = False

    def time(self):
        return self._agenda.now

    def wall_time(self):
        return START + self._agenda.now + self.skew

    def call_soon(self, callback, *args, context=None):
        handle = asyncio.Handle(callback, args, self, context)
        self._make_ready(handle)
        return handle

    call_soon_threadsafe = call_soon

    def call_later(self, delay, callback, *args, context=None):
        return self.call_at(self.time() + delay, callback, *args, context=context)

    def call_at(self, when, callback, *args, context=None):
        handle = asyncio.TimerHandle(when, callback, args, self, context)
        self._agenda.at(when, self._make_ready, handle)
        return handle

    def create_future(self):
        return asyncio.Future(loop=self)

    def create_task(self, coro, **options):
        return asyncio.Task(coro, loop=self, **options)

    def call_exception_handler(self, context):
        self._on_error(f"{context['message']}: {context.get('exception')!r}")

    def get_debug(self):
        return False

    def is_running(self):
        return True

    def is_closed(self):
        return False

    def _timer_handle_cancelled(self, handle):
        """It stays on the agenda, and does nothing."""

    def thaw(self):
        self.is_frozen = False
        self._agenda.after(0, self.run_ready)

    def run_ready(self):
        asyncio._set_running_loop(self)
        try:
            for _ in range(_MOST_CALLBACKS_AT_AN_INSTANT):
                if self.is_frozen or not self._ready:
                    return
                if not (handle := self._ready.popleft()).cancelled():
                    handle._run()
            self._on_error("the operator spins without waiting for anything")
        finally:
            self._is_due = False
            asyncio._set_running_loop(None)

    def _make_ready(self, handle):
        if handle.cancelled():
            return
        self._ready.append(handle)
        if not self._is_due:
            self._is_due = True
            self._agenda.after(0, self.run_ready)
