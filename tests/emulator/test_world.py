"""Reading world files."""

import math
import re
from pathlib import Path

import pytest

from batchwarden.emulator.errors import WorldError
from batchwarden.emulator.world import World, load_world
from tests.emulator.support import REGION, Sim, region


@pytest.fixture
def path(tmp_path):
    return tmp_path / "world.yaml"


def test_the_example_in_the_manual_loads(path):
    manual = (Path(__file__).parents[2] / "docs" / "reference" / "emulator.md").read_text(encoding="utf-8")
    path.write_text(re.search(r"```yaml\n(.*?)```", manual, re.DOTALL)[1], encoding="utf-8")
    world = load_world(path)
    assert world.regions[REGION].quotas["N2_CPUS"] == 0
    assert World.model_validate(world.model_dump()) == world


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_from_windows_load(path, encoding):
    path.write_bytes("# café\r\nspeed: 60\r\n".encode(encoding))
    assert load_world(path).speed == 60


def test_endless_nesting_is_refused(path):
    path.write_text("jobs: " + "[" * 5000)
    with pytest.raises(WorldError, match="nested too deeply"):
        load_world(path)


def test_an_empty_file_is_the_default_world(path):
    path.write_text("# nothing yet\n")
    assert load_world(path) == World()


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90s", 90), ("1h30m", 5400), ("2d", 172_800), ("250ms", 0.25), (0, 0), ("never", math.inf)],
)
def test_durations(text, seconds):
    assert World.model_validate({"timing": {"boot": text}}).timing.boot == seconds


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("sped: 1", "unknown key 'sped'; did you mean speed?"),
        ("timing: {error_after: 1s}", "timing: unknown key 'error_after'; did you mean errorAfter?"),
        ("timing: {boot: soon}", "timing.boot: 'soon' is not a duration; write one like 90s"),
        ("timing: {requeueAfter: 0s}", "timing.requeueAfter: Input should be greater than or equal to 0.1"),
        ("speed: 0", "speed: Input should be greater than 0"),
        ("quotaResponse: wait", "quotaResponse: Input should be 'Wait', 'Hold' or 'Fail'"),
        ("regions: {iowa: }", "regions.iowa: 'iowa' is not a region"),
        ("regions: {us-east1: {quotas: {N2_CPU: 1}}}", "did you mean N2_CPUS?"),
        ("regions: {us-east1: {quotas: {CPUS_ALL_REGIONS: 1}}}", "write it under globalQuotas"),
        ("regions: {us-east1: {stockouts: [{zones: [z]}]}}", "add it to the region's zones"),
        ("jobs: [{outcomes: [{beforeStart: true}]}]", "jobs[0].outcomes[0]: beforeStart needs a non-zero"),
        ("jobs: [{match: {taskIndexes: [0]}, schedulingError: {}}]", "remove match.taskIndexes"),
        ("jobs: [{needsMemory: 8}]", "jobs[0].needsMemory: '8' is not an amount of memory"),
        ("outages: [{api: project, region: us-east5}]", "remove region"),
        ("outages: [{api: regions, response: Empty}]", "needs api: catalogue"),
        ("regions: {us-east1: {gpuTypes: t4}}", "regions.us-east1.gpuTypes: Input should be a valid list"),
        ("regions: {us-east1: {machineTypes: {z: []}}}", "machineTypes names zone z"),
        ("regions: {us-east1: {reservations: [{name: r, zone: a, machineType: e2-mikro}]}}", "did you mean e2-micro?"),
        (
            "regions: {us-east1: {reservations: [{name: r, zone: us-west1-a, machineType: e2-micro}]}}",
            "outside us-east1",
        ),
        ("- speed: 1", "expected keys and values"),
        ("seed: 1\nseed: 2", "line 2: not valid YAML: seed is given twice"),
        ("speed: [1", "line 1: not valid YAML"),
        ("speed: \0", "not valid YAML"),
    ],
)
def test_mistakes_name_the_file_the_key_and_the_remedy(path, text, complaint):
    path.write_text(text)
    with pytest.raises(WorldError) as caught:
        load_world(path)
    assert str(caught.value).startswith(f"{path}: ")
    assert complaint in str(caught.value)


def test_unreadable_files(path):
    with pytest.raises(WorldError, match="cannot read"):
        load_world(path)
    path.write_bytes("# café".encode("latin-1"))
    with pytest.raises(WorldError, match="save it as UTF-8"):
        load_world(path)


def test_controls_are_checked_like_the_file():
    cloud = Sim(regions=region()).cloud
    with pytest.raises(WorldError, match="did you mean outcomes"):
        cloud.add_rule({"outcome": []})
    with pytest.raises(WorldError, match="did you mean CPUS"):
        cloud.set_quota(REGION, "CPU", 1)
    with pytest.raises(WorldError, match="no region 'us-east1'"):
        cloud.set_stockouts("us-east1", [{}])
