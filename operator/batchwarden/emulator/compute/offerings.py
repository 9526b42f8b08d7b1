"""What a zone offers. The catalogue and Batch's scheduling both ask here, so they agree."""

from fnmatch import fnmatchcase

from batchwarden.emulator.compute.machines import CATALOGUE, Machine
from batchwarden.emulator.world import Offered, Region


def offers_gpu(region: Region, zone: str, gpu_type: str) -> bool:
    return _covers(region.gpu_types, zone, gpu_type)


def offers_machine(region: Region, zone: str, machine: Machine) -> bool:
    if machine.gpus and not offers_gpu(region, zone, machine.gpu_type):
        return False
    if _covers(region.machine_types, zone, machine.name):
        return True
    # Custom types are in no catalogue: they exist wherever their series does.
    return machine.name not in CATALOGUE and any(
        other.series == machine.series and _covers(region.machine_types, zone, other.name)
        for other in CATALOGUE.values()
    )


def _covers(offered: Offered, zone: str, name: str) -> bool:
    globs = offered.get(zone[-1], []) if isinstance(offered, dict) else offered
    return any(fnmatchcase(name, glob) for glob in globs)
