"""What kopf does to the real handlers. kopf itself needs sockets and real time; tests/e2e/test_kopf.py runs it."""

import asyncio
from collections import deque

from batchwarden.api import CLASS_KIND, CRON_KIND, JOB_KIND
from batchwarden.controller import handlers
from tests.simulation.api_server import copy

_HANDLERS = {JOB_KIND: handlers.on_job_event, CLASS_KIND: handlers.on_class_event, CRON_KIND: handlers.on_cron_event}


class FakeKopf:
    """It lists and then follows, late. An object's events are handled in order, and different objects' side by side.

    As in kopf, nothing reports a deletion that happened while no watch was open.
    """

    def __init__(self, sim, server, name, operator):
        self._sim, self._server, self._name = sim, server, name
        self._memo = handlers.Memo(operator, login=None)
        self._backlogs = {}
        """By uid, for the objects that have a worker."""

    async def run(self):
        """Until it is cancelled, or a watch ends in an error."""
        try:
            await handlers.on_startup(memo=self._memo)
            async with asyncio.TaskGroup() as self._workers:
                while True:
                    await self._list_and_watch()
                    if self._sim.weather.rng.random() < 0.2:
                        raise WatchError
                    self._sim.trace(self._name, "its watch falls silent")
                    await asyncio.sleep(self._sim.weather.trouble_for(2, 50))
        except* WatchError:
            self._sim.trace(self._name, "a watch error ends kopf")
        finally:
            await handlers.on_cleanup(memo=self._memo)

    async def _list_and_watch(self):
        server, weather, loop, stream = self._server, self._sim.weather, asyncio.get_running_loop(), asyncio.Queue()

        def send(body, event_type):
            stream.put_nowait((loop.time() + weather.watch_lag(), {"type": event_type, "object": body}))

        def on_change(body, deleted):
            send(body, "DELETED" if deleted else "MODIFIED")

        for body in weather.shuffled([*server.classes.values(), *server.jobs.values(), *server.crons.values()]):
            send(body, None)
        server.watchers.append(on_change)
        try:
            while True:
                due, event = await stream.get()
                await asyncio.sleep(due - loop.time())
                if weather.breaks_watch():
                    return
                self._dispatch(copy(event))
        finally:
            server.watchers.remove(on_change)

    def _dispatch(self, event):
        uid = event["object"]["metadata"]["uid"]
        if uid not in self._backlogs:
            self._backlogs[uid] = deque()
            self._workers.create_task(self._work(uid))
        self._backlogs[uid].append(event)

    async def _work(self, uid):
        while self._backlogs[uid]:
            event = self._backlogs[uid].popleft()
            await _HANDLERS[event["object"]["kind"]](event=event, memo=self._memo)
        del self._backlogs[uid]


class WatchError(Exception):
    pass
