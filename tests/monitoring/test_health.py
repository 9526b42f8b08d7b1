import asyncio
import time
from datetime import timedelta
from functools import partial

import pytest

from batchwarden.controller import utc_now
from batchwarden.controller.clock import SystemClock
from batchwarden.controller.leadership import Leadership
from batchwarden.controller.operator import Operator, Settings
from batchwarden.controller.queue import Requeue, WorkQueue
from batchwarden.controller.watch_monitor import Breakages
from batchwarden.emulator.server import Emulator
from batchwarden.gcp.batch import BatchGateway
from batchwarden.gcp.connection import connect_to_emulator, endpoints_in
from batchwarden.telemetry.health import Health
from batchwarden.telemetry.server import Address, serving
from tests.gcp.test_gateway import PARENT
from tests.simulation.api_server import ApiServer, MemoryCluster
from tests.support.monitoring import get

KEY = ("ml", "job")


class Clock:
    now = 0

    def __call__(self):
        return self.now


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def stuck_at(clock):
    def probe(now, stalled_since):
        clock.now, health = now, Health(clock)
        health.beat()
        with health.monitoring({"it": stalled_since}):
            return health.stuck_parts() == ["it"]

    return probe


def test_the_probes_answer_while_the_event_loop_does_not(clock):
    health, joined = Health(clock), []
    with serving(Address("127.0.0.1", 0), health, lambda: bool(joined)) as (_, port):
        assert [get(port, path)[0] for path in ("/healthz", "/readyz", "/metrics", "/")] == [200, 503, 200, 404]
        joined.append(True)
        clock.now = 121
        assert [get(port, "/healthz"), get(port, "/readyz")] == [(503, "stuck: the event loop\n"), (200, "ok\n")]
        health.beat()
        assert get(port, "/healthz")[0] == 200


async def test_a_queue_is_stuck_when_a_pass_waits_for_nothing(clock, stuck_at):
    queue = WorkQueue(lambda _: asyncio.Event().wait(), first_retry=1, longest_retry=1, clock=clock)
    assert not stuck_at(1000, queue.stalled_since), "it is idle"
    queue.add(KEY)
    assert [stuck_at(now, queue.stalled_since) for now in (1299, 1301)] == [False, True]
    await queue.close()


async def test_a_long_backlog_is_not_stuck(clock, stuck_at):
    turn, verdicts = asyncio.Lock(), asyncio.Queue()

    async def work(key):
        async with turn:
            await asyncio.sleep(0)
            verdicts.put_nowait(stuck_at(clock.now + 200, queue.stalled_since))
        return Requeue()

    queue = WorkQueue(work, first_retry=1, longest_retry=1, clock=clock)
    for number in range(100):
        queue.add(("ml", f"job-{number}"))
    assert queue.depth == 100
    assert not any([await verdicts.get() for _ in range(100)])
    await queue.close()


async def test_a_pass_that_google_keeps_waiting_is_not_stuck(clock, stuck_at, monkeypatch):
    monkeypatch.setattr("batchwarden.gcp.metering._TIMEOUT_SECONDS", 0.05)
    verdicts = asyncio.Queue()

    async def work(key):
        while True:
            emulator.pause("ListJobs")
            clock.now += 200
            failure = await gateway.list_unfinished(PARENT, "test")
            verdicts.put_nowait((failure.code, stuck_at(clock.now, queue.stalled_since)))

    with Emulator() as emulator:
        gateway = BatchGateway(partial(connect_to_emulator, emulator.address), utc_now)
        queue = WorkQueue(work, first_retry=1, longest_retry=1, clock=clock)
        queue.add(KEY)
        assert [await verdicts.get() for _ in range(3)] == [("DEADLINE_EXCEEDED", False)] * 3
        await queue.close()
        await gateway.close()


@pytest.mark.parametrize(
    ("times", "now", "is_stuck"),
    [
        ([], 1000, False),
        (range(0, 313, 52), 320, True),
        (range(0, 313, 52), 500, False),
        (range(0, 240, 22), 330, False),
        (range(0, 1000, 200), 810, False),
    ],
    ids=["never broken", "silent", "recovered", "mended before the limit", "broken now and then"],
)
def test_watches_are_stuck_when_restarting_them_does_not_help(clock, stuck_at, times, now, is_stuck):
    breakages = Breakages(clock)
    for clock.now in times:
        breakages.note()
    assert stuck_at(now, breakages.stalled_since) == is_stuck


async def test_the_schedules_queue_counts_for_liveness():
    async def hang(*_):
        is_asked.set()
        await asyncio.Event().wait()

    is_asked, health = asyncio.Event(), Health(lambda: time.monotonic() + 301)
    cluster = MemoryCluster(ApiServer(time.time), lambda _method, _subject, effect: asyncio.sleep(0, effect()))
    cluster.get_cron = hang
    settings, endpoints = Settings("test", timedelta(seconds=1)), endpoints_in({"BATCH_EMULATOR_HOST": "127.0.0.1:1"})
    clock = SystemClock(utc_now, time.monotonic)
    operator = Operator(settings, cluster, endpoints, Leadership(), health, clock, on_failure=lambda: None)
    await operator.start()
    assert health.stuck_parts() == []
    handler = asyncio.create_task(operator.schedules.handle_cron({"metadata": {"namespace": "ml", "name": "cron"}}))
    await is_asked.wait()
    assert health.stuck_parts() == ["the schedules' queue"]
    await operator.stop()
    assert (health.stuck_parts(), handler.done()) == ([], True)
