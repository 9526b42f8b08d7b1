"""Which Compute Engine quotas one VM draws on."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from batchwarden.emulator.compute.disks import LOCAL_SSD, LOCAL_SSD_GB
from batchwarden.emulator.compute.machines import Machine

_OWN_CPU_METRIC = {"n2", "n2d", "c2", "c2d", "c3", "t2d", "m1", "m2", "m3", "t2a"}
_OWN_GPU_METRIC = {
    "nvidia-tesla-t4": "NVIDIA_T4",
    "nvidia-tesla-p4": "NVIDIA_P4",
    "nvidia-tesla-v100": "NVIDIA_V100",
    "nvidia-l4": "NVIDIA_L4",
    "nvidia-tesla-a100": "NVIDIA_A100",
    "nvidia-a100-80gb": "NVIDIA_A100_80GB",
}
_GPU_FAMILIES = {
    "nvidia-h100-80gb": "NVIDIA_H100",
    "nvidia-h100-mega-80gb": "NVIDIA_H100_MEGA",
    "nvidia-h200-141gb": "NVIDIA_H200",
    "nvidia-b200": "NVIDIA_B200",
    "nvidia-rtx-pro-6000": "NVIDIA_RTX_PRO_6000",
}
_CPU_FAMILIES = ("C3D", "C4", "C4A", "C4D", "N4", "N4A", "N4D", "H3")

GLOBAL_METRICS = frozenset({"CPUS_ALL_REGIONS", "GPUS_ALL_REGIONS"})
REGIONAL_METRICS = frozenset(
    {
        *("CPUS", "PREEMPTIBLE_CPUS", "CPUS_PER_VM_FAMILY", "GPUS_PER_GPU_FAMILY"),
        *("SSD_TOTAL_GB", "DISKS_TOTAL_GB", "HDB_TOTAL_GB", "LOCAL_SSD_TOTAL_GB"),
        *("INSTANCES", "IN_USE_ADDRESSES"),
        # Compute Engine lists these two, but no VM draws on them.
        *("E2_CPUS", "A2_CPUS"),
        *(f"{series.upper()}_CPUS" for series in _OWN_CPU_METRIC),
        *(f"{gpu}_GPUS" for gpu in _OWN_GPU_METRIC.values()),
        *(f"PREEMPTIBLE_{gpu}_GPUS" for gpu in (*_OWN_GPU_METRIC.values(), *_GPU_FAMILIES.values())),
        *(f"CPUS_PER_VM_FAMILY:{family}" for family in _CPU_FAMILIES),
        *(f"GPUS_PER_GPU_FAMILY:{family}" for family in _GPU_FAMILIES.values()),
    }
)
# The regional metrics that Compute Engine's own enum has, and so `regions.get` can show.
COMPUTE_METRICS = frozenset(metric for metric in REGIONAL_METRICS if "_FAMILY" not in metric) - {
    f"PREEMPTIBLE_{family}_GPUS" for family in _GPU_FAMILIES.values() if family != "NVIDIA_H100"
}


def families(metric: str) -> list[str]:
    """The families that a per-family metric limits."""
    return sorted(key.partition(":")[2] for key in REGIONAL_METRICS if key.startswith(f"{metric}:"))


class Disk(NamedTuple):
    type: str
    size_gb: int


@dataclass(frozen=True)
class VmShape:
    """Everything about a job's VMs that counts towards a quota."""

    project: str
    region: str
    machine: Machine
    provisioning: str
    gpu_type: str
    gpus: float
    disks: tuple[Disk, ...]
    external_addresses: int
    # Whether the VM comes out of a reservation, which already holds the quota for its hardware.
    reserved: bool = False

    @property
    def local_ssds(self) -> int:
        return sum(disk.size_gb for disk in self.disks if disk.type == LOCAL_SSD) // LOCAL_SSD_GB


def charges(shape: VmShape, limits: Mapping[str, float]) -> dict[str, float]:
    """Metric -> amount for one VM. A per-family metric is written `METRIC:FAMILY`."""
    amounts = {} if shape.reserved else hardware_charges(shape, limits)
    for disk in shape.disks:
        if disk.type != LOCAL_SSD:
            metric = _disk_metric(disk.type)
            amounts[metric] = amounts.get(metric, 0) + disk.size_gb
    amounts["INSTANCES"] = 1
    if shape.external_addresses:
        amounts["IN_USE_ADDRESSES"] = shape.external_addresses
    return amounts


def hardware_charges(shape: VmShape, limits: Mapping[str, float]) -> dict[str, float]:
    """The part of a VM's charges that a reservation holds: GPUs, vCPUs and local SSD."""

    def pick(standard: str, preemptible: str) -> str:
        # A project that was never granted preemptible quota shows a limit of 0 and uses the standard one.
        discounted = shape.provisioning in ("SPOT", "FLEX_START")
        return preemptible if discounted and limits.get(preemptible, 0) > 0 else standard

    amounts: dict[str, float] = {}
    if shape.gpus:
        if gpu := _OWN_GPU_METRIC.get(shape.gpu_type):
            metric = f"{gpu}_GPUS"
        else:
            gpu = _GPU_FAMILIES[shape.gpu_type]
            metric = f"GPUS_PER_GPU_FAMILY:{gpu}"
        amounts[pick(metric, f"PREEMPTIBLE_{gpu}_GPUS")] = amounts["GPUS_ALL_REGIONS"] = shape.gpus
    if not shape.machine.gpus:
        metric = pick(_cpu_metric(shape.machine.series), "PREEMPTIBLE_CPUS")
        amounts[metric] = amounts["CPUS_ALL_REGIONS"] = shape.machine.cpus
    if shape.local_ssds:
        amounts["LOCAL_SSD_TOTAL_GB"] = shape.local_ssds * LOCAL_SSD_GB
    return amounts


def _cpu_metric(series: str) -> str:
    if series in ("e2", "n1"):
        return "CPUS"
    return f"{series.upper()}_CPUS" if series in _OWN_CPU_METRIC else f"CPUS_PER_VM_FAMILY:{series.upper()}"


def _disk_metric(disk_type: str) -> str:
    if disk_type.startswith("hyperdisk-"):
        return "HDB_TOTAL_GB"
    return "DISKS_TOTAL_GB" if disk_type == "pd-standard" else "SSD_TOTAL_GB"
