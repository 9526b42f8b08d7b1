import pytest

from batchwarden.emulator.server import Emulator
from batchwarden.emulator.world import World
from tests.emulator.support import Clock


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def world():
    return World()


@pytest.fixture
def emulator(world, clock):
    with Emulator(world, clock=clock) as running:
        yield running
