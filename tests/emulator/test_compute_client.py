"""The HTTP server, as Google's own Compute Engine client sees it. That client is slow to import, so it stays here."""

import math
import socket
from urllib.request import urlopen

import pytest
from google.api_core.exceptions import BadRequest
from google.auth.credentials import AnonymousCredentials
from google.cloud import compute_v1

from batchwarden.emulator.errors import EmulatorError
from batchwarden.emulator.server import Emulator
from batchwarden.emulator.world import World
from tests.emulator.support import REGION, START, Clock

ZONE = f"{REGION}-a"
WORLD = {
    "apiPageSize": 200,
    "globalQuotas": {"GPUS_ALL_REGIONS": 4},
    "regions": {
        REGION: {"zones": ["a"], "quotas": {"N2_CPUS": 24}},
        "us-east5": {"machineTypes": {"a": ["h3-*"]}, "zones": ["a", "b"]},
    },
}


@pytest.fixture
def emulator(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Emulator(World.model_validate(WORLD), clock=Clock()) as running:
        yield running


def connect(client, emulator):
    return client(credentials=AnonymousCredentials(), client_options={"api_endpoint": f"http://{emulator.api_address}"})


def test_machine_types(emulator):
    with connect(compute_v1.MachineTypesClient, emulator) as client:
        types = {item.name: item for item in client.list(project="demo", zone=ZONE)}
    a2 = types["a2-ultragpu-2g"]
    assert (a2.guest_cpus, a2.memory_mb, a2.zone, a2.bundled_local_ssds.partition_count) == (24, 348_160, ZONE, 2)
    assert [(a.guest_accelerator_type, a.guest_accelerator_count) for a in a2.accelerators] == [("nvidia-a100-80gb", 2)]
    assert (types["e2-micro"].is_shared_cpu, types["e2-standard-2"].is_shared_cpu) == (True, False)
    assert (types["t2a-standard-1"].architecture, a2.architecture) == ("ARM64", "X86_64")
    assert types["c3-standard-8-lssd"].bundled_local_ssds.partition_count == 2
    page = (f"/compute/v1/projects/demo/zones/{ZONE}/machineTypes", START, 200)
    assert emulator.api_calls == [page] * math.ceil(len(types) / WORLD["apiPageSize"])


def test_the_aggregated_list_leaves_out_a_region_that_is_down(emulator):
    with connect(compute_v1.MachineTypesClient, emulator) as client:
        scopes = dict(client.aggregated_list(project="demo"))
        assert [item.name for item in scopes["zones/us-east5-a"].machine_types] == ["h3-standard-88"]
        assert scopes["zones/us-east5-b"].warning.code == "NO_RESULTS_ON_PAGE"
        emulator.cloud.set_outages([{"api": "catalogue", "region": "us-east5"}])
        partial = client.aggregated_list(project="demo")
        assert partial.unreachables == ["zones/us-east5-a", "zones/us-east5-b"]
        assert set(dict(partial)) == {f"zones/{ZONE}"}


def test_accelerator_types(emulator):
    with connect(compute_v1.AcceleratorTypesClient, emulator) as client:
        cards = {item.name: item.maximum_cards_per_instance for item in client.list(project="demo", zone=ZONE)}
    assert (cards["nvidia-tesla-t4"], cards["nvidia-tesla-a100"]) == (4, 16)


def test_quotas(emulator):
    with (
        connect(compute_v1.RegionsClient, emulator) as regions,
        connect(compute_v1.ProjectsClient, emulator) as projects,
    ):
        region = regions.get(project="demo", region=REGION)
        limits = {quota.metric: quota.limit for quota in (*region.quotas, *projects.get(project="demo").quotas)}
        emulator.cloud.set_outages([{"api": "regions", "response": "QuotaWarning"}])
        degraded = regions.get(project="demo", region=REGION)
    assert region.zones == degraded.zones == [f"https://www.googleapis.com/compute/v1/projects/demo/zones/{ZONE}"]
    assert (limits["N2_CPUS"], limits["GPUS_ALL_REGIONS"]) == (24, 4)
    assert set(limits) <= set(compute_v1.Quota.Metric.__members__)
    assert (degraded.quota_status_warning.code, degraded.quotas) == ("QUOTA_INFO_UNAVAILABLE", [])


@pytest.mark.parametrize(
    ("path", "message"),
    [
        (f"/zones/{ZONE}/machineTypes", compute_v1.MachineTypeList),
        (f"/zones/{ZONE}/acceleratorTypes", compute_v1.AcceleratorTypeList),
        ("/aggregated/machineTypes", compute_v1.MachineTypeAggregatedList),
        (f"/regions/{REGION}", compute_v1.Region),
        ("", compute_v1.Project),
    ],
)
def test_replies_have_no_field_that_google_lacks(emulator, path, message):
    with urlopen(f"http://{emulator.api_address}/compute/v1/projects/demo{path}") as reply:
        assert message.from_json(reply.read(), ignore_unknown_fields=False).self_link.endswith(f"/demo{path}")


def test_an_outage_is_googles_exception(emulator):
    emulator.cloud.set_outages([{"api": "catalogue", "region": "us-east5", "status": 400}])
    with connect(compute_v1.MachineTypesClient, emulator) as client, pytest.raises(BadRequest) as caught:
        client.list(project="demo", zone="us-east5-a")
    assert caught.value.errors[0]["reason"] == "invalid"
    assert [call.status for call in emulator.api_calls] == [400]
    emulator.clear_calls()
    assert emulator.api_calls == []


def test_a_restart_keeps_the_api_port(emulator):
    with connect(compute_v1.ProjectsClient, emulator) as client:
        client.get(project="demo")
        emulator.stop()
        emulator.start()
        assert client.get(project="demo").name == "demo"


def test_a_busy_api_port_is_explained():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(EmulatorError, match=f"cannot listen on 127.0.0.1:{port}"):
            Emulator(api_port=port).start()
