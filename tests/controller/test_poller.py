import asyncio
import time
from functools import partial

from batchwarden.controller import utc_now
from batchwarden.controller.clock import SystemClock
from batchwarden.controller.poller import Poller
from batchwarden.emulator.server import Emulator
from batchwarden.emulator.world import World
from batchwarden.gcp.batch import BatchGateway
from batchwarden.gcp.connection import connect_to_emulator
from tests.gcp.test_gateway import PARENT, submit


async def test_a_missing_job_is_woken_at_each_poll_and_an_unclaimed_one_is_left_to_the_sweeper(caplog):
    key, woken = ("ml", "job"), asyncio.Queue()
    with Emulator(World.model_validate({"timing": {"boot": "never"}})) as emulator:
        gateway = BatchGateway(partial(connect_to_emulator, emulator.address), utc_now)
        submit(emulator, "stranger")
        poller = Poller(
            gateway, "test", 0.01, lambda *wake: woken.put_nowait(wake), SystemClock(utc_now, time.monotonic)
        )
        poller.follow(key, {f"{PARENT}/jobs/missing": None})
        assert [await woken.get() for _ in range(4)] == [(key, True)] * 4
        await poller.close()
        await gateway.close()
    assert "stranger" not in caplog.text
