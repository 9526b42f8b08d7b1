"""One term of the real operator, and the unreliable network between it and everything else."""

import asyncio
from datetime import UTC, datetime
from functools import partial

from google.api_core.exceptions import GoogleAPICallError

from batchwarden.controller.clock import SystemClock
from batchwarden.controller.leadership import Leadership
from batchwarden.controller.operator import Operator
from batchwarden.gcp.connection import Endpoints
from batchwarden.gcp.http import RestError
from batchwarden.kube.errors import ClusterError
from batchwarden.telemetry.health import Health
from tests.simulation.api_server import MemoryCluster
from tests.simulation.cloud import BatchClient, RestClient, google_error
from tests.simulation.fake_kopf import FakeKopf
from tests.simulation.loop import Loop
from tests.simulation.promises import NO_EXCEPTION
from tests.simulation.weather import WRITES, Fate

TIMEOUT = 30


class Process:
    def __init__(self, sim, name, skew):
        self.sim, self.name = sim, name
        self.loop = Loop(sim.agenda, sim.promises.note_error, skew)
        self.first_skew = skew
        self.clock = SystemClock(self._now, self.loop.time)
        self.leadership = Leadership(clock=self.loop.time)
        self.is_dead = False
        self.is_forgotten = False
        """Whether its requests that are still on their way are dropped."""
        self.operator = None
        self.server = sim.api
        self.unsent = []
        self.stop = asyncio.Event()
        self._task = self.loop.create_task(self._run())

    @property
    def has_ended(self):
        return self._task.done()

    def kill(self):
        """Nothing more leaves it. It is wound down only so that no coroutine is left to the garbage collector."""
        self.is_dead, self.unsent = True, []
        self.loop.is_frozen = False
        self.stop.set()
        self.loop.run_ready()
        self.sim.promises.require(NO_EXCEPTION, self.has_ended, f"{self.name} does not stop when it is told to")

    def thaw(self):
        self.loop.thaw()
        while self.unsent:
            self.sim.agenda.after(self.sim.weather.latency(), self.unsent.pop())

    async def _run(self):
        sim = self.sim
        batch = BatchClient(sim.cloud, partial(self._send, "batch"), sim.weather.distort)

        async def connect():
            return batch

        async def send_to_kubernetes(*call):
            await self.leadership.fence()
            return await self._send("kube", *call)

        endpoints = Endpoints(connect, RestClient(sim.cloud, partial(self._send, "compute")), "the simulated cloud")
        cluster = MemoryCluster(self.server, send_to_kubernetes)
        try:
            async with asyncio.TaskGroup() as group:
                work = group.create_task(self._keep_kopf_running(cluster, endpoints))
                await self.stop.wait()
                work.cancel()
        except Exception as error:
            sim.promises.note_error(f"the operator ended with {error!r}")

    async def _keep_kopf_running(self, cluster, endpoints):
        while not self.stop.is_set():
            settings = self.sim.settings
            self.operator = Operator(settings, cluster, endpoints, self.leadership, Health(), self.clock, self.stop.set)
            await FakeKopf(self.sim, self.server, self.name, self.operator).run()
            if not self.stop.is_set():
                await asyncio.sleep(self.sim.weather.trouble_for(2, 10))

    def _now(self):
        return datetime.fromtimestamp(self.loop.wall_time(), UTC)

    async def _send(self, api, method, subject, effect):
        if self.is_dead:
            return await self.loop.create_future()
        return await _Call(self, api, method, subject, effect).send()


class _Call:
    """One request, its reply, and whatever the weather does to them."""

    def __init__(self, process, api, method, subject, effect):
        self.process, self.sim, self.weather = process, process.sim, process.sim.weather
        self.api, self.method, self.subject, self.effect = api, method, subject, effect
        self.title = f"{api} {method} {subject}".rstrip(" /")
        self.fate = self.weather.fate(api, method, subject)
        self.reply = process.loop.create_future()
        self.was_held = False

    def send(self):
        sim, weather, fate = self.sim, self.weather, self.fate
        if fate and self.method in WRITES:
            sim.on_mishap(self.subject.rpartition("/")[2].partition("-")[0])
        if fate in (Fate.FAILS, Fate.LOST, Fate.LATE):
            self._answer(weather.rng.choice([1, TIMEOUT]), self.reply.set_exception, _failure(self.api, weather.rng))
        if fate is Fate.FAILS:
            sim.trace(self.process.name, f"{self.title}: {fate.value}")
        elif fate is Fate.CRASH_BEFORE:
            sim.agenda.after(0, sim.crash, self.process)
        else:
            if fate is Fate.FREEZE_BEFORE:
                sim.agenda.after(0, sim.freeze, self.process)
            sim.agenda.after(weather.lateness() if fate is Fate.LATE else self._latency(), self._leave)
        return self.reply

    def _leave(self):
        self.was_held = self.process.loop.is_frozen
        if self.was_held:  # it has passed the fence, but not the socket
            self.process.unsent.append(self._arrive)
        else:
            self._arrive()

    def _arrive(self):
        sim, process, fate = self.sim, self.process, self.fate
        if process.is_forgotten or (self.api == "kube" and process.server is not sim.api):
            return
        if fate is Fate.CONFLICT:
            sim.touch(self.subject)
        settle, value = self._take_effect()
        if fate is Fate.CRASH_AFTER:
            sim.crash(process)
        elif fate is Fate.FREEZE_AFTER:
            sim.freeze(process)
        if fate not in (Fate.LOST, Fate.LATE):
            self._answer(self._latency(), settle, value)

    def _take_effect(self):
        sim, fate = self.sim, self.fate
        sim.caller = self.process
        try:
            settle, value, outcome = self.reply.set_result, self.effect(), "ok"
        except (ClusterError, GoogleAPICallError, RestError) as error:
            settle, value, outcome = self.reply.set_exception, error, type(error).__name__
        if self.api != "compute":
            sim.trace(self.process.name, f"{self.title}: {outcome}" + (f" ({fate.value})" if fate else ""))
        if self.method in WRITES:
            is_late = fate in (Fate.LATE, Fate.SLOW) or self.was_held
            sim.promises.note_call(self.api, self.method, self.subject, is_late=is_late)
            sim.check()
        return settle, value

    def _latency(self):
        return self.weather.latency(is_slow=self.fate is Fate.SLOW)

    def _answer(self, seconds, settle, value):
        self.process.loop.call_later(seconds, lambda: self.reply.done() or settle(value))


def _failure(api, rng):
    if api == "batch":
        return google_error(rng.choice(["UNAVAILABLE", "DEADLINE_EXCEEDED", "RESOURCE_EXHAUSTED", "INTERNAL"]))
    return ClusterError("no answer") if api == "kube" else RestError("no answer")
