"""The shapes of Compute Engine's machine types."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache


@dataclass(frozen=True)
class Machine:
    name: str
    cpus: int
    memory_mib: int
    gpu_type: str = ""
    gpus: float = 0
    bundled_ssds: int = 0
    shared_cpu: bool = False

    @property
    def series(self) -> str:
        prefix = self.name.partition("-")[0]
        return "n1" if prefix == "custom" else prefix

    @property
    def architecture(self) -> str:
        return "ARM64" if self.series in ("c4a", "n4a", "t2a") else "X86_64"

    @property
    def cards(self) -> int:
        """The GPUs that the guest sees: a fraction of one counts as one."""
        return math.ceil(self.gpus)

    @property
    def runs_on_batch(self) -> bool:
        return self.series not in ("n4d", "t2a") and "edgegpu" not in self.name

    @property
    def is_sold_on_demand(self) -> bool:
        return not (self.name.startswith(("a3-ultragpu-", "a4-")) or (self.series == "a3" and self.gpus < 8))

    def holds(self, cpu_milli: int, memory_mib: int) -> bool:
        return cpu_milli <= self.cpus * 1000 and memory_mib <= self.memory_mib


# For each GPU that an N1 can take: count -> the most vCPUs that may go with it.
N1_GPUS = {
    "nvidia-tesla-t4": {1: 48, 2: 48, 4: 96},
    "nvidia-tesla-p4": {1: 24, 2: 48, 4: 96},
    "nvidia-tesla-v100": {1: 12, 2: 24, 4: 48, 8: 96},
}

# Series: its vCPU counts, then GiB per vCPU for standard, highmem and highcpu (0: no such class).
_REGULAR: dict[str, tuple[tuple[int, ...], float, float, float]] = {
    "e2": ((2, 4, 8, 16, 32), 4, 8, 1),
    "n1": ((1, 2, 4, 8, 16, 32, 64, 96), 3.75, 6.5, 0.9),
    "n2": ((2, 4, 8, 16, 32, 48, 64, 80, 96, 128), 4, 8, 1),
    "n2d": ((2, 4, 8, 16, 32, 48, 64, 80, 96, 128, 224), 4, 8, 1),
    "n4": ((2, 4, 8, 16, 32, 48, 64, 80), 4, 8, 2),
    "n4a": ((1, 2, 4, 8, 16, 32, 48, 64), 4, 8, 2),
    "n4d": ((2, 4, 8, 16, 32, 48, 64, 80, 96), 4, 8, 2),
    "t2a": ((1, 2, 4, 8, 16, 32, 48), 4, 0, 0),
    "t2d": ((1, 2, 4, 8, 16, 32, 48, 60), 4, 0, 0),
    "c2": ((4, 8, 16, 30, 60), 4, 0, 0),
    "c2d": ((2, 4, 8, 16, 32, 56, 112), 4, 8, 2),
    "c3": ((4, 8, 22, 44, 88, 176), 4, 8, 2),
    "c3d": ((4, 8, 16, 30, 60, 90, 180, 360), 4, 8, 2),
    "c4": ((2, 4, 8, 16, 24, 32, 48, 96, 144, 192, 288), 3.75, 7.75, 2),
    "c4a": ((1, 2, 4, 8, 16, 32, 48, 64, 72), 4, 8, 2),
    "c4d": ((2, 4, 8, 16, 32, 48, 64, 96, 192, 384), 3.875, 7.875, 1.875),
    "h3": ((88,), 4, 0, 0),
}
_GAPS = {
    "e2-highmem-32",
    "n1-highmem-1",
    "n1-highcpu-1",
    "n2-highcpu-128",
    "n2d-highmem-128",
    "n2d-highmem-224",
}
# Types that follow no ratio: name -> GiB. The name ends in the vCPU count.
_IRREGULAR = {
    "n2-highmem-128": 864,
    **{f"c3d-highcpu-{cpus}": cpus * 59 // 30 for cpus in (30, 60, 90, 180, 360)},
    **{f"m1-ultramem-{40 * n}": 961 * n for n in (1, 2, 4)},
    "m1-megamem-96": 1433.6,
    **{f"m2-ultramem-{208 * n}": 5888 * n for n in (1, 2)},
    "m2-megamem-416": 5888,
    "m2-hypermem-416": 8832,
    **{f"m3-ultramem-{32 * n}": 976 * n for n in (1, 2, 4)},
    **{f"m3-megamem-{64 * n}": 976 * n for n in (1, 2)},
}
_CUSTOM = re.compile(r"(?:(?:e2|n1|n2|n2d|n4|n4a)-)?custom-([1-9][0-9]{0,2})-([1-9][0-9]{0,6})(?:-ext)?")
# The types that have an `-lssd` twin. Series: its classes, then vCPUs -> local SSDs.
_LSSD = {
    "c3": (("standard",), {4: 1, 8: 2, 22: 4, 44: 8, 88: 16, 176: 32}),
    "c3d": (("standard", "highmem"), {8: 1, 16: 1, 30: 2, 60: 4, 90: 8, 180: 16, 360: 32}),
    "c4": (("standard", "highmem"), {4: 1, 8: 1, 16: 2, 24: 4, 32: 5, 48: 8, 96: 16, 144: 24, 192: 32, 288: 48}),
    "c4a": (("standard", "highmem"), {4: 1, 8: 2, 16: 4, 32: 6, 48: 10, 64: 14, 72: 16}),
    "c4d": (("standard", "highmem"), {8: 1, 16: 1, 32: 2, 48: 4, 64: 6, 96: 8, 192: 16, 384: 32}),
}


def _cpu_machines() -> Iterator[Machine]:
    for series, (sizes, *ratios) in _REGULAR.items():
        for kind, ratio in zip(("standard", "highmem", "highcpu"), ratios, strict=True):
            for cpus in sizes:
                name = f"{series}-{kind}-{cpus}"
                # Only N1 has fractions of a GiB.
                gib = cpus * ratio if series == "n1" else math.floor(cpus * ratio)
                if ratio and name not in _GAPS:
                    yield Machine(name, cpus, round(gib * 1024))
    for name, gib in _IRREGULAR.items():
        yield Machine(name, int(name.rpartition("-")[2]), round(gib * 1024))


def _gpu_machines() -> Iterator[Machine]:
    for n in (1, 2, 4, 8):
        yield Machine(f"a2-highgpu-{n}g", 12 * n, 85 * 1024 * n, "nvidia-tesla-a100", n)
        yield Machine(f"a2-ultragpu-{n}g", 12 * n, 170 * 1024 * n, "nvidia-a100-80gb", n, bundled_ssds=n)
        yield Machine(f"a3-highgpu-{n}g", 26 * n, 234 * 1024 * n, "nvidia-h100-80gb", n, bundled_ssds=2 * n)
    yield Machine("a2-megagpu-16g", 96, 1360 * 1024, "nvidia-tesla-a100", 16)
    yield Machine("a3-megagpu-8g", 208, 1872 * 1024, "nvidia-h100-mega-80gb", 8, bundled_ssds=16)
    yield Machine("a3-ultragpu-8g", 224, 2952 * 1024, "nvidia-h200-141gb", 8, bundled_ssds=32)
    yield Machine("a4-highgpu-8g", 224, 3968 * 1024, "nvidia-b200", 8, bundled_ssds=32)
    for cpus, gpus in {4: 1, 8: 1, 12: 1, 16: 1, 24: 2, 32: 1, 48: 4, 96: 8}.items():
        yield Machine(f"g2-standard-{cpus}", cpus, cpus * 4096, "nvidia-l4", gpus)
    for cpus in (6, 12, 24, 48, 96, 192, 384):
        yield Machine(f"g4-standard-{cpus}", cpus, int(cpus * 3.75) * 1024, "nvidia-rtx-pro-6000", cpus / 48)


_PREDEFINED = {machine.name: machine for machine in (*_cpu_machines(), *_gpu_machines())}
_SMALLEST_FIRST = sorted(_PREDEFINED.values(), key=lambda machine: (machine.cpus, machine.memory_mib))
GPU_TYPES = frozenset(N1_GPUS) | {machine.gpu_type for machine in _SMALLEST_FIRST if machine.gpus}


def _variants() -> Iterator[Machine]:
    """The types that a job gets only by naming them."""
    for name, gib in (("e2-micro", 1), ("e2-small", 2), ("e2-medium", 4)):
        yield Machine(name, 2, gib * 1024, shared_cpu=True)
    yield replace(_PREDEFINED["a3-highgpu-8g"], name="a3-edgegpu-8g")
    for series, (kinds, sizes) in _LSSD.items():
        for kind in kinds:
            for cpus, ssds in sizes.items():
                base = _PREDEFINED[f"{series}-{kind}-{cpus}"]
                yield replace(base, name=f"{base.name}-lssd", bundled_ssds=ssds)


# Everything that Compute Engine lists, in its order.
CATALOGUE = {m.name: m for m in sorted((*_PREDEFINED.values(), *_variants()), key=lambda machine: machine.name)}


def find_machine(name: str) -> Machine | None:
    if (custom := _CUSTOM.fullmatch(name)) and int(custom[2]) % 256 == 0:
        return Machine(name, int(custom[1]), int(custom[2]))
    return CATALOGUE.get(name)


def takes_gpus(machine: Machine, gpu_type: str, count: int) -> bool:
    if machine.gpus:
        return (gpu_type, count) == (machine.gpu_type, machine.cards)
    return machine.series == "n1" and machine.cpus <= N1_GPUS.get(gpu_type, {}).get(count, 0)


def most_gpus(gpu_type: str) -> int:
    return max(N1_GPUS.get(gpu_type) or (machine.cards for machine in _SMALLEST_FIRST if machine.gpu_type == gpu_type))


@lru_cache(maxsize=1024)
def default_machines(cpu_milli: int, memory_mib: int, gpu_type: str = "", gpus: int = 0) -> tuple[Machine, ...]:
    """The types for a job that names none, best first: the smallest E2, unless it is too big or needs GPUs."""
    fitting = (machine for machine in _SMALLEST_FIRST if machine.holds(cpu_milli, memory_mib))
    if gpus:
        return tuple(machine for machine in fitting if takes_gpus(machine, gpu_type, gpus))
    order = ("e2", "n2", "n2d", "m1", "m2")
    candidates = (machine for machine in fitting if machine.series in order)
    return tuple(sorted(candidates, key=lambda machine: order.index(machine.series)))
