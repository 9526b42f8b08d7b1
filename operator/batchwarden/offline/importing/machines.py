"""From an allocation policy to an entry of `spec.machines`."""

import math

from batchwarden.api.machine_choice import CpuPlatform, GpuType, Reservation
from batchwarden.api.names import MachinePattern, Zone
from batchwarden.api.units import DiskGib
from batchwarden.api.vocabulary import Architecture, DiskType, Provisioning
from batchwarden.machines import series
from batchwarden.machines.catalogue import find_machine
from batchwarden.offline.importing.job import Json, SourceJob, given

_SYSTEM_GIB = 10


def import_machine(job: SourceJob) -> Json:
    policy = job.policy
    name = policy["machineType"].take_as(MachinePattern)
    is_arm = name and series.architecture(series.series_of(name)) is Architecture.ARM64
    places = (place for place in job.allocation["location"]["allowedLocations"] if place.value.startswith("zones/"))
    job.instance["instanceTemplate"].leave("write the template's machine type, GPUs and disks in spec.machines")
    return given(
        types=name and [name],
        provisioning=_provisioning(job),
        zones=[zone for place in places if (zone := place.take_as(Zone, place.value.removeprefix("zones/")))],
        gpu=_gpu(job, name),
        architecture=is_arm and Architecture.ARM64.value,
        minCpuPlatform=policy["minCpuPlatform"].take_as(CpuPlatform),
        reservation=policy["reservation"].take_as(Reservation),
        bootDisk=_boot_disk(job),
    )


def _provisioning(job: SourceJob) -> str | None:
    model = job.policy["provisioningModel"]
    if model.take_if("PREEMPTIBLE"):
        job.note(model, "PREEMPTIBLE becomes Spot")
        return Provisioning.SPOT.value
    return Provisioning[model.take()].value if model.value in Provisioning.__members__ else None


def _gpu(job: SourceJob, machine_type: str | None) -> Json | None:
    card = job.policy["accelerators"][0]
    machine = find_machine(machine_type or "")
    gpu = given(type=card["type"].take_as(GpuType), count=card["count"].take())
    if machine and machine.gpus:
        gpu = {"type": machine.gpu_type, "count": machine.gpus} | gpu
    # Both are taken even without a GPU, when they have no effect.
    has_drivers = [job.instance["installGpuDrivers"].take(), card["installGpuDrivers"].take()]
    if gpu and not any(has_drivers):
        job.note(job.instance["installGpuDrivers"], "a BatchJob always installs the GPU's drivers")
    return gpu


def _boot_disk(job: SourceJob) -> Json:
    disk, extra = job.policy["bootDisk"], job.task["computeResource"]["bootDiskMib"]
    size = disk["sizeGb"].value and disk["sizeGb"].take_as(DiskGib, f"{disk['sizeGb'].value}Gi")
    if size:
        extra.take()  # Batch ignores it when sizeGb is given
    elif extra:
        gib = max(series.SMALLEST_BOOT_DISK_GIB, _SYSTEM_GIB + math.ceil(extra.value / 1024))
        size = extra.take_as(DiskGib, f"{gib}Gi")
        job.note(extra, f"Batch adds this for each task on a VM; bootDisk.size, {size}, has room for one")
    return given(size=size, type=disk["type"].take_as(DiskType))
