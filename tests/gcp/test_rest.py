import asyncio

from batchwarden.emulator.server import Emulator
from batchwarden.gcp.apis import emulated_apis
from batchwarden.gcp.rest import HttpRestApi
from tests.e2e.harness import eventually


async def test_projects_that_hang_do_not_use_up_the_connections_of_the_others():
    with Emulator() as emulator:
        rest, gate = HttpRestApi(emulated_apis(emulator.api_address)), emulator.pause_api("*/projects/hung-*")

        def read(project):
            return rest.get("compute", project, f"/compute/v1/projects/{project}", {})

        # More than the connections or threads that a shared pool would have.
        hung = [asyncio.create_task(read(f"hung-{number}")) for number in range(15) for _ in range(8)]
        try:
            await asyncio.to_thread(eventually, lambda: gate.hits >= 100)
            assert "quotas" in await read("healthy")
            assert not any(task.done() for task in hung)
        finally:
            gate.release()
            await asyncio.gather(*hung, return_exceptions=True)
            await rest.close()
