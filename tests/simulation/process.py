"""One term of the real operator, and the unreliable network between it and everything else."""

import asyncio
from functools import partial

from google.api_core.exceptions import GoogleAPICallError

from batchwarden.api import CLASS_KIND
from batchwarden.controller.leadership import Leadership
from batchwarden.controller.operator import Operator
from batchwarden.gcp.connection import Endpoints
from batchwarden.gcp.rest import RestError
from batchwarden.kube.errors import ClusterError
from tests.simulation.api_server import MemoryCluster, copy, key_of
from tests.simulation.cloud import BatchClient, RestClient, google_error
from tests.simulation.loop import Loop
from tests.simulation.promises import NO_EXCEPTION
from tests.simulation.weather import WRITES, Fate

TIMEOUT = 30
_KEPT_OF_THE_DELETED = ("namespace", "name", "uid", "resourceVersion")


class Process:
    def __init__(self, sim, name, skew):
        self.sim, self.name = sim, name
        self.loop = Loop(sim.agenda, sim.promises.note_error, skew)
        self.leadership = Leadership(clock=self.loop.time)
        self.is_dead = False
        self.is_forgotten = False
        """Whether its requests that are still on their way are dropped."""
        self.on_class = None
        self._server = sim.api
        self._unsent = []
        self.stop = asyncio.Event()
        self._task = self.loop.create_task(self._run())

    @property
    def has_ended(self):
        return self._task.done()

    def kill(self):
        """Nothing more leaves it. It is wound down only so that no coroutine is left to the garbage collector."""
        self.is_dead, self._unsent = True, []
        self.loop.is_frozen = False
        self.stop.set()
        self.loop.run_ready()
        self.sim.promises.require(NO_EXCEPTION, self.has_ended, f"{self.name} does not stop when it is told to")

    def thaw(self):
        self.loop.thaw()
        while self._unsent:
            self.sim.agenda.after(self.sim.weather.latency(), self._unsent.pop())

    async def _run(self):
        sim = self.sim
        batch = BatchClient(sim.cloud, partial(self._send, "batch"), sim.weather.distort)

        async def connect():
            return batch

        async def send_to_kubernetes(*call):
            await self.leadership.fence()
            return await self._send("kube", *call)

        endpoints = Endpoints(connect, RestClient(sim.cloud, partial(self._send, "compute")), "the simulated cloud")
        cluster = MemoryCluster(self._server, send_to_kubernetes)
        try:
            await Operator(sim.settings, cluster, endpoints, self.leadership, watch=self._watch).run(self.stop)
        except Exception as error:
            sim.promises.note_error(f"the operator ended with {error!r}")

    async def _send(self, api, method, subject, effect):
        sim, weather, reply = self.sim, self.sim.weather, self.loop.create_future()
        if self.is_dead:
            return await reply
        fate = weather.fate(api, method, subject)
        delay = partial(weather.latency, is_slow=fate is Fate.SLOW)
        call = f"{api} {method} {subject}".rstrip(" /")
        if fate and method in WRITES:
            sim.on_mishap(subject.rpartition("/")[2].partition("-")[0])

        def answer(seconds, settle, value):
            self.loop.call_later(seconds, lambda: reply.done() or settle(value))

        def arrive():
            if self.is_forgotten or (api == "kube" and self._server is not sim.api):
                return
            if fate is Fate.CONFLICT:
                sim.touch(subject)
            sim.caller = self
            try:
                settle, value, outcome = reply.set_result, effect(), "ok"
            except (ClusterError, GoogleAPICallError, RestError) as error:
                settle, value, outcome = reply.set_exception, error, type(error).__name__
            if api != "compute":
                sim.trace(self.name, f"{call}: {outcome}" + (f" ({fate.value})" if fate else ""))
            if method in WRITES:
                sim.promises.note_call(api, method, subject, is_late=fate in (Fate.LATE, Fate.SLOW) or was_held)
                sim.check()
            if fate is Fate.CRASH_AFTER:
                sim.crash(self)
            elif fate is Fate.FREEZE_AFTER:
                sim.freeze(self)
            if fate not in (Fate.LOST, Fate.LATE):
                answer(delay(), settle, value)

        def leave():
            nonlocal was_held
            if was_held := self.loop.is_frozen:  # it has passed the fence, but not the socket
                self._unsent.append(arrive)
            else:
                arrive()

        was_held = False
        if fate in (Fate.FAILS, Fate.LOST, Fate.LATE):
            answer(weather.rng.choice([1, TIMEOUT]), reply.set_exception, _failure(api, weather.rng))
        if fate is Fate.FAILS:
            sim.trace(self.name, f"{call}: {fate.value}")
        elif fate is Fate.CRASH_BEFORE:
            sim.agenda.after(0, sim.crash, self)
        else:
            if fate is Fate.FREEZE_BEFORE:
                sim.agenda.after(0, sim.freeze, self)
            sim.agenda.after(weather.lateness() if fate is Fate.LATE else delay(), leave)
        return await reply

    async def _watch(self, namespaces, on_job, on_class, on_restart):
        """It lists and then follows, in order but late. Of a deletion that it missed, it has only the metadata."""
        api, weather, self.on_class = self._server, self.sim.weather, on_class
        passed_on = {}
        while True:
            events = asyncio.Queue()

            def enqueue(body, deleted, events=events):
                events.put_nowait((self.loop.time() + weather.watch_lag(), body, deleted))

            for body in weather.shuffled([*api.classes.values(), *api.jobs.values()]):
                enqueue(body, False)
            for key, metadata in passed_on.items():
                if key not in api.jobs:
                    enqueue({"metadata": metadata}, True)
            api.watchers.append(enqueue)
            try:
                while True:
                    due, body, deleted = await events.get()
                    await asyncio.sleep(due - self.loop.time())
                    if weather.breaks_watch():
                        break
                    if body.get("kind") == CLASS_KIND:
                        on_class()
                    else:
                        passed_on[key_of(body)] = {key: body["metadata"][key] for key in _KEPT_OF_THE_DELETED}
                        if deleted:
                            del passed_on[key_of(body)]
                        on_job(copy(body), deleted)
            finally:
                api.watchers.remove(enqueue)
            self.sim.trace(self.name, "its watch falls silent")
            await asyncio.sleep(weather.trouble_for(2, 50))
            on_restart()


def _failure(api, rng):
    if api == "batch":
        return google_error(rng.choice(["UNAVAILABLE", "DEADLINE_EXCEEDED", "RESOURCE_EXHAUSTED", "INTERNAL"]))
    return ClusterError("no answer") if api == "kube" else RestError("no answer")
