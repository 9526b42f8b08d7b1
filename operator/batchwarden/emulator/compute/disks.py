"""Which disks each machine type takes."""

from batchwarden.emulator.compute.machines import Machine

LOCAL_SSD = "local-ssd"
LOCAL_SSD_GB = 375
BOOT_IMAGE_GB = 30
BOOT_DISK_TYPES = frozenset(
    {"pd-standard", "pd-balanced", "pd-ssd", "pd-extreme", "hyperdisk-balanced", "hyperdisk-balanced-high-availability"}
)
DISK_TYPES = BOOT_DISK_TYPES | {LOCAL_SSD, "hyperdisk-extreme", "hyperdisk-throughput", "hyperdisk-ml"}

_HYPERDISK_ONLY = ("c4-", "c4a-", "c4d-", "n4-", "n4a-", "a4-", "g4-", "a3-ultragpu-")
_NO_HYPERDISK = {"e2", "n1", "n2", "n2d", "t2d", "c2", "c2d"}
_NO_PD_STANDARD = {"g2", "c3", "c3d", "m3", "a3"}

# Series: the local SSD counts that it takes, then vCPUs -> the least count from that size up.
_LOCAL_SSDS: dict[str, tuple[tuple[int, ...], dict[int, int]]] = {
    "n1": ((1, 2, 3, 4, 5, 6, 7, 8, 16, 24), {}),
    "n2": ((1, 2, 4, 8, 16, 24), {12: 2, 22: 4, 42: 8, 82: 16}),
    "n2d": ((1, 2, 4, 8, 16, 24), {32: 2, 64: 4, 96: 8}),
    "c2": ((1, 2, 4, 8), {16: 2, 30: 4, 60: 8}),
    "c2d": ((1, 2, 4, 8), {32: 2, 56: 4, 112: 8}),
    "m1": ((1, 2, 3, 4, 5, 6, 7, 8), {}),
    "m3": ((4, 8), {128: 8}),
    "a2": ((1, 2, 4, 8), {24: 2, 48: 4, 96: 8}),
}


def takes_disk(machine: Machine, disk_type: str) -> bool:
    if disk_type.startswith("hyperdisk-"):
        return machine.series not in _NO_HYPERDISK
    if disk_type == "pd-standard" and machine.series in _NO_PD_STANDARD:
        return False
    if machine.series == "h3" and disk_type.startswith("pd-"):
        return disk_type == "pd-balanced"
    return not (disk_type.startswith("pd-") and machine.name.startswith(_HYPERDISK_ONLY))


def default_boot_disk(machine: Machine) -> str:
    return "hyperdisk-balanced" if machine.name.startswith(_HYPERDISK_ONLY) else "pd-balanced"


def local_ssd_counts(machine: Machine) -> list[int]:
    """How many local SSDs a request may ask for."""
    if machine.bundled_ssds:
        return [0, machine.bundled_ssds]
    if machine.series == "g2":
        return [0, int(machine.gpus)]
    if machine.series == "g4" and machine.cpus >= 12:
        return [0, machine.cpus // 12]
    counts, floors = _LOCAL_SSDS.get(machine.series, ((), {}))
    least = max((count for cpus, count in floors.items() if machine.cpus >= cpus), default=1)
    return [0, *(count for count in counts if count >= least)]
